"""The kinds of row in the tables, and how each is judged."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.measure import Job, Measurement

TOLERANCE = 1e-6
ROUNDS = 3
LEAST_OWN_RUNS = 3
# Measures a tool on a job. None stands for a tool that could not be run.
Runner = Callable[[str, Job], Measurement | None]


@dataclass(frozen=True)
class Outcome:
    ours: list[Measurement | None]
    peers: dict[str, Measurement | None]
    ratio: float | None
    bound: float | None
    at_most: bool = False
    unit: str = "×"

    @property
    def failure(self) -> str | None:
        """Why the row's figures cannot be used, if they can't."""
        if None in (*self.ours, *self.peers.values()):
            return "NOT RUN"
        for ours in filter(None, self.ours):
            if ours.points_missing:
                return "PATH CUT SHORT"
            if ours.residual is not None and not ours.residual <= TOLERANCE:
                return "NOT CONVERGED"
        return None

    @property
    def met(self) -> bool | None:
        if self.ratio is None or self.bound is None:
            return None
        return self.ratio <= self.bound if self.at_most else self.ratio >= self.bound


@dataclass(frozen=True)
class Race:
    """klncc is `target` times as fast as the fastest of its peers."""

    title: str
    job: Job
    peers: tuple[str, ...]
    target: float | None = None

    def run(self, runner: Runner, with_peers: bool) -> Outcome:
        ours = runner("klncc", self.job)
        peers = {peer: runner(peer, self.job) for peer in self.peers if with_peers}
        seconds = [peer.seconds for peer in peers.values() if peer]
        complete = len(seconds) == len(self.peers)
        ratio = min(seconds) / ours.seconds if ours and complete else None
        return Outcome([ours], peers, ratio, self.target)


@dataclass(frozen=True)
class Ratio:
    """klncc's time on the first job, over its time on the second, is within a bound."""

    title: str
    jobs: tuple[Job, Job]
    bound: float
    at_most: bool = True

    def run(self, runner: Runner, with_peers: bool) -> Outcome:
        # A shared machine's speed drifts within minutes, so the jobs take turns.
        rounds = []
        for _ in range(ROUNDS):
            first, second = (runner("klncc", job) for job in self.jobs)
            if not (first and second):
                return Outcome([first, second], {}, None, self.bound, self.at_most)
            rounds.append((first.seconds / second.seconds, first, second))
        ratio, first, second = sorted(rounds, key=lambda turn: turn[0])[ROUNDS // 2]
        return Outcome([first, second], {}, ratio, self.bound, self.at_most)


@dataclass(frozen=True)
class Budget:
    """klncc's time on a job, less that on the job that it is `above`, is within milliseconds."""

    title: str
    job: Job
    bound: float
    above: Job | None = None

    def run(self, runner: Runner, with_peers: bool) -> Outcome:
        ours = [runner("klncc", job) for job in (self.job, self.above) if job]
        seconds = [each.seconds for each in ours if each]
        time = 1000 * (seconds[0] - sum(seconds[1:])) if all(ours) else None
        return Outcome(ours, {}, time, self.bound, at_most=True, unit=" ms")


@dataclass(frozen=True)
class Memory:
    """klncc's peak memory, beyond the input, Gram matrix and results, over the input's size."""

    title: str
    job: Job
    bound: float

    def run(self, runner: Runner, with_peers: bool) -> Outcome:
        ours = runner("klncc", self.job)
        return Outcome([ours], {}, ours.memory if ours else None, self.bound, at_most=True)
