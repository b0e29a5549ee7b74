"""An R term is lent with the values that R gave it, or is refused.

The borrower's rows are some of the lender's own, so R's linear predictor is the reference. They
are a narrow subset with levels in another order, on which anything learned afresh would differ.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import klncc
from klncc import DataError, DataWarning

SETUP = """
a <- transform(subset(nwtco, study == 3), h = c("fav", "unfav")[histol], site = stage * 100000L,
               wide = stage * 1e5, f = factor(stage, c(3, 1, 4, 2)), flag = age > 30)
"""
WILMS = klncc.datasets.load_wilms().query("study == 3").reset_index(drop=True)
ROWS = WILMS.assign(
    h=pd.Categorical(WILMS.histol.map({1: "fav", 2: "unfav"}), ["unfav", "fav"]),
    site=WILMS.stage * 100_000,
    wide=pd.Categorical(WILMS.stage * 100_000),
    f=WILMS.stage,
    T=WILMS.instit - 1,
    flag=WILMS.age > 30,
    cutoff=WILMS.stage,
).query("age < 60 and stage > 1")


@pytest.fixture
def coxph(r):
    r.run(SETUP)
    return lambda terms, rest="a": r.run(
        f"fit <- suppressWarnings(coxph(Surv(edrel, rel) ~ {terms}, {rest}))"
    )


def borrower(terms="age + h + C(stage)", data=ROWS):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", data)


@pytest.mark.parametrize(
    "terms",
    [
        "h + f",
        "factor(h, levels = c('unfav', 'fav'), labels = c('fav', 'unfav'))",
        "relevel(f, '1') + relevel(factor(h), 2)",
        "factor(site)",
        "factor(wide)",
        "I(wide == 2e5) + I(h != 'fav') + I(f %in% 1:3)",
        "factor(flag) + I(flag == T):stage",
        "cut(age, c(-1, 24, 500), right = F)",
        "cut(age, seq(-1, 200, 40), labels = FALSE)",
        "as.numeric(factor(h, c('unfav', 'fav'))) + as.numeric(as.character(f))",
        "as.integer(age > 20) + ifelse(stage > 2, T, F)",
        "factor(ifelse(age > 20, 'old', as.character(h)))",
        "sin(2 * pi * age / 12) + pmin(age, 30, na.rm = T)",
        "scale(age) + I(scale(stage, 2, 3)^2)",
        "scale(age, center = F) + I(poly(stage, 2, raw = TRUE))",
        "splines::bs(age, df = 4) + stats::poly(stage, 2)",
        "poly(age, stage, degree = 2)",
        "ns(log(age + 1), knots = quantile(log(age + 1), 0.5)):h",
        "ordered(f) + strata(instit)",
    ],
)
def test_a_row_keeps_the_value_that_it_had_in_r(r, coxph, terms):
    model = borrower()
    lent = klncc.r.external(coxph(terms), model, absent="zero")
    score = r.array("fit$linear.predictors")[ROWS.index]
    expected = klncc.External(score=score, covers="all", absent="zero")
    assert_allclose(*(model.fit(external=each, eta=3).coef for each in (lent, expected)), atol=1e-7)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("factor(h, labels = c('F', 'U'))", "without levels="),
        ("ordered(h, labels = c('F', 'U'))", "without levels="),
        ("factor(h, levels = unique(h), labels = 1:2)", r"calls unique\(\)|from 'h'"),
        ("cut(age, 3, labels = c('young', 'mid', 'old'))", "breaks"),
        ("cut(age, 2 + 1, labels = FALSE)", "breaks"),
        ("cut(age, c(-1, median(age), 500))", r"median\(\)|from 'age'"),
        ("base::scale(age)", "does not record"),
        ("poly(age, 2, simple = TRUE)", "does not record"),
        ("I(ns(age, 2))", "does not record"),
        ("poly(scale(age), 2)", "does not record"),
        ("as.numeric(f)", "order of a factor"),
        ("as.integer(factor(stage))", "order of a factor"),
        ("as.numeric(relevel(cut(age, c(-1, 9, 30, 500)), 2))", "order of a factor"),
        ("I(ordered(f) > 1)", "order of a factor"),
        ("I(h > 'g')", "order of a factor"),
        ("ifelse(age > 20, f, 0)", "order of a factor"),
        ("I(age * c(1, 2, 3))", "repeats a vector"),
        ("I(age + ifelse(TRUE, stage, 0))", "first row"),
        ("I(age %in% stage)", "from 'stage'"),
        ("seq(age)", "on a column"),
    ],
)
def test_a_term_that_depends_on_other_rows_is_refused(coxph, terms, message):
    fit = coxph(terms)
    for model in (None, borrower()):
        with pytest.raises(DataError, match=message):
            klncc.r.external(fit, model)


@pytest.mark.parametrize(
    ("workspace", "terms", "message"),
    [
        ("log <- function(x) x - mean(x)", "log(age)", "not R's own"),
        ("ns <- function(x, ...) rank(x)", "I(ns(age, Boundary.knots = 1:2))", "not R's own"),
        ("cutoff <- 24", "I(age > cutoff)", "workspace"),
        ("breaks <- c(-1, 24, 500)", "cut(age, breaks)", "from 'breaks'"),
        ("F <- TRUE", "cut(age, c(-1, 24, 500), right = F)", "from 'F'"),
    ],
)
def test_nothing_is_taken_from_the_workspace(r, coxph, workspace, terms, message):
    r.run(workspace)
    fit = coxph(terms)
    for model in (None, borrower()):
        with pytest.raises(DataError, match=message):
            klncc.r.external(fit, model)


def test_a_column_may_be_named_t(r, coxph):
    r.run("a$T <- a$instit - 1")
    fit = coxph("I(age * T) + I(T == 1 & age > 20)")
    score = klncc.r.external(fit, borrower("age + T")).score
    assert np.ptp(score - r.array("fit$linear.predictors")[ROWS.index]) < 1e-12
    with pytest.raises(DataError, match="from 'T'"):
        klncc.r.external(coxph("ifelse(stage > 2, T, F)"))


def test_the_workspace_may_reuse_a_name(r, coxph):
    r.run("age <- 50; log <- function(x) 0")
    lent = klncc.r.external(coxph("I(age * stage) + base::log(age + 1)"))
    assert_allclose(list(lent.coef.values()), r.array("coef(fit)"))


@pytest.mark.parametrize(
    "terms", ["factor(stage, 4:1, 1:4)", "factor(wide)", "cut(age, c(-1, 9, 500), c('b', 'a'))"]
)
def test_labels_that_only_r_can_read_need_the_model(coxph, terms):
    with pytest.raises(DataError, match="Pass the borrowing model"):
        klncc.r.external(coxph(terms))


@pytest.mark.parametrize(
    ("terms", "h", "message"),
    [
        ("I(h == 'fav')", ROWS.h.map(str.title), "written otherwise"),
        ("I(h %in% 'fav')", ROWS.histol, "written otherwise"),
        ("h", ROWS.histol, "never saw"),
    ],
)
def test_labels_that_are_written_otherwise_are_refused(coxph, terms, h, message):
    with pytest.raises(DataError, match=message):
        klncc.r.external(coxph(terms), borrower("age", ROWS.assign(h=h)))


def test_a_factor_here_is_not_read_as_its_codes(coxph):
    with pytest.raises(DataError, match="as a number"):
        klncc.r.external(coxph("ifelse(age > 20, wide, 0)"), borrower())


def test_unused_levels_do_not_move_the_reference(coxph):
    # The levels of f are 3, 1, 4, 2. Without the first, R measures the others against the last.
    with pytest.raises(DataError, match="droplevels"):
        klncc.r.external(coxph("f", "subset(a, stage != 3)"))
    fit = coxph("f", "subset(a, stage != 4)")
    with pytest.warns(DataWarning, match="f4"):
        assert list(klncc.r.external(fit).coef) == ["f1", "f2"]
    with pytest.raises(DataError, match="a level that some rows have"):
        klncc.r.external(fit, borrower())


def test_two_coefficients_of_one_name_are_refused(coxph):
    with pytest.raises(DataError, match="two coefficients named f1"):
        klncc.r.external(coxph("f + f1", "transform(a, f1 = age)"))


@pytest.mark.parametrize("kind", ["c('cph', 'rms')", "'svycoxph'", "'coxphf'"])
def test_a_class_that_only_inherits_from_coxph_is_refused(r, coxph, kind):
    coxph("age")
    with pytest.raises(DataError, match="not a plain coxph"):
        klncc.r.external(r.run(f"structure(fit, class = c({kind}, 'coxph'))"))


@pytest.mark.parametrize(
    ("terms", "rest", "message"),
    [
        ("age + I(!rel & seqno %% 20 == 0)", "a", "infinite"),
        ("age + I(!rel & seqno %% 20 == 0)", "a, robust = TRUE", "infinite"),
        ("age + I(1e6 * (!rel & seqno %% 20 == 0) + 1)", "a", "infinite"),
        ("age + I(age * (!rel & seqno %% 20 == 0))", "a", "infinite|iterations"),
        ("age + I(edrel < 100 & rel)", "a", "infinite"),
        ("age + f", "subset(a, stage != 3 | !rel)", "infinite"),
        ("age + histol", "a, iter = 2", "iterations"),
        ("age + histol", "a, control = coxph.control(iter.max = 1)", "iterations"),
        ("age + histol", "a[1:200, ], ties = 'exact', iter.max = 2", "iterations"),
    ],
)
def test_a_fit_with_no_finite_optimum_is_refused(coxph, terms, rest, message):
    with pytest.raises(DataError, match=message):
        klncc.r.external(coxph(terms, rest))


def test_separated_sets_and_unconverged_intervals_are_refused(r, coxph):
    for code in (
        "clogit(case ~ I(case + 0) + induced + strata(stratum), infert)",
        "clogit(case ~ I(case * (stratum < 4)) + induced + strata(stratum), infert)",
        "coxph(Surv(0 * edrel, edrel, rel) ~ histol, a, iter.max = 2)",
    ):
        with pytest.raises(DataError, match=r"infinite|iterations"):
            klncc.r.external(r.run(f"suppressWarnings({code})"))


@pytest.mark.parametrize(
    ("terms", "rest"),
    [
        ("I(age / 1e9) + I(stage * 1e9)", "a"),
        ("I(exp(age / 10)) + histol", "a, control = tight"),
        ("age + histol", "a, init = c(0.01, 1.5), iter.max = 0"),
    ],
)
def test_a_finite_fit_is_lent_in_any_units(r, coxph, terms, rest):
    lent = klncc.r.external(coxph(terms, rest))
    assert_allclose(list(lent.coef.values()), r.array("coef(fit)"))


def glmnet(r, y, x="~ spontaneous + induced", rest="'binomial', lambda = 0.01"):
    return r.run(
        f"with(infert, suppressWarnings(glmnet::glmnet(model.matrix({x})[, -1], {y}, {rest})))"
    )


@pytest.mark.parametrize(
    "y", ["case == 1", "ifelse(case, 'case', 'control')", "factor(case, 1:0)", "2 * case - 1"]
)
def test_a_glmnet_lends_the_odds_of_being_a_case(r, y):
    expected = np.array(r.run("function(fit) fit$beta[, 1]")(glmnet(r, "case")))
    assert_allclose(list(klncc.r.external(glmnet(r, y)).coef.values()), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ("2 - case", {}, "which class"),
        ("ifelse(case, 'ill', 'well')", {}, "'ill' or 'well'"),
        ("unname(cbind(case, 1 - case))", {}, "which class"),
        ("factor(1 - case)", {"rest": "binomial(), lambda = 0.01"}, "which class"),
        ("case", {"rest": "'binomial', lambda = 0.01, maxit = 1"}, "did not converge"),
        ("case", {"x": "~ age + I(case + 0)", "rest": "'binomial', lambda = 0"}, "separates"),
        ("case", {"x": "~ induced + I(age > median(age))"}, "doesn't record"),
        ("case", {"x": "~ induced:cut(age, 3, labels = FALSE) + age"}, "doesn't record"),
        ("case", {"x": "~ ordered(induced)"}, "doesn't record"),
    ],
)
def test_an_unclear_glmnet_is_refused(r, y, options, message):
    with pytest.raises(DataError, match=message):
        klncc.r.external(glmnet(r, y, **options))


def test_a_glmnets_names_may_have_brackets(r):
    fit = r.run("""x <- with(infert, cbind(`time(years)` = age, `log(parity)` = log(parity)))
                   glmnet::glmnet(x, infert$case, "binomial", lambda = 0.001)""")
    assert list(klncc.r.external(fit).coef) == ["time(years)", "log(parity)"]


def test_coefficients_are_not_read_against_a_level_that_r_never_saw(coxph):
    lender = klncc.r.external(coxph("factor(stage)", "subset(a, stage > 1)"))
    formula = "Surv(edrel, rel) ~ C(stage)"
    with pytest.raises(DataError, match="never saw '1'"):
        klncc.CoxModel.from_formula(formula, WILMS).fit(external=lender, eta=1)
    fit = klncc.CoxModel.from_formula(formula, ROWS).fit(external=lender, eta=np.inf)
    assert_allclose(fit.coef, list(lender.coef.values()))
