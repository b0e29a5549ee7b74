"""The data that every tool is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import klncc
from benchmarks.optimality import largest_lambda
from benchmarks.tools.protocol import Arrays
from klncc import datasets

ROOT = Path(__file__).parent.parent
PATH_LENGTH = 100
EFFECTS = 20


@dataclass(frozen=True)
class Workload:
    """A study, with its λ and η values. With `active`, the path ends at that many columns.

    With `share`, the one λ is that share of the largest.
    """

    study: Callable[[], Arrays]
    eta: tuple[float, ...] = (0.0,)
    active: int | None = None
    share: float | None = None
    alpha: float = 1.0

    def arrays(self) -> Arrays:
        data = self.study()
        # Only some tools standardise. With variance 1 already, all of them solve one problem.
        X, scale = _standardised(data["X"])
        data |= {"X": X, "external": data["external"] * scale, "alpha": self.alpha}
        wide = data["X"].shape[1] >= data["event"].sum()
        lam = (
            largest_lambda(data) / self.alpha * np.geomspace(1, 0.05 if wide else 1e-3, PATH_LENGTH)
        )
        if self.share is not None:
            lam = lam[:1] * self.share
        if self.active is not None:
            lam = np.geomspace(lam[0], _lambda_with_active(data, lam, self.active), PATH_LENGTH)
        return data | {"lam": lam, "eta": np.array(self.eta)}


def matched(sets: int, columns: int, **options: Any) -> Workload:
    """Sets of 1:4, unless the options, which are `simulate_matched`'s, say otherwise."""
    return Workload(partial(_matched, sets, **_settings(columns, options)))


def cohort(rows: int, columns: int, **options: Any) -> Workload:
    """A cohort, half of it censored, unless the options of `simulate_cohort` say otherwise."""
    return Workload(partial(_cohort, rows, **_settings(columns, options)))


def sparse_study(
    rows: int, columns: int, density: float, set_size: int = 0, seed: int = 1
) -> Workload:
    """Independent columns of zeros and ones, in sets with one case, or else in a cohort."""
    return Workload(partial(_sparse_study, rows, columns, density, set_size, seed))


def with_markers(workload: Workload, count: int, missing: float = 0.0) -> Workload:
    """Adds standard normal markers with no effect. A share of their values is `missing`."""
    return Workload(partial(_with_markers, workload.study, count, missing))


def expression() -> Workload:
    """Gene expression and survival in lymphoma: `chop`, which `make benchmark-peers` fetches."""
    return Workload(_expression)


def infert() -> Workload:
    return Workload(_infert)


def _standardised(X: Any) -> tuple[Any, np.ndarray]:
    if not sparse.issparse(X):
        return X / X.std(axis=0), X.std(axis=0)
    scale = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
    values = X.data / np.repeat(scale, np.diff(X.indptr))
    return sparse.csc_array((values, X.indices, X.indptr), X.shape), scale


def _settings(columns: int, options: dict[str, Any]) -> dict[str, Any]:
    return {"columns": columns, "effects": min(columns, EFFECTS), "seed": 1} | options


def _matched(sets: int, **options: Any) -> Arrays:
    study = datasets.simulate_matched(sets, **options)
    return {"X": study.X, "event": study.case, "strata": study.sets, "external": _external(study)}


def _cohort(rows: int, **options: Any) -> Arrays:
    study = datasets.simulate_cohort(rows, **options)
    # Tools differ on whether nearly equal times are tied. Ranks leave no doubt.
    entry = np.zeros(rows) if study.entry is None else study.entry
    entry, time = np.unique(np.append(entry, study.time), return_inverse=True)[1].reshape(2, rows)
    strata = np.zeros(rows, dtype=np.int64) if study.strata is None else study.strata
    data = {"X": study.X, "event": study.event, "time": time, "strata": strata}
    return data | {"external": _external(study)} | ({} if study.entry is None else {"entry": entry})


def _sparse_study(rows: int, columns: int, density: float, set_size: int, seed: int) -> Arrays:
    rng = np.random.default_rng(seed)
    X = sparse.csc_array(sparse.random(rows, columns, density, "csc", None, rng, np.ones))
    coef = np.zeros(columns)
    coef[: 2 * EFFECTS] = rng.choice([-1, 1], min(columns, 2 * EFFECTS))
    time = rng.exponential(np.exp(-(X @ coef)))
    if set_size:
        sets = np.arange(rows) // set_size
        event = time == time.reshape(-1, set_size).min(axis=1)[sets]
        return {"X": X, "event": event.astype(np.int64), "strata": sets, "external": coef}
    end = rng.exponential(size=rows)
    return _one_stratum(X, np.minimum(time, end), time < end)


def _expression() -> Arrays:
    table = np.load(ROOT / "build/peers/chop.npy")
    return _one_stratum(np.ascontiguousarray(table[:, 2:]), table[:, 0], table[:, 1])


def _one_stratum(X: Any, time: np.ndarray, event: np.ndarray) -> Arrays:
    return {
        "X": X,
        "time": np.unique(time, return_inverse=True)[1] + 1,
        "event": event.astype(np.int64),
        "strata": np.zeros(len(time), dtype=np.int64),
        "external": np.zeros(X.shape[1]),
    }


def _with_markers(study: Callable[[], Arrays], count: int, missing: float) -> Arrays:
    data, rng = study(), np.random.default_rng(2)
    markers = rng.normal(size=(len(data["event"]), count))
    markers[rng.random(markers.shape) < missing] = np.nan
    return data | {"markers": markers}


def _external(study: datasets.Cohort | datasets.MatchedStudy) -> np.ndarray:
    return study.external_coef(0.8, noise=0.05, seed=1).to_numpy() * (study.coef != 0)


def _infert() -> Arrays:
    frame = datasets.load_infert()
    return {
        "X": frame[["spontaneous", "induced"]].to_numpy(float),
        "event": frame["case"].to_numpy(),
        "strata": frame["stratum"].to_numpy() - 1,
        "external": np.array([1.2, 0.4]),
    }


def _lambda_with_active(data: Arrays, lam: np.ndarray, active: int) -> float:
    model = klncc.ConditionalLogit(data["X"], data["event"], data["strata"])
    counts = np.count_nonzero(model.fit_path(lam=lam).coef, axis=1)
    return float(np.interp(active, np.maximum.accumulate(counts), lam[: len(counts)]))
