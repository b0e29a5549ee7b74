import io
import sys
import threading
import time
from contextlib import contextmanager

import joblib
import pandas as pd
import pytest
from distributed import Client
from threadpoolctl import threadpool_info

import klncc
from klncc._fitting.parallel import Runner
from klncc.datasets import simulate_matched
from tests.clusters import local_cluster


def tune(**options):
    study = simulate_matched(80, columns=5, seed=1)
    external = klncc.External(coef={"x0": 0.3, "x1": 0.1})
    model = klncc.ConditionalLogit.from_formula("case ~ . + strata(set)", study.frame)
    return model.fit_cv(external=external, repeats=4, **options).scores


def solves_on_this_worker():
    return sys.modules["klncc._fitting.search"].solve.calls


def count_solves():
    from klncc._fitting import search

    original = search.solve

    def counted(*arguments):
        counted.calls += 1
        return original(*arguments)

    counted.calls, search.solve = 0, counted


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_the_same_call_runs_on_a_dask_cluster():
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    cluster = local_cluster(workers=2, threads=1)
    with cluster, Client(cluster) as client:
        client.run(count_solves)
        with joblib.parallel_config(backend="dask"):
            scores = tune()
        calls = client.run(solves_on_this_worker)
    assert sum(calls.values()) == 20
    assert min(calls.values()) > 0
    pd.testing.assert_frame_equal(scores, tune(), rtol=1e-9)


def blas_threads():
    """On a Mac, threadpoolctl sees no BLAS, and klncc's own limit stands in."""
    limits = {"blas": [], "klncc": []}
    for pool in threadpool_info():
        limits.get(pool["user_api"], []).append(pool["num_threads"])
    return max(limits["blas"] or limits["klncc"])


def test_blas_threads_do_not_multiply_with_fold_threads():
    before = blas_threads()
    assert Runner.checked(2, "test").map(blas_threads, [()] * 3) == [1, 1, 1]
    assert blas_threads() == before


def test_calls_that_overlap_leave_blas_as_they_found_it():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def call(arrive, leave):
        Runner(2, "Overlapping").map(lambda: (arrive.set(), leave.wait(10)), [()])

    before = blas_threads()
    first = threading.Thread(target=lambda: (call(first_in, second_in), first_out.set()))
    first.start()
    first_in.wait(10)
    call(second_in, first_out)
    first.join()
    assert blas_threads() == before


def test_n_jobs_comes_from_joblibs_configuration():
    with joblib.parallel_config(n_jobs=2):
        assert threading.get_ident() not in Runner(None, "Asking").map(threading.get_ident, [()])
        assert Runner(1, "Asking").map(threading.get_ident, [()]) == [threading.get_ident()]


def test_a_backend_that_cannot_yield_results_one_by_one():
    class AllAtOnce(joblib.parallel.ThreadingBackend):
        supports_return_generator = False  # as in joblib's "multiprocessing"

    with joblib.parallel_config(backend=AllAtOnce()):
        scores = tune(n_jobs=2)
    pd.testing.assert_frame_equal(scores, tune())


@pytest.mark.parametrize("terminal", [True, False])
def test_long_work_shows_a_bar_only_in_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    Runner.checked(1, "Waiting").map(lambda: time.sleep(0.3), [()] * 5)
    assert ("Waiting" in stream.getvalue()) == terminal


class PerThreadBlas(threading.local):
    """MKL and OpenMP keep a limit for each thread."""

    threads = 4

    def info(self):
        return [{"num_threads": self.threads}]

    @contextmanager
    def limit(self, limits):
        self.threads = limits
        yield
        del self.threads


def test_workers_limit_a_blas_that_counts_by_thread(monkeypatch):
    blas = PerThreadBlas()
    monkeypatch.setattr("klncc._fitting.parallel.blas_controller", lambda: blas)
    assert Runner(2, "Counting").map(lambda: blas.threads, [()] * 4) == [1] * 4
    assert Runner(1, "Counting").map(lambda: blas.threads, [()]) == [4]
