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
