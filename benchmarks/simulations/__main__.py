"""Run simulation studies, and print their tables in Markdown."""

import argparse
import sys
import warnings

from threadpoolctl import threadpool_limits

import klncc
from benchmarks.simulations import (
    adaptive,
    choosing,
    competing,
    coverage,
    forms,
    imputation,
    marker,
    pairs,
    parent_cohort,
    parent_edges,
    parent_tuning,
    sampling,
    scan,
    several,
    stability,
    tuning,
    validation,
    wide,
    wilms,
)

STUDIES = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        adaptive,
        forms,
        pairs,
        wide,
        tuning,
        several,
        coverage,
        marker,
        wilms,
        sampling,
        parent_cohort,
        parent_edges,
        parent_tuning,
        competing,
        stability,
        choosing,
        imputation,
        scan,
        validation,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.simulations", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--replicates", type=int, help="in place of each study's own number")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in STUDIES]:
        parser.error(f"there is no study {unknown[0]!r}; choose from {', '.join(STUDIES)}")
    if arguments.replicates is not None and arguments.replicates < 2:
        parser.error("a Monte Carlo error needs at least 2 replicates")
    # Short sets, missing values, reversed lenders and separation are part of the designs.
    warnings.simplefilter("ignore", klncc.DataWarning)
    warnings.simplefilter("ignore", klncc.ConvergenceWarning)
    with threadpool_limits(1):
        for name in arguments.names or STUDIES:
            study = STUDIES[name]
            replicates = arguments.replicates or study.REPLICATES
            print(f"## {name}: {replicates:,} replicates\n")
            for table in study.run(replicates):
                print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # On Windows, a pipe cannot otherwise take η.
    main()
