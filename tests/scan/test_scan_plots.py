import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.stats import chi2, norm

import klncc
from klncc import plot
from tests.studies import close

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def scan():
    study = klncc.datasets.simulate_cohort(300, coef=[0.2, 0.8, -0.8] + [0] * 30, seed=1)
    markers = study.frame[study.columns[1:]].rename(columns={"x1": "$\\price$"})
    markers = markers.assign(same=1, spared=(study.event == 0) & (np.arange(300) % 4 == 0))
    return klncc.CoxModel(study.X[:, :1], study.time, study.event).scan(markers, per_sd=True)


def points(ax, marker, colour=None):
    lines = [line for line in ax.lines if line.get_marker() == marker]
    return np.vstack([line.get_xydata() for line in lines if colour in (None, line.get_color())])


def test_the_volcano_shows_every_tested_marker(scan):
    ax = plot.volcano(scan, top=3)
    ax.figure.canvas.draw()
    finite = scan[scan.status == "ok"].sort_values("p_value")
    close(points(ax, "o"), np.c_[finite.estimate, -np.log10(finite.p_value)])
    assert len(points(ax, "o", "C3")) == (finite.q_value <= 0.05).sum() > 0
    ((edge, height),) = points(ax, "<")
    assert ax.get_xlim()[0] < edge < finite.estimate.min()
    close(height, -np.log10(scan.p_value["spared"]))
    assert {text.get_text() for text in ax.texts} == {r"\$\price\$", "x2", "spared"}
    assert ax.get_xlabel() == "Log hazard ratio per SD"


def test_the_qq_plot_of_inflated_statistics():
    uniform = (np.arange(200_000) + 0.5) / 200_000
    statistic = 1.25 * chi2.isf(uniform, 1)
    statistic[0] = 5000  # its p-value is too small for a float
    p_value = chi2.sf(statistic, 1)
    table = pd.DataFrame({"estimate": 0, "statistic": statistic, "p_value": p_value, "q_value": 1})
    ax = plot.qq(table)
    assert ax.get_title("left") == "Inflation factor 1.25, over 200,000 markers"
    expected, observed = points(ax, "o").T
    assert len(expected) < 2000
    close(observed[0], -(norm.logsf(5000**0.5) + np.log(2)) / np.log(10))
    close(observed[1:], -np.log10(chi2.sf(1.25 * chi2.isf(10 ** -expected[1:], 1), 1)))


@pytest.mark.parametrize("draw", [plot.volcano, plot.qq])
def test_refusals(draw, scan):
    with pytest.raises(klncc.DataError, match="takes the result of scan"):
        draw(scan.p_value)
    with pytest.raises(klncc.DataError, match="No marker has a p-value"):
        draw(scan.loc[["same"]])
