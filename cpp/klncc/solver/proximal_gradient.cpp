// Proximal gradient steps whose lengths follow Barzilai and Borwein. They may go uphill for a
// while, which is what makes them quick, but never give back most of what has been gained.

#include "klncc/simd/vectorised.hpp"
#include "klncc/solver/subproblem.hpp"

namespace klncc {
namespace {

// Bounds on the curvature along a step, over its typical value, that keep the next step finite.
constexpr double kLeastStiffness = 1e-6, kMostStiffness = 1e9;

class SpectralDescent {
 public:
  SpectralDescent(const Subproblem& subproblem, Lanes& x)
      : penalty_(subproblem.penalty),
        strength_(subproblem.strength),
        x_(x),
        gradient_(subproblem.gradient),
        step_(x.size()) {
    const auto largest_in = [&](const Doubles& values, Index g) {
      return *std::max_element(values.begin() + penalty_.begin(g),
                               values.begin() + penalty_.end(g));
    };
    for (Index g = 0; g < penalty_.groups(); ++g) {
      metric_.push_back(largest_in(subproblem.typical_curvature, g));
      ridge_.push_back(largest_in(penalty_.ridge_weight, g));
    }
  }

  // Returns the residual at the current point.
  Lane propose_step() {
    Lane residual, slope, size;
    for (Index g = 0; g < penalty_.groups(); ++g) {
      residual = max(residual, penalty_.violation(g, x_.data(), gradient_.data(), strength_));
      const Lane curvature = stiffness_ * metric_[g] + strength_.ridge * ridge_[g],
                 inverse = Lane(1) / curvature;
      for (Index j = penalty_.begin(g); j < penalty_.end(g); ++j) {
        step_[j] =
            x_[j] - (gradient_[j] + strength_.ridge * penalty_.ridge_weight[j] * x_[j]) * inverse;
      }
      penalty_.shrink(g, step_.data(), curvature, strength_);
      slope += penalty_.change(g, x_.data(), step_.data(), strength_);
      for (Index j = penalty_.begin(g); j < penalty_.end(g); ++j) {
        step_[j] = step_[j] - x_[j];
        slope += gradient_[j] * step_[j];
        size += step_[j] * step_[j] * metric_[g];
      }
    }
    slope_ = slope, size_ = size;
    return residual;
  }

  const Lanes& step() const { return step_; }

  // `response` is H times the step.
  void take_step(const Lanes& response, LaneMask lanes) {
    Lane step_curvature = kLeastDivisor;
    for (Index j = 0; j < length(x_); ++j) step_curvature += step_[j] * response[j];
    const Lane cautious = min(max(Lane() - slope_ / step_curvature, 0.0), 1.0);
    const Lane distance =
        where(indicator(lanes),
              where(value_ + slope_ + (step_curvature - best_) * 0.5, cautious, 1.0), 0.0);
    value_ += distance * (slope_ + distance * step_curvature * 0.5);
    best_ = min(best_, value_);
    stiffness_ =
        min(max(step_curvature / max(size_, kLeastDivisor), kLeastStiffness), kMostStiffness);
    for (Index j = 0; j < length(x_); ++j) {
      x_[j] += step_[j] * distance;
      gradient_[j] += response[j] * distance;
    }
  }

 private:
  const Penalty& penalty_;
  const Strength& strength_;
  Lanes& x_;
  Lanes gradient_, step_;
  Doubles metric_, ridge_;  // by group
  Lane stiffness_ = 1, value_, best_, slope_, size_;
};

}  // namespace

int proximal_gradient(const HessianProduct& hessian_times, const Subproblem& subproblem, Lanes& x) {
  SpectralDescent descent(subproblem, x);
  Lanes response(x.size());
  Lane goal;
  LaneMask open = subproblem.lanes;
  for (int count = 0; count < kMostProducts; ++count) {
    const Lane residual = vectorised([&] { return descent.propose_step(); });
    if (count == 0) goal = residual * min(subproblem.reduction, kLeastReduction);
    open &= exceeding(residual, goal);
    if (open.none()) return count;
    hessian_times(descent.step(), response);
    vectorised([&] { descent.take_step(response, open); });
  }
  return kMostProducts;
}

}  // namespace klncc
