import itertools

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import klncc
from klncc import DataError, plot

matplotlib.use("agg")

NAMES = ["$\\notmath$ in US$", "_private", "a very long name " * 9 + "[T.2]"]
STUDY = klncc.datasets.simulate_cohort(400, coef=[0.9, -0.8, 0.7] + [0.0] * 37, seed=3)
X = STUDY.frame[STUDY.columns].set_axis(NAMES + STUDY.columns[3:], axis=1)
MODEL = klncc.CoxModel(X, STUDY.time, STUDY.event)
EXTERNAL = klncc.External(dict(zip(NAMES, [1, -1, 1], strict=True)), cov=0.04 * np.eye(3))
GRID = {"external": EXTERNAL, "eta": [0, 1, np.inf], "lam": [0.1, 0.03, 0.01]}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def named_lines(ax):
    lines = [line for line in ax.lines if line.get_transform() == ax.transData]
    return dict(zip([t.get_text() for t in ax.get_legend().get_texts()], lines, strict=True))


PLOTS = {
    "coef_path": lambda **ax: plot.coef_path(MODEL.fit_path(lam="auto"), **ax),
    "cv_curve": lambda **ax: plot.cv_curve(MODEL.fit_cv(**GRID, repeats=1), **ax),
    "cv_surface": lambda **ax: plot.cv_surface(MODEL.fit_cv(**GRID, repeats=1), **ax),
    "forest": lambda **ax: plot.forest(
        MODEL.fit(external={NAMES[0]: EXTERNAL}, eta={NAMES[0]: 1}), **ax
    ),
    "forests": lambda **ax: plot.forest(dict.fromkeys(NAMES, MODEL.fit()), NAMES, **ax),
    "dose_response": lambda **ax: plot.dose_response(
        dict.fromkeys(NAMES, MODEL.fit()), NAMES[0], **ax
    ),
    "stability": lambda **ax: plot.stability_paths(MODEL.select_stable(pairs=3), **ax),
    "risk": lambda **ax: plot.risk_curves(MODEL.fit(), X[:3].set_axis(NAMES), **ax),
}


@pytest.mark.parametrize("kind", PLOTS)
def test_awkward_names_render_inside_the_figure(kind):
    ax = PLOTS[kind]()
    ax.figure.canvas.draw()
    box = ax.get_tightbbox()
    assert ax.figure.bbox.padded(1).count_contains(box.corners()) == 4
    assert ax.get_position().width > 0.4


@pytest.mark.parametrize("kind", PLOTS)
def test_a_given_ax_is_used(kind):
    ax = matplotlib.figure.Figure().subplots()
    assert PLOTS[kind](ax=ax) is ax
    assert ax.has_data()
    assert not pyplot.get_fignums()


def test_a_path_shows_the_chosen_slice():
    path = MODEL.fit_path(**GRID)
    line = named_lines(plot.coef_path(path, at={"eta": 1}))["_private"]
    assert_allclose(line.get_xdata(), [0.01, 0.03, 0.1])
    assert_allclose(line.get_ydata(), path.coef["_private"][[5, 4, 3]])
    ax = plot.coef_path(path, at={"lam": 0.03}, top=3)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0", "1", "∞"]
    assert len(named_lines(ax)) == 3
    with pytest.raises(DataError, match="also varies in 'eta'"):
        plot.coef_path(path)
    with pytest.raises(DataError, match="no eta=2"):
        plot.coef_path(path, at={"eta": 2})


def test_the_curve_and_the_surface_hold_the_scores():
    cv = MODEL.fit_cv(**GRID, repeats=1)
    scores = cv.scores["score"].to_numpy().reshape(3, 3)[:, ::-1]
    row, column = np.unravel_index(scores.argmin(), (3, 3))
    assert_allclose(plot.cv_curve(cv).lines[0].get_ydata(), scores[row])
    assert_allclose(plot.cv_curve(cv, "eta").lines[0].get_ydata(), scores[:, column])
    ax = plot.cv_surface(cv)
    assert_allclose(ax.images[0].get_array(), scores)
    assert_allclose(ax.lines[0].get_xydata(), [[column, row]])
    with pytest.raises(DataError, match="Too few settings"):
        plot.cv_surface(MODEL.fit_cv(lam=[0.1, 0.01], repeats=1))


def test_the_forest_holds_all_three_estimates(tmp_path):
    fit = MODEL.fit(external=EXTERNAL, eta=1)
    ax = plot.forest(fit, ["_private"], level=0.9)
    limits = [np.log(bars.get_segments()[0][:, 0]) for bars in ax.collections]
    assert_allclose(limits[0], MODEL.fit(firth=True).conf_int(0.9).loc["_private"])
    assert_allclose(limits[1], [-1 - 0.2 * 1.64485363, -1 + 0.2 * 1.64485363])
    assert_allclose(limits[2], fit.conf_int(0.9).loc["_private"])
    fit.save(tmp_path / "fit.json")
    lines = named_lines(plot.forest(klncc.load(tmp_path / "fit.json"), ["_private"]))
    assert_allclose(lines["external"].get_xdata(), np.exp(-1))
    assert_allclose(lines["borrowed"].get_xdata(), np.exp(fit.coef["_private"]))
    assert plot.forest(fit).get_title() == "The 20 largest of 40 coefficients"
    with pytest.raises(DataError, match="Did you mean '_private'"):
        plot.forest(fit, ["private"])


def test_risk_curves_hold_the_risks():
    fit = MODEL.fit(lam=0.05)
    ax = plot.risk_curves(fit, X[:30], [0.5, 0.1])
    assert_allclose([line.get_ydata() for line in ax.lines], fit.predict_risk(X[:30], [0.1, 0.5]))
    assert ax.get_legend() is None


def test_the_wrong_result_is_refused():
    with pytest.raises(DataError, match="result of fit_path"):
        plot.coef_path(MODEL.fit())


def gbsg_fit(terms):
    data = klncc.datasets.load_gbsg()
    return klncc.CoxModel.from_formula(f"Surv(rfstime, status) ~ {terms}", data).fit()


def test_the_forest_prints_what_the_table_does_and_leaves_out_splines():
    fits = {"Crude": gbsg_fit("C(grade)"), "Adjusted": gbsg_fit("ns(age, 3) + C(grade) + hormon")}
    labels = {"grade": "Grade", ("grade", 3): "high"}
    ax = plot.forest(fits, labels=labels)
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    assert names == ["Grade: 1", "Grade: 2", "Grade: high", "hormon"]
    cells = klncc.table(fits, terms=["grade", "hormon"]).iloc[:, -2:].to_numpy().ravel()
    assert {text.get_text() for text in ax.texts} == set(cells) - {""}
    assert plot.forest(fits, ["hormon", "grade"]).get_yticklabels()[0].get_text() == "hormon"
    with pytest.raises(DataError, match="Use dose_response"):
        plot.forest(fits, ["age"])


def test_a_wild_interval_ends_in_arrows():
    ax = plot.forest(gbsg_fit("hormon + I(age / 10000)"))
    assert 0.1 < ax.get_xlim()[0] < 0.5 < 1 < ax.get_xlim()[1] < 10
    arrows = [line for line in ax.lines if line.get_marker() in ("<", ">")]
    assert [line.get_ydata().tolist() for line in arrows] == [[1], [1]]


def test_a_dose_response_holds_the_curves_and_the_cases():
    fit, data = gbsg_fit("ns(age, 2) * meno"), klncc.datasets.load_gbsg()
    ax = plot.dose_response(
        fit, "age", 50, values=[40, 50, 60], by="meno", labels={("meno", 1): "After"}
    )
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["meno = 0", "After"]
    curve = np.exp(fit.curve("age", 50, values=[40, 50, 60], by="meno").loc[1])
    assert_allclose(ax.lines[2].get_ydata(), curve["estimate"])
    band = ax.collections[1].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == 60, 1]), curve.loc[60, ["lower", "upper"]])
    assert len(ax.collections[2].get_segments()) == data.status[data.age.between(40, 60)].sum()


@pytest.mark.parametrize("lam", ["auto", [0.02, 0.03, 0.05], [0, 0.0123, 0.0234, 0.0345, 0.0456]])
def test_tick_labels_do_not_overlap_in_a_small_panel(lam):
    ax = matplotlib.figure.Figure((1.8, 1.8)).subplots()
    plot.coef_path(MODEL.fit_path(lam=lam), ax=ax).figure.draw_without_rendering()
    boxes = [t.get_window_extent() for t in ax.get_xticklabels(which="both") if t.get_text()]
    assert len(boxes) > 1
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
