#pragma once

#include "klncc/solver/working_set.hpp"

namespace klncc {

// Compares each lane's trial point with its current one.
struct StepReport {
  Lane slope;      // the first-order change of the objective, from the current point
  Lane end_slope;  // the same with the gradient at the trial point
  Lane change;     // the observed change
  Lane squares;    // of the step, as the ridge weighs them

  StepReport(const Iterate& current, const Iterate& trial, const WorkingSet& set,
             const Penalty& penalty, const Strength& strength);

  // The step size to try next, as a share of this step, or 1 to accept it.
  // Values are uncertain by `noise`.
  double next_step_size(int lane, double noise, bool residual_fell) const;
};

// The largest step size, up to 1, for the move from `theta` to `x` (by place in the set) that is
// safe to try.
Lane trusted_step_size(const Lanes& theta, const Lanes& x, const WorkingSet& set,
                       const SmoothPart& smooth);

}  // namespace klncc
