#include "klncc/solver/stopping.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {

NewtonStep::NewtonStep(const Iterate& from, Lanes to, LaneMask lanes, const WorkingSet& set,
                       SmoothPart& smooth)
    : step(std::move(to)) {
  vectorised([&] {
    for (Index i = 0; i < length(step); ++i) {
      const Index j = set.coefficients()[i];
      step[i] = step[i] - from.theta[j];
      gain += from.gradient[j] * step[i];
      movement = max(movement, abs(step[i]) * smooth.largest_value(j));
    }
  });
  gain = abs(gain) / smooth.weighted_events();
  // The steps of nearly collinear columns can be long one by one, and cancel.
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lanes[lane] && suspicious(lane))
      movement[lane] = std::min(movement[lane], smooth.movement(step, set.coefficients(), lane));
  }
}

}  // namespace klncc
