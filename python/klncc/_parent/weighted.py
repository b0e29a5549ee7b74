"""The weighted estimator: a Cox fit of the sampled people, raked to the cohort's totals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from klncc._data import LostCases, Table, read_formula
from klncc._data.cohort import Cohort
from klncc._data.column import Codes, Mask
from klncc._data.formula.tokens import quote
from klncc._data.names import fold
from klncc._design.cohort import CohortDesign
from klncc._design.design import PlainFit, Ties, sum_by
from klncc._design.matched import MatchedDesign
from klncc._design.raking import Weights, share_out
from klncc._design.risk_set_sampling import RiskSetSampling
from klncc._design.risk_sets import RiskSets
from klncc._design.study import Study
from klncc._design.weighted import WeightedDesign
from klncc._inference.leverage import leverage
from klncc._inference.own_fit import OwnFit
from klncc._parent.luck import Luck, needs_testing
from klncc._parent.matched import is_wide, plain_fit
from klncc._parent.nested import NestedSample
from klncc._parent.sample import Sample
from klncc._parent.tables import table_of_people
from klncc._parent.terms import Terms, cox_formula
from klncc._parent.working import TOL, WorkingModel
from klncc._storage import fields_of
from klncc.errors import DataError, warn

# Sampled non-cases in a typical risk set. In simulations the coefficients were too large by about
# 5% with 173 of them, by 8% with 44 and by 15% with 16.
_FEW_CONTROLS, _TOO_FEW_CONTROLS = 50, 20
_MOST_LEVERAGE = 0.5
# Nobody can stand for people who were at risk at no event, as in a stratum without one. The weights
# add up to the whole cohort only if such people are too few to distort them.
_MOST_IDLE, _NEVER_AT_RISK = 0.01, 1e-12  # a share of the cohort, and a number of expected events
_BATCHES = "If assays were batched by set, the weighted fit is biased: use the matched estimator."


def weighted_study(
    sample: Sample, terms: Terms, outcome: Cohort, ties: Ties
) -> tuple[Table, WeightedDesign]:
    """`outcome` is the sample's cohort, or the same people with a second endpoint."""
    cohort, case = sample.cohort, outcome.in_any_row(outcome.event)
    # With no marker anybody would count as measured, and nested models would differ in their rows.
    table, candidates = _read_table(
        sample, terms, case & (bool(terms.markers) or outcome is not cohort)
    )
    rows = candidates if table.rows.kept is None else candidates[table.rows.kept]
    people, person = np.unique(cohort.person[rows], return_inverse=True)
    working = WorkingModel.fit(cohort, outcome, terms, int(table.event.sum()))
    if isinstance(sample, NestedSample):
        _check_calipers(cohort, table)
        if needs_testing(sample, working.filled):
            Luck.of(sample, working.score(), working.values).warn_if_implausible()

    measured = sample.sampled | (
        np.bincount(cohort.person[candidates], minlength=cohort.people) > 0
    )
    weights, remarks = _weights(sample, case, measured, people, working)
    if not cohort.has_several_rows:
        weights = weights.take(person)
    fields = fields_of(CohortDesign.of(table, ties))
    fields["person"] = person if cohort.has_several_rows else None
    design = WeightedDesign(**fields, sample=weights, origin=sample.origin).weighted_by(weights)
    _check_risk_sets(design, isinstance(sample, NestedSample))
    if weights.raked is None:
        warn(trouble := "No weights give the cohort's totals, so the fit uses 1/π without raking.")
        remarks.append(trouble)
    study = Study.checked(table.x, design, table.coding)
    remarks += [_BATCHES] * isinstance(sample, NestedSample)
    return table, replace(
        with_leverage(study, design),
        plain_fit=_plain_fit(sample, outcome is cohort, study, design, rows),
        remarks=[terms.describe(), *working.notes, *remarks],
    )


def _read_table(sample: Sample, terms: Terms, case: Mask) -> tuple[Table, Codes]:
    if terms.formula.roles["cluster"]:
        raise DataError(
            "A weighted fit takes no cluster(): its variance is for people who were sampled one by "
            'one. Pass id= for people with several rows, or use method="matched".'
        )
    frame, rows = table_of_people(sample, terms, case)
    stratified = {fold(e.label) for e in terms.formula.roles["group"]}
    match = [name for name in sample.cohort.match if fold(name) not in stratified]
    text = terms.text + "".join(f" + strata({quote(name)})" for name in match)
    formula = cox_formula(terms.outcome, text)
    return read_formula(formula, frame, matched=False, outside_dot=terms.outside_dot), rows


def _weights(
    sample: Sample, case: Mask, measured: Mask, people: Codes, working: WorkingModel
) -> tuple[Weights, list[str]]:
    """`people` are those of the `measured` who have all that the model needs."""
    cohort, inclusion, remarks = sample.cohort, sample.inclusion, []
    if added := np.count_nonzero(measured & ~sample.sampled):
        missed = np.count_nonzero(case & ~sample.sampled)
        inclusion = inclusion.with_second_chance(case, added / missed)
        remarks.append(f"{added} of the {missed} cases outside the sample were measured too.")
    # Those who were lost count as a random part of the cases, or of the others.
    kept = np.bincount(case[people], minlength=2) / np.bincount(case[measured], minlength=2).clip(1)
    if lost := np.count_nonzero(measured) - len(people):
        remarks.append(f"{lost} sampled people were lost. The weights assume that this was chance.")
    variables = working.raking_variables(cohort)
    unreached = inclusion.probability == 0
    if (idle := unreached & (np.abs(variables[-1]) < _NEVER_AT_RISK)).mean() > _MOST_IDLE:
        variables[:, idle] = 0
    stratum = np.empty(cohort.people)
    stratum[cohort.person] = working.study.design.group
    keys = np.array(
        [
            (variables / np.abs(variables).max(axis=1)[:, None].clip(1e-300)).sum(axis=0),
            stratum,
            case,
        ]
    )
    others = np.ones(cohort.people, dtype=bool)
    others[people] = False
    host = share_out(keys[:, others], keys[:, people])
    shared = [np.bincount(host, values[others], len(people)) for values in variables]
    weights = Weights(
        inclusion.take(measured),
        members=(measured.cumsum() - 1)[people],
        people=people,
        probability=inclusion.probability[people] * kept[case[people] * 1],
        auxiliary=variables[:, people],
        stands_for=variables[:, people] + shared,
        leverage=np.zeros(len(people)),
    )
    remarks.append(
        f"The largest weight is {weights.values.max():.3g}, and {unreached.mean():.1%} of the "
        "cohort could never have been sampled."
    )
    return weights, remarks


def with_leverage(study: Study, design: WeightedDesign) -> WeightedDesign:
    """It is found once, from the model's own fit, and then serves every variance."""
    solution = OwnFit(study, TOL).ordinary
    if solution is None:
        return design
    by_person = sum_by(design.units, leverage(study, design, solution)[None])[0]
    sample = replace(design.sample, leverage=by_person.clip(0, _MOST_LEVERAGE))
    return replace(design, sample=sample)


def _plain_fit(
    sample: Sample, same_outcome: bool, study: Study, design: WeightedDesign, rows: Codes
) -> PlainFit | None:
    """Conditional logit if the sets are for this endpoint, and otherwise the fit with 1/π."""
    if is_wide(study):
        return None
    if isinstance(sample, NestedSample) and same_outcome:
        known = np.isin(sample.rows, rows)
        at = np.searchsorted(rows, sample.rows[known])
        labels, group = np.unique(sample.group[known], return_inverse=True)
        sets = MatchedDesign(
            group=group,
            labels=labels.tolist(),
            event=sample.case[known],
            ties="exact",
            offset=None if design.offset is None else design.offset[at],
            sampling=RiskSetSampling({}, [None], LostCases(at[:0])),
        )
        plain, description = Study(study.matrix(at), sets, study.coding), "conditional logit"
    else:
        unraked = replace(design.sample, auxiliary=design.sample.auxiliary[:0])
        x, design = study.matrix(), design.weighted_by(unraked)
        plain = Study(x, with_leverage(Study(x, design, study.coding), design), study.coding)
        description = "weighted by 1/π, without raking"
    return plain_fit(plain, OwnFit(plain, TOL).ordinary, description)


def _check_calipers(cohort: Cohort, table: Table) -> None:
    """Weights undo the matching, so the model itself must adjust for what was matched on."""
    for name in cohort.calipers:
        width = sum(
            term.width
            for term in table.coding.as_terms()
            if {fold(n) for v in term.variables for n in v.expression.names} == {fold(name)}
        )
        advice = (
            f"Add a flexible term, such as ns({quote(name)}, df=4), or use the matched estimator."
        )
        if not width:
            raise DataError(f"A weighted fit undoes the matching on {name!r}. {advice}")
        if width == 1:
            warn(
                f"A weighted fit undoes the matching on {name!r}, and is biased unless one "
                f"coefficient captures its effect. {advice}"
            )


def _check_risk_sets(design: WeightedDesign, is_nested: bool) -> None:
    cases, control = np.flatnonzero(design.event), ~design.event
    risk_sets = RiskSets(design.time, design.entry, design.group, [], cases, np.arange(len(cases)))
    counts = risk_sets.sum_over_rows(
        np.array([control, control / design.sample.probability[design.units]])
    )
    sampled, represented = np.median(counts, axis=1)
    # A risk set that is nearly all there is no rough estimate, however small it is.
    if sampled >= _FEW_CONTROLS or 0 < represented < 1.25 * sampled:
        return
    found = f"A typical case is compared with only {sampled:.0f} sampled non-cases of its stratum"
    advice = 'Use method="matched"' if is_nested else "Use fewer strata or a larger subcohort"
    if sampled < _TOO_FEW_CONTROLS:
        raise DataError(
            f"{found}. With under {_TOO_FEW_CONTROLS}, a weighted fit is badly biased. {advice}."
        )
    warn(f"{found}, so the weighted fit may overstate effects by a tenth. {advice}.")
