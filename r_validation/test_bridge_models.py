"""R's fits as external models. Each must lend just the score that R itself predicts."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klncc
from klncc import DataError, DataWarning

GBSG = klncc.datasets.load_gbsg()
OUTCOME = "Surv(rfstime, status) ~ "
SETUP = """
suppressMessages({library(survival); library(splines); library(glmnet)})
lender <- gbsg[seq(1, 686, 2), ]
target <- gbsg[seq(2, 686, 2), ]
x <- as.matrix(lender[c("age", "nodes", "hormon", "meno")])
y <- with(lender, Surv(rfstime + runif(343), status))
"""

pytestmark = pytest.mark.usefixtures("r")


@pytest.fixture
def run(r):
    from rpy2 import robjects

    scope = robjects.r["new.env"]()

    def evaluate(code):
        return robjects.r["eval"](robjects.r["parse"](text=code), scope)

    evaluate("set.seed(1)" + SETUP)
    return evaluate


def target(terms, data=GBSG[1::2]):
    return klncc.CoxModel.from_formula(OUTCOME + terms, data)


def assert_lends(external, model, score):
    expected = klncc.External(score=np.array(score), covers="all", absent="zero")
    fits = [model.fit(external=lender, eta=3).coef for lender in (external, expected)]
    assert_allclose(*fits, atol=1e-8)


def test_a_clogit_live_and_from_a_file(run, tmp_path):
    fit = run("clogit(case ~ factor(induced) + spontaneous + strata(stratum), infert)")
    path = tmp_path / 'a "fit"; é.rds'
    run("saveRDS")(fit, str(path))
    formula = "case ~ C(induced) + spontaneous + strata(stratum)"
    model = klncc.ConditionalLogit.from_formula(formula, klncc.datasets.load_infert())
    own = model.fit()
    for external in (klncc.r.external(fit), klncc.r.external(path), klncc.r.external(fit, model)):
        assert_allclose(model.fit(external=external, eta=np.inf).coef, own.coef, atol=1e-6)
        assert_allclose(external.cov, own.cov, atol=1e-6)


@pytest.mark.parametrize(
    ("theirs", "ours", "has_coefficients"),
    [
        ("ordered(grade) + age", "C(grade) + age", True),
        ("relevel(factor(grade), 3) * hormon", "C(grade) * hormon", True),
        ("poly(age, 2) + scale(nodes)", "age + I(age^2) + nodes", True),
        ("I(nodes > 3) + log(size) + strata(meno)", "I(nodes > 3) + age", True),
        (
            "ns(age, knots = 50, Boundary.knots = c(30, 70))",
            "ns(age, knots=50, Boundary.knots=c(30, 70))",
            True,
        ),
        ("splines::ns(age, 3) + hormon", "ns(age, 3) + hormon", False),
        ("log(nodes) + cluster(pid)", "nodes", False),
    ],
)
def test_other_codings_are_translated(run, theirs, ours, has_coefficients):
    fit, model = run(f"fit <- coxph({OUTCOME}{theirs}, lender)"), target(ours)
    external = klncc.r.external(fit, model, absent="zero")
    assert (external.coef is not None) == has_coefficients
    assert_lends(external, model, run("predict(fit, target, reference = 'zero')"))


def test_sum_contrasts_become_treatment_contrasts_with_their_covariance(run):
    run("lender$grade <- factor(lender$grade)")
    plain = run(f"plain <- coxph({OUTCOME} grade, lender)")
    run("contrasts(lender$grade) <- contr.sum(3)")
    fit = run(f"coxph({OUTCOME} grade, lender)")
    external = klncc.r.external(fit, target("C(grade)"))
    assert_allclose(list(external.coef.values()), run("coef")(plain), atol=1e-7)
    assert_allclose(external.cov, np.array(run("vcov(plain)")), atol=1e-7)
    with pytest.raises(DataError, match="contrasts"):
        klncc.r.external(fit)


def test_rows_that_the_target_dropped_are_left_out(run):
    data = GBSG[1::2].assign(size=lambda d: d["size"].mask(d.index == 1))
    with pytest.warns(DataWarning):
        model = target("age + size", data)
    external = klncc.r.external(
        run(f"fit <- coxph({OUTCOME} ns(age, 2), lender)"), model, absent="zero"
    )
    assert_lends(external, model, run("predict(fit, target)[-1]"))


def test_an_na_coefficient_is_lacking_and_an_offset_is_reported(run):
    with pytest.warns(DataWarning, match=r"could not estimate 'I\(2 \* age\)'"):
        external = klncc.r.external(run(f"coxph({OUTCOME} age + I(2 * age) + nodes, lender)"))
    assert list(external.coef) == ["age", "nodes"]
    assert_allclose(external.cov, np.array(run(f"vcov(coxph({OUTCOME} age + nodes, lender))")))
    with pytest.warns(DataWarning, match="offset"):
        klncc.r.external(run(f"coxph({OUTCOME} age + offset(meno), lender)"))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (f"coxph({OUTCOME} ns(age, 3), lender)", "knots"),
        (f"coxph({OUTCOME} I(age > median(age)), lender)", r"calls median\(\)"),
        (f"coxph({OUTCOME} I(scale(age)^2), lender)", r"calls scale\(\)"),
        (f"coxph({OUTCOME} age:strata(meno), lender)", r"calls strata\(\)"),
        (f"coxph({OUTCOME} pspline(age), lender)", "penalised"),
        ("lm(age ~ meno, lender)", "not a lm"),
        ("glmnet(x, y, 'cox')", "Choose a number for lam"),
        ("glmnet(x, lender$size, lambda = 0.1)", "cox or binomial"),
        ("glmnet(model.matrix(~ ns(age, 2), lender), y, 'cox', lambda = 0.1)", "knots"),
    ],
)
def test_what_has_no_clear_meaning_is_refused(run, code, message):
    with pytest.raises(DataError, match=message):
        klncc.r.external(run(f"suppressWarnings({code})"))


def test_an_unseen_level_and_a_bad_file_are_named(run, tmp_path):
    fit = run(f"coxph({OUTCOME} factor(grade), subset(lender, grade > 1))")
    with pytest.raises(DataError, match="never saw the level '1'"):
        klncc.r.external(fit, target("C(grade)"))
    (tmp_path / "fit.rds").write_text("age,0.1")
    with pytest.raises(DataError, match="saveRDS"):
        klncc.r.external(tmp_path / "fit.rds")


def test_glmnet_lends_at_the_chosen_lambda(run):
    def coef(fit, **options):
        return list(klncc.r.external(fit, **options).coef.values())

    cv = run("cv <- suppressWarnings(cv.glmnet(x, y, family = 'cox', nfolds = 3))")
    assert_allclose(coef(cv), run("coef(cv)[, 1]"))
    assert_allclose(coef(cv, lam="lambda.min"), run("coef(cv, 'lambda.min')[, 1]"))
    path = run("path <- glmnet(unname(x), lender$status, 'binomial', lambda = c(0.05, 0.01))")
    assert list(klncc.r.external(path, lam=0.05).coef) == ["x0", "x1", "x2", "x3"]
    assert_allclose(coef(path, lam=0.05), run("path$beta[, 1]"))
    with pytest.warns(DataWarning, match="interpolated"):
        assert_allclose(coef(path, lam=0.02), run("coef(path, 0.02)[-1, 1]"))
    with pytest.raises(DataError, match="outside"):
        coef(path, lam=0.001)


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize("options", ["", ", y = FALSE"])
def test_a_lender_that_has_seen_the_target_is_not_judged(run, with_model, options):
    def check(rows):
        fit = run(f"coxph(Surv(rfstime, status) ~ age + nodes + size, {rows}{options})")
        lender = klncc.r.external(fit, model if with_model else None)
        assert not pickle.loads(pickle.dumps(lender)).seen.includes(model)
        return model.check_external(lender)

    model = target("age + nodes + size + hormon")
    assert check("lender").slope > 0
    for rows in ("target", "gbsg"):
        with pytest.raises(DataError, match="independent"):
            check(rows)
