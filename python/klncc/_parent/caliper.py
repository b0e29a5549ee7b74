"""Absolute risk from sets that were matched within a caliper.

A set shows the mean relative risk of people near its case. If the matching variable leaves the
hazard alone, the baseline is the same near every case. Each set then gets the share of it that its
caliper has of those at risk, which is Langholz and Borgan's step with all of them as `at_risk`.
Otherwise the risk needs that variable's effect, of which the sets say next to nothing.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from klncc._data.column import Codes, Floats, Mask
from klncc._data.names import fold
from klncc._design.risk_set_sampling import RiskSetSampling
from klncc._inference.residuals import martingale_residuals
from klncc._parent.nested import NestedSample
from klncc._parent.terms import Terms
from klncc._parent.working import WorkingModel

_GROUPS, _EVIDENCE = 5, 1e-3  # of equal expected events, and a p-value


def across_calipers(
    sampling: RiskSetSampling,
    sample: NestedSample,
    sets: Codes,
    terms: Terms,
    working: WorkingModel,
) -> RiskSetSampling:
    """The record of the sets as if drawn from everybody, if that gives the right risk."""
    cohort = sample.cohort
    # As a surrogate it would be in the working model, and leave no trace in the residuals.
    used = [*terms.names, *(name for term in terms.surrogates for e in term for name in e.names)]
    if {*map(fold, cohort.calipers)} & {*map(fold, used)}:
        return sampling
    expected = cohort.event - martingale_residuals(working.study, working.coef)
    if any(_predicts(values, cohort.event, expected) for values, _ in cohort.calipers.values()):
        return sampling
    at_risk = replace(sample.risk_sets, calipers=[]).eligible + 1.0
    columns = {name: values for name, values in sampling.columns.items() if name != "caliper"}
    return replace(sampling, columns=columns | {"at_risk": at_risk[sets]})


def _predicts(values: Floats, event: Mask, expected: Floats) -> bool:
    """Whether events depart from those expected, in groups of the values or by a trend in them."""
    rank = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(rank, expected) / expected.sum()
    place = (mass.cumsum() - mass / 2)[rank]
    group, trend = (place * _GROUPS).astype(np.int64).clip(0, _GROUPS - 1), place - 0.5
    gaps, sizes = np.bincount(group, event - expected), np.bincount(group, expected)
    by_group = chdtrc(_GROUPS - 1, (gaps**2 / sizes.clip(1)).sum())
    by_trend = chdtrc(1, (trend @ (event - expected)) ** 2 / max(float(trend**2 @ expected), 1))
    return bool(min(by_group, by_trend) < _EVIDENCE)
