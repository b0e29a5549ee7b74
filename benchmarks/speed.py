"""Time klncc beside its peers, and recompute each tool's optimality residual.

`make benchmark-peers` installs the peers. To use your own, set KLNCC_PEER_RSCRIPT (an Rscript with
glmnet 5, survival and Epi), KLNCC_PEER_ADELIE (a Python with adelie) and KLNCC_PEER_PYTHON (one
with lifelines and scikit-survival). The exit status is 1 if a tool could not be run or klncc did
not converge. A missed target shows in the table only.
"""

import argparse
import fnmatch
import sys
from functools import partial
from pathlib import Path

from benchmarks import report
from benchmarks.checks import LEAST_OWN_RUNS, Race
from benchmarks.measure import Job, Measurement, NotRunError, measure
from benchmarks.rows import TABLES
from benchmarks.sweep import SWEEP

ROWS = [name for table in TABLES.values() for name in table]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed", description=__doc__, epilog=f"Rows: {', '.join(ROWS)}."
    )
    parser.add_argument("rows", nargs="*", default=["*"], help="names, or patterns like 'path-*'")
    parser.add_argument("--no-peers", action="store_true", help="time klncc alone")
    parser.add_argument("--runs", type=int, default=5, help="the least number of runs (default 5)")
    parser.add_argument(
        "--quick", action="store_const", const=1, dest="runs", help="run slow peers only once"
    )
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--output", type=Path, help="write the tables to this file too")
    arguments = parser.parse_args()
    for pattern in arguments.rows:
        if not fnmatch.filter(ROWS, pattern):
            parser.error(f"no row is called {pattern}. The rows are {', '.join(ROWS)}")
    arguments.rows = [name for pattern in arguments.rows for name in fnmatch.filter(ROWS, pattern)]
    return arguments


def measure_or_complain(tool: str, job: Job, runs: int, cpu_time: bool) -> Measurement | None:
    runs = max(runs, LEAST_OWN_RUNS) if tool == "klncc" else runs
    try:
        return measure(tool, job, runs, cpu_time)
    except NotRunError as error:
        print(f"\n*** {tool} WAS NOT RUN: {error}\n", file=sys.stderr)
        return None


def main() -> int:
    arguments = parse_arguments()
    runner = partial(measure_or_complain, runs=arguments.runs, cpu_time=arguments.cpu_time)
    outcomes, lines = {}, []

    def show(line: str) -> None:
        print(line, flush=True)
        lines.append(line + "\n")

    for heading, table in TABLES.items():
        chosen = {name: row for name, row in table.items() if name in arguments.rows}
        races = any(isinstance(row, Race) for row in chosen.values())
        if chosen:
            show(report.header(heading, races))
        for name, row in chosen.items():
            outcomes[name] = row.run(runner, with_peers=not arguments.no_peers)
            show(report.table_row(row.title, outcomes[name], races))
        ratios = [outcomes[name].ratio for name in chosen]
        if table is SWEEP and ratios and None not in ratios:
            show(report.sweep_summary(ratios))
    show(report.footer(outcomes.values(), arguments.runs, arguments.cpu_time))
    if arguments.output:
        arguments.output.write_text("".join(lines), encoding="utf-8")
    failures = [f"{name}: {row.failure}" for name, row in outcomes.items() if row.failure]
    if failures:
        print(f"\n*** THE TABLE IS INCOMPLETE. {'; '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # On Windows, a pipe cannot otherwise take η.
    sys.exit(main())
