"""The sentences that go with a fit: what it was fitted to, and what to beware of."""

from __future__ import annotations

import numpy as np

from klncc._borrowing.way import Setting
from klncc._core import Status
from klncc._data import Provenance
from klncc._data.column import Array, Mask, listing
from klncc._data.matrix import is_finite
from klncc._design.study import Study
from klncc._fitting.plan import Plan
from klncc._solver.solution import Solution, Solutions
from klncc.errors import ConvergenceWarning, DataWarning, warn

_NOTABLE_KKT = 1e-6  # the default `tol`


def precision(solution: Solution) -> str:
    """The end of a line, if a loose `tol` or a failure left the fit short of its optimum."""
    notable = solution.kkt > _NOTABLE_KKT and solution.status != Status.SEPARATED
    return f", kkt {solution.kkt:.1e}" if notable else ""


def counts(study: Study, table: Provenance) -> list[str]:
    where = ", ".join(f"{name}: {n}" for name, n in list(table.missing_counts.items())[:8])
    dropped = f"{table.n_missing} rows dropped for missing values ({where})"
    return study.design.counts() + [dropped] * bool(table.n_missing)


def penalty(plan: Plan, setting: Setting) -> list[str]:
    if not setting.lam:
        return []
    grouped = "" if plan.penalty.group is None else ", in groups"
    return [f"Penalty: lam = {setting.lam:.4g}, alpha = {setting.alpha:.4g}{grouped}"]


def warnings(plan: Plan, solutions: Solutions) -> list[tuple[str, type[Warning]]]:
    """What is wrong with any of the solutions, once each."""
    found: list[tuple[str, type[Warning]]] = []
    if not is_finite(solutions.coef) and (unknown := _unknown(plan, solutions)).any():
        message = (
            f"Cannot estimate {_names(plan, np.flatnonzero(unknown))}: missing, constant within "
            "every set or stratum, or a combination of earlier columns. The coefficient is NaN."
        )
        found.append((message, DataWarning))
    found += [(message, DataWarning) for way in plan.ways for message in way.warnings(solutions)]
    if Status.SEPARATED in solutions.status:
        separated = [s for s in solutions if s.status == Status.SEPARATED]
        places = np.unique(np.array([j for s in separated for j in s.diverging]) % len(plan.shown))
        where = f" at {len(separated)} of {len(solutions)} points" if len(solutions) > 1 else ""
        message = (
            f"Found separation{where}: the fit keeps improving as {_names(plan, places)} runs to "
            f"infinity, so there is no finite estimate. {_cure_for_separation(plan)}"
        )
        found.append((message, ConvergenceWarning))
    if Status.NOT_CONVERGED in solutions.status:
        failed = [s.kkt for s in solutions if s.status == Status.NOT_CONVERGED]
        message = f"The solver did not converge (kkt = {max(failed):.2g}). Try a stronger penalty."
        found.append((message, ConvergenceWarning))
    return found


def raise_warnings(plan: Plan, solutions: Solutions) -> None:
    for message, category in warnings(plan, solutions):
        warn(message, category)


def _unknown(plan: Plan, solutions: Solutions) -> Mask:
    return np.asarray(plan.shown & np.isnan(solutions.coef.sum(axis=0))[: len(plan.shown)])


def _cure_for_separation(plan: Plan) -> str:
    if len(plan.targets) == 1 and not plan.ways and not plan.may_be_unbounded:
        return "Use firth=True, or penalise those columns."
    # Adjusting adds a linear term, which can outrun a lasso penalty but never a ridge one.
    if any(way.may_be_unbounded for way in plan.ways):
        return 'Penalise those columns with alpha < 1, or give the external model absent="zero".'
    return f"Penalise those columns{' with alpha < 1' * plan.may_be_unbounded}."


def _names(plan: Plan, places: Array) -> str:
    return listing(plan.labels()[places], limit=12)
