"""A sample together with the cohort that it came from, which it can borrow from."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from klncc._data import settings
from klncc._data.cohort import Cohort, open_table, without_empty_rows
from klncc._data.frame import Frame
from klncc._design.design import Ties
from klncc._parent.matched import matched_study
from klncc._parent.nested import NestedSample
from klncc._parent.sample import Sample, SubcohortSample
from klncc._parent.tables import refuse_sampling_weights
from klncc._parent.terms import Terms
from klncc._parent.weighted import weighted_study
from klncc._storage import stored
from klncc._types import TableLike
from klncc.errors import DataError
from klncc.models import ConditionalLogit, CoxModel

Method = Literal["matched", "weighted"]


class TwoPhaseDesign:
    """It keeps its own copy of both tables, and never changes."""

    _sample: Sample

    @property
    def inclusion(self) -> pd.Series[float]:
        """Each sampled person's chance of being sampled, with the index of their cohort rows."""
        cohort = self._sample.cohort
        rows = np.flatnonzero(self._sample.sampled[cohort.person])
        probability = self._sample.inclusion.probability[cohort.person[rows]]
        return pd.Series(probability, cohort.frame.rows.kept_index().take(rows), name="inclusion")

    def model(
        self,
        terms: str,
        surrogates: str | None = None,
        *,
        method: Method | None = None,
        event: str | None = None,
        time: str | None = None,
        ties: Ties | None = None,
    ) -> ConditionalLogit | CoxModel:
        """Build a model of the sample that borrows from the cohort.

        A variable is read from the sample, or else from the cohort. It is cheap if the cohort has
        it for most of the people who were not sampled, and otherwise a marker.

        Parameters
        ----------
        terms
            The right side of a formula, such as ``"age + C(stage) + marker"``.
        surrogates
            Further cheap terms that predict a marker. They sharpen its coefficient, and get none
            of their own.
        method
            ``"matched"``, the default for a nested sample, estimates what conditional logit does,
            under the same assumptions. ``"weighted"`` estimates the cohort's Cox coefficients from
            raked inverse-probability weights. It is biased by fine matching, and by assays that
            were batched by set. A case-cohort sample has only this method.
        event, time
            For ``"weighted"``: the cohort's columns for a second endpoint. Its cases outside the
            sample count too, if either table has their markers.
        ties
            As for `ConditionalLogit` or `CoxModel`.

        Returns
        -------
        ConditionalLogit or CoxModel
            The model, not yet fitted. It takes lenders and penalties as any other does.

        Examples
        --------
        >>> import klncc
        >>> wilms = klncc.datasets.load_wilms()
        >>> sample = klncc.sample_ncc(wilms, time="edrel", event="rel", controls=1, seed=1)
        >>> cohort = wilms.drop(columns="histol")
        >>> design = klncc.NestedCaseControl(cohort, sample, time="edrel", event="rel")
        >>> fit = design.model("C(stage) + age + C(histol)", surrogates="C(instit)").fit()
        >>> print(fit.se["C(histol)[T.2]"].round(2))
        0.18
        """
        sample, cohort = self._sample, self._sample.cohort
        if method is None:
            method = "matched" if isinstance(sample, NestedSample) else "weighted"
        settings.choice(method, "method", ("matched", "weighted"))
        names: dict[str, Any] = dict(cohort.names)
        names |= {k: v for k, v in (("event", event), ("time", time)) if v}
        outcome = cohort if names == cohort.names else Cohort.read(cohort.frame, **names)
        response = [names[role] for role in ("entry", "time", "event") if role in names]
        read = Terms.read(sample, terms, surrogates, response)
        if isinstance(sample, NestedSample):
            refuse_sampling_weights(sample, read)
        if method == "weighted":
            return CoxModel.__new__(CoxModel)._hold(
                *weighted_study(sample, read, outcome, "efron" if ties is None else ties)
            )
        if not isinstance(sample, NestedSample):
            raise DataError('A case-cohort sample has no sets, so it has only method="weighted".')
        if outcome is not cohort:
            raise DataError(
                f"The sets were drawn for {cohort.names['event']!r}, so another endpoint needs "
                'method="weighted".'
            )
        return ConditionalLogit.__new__(ConditionalLogit)._hold(
            *matched_study(sample, read, "exact" if ties is None else ties)
        )

    def _state(self) -> dict[str, Any]:
        return {"sample": self._sample}

    @classmethod
    def _restore(cls, sample: Sample) -> TwoPhaseDesign:
        design = cls.__new__(cls)
        design._sample = sample
        return design

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._sample.origin}>"


@stored("nested case-control")
class NestedCaseControl(TwoPhaseDesign):
    """A nested case-control sample, its cohort, and the rule by which controls were drawn.

    The sample may come from `sample_ncc` or from elsewhere. It is checked against the rule: each
    set's controls are a random draw from all who match its case and are at risk at its time.

    Parameters
    ----------
    cohort
        A table with everybody's follow-up and cheap columns.
    sample
        A table with a row for each member of each set, and the markers. Keep the rows whose marker
        is missing. A row with neither a set nor a case is somebody who was measured for a second
        endpoint.
    time, event, entry
        The cohort's columns for the end of follow-up, its outcome (0/1), and its start.
    match, caliper
        The matching, as for `sample_ncc`. State all of it.
    id
        The column that names the person in both tables. A person may have several (entry, time]
        rows in the cohort. Without it, the sample's ``cohort_row`` is used.
    set, case
        The sample's columns for the set, and for whether a row is its case.

    Examples
    --------
    >>> import klncc
    >>> cohort = klncc.datasets.load_wilms()
    >>> sample = klncc.sample_ncc(cohort, time="edrel", event="rel", controls=1, seed=1)
    >>> klncc.NestedCaseControl(cohort, sample, time="edrel", event="rel")
    <NestedCaseControl: 1050 people sampled from a cohort of 4028, with 571 events>
    """

    def __init__(
        self,
        cohort: TableLike,
        sample: TableLike,
        *,
        time: str,
        event: str,
        entry: str | None = None,
        match: str | Sequence[str] = (),
        caliper: Mapping[str, float | datetime.timedelta] | None = None,
        id: str | None = None,
        set: str = "set",
        case: str = "case",
    ) -> None:
        rule = Cohort.read(_own_copy(cohort, "cohort"), time, event, entry, id, match, caliper)
        self._sample = NestedSample.read(rule, _own_sample(sample), set, case)


@stored("case-cohort")
class CaseCohort(TwoPhaseDesign):
    """A case-cohort sample and its cohort: all the cases, and a random subcohort.

    Parameters
    ----------
    cohort
        A table with everybody's follow-up and cheap columns.
    sample
        A table of the cases and the subcohort, with the markers. Any of them whom it lacks count
        as lost by chance.
    time, event, entry
        The cohort's columns for the end of follow-up, its outcome (0/1), and its start.
    subcohort
        The column, of either table, that is true for the members of the subcohort.
    strata
        The cohort's columns within whose levels the subcohort was drawn. For separate baseline
        hazards, put ``strata()`` in the model's terms.
    id
        The column that names the person in both tables. A person may have several (entry, time]
        rows in the cohort. Without it, the sample's ``cohort_row`` is used: its rows' positions in
        the cohort, from 0.

    Examples
    --------
    >>> import klncc
    >>> cohort = klncc.datasets.load_wilms()
    >>> sample = cohort[cohort["in.subcohort"] | (cohort.rel == 1)]
    >>> klncc.CaseCohort(
    ...     cohort, sample, time="edrel", event="rel", subcohort="in.subcohort", id="seqno"
    ... )
    <CaseCohort: 1154 people sampled from a cohort of 4028, with 571 events>
    """

    def __init__(
        self,
        cohort: TableLike,
        sample: TableLike,
        *,
        time: str,
        event: str,
        subcohort: str,
        entry: str | None = None,
        strata: str | Sequence[str] | None = None,
        id: str | None = None,
    ) -> None:
        rule = Cohort.read(_own_copy(cohort, "cohort"), time, event, entry, id)
        self._sample = SubcohortSample.read(rule, _own_sample(sample), subcohort, strata)


def _own_copy(table: TableLike, what: str) -> Frame:
    return open_table(table, what).snapshot()


def _own_sample(table: TableLike) -> Frame:
    frame = _own_copy(table, "sample")
    return without_empty_rows(frame, frame.names[0])
