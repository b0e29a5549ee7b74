// How the points of a path are grouped into batches.
#pragma once

#include "klncc/solver/smooth_part.hpp"

namespace klncc {

// A point to solve. Stepping stones are solved loosely, and only lead to the caller's points.
struct Stop {
  Point point;
  bool stepping_stone = false;
};
using Stops = std::vector<Stop>;

// `largest_lasso` is the strength at which the path begins, with nothing penalised in the model.
std::vector<Stops> make_batches(const std::vector<Point>& points, double largest_lasso,
                                const Problem& problem, const SmoothPart& smooth);

// Spare lanes repeat the last stop.
inline const Stop& stop_in(const Stops& batch, int lane) {
  return batch[std::min<Index>(lane, length(batch) - 1)];
}

}  // namespace klncc
