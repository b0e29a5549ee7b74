#pragma once

#include <tuple>

#include "klncc/base/lanes.hpp"

namespace klncc {

// A quadratic in the plane of the last step z and the move p before it: its slopes at the end of
// that step, and its curvatures.
struct Plane {
  Lane z, p, zz, zp, pp;

  // The multiples of z and p that reach the minimum, given that `known` of the two are known.
  std::pair<Lane, Lane> minimum(const Lane& known) const {
    Lane a, b;
    for (int lane = 0; lane < kLanes; ++lane)
      std::tie(a[lane], b[lane]) = in_lane(lane, known[lane]);
    return {a, b};
  }

 private:
  // The objective is only near this quadratic. So a plane counts as a line if the squared sine of
  // its steps' angle is under this, and long leaps are refused.
  static constexpr double kLeastSquaredSine = 1e-2;
  static constexpr double kMostOfLastStep = 5, kMostOfEarlierStep = 2;  // in a plane
  static constexpr double kMostBack = -0.9, kMostForward = 2;           // on a line

  std::pair<double, double> in_lane(int lane, double known) const {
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

}  // namespace klncc
