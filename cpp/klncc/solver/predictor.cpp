#include "klncc/solver/predictor.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// In units of the last move. A straight line is no guide further out.
constexpr double kLongestExtrapolation = 20;

}  // namespace

void Predictor::start_at(const Point& point) {
  earlier_ = latest_ = point;
  earlier_lane_ = latest_lane_ = 0;
}

void Predictor::remember(const Stops& batch, LaneMask converged) {
  latest_lane_ = static_cast<int>(batch.size()) - 1;
  earlier_lane_ = std::max(latest_lane_ - 2, 0);
  if (!converged[earlier_lane_]) earlier_lane_ = latest_lane_;
  latest_ = batch[latest_lane_].point;
  earlier_ = batch[earlier_lane_].point;
}

// How far `next` lies beyond the latest point, in units of the move from the earlier one.
double Predictor::distance_to(const Point& next) const {
  double along = 0, squares = 0;
  const auto add = [&](double earlier, double latest, double wanted) {
    along += (latest - earlier) * (wanted - latest);
    squares += (latest - earlier) * (latest - earlier);
  };
  add(earlier_.lasso + earlier_.ridge, latest_.lasso + latest_.ridge, next.lasso + next.ridge);
  for (Index e = 0; e < length(next.linear_weights); ++e) {
    add(earlier_.linear_weights[e], latest_.linear_weights[e], next.linear_weights[e]);
  }
  return squares > 0 ? std::clamp(along / squares, 0.0, kLongestExtrapolation) : 0;
}

void Predictor::predict(const Stops& batch, const SmoothPart& smooth, const Indices& support,
                        Iterate& current, Iterate& trial) const {
  Lane distance;
  for (int lane = 0; lane < kLanes; ++lane)
    distance[lane] = distance_to(stop_in(batch, lane).point);
  current.value = current.loss = current.loss[latest_lane_];
  current.target_loss = current.target_loss[latest_lane_];
  vectorised([&] {
    for (Index j = 0; j < smooth.size(); ++j) {
      const auto loss_gradient = [&](int lane, const Point& point) {
        return current.gradient[j][lane] - smooth.linear_slope(j, point.linear_weights);
      };
      const double gradient = loss_gradient(latest_lane_, latest_);
      const double move = gradient - loss_gradient(earlier_lane_, earlier_);
      current.gradient[j] = smooth.linear_slope(j) + gradient;
      trial.gradient[j] = distance * move + current.gradient[j];
    }
    for (Index j : support) {
      const double theta = current.theta[j][latest_lane_],
                   move = theta - current.theta[j][earlier_lane_];
      current.theta[j] = theta;
      if (theta != 0) current.value += smooth.linear_slope(j) * theta;
      trial.theta[j] = theta == 0 ? Lane() : distance * move + theta;
    }
  });
}

}  // namespace klncc
