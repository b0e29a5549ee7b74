import pytest

import klncc

NAME = "<img src=x>&$"
STUDY = klncc.datasets.simulate_matched(150, coef=[1.0, -0.5, 0, 0], seed=2)
X = STUDY.frame[STUDY.columns].rename(columns={"x0": NAME})
MODEL = klncc.ConditionalLogit(X, STUDY.case, STUDY.sets)
FLIPPED = klncc.External({NAME: -1.0})
LENDER = {"external": {NAME: klncc.External({"x1": -0.5})}, "eta": {NAME: [0, 1]}}
RESULTS = {
    "Fit": lambda: MODEL.fit(external={NAME: FLIPPED}, eta={NAME: 1}),
    "Path": lambda: MODEL.fit_path(**LENDER),
    "CrossValidation": lambda: MODEL.fit_cv(**LENDER, repeats=1),
    "ExternalCheck": lambda: MODEL.check_external(FLIPPED),
    "Stability": lambda: MODEL.select_stable(pairs=3),
    "MultiTaskFit": lambda: klncc.MultiTask({NAME: MODEL}).fit(lam=0.01),
    "Validation": lambda: klncc.validate(
        {NAME: "risk"}, klncc.datasets.load_wilms().assign(risk=0.1), 900, time="edrel", event="rel"
    ),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_names_are_escaped(kind):
    result = RESULTS[kind]()
    for html in (result._repr_html_(), result.summary()._repr_html_()):
        assert "&lt;img src=x&gt;&amp;$" in html
        assert "<img" not in html


def test_no_result_is_left_out():
    assert {name for name in klncc.__all__ if hasattr(getattr(klncc, name), "_repr_html_")} == {
        *RESULTS
    }
