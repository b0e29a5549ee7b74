"""The results as Markdown tables."""

import os
import platform
from collections.abc import Iterable

import numpy as np

from benchmarks.checks import LEAST_OWN_RUNS, Outcome
from benchmarks.measure import Measurement


def header(heading: str, with_peers: bool) -> str:
    names = ["workload", "klncc: seconds", "result", "target"]
    if with_peers:
        names[2:3] = ["peers: seconds", "times faster"]
    return f"\n## {heading}\n\n| {' | '.join(names)} |\n|{'---|' * (len(names) - 2)}--:|--:|"


def table_row(title: str, outcome: Outcome, with_peers: bool) -> str:
    cells = [title, " / ".join(map(_figures, outcome.ours))]
    if with_peers:
        cells.append(", ".join(f"{name} {_figures(peer)}" for name, peer in outcome.peers.items()))
    result = "" if outcome.ratio is None else _rounded(outcome.ratio) + outcome.unit
    target = ""
    if outcome.bound is not None:
        target = f"{'≤' if outcome.at_most else '≥'} {outcome.bound:g}{outcome.unit}"
        target += ", **missed**" * (outcome.met is False)
    return f"| {' | '.join([*cells, outcome.failure or result, target])} |"


def sweep_summary(ratios: list[float]) -> str:
    return (
        f"\nOver {len(ratios)} random shapes, klncc is a median of {np.median(ratios):.1f} times "
        f"as fast as the fastest peer, and at worst {min(ratios):.1f} times."
    )


def _rounded(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def footer(outcomes: Iterable[Outcome], runs: int, cpu_time: bool) -> str:
    measurements = [m for outcome in outcomes for m in (*outcome.ours, *outcome.peers.values())]
    versions = sorted({m.version for m in measurements if m}, key=str.lower)
    return (
        f"\n{'Mean processor times' if cpu_time else 'Medians'} of runs that fill half a second: "
        f"at least {runs} for a peer and {max(runs, LEAST_OWN_RUNS)} for klncc, "
        "on one thread unless the row says two. "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, {', '.join(versions)}."
    )


def _figures(measurement: Measurement | None) -> str:
    if measurement is None:
        return "**NOT RUN**"
    if measurement.memory is not None:
        return f"({measurement.residual:.0e})"
    notes = [] if measurement.residual is None else [f"{measurement.residual:.0e}"]
    if measurement.points_missing:
        notes.append(f"stopped {measurement.points_missing} λ early")
    return f"{measurement.seconds:.3g}" + (f" ({'; '.join(notes)})" if notes else "")
