"""External models as people have them, and data sets that are coded differently."""

import pickle

import numpy as np
import pandas as pd
import pytest

import klncc
from tests.reference import Data, Model, objective
from tests.studies import close, model_of, only, simulate

DATA = simulate("sets")
COEF = {"x0": 0.3, "x1": -0.2, "x2": 0.02, "x3": 2.0}
WILMS = klncc.datasets.load_wilms()
EARLIER, LATER = (WILMS[WILMS["study"] == study].iloc[:700] for study in (3, 4))


def cox(terms, frame=LATER):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", frame)


def borrowed(model, external):
    return model.fit(external=external, eta=2)


@pytest.mark.parametrize(
    "make",
    [
        lambda r: klncc.External.from_ratios(r),
        lambda r: klncc.External.from_ratios(pd.DataFrame(r, ["OR", "lower", "upper"]).T),
        lambda r: klncc.External.from_ratios(
            {k: v[0] for k, v in r.items()},
            lower=pd.Series({k: v[1] for k, v in reversed(r.items())}),
            upper={k: v[2] for k, v in r.items()},
        ),
    ],
    ids=["tuples", "frame", "by name"],
)
def test_ratios_with_their_intervals(make):
    external = make({"a": (2, 1, 4), "b": (0.5, 0.4, 0.625)})
    close(list(external.coef.values()), np.log([2, 0.5]))
    close(external.cov, np.diag(np.log([2, 1.25]) / 1.959963984540054) ** 2)


def test_ratios_at_another_level_or_alone():
    external = klncc.External.from_ratios({"a": (2, 1, 4)}, level=0.9)
    close(external.cov, [[(np.log(2) / 1.6448536269514722) ** 2]])
    assert klncc.External.from_ratios({"a": 2}).cov is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: klncc.External.from_ratios({"a": -0.3}), "'a'"),
        (lambda: klncc.External.from_ratios({"a": (1, 2, 4)}), "order"),
        (lambda: klncc.External.from_ratios({"a": 2}, lower={"a": 1}), "upper"),
        (lambda: klncc.External.from_ratios(pd.DataFrame([2, 3], ["a", "a"])), "more than once"),
        (lambda: klncc.External(), "coef or score"),
        (lambda: klncc.External([0.1, 0.2]), "name"),
        (lambda: klncc.External({"a": np.nan}), "'a'"),
        (lambda: klncc.External(score=[1, 2]), "covers"),
        (lambda: klncc.External({"a": 1}, method="mahalanobis"), "cov"),
        (lambda: klncc.External({"a": 1, "b": 1}, [[1, 2], [2, 1]]), "definite"),
        (lambda: klncc.External({"a": 1}, absent="drop"), "absent"),
        (lambda: klncc.Sources([]), "sources"),
        (lambda: klncc.Sources([model_of(DATA)], deviation=-1), "deviation"),
        (lambda: borrowed(model_of(DATA), COEF), "External"),
        (lambda: borrowed(cox("age"), klncc.External({"agee": 1})), "agee.*'age'"),
        (lambda: borrowed(model_of(DATA), klncc.External(score=[1], covers="all")), "score"),
        (lambda: model_of(DATA).fit(external=klncc.External(COEF, method="l2")), "fit_cv"),
        (lambda: model_of(DATA).fit(sources=[model_of(DATA)]), "fit_cv"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(klncc.DataError, match=message):
        make()


def test_a_covariance_is_matched_by_name_or_follows_the_coefficients():
    cov = pd.DataFrame(np.diag([0.01, 0.04, 1e-4, 0.3]) + 5e-5, list(COEF), list(COEF))
    order = ["x2", "x0", "x3", "x1"]
    lender = Model(COEF, cov=cov.to_numpy(), method="mahalanobis")
    expected = objective(DATA, externals=[lender], etas=[2]).minimise()
    for given in (cov, cov.loc[order, order].to_numpy()):
        external = klncc.External(pd.Series(COEF)[order], given, method="mahalanobis")
        close(borrowed(model_of(DATA), external).coef, expected)


@pytest.mark.parametrize("absent", ["zero", "adjust"])
def test_a_score_borrows_for_the_columns_that_it_covers(absent):
    score = np.sin(DATA.X["x0"].to_numpy()) - DATA.X["x1"].to_numpy()
    given = {"score": score, "covers": ["x1", "x0"], "absent": absent}
    expected = objective(DATA, externals=[Model(**given)], etas=[2]).minimise()
    close(borrowed(model_of(DATA), klncc.External(**given)).coef, expected)


def test_an_explicit_zero_is_no_effect_and_not_a_lack():
    external = klncc.External({"x0": 0.3, "x1": 0, "x2": 0, "x3": 0}, absent="adjust")
    expected = objective(DATA, externals=[Model({"x0": 0.3})], etas=[2]).minimise()
    close(borrowed(model_of(DATA), external).coef, expected)


def wilms_data(**columns):
    return Data(pd.DataFrame(columns), LATER["rel"], time=LATER["edrel"], ties="efron")


def test_coefficients_outside_the_formula_count_in_the_score():
    coef = {"age": 0.01, "instit": 1.2, "stage4": 0.9, "(Intercept)": -3}
    score = (0.01 * LATER["age"] + 1.2 * LATER["instit"] + 0.9 * (LATER["stage"] == 4)).to_numpy()
    lender = Model(score=score, covers=["age"], absent="adjust")
    data = wilms_data(age=LATER["age"], histol=LATER["histol"])
    fit = borrowed(cox("age + histol"), klncc.External(coef))
    assert objective(data, externals=[lender], etas=[2]).residual(fit.coef) < 1e-9


def test_covers_takes_a_variable_for_all_its_columns():
    model, score = cox("C(stage) + age + I(age^2) + histol"), 0.3 * LATER["stage"]
    fits = [
        borrowed(model, klncc.External(score=score, covers=covers))
        for covers in (["stage", "age"], model.columns[:5], ["C(stage)", "age", "I(age^2)"])
    ]
    close(fits[0].coef, fits[1].coef)
    close(fits[2].coef, fits[1].coef)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("ns(age, df=3) + instit", "ns(age, df=3) + instit"),
        ("scale(age) + instit", "scale(age) + instit"),
        ("relevel(factor(stage), ref=3) + age", "factor(stage) + age"),
        ("factor(stage) + age", "relevel(factor(stage), ref=3) + age"),
        ("factor(stage) * age", "factor(stage) * age"),
    ],
)
def test_a_fit_lends_its_predictions_however_it_was_coded(theirs, ours):
    lender, model = cox(theirs, EARLIER).fit(), cox(f"{ours} + histol")
    covers = [column for column in model.columns if column != "histol"]
    score = klncc.External(score=lender.predict(LATER), covers=covers)
    close(borrowed(model, lender).coef, borrowed(model, score).coef)


def test_a_model_that_shares_no_column_says_that_it_lends_nothing():
    with pytest.warns(klncc.DataWarning, match="Nothing is borrowed"):
        fit = borrowed(cox("age"), klncc.External({"log(age + 1)": 0.3}))
    close(fit.coef, cox("age").fit().coef)


def test_a_fit_whose_reference_level_the_target_lacks():
    lender, frame = cox("factor(stage)", EARLIER).fit(), LATER[LATER["stage"] > 1]
    fit = cox("factor(stage)", frame).fit(external=lender, eta=np.inf)
    close(fit.coef, lender.coef.iloc[1:] - lender.coef.iloc[0])


def test_a_fit_that_did_not_converge_cannot_lend():
    with pytest.warns(klncc.ConvergenceWarning):
        lender = klncc.ConditionalLogit([[1], [0]], [1, 0], [0, 0]).fit()
    with pytest.raises(klncc.DataError, match="converge"):
        borrowed(model_of(DATA), lender)
    with pytest.raises(klncc.DataError, match="converge"):
        lender.as_external(method="l2")


def test_a_source_takes_the_targets_centre_and_reference_level():
    source = EARLIER[EARLIER["stage"] > 1]
    mean, spread = LATER["age"].mean(), LATER["age"].std()

    def by_hand(frame):
        X = pd.DataFrame({k: frame["stage"] == k for k in (2, 3, 4)})
        X["age"] = (frame["age"] - mean) / spread
        return Data(X.astype(float), frame["rel"], time=frame["edrel"], ties="efron")

    terms = "factor(stage) + scale(age)"
    fit = cox(terms).fit(sources=[cox(terms, source)], tau=0.2, lam=0.001)
    problem = objective(by_hand(LATER), sources=[by_hand(source)], tau=0.2, lam=0.001)
    assert problem.residual(fit.coef) < 1e-6


def test_only_bare_arrays_must_have_the_same_width():
    narrow = only(simulate("sets", 1), "x0", "x1")
    assert model_of(DATA).fit(sources=[model_of(narrow)], tau=0).converged
    with pytest.raises(klncc.DataError, match="arrays of 2, 4 columns"):
        model_of(DATA, sparse=True).fit(sources=[model_of(narrow, sparse=True)], tau=0)


def test_the_wilms_marker_survives_adjustment_and_not_zeros():
    earlier, later = (WILMS[WILMS["study"] == study] for study in (3, 4))
    terms = "instit + factor(stage) + age"
    model, source = cox(f"histol + {terms}", later), cox(terms, earlier)
    ratios = [
        np.exp(model.fit(sources=klncc.Sources([source], absent=rule), tau=tau).coef["histol"])
        for rule, tau in [("zero", 1), ("zero", 0), ("adjust", 0)]
    ]
    assert ratios[1] < 0.75 * ratios[0]
    assert ratios[2] == pytest.approx(ratios[0], rel=0.05)


def test_a_lender_keeps_its_own_copy():
    coef, score = dict(COEF), DATA.X["x0"].to_numpy().copy()
    lenders = [klncc.External(coef), klncc.External(score=score, covers="all")]
    before = [borrowed(model_of(DATA), lender).coef for lender in lenders]
    coef["x0"], score[:] = 9, 0
    close([borrowed(model_of(DATA), lender).coef for lender in lenders], before, 0)


@pytest.mark.filterwarnings("ignore::klncc.DataWarning")
@pytest.mark.parametrize("marker", [np.nan, 1], ids=["unmeasured", "constant"])
def test_a_penalised_fit_does_not_lend_a_zero_that_it_never_estimated(marker, tmp_path):
    lender, model = (
        cox("age + histol", EARLIER.assign(histol=marker)).fit(lam=1e-3),
        cox("age + histol"),
    )
    assert lender.coef["histol"] == 0
    lender.save(tmp_path / "fit.json")
    expected = borrowed(model, klncc.External({"age": lender.coef["age"]})).coef
    close(borrowed(model, lender).coef, expected)
    close(borrowed(model, klncc.load(tmp_path / "fit.json")).coef, expected)


def test_a_zero_that_the_lasso_chose_is_lent():
    assert cox("age + histol").fit(lam=10).as_external().coef == {"age": 0, "histol": 0}


YOUNG = EARLIER[EARLIER["age"] < 40]


# LATER's own scaling, written out so that typed-in coefficients can refer to it.
SCALED = f"scale(age, {float(LATER['age'].mean())!r}, {float(LATER['age'].std())!r})"


def rescaled(lender):
    """A fit of scale(age) + instit on YOUNG, as it would be with LATER's scale."""
    unit = np.array([LATER["age"].std() / YOUNG["age"].std(), 1])
    coef = (lender.coef * unit).rename({"scale(age)": SCALED})
    return klncc.External(coef, lender.cov.to_numpy() * np.outer(unit, unit))


def test_a_fit_keeps_its_coding_and_covariance_as_an_external():
    lender, model = cox("scale(age) + instit", YOUNG).fit(), cox("scale(age) + instit + histol")
    written_out = cox(f"{SCALED} + instit + histol")
    expected = written_out.fit(external=rescaled(lender), eta=2, cov_type="exchangeable")
    for given in (lender, lender.as_external(absent="adjust")):
        fit = model.fit(external=given, eta=2, cov_type="exchangeable")
        close(fit.coef, expected.coef)
        close(fit.cov, expected.cov)
    with pytest.raises(klncc.DataError, match=r"scale\(age\).*centres"):
        borrowed(model, lender.as_external(method="mahalanobis"))


@pytest.mark.parametrize("more", ["scale(age):instit", "I(age^2)"])
def test_a_recoded_fit_lacks_the_terms_that_it_never_had(more):
    lender, model = cox("scale(age) + instit", YOUNG).fit(), cox(f"scale(age) + instit + {more}")
    written_out = cox(f"scale(age) + instit + {more}".replace("scale(age)", SCALED))
    close(borrowed(model, lender).coef, borrowed(written_out, rescaled(lender)).coef)


@pytest.mark.parametrize(
    "term", ["poly(age, 2)", "scale(age)", "ns(age, 2)", "bs(age, knots=40)", "center(age):stage"]
)
def test_a_typed_in_coefficient_of_a_learned_basis_is_refused(term):
    with pytest.raises(klncc.DataError, match="centre, scale or knots from this model's data"):
        borrowed(cox(term), klncc.External(cox(term, EARLIER).fit().coef))


@pytest.mark.parametrize(
    "term", ["poly(age, 2, raw=TRUE)", "center(age)", "ns(age, knots=40, Boundary.knots=c(0, 99))"]
)
def test_a_typed_in_coefficient_that_no_data_can_change_is_lent(term):
    lender = cox(term, EARLIER).fit()
    close(borrowed(cox(term), klncc.External(lender.coef)).coef, borrowed(cox(term), lender).coef)


def test_a_level_that_only_a_source_has_does_not_recode_a_fit():
    lender = cox("factor(stage)", EARLIER[EARLIER["stage"] < 4]).fit()
    model = cox("factor(stage)", LATER[LATER["stage"] < 4])
    fits = [
        model.fit(external=external, eta=1, sources=[cox("factor(stage)", EARLIER)], tau=0.5)
        for external in (lender.as_external(method="l2"), klncc.External(lender.coef, method="l2"))
    ]
    close(fits[0].coef, fits[1].coef)


def test_a_recoded_fit_names_the_variable_that_is_missing():
    lender = cox("scale(age) + instit", YOUNG).fit()
    model = cox("scale(age)", LATER.assign(instit=LATER["instit"].where(LATER["age"] > 3)))
    with pytest.raises(klncc.DataError, match="'instit', which is missing"):
        borrowed(model, lender)


def test_checked_coefficients_cannot_be_changed():
    external = klncc.External(COEF)
    for each in (external, pickle.loads(pickle.dumps(external))):
        with pytest.raises(TypeError):
            each.coef["x0"] = np.nan
        assert each.coef == COEF
        assert pd.Series(each.coef).to_dict() == COEF
