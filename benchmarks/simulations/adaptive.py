"""The adaptive estimate against tuned KL, over 16 kinds of lender and seven sizes of study."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import (
    DESIGNS,
    LENDER_RATIO,
    TRUTH,
    model_of,
    own_fit,
    redrawn,
    simulate,
    squared_error,
)
from klncc.models import Model

REPLICATES = 200
REPEATS = 3
EXPOSED = 0.1  # the share of ones in a binary column
LOSS = 1.1  # an error this many times a rival's is listed
OWN, KL, ADAPTIVE = range(3)


class Size(NamedTuple):
    columns: int
    events: int
    effort: float  # its share of the replicates
    binary: bool = False

    def __str__(self) -> str:
        return f"{self.columns}{' binary' * self.binary} columns, {self.events:,} events"


STANDARD = Size(8, 100, 1)
SIZES = (
    STANDARD,
    Size(3, 100, 0.4),
    Size(8, 30, 0.4),
    Size(8, 60, 0.3, binary=True),
    Size(8, 1000, 0.15),
    Size(20, 200, 0.12),
    Size(50, 300, 0.04),
)


def run(replicates: int) -> Iterator[str]:
    draws = {
        (design, size): mc.repeat(
            partial(_errors, design, size), max(round(replicates * size.effort), 2)
        )
        for design in DESIGNS
        for size in SIZES
    }
    standard = [draws[design, STANDARD] for design in DESIGNS]
    yield mc.table(
        ["lender", *(f"{d}: {method}" for d in DESIGNS for method in ("tuned KL", "adaptive"))],
        (
            [name, *(_ratio(d[name], method, OWN) for d in standard for method in (KL, ADAPTIVE))]
            for name in standard[0]
        ),
    )
    rows = {str(size): [size] for size in SIZES}
    rows |= {"all": list(SIZES), "all but the binary": [s for s in SIZES if not s.binary]}
    yield mc.table(
        ["gain over tuned KL", *DESIGNS],
        (
            [name, *(_gain([draws[design, size] for size in sizes]) for design in DESIGNS)]
            for name, sizes in rows.items()
        ),
    )
    yield mc.table(
        ["losses", "lender", "over tuned KL", "over the target's own"],
        (
            [f"{design}, {size}", name, *(_ratio(errors, ADAPTIVE, rival) for rival in (KL, OWN))]
            for (design, size), lenders in draws.items()
            for name, errors in lenders.items()
            if errors[:, ADAPTIVE].mean() > LOSS * errors[:, [OWN, KL]].mean(axis=0).min()
        ),
    )


def _ratio(errors: mc.Floats, method: int, rival: int) -> str:
    return mc.mean_ratio(errors[:, method], errors[:, rival])


def _gain(studies: list[mc.Draws]) -> str:
    tables = [np.stack([*lenders.values()], axis=1) for lenders in studies]
    return mc.geometric_mean_ratio([(t[..., KL], t[..., ADAPTIVE]) for t in tables])


def _errors(design: str, size: Size, seed: int) -> dict[str, list[float]]:
    key, width = [seed, DESIGNS.index(design), SIZES.index(size)], size.columns
    rng, zeros = np.random.default_rng(key), np.zeros(width)
    truth = TRUTH if size == STANDARD else rng.normal(0, np.sqrt(1.2 / width), width)
    target = _model(design, size, truth, [*key, 1])
    null = _model(design, size, zeros, [*key, 2])
    # One real fit supplies the sampling error, and its covariance, for every kind of lender.
    large = own_fit(
        _model(design, size._replace(events=LENDER_RATIO * size.events), truth, [*key, 3])
    )
    noise, cov = large.coef - truth, large.cov
    own = {model: own_fit(model).coef for model in (target, null)}

    def errors(model: Model, lent: mc.Floats, smaller: float = 1) -> list[float]:
        external = klncc.External(lent + noise * np.sqrt(smaller), cov * smaller)
        tuned = model.fit_cv(external=external, repeats=REPEATS).best
        found = own[model], tuned.coef, model.fit(external=external).coef
        return [squared_error(coef, zeros if model is null else truth) for coef in found]

    lenders = _lenders(truth, np.sqrt(LENDER_RATIO) * large.se.to_numpy(), rng)
    return {name: errors(target, lent) for name, lent in lenders.items()} | {
        "right, but no larger than the target": errors(target, truth, LENDER_RATIO),
        "no effects in either": errors(null, zeros),
        "no effects in the target": errors(null, truth),
    }


def _lenders(truth: mc.Floats, se: mc.Floats, rng: np.random.Generator) -> dict[str, mc.Floats]:
    """Their true coefficients. `se` is that of a study of the target's size."""
    width, place = len(truth), np.arange(len(truth))

    def drift(sd: float, share: float = 1) -> mc.Floats:
        return np.asarray(rng.normal(0, sd, width) * (rng.random(width) < share))

    return {
        "right": truth,
        "half strength": truth / 2,
        "1.5 times too strong": 1.5 * truth,
        "one sign wrong": np.where(place < 1, -truth, truth),
        "three signs wrong": np.where(place < 3, -truth, truth),
        "every sign wrong": -truth,
        "1.4 times too strong, and 20% drift by SD 0.4": (truth + drift(0.4, 0.2)) / 0.7,
        "40% drift by SD 0.3": truth + drift(0.3, 0.4),
        **{f"all drift by SD {sd}": truth + drift(sd) for sd in (0.05, 0.12, 0.3)},
        "one is off by 2.5 standard errors": truth + 2.5 * se * (place < 1),
        "unrelated": drift(np.sqrt(1.2 / width)),
    }


def _model(design: str, size: Size, coef: mc.Floats, seed: list[Any]) -> Model:
    study = simulate(design, size.events, coef, seed)
    if size.binary:
        X = ((ndtri(EXPOSED) > study.X) - EXPOSED) / np.sqrt(EXPOSED * (1 - EXPOSED))
        study = redrawn(study, X, X @ coef, [*seed, 1])
    return model_of(study)
