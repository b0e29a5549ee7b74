"""A formula means all that it says, or is refused. Values are from R 4.2 and survival 3.5."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import klncc
from klncc._data import read_formula
from klncc._data.harmonise import harmonise
from klncc.errors import DataError, DataWarning
from tests.data.test_formula import DATA, read

INFERT = klncc.datasets.load_infert()
WILMS = klncc.datasets.load_wilms()


def cox(terms, data=WILMS):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", data)


@pytest.mark.parametrize(
    ("term", "coef"),
    [
        ('relevel(factor(induced == 0), ref="TRUE")', 0.0897184919),
        ('factor(induced == 0, levels=c("TRUE", "FALSE"))', 0.0897184919),
        ('I((induced == 0) == "FALSE")', 0.0897184919),
        ("sin(2 * pi * spontaneous / 4)", 0.702833449),
    ],
)
def test_coefficients(term, coef):
    model = klncc.ConditionalLogit.from_formula(f"case ~ {term} + strata(stratum)", INFERT)
    assert model.fit().coef.iloc[0] == pytest.approx(coef)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(a * (k * 2) %in% c(2, 4))", [23, 31, 0]),
        ("I(a * (k * 3) %% 2)", [23, 0, 38]),
        ("I(a + !k > 1)", [24, 31, 38]),
        ("I(2^k^2)", [2, 16, 512]),
        ("I(~l & (k < 3))", [0, 1, 0]),
        ("is.na((k - 1) / (k - 1))", [1, 0, 0]),
        ("I(ifelse(k > 1, k, NA) %in% c(3, NA))", [1, 0, 1]),
        ("I(ifelse(k > 1, f, NA) %in% c('w', NA))", [1, 0, 1]),
        ("I(factor(k * 0.1) == 0.3)", [0, 0, 1]),
        ("round(k + 0.5)", [2, 2, 4]),
        ("round((k * 10 + 5) / 100, 1)", [0.1, 0.2, 0.3]),
        ("round(a + 2, digits=-1)", [20, 30, 40]),
        ("I(a - min(a) + max(k, 2))", [3, 11, 18]),
        ("I(a - quantile(a, 0.1))", [-5.6, 2.4, 9.4]),
        ("I(k + median(log(k - 1)))", [1, 2, 3]),  # the logarithms of 0 count
        ("I(k %in% seq(from=1, to=3, by=2))", [1, 0, 1]),
        ("I(a - median(ifelse(case == 0, a, NA)))", [-28.5, -20.5, -13.5]),
        pytest.param(
            "I(" + " | ".join(f"a == {v}" for v in range(30, 330)) + ")", [0, 1, 1], id="|"
        ),
    ],
)
def test_values(term, expected):
    table = read(term)
    assert_allclose(table.x[:3, 0], expected)
    assert_allclose(table.coding.encode(DATA[:3]).x[:, 0], expected)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("C(f, contr.treatment('v'))", r"number of levels, which is 3.*Treatment\('v'\)"),
        ("C(k, contr.treatment(2))", "number of levels"),
        ("C(f, Treatment('v', base='w'))", "one reference"),
        ("relevel(k + 1, ref=2)", "a level or a place"),
        ("ns(a, df=2, df=3)", "twice"),
        ("cut(a, c(0, 50, 90), include.lowest=T, include_lowest=FALSE)", "twice"),
        ("ns(a, df=4, knots=50)", "needs 3 inner knots, not 1"),
        ("bs(a, 3, knots=50)", "needs 0 inner knots"),
        ("I(a - mean(ifelse(l, a, NA), na.rm=FALSE))", "has missing values"),
        ("I(a - mean(a, na.rm='no'))", "True or False"),
        ("I(a - mean(log(k - 1)))", "not finite"),
        ("I(a > quantile(a, 0.5, type=2))", "type=7"),
        ("I(a > quantile(a, 75))", "between 0 and 1"),
        ("cut(k, quantile(k))", "not distinct"),
        ("interaction(k, 10 * k + 1, ifelse(l, 'x', 'y'), sep=1)", "sep="),
        ("interaction(ifelse(l, 1, 11), ifelse(l, 11, 1), sep='')", "read alike"),
        ("a + strata(g, na.group=TRUE)", "na.group= is not supported"),
        ("a:cluster(g)", "interaction"),
        ("log(offset(a))", "term by itself"),
        ("frailty(g, sparse=F)", r"no function frailty\(\). Use strata"),
        ("tt(a)", "split the follow-up"),
        ("pspline(a)", r"such as ns\("),
        ("I(f == NA)", "is.na"),
        ("I(f == k)", "holds text"),
        ("I(l == 'yes')", "TRUE or FALSE"),
        ("log(.)", "Cannot read"),
        ("-a * k", "has no terms"),
        pytest.param("(" * 5000 + "a" + ")" * 5000, "nests more than 100", id="brackets"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(DataError, match=message):
        read(term)


def test_arguments_that_agree_are_accepted():
    assert_array_equal(read("ns(a, df=2, knots=50)").x, read("ns(a, knots=50)").x)
    assert_array_equal(read("I(a - mean(a, na.rm=F))").x, read("center(a)").x)


@pytest.mark.parametrize(
    ("levels", "term"),
    [
        (["No", "Yes"], "I(z == 1)"),
        (["No", "Yes"], "I(z %in% 0:1)"),
        (["No", "Yes"], "I(z != k)"),
        (["01", "02"], "I(z == 1)"),
        ([1, 2], "I(z == 'Yes')"),
        (pd.date_range("2020", periods=2), "I(z == '2020-01-01')"),
    ],
)
def test_a_factor_is_not_compared_with_what_cannot_be_its_level(levels, term):
    with pytest.raises(DataError, match="holds"):
        read(term, DATA.assign(z=pd.Categorical.from_codes(DATA.case, levels)))


@pytest.mark.parametrize("levels", [[0, 1], ["0", "1"], ["2+", "1"]])
def test_a_factor_whose_levels_are_numbers_is_compared_with_them(levels):
    data = DATA.assign(z=pd.Categorical.from_codes(DATA.case, levels))
    assert_array_equal(read("I(z == 1)", data).x[:, 0], DATA.case)


def test_levels_that_r_prints_alike_are_one_level():
    data = DATA.assign(dose=np.where(DATA.l, DATA.k * 0.1, DATA.k / 10))
    assert len(read("factor(dose)", data).columns) == 2
    assert_array_equal(read("factor(k/10)").coding.encode({"k": 3 + 4e-16}).x, [[0, 1]])


@pytest.mark.parametrize(
    ("term", "kept"),
    [
        ("relevel(s, ref=3)", "24"),
        ("C(s, contr.treatment(4, base=3))", "24"),
        ("relevel(as.factor(s), ref=3)", "24"),
        ("relevel(factor(s), ref=3)", "23"),
    ],
)
def test_a_place_counts_among_the_declared_levels(term, kept):
    data = WILMS.assign(s=pd.Categorical(WILMS.stage, [1, 2, 3, 4]))[WILMS.stage > 1]
    assert "".join(name[-2] for name in cox(term, data).columns) == kept


@pytest.mark.parametrize("term", ["C(f, Treatment('v'))", "relevel(f, 2)"])
def test_a_reference_whose_rows_are_all_dropped_is_refused(term):
    data = DATA.assign(a=DATA.a.where(DATA.f != "v"))
    with pytest.warns(DataWarning), pytest.raises(DataError, match="reference level 'v'"):
        read(f"a + {term}", data)


@pytest.mark.parametrize(
    ("formula", "culprit"),
    [
        ("Surv(a, case) ~ l + l:a", "a"),
        ("Surv(a / 365, case) ~ log(a)", "a"),
        ("Surv(a, case) ~ l + offset(log(a))", "a"),
        ("Surv(k, a, case) ~ I(a - k)", "a"),
        ("Surv(a - k, case) ~ a", "a"),
        ("Surv(k, k + a, case) ~ a", "a"),
        ("Surv(a, k == 2) ~ C(k)", "k"),
        ("Surv(a, 1 - case) ~ case", "case"),
        ("Surv(a, case | l) ~ l", "l"),
        ("Surv(pmin(a, 60), case & a <= 60) ~ case", "case"),
        ("case ~ a:case + strata(set)", "case"),
    ],
)
def test_the_outcome_is_no_covariate(formula, culprit):
    with pytest.raises(DataError, match=f"'{culprit}' gives the"):
        read_formula(formula, DATA, matched=formula.startswith("case"))


@pytest.mark.parametrize(
    "formula",
    [
        "Surv(k, a, case) ~ k",
        "Surv(k, k + a, case) ~ k",
        "Surv((a - k) / 365, case) ~ k",
        "Surv(k, k + 1, case) ~ k",
        "Surv(pmin(a, 70 - k), case & a + k <= 70) ~ k",
        "Surv(a, k == set) ~ k",
        "Surv(a, case) ~ k + a - a",
    ],
)
def test_what_is_known_at_entry_may_be_a_covariate(formula):
    assert read_formula(formula, DATA, matched=False).columns == ("k",)


def test_an_effect_in_each_stratum_is_that_of_the_stratum_alone():
    fit = cox("age:strata(study)").fit()
    alone = [cox("age", rows).fit().coef.iloc[0] for _, rows in WILMS.groupby("study")]
    assert list(fit.coef.index) == ["age:strata(study)[3]", "age:strata(study)[4]"]
    assert_allclose(fit.coef, alone, rtol=1e-6)
    assert_allclose(cox("age * strata(study)").fit().coef.cumsum(), alone, rtol=1e-6)


def test_rs_names_for_strata_and_interactions_are_understood():
    table = read("a")
    assert_array_equal(table.omitted_column("a:strata(k, g)k=2, g=q"), [0, 31, 0, 0, 0, 0, 0, 0])
    assert_array_equal(table.omitted_column("interaction(k, case)[T.2.0]"), [0, 1] + [0] * 5 + [1])


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("interaction(g, l)", ["p.FALSE", "q.FALSE", "p.TRUE", "q.TRUE"]),
        ("interaction(g, l, sep='_', lex.order=T)", ["p_FALSE", "p_TRUE", "q_FALSE", "q_TRUE"]),
        ("cut(a, quantile(a, 0:2/2), include.lowest=T)", ["[23,48]", "(48,80]"]),
    ],
)
def test_levels(term, levels):
    assert list(read(term).coding.variables[0].levels) == levels


@pytest.mark.parametrize(
    "terms",
    [
        "C(histol) * strata(study, instit)",
        "sin(pi * age / 100) + I(age / max(age))",
        "cut(age, c(-Inf, quantile(age, 1:3/4), Inf)) + interaction(histol, instit)",
        "ns(age - min(age), knots=quantile(age, c(0.3, 0.6)))",
    ],
)
def test_new_rows_and_saved_fits_get_the_training_values(terms, tmp_path):
    fit = cox(terms).fit()
    fit.save(tmp_path / "fit.json")
    new = WILMS[-5:].assign(pi=7)
    for copy in (fit, klncc.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.predict(new), fit.predict()[-5:])


def test_a_source_is_cut_at_the_targets_quantiles():
    term = "cut(a, c(0, quantile(a, 0.5), Inf))"
    target, source = harmonise([read(term), read(term, DATA.assign(a=DATA.a + 12))])
    assert target.columns == source.columns == (f"{term}[T.(48,Inf]]",)
    assert_array_equal(source.x[:, 0], DATA.a + 12 > 48)


def test_a_column_named_pi_is_a_column():
    data = DATA.assign(pi=DATA.k)
    table = read("I(a * pi) + I(a * base::pi)", data)
    assert_allclose(table.x, np.c_[DATA.a * DATA.k, DATA.a * np.pi])
    with pytest.raises(DataError, match="no column 'pi'"):
        table.coding.encode(DATA)
    with pytest.raises(DataError, match="the number or the column 'PI'"):
        read("I(a * pi)", DATA.assign(PI=1))


def test_a_sum_of_thousands_of_terms():
    data = dict(DATA) | {f"x{j}": DATA.a + j for j in range(3000)}
    names = [f"x{j}" for j in range(3000)]
    assert list(read(" + ".join(names) + " - x0", data).columns) == names[1:]
