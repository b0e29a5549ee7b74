"""The matched estimator: conditional logit, with the luck of the draw taken out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from klncc._core import invert
from klncc._data import Table, read_formula
from klncc._data.column import Codes, Floats
from klncc._data.formula.tokens import quote
from klncc._design.augmented import AugmentedDesign, within_sets
from klncc._design.cohort import follow_up_limits
from klncc._design.design import PlainFit, Ties, sum_by
from klncc._design.matched import MatchedDesign
from klncc._design.raking import share_out
from klncc._design.study import Study
from klncc._inference.covariance import ordinary_covariance
from klncc._inference.own_fit import OwnFit
from klncc._inference.residuals import centred, score_residuals
from klncc._parent.caliper import across_calipers
from klncc._parent.luck import Luck, needs_testing
from klncc._parent.nested import NestedSample
from klncc._parent.tables import table_of_sets
from klncc._parent.terms import Terms
from klncc._parent.working import TOL, WorkingModel, ridge_coef
from klncc._solver.solution import Solution
from klncc._storage import fields_of
from klncc.errors import DataError, warn

# With fewer cases for each column, a model is meant for a penalty: pairs separate by chance alone
# at two.
CASES_PER_COLUMN = 4
_COLLINEAR = 1e-12  # an eigenvalue of a correlation matrix


def matched_study(sample: NestedSample, terms: Terms, ties: Ties) -> tuple[Table, AugmentedDesign]:
    table = _read_table(sample, terms)
    kept = np.arange(len(sample.rows)) if table.rows.kept is None else table.rows.kept
    rows, cohort = sample.rows[kept], sample.cohort
    design = _plain_design(sample, table, ties, rows)
    plain = Study.checked(table.x, design, table.coding)

    working = WorkingModel.fit(cohort, cohort, terms, design.events)
    if cohort.calipers:
        sampling = across_calipers(design.sampling, sample, sample.group[kept], terms, working)
        design = replace(design, sampling=sampling)
    score = working.score()
    cheap = working.values - working.values.mean(axis=1, keepdims=True)
    recode = _to_unit_information(design, score[rows], cheap[:, rows])
    cheap = recode @ cheap if len(recode) else 0 * cheap[:1]
    luck = Luck.of(sample, score, cheap)
    if needs_testing(sample, working.filled):
        luck.warn_if_implausible()

    augmented = AugmentedDesign(
        **fields_of(design),
        score=score[rows],
        cheap=cheap[:, rows].T,
        **_by_unit(luck, sample, sample.group[kept], design, score),
        strength=1.0,
        origin=sample.origin,
    )
    solution = OwnFit(plain, TOL).ordinary
    strength, trouble = _settle_strength(plain, solution, augmented, table)
    if trouble:
        warn(trouble := f"{trouble}, so nothing is borrowed from the cohort.")
    remark = f"The matched estimator takes out {strength:.0%} of the luck that the cohort reveals."
    return table, replace(
        augmented,
        strength=strength,
        plain_fit=plain_fit(plain, solution, "conditional logit"),
        remarks=[terms.describe(), *working.notes, trouble or remark],
    )


def plain_fit(study: Study, solution: Solution | None, description: str) -> PlainFit | None:
    if solution is None or not solution.converged or is_wide(study):
        return None
    errors = np.sqrt(ordinary_covariance(study, solution).diagonal().clip(0))
    return PlainFit(description, study.coding.columns, solution.coef, errors)


def is_wide(study: Study) -> bool:
    return bool(study.width > max(study.design.events / CASES_PER_COLUMN, 3))


def _read_table(sample: NestedSample, terms: Terms) -> Table:
    if terms.formula.roles["group"]:
        raise DataError(
            'With method="matched" the sets come from the design, so the terms take no strata(). '
            "Declare what was matched on with match=."
        )
    cohort, frame, (sets, case) = sample.cohort, table_of_sets(sample), sample.names
    return read_formula(
        f"{quote(case)} ~ {terms.text} + strata({quote(sets)})",
        frame,
        matched=True,
        outside_dot=terms.outside_dot,
        id=None,
        set_time=cohort.time[sample.case_row][sample.group],
        at_risk=sample.at_risk[sample.group],
        case_fraction=sample.case_fraction,
        caliper=bool(cohort.calipers),
        risk_stratum=[frame.names[frame.position(name)] for name in cohort.match] or None,
    )


def _plain_design(sample: NestedSample, table: Table, ties: Ties, rows: Codes) -> MatchedDesign:
    cohort, design = sample.cohort, MatchedDesign.of(table, ties)
    limits = follow_up_limits(cohort.stratum, cohort.time, cohort.entry)
    follow_up = np.full((len(design.sampling.strata), 2), np.nan)
    follow_up[design.sampling.columns.get("risk_stratum", 0 * rows)] = limits[cohort.stratum[rows]]
    person = np.unique(cohort.person[rows], return_inverse=True)[1]
    return replace(design, person=person, sampling=replace(design.sampling, follow_up=follow_up))


def _to_unit_information(design: MatchedDesign, score: Floats, cheap: Floats) -> Floats:
    """The matrix that makes them uncorrelated within sets, and drops what does not vary there."""
    information = within_sets(design, score, cheap)[1]
    varies = information.diagonal() > _COLLINEAR * (cheap**2).sum(axis=1)
    unit = varies / np.sqrt(np.where(varies, information.diagonal(), 1))
    values, vectors = np.linalg.eigh(information * np.outer(unit, unit))
    kept = values > _COLLINEAR
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T * unit)


def _by_unit(
    luck: Luck, sample: NestedSample, sets: Codes, design: MatchedDesign, score: Floats
) -> dict[str, Any]:
    """From the sample's units to the design's. `sets` has the sample's set of each of its rows."""
    drawn_as, hosts = np.zeros(len(design.labels), dtype=np.int64), np.flatnonzero(design.compared)
    drawn_as[design.group] = sets
    others = np.setdiff1d(np.arange(len(luck.case_row)), drawn_as[hosts])
    keys = np.array([sample.cohort.time + 1e-9 * score, sample.cohort.stratum])
    chosen = share_out(*(keys[:, luck.case_row[units]] for units in (others, drawn_as[hosts])))

    def arranged(values: Floats) -> Floats:
        return np.hstack([values[:, drawn_as] * design.compared, values[:, others]])

    fields = {"luck": arranged(luck.values), "host": np.r_[np.arange(len(drawn_as)), hosts[chosen]]}
    if design.cluster is None:  # A cluster holds its own controls, and so their influence.
        of_cases, of_others = luck.as_controls(sample)
        fields["influence"] = np.hstack([arranged(of_cases), of_others])
    return fields


def _settle_strength(
    plain: Study, solution: Solution | None, design: AugmentedDesign, table: Table
) -> tuple[float, str | None]:
    """κ, the slope of the sets' scores on their predicted luck; or why there is none."""
    if not design.cheap.any():
        return 0.0, "No term or surrogate that the cohort has varies within the sets"
    if solution is not None and solution.converged and not is_wide(plain):
        study, coef, columns = plain, np.nan_to_num(solution.coef), ~np.isnan(solution.coef)
        inverse = invert(study.information(coef, np.flatnonzero(columns)))
    elif is_wide(plain):
        offset = 0 if plain.design.offset is None else plain.design.offset
        study, columns = plain.on_columns(table.x, design.score - offset), plain.varies
        coef, inverse = ridge_coef(study), None
    else:
        return 0.0, "The sample alone shows separation"
    x = centred(study, np.flatnonzero(columns))
    scores = sum_by(design.group, score_residuals(study, coef, np.flatnonzero(columns)))
    predicted = design.predicted_luck(x)
    if inverse is None:
        diagonal = (x * study.core.times_curvature(coef, x, None)).sum(axis=1, keepdims=True)
        scaled = predicted / np.where(diagonal > 0, diagonal, np.inf)
    else:
        scaled = inverse @ predicted
    spread = (predicted * scaled).sum()
    strength = (
        float(np.clip((scores * scaled[:, : scores.shape[1]]).sum() / spread, 0, 1))
        if spread > 1e-20
        else 0.0
    )
    if inverse is not None:
        augmented = Study(table.x, replace(design, strength=strength), table.coding)
        if not OwnFit(augmented, TOL).problem.solve(TOL, coef).converged:
            return 0.0, "The sample is so small that the matched estimator has no finite value"
    return strength, None
