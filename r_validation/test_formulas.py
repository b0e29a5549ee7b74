"""R's formulas give R's coefficients, and R's predictions for rows that the fit never saw."""

import pytest

from r_validation.agreement import agree, agree_with_fit
from r_validation.studies import fit_both, fit_study, shuffled

TERMS = [
    "celltype + factor(trt)",
    "relevel(celltype, 'adeno') + log(karno)",
    "celltype * karno",
    "factor(trt) * factor(prior)",
    "celltype + celltype:karno",
    "karno:age + trt",
    "(karno + age + trt)^2 - age:trt",
    "I(karno^2) + sqrt(diagtime) + I(age > 60)",
    "cut(age, c(0, 50, 65, Inf))",
    "poly(karno, 3) + scale(age)",
    "ns(age, df = 3) + ns(karno, knots = c(40, 70))",
    "bs(age, df = 5)",
    "ns(karno, 2) * factor(trt)",
    "karno + offset(log(age)) + strata(trt, prior)",
    "interaction(trt, prior) + round(age / 10, 1) + sin(2 * pi * karno / 100)",
]


@pytest.mark.parametrize("terms", TERMS)
def test_coefficients_and_new_predictions(r, terms):
    data = shuffled(r.frame("veteran"))
    # The new rows lack a level, and some lie beyond the splines' boundary knots.
    is_new = (data["celltype"] != "large") & ((data["age"] > 70) | (data["diagtime"] == 3))
    fit = fit_both(r, data[~is_new], f"Surv(time, status) ~ {terms}", "efron").fit()
    agree_with_fit(r, fit, "formulas")
    code = """
    levels <- fit$xlevels[!startsWith(as.character(names(fit$xlevels)), "strata")]
    frame <- suppressWarnings(model.frame(delete.response(terms(fit)), new, xlev = levels))
    offset <- model.offset(frame)
    model.matrix(fit, frame) %*% coef(fit) + if (is.null(offset)) 0 else offset
    """
    agree("formulas: new data", fit.predict(data[is_new]), r.array(code, new=data[is_new]))


@pytest.mark.parametrize(
    "terms",
    [
        "karno:strata(trt)",
        "karno * strata(celltype)",
        "celltype * strata(trt)",
        "celltype:strata(trt) + strata(trt)",
        "strata(celltype) / factor(trt)",
        "age + karno * strata(trt, prior)",
        "karno:strata(trt) + strata(prior)",
        "ns(karno, 2) * strata(age > 60)",
    ],
)
def test_effects_within_strata(r, terms):
    data = shuffled(r.frame("veteran"))
    fit = fit_both(r, data, f"Surv(time, status) ~ {terms}", "efron").fit()
    agree_with_fit(r, fit, "formulas")
    agree("formulas: new data", fit.predict(data[:9]), r.array("fit$x %*% coef(fit)")[:9])


@pytest.mark.parametrize("name", ["infert", "infert offset", "logan"])
def test_probabilities_within_sets(r, name):
    data, model = fit_study(r, name, "breslow")
    theirs = r.array("predict(fit, type = 'expected')")
    agree("formulas: probabilities", model.fit().predict(data, kind="probability"), theirs)
