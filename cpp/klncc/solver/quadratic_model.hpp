#pragma once

#include "klncc/solver/gram_solver.hpp"
#include "klncc/solver/sparse_descent.hpp"
#include "klncc/solver/working_set.hpp"

namespace klncc {

// The approximate Hessian: the true one at one recent point. All lanes share it, and it is kept for
// as long as its steps are good. It picks the way to solve each Newton subproblem.
class QuadraticModel {
 public:
  explicit QuadraticModel(SmoothPart& smooth);

  void begin_batch(int lanes) { one_lane_ = lanes == 1; }
  bool ready() const { return !curvatures_.empty(); }
  void refresh(const Lanes& theta, const Indices& support, int lane, Precision precision);
  // The cost of refresh(), in evaluations of the gradient.
  double refresh_cost(const WorkingSet& set, int width) const;

  // Whether steps are so much cheaper than a Gram matrix that many more of them should be tried.
  bool repays_patience(const WorkingSet& set) const {
    return descends_on_non_zeros(set) && gram_out_of_reach(set);
  }

  // The work of an iteration, in evaluations of the gradient on the working set.
  Index passes_per_step(const WorkingSet& set) const {
    return 1 + (descends_on_non_zeros(set) ? sparse_.last_sweeps() : 0);
  }

  // Returns the minimiser, by place in the working set.
  Lanes minimise(const WorkingSet& set, Linearisation at, const Strength& strength,
                 const Lane& reduction, LaneMask lanes, Finish finish);

  // The smallest share of a column's typical curvature that the earlier columns leave unexplained.
  double independence(const WorkingSet& set);

 private:
  Lanes minimise_leading(const WorkingSet& set, Linearisation at, const Strength& strength,
                         const Lane& reduction, LaneMask lanes, Finish finish);
  template <class T>
  struct Stored {
    Gram<T> gram;
    GramSolver<T> solver;
  };
  template <class Function>
  auto with_gram(const WorkingSet& set, Function function);
  bool gram_out_of_reach(const WorkingSet& set) const;
  bool descends_on_non_zeros(const WorkingSet& set) const;
  bool worth_storing(const WorkingSet& set) const;
  Doubles typical_curvatures(const WorkingSet& set) const;

  SmoothPart& smooth_;
  double usual_multiple_;  // for the kind of penalty: see worth_storing()
  BlockCurvatures curvatures_;
  Precision precision_ = Precision::kSingle;
  bool one_lane_ = false;
  int products_per_step_ = 0;  // the most that a subproblem has taken without a Gram matrix
  Stored<float> single_;
  Stored<double> double_;
  SparseDescent sparse_;
  bool sparse_serves_;  // until it has failed where another method can serve
};

// The listed coefficients whose columns are combinations of earlier ones, or carry no information.
Indices aliased_among(const Indices& coefficients, SmoothPart& smooth);

}  // namespace klncc
