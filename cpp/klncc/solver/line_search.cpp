#include "klncc/solver/line_search.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

constexpr double kSufficientDecrease = 1e-4;  // Armijo's share of the first-order change
// A parabola picks the next step size, within these, since the objective may be far from one.
constexpr double kLeastBacktrack = 0.1, kMostBacktrack = 0.7;
// A step may change a column's effect on lp by this multiple of that effect, plus so many units.
constexpr double kTrustedGrowth = 2, kTrustedMove = 8;

}  // namespace

StepReport::StepReport(const Iterate& current, const Iterate& trial, const WorkingSet& set,
                       const Penalty& penalty, const Strength& strength) {
  Lane penalty_change, before, after, size;
  vectorised([&] {
    for (Index j : set.coefficients()) {
      const Lane step = trial.theta[j] - current.theta[j];
      before += current.gradient[j] * step;
      after += trial.gradient[j] * step;
      size += step * step * penalty.ridge_weight[j];
    }
    for (Index group : set.groups()) {
      penalty_change += penalty.change(group, current.theta.data(), trial.theta.data(), strength);
    }
  });
  squares = size;
  slope = before + penalty_change;
  end_slope = after + penalty_change;
  change = trial.value - current.value + penalty_change;
}

double StepReport::next_step_size(int lane, double noise, bool residual_fell) const {
  if (!std::isfinite(change[lane]) || !std::isfinite(end_slope[lane])) return kLeastBacktrack;
  // Near the optimum the change drowns in rounding, but the two slopes still measure it.
  const bool drowned = std::abs(change[lane]) <= noise;
  const double best_guess = drowned ? (slope[lane] + end_slope[lane]) / 2 : change[lane];
  if (best_guess <= kSufficientDecrease * std::min(slope[lane], 0.0) || (drowned && residual_fell))
    return 1;
  if (slope[lane] >= 0) return 0;
  return std::clamp(slope[lane] / (2 * (slope[lane] - best_guess)), kLeastBacktrack,
                    kMostBacktrack);
}

// A full Newton step for a rare exposure can land where the likelihood is flat to the last digit,
// and no gradient leads back. So an unpenalised column's effect on lp may grow only so fast.
Lane trusted_step_size(const Lanes& theta, const Lanes& x, const WorkingSet& set,
                       const SmoothPart& smooth) {
  return vectorised([&] {
    Lane excess = 1;
    for (Index i = 0; i < length(x); ++i) {
      const Index j = set.coefficients()[i];
      if (set.penalty().ridge_weight[i] > 0) continue;
      const double largest_value = smooth.largest_value(j);
      excess = max(excess, abs(x[i] - theta[j]) * largest_value /
                               (abs(theta[j]) * (kTrustedGrowth * largest_value) + kTrustedMove));
    }
    return Lane(1) / excess;
  });
}

}  // namespace klncc
