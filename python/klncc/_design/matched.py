"""Matched sets: rows that are compared only within their own set."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from klncc import _core
from klncc._data import Labelled, Table, settings
from klncc._data.column import Array, Codes, Floats, Mask, listing
from klncc._data.sampled import RISK_STRATUM
from klncc._design.design import (
    CORE_TIES,
    Design,
    Effect,
    Steps,
    Ties,
    varies_within,
    weighted_means,
)
from klncc._design.risk_set_sampling import RiskSetSampling
from klncc._storage import stored
from klncc.errors import DataError

M = TypeVar("M", bound="MatchedDesign")

MAX_EXACT_CELLS = 50_000_000  # rows × cases of one set; its tables take 16 bytes a cell


@stored("matched design")
@dataclass(frozen=True, eq=False, kw_only=True)
class MatchedDesign(Design):
    """The groups are matched sets. `sampling` is what is known of how they were drawn."""

    sampling: RiskSetSampling

    kind = "matched"
    regression = "Conditional logistic"
    criteria = ("deviance", "concordance", "brier")
    units_stand_alone = True

    @staticmethod
    def of(table: Table, ties: Ties) -> MatchedDesign:
        ties = settings.choice(ties, "ties", ("exact", "efron", "breslow"))
        columns: dict[str, Any] = {name: getattr(table, name) for name in Design.per_row}
        sampling = RiskSetSampling(table.extras, table.risk_stratum_labels or [None], table.lost)
        design = MatchedDesign(
            group=table.group, labels=table.group_labels, ties=ties, sampling=sampling, **columns
        )
        design._refuse_vast_sets()
        design._refuse_split_sets()
        return design

    @property
    def effect(self) -> Effect:
        return "hazard ratio" if self.sampling.is_known else "odds ratio"

    def notes(self) -> list[str]:
        note = "The controls were sampled from risk sets, so the ratios are hazard ratios."
        return [note] * self.sampling.is_known

    def core_outcome(self) -> _core.Outcome:
        return _core.Outcome(
            self.group, self.event, None, None, self.weights, self.offset, CORE_TIES[self.ties]
        )

    def set_sizes(self) -> tuple[Array, Array]:
        """The rows, and the cases, of each set."""
        return np.bincount(self.group), np.bincount(self.group, self.event)

    @property
    def compared(self) -> Mask:
        """The sets that have both a case and a control."""
        rows, cases = self.set_sizes()
        return np.asarray((cases > 0) & (cases < rows))

    def counts(self) -> list[str]:
        rows, cases = self.set_sizes()
        lines = [f"{len(self.event)} rows in {len(rows)} sets, {self.events} cases"]
        no_control = (cases == rows) & ((rows == 1) | (self.ties == "exact"))
        if idle := np.count_nonzero((cases == 0) | no_control):
            lines.append(
                f"{idle} sets have no contrast and add nothing: {np.count_nonzero(cases == 0)} "
                f"with no case, {np.count_nonzero(no_control)} with no control"
            )
        return lines

    def smallest_units(self) -> Codes:
        """The scores of a set's rows are negatively correlated.

        Taking them one by one, as R does without `cluster=`, would halve the variance for pairs.
        """
        return self.group

    def balanced_on(self) -> tuple[Mask, Codes]:
        return self.event & self.compared[self.group], np.zeros_like(self.group)

    def uninformative_rows(self) -> Mask | None:
        rows, cases = self.set_sizes()
        return (cases == rows)[self.group] if self.ties == "exact" else None

    def expected_at_events(self, core: _core.Study, coef: Floats, x: Floats) -> Floats:
        expected = self.event + core.residuals(coef[None], 1)[0] / self.row_weights
        return weighted_means(self.group, x, expected)[:, self.group]

    def transposed_scores(
        self, core: _core.Study, coef: Floats, values: Floats, threads: int
    ) -> Floats:
        # The values are constant in each set, and a set's score is x · (observed − expected).
        return np.asarray(-core.residuals(coef[None], threads) * values)

    def baseline_steps(self, core: _core.Study, linear: Floats, x: Floats) -> Steps:
        return self.sampling.baseline_steps(self, linear, x)

    def risk_strata(self) -> Labelled:
        if RISK_STRATUM not in self.sampling.columns:
            raise DataError("The model has no risk strata. Pass them as strata=.")
        return Labelled(self.sampling.columns[RISK_STRATUM], self.sampling.strata)

    def take(self: M, rows: Array) -> M:
        taken = super().take(rows)
        if not self.sampling.columns:
            return taken
        return replace(taken, sampling=self.sampling.take(self, rows, taken.group))

    def _refuse_vast_sets(self) -> None:
        if self.ties != "exact" or len(self.event) * self.events <= MAX_EXACT_CELLS:
            return
        if np.bincount(self.group[self.event.nonzero()]).max() == 1:
            return
        rows, cases = self.set_sizes()
        cells = rows * cases * (cases > 1) * (cases < rows)
        if cells[worst := int(cells.argmax())] > MAX_EXACT_CELLS:
            raise DataError(
                f"Set {listing([self.labels[worst]])} has {cases[worst]:.0f} cases in "
                f"{rows[worst]} rows. The exact likelihood takes at most {MAX_EXACT_CELLS:,} rows "
                '× cases in one set. Pass ties="efron", or fit so large a set by ordinary '
                "logistic regression."
            )

    def _refuse_split_sets(self) -> None:
        if self.cluster is None:
            return
        if (split := varies_within(self.group, self.cluster)).any():
            raise DataError(
                f"Set {listing([self.labels[self.group[split.argmax()]]])} spans several clusters, "
                "which would make the robust errors too small. Each set must lie within one "
                "cluster. People who recur in a nested case-control sample need no cluster=."
            )
