"""Risks with a competing event against multi-state survfit, and matched sets over time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import klncc
from r_validation.agreement import agree
from tests.parent.samples import SAMPLE

FLCHAIN = """
with(subset(flchain, !is.na(creatinine) & futime > 0), data.frame(
  futime, age, male = 1 * (sex == "M"), flc = log(kappa + lambda),
  event = 1 * (chapter %in% "Circulatory"), other = death * !(chapter %in% "Circulatory")))
"""


def cox(formula, data):
    return klncc.CoxModel.from_formula(formula, data, ties="breslow").fit()


# R's survfit fails when it has both strata and a start.
@pytest.mark.parametrize("entry", ["", "entry, "])
@pytest.mark.parametrize(("strata", "start"), [("", None), ("", 1000.5), (" + strata(male)", None)])
def test_multi_state_survfit(r, strata, entry, start):
    data = r.frame(FLCHAIN)[::8].assign(entry=lambda d: d.futime * (np.arange(len(d)) % 3) // 4)
    new, times = pd.DataFrame({"age": [60.0, 85], "flc": [1, 1.5]}), np.array([2000.0, 3650])
    code = f"""
    d$state <- factor(d$event + 2 * d$other, 0:2)
    fit <- coxph(Surv({entry}futime, state) ~ age + flc{strata}, d, id = seq_len(nrow(d)),
                 ties = "breslow", control = tight)
    curves <- survfit(fit, new{f", start.time = {start}" if start else ""})
    ends <- cumsum(if (is.null(curves$strata)) length(curves$time) else curves$strata)
    at <- Map(function(a, b) a + findInterval(times, curves$time[(a + 1):b]),
              c(0, head(ends, -1)), ends)
    curves$pstate[unlist(at), , 2]
    """
    theirs = r.array(code, d=data, new=new, times=times)  # strata and times × people
    fit, other = (
        cox(f"Surv({entry}futime, {e}) ~ age + flc{strata}", data) for e in ("event", "other")
    )
    ours = [
        fit.predict_risk(new.assign(male=male), times, start=start, competing=other).T
        for male in ([0, 1] if strata else [0])
    ]
    agree("multi-state survfit: risk", pd.concat(ours), theirs)


def test_risks_pass_to_r_as_a_data_frame(r):
    risk = cox("Surv(futime, event) ~ age", r.frame(FLCHAIN)).predict_risk({"age": [60, 80]}, 3650)
    risk.columns = ["risk"]
    assert_allclose(r.array("d$risk", d=risk), risk["risk"])


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("transform", ["identity", "log", "rank"])
def test_proportional_hazards_in_sets(r, transform, tied):
    data = SAMPLE[["case", "set", "set_time", "age", "stage"]] * 1.0
    if tied:
        data["set"] = data["set_time"]
    code = f"""
    cases <- d$set_time[d$case == 1]
    rank <- function(time) base::rank(cases)[match(time, cases)]
    d$g <- {transform}(d$set_time)
    fit <- clogit(case ~ age + stage + strata(set), d, control = tight)
    score <- function(added) clogit(
      reformulate(c("age", "stage", added, "strata(set)"), "case"), d,
      init = c(coef(fit), 0 * seq_along(added)), control = coxph.control(iter.max = 0))$score
    c(score("I(age * g)"), score("I(stage * g)"), score(c("I(age * g)", "I(stage * g)")))
    """
    formula = "case ~ age + stage + strata(set)"
    fit = klncc.ConditionalLogit.from_formula(formula, data, set_time="set_time").fit()
    ours = fit.test_proportional_hazards(transform)["statistic"]
    agree("clogit: proportional hazards", ours, r.array(code, d=data))
