"""Samples with their cohorts, against survival::cch, the survey package and Epi::ccwc."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import klncc
from r_validation.agreement import agree
from tests.parent.samples import (
    KNOWN,
    SUBCOHORT,
    SURROGATE,
    TERMS,
    WILMS,
    case_cohort,
    nested,
    simplified,
    untidy,
)

FORMULA = "Surv(edrel, rel) ~ factor(stage) + age + factor(histol)"
# survival's own data, with age in years and the whole cohort's dfbeta for the cheap columns.
PREPARE = """
d <- transform(nwtco, age = age / 12, sampled = in.subcohort | rel == 1)
cheap <- coxph(Surv(edrel, rel) ~ factor(stage) + age + factor(instit), d, control = tight)
d[paste0("a", 1:5)] <- resid(cheap, "dfbeta")
d$expected <- d$rel - resid(update(cheap, ties = "breslow", init = coef(cheap),
                                   control = coxph.control(iter.max = 0)))
"""


def test_cch(r):
    r.run(PREPARE)
    arguments = f"{FORMULA}, d[d$sampled, ], ~in.subcohort, ~seqno"
    r.run(f'fit <- cch({arguments}, cohort.size = 4028, method = "LinYing")')
    fit = simplified(case_cohort().model(TERMS))
    agree("case-cohort: coefficients", fit.coef, r.array("coef(fit)"))
    # cch takes the first phase's variance from the information, and we from the scores.
    assert_allclose(fit.se, np.sqrt(r.array("diag(fit$var)")), rtol=0.04)
    r.run(f'fit <- cch({arguments}, ~instit, table(d$instit), method = "II.Borgan")')
    fit = simplified(case_cohort(strata="instit").model(TERMS))
    agree("case-cohort: coefficients", fit.coef, r.array("coef(fit)"))
    assert_allclose(fit.se, np.sqrt(r.array("diag(fit$var)")), rtol=0.06)


@pytest.mark.parametrize("strata", [None, "instit"])
def test_twophase_and_its_raking(r, strata):
    r.run(PREPARE)
    r.run(f"""
    d$pool <- with(d, ifelse(rel == 1, 0, {strata or 1}))
    design <- survey::twophase(list(~1, ~1), strata = list(NULL, ~pool), subset = ~sampled,
                               data = d)
    raked <- survey::calibrate(design, ~ a1 + a2 + a3 + a4 + a5 + rel + expected, phase = 2,
                               calfun = "raking", epsilon = 1e-12)
    """)
    model = case_cohort(strata=strata).model(TERMS, SURROGATE)
    for design, variables in (("design", slice(0)), ("raked", slice(None))):
        r.run(f"fit <- survey::svycoxph({FORMULA}, {design}, control = tight)")
        fit = simplified(model, variables)
        agree("two-phase: coefficients", fit.coef, r.array("coef(fit)"))
        # In the first phase's variance survey weighs by g²/π, and we by g/π, where raking gives g.
        weights = fit._estimate.call.plan.target.study.design.sample
        dfbeta, g = fit.residuals("dfbeta").to_numpy(), weights.values * weights.probability
        as_survey = fit.se**2 + (g - 1) / weights.values @ dfbeta**2
        assert_allclose(np.sqrt(as_survey), np.sqrt(r.array("diag(vcov(fit))")), rtol=3e-3)
        assert_allclose(fit.se, np.sqrt(r.array("diag(vcov(fit))")), rtol=0.02)
    agree("two-phase: coefficients", model.fit().coef, r.array("coef(fit)"))


def test_raking_a_nested_sample(r):
    design = nested()
    r.run(PREPARE)
    r.run(
        f"""
        f <- ~ a1 + a2 + a3 + a4 + a5 + rel + expected
        design <- survey::svydesign(~1, probs = ~p, data = cbind(d[rows + 1, ], p = c(p)))
        raked <- survey::calibrate(design, f, colSums(model.matrix(f, d)), calfun = "raking",
                                   epsilon = 1e-12)
        fit <- survey::svycoxph({FORMULA}, raked, control = tight)
        """,
        rows=design.inclusion.index.to_numpy(),
        p=design.inclusion.to_numpy(),
    )
    fit = design.model(TERMS, SURROGATE, method="weighted").fit()
    agree("two-phase: coefficients", fit.coef, r.array("coef(fit)"))


def test_a_sample_from_ccwc(r):
    sample = r.frame("""{
        set.seed(1)
        suppressWarnings(Epi::ccwc(exit = edrel, fail = rel, controls = 2, match = list(study),
                                   include = list(histol), data = nwtco, silent = TRUE))
    }""")
    assert sample.groupby("Set")["Fail"].sum().max() > 1
    cohort = KNOWN.assign(Map=np.arange(len(KNOWN)) + 1)
    rule = {"id": "Map", "set": "Set", "case": "Fail"}
    with pytest.raises(klncc.DataError, match="value of 'study'"):
        nested(cohort, sample, **rule)
    design = nested(cohort, sample, match="study", **rule)
    assert (1 / design.inclusion).sum() == pytest.approx(len(KNOWN), rel=0.04)

    r.run(
        "fit <- clogit(Fail ~ factor(stage) + age + factor(histol) + strata(Set), s, eps = 1e-11)",
        s=sample.merge(cohort[["Map", "stage", "age"]]),
    )
    whole = klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {TERMS} + strata(study)", WILMS).fit()
    for method in ("matched", "weighted"):
        fit = design.model(TERMS, SURROGATE, method=method).fit()
        coef, se = fit._estimate.report.beside["plain"]
        agree("clogit: coefficients", coef, r.array("coef(fit)"))
        assert (whole.se < fit.se * 1.02).all()
        assert (fit.se < se).all()
        assert (np.abs(fit.coef - whole.coef) < 2.5 * fit.se).all()


def flchain(r):
    data = r.frame("""with(subset(flchain, !is.na(creatinine) & futime > 0), data.frame(
        age, male = as.double(sex == "M"), marker = log(kappa + lambda), creatinine, futime,
        event = as.double(chapter %in% "Circulatory"), other = death * !chapter %in% "Circulatory"
    ))""").reset_index(drop=True)
    assert len(data) == 6521
    return data.assign(entry=365 * data["age"], exit=365 * data["age"] + data["futime"])


def test_late_entry_and_matching_on_flchain(r):
    cohort, rule = flchain(r), {"time": "exit", "event": "event", "entry": "entry", "match": "male"}
    with pytest.warns(klncc.DataWarning, match="short of controls"):
        sample = klncc.sample_ncc(cohort, **rule, controls=2, seed=1)
    design = klncc.NestedCaseControl(cohort.drop(columns="marker"), sample, **rule)
    assert len(design.inclusion) == 1557
    assert design._sample.inclusion.probability.sum() == pytest.approx(1558.697192, abs=1e-6)
    plain = simplified(design.model("marker", method="weighted"), leverage=True)
    assert_allclose([*plain.coef, *plain.se], [0.972892, 0.124852], atol=1e-6)


def test_risk_from_weights_is_survfits(r):
    model = nested().model(TERMS, SURROGATE, method="weighted")
    weights = model._study.design.sample
    r.run(PREPARE)
    r.run(
        f"s <- cbind(d[rows + 1, ], w = c(w)); fit <- coxph({FORMULA}, s, w, control = tight)",
        rows=weights.people,
        w=weights.values,
    )
    new = pd.DataFrame({"stage": [1, 4], "age": [2.0, 6.0], "histol": [1, 2]})
    theirs = r.array("1 - t(summary(survfit(fit, new), times = c(365, 1826))$surv)", new=new)
    agree("two-phase: risk", model.fit().predict_risk(new, [365, 1826]), theirs)


def test_id_makes_errors_robust_if_people_have_several_events(r):
    data = untidy().assign(id=lambda d: d.index // 2)
    data[["entry", "time"]] += 100 * (data.index.to_numpy() % 2)[:, None]
    formula = "Surv(entry, time, event) ~ z + x"
    for people in (data, data.assign(event=data["event"] & (data.index % 2 == 1))):
        r.run(f"fit <- coxph({formula}, d, id = id, control = tight)", d=people)
        fit = klncc.CoxModel.from_formula(formula, people, id="id").fit()
        agree("robust: standard errors", fit.se, np.sqrt(r.array("diag(vcov(fit))")))


def test_verify_says_that_r_has_no_such_fit(r):
    with pytest.raises(klncc.DataError, match="parent cohort"):
        klncc.r.verify(case_cohort(sample=SUBCOHORT).model(TERMS).fit())
