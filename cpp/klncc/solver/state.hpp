#pragma once

#include "klncc/solver/quadratic_model.hpp"
#include "klncc/solver/schedule.hpp"

namespace klncc {

// Nearby points that are solved together, one in each lane.
struct Batch {
  int count = 1;
  Strength strength;
  Lane scale;   // of the gradient: kkt is the residual over this
  Lane target;  // the residual to reach
  // Fit the working set as it stands, with no penalty, to full accuracy.
  bool unpenalised = false;
  bool guess_is_solved = false;  // most likely, so that it only needs checking
  // The path ends before the first lane whose smooth part falls below this.
  double least_value = -std::numeric_limits<double>::infinity();
  IsKnown is_known;  // or empty

  LaneMask lanes() const { return (1u << count) - 1; }
};

// What lasts from one batch of a path to the next.
struct SolverState {
  SmoothPart& smooth;
  const Penalty& penalty;
  WorkingSet set;
  QuadraticModel model;
  Iterate current, trial;
  Schedule schedule;
  bool screened = false;  // Once it is, a gradient outside the set proves nothing at a new point.

  SolverState(SmoothPart& part, const Penalty& all, Index points)
      : smooth(part),
        penalty(all),
        set(all, part),
        model(part),
        current(part.size()),
        trial(part.size()),
        schedule(part.entries(all_of(part.size())), part.sparse() ? 0 : part.rows(), points) {}

  // Takes the Hessian at one lane of `at`.
  void refresh(const Iterate& at, int lane) {
    model.refresh(at.theta, set.coefficients(), lane, schedule.hessian_precision());
    schedule.note_new_hessian();
  }
};

}  // namespace klncc
