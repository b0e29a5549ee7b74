"""A lender that has seen the target's rows is refused wherever it would be judged on them."""

import pickle

import numpy as np
import pandas as pd
import pytest

import klncc
from klncc._design.overlap import share_people
from klncc.datasets import simulate_matched

VERBS = {
    "fit_cv": lambda model, lender: model.fit_cv(external=lender),
    "compare": lambda model, lender: model.compare(external=lender),
    "select_stable": lambda model, lender: model.select_stable(external=lender, eta=1),
    "check_external": lambda model, lender: model.check_external(lender),
}


@pytest.mark.parametrize("verb", VERBS)
def test_a_fit_of_the_same_model_is_refused(design, verb):
    frame, build, _ = design
    model = build(frame)
    with pytest.raises(klncc.DataError, match=f"{verb} needs .* the target's own rows"):
        VERBS[verb](model, model.fit())


def test_the_same_rows_are_recognised_in_any_wrapping():
    study, other = (simulate_matched(60, columns=3, seed=seed) for seed in (1, 2))
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    elsewhere = klncc.ConditionalLogit(other.X, other.case, other.sets)
    reduced = klncc.ConditionalLogit.from_formula("case ~ x2 + x1 + strata(set)", study.frame)
    for lender in (
        reduced.fit(),
        pickle.loads(pickle.dumps(model.fit(lam=0.01))),
        model.fit().as_external(method="l2"),
        elsewhere.fit(sources=[model], tau=0.5),
        elsewhere.fit(external=model.fit(), eta=1),
    ):
        with pytest.raises(klncc.DataError, match="'own' comes from the target's own rows"):
            model.fit_cv(external={"other": elsewhere.fit(), "own": lender})
    with pytest.raises(klncc.DataError, match="source 2 comes from the target's own rows"):
        model.fit_cv(sources=[elsewhere, reduced])
    with pytest.raises(klncc.DataError, match="among its own sources"):
        model.fit(sources=[model], tau=0.5)
    for unused in ({"sources": [model], "tau": 1}, {"external": model.fit(), "eta": 0}):
        assert model.fit_cv(external=elsewhere.fit(**unused), repeats=1).best.converged


def test_another_study_with_the_same_layout_may_lend():
    case, sets = np.tile([1, 0], 50), np.repeat(np.arange(50), 2)
    first, second = np.random.default_rng(0).normal(size=(2, 100, 2))
    second[:, 0] = first[:, 0] = np.arange(100) % 5
    target, lender = (klncc.ConditionalLogit(x, case, sets) for x in (first, second))
    assert target.fit_cv(external=lender.fit(), sources=[lender], repeats=1).best.converged


WILMS = klncc.datasets.load_wilms()


def cox(frame, terms="age + stage"):
    return klncc.CoxModel.from_formula(f"Surv(edrel, rel) ~ {terms}", frame)


def arrays(frame, columns=("age", "stage")):
    frame = frame.sample(frac=1, random_state=len(frame)).reset_index(drop=True)
    return klncc.CoxModel(frame[list(columns)], frame.edrel, frame.rel)


def nested(cohort, terms="age + stage", columns=None):
    sample = klncc.sample_ncc(cohort, time="edrel", event="rel", controls=1, seed=1)
    sample = sample if columns is None else sample[["case", "set", *columns]]
    return klncc.ConditionalLogit.from_formula(f"case ~ {terms} + strata(set)", sample)


def split(cohort, terms, width=60):
    rows = cohort.loc[cohort.index.repeat(np.ceil(cohort.edrel / width).astype(int))]
    start = rows.groupby(level=0).cumcount() * width
    stop = np.minimum(start + width, rows.edrel)
    rows = rows.assign(start=start, stop=stop, rel=rows.rel * (stop == rows.edrel))
    rows = rows.assign(now=rows.age + start / 30.4).reset_index(drop=True)
    return klncc.CoxModel.from_formula(f"Surv(start, stop, rel) ~ {terms}", rows)


SOME = WILMS.sample(500, random_state=0).reset_index(drop=True)
RICH = WILMS.assign(z=np.random.default_rng(0).normal(size=len(WILMS)))
SHARING = {
    "sorted": lambda: (cox(WILMS.sort_values("age")), cox(WILMS)),
    "shuffled arrays": lambda: (arrays(WILMS), cox(WILMS)),
    "a subset": lambda: (arrays(WILMS.iloc[::20]), cox(WILMS)),
    "a superset": lambda: (arrays(WILMS), cox(WILMS[WILMS.study == 3])),
    "a tenth in common": lambda: (arrays(RICH[:2000], "z"), cox(RICH[1800:], "z")),
    "other knots": lambda: (cox(WILMS[::3], "ns(age, 3)"), cox(WILMS, "ns(age, 3)")),
    "another endpoint": lambda: (cox(RICH.assign(edrel=RICH.seqno), "z"), cox(RICH, "z")),
    "a nested sample": lambda: (nested(WILMS, "histol"), cox(WILMS, "histol")),
    "a sample's covariates": lambda: (nested(RICH, "z", ["z"]), cox(RICH, "z")),
    "codes as text": lambda: (cox(SOME.assign(stage=SOME.stage.map("s{}".format))), cox(WILMS)),
    "codes from 0": lambda: (cox(SOME.assign(stage=SOME.stage - 1)), cox(WILMS)),
    "centred": lambda: (arrays(SOME.assign(age=SOME.age - SOME.age.mean())), cox(WILMS)),
    "rounded": lambda: (nested(RICH.round(3), "z + age"), cox(RICH, "z + age")),
    "an empty column": lambda: (cox(SOME.assign(age=np.nan), "stage"), cox(WILMS)),
    "split follow-up": lambda: (split(SOME, "age + stage"), cox(WILMS)),
    "the sample's cohort": lambda: (cox(RICH, "z"), nested(RICH, "z")),
}


@pytest.mark.parametrize("case", SHARING)
def test_shared_people_are_recognised(case):
    target, lender = SHARING[case]()
    assert share_people(target, lender)
    if case not in ("codes as text", "an empty column"):  # their coefficients cannot be lent
        with pytest.raises(klncc.DataError, match="shares its people"):
            target.check_external(lender.fit())


def test_discrete_matched_sets_are_recognised_in_part_and_in_another_order():
    infert, formula = klncc.datasets.load_infert(), "case ~ spontaneous + induced + strata(stratum)"
    lender = klncc.ConditionalLogit.from_formula(formula, infert).fit()
    for rows in (infert[infert.stratum < 40], infert[::-1].reset_index(drop=True)):
        with pytest.raises(klncc.DataError, match="shares its people"):
            klncc.ConditionalLogit.from_formula(formula, rows).check_external(lender)


@pytest.mark.parametrize("terms", ["histol", "stage + histol", "age", "age + stage + instit"])
@pytest.mark.parametrize("years", [False, True])
def test_other_people_raise_no_alarm_on_discrete_data(terms, years):
    cohort = WILMS.assign(edrel=np.ceil(WILMS.edrel / 365)) if years else WILMS
    rng = np.random.default_rng(0)
    for share in (0.1, 0.5, 0.5, 0.9):
        lent = rng.random(len(cohort)) < share
        ours, theirs = (cohort[rows].reset_index(drop=True) for rows in (~lent, lent))
        for target in (cox(ours, terms), nested(ours, terms)):
            assert target.check_external(cox(theirs, terms).fit()).slope_se > 0


def counted(cohort):
    cells = cohort.assign(edrel=cohort.edrel // 2000, age=cohort.age // 60)
    table = cells.groupby(["edrel", "rel", "age", "stage"]).size().reset_index(name="n")
    return klncc.CoxModel.from_formula("Surv(edrel, rel) ~ age + stage", table, weights="n")


OTHERS = {
    "ranks": lambda d: cox(d.assign(z=d.z.rank()), "z + histol"),
    "ranks with gaps": lambda d: cox(d.assign(z=d.z.rank(), w=d.z**2)[100:], "z + w + histol"),
    "current age": lambda d: split(d[:150], "now + stage"),
    "tables of counts": counted,
}


@pytest.mark.parametrize("case", OTHERS)
def test_values_that_any_two_studies_share_raise_no_alarm(case):
    for seed in range(5):
        rows = RICH.sample(frac=1, random_state=seed)
        target, lender = (OTHERS[case](rows[k::2].reset_index(drop=True)) for k in (0, 1))
        assert target.check_external(lender.fit()).slope_se > 0


@pytest.mark.parametrize("unused", [lambda n: [[1]] * n, lambda n: pd.Categorical([None] * n)])
def test_a_column_that_the_target_does_not_use_may_be_unreadable(unused):
    ours, theirs = WILMS[::2], WILMS[1::2]
    target = cox(ours.assign(stage=unused(len(ours))), "age")
    assert not share_people(target, cox(theirs))
