"""Validating risks in a sample: bias and coverage, beside those of the whole cohort.

Age raises both the event's hazard and that of a competing death, which is twice as common. So some
people die early, are seldom sampled, and have large weights. The truth comes from two million
people whose follow-up is never cut short.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import mannwhitneyu

import klncc
from benchmarks.simulations import montecarlo as mc

REPLICATES = 1000
HORIZON, THRESHOLD = 10, 0.1
MODELS = {"cheap": "cheap", "full": "full"}
OUTCOME = {"time": "time", "event": "event"}
MEASURES = ("AUC", "Brier", "observed/expected", "gain in AUC", "net benefit", "top tenth's risk")


class Design(NamedTuple):
    people: int = 5000
    controls: int = 0  # none for the whole cohort
    case_fraction: float = 1.0
    match: tuple[str, ...] = ()
    subcohort: int = 0
    late_entry: bool = False


DESIGNS = {
    "whole cohort": Design(),
    "1:1": Design(controls=1),
    "1:4": Design(controls=4),
    "1:1 in a cohort of 1,500": Design(1500, controls=1),
    "half the cases, 1:2": Design(controls=2, case_fraction=0.5),
    "1:2 matched on sex, late entry": Design(controls=2, match=("sex",), late_entry=True),
    "case-cohort": Design(subcohort=500),
}


def run(replicates: int) -> Iterator[str]:
    truth = true_values()
    yield mc.table(["truth", *MEASURES], [["", *(f"{value:.3f}" for value in truth)]])
    rows = []
    for name, design in DESIGNS.items():
        draws = mc.repeat(partial(_validate, design), replicates)
        value, lower, upper = np.moveaxis(draws["found"], 2, 0)
        covers = 100 * ((lower <= truth) & (truth <= upper)).mean(axis=0)
        bias = (value.mean(axis=0) - truth) / value.std(axis=0)
        rows.append([name, *(f"{b:+.2f}, {c:.1f}" for b, c in zip(bias, covers, strict=True))])
    yield mc.table(["bias in standard deviations, coverage", *MEASURES], rows)
    draws = mc.repeat(_own_people, replicates // 4)
    rows = [[name, *(mc.mean(column) for column in found.T)] for name, found in draws.items()]
    header = ["AUC as fitted", "in folds", "in new people", "share of limits covering that"]
    header += ["observed/expected as fitted", "in folds", "in new people"]
    yield mc.table(["fits to a 1:2 sample", *header], rows)


def cohort(people: int, rng: np.random.Generator, censored: bool = True) -> pd.DataFrame:
    age, noise = rng.normal(size=(2, people))
    sex, marker = rng.integers(2, size=people), 0.4 * age + np.sqrt(0.84) * noise
    hazards = np.exp([0.9 * age + 0.3 * sex + 0.5 * marker - 5.4, age + 0.3 * sex - 4.4])
    lost = rng.uniform(2, 40, people).clip(max=13) if censored else np.full(people, np.inf)
    ends = np.vstack([rng.exponential(size=(2, people)) / hazards, lost])
    columns = {"id": np.arange(people), "time": ends.min(axis=0), "age": age, "sex": sex}
    columns |= {"event": ends.argmin(axis=0) == 0, "died": ends.argmin(axis=0) == 1}
    columns |= {"marker": marker, "cheap": expit(0.9 * age + 0.3 * sex - 3.1)}
    return pd.DataFrame(columns).assign(full=expit(0.7 * age + 0.3 * sex + 0.5 * marker - 3.2))


def true_values() -> mc.Floats:
    d = cohort(2_000_000, np.random.default_rng(2**32), censored=False)
    y, risk = (d["event"] & (d["time"] <= HORIZON)).to_numpy(), d["full"].to_numpy()
    auc = _auc(risk, y)
    benefit = np.mean((risk >= THRESHOLD) * np.where(y, 1, -THRESHOLD / (1 - THRESHOLD)))
    gain, top = auc - _auc(d["cheap"].to_numpy(), y), y[risk > np.quantile(risk, 0.9)].mean()
    return np.array([auc, np.mean((y - risk) ** 2), y.mean() / risk.mean(), gain, benefit, top])


def sampled(d: pd.DataFrame, design: Design, rng: np.random.Generator, **rule: Any) -> Any:
    """Only those in the sample have the marker, or a risk that uses it."""
    known = d.drop(columns=["full", "marker", *d.filter(regex=r"g\d|own")])
    if design.subcohort:
        known["chosen"] = rng.permutation(len(d)) < design.subcohort
        sample = d[known["chosen"] | d["event"]]
        return klncc.CaseCohort(known, sample, **rule, subcohort="chosen", id="id")
    rule["match"] = list(design.match)
    options = {"controls": design.controls, "case_fraction": design.case_fraction}
    sample = klncc.sample_ncc(d, **rule, **options, seed=int(rng.integers(2**32)))
    return klncc.NestedCaseControl(known, sample, **rule)


def _validate(design: Design, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    d, rule = cohort(design.people, rng), OUTCOME
    if design.late_entry:
        entry = rng.uniform(0, 8, len(d))
        d, rule = d.assign(entry=entry, time=entry + d["time"]), rule | {"entry": "entry"}
    if design.controls or design.subcohort:
        d, rule = sampled(d, design, rng, **rule), {}
    result = klncc.validate(MODELS, d, HORIZON, **rule, competing_event="died")

    def with_limits(row: Any, name: str) -> list[float]:
        return [row[name], *(row.get(f"{name}_{s}", row.get(s)) for s in ("lower", "upper"))]

    full, benefit = result.table.loc["full"], result.net_benefit
    found = [with_limits(full, name) for name in ("auc", "brier", "observed_expected")]
    found.append(with_limits(result.differences.loc["full"], "auc"))
    found.append(with_limits(benefit[benefit["threshold"] == THRESHOLD].iloc[-1], "net_benefit"))
    return {"found": [*found, with_limits(result.calibration.iloc[-1], "observed")]}


def _own_people(seed: int) -> dict[str, list[float]]:
    """Ten markers of pure noise flatter a fit that is judged on its own sample."""
    rng = np.random.default_rng(seed)
    d, new = cohort(1500, rng), cohort(20_000, rng, censored=False)
    d, new = (e.assign(**{f"g{j}": rng.normal(size=len(e)) for j in range(10)}) for e in (d, new))

    def design(d: pd.DataFrame) -> Any:
        return sampled(d, Design(controls=2), np.random.default_rng([seed, 1]), **OUTCOME)

    deaths = klncc.CoxModel.from_formula("Surv(time, died) ~ age + sex", d).fit()
    terms, found = " + ".join(["age", "sex", "marker", *d.filter(regex=r"g\d")]), {}
    for method in ("matched", "weighted"):
        fit = design(d).model(terms, method=method).fit()
        own, risk = (fit.predict_risk(e, HORIZON, competing=deaths)[HORIZON] for e in (d, new))
        models, options = (
            {"own": "own", "fit": fit},
            {"competing_event": "died", "competing": deaths},
        )
        table = klncc.validate(models, design(d.assign(own=own)), HORIZON, **options).table
        y = (new["event"] & (new["time"] <= HORIZON)).to_numpy()
        auc, row = _auc(risk.to_numpy(), y), table.loc["fit"]
        found[method] = [*table["auc"], auc, row["auc_lower"] <= auc <= row["auc_upper"]]
        found[method] += [*table["observed_expected"], y.mean() / risk.mean()]
    return found


def _auc(risk: mc.Floats, y: Any) -> float:
    return float(mannwhitneyu(risk[y], risk[~y]).statistic / y.sum() / (~y).sum())
