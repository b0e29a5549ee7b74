"""`validate` on a cohort, against riskRegression's Score and the Aalen-Johansen estimate."""

import pytest
from numpy.testing import assert_allclose

import klncc
from r_validation.agreement import agree

# Circulatory death is cause 1, and any other is cause 2. The second score lacks the marker.
FLCHAIN = """
suppressPackageStartupMessages({ library(riskRegression); library(prodlim) })
d <- subset(flchain, !is.na(creatinine) & futime > 0)
d$cause <- ifelse(d$death == 0, 0, ifelse(d$chapter %in% "Circulatory", 1, 2))
d$cheap <- plogis(-3.7 + 0.09 * (d$age - 65) + 0.3 * (d$sex == "M"))
d$full <- plogis(qlogis(d$cheap) + 0.8 * log(d$kappa + d$lambda))
d <- transform(d, first = 1 * (cause == 1), other = 1 * (cause == 2))
d <- d[c("futime", "death", "cause", "first", "other", "cheap", "full")]
"""
SCORE = """
s <- Score(list(cheap = d$cheap, full = d$full), Hist(futime, status) ~ 1, d,
           times = horizon, null.model = FALSE, cause = 1)
"""


@pytest.mark.parametrize("horizon", [1000.5, 3650])
@pytest.mark.parametrize("competing", [True, False])
def test_score(r, horizon, competing):
    r.run(FLCHAIN)
    r.run("d$status <- d$cause" if competing else "d$status <- d$death")
    r.run(SCORE, horizon=horizon)
    outcome = {"event": "first", "competing_event": "other"} if competing else {"event": "death"}
    models = {"cheap": "cheap", "full": "full"}
    ours = klncc.validate(models, r.frame("d"), horizon, time="futime", **outcome)

    for name, theirs in (("auc", "AUC"), ("brier", "Brier")):
        agree(f"validate: {theirs}", ours.table[name], r.array(f"s${theirs}$score${theirs}"))
        gap = r.array(f"s${theirs}$contrasts$delta.{theirs}")
        agree(f"validate: difference in {theirs}", ours.differences[name], gap)
        # Score allows for the error of the censoring curve, which klncc takes as known.
        for table, part in ((ours.table, "score"), (ours.differences, "contrasts")):
            assert_allclose(table[f"{name}_se"], r.array(f"s${theirs}${part}$se"), rtol=0.02)


def test_observed_risk_is_aalen_and_johansens(r):
    r.run(FLCHAIN)
    r.run("s <- summary(survfit(Surv(futime, factor(cause)) ~ 1, d), times = 3650)")
    d = r.frame("d")
    outcome = {"time": "futime", "event": "first", "competing_event": "other"}
    row = klncc.validate({"full": "full"}, d, 3650, **outcome).table.loc["full"]
    observed = row["observed_expected"] * d["full"].mean()
    agree("validate: observed risk", observed, r.array("s$pstate[, 2]"))


def test_a_fit_judged_on_other_people(r):
    rotterdam = klncc.datasets.load_rotterdam()
    old, new = (rotterdam[part] for part in (rotterdam.year < 1989, rotterdam.year >= 1989))
    formula = "Surv(dtime, death) ~ age + grade + nodes"
    r.run("suppressPackageStartupMessages(library(riskRegression))", old=old, new=new)
    r.run(f"fit <- coxph({formula}, old, ties = 'breslow', x = TRUE, control = tight)")
    r.run("s <- Score(list(fit), Surv(dtime, death) ~ 1, new, times = 1826.5, null.model = FALSE)")
    fit = klncc.CoxModel.from_formula(formula, old, ties="breslow").fit()
    table = klncc.validate({"old": fit}, new, 1826.5, time="dtime", event="death").table
    assert not table["refitted"].any()
    agree("validate: AUC", table["auc"], r.array("s$AUC$score$AUC"))
    agree("validate: Brier", table["brier"], r.array("s$Brier$score$Brier"))
