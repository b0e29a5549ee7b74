// Products with the sets × rows matrix that marks each set's eligible controls, which is never
// formed. They give risk sets' sizes, inclusion probabilities and their joint variance.
#pragma once

#include "klncc/sampling/sweep.hpp"

namespace klncc::sampling {

// From rows × width to sets × width: the sum over each set's eligible rows.
std::vector<double> sum_over_rows(const FollowUp& follow_up, const Sets& sets, const double* by_row,
                                  std::size_t width, Runtime& runtime);

// From sets × width to rows × width: the sum over the sets for which each row is eligible.
std::vector<double> sum_over_sets(const FollowUp& follow_up, const Sets& sets, const double* by_set,
                                  std::size_t width, Runtime& runtime);

}  // namespace klncc::sampling
