#include "klncc/solver/predictor.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// In units of the last move. The last batch is no guide further out.
constexpr double kLongestExtrapolation = 40;
// A parabola passes through the point so many before the latest. It reaches no further out than a
// multiple of that way back, and serves only if few coefficients have entered or left since.
constexpr int kPointsBack = 5;
constexpr double kLongestParabola = 3, kMostChanged = 0.1;

}  // namespace

void Predictor::start_at(const Point& point) { earliest_ = earlier_ = latest_ = {point}; }

void Predictor::remember(const Stops& batch, LaneMask converged) {
  const int last = static_cast<int>(batch.size()) - 1;
  const auto back = [&](int points) {
    const int lane = points <= last && converged[last - points] ? last - points : last;
    return Solved{batch[lane].point, lane};
  };
  earliest_ = back(kPointsBack), earlier_ = back(1), latest_ = back(0);
}

// How far `next` lies beyond the latest point, in units of the move from the earlier one.
double Predictor::distance_to(const Point& next) const {
  double along = 0, squares = 0;
  const auto add = [&](double earlier, double latest, double wanted) {
    along += (latest - earlier) * (wanted - latest);
    squares += (latest - earlier) * (latest - earlier);
  };
  const Point &earlier = earlier_.point, &latest = latest_.point;
  add(earlier.lasso + earlier.ridge, latest.lasso + latest.ridge, next.lasso + next.ridge);
  for (Index e = 0; e < length(next.linear_weights); ++e)
    add(earlier.linear_weights[e], latest.linear_weights[e], next.linear_weights[e]);
  return squares > 0 ? along / squares : 0;
}

bool Predictor::was_smooth(const Indices& support, const Lanes& theta) const {
  Index active = 0, changed = 0;
  for (Index j : support) {
    const double now = theta[j][latest_.lane], then = theta[j][earliest_.lane];
    active += now != 0, changed += (now != 0 || then != 0) && now * then <= 0;
  }
  return changed <= kMostChanged * active;
}

void Predictor::predict(const Stops& batch, const SmoothPart& smooth, const Indices& support,
                        Iterate& current, Iterate& trial) const {
  Lane distance;
  for (int lane = 0; lane < kLanes; ++lane)
    distance[lane] =
        std::clamp(distance_to(stop_in(batch, lane).point), 0.0, kLongestExtrapolation);
  const double back = -distance_to(earliest_.point);
  const bool bends = back > 2 && largest(distance) <= kLongestParabola * back &&
                     was_smooth(support, current.theta);
  const Lane bend = bends ? distance * (distance + 1.0) / (back * (back - 1)) : Lane();
  // Returns the latest of value(solution), and the change from there to each stop.
  const auto extrapolate = [&](auto value) {
    const double latest = value(latest_), move = latest - value(earlier_);
    return std::pair(latest, distance * move + bend * (value(earliest_) - latest + back * move));
  };
  current.value = current.loss = current.loss[latest_.lane];
  current.target_loss = current.target_loss[latest_.lane];
  vectorised([&] {
    for (Index j = 0; j < smooth.size(); ++j) {
      const auto [gradient, change] = extrapolate([&](const Solved& at) {
        return current.gradient[j][at.lane] - smooth.linear_slope(j, at.point.linear_weights);
      });
      current.gradient[j] = smooth.linear_slope(j) + gradient;
      trial.gradient[j] = change + current.gradient[j];
    }
    for (Index j : support) {
      const auto [theta, change] =
          extrapolate([&](const Solved& at) { return current.theta[j][at.lane]; });
      current.theta[j] = theta;
      if (theta != 0) current.value += smooth.linear_slope(j) * theta;
      trial.theta[j] = theta == 0 ? Lane() : change + theta;
    }
  });
}

}  // namespace klncc
