import numpy as np
import pandas as pd
import pytest

import klncc
from tests.parent.samples import FOLLOW_UP, untidy
from tests.studies import close

pytestmark = pytest.mark.filterwarnings("ignore:.*short of controls")
COHORT, NEW = untidy(1500), pd.DataFrame({"z": [0.5], "x": 1.0, "u": 0.0, "site": 1})


def design(**rule):
    sample = klncc.sample_ncc(COHORT, **FOLLOW_UP, controls=3, seed=1, **rule)
    return sample, klncc.NestedCaseControl(COHORT.drop(columns="x"), sample, **FOLLOW_UP, **rule)


def test_each_set_stands_for_all_of_its_stratum_who_were_at_risk():
    sample, nested = design(caliper={"u": 0.2}, match="site")
    fit = nested.model("z + x", "s").fit()
    hazard = 0
    for _, rows in sample.query("site == 1 and set_time <= 15").groupby("set"):
        time = rows["set_time"].iloc[0]
        at_risk = ((COHORT.site == 1) & (COHORT.entry < time) & (time <= COHORT.time)).sum()
        hazard += 1 / (at_risk * np.exp((rows[["z", "x"]] - [0.5, 1]) @ fit.coef).mean())
    close(fit.predict_risk(NEW, 15), -np.expm1(-hazard))
    whole = klncc.CoxModel.from_formula("Surv(entry, time, event) ~ z + x + strata(site)", COHORT)
    lower, upper = (limit.iloc[0, 0] for limit in fit.risk_interval(NEW, 15))
    assert lower < whole.fit().predict_risk(NEW, 15).iloc[0, 0] < upper


@pytest.mark.parametrize(
    ("name", "terms", "surrogates"), [("u", "x + u", None), ("z", "x", "u"), ("z", "x", "z")]
)
def test_a_risk_that_depends_on_the_caliper_needs_the_weights(name, terms, surrogates):
    nested = design(caliper={name: 0.2})[1]
    with pytest.raises(klncc.DataError, match='method="weighted"'):
        nested.model(terms, surrogates).fit().predict_risk(NEW, 15)
    weighted = nested.model(f"x + ns({name}, df=4)", method="weighted").fit()
    whole = klncc.CoxModel.from_formula(f"Surv(entry, time, event) ~ x + ns({name}, df=4)", COHORT)
    lower, upper = (limit.iloc[0, 0] for limit in weighted.risk_interval(NEW, 15))
    assert lower < whole.fit().predict_risk(NEW, 15).iloc[0, 0] < upper


def test_a_sample_alone_is_told_to_bring_its_cohort():
    model = klncc.ConditionalLogit.from_formula(
        "case ~ x + strata(set)",
        design(caliper={"u": 0.2})[0],
        set_time="set_time",
        at_risk="at_risk",
    )
    with pytest.raises(klncc.DataError, match="NestedCaseControl"):
        model.fit().predict_risk(NEW, 15)
