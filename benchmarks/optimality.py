"""Each tool's distance from the optimum, recomputed in NumPy from its coefficients alone."""

import numpy as np

from benchmarks.tools.protocol import Arrays


def residual(data: Arrays, result: Arrays) -> float:
    """The worst `kkt` over a result's points: the violation over the largest gradient at zero.

    The workloads' columns have variance 1, so the σ scale is the scale of the coefficients.
    """
    if "kept" in result:
        per_row = {"X", "event", "strata", "time", "entry"} & data.keys()
        data = data | {name: data[name][result["kept"] > 0] for name in per_row}
    coef = result["coef"].reshape(-1, data["X"].shape[1])
    lam, eta = (
        np.broadcast_to(result.get(name, 0.0), len(coef))[:, None] for name in ("lam", "eta")
    )
    pull = eta / (1 + eta) * scores(data, data["external"][None])
    gradient, at_zero = scores(data, coef) - pull, scores(data, np.zeros_like(coef[:1])) - pull
    alpha = data.get("alpha", 1.0)
    gradient, lam = gradient + lam * (1 - alpha) * coef, lam * alpha
    violation = np.where(coef == 0, abs(gradient) - lam, abs(gradient + lam * np.sign(coef)))
    return float(np.max(violation.clip(0).max(axis=1) / abs(at_zero).max(axis=1)))


def largest_lambda(data: Arrays) -> float:
    return float(abs(scores(data, np.zeros((1, data["X"].shape[1])))).max())


def scores(data: Arrays, coef: np.ndarray) -> np.ndarray:
    """The gradient of −ℓ/N at each row of `coef`."""
    risk = np.exp(data["X"] @ coef.T)
    expected = expected_events(data, risk) if "time" in data else expected_cases(data, risk)
    return (data["X"].T @ (expected - data["event"][:, None])).T / len(risk)


def expected_cases(data: Arrays, risk: np.ndarray) -> np.ndarray:
    """Under the exact likelihood, taking together the sets of each shape."""
    sets, expected = data["strata"], np.empty_like(risk)
    order = np.argsort(sets, kind="stable")
    sizes = np.bincount(sets)[sets[order]]
    cases = np.bincount(sets, data["event"]).astype(int)[sets[order]]
    for size, count in set(zip(sizes, cases, strict=True)):
        rows = order[(sizes == size) & (cases == count)].reshape(-1, size).T
        members = risk[rows]
        others = [symmetric_polynomial(np.delete(members, i, 0), count - 1) for i in range(size)]
        expected[rows] = members * others / symmetric_polynomial(members, count)
    return expected


def symmetric_polynomial(values: np.ndarray, degree: int) -> np.ndarray:
    terms = np.zeros((degree + 1, *values.shape[1:]))
    terms[0] = 1
    for value in values:
        terms[1:] += value * terms[:-1]
    return terms[degree]


def expected_events(data: Arrays, risk: np.ndarray) -> np.ndarray:
    entry, expected = data.get("entry", np.zeros(len(risk))), np.empty_like(risk)
    for stratum in np.unique(data["strata"]):
        rows = np.flatnonzero(data["strata"] == stratum)
        follow_up = entry[rows].astype(int), data["time"][rows].astype(int), data["event"][rows] > 0
        expected[rows] = np.transpose([efron(*follow_up, point) for point in risk[rows].T])
    return expected


def efron(entry: np.ndarray, time: np.ndarray, event: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Expected events in one stratum, whose times are small whole numbers."""

    def by_time(times: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(times, values, minlength=time.max() + 1)

    at_risk = np.cumsum((by_time(time, risk) - by_time(entry, risk))[::-1])[::-1]
    deaths = np.sort(time[event])
    fraction = (np.arange(len(deaths)) - np.searchsorted(deaths, deaths)) / by_time(deaths)[deaths]
    step = 1 / (at_risk[deaths] - fraction * by_time(time, risk * event)[deaths])
    hazard = np.cumsum(by_time(deaths, step))
    return risk * (hazard[time] - hazard[entry] - event * by_time(deaths, fraction * step)[time])
