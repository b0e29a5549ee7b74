// Levenberg and Marquardt's remedy for a model that cannot be trusted. With about as many columns
// as the data can tell apart, the quadratic model is nearly flat in some directions, and its
// minimum lies far away. A short step that way makes every coefficient non-zero, and gains little.
// So after a lane has had to backtrack, its next few subproblems get a ridge about the current
// point.
#pragma once

#include "klncc/solver/line_search.hpp"

namespace klncc {

class Damping {
 public:
  // A poor step is one that was accepted only after being shortened, or that pointed uphill.
  void after_poor_step(int lane, const StepReport& report) {
    if (!(report.squares[lane] > 0)) return;
    // The curvature that would have given a step of this length.
    ridge_[lane] =
        std::max(ridge_[lane] * kGrowth, std::abs(report.slope[lane]) / report.squares[lane]);
    steps_left_[lane] = kSteps;
  }
  void after_full_step(int lane) { ridge_[lane] *= --steps_left_[lane] > 0 ? kDecay : 0; }

  // Moves the gradient so that the ridge is centred on `at`, and returns the strength with it.
  Strength add_to(Linearisation& at, const Penalty& penalty, Strength strength) const {
    if (!any_nonzero(ridge_)) return strength;
    for (Index i = 0; i < length(at.theta); ++i)
      at.gradient[i] = at.gradient[i] - ridge_ * at.theta[i] * penalty.ridge_weight[i];
    strength.ridge += ridge_;
    return strength;
  }

 private:
  static constexpr double kGrowth = 2, kDecay = 0.25, kSteps = 6;
  Lane ridge_, steps_left_;
};

}  // namespace klncc
