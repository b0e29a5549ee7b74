"""Time borrowing from a parent cohort, from the two tables to a fit with its standard errors.

    python -m benchmarks.parent_cohort

It exits with 1 if a median misses its limit.
"""

import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import klncc
from benchmarks.simulations.cohorts import Scenario

WILMS_LIMIT, MILLION_LIMIT = 0.05, 5.0  # seconds
MILLION = {
    "a million people, 1:1": Scenario(people=1_000_000, rate=0.0065),
    "the same, 1:4, late entry, 4 strata": Scenario(
        1_000_000, 0.008, controls=4, strata=4, late_entry=True
    ),
    "the same, 1:1 within a caliper": Scenario(1_000_000, 0.006, caliper=True),
}


def workloads() -> Iterator[tuple[str, float, int, tuple[Any, Any], dict[str, Any], list[str]]]:
    """Each has a name, a limit, a number of runs, its tables, its rule and its terms."""
    wilms, rule = klncc.datasets.load_wilms(), {"time": "edrel", "event": "rel"}
    tables = wilms.drop(columns="histol"), klncc.sample_ncc(wilms, **rule, controls=1, seed=1)
    yield "Wilms, 1:1", WILMS_LIMIT, 11, tables, rule, ["C(stage) + age + C(histol)", "C(instit)"]
    for name, scenario in MILLION.items():
        rng = np.random.default_rng(0)
        cohort = scenario.cohort(rng)
        tables = cohort.drop(columns="x"), scenario.sample(cohort, rng)
        yield name, MILLION_LIMIT, 3, tables, scenario.rule, [scenario.terms, "s"]


def main() -> int:
    warnings.filterwarnings("ignore", ".*short of controls")
    print(
        "| cohort | sets | method | seconds | of the processor | limit |\n|---|--:|---|--:|--:|--:|"
    )
    missed = False
    for name, limit, runs, tables, rule, terms in workloads():
        for method in ("matched", "weighted"):
            times = []
            for _ in range(runs):
                start = np.array([time.perf_counter(), time.process_time()])
                design = klncc.NestedCaseControl(*tables, **rule)
                design.model(*terms, method=method).fit().tidy()
                times.append([time.perf_counter(), time.process_time()] - start)
            clock, processor = map(statistics.median, zip(*times, strict=True))
            sets, missed = tables[1]["case"].sum(), missed or clock > limit
            print(f"| {name} | {sets:,} | {method} | {clock:.3g} | {processor:.3g} | {limit:g} |")
    return int(missed)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
