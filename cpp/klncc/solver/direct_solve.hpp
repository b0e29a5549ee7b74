#pragma once

#include "klncc/base/cholesky.hpp"
#include "klncc/solver/subproblem.hpp"

namespace klncc {

// The penalty's curvature on some coefficients: a diagonal, less radial · radial' in each group.
struct PenaltyCurvature {
  Indices active;
  Doubles diagonal, radial;
  Indices group_end;  // the place after each coefficient's group

  bool operator==(const PenaltyCurvature& other) const {
    return active == other.active && diagonal == other.diagonal && radial == other.radial;
  }
};

// Solves one lane of a subproblem by Cholesky's method, on the coefficients that are not held at
// zero by the lasso. Without a lasso term that is the whole answer. With one, it finishes what
// coordinate descent does slowly when columns are nearly collinear.
template <class T>
class DirectSolver {
 public:
  explicit DirectSolver(const Lapack& lapack) : cholesky_(lapack) {}

  // Call this when the Gram matrix has changed.
  void forget() { factored_.active.clear(); }

  void improve(Square<T> gram, const Subproblem& subproblem, int lane, Lanes& x, Runtime& runtime);

  // Takes all the lanes from θ to their answers, if they have no penalty.
  void solve_unpenalised(Square<T> gram, const Subproblem& subproblem, Lanes& x);

  double independence(Square<T> gram, const Magnitudes& sizes);

 private:
  bool factor_alone(Square<T> gram, const Doubles& typical_curvature);
  bool factor(Square<T> gram, const PenaltyCurvature& added, const Doubles& typical_curvature);

  Cholesky cholesky_;
  PenaltyCurvature factored_;
  // The least share of its curvature that a group keeps along itself. It grows when steps fail.
  static constexpr double kFirstGroupDamping = 1e-2;
  double group_damping_ = kFirstGroupDamping;
};

}  // namespace klncc
