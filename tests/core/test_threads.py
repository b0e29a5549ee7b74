"""Threads change no result, and Ctrl-C is answered at once."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import klncc
from klncc.datasets import simulate_cohort, simulate_matched


def matched(sets, **options):
    study = simulate_matched(sets, seed=1, **options)
    return klncc.ConditionalLogit(study.X, study.case, study.sets)


def test_fits_in_concurrent_threads_equal_serial_ones():
    cohort = simulate_cohort(600, columns=40, late_entry=0.5, distinct_times=30, seed=2)
    cox = klncc.CoxModel(cohort.X, cohort.time, cohort.event, cohort.entry)
    models = [matched(200, columns=40), matched(80, cases=[1, 3], columns=30), cox] * 4

    def work(model):
        return np.r_[model.fit_path(lam="auto").coef.to_numpy().ravel(), model.fit().se]

    with threadpool_limits(1), ThreadPoolExecutor(4) as pool:
        for together, model in zip(list(pool.map(work, models)), models, strict=True):
            np.testing.assert_array_equal(together, work(model))


def test_a_large_fit_is_the_same_on_one_thread_and_on_three():
    fits = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            fit = matched(12_000, columns=70).fit()
            fits.append(np.r_[fit.coef, fit.se])
    np.testing.assert_allclose(*fits, rtol=1e-12, atol=1e-14)


# With no name to look for, threadpoolctl is as blind to the BLAS as it is to Apple's Accelerate.
UNSEEN_BLAS = """
import threadpoolctl
for controller in threadpoolctl._ALL_CONTROLLERS:
    controller.filename_prefixes = ()

from klncc._design.threads import thread_count
from klncc._fitting.parallel import Runner

assert [pool["user_api"] for pool in threadpoolctl.threadpool_info()] == ["klncc"]
with threadpoolctl.threadpool_limits(5):
    limited = thread_count(10**6)
in_tasks = Runner(2, "Counting").map(thread_count, [(10**6,)] * 4)
print(limited, max(in_tasks), thread_count(10**6))
"""


@pytest.mark.parametrize(("variable", "threads"), [("", min(joblib.cpu_count(), 8)), ("3", 3)])
def test_without_a_visible_blas_the_cores_are_used_and_can_be_limited(variable, threads):
    environment = os.environ | {"OMP_NUM_THREADS": variable}
    printed = subprocess.check_output([sys.executable, "-c", UNSEEN_BLAS], env=environment)
    assert [int(count) for count in printed.split()] == [5, 1, threads]


def test_other_threads_run_during_a_fit():
    model = matched(4, cases=1500, controls=1500, columns=30)
    done, ticks = threading.Event(), []
    worker = threading.Thread(target=lambda: (model.fit(), done.set()))
    worker.start()
    while not done.wait(0.001):
        ticks.append(None)
    worker.join()
    assert len(ticks) > 20


@pytest.fixture
def _ctrl_c():
    """A shell starts a background job with SIGINT ignored, and Python leaves it so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("_ctrl_c")
@pytest.mark.parametrize("verb", ["fit_path", "fit_cv", "compare"])
def test_ctrl_c_stops_long_work_and_leaves_the_model_usable(verb):
    model = matched(3, cases=1500, controls=1500, columns=60)  # minutes of work
    options = {"lam": np.geomspace(0.05, 1e-4, 300), "external": klncc.External(coef={"x0": 0.1})}
    if verb != "fit_path":
        options |= {"folds": 3, "n_jobs": 2}
    before, sent = model.fit(lam=1).loglik, []
    timer = threading.Timer(0.7, lambda: (sent.append(time.monotonic()), _thread.interrupt_main()))
    threads = threading.active_count()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        getattr(model, verb)(**options)
    # A bound on responsiveness, with room for a busy machine; it does not measure speed.
    while threading.active_count() > threads and time.monotonic() < sent[0] + 5:
        time.sleep(0.01)
    assert time.monotonic() < sent[0] + 5
    assert model.fit(lam=1).loglik == before


# Each thread lets go of the GIL in another place: in the core, in its check for an interrupt, or in
# NumPy on the way in. The last object to be freed sleeps, so that all ask for it at the exit.
DAEMONS = """
import sys, threading, time
import numpy as np
import klncc
from klncc import _core

def path(sets, **shape):
    study = klncc.datasets.simulate_matched(sets, seed=1, **shape)
    model = klncc.ConditionalLogit(study.X, study.case, study.sets)
    return lambda: model.fit_path(lam=np.geomspace(0.05, 1e-4, 100))

rows = 100_000
group, event = np.zeros(rows, np.int32), np.arange(rows) % 9 == 0
times = np.random.default_rng(0).random(rows)
calls = [
    path(200, columns=20),
    path(3, cases=1000, controls=1000, columns=20),
    lambda: _core.Outcome(group, event, times, None, None, None, _core.Ties.EFRON),
    lambda: _core.sample_risk_sets(times, None, event, group, [], 100, 2, 1),
]

def repeat(call):
    _core.interrupt_check.set(lambda: time.sleep(0.05))
    while True:
        call()

class Slow:
    def __del__(self, lock=threading.Lock()):
        lock.acquire()
        lock.acquire(timeout=0.4)  # On Windows, time.sleep fails this late in the exit.

sys.modules["slow"] = Slow()
for call in calls:
    threading.Thread(target=repeat, args=[call], daemon=True).start()
time.sleep(0.3)
"""


def test_daemon_threads_in_the_core_do_not_abort_the_exit():
    done = subprocess.run([sys.executable, "-c", DAEMONS], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
