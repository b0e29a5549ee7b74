"""A counter-matched sample is fitted with an offset, and cannot borrow from its cohort."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import klncc
from benchmarks.simulations.cohorts import counter_matched
from tests.parent.samples import FOLLOW_UP, untidy

COHORT = untidy(1200).assign(time=lambda d: d["time"] + d.index / 2000)
COHORT = COHORT.assign(
    high=1 * (COHORT["s"] > 1), third=pd.qcut(COHORT["s"], 3, [*"bca"]).astype(str)
)


def drawn(level, each=1):
    return counter_matched(COHORT, COHORT[level], each, np.random.default_rng(0))


def design_of(sample, *columns):
    cohort = COHORT[["id", "entry", "time", "event", "z", *columns]]
    return klncc.NestedCaseControl(cohort, sample, **FOLLOW_UP, id="id")


def test_the_offset_recovers_the_cohorts_fit_and_risk_for_the_matching_column():
    """Each level's weights add up to its number at risk, so every risk set is there in full."""
    record = {"set_time": "set_time", "at_risk": "at_risk", "case_fraction": 1, "caliper": False}
    formula = "case ~ high + offset(log(weight)) + strata(set)"
    fit = klncc.ConditionalLogit.from_formula(formula, drawn("high"), **record).fit()
    whole = klncc.CoxModel.from_formula("Surv(entry, time, event) ~ high", COHORT).fit()
    assert_allclose([fit.coef, fit.se], [whole.coef, whole.se], rtol=1e-7)
    new = {"high": [0, 1], "weight": [1, 1]}
    assert_allclose(fit.risk_interval(new, 10), whole.risk_interval(new, 10), rtol=1e-6)


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    ("level", "each", "known"), [("high", 1, "high"), ("high", 2, "s"), ("third", 1, "third")]
)
def test_a_design_refuses_it(level, each, known, recorded):
    sample = drawn(level, each)[["id", "set", "case", "x", *["at_risk"] * recorded]]
    with pytest.raises(klncc.DataError, match=f"'{known}', far more .* counter-matched.* offset"):
        design_of(sample, known)


@pytest.mark.parametrize("method", ["matched", "weighted"])
@pytest.mark.parametrize("weight", ["weight", "weight * at_risk / 2"])
def test_its_offset_is_refused_if_the_cohort_lacks_the_matching_column(method, weight):
    with pytest.raises(klncc.DataError, match="holds sampling weights"):
        design_of(drawn("high")).model(f"z + x + offset(log({weight}))", method=method)


@pytest.mark.parametrize("effect", [0.001, 0.5])
def test_a_markers_known_effect_is_no_sampling_weight(effect):
    design = design_of(klncc.sample_ncc(COHORT, **FOLLOW_UP, controls=1, seed=1))
    free, fixed = (design.model(t).fit() for t in ("z + x", f"z + x + offset({effect} * x)"))
    assert_allclose(fixed.coef, free.coef - [0, effect], atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*short of controls")
@pytest.mark.parametrize("controls", [1, 5, "all"])
def test_columns_that_record_an_ordinary_sample_raise_no_alarm(controls):
    cohort = COHORT[:400]
    sample = klncc.sample_ncc(cohort, **FOLLOW_UP, controls=controls, seed=1)
    served = cohort["id"].isin(sample.loc[sample["case"] == 0, "id"])
    cohort = cohort.assign(served=served, role=np.select([cohort["event"], served], [1, 0], 2))
    assert len(klncc.NestedCaseControl(cohort, sample, **FOLLOW_UP).inclusion)
