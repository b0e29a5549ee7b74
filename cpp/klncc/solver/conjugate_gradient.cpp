#include "klncc/simd/vectorised.hpp"
#include "klncc/solver/subproblem.hpp"

namespace klncc {

void conjugate_gradient(const HessianProduct& hessian_times, const Subproblem& subproblem,
                        Lanes& x) {
  // A squared residual this far under its goal ends the work, whatever the gain.
  constexpr double kFarUnderGoal = 1e-4;
  const Index size = subproblem.size();
  const auto ridge = [&](Index j) {
    return subproblem.strength.ridge * subproblem.penalty.ridge_weight[j];
  };
  // The preconditioner keeps the ridge term a multiple of the identity where it can, since the
  // many directions that the data don't see then share one eigenvalue.
  const auto preconditioned = [&](Index j, const Lane& value) {
    const double weight = subproblem.penalty.ridge_weight[j];
    return value * (1 / (weight > 0 ? weight : subproblem.typical_curvature[j]));
  };
  Lanes descent(size), direction(size), response(size);
  Lane norm;
  for (Index j = 0; j < size; ++j) {
    descent[j] = Lane() - subproblem.gradient[j] - ridge(j) * x[j];
    direction[j] = preconditioned(j, descent[j]);
    norm += descent[j] * direction[j];
  }
  // The residual can be small while flat directions have far to go, so the gain must have faded
  // too.
  const Lane reduction = min(subproblem.reduction, kLeastReduction),
             goal = norm * reduction * reduction;
  Lane gained;
  LaneMask open = subproblem.lanes & exceeding(norm, 0.0);
  for (int count = 1; count <= kMostProducts && open.any(); ++count) {
    hessian_times(direction, response);
    vectorised([&] {
      Lane curvature = kLeastDivisor, next_norm;
      for (Index j = 0; j < size; ++j)
        curvature += direction[j] * (response[j] += ridge(j) * direction[j]);
      const Lane distance = where(indicator(open), norm / curvature, 0.0), gain = distance * norm;
      for (Index j = 0; j < size; ++j) {
        x[j] += direction[j] * distance;
        descent[j] = descent[j] - response[j] * distance;
        next_norm += descent[j] * preconditioned(j, descent[j]);
      }
      const Lane carried = where(indicator(open), next_norm / max(norm, kLeastDivisor), 0.0);
      for (Index j = 0; j < size; ++j)
        direction[j] = preconditioned(j, descent[j]) + direction[j] * carried;
      norm = next_norm, gained += gain;
      open &= exceeding(norm, goal * kFarUnderGoal) &
              (exceeding(norm, goal) | exceeding(gain * count, gained));
    });
  }
}

}  // namespace klncc
