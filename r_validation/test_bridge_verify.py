from dataclasses import replace

import numpy as np
import pytest

import klncc
from klncc import ConditionalLogit, CoxModel, DataError, External, Sources

pytestmark = pytest.mark.usefixtures("r")

INFERT = klncc.datasets.load_infert().assign(w=lambda d: 0.5 + d["stratum"] % 3)
GBSG = klncc.datasets.load_gbsg().assign(
    w=lambda d: 0.5 + d["pid"] % 3, entry=lambda d: d["rfstime"] // 4 * (d["pid"] % 2)
)
PUBLISHED = External({"spontaneous": 1.2, "induced": 0.4})
PARTIAL = External({"spontaneous": 1.0}, absent="zero")
BREAST = External({"hormon": -0.3, "grade": 0.3, "log(nodes)": 0.45})


def matched(rows=slice(None), sets="stratum", terms="spontaneous + induced", **options):
    formula = f"case ~ {terms} + strata({sets})"
    return ConditionalLogit.from_formula(formula, INFERT[rows], **options)


def cohort(outcome="rfstime", extra="", **options):
    formula = f"Surv({outcome}, status) ~ hormon + grade + log(nodes){extra}"
    return CoxModel.from_formula(formula, GBSG[::2], **options)


def untidy(**options):
    return cohort("entry, rfstime", " + strata(meno) + offset(age / 100)", weights="w", **options)


def with_source(weighting, terms="spontaneous + induced", absent="zero", **options):
    first = INFERT["stratum"] <= 40
    sources = Sources([matched(~first, terms=terms)], weighting, absent)
    return matched(first).fit(sources=sources, **{"tau": 0.4, **options})


NET = {"lam": 0.01, "alpha": 0.5, "tol": 1e-10}
FITS = {
    "matched": lambda: matched().fit(),
    "exact": lambda: matched(sets="pooled.stratum").fit(),
    "efron": lambda: matched(sets="pooled.stratum", ties="efron").fit(),
    "weighted sets": lambda: matched(weights="w").fit(),
    "weighted efron": lambda: matched(sets="pooled.stratum", ties="efron", weights="parity").fit(),
    "one column": lambda: matched(terms="induced").fit(),
    "cohort": lambda: cohort().fit(),
    "clusters": lambda: cohort(cluster="age").fit(),
    "untidy": lambda: untidy().fit(),
    "kl": lambda: matched(weights="w").fit(external=PUBLISHED, eta=1),
    "kl, infinite": lambda: matched().fit(external=PARTIAL, eta=np.inf),
    "kl, two": lambda: matched().fit(external={1: PUBLISHED, 2: PARTIAL}, eta={1: 1, 2: 3}),
    "kl, cohort": lambda: untidy(ties="breslow").fit(external=BREAST, eta=2),
    "tau": lambda: with_source("share"),
    "tau of 1": lambda: with_source("pooled", tau=1),
    "tau and kl": lambda: with_source("pooled", "induced", external=PUBLISHED, eta=1),
    "net": lambda: cohort(ties="breslow").fit(**NET, penalty_factor=[0, 1, 3]),
    "net, untidy": lambda: untidy(ties="breslow").fit(**NET, standardize=False),
    "net and kl": lambda: matched().fit(external=PUBLISHED, eta=1, **NET),
    "net and tau": lambda: with_source("share", "induced", **NET),
    "net, pooled": lambda: with_source("pooled", "induced", **NET),
}


@pytest.mark.parametrize("kind", FITS)
def test_r_agrees(kind):
    table = klncc.r.verify(FITS[kind]())
    assert list(table) == ["quantity", "term", "klncc", "R", "difference"]
    assert (table["difference"].abs() < 1e-6).all(), table


def test_r_gives_the_published_values_whatever_the_fit_holds():
    fit = matched().fit(external=PUBLISHED, eta=1)
    right = fit._estimate
    found = right.found._replace(coef=right.found.coef + 0.25)
    wrong = replace(fit, _estimate=type(right)(right.call, right.setting, found))
    table = klncc.r.verify(wrong)
    np.testing.assert_allclose(table["R"], [1.52044136, 0.83596986], atol=1e-7)
    np.testing.assert_allclose(table["difference"], 0.25, atol=1e-7)


def test_both_find_no_estimate_for_a_matching_variable():
    with pytest.warns(klncc.DataWarning):
        fit = matched(terms="induced + parity").fit()
    table = klncc.r.verify(fit)
    assert table["R"].isna().tolist() == table["klncc"].isna().tolist() == [0, 1, 0, 1, 0]


REFUSED = {
    "Firth": lambda: matched().fit(firth=True),
    "joins tasks": lambda: klncc.MultiTask({"a": matched(), "b": matched()}).fit(lam=0.01)["a"],
    "penalty_groups": lambda: matched().fit(lam=0.01, penalty_groups=[0, 0]),
    'method="kl"': lambda: matched().fit(external=replace(PUBLISHED, method="l2"), eta=1),
    'absent="zero"': lambda: matched().fit(external=replace(PARTIAL, absent="adjust"), eta=1),
    "lacks some columns": lambda: with_source("share", "induced", "adjust"),
    'ties="breslow"': lambda: cohort().fit(external=BREAST, eta=1),
    "exact likelihood": lambda: matched(sets="pooled.stratum").fit(lam=0.01),
    "two or more columns": lambda: matched(terms="induced").fit(lam=0.01),
    "deviation": lambda: matched().fit(sources=Sources([matched()], deviation=1), tau=0, lam=0.01),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_the_rest_is_refused(reason):
    with pytest.raises(DataError, match=f"R cannot express this fit.*{reason}"):
        klncc.r.verify(REFUSED[reason]())


def test_a_vast_expansion_is_refused():
    study = klncc.datasets.simulate_cohort(5000, columns=2, seed=0)
    fit = CoxModel(study.X, study.time, study.event).fit(
        external=External(study.external_coef()), eta=1
    )
    with pytest.raises(DataError, match="part of the data"):
        klncc.r.verify(fit)
