"""The table that `compare` returns."""

from __future__ import annotations

from typing import Any, ClassVar

import pandas as pd

from klncc._fitting.compare import REFERENCES
from klncc._storage import stored
from klncc.results.summary import Summary


@stored("comparison")
class Comparison(pd.DataFrame):
    """A data frame that prints its answer. Whatever is computed from it is a plain data frame."""

    _metadata: ClassVar[list[str]] = ["_criterion", "_within_sets"]
    _criterion: str
    _within_sets: bool

    @staticmethod
    def of(table: pd.DataFrame, criterion: str, within_sets: bool) -> Comparison:
        comparison = Comparison(table)
        comparison._criterion, comparison._within_sets = criterion, within_sets
        return comparison

    _restore = of

    def _state(self) -> dict[str, Any]:
        table = pd.DataFrame(self)
        return {"table": table, "criterion": self._criterion, "within_sets": self._within_sets}

    def __repr__(self) -> str:
        summary = self._summary()
        return super().__repr__() if summary is None else str(summary)

    def _repr_html_(self) -> str:
        summary = self._summary()
        return self.to_html() if summary is None else summary._repr_html_()

    def _summary(self) -> Summary | None:
        """None once the user has changed the table in place."""
        criterion, rising = self._criterion, self._criterion == "concordance"
        if not {criterion, "concordance", "vs_internal", "vs_internal_se"} <= set(self.columns):
            return None
        usable = [
            name for name in REFERENCES if f"vs_{name}" in self and self[f"vs_{name}"].notna().any()
        ]
        # Under a penalty, the fair rival of a borrowed fit is the same penalty with no lender.
        name = "penalised" if {"penalised", "borrowed"} <= set(usable) else [*usable, "internal"][0]
        gap, error = self[f"vs_{name}"], self[f"vs_{name}_se"]
        shown = pd.concat([self[criterion], gap, error.rename("se")], axis=1)
        if not rising:
            shown["concordance"] = self["concordance"]
        concordance = "within-set concordance" if self._within_sets else "concordance"
        shown = shown.rename(columns={"concordance": concordance}).rename_axis(None)
        measure = concordance if rising else criterion
        heading = f"Held-out {measure}: {'higher' if rising else 'lower'} is better."
        notes = [*self._legend(), *self._verdict(name, rising)]
        return Summary("Nested cross-validation", [heading], shown, notes)

    def _legend(self) -> list[str]:
        notes = []
        if {"adaptive", "borrowed"} <= set(self.index):
            notes.append("'borrowed' is what fit_cv chooses with these options.")
        if self[self._criterion].isna().any():
            notes.append("NaN marks a rival that could not be fitted in every fold.")
        return notes

    def _verdict(self, name: str, rising: bool) -> list[str]:
        sign = 1 if rising else -1
        gain = sign * self[f"vs_{name}"]
        if gain.isna().all():
            return []
        best, reference = str(gain.idxmax()), REFERENCES[name]
        if best == reference:
            return [f"No rival predicts better than {reference!r}."]

        def lead(over: str) -> str:
            error = self[f"vs_{over}_se"][best]
            errors = sign * self[f"vs_{over}"][best] / error if error else float("inf")
            return f"by {errors:.1f} standard errors{', which may be chance' * bool(errors < 2)}."

        verdict = f"The best is {best!r}. It beats {reference!r} {lead(name)}"
        # Any lender shrinks a noisy fit. Only what it gains beyond a ridge penalty is information.
        ridge = REFERENCES["ridge"]
        if "vs_ridge_se" in self and gain[best] > gain.get(ridge, 0) > 0:
            verdict += f" It beats {ridge!r}, which only shrinks, {lead('ridge')}"
        return [verdict]
