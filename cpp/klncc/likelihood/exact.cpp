// The exact conditional likelihood of sets with several cases.
//
// With risks r = exp(lp), let e_k(i) be the k-th elementary symmetric polynomial of the first i
// rows. It overflows quickly, so the recurrence runs on the ratios ρ_k = e_k / e_{k−1}:
//
//     take_k = r / (ρ_k + r)        ρ_k ← (ρ_k + r) · ρ_{k−1} / (ρ_{k−1} + r)
//
// Every term is positive, so no digits cancel. take_k is the chance that row i is a case, given
// that k of the first i rows are. Walking back from k = d gives each row's chance of being a case.

#include "klncc/likelihood/missing_rows.hpp"
#include "klncc/simd/elementary.hpp"

namespace klncc {
namespace {

// One set, in one or more neighbouring lanes of an array with `stride` lanes.
struct SetView {
  double* values;
  int stride;
  Index rows, cases;
  const char* is_case;
  double weight;
  const Span* likely = nullptr;  // if given, for each row, the only counts that matter

  bool large() const { return rows * cases > 30'000; }
};

// Room for `tables` tables of lanes and one of single values, each with a few rows to spare.
Index scratch_size(const SetView& set, int width, int tables) {
  return (set.rows + 4) * (set.cases + 3) * (width * tables + 1);
}

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/likelihood/exact.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

// Calls visit(width, first row, first lane, view, scratch) for each set. A large set goes one lane
// at a time, so that its table is no larger than it has to be.
template <class Visit>
void for_each_set(const MatchedSets& sets, RowValues values, Runtime& runtime, Visit visit,
                  int tables = 1) {
  for (Index s = 0; s < sets.count(); ++s) {
    const Index first = sets.start[s], rows = sets.start[s + 1] - first;
    const char* is_case = &sets.is_case[first];
    SetView set{values[first], values.width,  rows, std::count(is_case, is_case + rows, 1),
                is_case,       sets.weight[s]};
    const bool large = set.large();
    const int together = large ? 1 : values.width;
    const Scratch<double> table(runtime, scratch_size(set, together, tables));
    for (int lane = 0; lane < values.width; lane += together, set.values += together) {
      with_width(together, [&](auto width) { visit(width, first, lane, set, table.data()); });
      if (large || s % 1024 == 0) runtime.poll();
    }
  }
}

struct ExactCurvature : Curvature {
  const MatchedSets& sets;
  Doubles risk;

  ExactCurvature(const MatchedSets& matched, const double* lp, Runtime& runtime)
      : sets(matched), risk(lp, lp + matched.start.back()) {
    for_each_set(sets, {risk.data(), length(risk), 1}, runtime,
                 [](auto, Index, int, const SetView& set, double*) {
                   KLNCC_DISPATCH(centre<1>)(set, set.values);
                 });
    exponentiate(risk.data(), length(risk));
  }

  void apply(RowValues values, Runtime& runtime) const override {
    std::vector<Span> likely;
    const auto visit = [&](auto width, Index first, int lane, SetView set, double* scratch) {
      if (lane == 0) KLNCC_DISPATCH(prepare_walk)(set, &risk[first], scratch, likely);
      if (set.large()) set.likely = likely.data();
      KLNCC_DISPATCH(covary<width.value>)(set, scratch);
    };
    for_each_set(sets, values, runtime, visit);
  }

  void differentiate(RowValues values, Runtime& runtime) const override {
    const auto visit = [&](auto width, Index first, int, const SetView& set, double* scratch) {
      KLNCC_DISPATCH(third_cumulants<width.value>)(set, &risk[first], scratch);
    };
    for_each_set(sets, values, runtime, visit, 2);
  }
};

class Exact : public Likelihood {
 public:
  explicit Exact(MatchedSets sets) : sets_(std::move(sets)) {}

  Lane evaluate(RowValues lp, Runtime& runtime) const override {
    Lane loss;
    for_each_set(sets_, lp, runtime,
                 [&](auto width, Index, int lane, const SetView& set, double* scratch) {
                   KLNCC_DISPATCH(evaluate_set<width.value>)(set, scratch, &loss[lane]);
                 });
    return loss;
  }

  Evaluator on_rows(RowValues present) const override {
    return on_rows_of_sets(*this, sets_, present);
  }

  std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const override {
    return std::make_unique<ExactCurvature>(sets_, lp, runtime);
  }

 private:
  MatchedSets sets_;
};

}  // namespace

std::shared_ptr<Likelihood> exact_likelihood(MatchedSets sets) {
  return std::make_shared<Exact>(std::move(sets));
}

}  // namespace klncc
