"""Model matrices against R 4.2's `model.matrix`, and the reading of formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klncc._data import match_names, read_formula
from klncc.errors import DataError, DataWarning

DATA = pd.DataFrame(
    {
        "case": [1, 0] * 4,
        "set": [1, 1, 2, 2, 3, 3, 4, 4],
        "a": [23, 31, 38, 44, 52, 59, 67, 80],
        "k": [1, 2, 3, 1, 2, 3, 1, 2],
        "f": list("uvwuvwwu"),
        "g": list("pqpqpqqp"),
        "l": [True, False, False, True, True, False, True, False],
    }
)
NAN = np.nan

# R's basis, learned on DATA, at a = 10, 44 and 95: below, within and above its range.
R_BASES = {
    "bs(a, df=4)": [
        [-2.9563159717, 0.47155629424, -0.027048322561, 0],
        [0.4414574626, 0.4404299169, 0.1140166205, 0],
        [-0.032461911357, 0.49281239179, -2.6287769941, 3.1684265137],
    ],
    "bs(a, knots=c(40, 60), degree=1)": [[-0.76470588235, 0, 0], [0.8, 0.2, 0], [0, -0.75, 1.75]],
    "ns(a, 3)": [
        [0.21703022232, -0.58908203202, 0.3720518097],
        [0.068662256157, 0.56471899637, -0.35514883981],
        [-0.90703971119, 0.53339350181, 1.3736462094],
    ],
    "ns(a, knots=50, Boundary.knots=c(30, 70))": [
        [-0.76337003671, 0.50891335781],
        [0.46675125861, -0.25400083908],
        [-0.17999448167, 2.3699963211],
    ],
    "poly(a, 3)": [
        [-0.77887103338, 1.5778092601, -3.4597790155],
        [-0.10418020192, -0.30899947255, 0.28386515368],
        [0.90785604527, 1.8321251724, 4.0575130655],
    ],
    "scale(a)": [[-2.0606990577], [-0.27563490581], [2.401961322]],
}

# R's columns in order, each as the sum of its rows times 1, 2, 4, ...
R_COLUMNS = {
    "f * g": {"fv": 18, "fw": 100, "gq": 106, "fv:gq": 2, "fw:gq": 96},
    "a:f": {"a:fu": 10615, "a:fv": 894, "a:fw": 6328},
    "f / a": {"fv": 18, "fw": 100, "fu:a": 10615, "fv:a": 894, "fw:a": 6328},
    "a %in% g": {"a:gp": 11247, "a:gq": 6590},
    "g:a + a": {"a": 17837, "gq:a": 6590},
    "a:l": {"a:lFALSE": 12342, "a:lTRUE": 5495},
    "(a + k + g)^2": {"a": 17837, "k": 473, "gq": 106, "a:k": 33051, "a:gq": 6590, "k:gq": 172},
    "f:g": {"fu:gp": 129, "fv:gp": 16, "fw:gp": 4, "fu:gq": 8, "fv:gq": 2, "fw:gq": 96},
    "a * k - a": {"k": 473, "a:k": 33051},
    "cut(a, c(0, 44, Inf))": {"cut(a, c(0, 44, Inf))(44,Inf]": 240},
    "relevel(factor(k), ref = 3)": {
        "relevel(factor(k), ref = 3)1": 73,
        "relevel(factor(k), ref = 3)2": 146,
    },
}


def read(terms, data=DATA, **options):
    return read_formula(f"case ~ {terms} + strata(set)", data, matched=True, **options)


@pytest.mark.parametrize("term", R_BASES)
def test_bases_equal_rs_within_and_beyond_the_training_range(term):
    x = read(term).coding.encode({"a": [10, 44, 95]}).x
    assert_allclose(x, R_BASES[term], rtol=1e-9, atol=1e-12)
    assert_allclose(read(term, DATA[::-1]).x[::-1], read(term).x, atol=1e-13)


@pytest.mark.parametrize("terms", R_COLUMNS)
def test_terms_give_rs_columns_in_rs_order(terms):
    table, expected = read(terms), R_COLUMNS[terms]
    assert match_names(expected, table.columns, "R") == list(range(len(table.columns)))
    assert_array_equal(2 ** np.arange(8) @ table.x, list(expected.values()))
    assert table.x.flags.f_contiguous


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(k^2)", [1, 4, 9]),
        ("I(-k ** 2 + 2^-k)", [-0.5, -3.75, -8.875]),
        ("I(3 * k %in% 2:3)", [0, 3, 3]),
        ("I((3 * k) %in% c(3, 9))", [1, 0, 1]),
        ("I(2 * k %% 2)", [2, 0, 2]),
        ("I(!k > 1 | f == 'w' & a > 30)", [1, 0, 1]),
        ("I(f != g)", [1, 1, 1]),
        ("ifelse(k > 1, log(k - 1, base=2), -1)", [-1, 0, 1]),
        ("pmin(a, 35, 30 * k)", [23, 31, 35]),
        ("np.sqrt(np.maximum(k * k, 4))", [2, 2, 3]),
        ("as.numeric(l == TRUE)", [1, 0, 0]),
        ("I(a - median(a))", [-25, -17, -10]),
        ("center(a)", [-26.25, -18.25, -11.25]),
    ],
)
def test_expressions_have_rs_meaning(term, expected):
    assert_allclose(read(term).x[:3, 0], expected)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(k > 0 & a > 30)", [0, NAN]),
        ("I(k > 0 | a > 30)", [NAN, 1]),
        ("I(k %in% 1)", [0, 0]),
        ("ifelse(a > 30, k, 7)", [7, NAN]),
        ("is.na(k)", [1, 1]),
    ],
)
def test_missing_values_pass_through_logic_as_in_r(term, expected):
    new = read(term).coding.encode({"k": [None, None], "a": [20, 40]})
    assert_array_equal(new.x[:, 0], expected)


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("C(k)", ("C(k)[T.2]", "C(k)[T.3]")),
        ("factor(k/1)", ("factor(k/1)[T.2]", "factor(k/1)[T.3]")),
        ("a*g - 1", ("a", "g[T.q]", "a:g[T.q]")),
        ("0 + g + l", ("g[T.q]", "l")),
        ("poly( a,degree = 2)", ("poly(a, degree=2)[1]", "poly(a, degree=2)[2]")),
        (". - f - g", ("a", "k", "l")),
        ("1", ()),
    ],
)
def test_column_names(terms, columns):
    assert read(terms).columns == columns


@pytest.mark.parametrize(
    "term",
    [
        "C(f, Treatment(reference='v'))",
        "C(f, contr.treatment(3, base=2))",
        "relevel(factor(f), ref='v')",
        "factor(f, levels=c('v', 'z', 'u', 'w'))",
        "C(f, levels=['v', 'u', 'w'])",
        "declared",
    ],
)
def test_ways_to_choose_the_reference(term):
    data = DATA.assign(declared=pd.Categorical(DATA.f, ["unused", "v", "u", "w"]))
    table = read(term, data)
    assert_array_equal(table.x, np.c_[DATA.f == "u", DATA.f == "w"])
    assert_array_equal(table.coding.encode(data[:1]).x, [[1, 0]])


def test_a_factor_of_one_level_keeps_a_column_to_be_reported():
    assert read("f", DATA.assign(f="u")).columns == ("f[u]",)


@pytest.mark.parametrize("name", ["ph.ecog", "âge", "lambda", "in", "`my age`", "`a:b`", "`2nd`"])
def test_awkward_column_names(name):
    table = read(f"{name} + log({name})", DATA.rename(columns={"a": name.strip("`")}))
    assert table.columns == (name.strip("`"), f"log({name})")
    assert_allclose(table.x, np.c_[DATA.a, np.log(DATA.a)])


def test_headers_with_stray_spaces_and_capitals():
    data = DATA.rename(columns={"a": " A ", "set": "Set", "case": "\ufeffcase"})
    assert_array_equal(read("a", data).x[:, 0], DATA.a)
    assert read(". - a - f - g", data).columns == ("k", "l")


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("aa", "no column 'aa'. Did you mean 'a'"),
        (". - idd", "no column 'idd'"),
        ("a + A", "Both 'a' and 'A'"),
        ("tan(a)", r"no function tan\(\). Compute"),
        ("I(__import__('os'))", "no function __import__"),
        ("I(a[1])", "Cannot read"),
        ("I(a)(k)", "Cannot read"),
        ("I(1 < a < 3)", "Cannot read"),
        ("I(" + "-" * 500 + "a)", "nests more than 100"),
        ("rms::rcs(a, 3)", r"no function rms::rcs\(\)"),
        ("I(f == 2)", "holds text, such as 'u'"),
        ("I(k == 'high')", "holds numbers, such as 1"),
        ("a k", "Cannot read"),
        ("log(a", "not closed"),
        ("a$k", "backticks"),
        ("2 * a", r"in I\(\)"),
        ("a > 50", r"in I\(\)"),
        ("I(3)", "does not depend on the data"),
        ("log(k - 1)", r"'log\(k - 1\)' is infinite in row 0"),
        ("sqrt(k - 2)", "undefined in row 0"),
        ("log(f)", "holds text"),
        ("I(f == 'U')", "'u' and 'U'"),
        ("I(k == c(1, 2))", "%in%"),
        ("I(k %in% 1:1e12)", "fewer than 1000"),
        ("as.numeric(factor(k))", "is a factor"),
        ("factor(k, levels=1:2)", "holds 3"),
        ("factor(k, labels=c('a', 'b', 'c'))", "needs levels="),
        ("C(k, Treatment(9))", "not among the levels"),
        ("cut(a, 3)", "breaks"),
        ("poly(k, 3)", "distinct values"),
        ("bs(a, df=1e9)", "df must be"),
        ("ns(a, dof=3)", "wrong arguments"),
        ("ns(k, 6)", "tied"),
        ("a * offset(k)", "interaction"),
        ("offset(poly(a, 2))", "several columns"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(DataError, match=message):
        read(terms)


def test_a_bare_square_warns_that_it_is_no_power():
    with pytest.warns(DataWarning, match=r"I\(a\^2\)"):
        assert read("a^2").columns == ("a",)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2,5"] * 4, "'z' holds numbers as text, such as '1,5'"),
        (["1", "2", "3", "<0.1"] * 2, "'z' holds numbers as text, such as '<0.1'"),
        ([1.5, 2, 3, "<0.1"] * 2, "'<0.1'"),
        (["Yes", "yes ", "No", "No"] * 2, "'Yes' and 'yes '"),
        (["\u00e9", "e\u0301", "o", "o"] * 2, "typed two ways"),
        (["yes", "yes\u200b", "no", "no"] * 2, "typed two ways"),
        (["yes", ".", "no", "no"] * 2, r"'\.', which looks like a missing value"),
        (["yes", "nan", "no", "no"] * 2, "'nan', which looks like a missing value"),
        (["1", "2", "3", "."] * 2, r"as text, such as '\.'\. "),
        (pd.date_range("2020", periods=8), "dates"),
        ([np.inf, 1] * 4, "infinite in row 0"),
    ],
)
def test_untidy_columns(values, message):
    with pytest.raises(DataError, match=message):
        read("z", DATA.assign(z=values))


@pytest.mark.parametrize("term", ["factor(z)", "I(z == 2)", "I(z %in% 2:3)"])
@pytest.mark.parametrize("gap", [".", "n/a"])
def test_a_mark_for_missing_among_codes_is_no_value(term, gap):
    with pytest.raises(DataError, match=f"'{gap}'"):
        read(term, DATA.assign(z=["1", "2", "3", gap] * 2))


def test_declared_levels_may_look_missing():
    data = DATA.assign(z=["1", "2", "none", "none"] * 2)
    assert read("factor(z, levels=c('none', 1, 2))", data).x.shape == (8, 2)
    assert_array_equal(
        read("I(z == '2')", data.astype({"z": "category"})).x[:, 0], [0, 1, 0, 0] * 2
    )


def test_functions_may_name_their_r_package():
    formula = "survival::Surv(k, case) ~ splines::ns(a, 3):l + survival::strata(g)"
    table = read_formula(formula, DATA, matched=False)
    plain = read_formula("Surv(k, case) ~ ns(a, 3):l + strata(g)", DATA, matched=False)
    assert table.coding == plain.coding
    assert match_names(["splines::ns(a, 3)2"], read("ns(a, 3)").columns, "R") == [1]
    assert_allclose(table.omitted_column("base::log(a):k"), np.log(DATA.a) * DATA.k)


def test_t_and_f_are_switches_only_where_no_column_could_stand():
    data = DATA.rename(columns={"a": "T"})
    assert_array_equal(read("poly(T, 2, raw=T)", data).x, np.c_[DATA.a, DATA.a**2])
    assert_array_equal(read("cut(k, c(1, 2, 4), right=F)").x[:, 0], DATA.k >= 2)
    assert_allclose(read("log(x=T)", data).x[:, 0], np.log(DATA.a))


def test_declared_levels_may_differ_by_case():
    with pytest.warns(DataWarning, match="'AA' and 'Aa'"):
        table = read("z", DATA.assign(z=pd.Categorical(["AA", "Aa"] * 4)))
    assert table.columns == ("z[T.Aa]",)


@pytest.mark.parametrize(
    ("terms", "message"),
    [("C(id)", "identifier"), ("C(u):C(v):C(w)", "would make"), (".^20", "multiplies out")],
)
def test_enormous_designs_are_refused(terms, message):
    row = np.arange(4000)
    data = {"case": row % 2, "set": row // 2, "id": row, "u": row % 900, "v": row % 800}
    with pytest.raises(DataError, match=message):
        read(terms, data | {"w": row % 700})


def test_special_terms_and_named_arguments():
    data = DATA.assign(w=DATA["set"] * 0.5, status=DATA.case + 1, id=list("hgfedcba"))
    formula = "(status == 2) ~ a + strata(set, l) + strata(g) + offset(log(a)) + cluster(id)"
    table = read_formula(formula, data, weights="w", offset="k", matched=True)
    assert table.columns == ("a",)
    assert_array_equal(table.event, DATA.case)
    assert_allclose(table.offset, np.log(DATA.a) + DATA.k)
    assert_array_equal(table.weights, data.w)
    assert_array_equal(table.cluster, np.arange(8)[::-1])
    labels = list(zip(data["set"], data.l, data.g, strict=True))
    assert list(table.group_labels) == sorted(labels)
    assert [table.group_labels[code] for code in table.group] == labels


@pytest.mark.parametrize(
    ("response", "late"),
    [
        ("Surv(a, case)", False),
        ("Surv(event=case == 1, time=a, type='right')", False),
        ("Surv(k, a, case)", True),
        ("Surv(k, event=case, time2=a)", True),
    ],
)
def test_survival_responses(response, late):
    table = read_formula(f"{response} ~ l", DATA, matched=False)
    assert_array_equal(table.time, DATA.a)
    assert_array_equal(table.event, DATA.case)
    assert_array_equal(table.entry, DATA.k if late else None)
    assert not table.group.any()


@pytest.mark.parametrize(
    ("formula", "matched", "message"),
    [
        ("case ~ a", True, r"strata\(set\)"),
        ("~ a + strata(set)", True, "two sides"),
        ("Surv(a, case) ~ k + strata(set)", True, "CoxModel"),
        ("case ~ a", False, "must be Surv"),
        ("Surv(a, case, type='left') ~ k", False, "must be Surv"),
        ("Surv(a, k) ~ l", False, r"holds 1, 2, 3.*\(k == "),
    ],
)
def test_bad_responses(formula, matched, message):
    with pytest.raises(DataError, match=message):
        read_formula(formula, DATA, matched=matched)


def test_incomplete_rows_are_dropped_with_their_levels():
    data = DATA.assign(a=DATA.a.where(DATA.f != "v"), unused=NAN).set_axis([7] * 8)
    with pytest.warns(DataWarning, match=r"Dropped 2 of 8 rows.*a: 2"):
        table = read("a + C(f)", data)
    assert table.columns == ("a", "C(f)[T.w]")
    assert_array_equal(table.rows.kept, [0, 2, 3, 5, 6, 7])
    with pytest.raises(DataError, match="'a' is missing in row 7"):
        read("a", data, missing="raise")


def test_terms_of_a_wholly_missing_variable_are_lacking():
    table = read("a * m + ns(m, 2)", DATA.assign(m=None))
    assert (table.columns, table.lacking, table.rows.kept) == (
        ("a",),
        ("m", "ns(m, 2)", "a:m"),
        None,
    )


def test_rows_of_weight_zero_do_not_shape_a_transform():
    weighted = read("scale(a)", weights=np.repeat([1, 1, 1, 0], 2))
    assert_array_equal(weighted.x, read("scale(a)", DATA[:6]).x)


def test_later_changes_to_the_data_do_not_reach_the_table():
    data = DATA.astype({"a": float, "k": float})
    table = read("a", data, offset="k")
    data.loc[:, ["a", "k"]] = 0.0
    assert_array_equal(table.omitted_column("k"), DATA.k)
    assert_array_equal(table.offset, DATA.k)


@pytest.mark.parametrize(
    "terms",
    ["a - -k", "a + k + -k", "a * -k", "(a - a) * k", "(-a) * k", "(a - a) / k", "k %in% -a"],
)
def test_a_minus_that_leaves_an_operand_empty_is_refused(terms):
    with pytest.raises(DataError, match=r"I\(-"):
        read(terms)


@pytest.mark.parametrize(
    ("terms", "in_r"),
    [("-a + k", ["k"]), ("a + -1", ["a"]), ("(a + l - l) * k", ["a", "k", "a:k"])],
)
def test_other_uses_of_minus_have_rs_meaning(terms, in_r):
    assert list(read(terms).columns) == in_r
