#include "klncc/solver/secants.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

constexpr Index kMostMoves = 20;

Lane dot(const Lanes& a, const Lanes& b) {
  return vectorised([&] {
    Lane sum;
    for (Index j = 0; j < length(a); ++j) sum += a[j] * b[j];
    return sum;
  });
}

void add_multiple(Lanes& sum, const Lane& multiple, const Lanes& values) {
  vectorised([&] {
    for (Index j = 0; j < length(sum); ++j) sum[j] += multiple * values[j];
  });
}

}  // namespace

void Secants::learn(const Linearisation& at, LaneMask lanes) {
  if (length(last_.theta) == length(at.theta)) {
    Move move{at.theta, at.gradient, 0.0};
    add_multiple(move.theta, -1.0, last_.theta), add_multiple(move.gradient, -1.0, last_.gradient);
    // A move along which the objective is concave would turn later steps uphill.
    const Lane curvature = dot(move.theta, move.gradient) * indicator(lanes);
    move.inverse_curvature = where(curvature - kLeastDivisor, Lane(1) / curvature, 0.0);
    moves_.push_front(std::move(move));
    if (length(moves_) > kMostMoves) moves_.pop_back();
  }
  last_ = at;
}

Lanes Secants::step(Linearisation at, LaneMask lanes,
                    const std::function<Lanes(Linearisation)>& newton_step) {
  if (lanes.none()) return at.theta;
  learn(at, lanes);
  Lanes shares;
  for (const Move& move : moves_) {
    shares.push_back(dot(move.theta, at.gradient) * move.inverse_curvature);
    add_multiple(at.gradient, Lane() - shares.back(), move.gradient);
  }
  Lanes step = newton_step(std::move(at));
  add_multiple(step, -1.0, last_.theta);
  for (Index k = length(moves_) - 1; k >= 0; --k) {
    const Move& move = moves_[k];
    add_multiple(step, Lane() - shares[k] - dot(move.gradient, step) * move.inverse_curvature,
                 move.theta);
  }
  add_multiple(step, 1.0, last_.theta);
  return step;
}

}  // namespace klncc
