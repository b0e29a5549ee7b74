"""Whether a coxph has seen a model's people. It keeps no covariates, so its score stands in."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from klncc._design.cohort import CohortDesign
from klncc._design.overlap import Seen, share_people
from klncc._design.study import Observed
from klncc.lenders import External
from klncc.models import CoxModel

# Each row's `score` and, where they are known, its `time`, `event` and label in `rows`.
People: TypeAlias = dict[str, Any]

_DIGITS = 6  # of a linear predictor, which R and klncc must agree on to recognise a person


class SeenByName(Seen):
    """For a lender that is matched by name, and so learns its borrower only when it is used."""

    def __init__(self, people: People | None, lender: External) -> None:
        super().__init__()
        self._people, self._lender = people, lender

    def includes(self, target: Observed) -> bool:
        score = self._lender._bind(None, target._provenance).score(target._study)
        return are_among(self._people, {"score": score}, target)

    def __reduce__(self) -> tuple[Any, ...]:
        return Seen, ()


def are_among(theirs: People | None, ours: People, target: Observed) -> bool:
    """`theirs` are R's own rows, if it kept them, and `ours` the target's as R sees them."""
    if theirs is None:
        return False
    design = target._study.design
    if not np.any(ours.get("event")):
        ours = {"score": ours["score"], "event": design.event}
        ours |= {"time": design.time} if isinstance(design, CohortDesign) else {}
    pair = [theirs, ours | {"rows": target._provenance.index}]
    for name in ("time", "event"):
        if not all(name in people for people in pair):
            pair = [people | {name: np.ones(len(people["score"]))} for people in pair]
    first = min(people["time"].min() for people in pair)
    return share_people(*(_study(people, first) for people in pair))


def _study(people: People, first: float) -> CoxModel:
    score = pd.DataFrame({"score": people["score"].round(_DIGITS)}, people.get("rows"))
    return CoxModel(score, people["time"] - first, people["event"])
