// The solver's entry points.
#pragma once

#include "klncc/solver/multistart.hpp"

namespace klncc {

struct PathOptions {
  double tolerance = 1e-6;
  bool stop_at_saturation = false;
  Index most_active = -1;  // stop once more penalised groups than this are active; −1 never
  Doubles start;           // β to start from, or empty
  IsKnown is_known;        // or empty; a point that ends for this reason has not converged
};

struct PathResult {
  // Fewer than the points, if the path was stopped or a penalised point failed.
  std::vector<Solution> solutions;
  bool stopped = false;  // by one of the options
};

// Solves a sequence of nearby points: all without a penalty, or all with one. If some coefficients
// escape the penalty, the points of a penalised path must share their linear weights. Writes β as
// points × coefficients, with NaN for an unpenalised coefficient that cannot be estimated.
// Under Firth's penalty, each unpenalised point gets the lowest optimum that multistart() finds.
PathResult solve_path(const Problem& problem, const std::vector<Point>& points,
                      const PathOptions& options, double* coef, Runtime& runtime);

// The higher local optima that it finds at such a point. A convex problem has none.
std::vector<LocalOptimum> other_optima(const Problem& problem, const Point& point, double tolerance,
                                       Runtime& runtime);

// The smallest lasso strength that keeps every penalised coefficient at zero.
double largest_lasso(const Problem& problem, const Doubles& linear_weights, Runtime& runtime);

}  // namespace klncc
