#include "klncc/solver/subspace.hpp"

#include "klncc/simd/vectorised.hpp"
#include "klncc/solver/plane.hpp"

namespace klncc {
namespace {

// Long early steps leave errors in the history that would swamp the last digits, so it is dropped
// once the residual has fallen by this factor. A penalised fit needs fewer digits.
constexpr double kHistoryLife = 1e-3, kPenalisedHistoryLife = 1e-5;

}  // namespace

void SubspaceAcceleration::improve(Linearisation& at, const Penalty& penalty,
                                   const Strength& strength, LaneMask lanes, const Lane& residual) {
  const Lane life = where(strength.lasso + strength.ridge, kPenalisedHistoryLife, kHistoryLife);
  known_ = where(residual - first_residual_ * life, known_ * indicator(lanes), 0.0);
  first_residual_ = where(known_, first_residual_, residual);
  if (!any_nonzero(known_)) {
    start_ = move_ = at;
    known_ = indicator(lanes);
    return;
  }
  Lane *theta = at.theta.data(), *gradient = at.gradient.data();
  Lane *z = start_.theta.data(), *z_response = start_.gradient.data();
  Lane *p = move_.theta.data(), *p_response = move_.gradient.data();
  const Plane plane = vectorised([&] {
    Plane sums;
    for (Index g = 0; g < penalty.groups(); ++g) {
      penalty.slopes(g, theta, gradient, strength, [&](Index j, const Lane& slope) {
        z[j] = theta[j] - z[j];
        z_response[j] = gradient[j] - z_response[j];
        sums.z += slope * z[j], sums.p += slope * p[j];
        sums.zz += z[j] * z_response[j], sums.zp += p[j] * z_response[j],
            sums.pp += p[j] * p_response[j];
      });
      sums.zz += penalty.second_derivative(g, theta, z, z, strength);
      sums.zp += penalty.second_derivative(g, theta, z, p, strength);
      sums.pp += penalty.second_derivative(g, theta, p, p, strength);
    }
    return sums;
  });
  Lane a, b;
  std::tie(a, b) = plane.minimum(known_);
  const auto advance = [&](Lane& value, Lane& step, Lane& move) {
    const Lane shift = step * a + move * b;
    move = where(known_, step + shift, 0.0);
    step = value = where(known_, value + shift, value);
  };
  vectorised([&] {
    for (Index j = 0; j < length(at.theta); ++j) {
      advance(theta[j], z[j], p[j]);
      advance(gradient[j], z_response[j], p_response[j]);
    }
  });
  known_ = min(known_ + indicator(lanes), 2.0);
}

}  // namespace klncc
