// What a set's score is expected to be, over fresh draws of its controls.
#pragma once

#include "klncc/sampling/sweep.hpp"

namespace klncc::sampling {

struct Redraws {
  const double* risk;    // By row, and positive.
  const double* values;  // Rows × width.
  std::size_t width;
  std::vector<Row> controls;  // By set: how many to draw, or as many as are eligible.
  Row effort;                 // About how many controls are drawn in all, for each set.
  std::uint64_t seed;
};

struct Expectations {
  // Sets × width: the expected mean of `values` in a set, cases included, weighted by risk.
  std::vector<double> means;
  // Rows × width: how much a row moves the sets' expected scores by being an eligible control. A
  // set's score is the sum of its cases' values, each less that mean.
  std::vector<double, AlignedAllocator<double>> influence;
  // Width × width: the sum of the outer products of the terms of `influence`, one for each set and
  // row. The rest of its square is what different sets share.
  std::vector<double> unshared;
};

// A set's controls are drawn from a pool that is spaced evenly over its eligible rows, so the error
// is least when rows come in order of risk. It is exact for a set that takes everybody, and for one
// control among no more than `effort`.
Expectations redraw(const FollowUp& follow_up, const Sets& sets, const Redraws& redraws,
                    Runtime& runtime);

}  // namespace klncc::sampling
