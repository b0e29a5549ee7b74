"""Judging predicted risks at a horizon, on a cohort or on a sample from one."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from klncc._data import settings
from klncc._data.cohort import Cohort, open_table
from klncc._data.column import Floats, Mask, listing
from klncc._data.sampled import recorded_columns
from klncc._types import TableLike
from klncc._validation.group import Group
from klncc._validation.measures import Judged, decision_thresholds, net_benefit
from klncc._validation.outcomes import Outcomes
from klncc._validation.population import Population, SampledPopulation
from klncc.designs import TwoPhaseDesign
from klncc.errors import DataError, warn
from klncc.results.analysis import Analysis
from klncc.results.estimate import Estimate
from klncc.results.fit import Fit
from klncc.results.held_out import Predictor
from klncc.results.risks import competing_note
from klncc.results.validation import Validation


def validate(
    models: Mapping[Hashable, Fit | str],
    data: TwoPhaseDesign | TableLike,
    horizon: float,
    *,
    time: str | None = None,
    event: str | None = None,
    entry: str | None = None,
    competing_event: str | None = None,
    competing: Fit | TableLike | None = None,
    folds: int = 10,
    seed: int = 0,
) -> Validation:
    """Measure how well risk models discriminate, how well they are calibrated, and their use.

    Parameters
    ----------
    models
        By name, each a `Fit` that gives absolute risk, or the name of a column that holds a risk
        by the horizon. The others are compared with the first.
    data
        A cohort's table; or a `NestedCaseControl` or `CaseCohort`, whose sample is then weighted
        to stand for its cohort.
    horizon
        The time by which the risks are predicted, counted from each person's entry.
    time, event, entry
        For a table, the columns for the end of follow-up, its outcome (0/1) and any late start.
    competing_event
        The cohort's column that is 1 where follow-up ended with a competing event. Without it,
        such people count as censored.
    competing
        What the fits' risks allow for, as in `Fit.predict_risk`. It needs ``competing_event``.
    folds, seed
        A fit that has seen these people is refitted in this many random folds, at its own
        settings, so that nobody's risk comes from a fit to their own outcome.

    Returns
    -------
    Validation
        The time-dependent AUC, Brier score, observed over expected, calibration and net benefit.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_wilms()
    >>> fits = {
    ...     terms: klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", data).fit()
    ...     for terms in ("stage + age", "stage + age + histol")
    ... }
    >>> result = klncc.validate(fits, data, 1096, time="edrel", event="rel")
    >>> print(result.differences["auc_lower"].iloc[0] > 0)
    True
    """
    if not isinstance(models, Mapping) or not all(
        isinstance(m, Fit | str) for m in models.values() or [0]
    ):
        raise DataError('models must be a dict of fits or column names, as in {"new": fit}.')
    if competing is not None and competing_event is None:
        raise DataError("competing= needs competing_event=, the column that marks those events.")
    horizon = settings.number(horizon, "horizon", 0, exclusive=True)
    rival = competing._estimate if isinstance(competing, Fit) else competing
    given = {name: m._estimate if isinstance(m, Fit) else m for name, m in models.items()}
    group = _read_group(data, [*given.values(), rival], time, event, entry)
    outcomes = group.outcomes(horizon, competing_event)
    predictor = Predictor(group, horizon, rival)
    split = settings.whole(folds, "folds", 2), settings.whole(seed, "seed")
    risks, refitted = zip(
        *(predictor.held_out(name, m, outcomes, *split) for name, m in given.items()), strict=True
    )

    known = ~np.isnan(risks).any(axis=0)
    _report_gaps(dict(zip(given, risks, strict=True)), known)
    population = _population(predictor, outcomes, known, zip(given.values(), refitted, strict=True))
    judged = {
        name: Judged(risk[known], population) for name, risk in zip(given, risks, strict=True)
    }
    heading = [f"{known.sum()} people, {population.outcomes.event.sum()} with the event by then"]
    if group.sample is not None:
        heading.append(f"Weighted to stand for a cohort of {group.cohort.people}")
    competes = competing_event is not None
    notes = _notes(given, competes, competing is not None, folds if any(refitted) else None)
    return Validation(horizon, competes, _tables(judged, refitted), heading, notes)


def _population(
    predictor: Predictor,
    outcomes: Outcomes,
    known: Mask,
    refitted: Iterable[tuple[Estimate | str, bool]],
) -> Population:
    """The people who have `known` risks, with a sample's weights."""
    sample, people = predictor.group.sample, predictor.group.people[known]
    if sample is None:
        population = Population(outcomes.take(people))
    else:
        # Raking to risks that were fitted to the sample would correct its luck a second time.
        fixed = (m for m, refit in refitted if not refit or _is_of_cohort(m, sample.cohort))
        cheap = next((r for r in map(predictor.for_cohort, fixed) if r is not None), None)
        population = SampledPopulation(outcomes, sample.inclusion, sample.sampled, people, cheap)
    cases, _, weight = population.outcomes
    if not (cases.any() and weight[~cases].any()):
        raise DataError("Those who have a risk must include both cases and others at the horizon.")
    return population


def _is_of_cohort(model: Estimate | str, cohort: Cohort) -> bool:
    return isinstance(model, Analysis) and model.target.study.rows >= cohort.people


def _notes(
    models: Mapping[Hashable, Estimate | str], competes: bool, allowed_for: bool, folds: int | None
) -> list[str]:
    """`competes` is of the outcomes, and `allowed_for` of the fits' risks."""
    notes = [competing_note(competes)]
    if competes and not allowed_for and any(isinstance(m, Estimate) for m in models.values()):
        notes.append("The fits' own risks ignore them, and so are too high. Pass competing=.")
    if saved := listing(name for name, m in models.items() if not isinstance(m, Analysis | str)):
        notes.append(f"A saved fit has no rows, so {saved} is taken to be new to these people.")
    if folds:
        notes.append(
            f"* Fitted to these people, so refitted in {folds} folds at the same settings."
        )
    return notes


def _read_group(
    data: Any, models: Sequence[Any], time: str | None, event: str | None, entry: str | None
) -> Group:
    if not isinstance(data, TwoPhaseDesign):
        frame = open_table(data, "data")
        if recorded_columns(frame):
            raise DataError(
                "This table is a sample, whose cases are far commoner than in its cohort. Pass its "
                "design, klncc.NestedCaseControl(cohort, sample, ...), which has the weights."
            )
        if time is None or event is None:
            raise DataError(
                "For a cohort's table, pass time= and event=, the names of its columns."
            )
        return Group.whole(Cohort.read(frame, time, event, entry))
    if (time, event, entry) != (None, None, None):
        raise DataError("A design knows its time, event and entry. Leave those arguments out.")
    variables = [model for model in models if isinstance(model, str)]
    variables += [name for m in models if isinstance(m, Estimate) for name in m.coding.inputs]
    return Group.sampled(data._sample, variables)


def _tables(judged: Mapping[Any, Judged], refitted: Sequence[bool]) -> dict[str, pd.DataFrame]:
    first, *later = judged.values()
    names, population = pd.Index(list(judged), name="model", tupleize_cols=False), first.population
    thresholds = decision_thresholds([each.risk for each in judged.values()])
    bins, everyone = first.bins(thresholds), np.full(len(first.risk), len(thresholds))
    treat_all = {
        "treat_all": net_benefit(population, thresholds, everyone, everyone)["net_benefit"]
    }

    def stacked(parts: Iterable[Mapping[str, Floats]]) -> pd.DataFrame:
        frames = [
            pd.DataFrame({"model": [name] * len(next(iter(p.values()))), **p})
            for name, p in zip(judged, parts, strict=True)
        ]
        return pd.concat(frames, ignore_index=True)

    return {
        "table": pd.DataFrame([each.row() for each in judged.values()], names).assign(
            refitted=list(refitted)
        ),
        "differences": pd.DataFrame([each.less(first) for each in later], names[1:]),
        "calibration": stacked(each.calibration() for each in judged.values()),
        "roc": stacked(each.roc() for each in judged.values()),
        "net_benefit": stacked(
            net_benefit(population, thresholds, each.bins(thresholds), bins) | treat_all
            for each in judged.values()
        ),
    }


def _report_gaps(risks: Mapping[Any, Floats], known: Mask) -> None:
    if known.all():
        return
    where = ", ".join(f"{name}: {n}" for name, r in risks.items() if (n := np.isnan(r).sum()))
    cause = "a missing value, or a horizon past the fit's follow-up"
    if not known.any():
        raise DataError(f"Nobody has a risk from every model ({where}). Look for {cause}.")
    warn(
        f"Left out {np.count_nonzero(~known)} of {len(known)} people with no risk ({where}), "
        f"for {cause}."
    )
