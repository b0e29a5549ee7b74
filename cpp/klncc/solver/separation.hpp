// How a fit with no finite optimum shows itself. Each test looks at one lane of the current point.
#pragma once

#include "klncc/solver/state.hpp"
#include "klncc/solver/stopping.hpp"

namespace klncc {

// The usual sign: Newton's steps stay long while their gain fades.
bool step_shows_separation(const SolverState& state, const NewtonStep& newton, int lane,
                           double last_gain);

// A linear term that no response could produce makes the objective fall without limit.
bool unbounded(const Iterate& at, int lane, const SmoothPart& smooth);
// Whether that can happen under a batch's penalty. Ridge rules it out on the columns that it
// covers.
inline bool may_be_unbounded(const Batch& batch, const SmoothPart& smooth) {
  return !batch.unpenalised && smooth.has_linear_terms() && !any_nonzero(batch.strength.ridge);
}
// Steps can stall long before that fall shows. This looks much further out in the same direction.
LaneMask unbounded_further_on(SolverState& state, const Batch& batch);

// For a lane that has used up its iterations, with the given residual.
bool stall_shows_separation(SolverState& state, const Batch& batch, int lane, double residual);

// Far along a separating direction the gradient rounds to zero, which looks like an optimum. What
// gives it away is that the curvature has gone too. This may replace the state's Hessian.
enum class CurvatureLeft { kEnough, kLittle, kNone };
CurvatureLeft curvature_left(SolverState& state, int lane);

// The coefficients that run to infinity, as a step shows them or as the point itself does.
Indices diverging_in_step(const SolverState& state, const NewtonStep& newton, int lane);
Indices diverging_at_point(const SolverState& state, int lane);

}  // namespace klncc
