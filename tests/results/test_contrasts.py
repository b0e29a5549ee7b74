"""Contrasts and curves equal the coefficients of a model that is coded to have them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klncc
from klncc import DataError, DataWarning

GBSG, INFERT = klncc.datasets.load_gbsg(), klncc.datasets.load_infert()


def cox(terms, data=GBSG):
    return klncc.CoxModel.from_formula(f"Surv(rfstime, status) ~ {terms}", data)


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    return klncc.load(folder / "fit.json")


def as_contrast(fit, *rows):
    return fit.tidy().iloc[list(rows)][
        ["estimate", "std.error", "conf.low", "conf.high", "p.value"]
    ]


def test_subgroup_ratios_are_those_of_the_nested_coding():
    found = cox("C(meno) * hormon + age").fit().curve("hormon", by="meno")
    assert found.index.tolist() == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert_allclose(found.iloc[[1, 3]], as_contrast(cox("C(meno) / hormon + age").fit(), 2, 3))
    assert_allclose(found.iloc[0], [0, 0, 0, 0, np.nan])


@pytest.mark.parametrize("cov_type", ["bias-aware", "exchangeable"])
def test_a_borrowed_contrast_has_the_fits_own_interval(cov_type, tmp_path):
    def fit(grade):
        lender = cox(f"{grade} + nodes", GBSG[300:]).fit()
        return cox(f"{grade} + nodes + age", GBSG[:300]).fit(
            external=lender, eta=1, cov_type=cov_type
        )

    expected = as_contrast(fit("C(grade, Treatment(2))"), 1)
    for each in (fit("C(grade)"), reloaded(fit("C(grade)"), tmp_path)):
        assert_allclose(each.contrast({"grade": 3}, {"grade": 2}), expected, rtol=1e-5)


def test_a_matched_on_column_matters_only_if_it_differs():
    formula = "case ~ spontaneous * {} + strata(stratum)"
    with pytest.warns(DataWarning, match="Cannot estimate"):
        fit, centred = (
            klncc.ConditionalLogit.from_formula(formula.format(age), INFERT).fit()
            for age in ("age", "I(age - 30)")
        )
    with pytest.warns(DataWarning, match="1 of 2 contrasts are NaN.*'age'"):
        found = fit.contrast(
            {"spontaneous": [1, 1], "age": [30, 31]}, {"spontaneous": 0, "age": 30}
        )
    assert_allclose(found[:1], as_contrast(centred, 0))
    assert found.iloc[1].isna().all()


def test_an_aliased_column_is_no_obstacle_to_what_can_be_estimated():
    with pytest.warns(DataWarning, match="Cannot estimate"):
        fit = cox("C(meno):C(hormon)").fit()
    found = fit.contrast({"meno": 1, "hormon": 1}, {"meno": 0, "hormon": 0})
    assert_allclose(found, as_contrast(cox("interaction(meno, hormon)").fit(), 2))


def test_an_empty_cell_has_no_ratio_although_it_has_a_coefficient(tmp_path):
    with pytest.warns(DataWarning, match="Cannot estimate"):
        fit = cox("meno * hormon", GBSG.query("meno == 0 or hormon == 1")).fit()
    for each in (fit, reloaded(fit, tmp_path)):
        with pytest.warns(DataWarning, match="1 of 2 contrasts are NaN"):
            found = each.contrast({"meno": [1, 0], "hormon": [0, 1]}, {"meno": 0, "hormon": 0})
        assert_allclose(found["estimate"], [np.nan, fit.coef["hormon"]])


def test_whole_rows_give_the_difference_of_predictions():
    fit, new = cox("ns(age, 2) * hormon + offset(log(nodes))").fit(), GBSG[5:9].astype(float)
    new.loc[6, "age"] = np.nan
    found = fit.contrast(new, GBSG.iloc[0])
    assert found.index.equals(new.index)
    assert_allclose(found["estimate"], fit.predict(new) - fit.predict(GBSG[:1]).item())
    assert found.loc[6].isna().all()


def test_arrays_and_penalised_fits():
    model = klncc.CoxModel(GBSG[["age", "nodes"]].to_numpy(), GBSG.rfstime, GBSG.status)
    assert_allclose(model.fit().contrast([[50, 4]], [[50, 3]]), as_contrast(model.fit(), 1))
    fit = model.fit(lam=0.01)
    found = fit.curve("x1", 1, values=[3])
    assert_allclose(found, [[2 * fit.coef["x1"], *[np.nan] * 4]])


def test_a_file_without_counts_still_knows_a_factors_levels():
    fit = klncc.load(Path(__file__).parents[1] / "interop" / "fit_version_1.json")
    assert_allclose(fit.curve("grade")["estimate"], [0, *fit.coef.filter(like="grade")])
    with pytest.raises(DataError, match="Give reference= and values="):
        fit.curve("age")


def test_a_curves_defaults_survive_saving(tmp_path):
    fit = cox("ns(age, 3) + C(grade, Treatment(2))").fit()
    curve = fit.curve("age")
    assert curve.loc[GBSG.age.median(), "estimate"] == 0
    assert_allclose(curve.index[[0, -1]], GBSG.age.quantile([0.01, 0.99]), atol=1.5)
    assert_allclose(fit.curve("grade")["estimate"], [fit.coef.iloc[3], 0, fit.coef.iloc[4]])
    assert reloaded(fit, tmp_path).curve("age").equals(curve)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.contrast({"hormon": 1}, {"hormon": 0}), "depends on 'age'"),
        (lambda f: f.contrast({"grade": 2, "age": 1}, {"grade": 1}), "lacks 'age'"),
        (lambda f: f.contrast({"grade": 2, "ag": 1}, {"grade": 1, "ag": 0}), "Did you mean 'age'"),
        (lambda f: f.contrast({"grade": [1, 2, 3]}, {"grade": [1, 2]}), "reference has 2 rows"),
        (lambda f: f.contrast({"grade": 4}, {"grade": 1}), "never saw"),
        (lambda f: f.contrast(GBSG[:3], GBSG[2::-1]), "different orders"),
        (lambda f: f.curve("hormon", by="age"), r"by={'age': \[...\]}"),
        (lambda f: f.curve("C(grde)"), "must be a column"),
        (lambda f: f.curve("grade", by="grade"), "another column"),
        (lambda f: f.curve("grade", [1, 2]), "one value"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(DataError, match=message):
        call(cox("hormon * age + C(grade)").fit())


_BORROWING = {
    "kl": {"external": klncc.External({"age": 0.01}), "eta": 1},
    "adaptive": {"external": klncc.External({"age": 0.01})},
    "sources": {"sources": [cox("age", GBSG[400:])], "tau": 0.7},
    "ridge": {"lam": 0.1, "alpha": 0, "penalty_factor": [0, 0, 0, 1, 0, 0]},
}


@pytest.mark.parametrize("way", _BORROWING)
def test_an_empty_cell_never_gets_another_cells_ratio(way):
    data, options = GBSG[:400].query("grade > 1 or hormon == 1"), _BORROWING[way]
    with pytest.warns(DataWarning, match="Cannot estimate"):
        fit = cox("C(grade) * hormon + age", data).fit(**options)
    with pytest.warns(DataWarning, match="1 of 6 contrasts are NaN"):
        found = fit.curve("hormon", by="grade")["estimate"].xs(1, level="hormon")
    main, product = fit.coef[["hormon", "C(grade)[T.2]:hormon"]]
    assert_allclose(found, [np.nan, main + product, main])


def test_a_penalty_does_not_give_a_matched_on_column_the_ratio_one():
    formula = "case ~ age + spontaneous + strata(stratum)"
    fit = klncc.ConditionalLogit.from_formula(formula, INFERT).fit(lam=0.01)
    with pytest.warns(DataWarning, match="depend on 'age'"):
        assert fit.contrast({"age": 30}, {"age": 20})["estimate"].isna().all()
    assert klncc.table(fit).iloc[1:, -1].tolist() == [
        "not estimable",
        f"{np.exp(fit.coef['spontaneous']):.2f}",
    ]


def test_a_table_has_no_ratio_against_a_reference_that_is_never_compared(tmp_path):
    data = INFERT.assign(kind=(1 + (INFERT.induced > 0)).where(INFERT.stratum > 10, 0))
    formula = "case ~ C(kind) + spontaneous + strata(stratum)"
    with pytest.warns(DataWarning, match="Cannot estimate"):
        fit = klncc.ConditionalLogit.from_formula(formula, data).fit()
    assert np.isfinite(fit.coef["C(kind)[T.1]"])  # against level 2
    for each in (fit, reloaded(fit, tmp_path)):
        *levels, other = klncc.table(each, p_values=True).iloc[2:, -2:].to_numpy().tolist()
        assert levels == [["not estimable", ""]] * 2
        assert other[0].startswith(f"{np.exp(fit.coef['spontaneous']):.2f} (")
