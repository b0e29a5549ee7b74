"""Several external models in one fit, each with a tuned η."""

from collections.abc import Iterator

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import lender_of, model_of, small_matched, squared_error

REPLICATES = 150
REPEATS = 3
CHOICES = (
    ("right",),
    ("sign-flipped",),
    ("right", "sign-flipped"),
    ("half-strength",),
    ("1.5-strength",),
    ("half-strength", "1.5-strength"),
)
SCALES = {"right": 1.0, "sign-flipped": -1.0, "half-strength": 0.5, "1.5-strength": 1.5}


def run(replicates: int) -> Iterator[str]:
    draws = mc.repeat(_errors, replicates)
    yield mc.table(
        ["external models", "squared error over internal"],
        ([" and ".join(names), mc.mean_ratio(draws[names], draws[()])] for names in CHOICES),
    )


def _errors(seed: int) -> dict[tuple[str, ...], float]:
    study = small_matched(seed)
    model = model_of(study)
    externals: dict[str, klncc.Fit] = {
        name: model_of(lender_of(study, scale, len(SCALES) * seed + k)).fit()
        for k, (name, scale) in enumerate(SCALES.items())
    }
    fits = {
        names: model.fit_cv(external={n: externals[n] for n in names}, repeats=REPEATS).best
        for names in CHOICES
    }
    return {names: squared_error(fit.coef) for names, fit in {(): model.fit(), **fits}.items()}
