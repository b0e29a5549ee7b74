#pragma once

#include "klncc/solver/batches.hpp"

namespace klncc {

// Guesses the solutions of a batch from some of the last one: along a straight line or, where the
// path has been smooth, along a parabola.
class Predictor {
 public:
  // Lane 0 of the current iterate holds the solution at `point`.
  void start_at(const Point& point);
  // The lanes of the current iterate hold the solutions of `batch`, sound in the lanes `converged`.
  void remember(const Stops& batch, LaneMask converged);

  // Puts the latest solution in every lane of `current`, and the guesses at each stop's solution
  // and gradient in `trial`. The smooth part must have the batch's linear weights.
  void predict(const Stops& batch, const SmoothPart& smooth, const Indices& support,
               Iterate& current, Iterate& trial) const;

 private:
  struct Solved {
    Point point;
    int lane = 0;
  };

  double distance_to(const Point& next) const;
  bool was_smooth(const Indices& support, const Lanes& theta) const;

  Solved earliest_, earlier_, latest_;
};

}  // namespace klncc
