"""What a summary says beside the coefficients."""

from __future__ import annotations

from typing import Any, NamedTuple

from klncc._data.column import Floats
from klncc._storage import stored

# Names in `Report.beside`: a sample's fit without its parent cohort, and a fit without its lenders.
PLAIN, INTERNAL = "plain", "internal"


@stored("report")
class Report(NamedTuple):
    title: str
    heading: list[str]  # The first line counts the rows and events.
    beside: dict[str, tuple[Floats, Floats]]  # internal and external coefficients, with errors
    notes: list[str]
    firth: bool
    robust: bool  # whether the errors are
    statistics: list[str]  # the lines that are true only of the one fit that they came from

    @property
    def size(self) -> str:
        return self.heading[0]

    @staticmethod
    def _restore(**state: Any) -> Report:
        """Earlier files have the last three fields only as sentences, in these words."""
        heading, notes = state["heading"], state["notes"]
        tests = ("Likelihood ratio test", "Wald test", "Score test", "Robust score test")
        openings = ("Log-likelihood", "Objective", *tests)
        in_words: dict[str, Any] = {
            "firth": "Firth's penalised likelihood" in heading,
            "robust": "Standard errors are robust." in notes,
            "statistics": [line for line in (*heading, *notes) if line.startswith(openings)],
        }
        return Report(**in_words | state)
