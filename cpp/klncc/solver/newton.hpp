// The Newton loop. It solves a batch of nearby points together, one in each lane.
#pragma once

#include <array>

#include "klncc/solver/state.hpp"

namespace klncc {

// Starts from `trial`, falls back on `current` if that is better, and leaves the result there.
// `current` must have been evaluated, and the model must be ready.
std::array<Solution, kLanes> solve_batch(const Batch& batch, SolverState& state);

}  // namespace klncc
