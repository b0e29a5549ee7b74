"""A paper's tests, tables, figures and pooled fits, from models that borrow from their cohort."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import klncc
from klncc import DataError, plot
from tests.parent.samples import SAMPLE, nested

matplotlib.use("agg")

DESIGN = nested()
pytestmark = pytest.mark.parametrize("method", ["matched", "weighted"])


def test_a_cheap_column_can_be_scaled_and_cut_among_the_controls(method):
    people = SAMPLE.groupby("seqno").agg({"case": "max", "age": "first"})
    controls = (SAMPLE if method == "matched" else people).query("case == 0")["age"]
    plain, scaled = (
        DESIGN.model(f"{term} + C(histol)", method=method).fit()
        for term in ("age", "scale(age, among=case == 0)")
    )
    assert_allclose(scaled.coef, plain.coef * [controls.std(), 1], rtol=1e-5)
    assert_allclose(scaled.se, plain.se * [controls.std(), 1], rtol=1e-4)
    table = klncc.table(DESIGN.model("quantiles(age, 2, among=case == 0)", method=method).fit())
    assert table["Level"][1] == f"Q1 (up to {controls.median():.3g})"


def test_there_is_no_likelihood_to_subtract(method):
    small, large = (DESIGN.model(t, method=method).fit() for t in ("age", "age + C(histol)"))
    assert np.isnan(large.loglik)
    with pytest.raises(DataError, match="has no likelihood"):
        klncc.anova(small, large, test="lr")
    z = large.coef.iloc[1] / large.se.iloc[1]
    assert klncc.anova(small, large)["statistic"].item() == pytest.approx(z**2)


def test_a_pooled_summary_has_no_plain_fit_on_other_scales(method):
    completed = [nested(sample=SAMPLE.eval(f"marker = {k} * histol")) for k in (1, 2)]
    same, recoded = (
        klncc.pool(design.model(term, method=method).fit() for design in completed).summary()
        for term in ("age + marker", "age + scale(marker)")
    )
    assert "gain" in same
    assert "gain" not in recoded


def test_a_forest_says_what_each_estimate_borrows(method):
    fit = DESIGN.model("age + C(histol)", method=method).fit(external=klncc.External({"age": 0.1}))
    legend = plot.forest(fit, labels={"borrowed": "both"}).get_legend()
    pyplot.close()
    names = ["sample alone", "with its cohort", "external", "both"]
    assert [text.get_text() for text in legend.get_texts()] == names
