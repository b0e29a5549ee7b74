#include "klncc/likelihood/missing_rows.hpp"
#include "klncc/simd/elementary.hpp"

namespace klncc {
namespace {

// Of a control, relative to its case. The case's own 1 is then lost in rounding, so scaling all the
// controls down to this changes nothing else, and a set's total is still far from overflow.
constexpr double kLargestLogRisk = 600;

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/likelihood/single_case.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

struct SingleCaseCurvature : Curvature {
  const MatchedSets& sets;
  Doubles expected;  // weight × probability

  SingleCaseCurvature(const MatchedSets& matched, const double* lp)
      : sets(matched), expected(lp, lp + matched.start.back()) {}

  void apply(RowValues values, Runtime&) const override {
    with_width(values.width, [&](auto width) {
      KLNCC_DISPATCH(centre_and_weigh<width.value>)(sets, expected.data(), values.data);
    });
  }

  void differentiate(RowValues values, Runtime&) const override {
    with_width(values.width, [&](auto width) {
      KLNCC_DISPATCH(third_cumulants<width.value>)(sets, expected.data(), values.data);
    });
  }

  // Both p and 2p(1 − p) are bounds. The second is tighter where one row has most of the chance.
  bool diagonal_bound(double* diagonal) const override {
    for (Index s = 0; s < sets.count(); ++s) {
      const double per_weight = 1 / sets.weight[s];
      double squares = 0;
      for (Index i = sets.start[s]; i < sets.start[s + 1]; ++i)
        squares += expected[i] * expected[i];
      const double lopsided = squares * per_weight * per_weight > 0.5;
      for (Index i = sets.start[s]; i < sets.start[s + 1]; ++i)
        diagonal[i] = expected[i] * (1 + lopsided * (1 - 2 * expected[i] * per_weight));
    }
    return true;
  }

  bool running_terms(RunningTerm* terms) const override {
    for (Index i = 0; i < length(expected); ++i) terms[i] = {expected[i], expected[i]};
    for (Index s = 0; s < sets.count(); ++s) terms[sets.start[s]].own = 1 / sets.weight[s];
    return true;
  }
};

class SingleCase : public Likelihood {
 public:
  explicit SingleCase(MatchedSets sets) : sets_(std::move(sets)) {
    case_row_.resize(sets_.count() + 1);
    for (Index i = 0, set = 0; i < length(sets_.is_case); set += sets_.is_case[i++])
      case_row_[set] = i;
    unweighted_ = std::count(sets_.weight.begin(), sets_.weight.end(), 1.0) == sets_.count();
  }

  Lane evaluate(RowValues lp, Runtime& runtime) const override { return softmax(lp, 1, runtime); }

  Evaluator on_rows(RowValues present) const override {
    return on_rows_of_sets(*this, sets_, present);
  }

  std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const override {
    auto result = std::make_unique<SingleCaseCurvature>(sets_, lp);
    softmax({result->expected.data(), length(result->expected), 1}, 0, runtime);
    return result;
  }

 private:
  Lane softmax(RowValues lp, double observed, Runtime& runtime) const {
    const bool pairs = lp.rows == 2 * sets_.count();
    const auto kernel = with_width(lp.width, [&](auto width) {
      return pairs ? KLNCC_DISPATCH(softmax_by_set<width.value, 2>)
                   : KLNCC_DISPATCH(softmax_by_set<width.value, 0>);
    });
    const double* weights = unweighted_ ? nullptr : sets_.weight.data();
    return kernel(sets_, case_row_.data(), weights, observed, lp.data, runtime);
  }

  MatchedSets sets_;
  Indices case_row_;
  bool unweighted_;
};

}  // namespace

std::shared_ptr<Likelihood> single_case_likelihood(MatchedSets sets) {
  return std::make_shared<SingleCase>(std::move(sets));
}

}  // namespace klncc
