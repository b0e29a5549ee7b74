#include "klncc/solver/separation.hpp"

namespace klncc {
namespace {

// For each event. A long step gains so little only where probabilities are all but 0 or 1.
constexpr double kFadedGain = 1e-10;
constexpr double kSaturatingSpread = 20;  // of lp: with less, no probability rounds away
constexpr double kFlatKkt = 1e-6;         // a stalled lane under this has no slope left to follow
// Shares of a column's typical curvature: too little to trust, and no more than rounding leaves.
constexpr double kLittleCurvature = 1e-9, kNoCurvature = 1e-14;
// Times the size of the loss at zero, which is about the most that a bounded objective can fall.
constexpr double kUnboundedFall = 1e3;
constexpr double kFarOut = 1e6;  // times θ, where even a slight slope has made that fall
// A coefficient diverges if it has this share of the largest effect on lp. The others have settled,
// so they have almost no part in a step, but keep their finite part in the point.
constexpr double kShareOfStep = 1e-4, kShareOfPoint = 1e-2;

// Firth's penalty keeps the optimum finite.
bool saturated(const SolverState& state, int lane) {
  return state.current.spread[lane] >= kSaturatingSpread && !state.smooth.self_penalised();
}

// `direction` is by place in the working set.
Indices leading_coefficients(const SolverState& state, const Lanes& direction, int lane,
                             double share) {
  const Indices& members = state.set.coefficients();
  const auto moved = [&](Index i) {
    return std::abs(direction[i][lane]) * state.smooth.largest_value(members[i]);
  };
  double largest = 0;
  for (Index i = 0; i < length(direction); ++i) largest = std::max(largest, moved(i));
  Indices leading;
  for (Index i = 0; i < length(direction); ++i) {
    if (moved(i) >= share * largest) leading.push_back(members[i]);
  }
  return leading;
}

}  // namespace

bool step_shows_separation(const SolverState& state, const NewtonStep& newton, int lane,
                           double last_gain) {
  return newton.is_long(lane) && newton.gain[lane] < kFadedGain &&
         newton.stalled(lane, last_gain) && !state.smooth.self_penalised();
}

bool unbounded(const Iterate& at, int lane, const SmoothPart& smooth) {
  return at.value[lane] < -kUnboundedFall * smooth.magnitude();
}

LaneMask unbounded_further_on(SolverState& state, const Batch& batch) {
  const WorkingSet& set = state.set;
  Iterate far(state.smooth.size());
  for (Index j : set.coefficients()) far.theta[j] = state.current.theta[j] * kFarOut;
  state.smooth.evaluate(far, set.coefficients(), {}, {batch.lanes(), Precision::kDouble});
  const Lanes theta = set.linearisation(far).theta, zero(theta.size());
  for (Index g = 0; g < set.penalty().groups(); ++g)
    far.value += set.penalty().change(g, zero.data(), theta.data(), batch.strength);
  LaneMask lanes;
  for (int lane = 0; lane < batch.count; ++lane) lanes[lane] = unbounded(far, lane, state.smooth);
  return lanes;
}

bool stall_shows_separation(SolverState& state, const Batch& batch, int lane, double residual) {
  // Along nearly collinear columns, separation can outrun the digits of the Hessian.
  const bool flat =
      batch.unpenalised && saturated(state, lane) && residual < kFlatKkt * batch.scale[lane];
  return flat || unbounded_further_on(state, batch)[lane];
}

CurvatureLeft curvature_left(SolverState& state, int lane) {
  if (!saturated(state, lane)) return CurvatureLeft::kEnough;
  state.model.refresh(state.current.theta, state.set.coefficients(), lane, Precision::kDouble);
  const double share = state.model.independence(state.set);
  if (share < kNoCurvature) return CurvatureLeft::kNone;
  return share < kLittleCurvature ? CurvatureLeft::kLittle : CurvatureLeft::kEnough;
}

Indices diverging_in_step(const SolverState& state, const NewtonStep& newton, int lane) {
  return leading_coefficients(state, newton.step, lane, kShareOfStep);
}

Indices diverging_at_point(const SolverState& state, int lane) {
  return leading_coefficients(state, state.set.linearisation(state.current).theta, lane,
                              kShareOfPoint);
}

}  // namespace klncc
