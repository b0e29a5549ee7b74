"""Tests of an ordinary fit: that all coefficients are zero, and that hazards are proportional."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from klncc._core import invert
from klncc._data.column import Codes, Floats
from klncc._design.cohort import CohortDesign
from klncc._design.design import Design
from klncc._design.matched import MatchedDesign
from klncc._design.study import Study
from klncc._inference.covariance import score_covariance
from klncc._inference.residuals import by_blocks, centred, schoenfeld_residuals, score_residuals
from klncc.errors import DataError

TimeTransform: TypeAlias = Literal["km", "rank", "identity", "log"]

_SINGULAR = 1e-13  # an eigenvalue of a correlation matrix that rounding alone could have made


def chi_squared_table(tests: Mapping[Any, tuple[float, int]]) -> pd.DataFrame:
    table = pd.DataFrame(list(tests.values()), index=list(tests), columns=["statistic", "df"])
    statistic, df = table.to_numpy(np.float64).T
    return table.assign(p_value=chdtrc(df, np.maximum(statistic, 0)))


def quadratic_form(vector: Floats, cov: Floats) -> float:
    """v' cov⁻¹ v, or NaN if `cov` is singular, as a robust one is with too few clusters."""
    if not (np.isfinite(cov).all() and (cov.diagonal() > 0).all()):
        return np.nan
    spread = np.sqrt(cov.diagonal())
    values, vectors = np.linalg.eigh(cov / np.outer(spread, spread))
    if (values < _SINGULAR).any():
        return np.nan
    return float(((vector / spread @ vectors) ** 2 / values).sum())


def global_tests(
    study: Study, coef: Floats, cov: Floats, gain: float
) -> dict[str, tuple[float, int]]:
    """Each statistic, with its degrees of freedom. `gain` is the rise in ℓ from β = 0."""
    columns, zero = np.flatnonzero(~np.isnan(coef)), np.zeros(study.width)
    score = study.gradient(zero)[columns]
    statistics = {
        "likelihood ratio": 2 * gain,
        "wald": quadratic_form(coef[columns], cov[np.ix_(columns, columns)]),
        "score": quadratic_form(score, study.information(zero, columns)),
    }
    if study.design.robust:
        statistics["robust score"] = quadratic_form(score, score_covariance(study, zero, columns))
        statistics["likelihood ratio"] = statistics["score"] = np.nan  # they assume independence
    return {name: (value, len(columns)) for name, value in statistics.items()}


def proportional_hazards_test(study: Study, coef: Floats, transform: TimeTransform) -> pd.DataFrame:
    """The score test for adding x · g(t) to the model, for each term and for all together."""
    design, terms = study.design, study.coding.column_terms
    columns, coef = np.flatnonzero(~np.isnan(coef)), np.nan_to_num(coef)
    g = _transformed_times(design, transform)
    trend = _trend_in_cohort if isinstance(design, CohortDesign) else _trend_in_sets
    score, variance = trend(study, coef, columns, g - g[design.event].mean())
    members: dict[str, list[int]] = {}
    for k, j in enumerate(columns.tolist()):
        members.setdefault(terms[j], []).append(k)
    labels = ["`GLOBAL`" if term == "GLOBAL" else term for term in members] + ["GLOBAL"]
    tests = (
        (quadratic_form(score[k], variance[np.ix_(k, k)]), len(k))
        for k in [*members.values(), list(range(len(columns)))]
    )
    return chi_squared_table(dict(enumerate(tests))).set_axis(labels)


def _trend_in_sets(study: Study, coef: Floats, columns: Codes, g: Floats) -> tuple[Floats, Floats]:
    """A set has one time, so x · g is an ordinary column."""
    wider, count = study.with_columns((centred(study, columns) * g).T), len(columns)
    coef, columns = np.r_[coef, np.zeros(count)], np.r_[columns, study.width + np.arange(count)]
    information = wider.information(coef, columns)
    slopes = information[count:, :count] @ invert(information[:count, :count])
    unexplained = np.hstack([-slopes, np.eye(count)])
    variance = unexplained @ score_covariance(wider, coef, columns) @ unexplained.T
    return unexplained @ wider.gradient(coef)[columns], variance


def _trend_in_cohort(
    study: Study, coef: Floats, columns: Codes, g: Floats
) -> tuple[Floats, Floats]:
    """The score for x · g, and its variance once the coefficients are estimated."""
    design = study.design
    rows, events, _, _ = study.core.risk_sets(np.zeros(study.rows), np.zeros((0, study.rows)))

    def scores(block: Codes) -> Floats:
        return schoenfeld_residuals(study, coef, centred(study, block)) @ (g * design.row_weights)

    def informations(block: Codes) -> Floats:
        x = centred(study, block)
        curved = (study.core.times_curvature(coef, x, events * g[rows] ** k) for k in range(3))
        return np.stack([study.core.correlate(v, study.threads)[:, columns] for v in curved], 1)

    score = by_blocks(study, columns, scores)
    plain, mixed, squared = by_blocks(study, columns, informations).swapaxes(0, 1)
    variance = squared - mixed @ invert(plain) @ mixed
    if design.two_phase:
        x = centred(study, columns)
        timed = schoenfeld_residuals(study, coef, x) * (g * design.row_weights)
        timed -= study.core.times_curvature(coef, x, events * g[rows])
        fitted = mixed @ invert(plain) @ score_residuals(study, coef, columns)
        variance = design.variance_of_total(timed - fitted)
    return score, variance


def _set_times(design: Design) -> Floats:
    time = design.sampling.columns.get("set_time") if isinstance(design, MatchedDesign) else None
    if time is None or np.ptp(time) == 0:
        raise DataError(
            "The proportional-hazards test needs sets that arose at different times. Pass each "
            "set's time as set_time= when the model is built."
        )
    return time


def _transformed_times(design: Design, transform: TimeTransform) -> Floats:
    event = design.event
    time = design.time if isinstance(design, CohortDesign) else _set_times(design)
    if transform == "log" and time[event].min() <= 0:
        raise DataError('transform="log" needs positive event times. Use "km" or "rank".')
    if transform in ("identity", "log"):
        return time if transform == "identity" else np.log(np.where(time > 0, time, 1))
    if not isinstance(design, CohortDesign):  # Sets have no survival curve, so "km" is "rank".
        cases = np.sort(time[event])
        return (np.searchsorted(cases, time) + np.searchsorted(cases, time, "right")) / 2
    counts: Codes
    distinct, rank, counts = np.unique(time, return_inverse=True, return_counts=True)
    if transform == "rank":
        return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[rank])
    at_risk = np.cumsum(counts[::-1])[::-1]
    if (entry := design.entry) is not None:
        at_risk = at_risk - (len(entry) - np.searchsorted(np.sort(entry), distinct))
    survival = np.cumprod(1 - np.bincount(rank, event) / at_risk)
    return np.asarray(1 - np.r_[1, survival[:-1]][rank])
