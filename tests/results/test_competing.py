"""Risks that start late, or allow for a competing event."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import klncc
from klncc import DataError, DataWarning
from klncc._inference import incidence
from tests.studies import close

Z = 1.959963984540054


def cohort(people, seed=0):
    rng = np.random.default_rng(seed)
    z, noise, error = rng.normal(size=(3, people))
    x = 0.4 * z + noise
    first, second = rng.exponential(size=(2, people)) / np.exp([0.5 * (x + z) - 2, 0.7 * z - 1])
    ends = np.array([rng.uniform(1, 3, people), first, second])
    cause = ends.argmin(axis=0)
    columns = {"time": ends.min(axis=0), "event": cause == 1, "death": cause == 2}
    return pd.DataFrame(columns | {"z": z, "x": x, "s": x + error, "site": np.arange(people) % 2})


def cox(terms, data, event="event", **options):
    formula = f"Surv(time, {event}) ~ {terms}"
    return klncc.CoxModel.from_formula(formula, data, ties="breslow").fit(**options)


DATA = cohort(900)
FIT, DEATH = cox("z + x", DATA), cox("z", DATA, "death")
NEW = pd.DataFrame({"z": [0.0, 1.5], "x": [1.0, -0.5], "site": [0, 1]}, index=["a", "b"])
RATES = pd.DataFrame({"start": [0, 1], "stop": [1, np.inf], "rate": [0.2, 0.9]})
SAMPLE = klncc.sample_ncc(DATA, time="time", event="event", controls=2, seed=1)
DESIGN = klncc.NestedCaseControl(DATA.drop(columns="x"), SAMPLE, time="time", event="event")


def clogit(sample=SAMPLE, **options):
    return klncc.ConditionalLogit.from_formula("case ~ z + x + strata(set)", sample, **options)


def risk_and_limits(fit, times=(1.0, 2.0), new=NEW, **asked):
    return np.array(
        [fit.predict_risk(new, times, **asked), *fit.risk_interval(new, times, **asked)]
    )


def errors(found):
    """Of the risks, from their limits on the log-log scale."""
    hazard, lower, upper = -np.log1p(-found)
    return np.log(upper / lower) / (2 * Z) * hazard * (1 - found[0])


def by_matrices(steps):
    """Aalen and Johansen's product, from each time's two hazards."""
    state = np.array([1.0, 0, 0])
    for a, b in steps:
        state = state @ expm(np.array([[-a - b, a, b], [0, 0, 0], [0, 0, 0]]))
    return state[1]


def slope(function, at):
    return np.array([function(at + h) - function(at - h) for h in 1e-6 * np.eye(len(at))]) / 2e-6


@pytest.mark.parametrize("start", [None, 0.4])
def test_risk_and_error_against_numerical_derivatives(start):
    """Each count of events has variance 1, and is independent of the coefficients."""
    data, person = DATA[:70], NEW[:1]
    fit, death = cox("z + x", data), cox("z", data, "death")
    rows = data[(data.event | data.death) & data.time.between(start or 0, 1.5)].sort_values("time")
    at_risk = data.time.to_numpy() >= rows.time.to_numpy()[:, None]
    relative, cause = (data[["z", "x"]] - person.iloc[0][["z", "x"]]).to_numpy(), rows.death * 1

    def risk(values):
        totals = at_risk @ np.exp(np.c_[relative @ values[:2], relative[:, 0] * values[2]])
        return by_matrices(np.eye(2)[cause] * values[3:, None] / totals)

    at = np.r_[fit.coef, death.coef, np.ones(len(rows))]
    g = slope(risk, at)
    variance = g[:2] @ fit.cov @ g[:2] + (g[2] * death.se["z"]) ** 2 + g[3:] @ g[3:]
    found = risk_and_limits(fit, 1.5, person, start=start, competing=death)
    close(found[0], risk(at))
    close(errors(found), np.sqrt(variance))


@pytest.mark.parametrize("start", [None, 0.4, 1.2])
def test_rates_discount_each_step_by_the_chance_of_being_alive(start):
    times = np.r_[start or 0, np.sort(DATA.time[DATA.event & DATA.time.between(start or 0, 2)])]
    free = 1 - FIT.predict_risk(NEW, times).to_numpy()
    alive = np.exp(-0.2 * times - 0.7 * (times - 1).clip(0))
    expected = -np.diff(free) @ alive[1:] / (free[:, 0] * alive[0])
    close(FIT.predict_risk(NEW, 2, start=start, competing=RATES[::-1])[2], expected)


def test_rates_of_zero_change_nothing():
    close(risk_and_limits(FIT, competing=RATES.assign(rate=0)), risk_and_limits(FIT))


def test_rates_run_from_the_first_entry_on_the_scale_of_age():
    aged = DATA.assign(entry=50, time=DATA.time + 50)
    fit = klncc.CoxModel.from_formula("Surv(entry, time, event) ~ z + x", aged).fit()
    rates = pd.DataFrame({"start": [0, 50, 51], "stop": [50, 51, 60], "rate": [0.1, 0.2, 0.9]})
    for table in (rates, rates[1:]):
        close(
            risk_and_limits(fit, [51, 52], competing=table), risk_and_limits(FIT, competing=RATES)
        )
    with pytest.warns(DataWarning, match="begin at about time 50, so the risk from 40"):
        assert fit.predict_risk(NEW, 52, start=[40, 51])[52].isna().tolist() == [True, False]


def test_a_start_conditions_on_being_event_free_and_may_differ_by_row():
    free = 1 - FIT.predict_risk(NEW, [0.3, 1.2, 2]).to_numpy()
    expected = 1 - free[:, 2] / free.diagonal()
    new = NEW.assign(now=[0.3, 1.2])
    for start in ("now", [0.3, 1.2], new["now"][::-1]):
        close(FIT.predict_risk(new, 2, start=start)[2], expected)
    found = risk_and_limits(FIT, [1.0, 1.2], new, start="now", competing=DEATH)
    assert np.isnan(found[:, 1, 0]).all()
    assert not found[:, 1, 1].any()


def test_missing_values_and_times_past_either_fit_give_nan():
    new = pd.DataFrame({"z": [0, np.nan, 0, 0], "x": 0, "site": [0, 0, np.nan, 0]})
    death = cox("z + strata(site)", DATA, "death")
    found = risk_and_limits(FIT, 1, new, start=[0, 0, 0, np.nan], competing=death)
    assert np.isnan(found[:, :, 0]).tolist() == [[False, True, True, True]] * 3
    short = cox(
        "z", DATA.assign(time=DATA.time.clip(upper=1), death=DATA.death & (DATA.time < 1)), "death"
    )
    with pytest.warns(DataWarning, match="end at about time 1,"):
        assert FIT.predict_risk(NEW, 2, competing=short).isna().all(axis=None)


def test_a_stratum_with_neither_event_has_no_risk():
    data = DATA.assign(event=DATA.event & (DATA.site == 0), death=DATA.death & (DATA.site == 0))
    fit, death = (cox("z + strata(site)", data, event) for event in ("event", "death"))
    for competing in (death, DEATH, RATES):
        found = risk_and_limits(fit, competing=competing)
        assert found[:, 0].all()
        assert not found[:, 1].any()


@pytest.mark.parametrize("rates", [False, True])
def test_many_steps_are_summed_in_runs_with_little_loss(rates, monkeypatch):
    data = cohort(7000)
    fit = cox("z + x", data)
    asked = {"competing": RATES if rates else cox("z", data, "death"), "start": [0, 0.5]}
    coarse = risk_and_limits(fit, **asked)
    monkeypatch.setattr(incidence, "_MOST_STEPS", np.inf)
    exact = risk_and_limits(fit, **asked)
    assert (coarse != exact).any()
    np.testing.assert_allclose(coarse[0], exact[0], rtol=1e-5)
    np.testing.assert_allclose(errors(coarse), errors(exact), rtol=1e-3)


OTHER = cohort(2000, seed=1)
LENDER, MODEL = cox("z + x", OTHER), klncc.CoxModel.from_formula("Surv(time, event) ~ z + x", DATA)
FITS = {
    "cohort": lambda: FIT,
    "clogit": lambda: clogit(set_time="set_time", at_risk="at_risk").fit(),
    "matched": lambda: DESIGN.model("z + x", "s").fit(),
    "weighted": lambda: DESIGN.model("z + x", "s", method="weighted").fit(),
    "kl": lambda: MODEL.fit(external=LENDER, eta=1),
    "exchangeable": lambda: MODEL.fit(external=LENDER, eta=1, cov_type="exchangeable"),
    "adaptive": lambda: MODEL.fit(external=LENDER, eta="adaptive"),
    "transfer": lambda: MODEL.fit(
        external=klncc.External(LENDER.coef, cov=LENDER.cov, method="mahalanobis"), eta=1
    ),
    "source": lambda: MODEL.fit(
        sources=[klncc.CoxModel.from_formula("Surv(time, event) ~ z + x", OTHER)], tau=0.5
    ),
    "weighted kl": lambda: DESIGN.model("z + x", method="weighted").fit(external=LENDER, eta=1),
}


@pytest.mark.parametrize("kind", FITS)
def test_every_kind_of_fit(kind, tmp_path):
    fit = FITS[kind]()
    # Within one of its 16 segments, a two-phase baseline's error is interpolated.
    tolerance = 0.01 if fit._estimate.two_phase else 1e-8
    plain, from_zero = risk_and_limits(fit), risk_and_limits(fit, start=0)
    close(from_zero[0], plain[0])
    np.testing.assert_allclose(from_zero, plain, rtol=tolerance)

    found = risk_and_limits(fit, start=0.3, competing=DEATH)
    assert ((found[1] < found[0]) & (found[0] < found[2])).all()
    a, b = (each.baseline_hazard().set_index("time")["hazard"].diff() for each in (fit, DEATH))
    steps = pd.concat([a, b], axis=1).sort_index().loc[0.3:2].fillna(0).to_numpy()
    relative = np.exp([each.predict(NEW)["b"] for each in (fit, DEATH)])
    close(found[0, 1, 1], by_matrices(steps * relative))

    for name, each in (("fit", fit), ("death", DEATH)):
        each.save(tmp_path / name, baseline=True)
    saved = [klncc.load(tmp_path / name) for name in ("fit", "death")]
    for ours, theirs in (saved, pickle.loads(pickle.dumps((fit, DEATH)))):
        close(risk_and_limits(ours, start=0.3, competing=theirs), found)

    swapped = risk_and_limits(DEATH, start=0.3, competing=fit)
    assert ((swapped[1] < swapped[0]) & (swapped[0] < swapped[2])).all()
    free = [1 - each.predict_risk(NEW, [1, 2], start=0.3) for each in (fit, DEATH)]
    close(found[0] + swapped[0], 1 - free[0] * free[1])


def test_models_from_arrays_share_their_strata():
    fit, death = (
        klncc.CoxModel(DATA[["z"]].to_numpy(), DATA.time, DATA[event], strata=DATA.site).fit()
        for event in ("event", "death")
    )
    found = risk_and_limits(fit, new=NEW[["z"]].to_numpy(), competing=death, strata=[0, 1])
    fit, death = (cox("z + strata(site)", DATA, event) for event in ("event", "death"))
    close(found, risk_and_limits(fit, competing=death), 1e-6)


@pytest.mark.parametrize(
    ("competing", "message"),
    [
        (lambda: FIT, "counts the event itself"),
        (lambda: cox("z", DATA), "counts the event itself"),
        (lambda: cox("z", DATA.assign(any=DATA.event | DATA.death), "any"), "the event itself"),
        (lambda: cox("z", DATA.assign(time=DATA.time * 12), "death"), "same time scale"),
        (lambda: cox("z", DATA.assign(time=DATA.time / 365), "death"), "same time scale"),
        (lambda: cox("z", DATA.assign(time=DATA.time + 5), "death"), "same time scale"),
        (
            lambda: clogit(SAMPLE[["case", "set", "z", "x"]]).fit(),
            "In the competing fit: .*set_time=",
        ),
        (lambda: cox("s", DATA, "death"), "In the competing fit: .*'s'"),
        (lambda: cox("z", DATA, "death", lam=0.01), "In the competing fit: .*penalised"),
        (lambda: MODEL, "must be a Fit"),
        (lambda: "death", "must be a Fit"),
        (lambda: 0.02, "must be a Fit"),
        (lambda: RATES.drop(columns="stop"), "start, stop and rate"),
        (lambda: RATES[:0], "Each row"),
        (lambda: RATES.assign(rate=-1), "0 or more"),
        (lambda: RATES.assign(rate=np.nan), "rate"),
        (lambda: RATES.assign(stop=[0.9, 5]), "stops at 0.9, and the next starts at 1"),
        (lambda: pd.concat([RATES, RATES]), "one group's at a time"),
        (lambda: RATES[1:], "run from 1 to inf, but the risk is wanted from 0 to 2"),
        (lambda: RATES[:1], "run from 0 to 1"),
        (lambda: RATES.assign(rate=RATES.rate * 1000), "per 100,000"),
    ],
)
def test_what_cannot_be_a_competitor(competing, message):
    with pytest.raises(DataError, match=message):
        FIT.risk_interval(NEW, 2, competing=competing())


@pytest.mark.parametrize("visits", [2, 12, 50])
def test_events_that_share_their_times_by_rounding_do_compete(visits):
    data = OTHER.assign(time=np.ceil(OTHER.time * visits) / visits)
    fit, death = cox("z + x", data), cox("z", data, "death")
    assert (fit.predict_risk(NEW, 2, competing=death) < fit.predict_risk(NEW, 2)).all(axis=None)
    with pytest.raises(DataError, match="counts the event itself"):
        fit.predict_risk(NEW, 2, competing=fit)


@pytest.mark.parametrize("start", ["absent", [1, 2, 3], ["a", "b"], [[0, 1], [0, 1]], {}])
def test_a_bad_start(start):
    with pytest.raises(DataError, match=r"start|absent"):
        FIT.predict_risk(NEW, 2, start=start)


def test_risks_say_what_they_are_and_stay_a_data_frame():
    risk = FIT.predict_risk(NEW, [1, 2], competing=DEATH)
    for each in (
        risk,
        pickle.loads(pickle.dumps(risk)),
        *FIT.risk_interval(NEW, 1, competing=RATES),
    ):
        assert str(each).endswith("\nCompeting events are allowed for.")
        assert each._repr_html_().endswith("allowed for.</p>")
    assert str(FIT.predict_risk(NEW, 1)).endswith("\nCompeting events are ignored.")
    plain = pd.DataFrame(risk.to_numpy(), NEW.index, pd.Index([1.0, 2.0], name="time"))
    pd.testing.assert_frame_equal(risk, plain)
    pd.testing.assert_frame_equal(plain, risk)
    assert risk.to_csv() == plain.to_csv()
    close(pd.read_csv(io.StringIO(risk.to_csv()), index_col=0), plain)
    for use in (lambda d: d[:1], lambda d: d.T, lambda d: 1 - d, lambda d: pd.concat([d, d])):
        assert str(use(risk)) == str(use(plain))


def test_the_plot_draws_these_risks_and_says_so():
    plt.switch_backend("Agg")
    ax = klncc.plot.risk_curves(FIT, NEW, start=0.5, competing=DEATH)
    times = ax.lines[0].get_xdata()
    assert (times[0], ax.get_title()) == (0.5, "Competing events are allowed for.")
    found = risk_and_limits(FIT, times, start=0.5, competing=DEATH)
    close([line.get_ydata() for line in ax.lines], found[0])
    close(ax.collections[1].get_paths()[0].vertices[:, 1].max(), found[2, 1].max())
    penalised = cox("z", DATA, "death", lam=0.01)
    assert not klncc.plot.risk_curves(FIT, NEW, [1, 2], competing=penalised).collections
    assert klncc.plot.risk_curves(FIT, NEW, [1, 2]).get_title() == "Competing events are ignored."
    plt.close("all")
