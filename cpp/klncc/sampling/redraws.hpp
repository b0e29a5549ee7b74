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

// Sets × width: the expectation of the mean of `values` in a set, cases included, with rows
// weighted by their risk.
//
// A set's controls are drawn from a pool that is spaced evenly over its eligible rows, so the error
// is least when rows come in order of risk. It is exact for a set that takes everybody, and for one
// control among no more than `effort`.
std::vector<double> expected_means(const FollowUp& follow_up, const Sets& sets,
                                   const Redraws& redraws, Runtime& runtime);

}  // namespace klncc::sampling
