#include "klncc/scan/quasi_newton.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc::scanning {
namespace {

// A typical marker needs four or five.
constexpr int kMostIterations = 40;
// A model is near separation if a variance has grown by more than this from the null fit.
constexpr double kLargestVariance = 300;
// The relative rounding error of a log-likelihood.
constexpr double kRounding = 1e-12;

// a += b · multiple.
void add(Lanes& a, const Lanes& b, const Lane& multiple) {
  vectorised([&] {
    for (Index k = 0; k < length(a); ++k) a[k] += b[k] * multiple;
  });
}

// Zero outside `lanes`, even in place of NaN.
Lanes only(Lanes a, LaneMask lanes) {
  const Lane kept = indicator(lanes);
  for (Index k = 0; !lanes.all() && k < length(a); ++k) a[k] = where(kept, a[k], 0.0);
  return a;
}

Lanes difference(Lanes a, const Lanes& b) {
  add(a, b, -1.0);
  return a;
}

// The BFGS estimate of the inverse information, held as its steps and their changes of gradient
// (Nocedal and Wright, Numerical Optimization, algorithm 7.4).
class InverseInformation {
 public:
  void update(const Lanes& step, const Lanes& change, bool rescale) {
    const Lane curvature = inner(step, change);
    const LaneMask sound = exceeding(curvature, 0.0) & exceeding(HUGE_VAL, curvature);
    const Lane kept = indicator(sound);
    if (rescale && pairs_.empty()) initial_ = where(kept, inner(step, step) / curvature, 1.0);
    pairs_.push_back({only(step, sound), only(change, sound), where(kept, 1.0 / curvature, 0.0)});
  }

  Lanes times(Lanes vector) const {
    Lanes along(pairs_.size());
    for (Index k = length(pairs_) - 1; k >= 0; --k) {
      along[k] = inner(pairs_[k].step, vector) * pairs_[k].inverse;
      add(vector, pairs_[k].change, along[k] * -1.0);
    }
    for (Lane& entry : vector) entry = entry * initial_;
    for (Index k = 0; k < length(pairs_); ++k)
      add(vector, pairs_[k].step, along[k] - inner(pairs_[k].change, vector) * pairs_[k].inverse);
    return vector;
  }

 private:
  struct Pair {
    Lanes step, change;
    Lane inverse;
  };
  std::vector<Pair> pairs_;
  Lane initial_ = 1;
};

}  // namespace

Lane inner(const Lanes& a, const Lanes& b) {
  return vectorised([&] {
    Lane sum;
    for (Index k = 0; k < length(a); ++k) sum += a[k] * b[k];
    return sum;
  });
}

void minimise(MarkerModels& models, Point& point, bool hold_marker, double tolerance,
              LaneMask& lanes) {
  const auto free_gradient = [&](const Point& at) {
    Lanes gradient = at.gradient;
    if (hold_marker) gradient.back() = 0;
    return gradient;
  };
  InverseInformation inverse;
  LaneMask moving = lanes;
  Lane step_size = 1;
  for (int iteration = 0;; ++iteration) {
    const Lanes gradient = free_gradient(point), newton = inverse.times(gradient);
    const Lane squares = inner(gradient, gradient), step_squares = inner(newton, newton);
    const Lane longest = squares * (kLargestVariance * kLargestVariance) + kLeastDivisor;
    lanes &= ~moving | exceeding(longest, step_squares);
    const double limit = tolerance * tolerance * models.mean_weight();
    // A lane whose step was refused has yet to be evaluated where it is.
    moving &= lanes & (exceeding(max(squares, step_squares), limit) | exceeding(1.0, step_size));
    if (iteration == kMostIterations) lanes &= ~moving, moving.reset();
    if (moving.none() && iteration > 0) return;

    Lanes theta = point.theta;
    add(theta, only(newton, moving), step_size * -1.0);
    const Point trial = models.evaluate(std::move(theta));
    // A step that is refused still tells of the curvature.
    inverse.update(difference(trial.theta, point.theta), difference(free_gradient(trial), gradient),
                   !models.complete());
    const Lane rounding = (abs(point.loss) + models.mean_weight()) * kRounding;
    const Lane accepted = indicator(exceeding(point.loss + rounding, trial.loss) &
                                    exceeding(HUGE_VAL, inner(trial.gradient, trial.gradient)));
    lanes &= moving | exceeding(accepted, 0.0);
    for (Index k = 0; k < length(point.theta); ++k) {
      point.theta[k] = where(accepted, trial.theta[k], point.theta[k]);
      point.gradient[k] = where(accepted, trial.gradient[k], point.gradient[k]);
    }
    point.loss = where(accepted, trial.loss, point.loss);
    step_size = where(accepted, 1.0, step_size * 0.5);
  }
}

// By conjugate gradients.
Lanes inverse_column(MarkerModels& models, Index size, double tolerance, LaneMask& lanes) {
  Lanes solution(size), residual(size);
  residual.back() = 1;
  Lanes direction = residual;
  Lane squares = 1;
  LaneMask moving = lanes;
  for (int iteration = 0; moving.any() && iteration < kMostIterations; ++iteration) {
    direction = only(std::move(direction), moving);
    const Lanes product = only(models.times_information(direction), moving);
    const Lane curvature = inner(direction, product);
    const Lane step = where(curvature, squares / curvature, 0.0);
    add(solution, direction, step);
    add(residual, product, step * -1.0);
    lanes &= ~moving | (exceeding(curvature, 0.0) & exceeding(kLargestVariance, solution.back()));
    const Lane before = std::exchange(squares, inner(residual, residual));
    moving &= lanes & ~exceeding(tolerance * tolerance, squares);
    Lanes next = residual;
    add(next, direction, squares / before);
    direction = std::move(next);
  }
  lanes &= ~moving;
  return only(std::move(solution), lanes);
}

}  // namespace klncc::scanning
