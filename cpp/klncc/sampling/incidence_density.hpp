#pragma once

#include <cstdint>
#include <vector>

#include "klncc/base/runtime.hpp"
#include "klncc/sampling/follow_up.hpp"

namespace klncc::sampling {

struct Options {
  Row cases;     // How many of the events get a set. They are a simple random sample.
  Row controls;  // For each case, or as many as are eligible.
  std::uint64_t seed;
};

// Sets in order of stratum, then time. Within a set the case comes first, then controls by row.
struct Sample {
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> sizes;    // By set.
  std::vector<std::int64_t> at_risk;  // By set: the eligible rows, case included.
};

// Draws each case's controls, without replacement, from the other rows that match it and are at
// risk at its time. Sets are independent. Throws std::invalid_argument for an unusable input.
Sample sample_incidence_density(const FollowUp& follow_up, const Options& options,
                                Runtime& runtime);

}  // namespace klncc::sampling
