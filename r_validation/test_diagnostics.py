"""Tests, residuals, profile intervals and concordance against survival's."""

import numpy as np
import pytest

from r_validation.agreement import agree
from r_validation.studies import COHORTS, MATCHED, fit_both, fit_study

APPROXIMATE = [(name, ties) for name in [*COHORTS, *MATCHED] for ties in ("efron", "breslow")]
EVERY = APPROXIMATE + [(name, "exact") for name in MATCHED]
COX = [(name, ties) for name, ties in APPROXIMATE if name in COHORTS]


@pytest.mark.parametrize(("name", "ties"), EVERY)
def test_global_tests_and_aic(r, name, ties):
    fit = fit_study(r, name, ties)[1].fit()
    r.run("s <- summary(fit); s <- rbind(s$logtest, s$waldtest, s$sctest, s$robscore)")
    r.run("s[2, 1] <- fit$wald.test")  # the summary rounds it
    r.run("if (nrow(s) == 4) s[c(1, 3), c(1, 3)] <- NaN")  # robust errors invalidate these
    agree("tests: global", fit.tests(), r.array("s"))
    agree("tests: AIC", fit.aic, r.array("AIC(fit)"))
    agree("tests: Wald intervals", fit.conf_int(0.9), r.array("confint(fit, level = 0.9)"))
    agree(
        "tests: Wald p-values",
        fit.tidy()["p.value"],
        r.array("s <- coef(summary(fit)); s[, ncol(s)]"),
    )


@pytest.mark.parametrize("kind", ["martingale", "score", "dfbeta"])
@pytest.mark.parametrize(("name", "ties"), APPROXIMATE)
def test_residuals(r, name, ties, kind):
    data, model = fit_study(r, name, ties)
    residuals = model.fit().residuals(kind)
    assert residuals.index.equals(data.index)
    agree(f"residuals: {kind}", residuals, r.array("residuals(fit, kind)", kind=kind))


@pytest.mark.parametrize("name", ["infert", "infert n:m"])
def test_exact_martingale_residuals_are_slopes_of_the_likelihood(r, name):
    """R's own use an approximation when a set has several cases, so ask it for the derivative."""
    data, model = fit_study(r, name, "exact")
    code = """
    sapply(1:20, function(i) {
      x <- cbind(fit$x, seq_len(nrow(d)) == i)
      loglik <- function(step) coxph(fit$y ~ x + strata(fit$strata), ties = "exact",
                                     init = c(coef(fit), step), iter.max = 0)$loglik[1]
      (loglik(1e-4) - loglik(-1e-4)) / 2e-4
    })
    """
    agree("residuals: martingale", model.fit().residuals()[data.index[:20]], r.array(code))


@pytest.mark.parametrize(("name", "ties"), COX)
def test_schoenfeld_residuals(r, name, ties):
    data, model = fit_study(r, name, ties)
    # R lists the events by stratum and time, and tied events in the order of their rows.
    code = """
    group <- if (is.null(fit$strata)) rep(1, nrow(d)) else fit$strata
    rows <- order(group, fit$y[, ncol(fit$y) - 1])
    rows[fit$y[rows, "status"] == 1]
    """
    events = data.index[r.array(code).astype(int) - 1]
    ours = model.fit().residuals("schoenfeld")
    assert len(ours) == len(events)
    agree("residuals: schoenfeld", ours.loc[events], r.array("residuals(fit, 'schoenfeld')"))


@pytest.mark.parametrize("transform", ["km", "rank", "identity", "log"])
@pytest.mark.parametrize(("name", "ties"), COX)
def test_proportional_hazards(r, name, ties, transform):
    ours = fit_study(r, name, ties)[1].fit().test_proportional_hazards(transform)
    theirs = r.array("table <- cox.zph(fit, transform)$table", transform=transform)
    assert list(ours.index) == list(r.run("rownames(table)"))
    agree("tests: cox.zph", ours, theirs)


@pytest.mark.parametrize(
    ("name", "ties"),
    [
        ("infert", "exact"),
        ("infert n:m", "exact"),
        ("veteran weights", "efron"),
        ("heart", "breslow"),
    ],
)
def test_profile_intervals(r, name, ties):
    fit = fit_study(r, name, ties)[1].fit()
    code = """
    group <- if (is.null(fit$strata)) rep(1, nrow(d)) else fit$strata
    excess <- function(value, j) {
      held <- coxph(fit$y ~ fit$x[, -j] + offset(value * fit$x[, j]) + strata(group),
                    weights = fit$weights, ties = ties, control = tight)
      2 * (fit$loglik[2] - held$loglik[2]) - qchisq(0.95, 1)
    }
    t(sapply(seq_along(coef(fit)), function(j) sapply(c(-3, 3), function(reach) {
      bracket <- coef(fit)[j] + c(0, reach) * sqrt(vcov(fit)[j, j])
      uniroot(excess, bracket, j = j, tol = 1e-12)$root
    })))
    """
    agree("profile intervals", fit.conf_int(method="profile"), r.array(code))


@pytest.mark.parametrize("name", [*COHORTS, *MATCHED])
def test_concordance(r, name):
    model = fit_study(r, name, "efron")[1]
    score = model.fit().score(model)
    agree("score: concordance", score["concordance"], r.array("concordance(fit)$concordance"))


@pytest.mark.parametrize("name", ["veteran strata", "heart", "gbsg"])
def test_score_on_other_rows(r, name):
    data, model = fit_study(r, name, "efron")
    fit, held_out = model.fit(), data[np.arange(len(data)) % 3 > 0]
    r.run("beta <- coef(fit)")
    formula = COHORTS[name].formula
    score = fit.score(fit_both(r, held_out, formula, "efron"))
    r.run("test <- update(fit, init = beta, control = coxph.control(iter.max = 0))")
    agree("score: log-likelihood", score["loglik"], r.array("test$loglik[1]"))
    agree("score: concordance", score["concordance"], r.array("concordance(test)$concordance"))
