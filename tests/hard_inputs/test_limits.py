"""Large work is done in little memory, and work that cannot fit is refused at once."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("resource", reason="memory can be capped only on Unix")

PRELUDE = """
import resource, signal
import numpy as np, pandas as pd, scipy.sparse, klncc
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
rng = np.random.default_rng(0)

def pairs(X):
    row = np.arange(X.shape[0])
    return klncc.ConditionalLogit(X, row % 2, row // 2)

def refused(words, work):
    signal.setitimer(signal.ITIMER_PROF, 4)  # ends the process after so many seconds of work
    try:
        work()
    except klncc.DataError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no refusal with {words!r}")
    signal.setitimer(signal.ITIMER_PROF, 0)
"""
WORK = {
    "50,000 columns": """
X = rng.normal(size=(200, 50_000))
external = klncc.External({"x0": 1}, absent="adjust")
for model in (pairs(X), klncc.CoxModel(X, rng.random(200), np.arange(200) % 2)):
    refused("lam=", model.fit)
    refused("lam=", lambda: model.fit(firth=True))
    refused("lam=", model.fit_path)
    refused("lam=", klncc.MultiTask({"a": model}).fit)
    refused('absent="zero"', lambda: model.fit(external=external, eta=1, lam=0.1))
path = pairs(X).fit_path(lam="auto", external=klncc.External({"x0": 1}), eta=0.5)
assert len(path) > 50 and path.grid["converged"].all()
fit = path[10]
fit.summary(), fit.tidy(), fit.conf_int(), fit.predict(X), fit.as_external()
assert fit.cov.shape == (50_000, 50_000)
model.check_external(klncc.External(fit.coef)).summary()
""",
    "50,000 columns in cross-validation": """
X = rng.normal(size=(200, 50_000))
model = klncc.CoxModel(X, rng.random(200), np.arange(200) % 2)
complete = dict.fromkeys(model.columns, 0.001)
refused("lam=", pairs(X).fit_cv)
refused("lam=", lambda: model.compare(sources=[pairs(-X)]))
for coef, method in [({"x0": 1}, "kl"), (complete, "kl"), (complete, "l2")]:
    refused("lam=", lambda: model.compare(external=klncc.External(coef, method=method)))
""",
    "tall, wide and sparse": """
cells = rng.integers(30_000, size=(2, 90_000))
model = pairs(scipy.sparse.coo_array((np.ones(90_000), cells), shape=(30_000, 30_000)))
refused("lam=", model.fit)
for lam, alpha in [(0.005, 1), (1, 0)]:
    fit = model.fit(lam=lam, alpha=alpha)
    assert fit.converged
    fit.summary(), fit.predict(), fit.residuals()
""",
    "vast inputs": """
row = np.arange(200_000)
X = rng.normal(size=(200_000, 1))
refused("efron", lambda: klncc.ConditionalLogit(X, row % 2, 0 * row))
assert klncc.ConditionalLogit(X, row % 2, 0 * row, ties="efron").fit().converged
frame = pd.DataFrame({"case": row % 2, "set": row // 2, "id": row, "name": row.astype(str)})
for term in ("factor(id)", "name", "factor(id %% 900) * factor(set %% 899)"):
    formula = f"case ~ {term} + strata(set)"
    refused("", lambda: klncc.ConditionalLogit.from_formula(formula, frame))
grid = np.linspace(0, 1, 1000)
options = {"external": klncc.External({"x0": 1}), "eta": grid, "lam": grid, "alpha": grid}
refused("smaller", lambda: pairs(X[:20]).fit_path(**options))
options["lam"] = "auto"
refused("smaller", lambda: pairs(X[:20]).fit_path(**options))
many = {k: klncc.External({"x0": k}) for k in range(12)}
refused("smaller", lambda: pairs(X[:20]).fit_path(external=many, lam="auto"))
""",
}


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan maps terabytes")
@pytest.mark.parametrize("name", WORK)
def test_under_a_cap_on_memory_and_time(name):
    one_thread = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PRELUDE + WORK[name]]
    done = subprocess.run(command, capture_output=True, text=True, env=one_thread, check=False)
    assert done.returncode == 0, done.stderr[-1500:] or "it ran out of time"
