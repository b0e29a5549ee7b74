"""With few events for each column, a marker that escapes the penalty still keeps its effect."""

import numpy as np
import pandas as pd
import pytest

import klncc

UNPENALISED = {"lam": 0.08, "penalty_factor": {"x0": 0, "x1": 0}}


def lenders(study):
    known = [name for name in study.columns if name != "x1"]
    reduced = study.source(1500, seed=2)
    source = pd.DataFrame(reduced.X, columns=study.columns)[known]
    dense = pd.Series(np.random.default_rng(0).normal(0, 0.01, len(known)), known)
    return {
        "one column": {"external": klncc.External({"x0": 0.5}), "eta": 4},
        "every other column": {"external": klncc.External({**dense, "x0": 0.5}), "eta": 4},
        "a score": {"external": klncc.External(score=0.5 * study.X[:, 0], covers=known), "eta": 4},
        "l2": {"external": klncc.External({**dense, "x0": 0.5}, method="l2"), "eta": 1},
        "source": {
            "sources": klncc.Sources(
                [klncc.ConditionalLogit(source, reduced.case, reduced.sets)], "pooled"
            ),
            "tau": 0.3,
        },
    }


@pytest.mark.parametrize("lender", ["one column", "every other column", "a score", "l2", "source"])
@pytest.mark.parametrize("columns", [40, 600])
def test_an_unpenalised_column_that_the_lender_lacks_is_adjusted(lender, columns):
    coef = [0.5, 0.5] + [0] * (columns - 2)
    study = klncc.datasets.simulate_matched(150, controls=2, coef=coef, correlation=0, seed=1)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    fit = model.fit(**lenders(study)[lender], **UNPENALISED)
    assert fit.coef["x1"] == pytest.approx(model.fit(**UNPENALISED).coef["x1"], abs=0.06)
    assert """It lacks 'x1': absent="adjust\"""" in " ".join(fit.summary().split())
