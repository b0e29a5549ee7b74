"""The coverage of pooled intervals, with and without a lender, when a marker is partly missing."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import klncc
from benchmarks.simulations import montecarlo as mc
from benchmarks.simulations.designs import AGREEMENT

REPLICATES = 1000
PAIRS, IMPUTATIONS, CYCLES = 150, 10, 5
TRUTH = pd.Series({"marker": 0.5, "risk": 0.5, "noise": 0.0})
COVARIANCE = np.array([[1, 0.4, 0], [0.4, 1, 0], [0, 0, 1]])
CASE, SETS = np.tile([1, 0], PAIRS), np.repeat(np.arange(PAIRS), 2)

Imputer = Callable[[pd.DataFrame, np.random.Generator], list[pd.DataFrame]]


def run(replicates: int) -> Iterator[str]:
    draws = mc.repeat(partial(_experiment, _by_sets, lenders=True), replicates)
    fewer = max(replicates // 4, 2)
    draws |= mc.repeat(partial(_experiment, _recipe, name="the manual's recipe"), fewer)
    draws |= mc.repeat(partial(_experiment, _by_rows, name="sets and outcome ignored"), fewer)
    size = draws.pop("size")
    yield mc.table(
        ["imputation", "lender", "marker: mean", "covered, %", "width", "risk factor: covered, %"],
        (
            [
                *key,
                mc.mean(v[:, 0, 0]),
                mc.percent(v[:, 1, 0]),
                mc.mean(v[:, 2, 0]),
                mc.percent(v[:, 1, 1]),
            ]
            for key, v in draws.items()
        ),
    )
    yield f"A true hypothesis on 2 df is rejected at the 5% level in {mc.percent(size)}%."


def _experiment(
    impute: Imputer, seed: int, lenders: bool = False, name: str = "within sets"
) -> dict[Any, Any]:
    rng = np.random.default_rng(seed)
    completed = impute(_pairs(rng), rng)
    models = [klncc.ConditionalLogit(each[TRUTH.index], CASE, SETS) for each in completed]
    results: dict[Any, Any] = {(name, "none"): _pooled(models)}
    if lenders:
        for kind, scale in AGREEMENT.items():
            coef = scale * TRUTH + rng.normal(0, 0.05, len(TRUTH))
            results[name, kind] = _pooled(models, external=klncc.External(coef), eta=1)
        small, large = (
            klncc.pool(
                klncc.ConditionalLogit(d[columns], CASE, SETS, offset=TRUTH.marker * d.marker).fit()
                for d in completed
            )
            for columns in (["risk"], TRUTH.index)
        )
        results["size"] = klncc.anova(small, large)["p_value"].item() < 0.05
    return results


def _pooled(models: list[klncc.ConditionalLogit], **options: Any) -> list[Any]:
    fit = klncc.pool(model.fit(**options) for model in models)
    lower, upper = fit.conf_int().to_numpy().T
    return [fit.coef, (lower <= TRUTH) & (upper >= TRUTH), upper - lower]


def _pairs(rng: np.random.Generator) -> pd.DataFrame:
    """Normal covariates that differ by Σβ between cases and controls follow the model exactly."""
    shared = rng.multivariate_normal(np.zeros(3), COVARIANCE, PAIRS)[SETS]
    own = rng.multivariate_normal(np.zeros(3), COVARIANCE, 2 * PAIRS)
    data = pd.DataFrame(shared + own + np.outer(CASE, COVARIANCE @ TRUTH), columns=TRUTH.index)
    lost = rng.random(2 * PAIRS) < expit(-0.8 + 0.5 * data.risk - 0.5 * CASE)
    return data.assign(marker=data.marker.mask(lost), case=CASE, set=SETS)


def _by_sets(data: pd.DataFrame, rng: np.random.Generator) -> list[pd.DataFrame]:
    wide = data[TRUTH.index].to_numpy().reshape(PAIRS, -1)
    return [data.assign(marker=_chained(wide, rng)[:, ::3].ravel()) for _ in range(IMPUTATIONS)]


def _by_rows(data: pd.DataFrame, rng: np.random.Generator) -> list[pd.DataFrame]:
    long = data[TRUTH.index].to_numpy()
    return [data.assign(marker=_chained(long, rng)[:, 0]) for _ in range(IMPUTATIONS)]


def _chained(values: mc.Floats, rng: np.random.Generator) -> mc.Floats:
    """Chained normal regressions, each with its parameters drawn from their posterior."""
    missing = np.isnan(values)
    filled = np.where(missing, np.nanmean(values, axis=0), values)
    for j in np.tile(np.flatnonzero(missing.any(axis=0)), CYCLES):
        x, seen = np.c_[np.ones(len(filled)), np.delete(filled, j, axis=1)], ~missing[:, j]
        inverse = np.linalg.inv(x[seen].T @ x[seen])
        coef = inverse @ x[seen].T @ filled[seen, j]
        squares = ((filled[seen, j] - x[seen] @ coef) ** 2).sum()
        sigma = np.sqrt(squares / rng.chisquare(seen.sum() - len(coef)))
        coef += sigma * np.linalg.cholesky(inverse) @ rng.normal(size=len(coef))
        filled[~seen, j] = rng.normal(x[~seen] @ coef, sigma)
    return filled


def _recipe(data: pd.DataFrame, rng: np.random.Generator) -> list[pd.DataFrame]:
    seeds = rng.integers(2**31, size=IMPUTATIONS).tolist()
    return [_manuals_function()(data, list(TRUTH.index), seed) for seed in seeds]


@cache
def _manuals_function() -> Any:
    """It is read from the page, so that the code that is simulated is the code that is shown."""
    page = (Path(__file__).parents[2] / "docs" / "imputation.md").read_text(encoding="utf-8")
    namespace: dict[str, Any] = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], namespace)
    return namespace["impute"]
