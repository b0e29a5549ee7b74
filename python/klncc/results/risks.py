"""From a fit and new rows to absolute risks, and their limits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from klncc._data.cohort import named_column, open_table
from klncc._data.column import Floats, as_numbers
from klncc._data.rates import read_rates
from klncc._inference import risk
from klncc._inference.competitor import check_competitor
from klncc._inference.incidence import Rates, incidence
from klncc._inference.intervals import Contrasts
from klncc._inference.risk import Cause, Errors
from klncc._storage import stored
from klncc.errors import DataError
from klncc.results.encoding import Encoded, encode
from klncc.results.estimate import Estimate

_ALMOST_ONE, _CERTAIN = 1 - 1e-12, 40.0  # a risk, and a cumulative hazard whose risk rounds to 1


class _AnyFrame(type):
    """pandas' `assert_frame_equal(a, b)` requires `isinstance(a, type(b))`."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, pd.DataFrame)


@stored("risks")
class Risks(pd.DataFrame, metaclass=_AnyFrame):
    """A data frame that says, when printed, whether competing events were allowed for.

    What is computed from it is a plain data frame, since that may mix risks of both kinds.
    """

    _metadata: ClassVar[list[str]] = ["_note"]
    _note = ""

    @staticmethod
    def _restore(table: pd.DataFrame, note: str) -> Risks:
        risks = Risks(table)
        risks._note = note
        return risks

    def _state(self) -> dict[str, Any]:
        return {"table": pd.DataFrame(self), "note": self._note}

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self._note}"

    def _repr_html_(self) -> str:
        return f"{pd.DataFrame(self)._repr_html_()}<p>{self._note}</p>"  # type: ignore[operator]


def competing_note(allowed_for: bool) -> str:
    return f"Competing events are {'allowed for' if allowed_for else 'ignored'}."


@contextmanager
def _of_competing_fit() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"In the competing fit: {error}") from None


class People(NamedTuple):
    """New rows, as one fit sees them."""

    estimate: Estimate
    new: Encoded
    strata: Any

    @staticmethod
    def of(estimate: Estimate, data: Any, strata: Any = None, offset: Any = None) -> People:
        return People(estimate, encode(data, estimate.coding, estimate.coding, offset), strata)

    def cause(self, for_intervals: bool = False) -> Cause:
        """For intervals it is at the estimate that they test, which may be the target's own."""
        (estimate, new, _), assistance = self, self.estimate.assistance if for_intervals else None
        if for_intervals and estimate.cov is None:
            raise DataError("Risk intervals need standard errors, which a penalised fit lacks.")
        baseline = estimate.hazard(for_intervals)
        linear = new.linear(estimate.columns, assistance.own if assistance else estimate.coef)
        stratum = np.zeros(len(linear), dtype=np.int64)
        if baseline.labels != [None]:
            labels = new.labelled(self.strata, "strata", new.risk_strata)
            stratum = risk.stratum_codes(baseline, labels)
        if not for_intervals or estimate.cov is None:
            return Cause(baseline, linear, stratum)
        places = estimate.places(new.names)
        known = ~np.isnan(estimate.coef[places])

        def among_new(matrix: Floats) -> Floats:
            return np.where(np.outer(known, known), matrix[np.ix_(places, places)], 0)

        x = new.x
        errors = Errors(x if isinstance(x, np.ndarray) else x.tocsr(), among_new(estimate.cov))
        if assistance is not None:
            shift = np.where(known, assistance.shift[places], 0)
            errors = errors._replace(assisted=(shift, among_new(assistance.shared)))
        return Cause(baseline, linear, stratum, errors)


class Question(NamedTuple):
    """Whose risk is wanted, over which window, and against what."""

    people: People
    competing: People | Rates | None
    start: Floats | None  # by row
    end: Floats  # rows, or one for all of them, × times

    @staticmethod
    def of(people: People, data: Any, competing: Any, start: Any, end: Floats) -> Question:
        """`competing` is an `Estimate`, a table of rates or None."""
        rows = people.new.rows
        if start is not None:
            if isinstance(start, str):
                start = as_numbers(named_column(open_table(data, "new_data"), start), "start")
            start = np.full(rows.n_kept, start) if np.ndim(start) == 0 else start
            start = as_numbers(rows.read_kept(start, "start"), "start")
        if isinstance(competing, Estimate):
            # A model built from arrays cannot name its strata, so it is taken to share the fit's.
            strata = None if competing.coding.risk_strata else people.strata
            with _of_competing_fit():
                rival, baseline = People.of(competing, data, strata), competing.hazard()
            check_competitor(people.estimate.hazard(), baseline)
            return Question(people, rival, start, end)
        if competing is not None:
            curves = people.estimate.hazard().curves
            starts = [curve.beginning for curve in curves if curve] if start is None else start
            competing = Rates(
                *read_rates(competing, np.fmin.reduce(starts, initial=np.inf), end.max())
            )
        return Question(people, competing, start, end)

    def risk(self) -> Floats:
        """Rows × times. NaN where the fits cannot tell it."""
        cause = self.people.cause()
        if self._is_plain:
            return -np.expm1(-risk.cumulative_hazard(cause, self.end[0]))
        return incidence(cause, self._competing(False), self.start, self.end).risk

    def warn_outside_follow_up(self) -> None:
        for estimate in self._estimates:
            risk.warn_outside_follow_up(estimate.hazard(), self.start, self.end)

    def limits(self, level: float) -> list[Floats]:
        """On the scale of log(−log(1 − risk))."""
        cause, estimate = self.people.cause(for_intervals=True), self.risk()
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            hazard, variance, shift, shared = self._log_hazard_errors(cause)
            se = np.where(hazard == 0, 0, np.sqrt(np.maximum(variance, 0)))
            contrasts = Contrasts(np.log(hazard), se)
            if any(each.assistance for each in self._estimates):
                centre = np.log(-np.log1p(-estimate)).clip(max=np.log(np.fmax(hazard, _CERTAIN)))
                contrasts = Contrasts(centre, se, contrasts.estimate, shift, shared)
            return [-np.expm1(-np.exp(side)) for side in contrasts.limits(level)]

    def frame(self, values: Floats) -> pd.DataFrame:
        table = pd.DataFrame(
            values, self.people.new.rows.kept_index(), pd.Index(self.end[0], name="time")
        )
        return Risks._restore(table, competing_note(self.competing is not None))

    @property
    def _is_plain(self) -> bool:
        return self.start is None and self.competing is None

    @property
    def _estimates(self) -> list[Estimate]:
        return [p.estimate for p in (self.people, self.competing) if isinstance(p, People)]

    def _competing(self, for_intervals: bool) -> Cause | Rates | None:
        if not isinstance(self.competing, People):
            return self.competing
        with _of_competing_fit():
            cause = self.competing.cause(for_intervals)
        # Its lender leaves the tails equal.
        return cause._replace(errors=cause.errors and cause.errors._replace(assisted=None))

    def _log_hazard_errors(self, cause: Cause) -> tuple[Floats, ...]:
        """−log(1 − risk); and its log's variance, shift and shared variance."""
        if self._is_plain:
            times = self.end[0]
            return risk.cumulative_hazard(cause, times), *risk.log_hazard_errors(cause, times)
        found = incidence(cause, self._competing(True), self.start, self.end)
        hazard = -np.log1p(-found.risk.clip(max=_ALMOST_ONE))
        slope = np.where(hazard == 0, 0, np.exp(hazard) / hazard)
        return hazard, found.variance * slope**2, found.shift * slope, found.shared * slope**2
