#include "klncc/solver/subspace.hpp"

#include <tuple>

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// Curvatures from differences are unreliable far from the optimum. So a plane counts as a line if
// the squared sine of its steps' angle is under this, and long leaps are refused.
constexpr double kLeastSquaredSine = 1e-2;
constexpr double kMostOfLastStep = 5, kMostOfEarlierStep = 2;  // in a plane
constexpr double kMostBack = -0.9, kMostForward = 2;           // on a line
// Long early steps leave errors in the history that would swamp the last digits, so it is dropped
// once the residual has fallen by this factor.
constexpr double kHistoryLife = 1e-3;

// The objective in the plane of two steps z and p: its slopes, and its curvatures.
struct Plane {
  Lane z, p, zz, zp, pp;

  // The multiples of z and p that reach the minimum.
  std::pair<double, double> minimum(int lane, double known) const {
    if (known < 1 || !(zz[lane] > 0)) return {0, 0};
    const double determinant = zz[lane] * pp[lane] - zp[lane] * zp[lane];
    if (known > 1 && determinant > kLeastSquaredSine * zz[lane] * pp[lane]) {
      const double a = (zp[lane] * p[lane] - pp[lane] * z[lane]) / determinant;
      const double b = (zp[lane] * z[lane] - zz[lane] * p[lane]) / determinant;
      if (a > -1 && a < kMostOfLastStep && std::abs(b) < kMostOfEarlierStep) return {a, b};
    }
    const double a = -z[lane] / zz[lane];
    return {std::isfinite(a) ? std::clamp(a, kMostBack, kMostForward) : 0, 0};
  }
};

}  // namespace

void SubspaceAcceleration::improve(Linearisation& at, const Penalty& penalty,
                                   const Strength& strength, LaneMask lanes, const Lane& residual) {
  known_ = where(residual - first_residual_ * kHistoryLife, known_ * indicator(lanes), 0.0);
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
  for (int lane = 0; lane < kLanes; ++lane)
    std::tie(a[lane], b[lane]) = plane.minimum(lane, known_[lane]);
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
