"""What the verbs need of a model, once their keywords are checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import pandas as pd

from klncc._borrowing.way import Setting
from klncc._data import Provenance
from klncc._fitting.plan import Plan
from klncc._solver.solution import Solution
from klncc._storage import stored
from klncc.errors import DataError
from klncc.results.analysis import Analysis, Call
from klncc.results.fit import Fit

Result = TypeVar("Result", covariant=True)


class Context(Protocol[Result]):
    """A plan, and the way from its solutions and rows back to the caller's."""

    @property
    def plan(self) -> Plan: ...

    @property
    def provenances(self) -> Sequence[Provenance]: ...

    def result(self, setting: Setting, solution: Solution) -> Result: ...

    def by_target(self, values: Any, what: str) -> list[Any]:
        """Split an argument that has a value for each row among the targets."""

    def joined(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        """The reverse of `by_target`."""

    def refuse_own_rows(self, verb: str) -> None:
        """A lender that has seen the target's people cannot be judged on them."""

    def tuned(self, candidates: Sequence[Setting]) -> Context[Result]:
        """The context of a fit that was chosen among these."""


@stored("target context")
class TargetContext(Call):
    def result(self, setting: Setting, solution: Solution) -> Fit:
        return Fit(Analysis(self, setting, solution))

    def by_target(self, values: Any, what: str) -> list[Any]:
        return [values]

    def joined(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return tables[0]

    def tuned(self, candidates: Sequence[Setting]) -> TargetContext:
        ways = enumerate(self.plan.ways)
        return replace(
            self, searched=tuple(k for k, way in ways if any(map(way.lends, candidates)))
        )

    def refuse_own_rows(self, verb: str) -> None:
        if self.overlapping is not None:
            raise DataError(
                f"{verb} needs a lender that is independent of the target, but {self.overlapping} "
                "comes from the target's own rows, or from a study that shares its people, and "
                "would seem to predict them well. Borrow from other people's data. To borrow from "
                "the cohort that a sample was drawn from, use klncc.NestedCaseControl or "
                "klncc.CaseCohort."
            )
