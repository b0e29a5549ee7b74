// One data set, checked and ordered: a matrix, a likelihood and an offset.
#pragma once

#include "klncc/likelihood/cox.hpp"
#include "klncc/matrix/matrix.hpp"

namespace klncc {

enum class Ties { kExact, kEfron, kBreslow };

// Arrays with one entry for each row, in the caller's order. Those that may be null say so.
struct Outcome {
  Index rows = 0;
  const Index* group = nullptr;  // the set or stratum, from 0 to rows − 1
  const bool* event = nullptr;
  const double* time = nullptr;    // null for matched sets
  const Index* by_time = nullptr;  // the rows as time_order.hpp sorts them; null for matched sets
  const double* entry = nullptr;   // or null
  const double* weight = nullptr;  // or null; constant within a matched set
  const double* offset = nullptr;  // or null
  Ties ties = Ties::kExact;
};

// Never changes once built, so copies are cheap and threads can share it.
class Study {
 public:
  template <class Input>
  Study(const Input& input, const Outcome& outcome, Runtime& runtime) {
    const Doubles weights = arrange(outcome);
    matrix_ = make_matrix(input, *order_, weights, runtime);
    if (!matrix_->divisible()) segment_starts_ = {0, rows()};
    leave_out_cases(weights);
    if (outcome.offset) *this = with_added_offset(outcome.offset);
  }

  // Rows R and targets t that add ½‖Rβ − t‖² to an objective.
  static Study least_squares(SparseInput input, const Doubles& target, Runtime& runtime);

  // `extra` has an entry for each of the caller's rows.
  Study with_added_offset(const double* extra) const;
  // Adds slopes · lp to −ℓ. They are in the caller's order too, and sum to zero in each group.
  Study with_linear_term(const double* slopes) const;
  Study with_matrix(const DenseInput<double>& input, Runtime& runtime) const;
  Study with_likelihood(std::shared_ptr<const Likelihood> likelihood) const;

  // A study with the same −ℓ at every β, which is quicker to fit. Where it can, it has a row only
  // for each control, as a difference from the case. It has no order(), and must not outlive this.
  const Study& for_fitting() const { return controls_ ? *controls_ : *this; }

  Index rows() const { return segment_starts_.back(); }
  const RowOrder& order() const { return *order_; }
  const Matrix& matrix() const { return *matrix_; }
  std::shared_ptr<const Matrix> shared_matrix() const { return matrix_; }
  const Likelihood& likelihood() const { return *likelihood_; }
  std::shared_ptr<const Likelihood> shared_likelihood() const { return likelihood_; }
  // Cuts the rows into runs that the matrix and the likelihood can both take one at a time. It has
  // one more entry than there are runs.
  const Indices& segment_starts() const { return segment_starts_; }
  // The likelihood of a cohort, whose rows come first; null for matched sets.
  const CoxLikelihood* cox() const { return cox_.get(); }

  double weighted_events() const {
    return weighted_events_;
  }  // weighted events in the groups that carry information
  // A typical diagonal entry of ∇²A.
  double row_curvature() const { return row_curvature_; }
  // Rows less groups, over the groups that carry information: no more columns can be estimated.
  Index contrasts() const { return contrasts_; }

  void add_offset(RowValues lp) const;
  // Whether an approximation's rows are best kept as floats. An offset could swamp their digits.
  bool takes_floats() const { return !offset_ && likelihood_->takes_floats(); }

  struct Origin {
    double loss;
    Doubles gradient;
  };
  // −ℓ and its gradient at β = 0, computed once. They leave out a likelihood's own penalty.
  std::shared_ptr<const Origin> origin(Runtime& runtime) const;

 private:
  Study() = default;
  Doubles arrange(const Outcome& outcome);
  void leave_out_cases(const Doubles& weights);
  // Without the origin and the study of controls, since a change would make both wrong.
  Study bare_copy() const;

  std::shared_ptr<const RowOrder> order_;
  std::shared_ptr<const Matrix> matrix_;
  std::shared_ptr<const Likelihood> likelihood_;
  std::shared_ptr<const CoxLikelihood> cox_;
  std::shared_ptr<const Doubles> offset_;
  std::shared_ptr<const Study> controls_;
  std::shared_ptr<std::shared_ptr<const Origin>> origin_ =
      std::make_shared<std::shared_ptr<const Origin>>();
  Indices segment_starts_;
  double weighted_events_ = 0, row_curvature_ = 1;
  Index contrasts_ = 0;
};

}  // namespace klncc
