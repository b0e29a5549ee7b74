"""Pooling, beyond what is compared with mice: codings, borrowing, saving and refusals."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import t

import klncc
from klncc import DataError, DataWarning
from tests.studies import model_of, simulate

GBSG = klncc.datasets.load_gbsg()
COMPLETED = [
    GBSG.assign(
        age=GBSG.age.mask(GBSG.index % 3 == 0, np.random.default_rng(k).normal(53, 10, 686))
    )
    for k in range(4)
]
LENDER = klncc.External({"age": 0.0, "nodes": 0.07})


def fits(terms, tables=COMPLETED, **options):
    formula = f"Surv(rfstime, status) ~ {terms}"
    return [klncc.CoxModel.from_formula(formula, data).fit(**options) for data in tables]


@pytest.mark.parametrize("firth", [False, True])
def test_every_imputation_gets_the_first_ones_coding(firth):
    age = COMPLETED[0].age
    written = {
        "scale(age)": f"I(age / {age.std()})",
        "ns(age, 2)": f"ns(age, knots={age.median()}, Boundary.knots=c({age.min()}, {age.max()}))",
        "quantiles(age, 2)": f"cut(age, c(-Inf, {age.median()}, Inf))",
    }
    for learned, fixed in written.items():
        found, expected = (klncc.pool(fits(term, firth=firth)) for term in (learned, fixed))
        assert_allclose(found.tidy().iloc[:, 1:], expected.tidy().iloc[:, 1:], rtol=1e-6)
        assert "refitted" in found.summary()


def test_a_contrast_is_pooled_as_a_coefficient_is():
    found = klncc.pool(fits("age * hormon")).contrast(
        {"hormon": 1, "age": 70}, {"hormon": 0, "age": 70}
    )
    pooled = klncc.pool(fits("I(age - 70) * hormon"))
    columns = ["estimate", "std.error", "conf.low", "conf.high", "p.value"]
    assert_allclose(found.iloc[0], pooled.tidy().loc[1, columns].astype(float), rtol=1e-6)
    assert pooled.anova()["p_value"].iloc[2] == pytest.approx(pooled.tidy()["p.value"][2])


def test_borrowed_fits_pool_their_errors_around_the_own_estimate():
    borrowed = fits("age + nodes", external=LENDER, eta=1)
    pooled, own = klncc.pool(borrowed), klncc.pool(fits("age + nodes", firth=True))
    assert_allclose(pooled.coef, np.mean([fit.coef for fit in borrowed], axis=0))
    assert_allclose(pooled.cov, own.cov)
    assert_allclose(pooled.anova()["p_value"], own.anova()["p_value"])
    # Each limit is where the t statistic meets its tail's share of the 5%.
    lower, upper = pooled.conf_int().to_numpy().T
    for limit, side in ((lower, 1), (upper, -1)):
        share = np.clip(0.5 + 2 * side * ([0, 0.07] - limit) / own.se, 0.15, 0.85)
        assert_allclose(t.sf(side * (own.coef - limit) / own.se, own.tidy()["df"]), 0.05 * share)


@pytest.mark.parametrize("options", [{}, {"external": LENDER}])
def test_a_pooled_fit_is_saved_pickled_and_pooled_from_files(options, tmp_path):
    def reloaded(fit):
        fit.save(tmp_path / "fit.json")
        return klncc.load(tmp_path / "fit.json")

    single = fits("age + nodes + C(grade)", **options)
    pooled = klncc.pool(single)
    for other in (
        reloaded(pooled),
        pickle.loads(pickle.dumps(pooled)),
        klncc.pool(map(reloaded, single)),
    ):
        assert other.summary() == pooled.summary()
        assert_allclose(other.tidy().iloc[:, 1:], pooled.tidy().iloc[:, 1:])
        assert klncc.table(other, trend="grade").equals(klncc.table(pooled, trend="grade"))


def test_pooling_does_not_let_identifiers_into_a_file(tmp_path):
    data = GBSG[:60].assign(family=np.arange(60) // 4)
    with pytest.raises(DataError, match="would identify"):
        klncc.pool(fits("C(family)", [data, data], firth=True)).save(tmp_path / "fit.json")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: fits("age")[0], "at least two"),
        (lambda: fits("age")[:1], "at least two"),
        (lambda: fits("age") + fits("age + er"), r"fits\[4\] differs .* terms"),
        (lambda: fits("age + nodes") + fits("age + nodes", external=LENDER), "lenders"),
        (lambda: fits("age", lam=0.01), "penalised"),
        (lambda: [klncc.pool(fits("age"))] * 2, "pooled already"),
        (
            lambda: fits("scale(age) + nodes", external=klncc.External({"nodes": 0.1})),
            "Write the numbers",
        ),
    ],
)
def test_refusals(given, message):
    with pytest.raises(DataError, match=message):
        klncc.pool(given())


def test_a_level_that_one_imputation_lacks_is_refused():
    tables = [GBSG, GBSG.assign(grade=GBSG.grade.clip(upper=2))]
    with pytest.raises(DataError, match=r"Only some imputations can estimate 'C\(grade\)\[T.3\]'"):
        klncc.pool(fits("C(grade)", tables))


def test_different_studies_are_not_imputations():
    with pytest.warns(DataWarning, match="differ in size"):
        pooled = klncc.pool(fits("age", [GBSG[:300], GBSG[300:]]))
    with pytest.raises(DataError, match="pooled fit has no absolute risk"):
        pooled.predict_risk({"age": 50}, 365)


def test_a_pooled_fit_cannot_lend_to_its_own_people():
    pooled = klncc.pool(fits("age + nodes + size"))
    target = klncc.CoxModel.from_formula("Surv(rfstime, status) ~ age + nodes + size", GBSG[:300])
    with pytest.raises(DataError, match="independent of the target"):
        target.fit(external=pooled)
    assert not pickle.loads(pickle.dumps(pooled))._estimate.seen.studies


def test_fits_with_unlike_errors_or_estimators_are_not_pooled():
    with pytest.raises(DataError, match="Firth"):
        klncc.pool([*fits("age"), *fits("age", firth=True)])
    with pytest.raises(DataError, match="kind of interval"):
        klncc.pool([*fits("age"), *fits("age + cluster(size)")])


def test_a_file_that_has_its_facts_only_in_words_is_pooled_alike(tmp_path):
    fit = model_of(simulate("cohort"), cluster=np.arange(120) // 2).fit(firth=True)
    fit.save(path := tmp_path / "fit.json")
    saved = json.loads(path.read_text())
    facts = [saved["report"].pop(name) for name in ("firth", "robust", "statistics")]
    path.write_text(json.dumps(saved))
    report = klncc.load(path)._estimate.report
    assert facts[:2] == [True, True]
    assert [report.firth, report.robust, report.statistics] == facts
    assert "Log-likelihood" not in str(klncc.pool([fit, klncc.load(path)]).summary())
