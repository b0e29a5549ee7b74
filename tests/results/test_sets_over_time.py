"""The proportional-hazards test for matched sets. r_validation/ compares it with R."""

import numpy as np
import pytest

import klncc
from tests.parent.samples import SAMPLE, SURROGATE, TERMS, nested
from tests.studies import close


def clogit(terms, data=SAMPLE, **options):
    return klncc.ConditionalLogit.from_formula(
        f"case ~ {terms} + strata(set)", data, **options
    ).fit()


def test_pairs_by_hand():
    fit = clogit("age", set_time="set_time")
    signed = SAMPLE.assign(d=SAMPLE["age"] * (2 * SAMPLE["case"] - 1)).groupby("set")
    d, g = signed["d"].sum(), np.log(signed["set_time"].first())
    miss = 1 / (1 + np.exp(fit.coef["age"] * d))
    information = d**2 * miss * (1 - miss)
    g -= np.average(g, weights=information)
    expected = (g @ (d * miss)) ** 2 / (g**2 @ information)
    close(fit.test_proportional_hazards("log")["statistic"], expected, 1e-6)


def test_a_design_finds_what_its_sets_do():
    """The effect of stage on relapse fades, in the whole cohort too."""
    plain = clogit(TERMS, set_time="set_time").test_proportional_hazards()
    found = nested().model(TERMS, SURROGATE).fit().test_proportional_hazards()
    assert found["df"].to_dict() == {"C(stage)": 3, "age": 1, "C(histol)": 1, "GLOBAL": 5}
    assert max(found["p_value"]["GLOBAL"], plain["p_value"]["GLOBAL"]) < 0.01


def test_sets_need_times_that_differ():
    for fit in (
        clogit("age", SAMPLE[["case", "set", "age"]]),
        clogit("age", SAMPLE.assign(set_time=1), set_time="set_time"),
    ):
        with pytest.raises(klncc.DataError, match="set_time="):
            fit.test_proportional_hazards()
