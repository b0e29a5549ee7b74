"""Simulated cohorts with a costly marker, and the samples that are drawn from them.

z1 is normal and z2 binary. The marker x correlates 0.4 with z1, and its surrogate s 0.8 with x.
Every log hazard ratio is 0.5 unless a scenario says otherwise. Follow-up ends by time 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import klncc

FOLLOW_UP = {"time": "time", "event": "event", "entry": "entry"}


@dataclass(frozen=True)
class Scenario:
    people: int = 5000
    rate: float = 0.028  # the baseline hazard
    controls: int = 1
    case_fraction: float = 1.0
    strong: bool = False  # the marker's coefficient is 1, and it depends on z1 squared
    strata: int = 1  # they confound, and are matched on
    late_entry: bool = False
    caliper: bool = False  # on a confounder with a quadratic effect
    batches: bool = False  # each set shares an assay error
    # Markers are lost "by chance", "with high z1", or "unrecorded" along with their rows.
    missing: str = ""
    gaps: bool = False  # the surrogate is missing wherever z1 is above 0.5
    tied: bool = False  # times are rounded, and tied cases share a set
    split: bool = False  # each person has up to three rows
    clusters: bool = False  # each stratum has its own coefficients
    subcohort: int = 0  # its size, in a case-cohort sample
    second: bool = False  # the analysis is of a competing endpoint, whose cases are all measured
    eventless: float = 0.0  # the share of the cohort in a stratum where nobody has an event
    noise: int = 0  # further markers with no effect

    @property
    def truth(self) -> list[float]:
        return [0.5, 0.5, 1.0 if self.strong else 0.5]

    @property
    def terms(self) -> str:
        noise = "".join(f" + g{j}" for j in range(self.noise))
        return "z1 + z2 + x" + " + u + I(u^2)" * self.caliper + noise

    @property
    def rule(self) -> dict[str, Any]:
        match = ["site"] * (self.strata > 1 or self.eventless > 0)
        caliper = {"u": 0.1} if self.caliper else None
        return FOLLOW_UP | {"match": match, "caliper": caliper, "id": "id"}

    def cohort(self, rng: np.random.Generator) -> pd.DataFrame:
        n = self.people
        site, u = rng.integers(self.strata, size=n), rng.normal(size=n)
        level = np.linspace(-1, 1, self.strata)[site] * (self.strata > 1)
        z1, z2 = rng.normal(size=n) + 0.5 * level + 0.3 * u * self.caliper, rng.integers(2, size=n)
        x = 0.4 * z1 + np.sqrt(0.84) * rng.normal(size=n) + 0.3 * (z1**2 - 1) * self.strong
        s = 0.8 * x + 0.6 * rng.normal(size=n)
        coef = self.truth + self.clusters * 0.25 * rng.normal(size=(self.strata, 3))[site]
        linear = (np.c_[z1, z2, x] * coef).sum(axis=1) + 0.5 * level
        hazard = self.rate * np.exp(linear + 0.2 * (u**2 - 1) * self.caliper)
        entry = rng.uniform(0, 0.4, n) * self.late_entry
        first, second = entry + rng.exponential(size=(2, n)) / hazard * [[1], [2]]
        if self.eventless:
            site = 1 * (rng.random(n) < self.eventless)
            first[site == 1] = np.inf
        ends = np.array([np.minimum(rng.uniform(0.4, 1.6, n), 1), first, second][: 2 + self.second])
        time, cause = ends.min(axis=0), ends.argmin(axis=0)
        time = np.ceil(time * 100) / 100 if self.tied else time
        columns = {"id": np.arange(n), "entry": entry, "time": time, "site": site, "u": u}
        columns |= {"event": cause == 1, "second": cause == 2, "z1": z1, "z2": z2, "x": x, "s": s}
        columns |= {f"g{j}": rng.normal(size=n) for j in range(self.noise)}
        columns["s"] = np.where(self.gaps & (z1 > 0.5), np.nan, s)
        return _split(pd.DataFrame(columns)) if self.split else pd.DataFrame(columns)

    def sample(self, cohort: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        if self.tied:
            return _shared_sets(cohort, self.controls, rng)
        options = {"controls": self.controls, "case_fraction": self.case_fraction}
        sample = klncc.sample_ncc(cohort, **self.rule, **options, seed=int(rng.integers(2**32)))
        if self.batches:
            error = 0.7 * rng.normal(size=len(sample))[sample["set"]]
            sample["x"] += error
            sample["x_once"] = sample.groupby("id")["x"].transform("first")
        chance = 0.1 if self.missing != "with high z1" else 0.4 * (cohort["z1"] > 1)
        lost = sample["id"].isin(cohort["id"][rng.random(len(cohort)) < chance])
        if self.missing == "unrecorded":
            return sample[~lost & ~sample["set"].isin(sample["set"][lost & (sample["case"] == 1)])]
        return sample.assign(x=sample["x"].mask(lost)) if self.missing else sample

    def draw(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
        """The cohort with its markers, the sample, and the design, which has not seen them."""
        rng = np.random.default_rng(seed)
        cohort = self.cohort(rng)
        sample = self.sample(cohort, rng)
        known = cohort.drop(columns=["x", *(f"g{j}" for j in range(self.noise))])
        if self.second:
            known["x"] = cohort["x"].where(cohort["second"] | cohort["id"].isin(sample["id"]))
        if not self.subcohort:
            return cohort, sample, klncc.NestedCaseControl(known, sample, **self.rule)
        known["chosen"] = rng.permutation(len(cohort)) < self.subcohort
        measured = cohort[known["chosen"] | cohort["event"]]
        design = klncc.CaseCohort(known, measured, **FOLLOW_UP, subcohort="chosen", id="id")
        return cohort, sample, design


def counter_matched(
    cohort: pd.DataFrame, level: pd.Series, each: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Every set has `each` people of each level, its case among them, if so many are at risk.

    A row's weight is its level's share of those at risk, over that level's share of the set.
    """
    time, entry, codes = cohort["time"].to_numpy(), cohort["entry"].to_numpy(), level.to_numpy()
    members, found = [np.flatnonzero(codes == code) for code in np.unique(codes)], []
    for k, case in enumerate(np.flatnonzero(cohort["event"])):
        pools = [rows[(entry[rows] < time[case]) & (time[case] <= time[rows])] for rows in members]
        at_risk, size = sum(map(len, pools)), sum(min(each, len(pool)) for pool in pools)
        for pool in pools:
            own, count = pool[pool == case], min(each, len(pool))
            for row in (*own, *rng.choice(pool[pool != case], count - len(own), replace=False)):
                weight = len(pool) / at_risk / (count / size)
                found.append((row, k, 1 * (row == case), time[case], at_risk, weight))
    sets = pd.DataFrame(found, columns=["row", "set", "case", "set_time", "at_risk", "weight"])
    return cohort.iloc[sets.pop("row")].reset_index(drop=True).join(sets)


def _split(cohort: pd.DataFrame) -> pd.DataFrame:
    pieces = []
    for start, stop in ((0, 0.3), (0.3, 0.6), (0.6, np.inf)):
        piece = cohort[cohort["time"] > start]
        event = piece["event"] & (piece["time"] <= stop)
        pieces.append(piece.assign(entry=start, time=piece["time"].clip(upper=stop), event=event))
    return pd.concat(pieces, ignore_index=True)


def _shared_sets(cohort: pd.DataFrame, controls: int, rng: np.random.Generator) -> pd.DataFrame:
    """As Epi::ccwc draws them."""
    time, event = cohort["time"].to_numpy(), cohort["event"].to_numpy()
    rows, sets, case = [], [], []
    for k, moment in enumerate(np.unique(time[event])):
        cases = event & (time == moment)
        eligible = np.flatnonzero((time >= moment) & ~cases)
        drawn = rng.choice(eligible, controls * cases.sum(), replace=False)
        rows += [*np.flatnonzero(cases), *drawn]
        sets += [k] * (cases.sum() + len(drawn))
        case += [1] * cases.sum() + [0] * len(drawn)
    return cohort.iloc[rows].assign(set=sets, case=case).reset_index(drop=True)
