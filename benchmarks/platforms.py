"""Time the Windows wheel under wine beside the Linux wheel. Run `make wheels` first.

The exit status is 1 if a row under wine takes more than 1.5 times as long as on Linux.
"""

import argparse
import json
import subprocess
import sys

from benchmarks.checks import ROUNDS
from benchmarks.measure import measure
from benchmarks.rows import RACES
from benchmarks.workloads import ROOT

DEFAULT_ROWS = ["fit", "path-small", "cox-fit-small", "cox-path-wide"]
TARGETS = ("linux-x86_64", "windows")
BOUND = 1.5


def time_here(rows: list[str], cpu_time: bool) -> dict[str, float]:
    return {name: measure("klncc", RACES[name].job, 5, cpu_time).seconds for name in rows}


def time_on(target: str) -> dict[str, float]:
    command = [ROOT / "scripts/platforms/python.sh", target, "-m", "benchmarks.platforms", "--here"]
    done = subprocess.run(command + sys.argv[1:], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"The rows could not be timed on {target}.\n{done.stdout}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.platforms", description=__doc__)
    parser.add_argument("rows", nargs="*", default=DEFAULT_ROWS, help=f"of {', '.join(RACES)}")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(RACES):
        parser.error(f"no row is called {', '.join(sorted(unknown))}")
    if arguments.here:
        print(json.dumps(time_here(arguments.rows, arguments.cpu_time)))
        return 0

    # A shared machine's speed drifts within minutes, so the systems take turns.
    rounds = [[time_on(target) for target in TARGETS] for _ in range(ROUNDS)]
    print("| workload | Linux | wine | ratio |\n|---|--:|--:|--:|")
    ratios = []
    for name in arguments.rows:
        turns = sorted(
            (wine[name] / linux[name], linux[name], wine[name]) for linux, wine in rounds
        )
        ratio, linux, wine = turns[ROUNDS // 2]
        print(f"| {RACES[name].title} | {1e3 * linux:.1f} ms | {1e3 * wine:.1f} ms | {ratio:.2f} |")
        ratios.append(ratio)
    return int(max(ratios) > BOUND)


if __name__ == "__main__":
    sys.exit(main())
