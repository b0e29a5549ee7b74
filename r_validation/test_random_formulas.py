"""Seeded random formulas and expressions give R's columns, in R's order.

The texts are strung together with brackets in random places, so precedence decides their meaning.
For a longer run, set KLNCC_RANDOM_FORMULAS to the number of each kind.
"""

import os
import random
import re
import warnings

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import klncc
from klncc._data import read_formula
from klncc._data.column import as_numbers
from klncc._data.formula.syntax import parse_expression
from klncc._data.formula.variable import learn
from klncc._data.frame import require_frame

COUNT = int(os.environ.get("KLNCC_RANDOM_FORMULAS", "400"))
ROWS = 60


def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "time": rng.exponential(size=ROWS),
            "event": 1.0,
            "a": rng.integers(-20, 21, ROWS) / 4,
            "b": rng.integers(1, 400, ROWS) / 100,
            "k": rng.integers(0, 4, ROWS).astype(float),
            "f": pd.Categorical(rng.choice(list("uvw"), ROWS), list("wuv")),
            "g": rng.choice(list("pq"), ROWS),
        }
    )


VARIABLES = ["a", "b", "k", "f", "g", ".", "I(a > 0)", "log(b)", "poly(b, 2)", "factor(k)"]
VARIABLES += ["strata(g)", "interaction(g, f)", "relevel(f, 'v')"]
VARIABLES += ["cut(b, quantile(b, 0:3/3), include.lowest=TRUE)"]

# What coxph does: code the terms with an intercept, then drop it and the strata's own columns.
MODEL_MATRIX = """
t <- terms(as.formula(formula), data = d, specials = "strata")
attr(t, "intercept") <- 1
x <- model.matrix(t, d)
covariate <- logical(0)
if (length(attr(t, "factors"))) {
  factors <- attr(t, "factors")
  covariate <- colSums(factors[!startsWith(rownames(factors), "strata"), , drop = FALSE]) > 0
}
x[, c(FALSE, covariate)[attr(x, "assign") + 1], drop = FALSE]
"""


def random_terms(rng, size):
    if size == 1:
        return rng.choice(VARIABLES)
    left = rng.randint(1, size - 1)
    symbol = rng.choice(["+", "+", "+", "-", ":", "*", "*", "/", "%in%"])
    text = f"{random_terms(rng, left)} {symbol} {random_terms(rng, size - left)}"
    return rng.choice([text, text, text, f"({text})", f"({text})", f"({text})^{rng.randint(2, 3)}"])


def test_terms(r):
    rng, data, compared = random.Random(1), table(), 0
    r.run("d$g <- factor(d$g)", d=data)
    for _ in range(COUNT):
        terms = random_terms(rng, rng.randint(2, 6)) + rng.choice(["", "", " - 1", " + 0"])
        terms = terms.replace("strata(g)", rng.choice(["strata(g)", "strata(k > 1, g)"]))
        formula = f"Surv(time, event) ~ {terms}"
        if "." in terms.replace(".lowest", "") and "strata" in terms:
            continue  # R's dot takes in the strata's variables too
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*only crosses terms")
                x = read_formula(formula, data, matched=False).x
        except klncc.DataError as error:
            stated = "has no terms" in str(error) or "more than 100,000" in str(error)
            assert stated, formula
            continue
        assert_allclose(x, r.array(MODEL_MATRIX, formula=formula), 1e-9, 1e-12, err_msg=formula)
        compared += 1
    assert compared > 0.8 * COUNT


LEAVES = ["a", "b", "k", "m", "a", "b", "k", "m", "2", "0.5", "3L", "pi"]
LEAVES += ["(f == 'u')", "(g != 'p')", "(f %in% c('v', 'w'))", "(factor(k) == 2)"]
LEAVES += ["median(m, na.rm=TRUE)", "quantile(b, 0.3)", "max(a, b)", "min(m, na.rm=TRUE)"]
OPERATORS = ["+", "-", "*", "/", "^", "%%"] * 3 + ["<", ">=", "==", "!=", "&", "|"]
FORMS = ["{}"] * 8 + ["({})"] * 6 + ["-{}", "+{}", "!{}", "abs({})", "floor({})", "is.na({})"]
FORMS += ["round({})", "round({}, 1)", "round({}, digits=-1)", "pmin({}, b)", "pmax(m, {})"]
FORMS += ["ifelse({}, a, m)", "ifelse(m > 1, {}, NA)", "{} %in% c(0, 2)", "({} %in% -1:2)"]


def random_expression(rng, size):
    if size == 1:
        text = rng.choice(LEAVES)
    else:
        left = rng.randint(1, size - 1)
        sides = random_expression(rng, left), random_expression(rng, size - left)
        text = f" {rng.choice(OPERATORS)} ".join(sides)
    return rng.choice(FORMS).format(text)


# Nothing where R refuses or warns. `limit` marks the rows with a division by zero or a power of
# zero or infinity, where R's result hangs on the sign of a zero or differs from IEEE arithmetic's.
EVALUATE = """
limit <- logical(nrow(d))
watched <- list(
  "/" = function(x, y) { limit <<- limit | y %in% 0; x / y },
  "^" = function(x, y) { limit <<- limit | is.infinite(x + y) | (x %in% 0 & y < 0) %in% TRUE; x^y }
)
tryCatch(as.double(eval(str2lang(text), c(d, watched))), error = function(e) numeric(0))
"""
# klncc wants a variable in a comparison or a test, and does not recycle c(0, 2) over the rows.
REFUSALS = "needs a variable|does not depend|no column 'pi'|one number, not several"


def test_expressions(r):
    rng, data, compared = random.Random(2), table(), 0
    data["m"] = data["k"].shift(1).where(data["b"] > 0.6)
    frame = require_frame(data)
    r.run("d$m[is.nan(d$m)] <- NA", d=data)
    for _ in range(COUNT):
        text = random_expression(rng, rng.randint(2, 5))
        theirs = r.array(EVALUATE, text=text)
        try:
            ours = as_numbers(learn(parse_expression(text), frame, None)[1], text)
        except klncc.DataError as error:
            is_refusal = re.search(REFUSALS, str(error))
            assert is_refusal or not theirs.size, text
            continue
        if theirs.size:
            ordinary = r.array("limit") == 0
            assert_allclose(ours[ordinary], theirs[ordinary], 1e-9, 1e-12, err_msg=text)
            compared += 1
    assert compared > 0.6 * COUNT


def test_rounding_and_quantiles_to_the_last_bit(r):
    rng = np.random.default_rng(3)
    x = rng.integers(-(10**6), 10**6, 20 * COUNT) * 5 / 10.0 ** rng.integers(0, 7, 20 * COUNT)
    frame = require_frame({"x": x})
    texts = [f"round(x, {digits})" for digits in range(-3, 8)]
    texts += [f"0 * x + quantile(x, {k}/23)" for k in range(24)]
    for text in texts:
        ours = learn(parse_expression(text), frame, None)[1].values
        assert_array_equal(ours, r.array(text, x=x), text)
