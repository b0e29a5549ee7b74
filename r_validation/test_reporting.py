"""Term tests, contrasts, trends and pooled fits equal those of survival, car and mice."""

import numpy as np
import pytest

import klncc
from r_validation.agreement import agree, agree_with_fit
from r_validation.studies import fit_both, fit_study

GBSG = "Surv(rfstime, status) ~ "
INFERT = "case ~ strata(stratum) + "
MODELS = [
    ("gbsg", GBSG + "ns(age, 3) + factor(grade) + log(nodes) + hormon"),
    ("gbsg", GBSG + "factor(grade) * hormon + poly(size, 2) * meno"),
    ("gbsg", GBSG + "age * hormon * meno"),
    ("infert", INFERT + "factor(spontaneous) * induced"),
]
TEST = ["statistic", "df", "p_value"]


def both(r, data, formula, **columns):
    data = r.frame(data) if isinstance(data, str) else data
    return fit_both(r, data, formula, "efron", **columns).fit()


def agree_with_tests(quantity, ours, theirs):
    for k, column in enumerate(TEST):
        agree(f"{quantity}: {column}", ours[column], theirs[:, k])


def of_terms(table):
    return table[~table.index.str.endswith("non-linear")]


@pytest.mark.parametrize(
    "name", ["veteran factor", "heart strata weights", "lung offset", "infert n:m"]
)
def test_terms_against_drop1(r, name):
    _, model = fit_study(r, name, "efron" if "infert" not in name else "exact")
    r.run("environment(fit$terms) <- environment(f); fit$call[[1]] <- quote(coxph)")
    code = """
    scope <- grep("strata", labels(terms(fit)), invert = TRUE, value = TRUE)
    as.matrix(drop1(fit, scope, test = "Chisq")[-1, c(3, 1, 4)])
    """
    agree_with_tests("drop1", model.fit().anova(), r.array(code))


@pytest.mark.parametrize(("data", "formula"), MODELS[:3])
def test_likelihood_ratios_against_car(r, data, formula):
    table = of_terms(both(r, data, formula).anova())
    assert set(table["test"]) == {"likelihood ratio"}
    agree_with_tests("car::Anova", table, r.array("as.matrix(car::Anova(fit))"))


@pytest.mark.parametrize(("data", "formula"), MODELS[:3])
@pytest.mark.parametrize("robust", [False, True])
def test_wald_tests_against_car(r, data, formula, robust):
    data = r.frame(data).assign(w=lambda d: 0.5 + d.pid % 7 / 5)
    fit = both(r, data, formula, weights="w" * robust)
    table = of_terms(fit.anova("auto" if robust else "wald"))
    theirs = r.array("as.matrix(car::Anova(fit, test.statistic = 'Wald'))")
    assert set(table["test"]) == {"Wald"}
    agree_with_tests("car::Anova, Wald", table, theirs[:, [1, 0, 2]])


@pytest.mark.parametrize(
    ("data", "small", "large"),
    [
        ("gbsg", GBSG + "age", GBSG + "age + factor(grade) + hormon"),
        ("gbsg", GBSG + "grade + age", GBSG + "factor(grade) + ns(age, 4)"),
        ("gbsg", GBSG + "I(er + pgr) + strata(meno)", GBSG + "er + pgr + strata(meno)"),
        ("infert", INFERT + "induced", INFERT + "factor(induced) * spontaneous"),
    ],
)
def test_nested_fits_against_anova(r, data, small, large):
    first = both(r, data, small)
    r.run("small <- fit")
    table = klncc.anova(first, both(r, data, large))
    agree_with_tests("anova", table, r.array("as.matrix(anova(small, fit))")[1:, 1:])


@pytest.mark.parametrize(
    ("line", "curve"),
    [
        ("age", "ns(age, 4)"),
        ("log(nodes)", "ns(log(nodes), knots = c(0.5, 2))"),
        ("size", "bs(size, df = 5)"),
        ("size", "bs(size, knots = 30, degree = 1)"),
        ("age", "poly(age, 3)"),
    ],
)
def test_non_linearity_against_anova(r, line, curve):
    both(r, "gbsg", f"{GBSG}hormon + {line}")
    r.run("small <- fit")
    table = both(r, "gbsg", f"{GBSG}hormon + {curve}").anova()[-1:]
    agree_with_tests("anova", table, r.array("as.matrix(anova(small, fit))")[1:, 1:])


def test_a_wald_test_of_non_linearity_against_car(r):
    ours = both(r, "gbsg", GBSG + "hormon + poly(age, 3)", cluster="size").anova()[-1:]
    code = "as.matrix(car::linearHypothesis(fit, diag(4)[3:4, ]))[2, , drop = FALSE]"
    agree_with_tests("car::Anova, Wald", ours, r.array(code)[:, [2, 1, 3]])


@pytest.mark.parametrize(("data", "formula"), MODELS)
@pytest.mark.parametrize("weighted", [False, True])
def test_contrasts_against_predict(r, data, formula, weighted):
    data = r.frame(data)
    data["w"] = 0.5 + data.get("stratum", data.age) % 7 / 5
    matched = "stratum" in data
    fit = both(r, data, formula, weights="w" * weighted, cluster="stratum" * (weighted and matched))
    # R predicts against `means`, so those are set to the reference's columns.
    code = """
    fit$means <- fit$x[1, ]
    do.call(cbind, predict(fit, d[2:40, ], se.fit = TRUE, reference = "sample"))
    """
    ours, theirs = fit.contrast(data[1:40], data[:1]), r.array(code)
    agree("contrasts: estimates", ours["estimate"], theirs[:, 0])
    agree("contrasts: standard errors", ours["se"], theirs[:, 1])


def test_a_curve_against_predict(r):
    fit = both(r, "gbsg", GBSG + "ns(age, 3) * hormon + nodes")
    curve = fit.curve("age", 50, by="hormon").loc[1]
    code = """
    fit$means <- model.matrix(fit, data.frame(age = 50, hormon = 1, nodes = 3))[1, ]
    new <- data.frame(age = ages, hormon = 1, nodes = 3)
    do.call(cbind, predict(fit, new, se.fit = TRUE, reference = "sample"))
    """
    theirs = r.array(code, ages=curve.index.to_numpy())
    agree("contrasts: estimates", curve["estimate"], theirs[:, 0])
    agree("contrasts: standard errors", curve["se"], theirs[:, 1])


def test_quartiles_of_the_controls_their_counts_and_their_trend(r):
    data = r.frame("gbsg")
    formula = GBSG + "quantiles(size, 4, among=status == 0) + scale(age, among=status == 0)"
    fit = klncc.CoxModel.from_formula(formula, data).fit()
    code = """
    d$group <- cut(d$size, c(-Inf, quantile(d$size[d$status == 0], 1:3 / 4), Inf))
    d$z <- d$age / sd(d$age[d$status == 0])
    fit <- coxph(Surv(rfstime, status) ~ group + z, d, control = tight)
    coef(summary(coxph(Surv(rfstime, status) ~ as.integer(group) + z, d, control = tight)))[1, 5]
    """
    p = r.array(code, d=data)[0]
    agree_with_fit(r, fit, "formulas")
    counts = r.array("cbind(tapply(d$status, d$group, sum), table(d$group))")
    table = klncc.table(fit)
    assert table["Events/total"][1:5].tolist() == [f"{a:.0f}/{b:.0f}" for a, b in counts]
    estimate = fit._estimate
    ours = klncc.results.terms.trend(estimate, estimate.coding.terms[0], np.arange(1.0, 4))
    agree("p for trend", ours, p)


@pytest.mark.parametrize(
    ("data", "terms", "formula"),
    [
        ("gbsg[c(2:6, 10:11)]", "age + meno + size + grade", GBSG),
        ("infert[c(2:7)]", "induced + spontaneous", INFERT),
    ],
)
def test_pooling_against_mice(r, data, terms, formula):
    kept, *tested = terms.split(" + ")
    code = f"""
    set.seed(1)
    d <- {data}
    for (name in c("{kept}", "{tested[-1]}")) d[sample(nrow(d), 60), name] <- NA
    imputed <- mice::mice(d, m = 7, maxit = 2, printFlag = FALSE)
    completed <- mice::complete(imputed, "all")
    model <- function(f) mice::as.mira(lapply(completed, function(each) {{
      if (startsWith(f, "case")) f <- sub("case", "Surv(rep(1, 248), case)", f)
      coxph(as.formula(f), each, control = tight)
    }}))
    fits <- model(formula)
    pooled <- mice::pool(fits)
    """
    r.run(code, formula=formula + terms)
    design = klncc.CoxModel if formula == GBSG else klncc.ConditionalLogit
    completed = [r.frame(f"completed[[{k + 1}]]") for k in range(7)]

    def pooled(terms):
        return klncc.pool(design.from_formula(formula + terms, d).fit() for d in completed)

    ours = pooled(terms).tidy()
    theirs = r.frame("summary(pooled, conf.int = TRUE)[-1]")
    theirs = theirs.rename(columns={"2.5 %": "conf.low", "97.5 %": "conf.high"})
    theirs["fmi"] = r.array("pooled$pooled$fmi")
    for column in ours.columns[1:]:
        agree(f"mice::pool: {column}", ours[column], theirs[column])
    if len(tested) > 1:
        joint = klncc.anova(pooled(kept), pooled(terms))
        code = "mice::D1(fits, model(small), dfcom = pooled$pooled$dfcom[1])$result[1, 1:4]"
        theirs = r.array(code, small=formula + kept)
        for k, column in enumerate(["statistic", "df", "denominator_df", "p_value"]):
            agree(f"mice::D1: {column}", joint[column], theirs[k])
