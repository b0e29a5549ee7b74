#include "klncc/likelihood/missing_rows.hpp"
#include "klncc/simd/elementary.hpp"

namespace klncc {
namespace {

// Of a control, relative to its case. The case's own 1 is then lost in rounding, so scaling all the
// controls down to this changes nothing else, and a set's total is still far from overflow.
template <class T>
constexpr T kLargestLogRisk = std::is_same_v<T, float> ? 60 : 600;

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/likelihood/single_case.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

struct SingleCaseCurvature : Curvature {
  const MatchedSets& sets;
  Doubles expected;  // weight × probability
  bool unweighted;

  SingleCaseCurvature(const MatchedSets& matched, const double* lp, bool weights_are_one)
      : sets(matched), expected(lp, lp + matched.start.back()), unweighted(weights_are_one) {}

  template <class T>
  void apply_to(RowsOf<T> values) const {
    with_width(values.width, [&](auto width) {
      KLNCC_DISPATCH(centre_and_weigh<width.value, T>)(sets, expected.data(), values.data);
    });
  }
  void apply(RowValues values, Runtime&) const override { apply_to(values); }
  void apply_to_floats(RowFloats values, Runtime& runtime) const override {
    unweighted ? apply_to(values) : Curvature::apply_to_floats(values, runtime);
  }
  bool takes_floats() const override { return unweighted; }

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
    const bool cases = !sets_.is_case.empty();
    case_row_.resize(cases ? sets_.count() + 1 : 0);
    for (Index i = 0, set = 0; i < length(sets_.is_case); set += sets_.is_case[i++])
      case_row_[set] = i;
    for (Index s = 0; s < sets_.count(); ++s) {
      const Index controls = sets_.start[s + 1] - sets_.start[s] - cases;
      controls_ = s == 0 || controls == controls_ ? controls : 0;
    }
    unweighted_ = std::count(sets_.weight.begin(), sets_.weight.end(), 1.0) == sets_.count();
  }

  Lane evaluate(RowValues lp, Runtime& runtime) const override { return softmax(lp, 1, runtime); }
  // Weights may lie outside a float's range.
  Lane evaluate_floats(RowFloats lp, Runtime& runtime) const override {
    return unweighted_ ? softmax(lp, 1, runtime) : Likelihood::evaluate_floats(lp, runtime);
  }
  bool takes_floats() const override { return unweighted_; }

  Evaluator on_rows(RowValues present) const override {
    return on_rows_of_sets(*this, sets_, present);
  }

  std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const override {
    auto result = std::make_unique<SingleCaseCurvature>(sets_, lp, unweighted_);
    softmax(RowValues{result->expected.data(), length(result->expected), 1}, 0, runtime);
    return result;
  }

 private:
  template <class T>
  Lane softmax(RowsOf<T> lp, double observed, Runtime& runtime) const {
    const auto kernel = with_width(lp.width, [&](auto width) {
      constexpr int W = width.value;
      if (!case_row_.empty()) {
        return controls_ == 1 ? KLNCC_DISPATCH(softmax_by_set<W, 1, true, T>)
                              : KLNCC_DISPATCH(softmax_by_set<W, 0, true, T>);
      }
      // One lane has so little work in a set that the loops over its rows would dominate.
      if constexpr (W == 1) {
        if (controls_ == 2) return KLNCC_DISPATCH(softmax_by_set<1, 2, false, T>);
        if (controls_ == 3) return KLNCC_DISPATCH(softmax_by_set<1, 3, false, T>);
        if (controls_ == 4) return KLNCC_DISPATCH(softmax_by_set<1, 4, false, T>);
      }
      return controls_ == 1 ? KLNCC_DISPATCH(softmax_by_set<W, 1, false, T>)
                            : KLNCC_DISPATCH(softmax_by_set<W, 0, false, T>);
    });
    const double* weights = unweighted_ ? nullptr : sets_.weight.data();
    return kernel(sets_, case_row_.data(), weights, observed, lp.data, runtime);
  }

  MatchedSets sets_;
  Indices case_row_;
  Index controls_ = 0;  // in every set, or 0 if they differ
  bool unweighted_;
};

}  // namespace

std::shared_ptr<Likelihood> single_case_likelihood(MatchedSets sets) {
  return std::make_shared<SingleCase>(std::move(sets));
}

}  // namespace klncc
