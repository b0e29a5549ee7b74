"""What a summary says beside the coefficients.

A saved fit holds a few facts only as lines of its report. Their wording below is therefore part of
the file format, and this is the one place that reads it.
"""

from __future__ import annotations

from typing import NamedTuple

from klncc._data.column import Floats
from klncc._storage import stored

# Names in `Report.beside`: a sample's fit without its parent cohort, and a fit without its lenders.
PLAIN, INTERNAL = "plain", "internal"
FIRTH, ROBUST = "Firth's penalised likelihood", "Standard errors are robust."
LIKELIHOOD, OBJECTIVE = "Log-likelihood", "Objective"
_TESTS = ("Likelihood ratio test", "Wald test", "Score test", "Robust score test")


@stored("report")
class Report(NamedTuple):
    title: str
    heading: list[str]
    beside: dict[str, tuple[Floats, Floats]]  # internal and external coefficients, with errors
    notes: list[str]

    @property
    def size(self) -> str:
        return self.heading[0]

    @property
    def is_firth(self) -> bool:
        return FIRTH in self.heading

    @property
    def is_robust(self) -> bool:
        return ROBUST in self.notes


def has_statistic(line: str) -> bool:
    """Such a line is true only of the one fit that it came from."""
    return line.startswith((LIKELIHOOD, OBJECTIVE, *_TESTS))
