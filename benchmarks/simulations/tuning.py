"""How much the η that `fit_cv` chooses depends on the seed."""

from collections.abc import Iterator

import numpy as np

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import lender_of, model_of, small_matched

REPLICATES = 25
SEEDS = 10
SPLITS = {"one split": 1, "the default repeats": "auto"}


def run(replicates: int) -> Iterator[str]:
    draws = mc.repeat(_dependence_on_seed, replicates)
    yield mc.table(
        ["folds", "SD of η/(1+η)", "seeds at the commonest η, %", "largest SD of a coefficient"],
        (
            [name, mc.mean(values[:, 0]), mc.percent(values[:, 1]), mc.mean(values[:, 2], 4)]
            for name, values in draws.items()
        ),
    )


def _dependence_on_seed(seed: int) -> dict[str, list[float]]:
    study = small_matched(seed)
    model, external = model_of(study), model_of(lender_of(study, 1.0, seed)).fit()
    return {
        name: _spread(
            [model.fit_cv(external=external, repeats=repeats, seed=s).best for s in range(SEEDS)]
        )
        for name, repeats in SPLITS.items()
    }


def _spread(fits: list[klncc.Fit]) -> list[float]:
    """η/(1+η) is the external model's share of the response, and is finite for an infinite η."""
    share = np.array([1 - 1 / (1 + fit.eta) for fit in fits])
    commonest = np.unique(share, return_counts=True)[1].max() / len(fits)
    return [share.std(ddof=1), commonest, np.std([f.coef for f in fits], axis=0, ddof=1).max()]
