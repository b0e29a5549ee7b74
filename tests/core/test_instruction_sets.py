"""klncc uses the widest instruction set that the processor has, and all give the same fits."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib import import_module

import numpy as np
import pytest

# Narrowest first, each with what it needs, by NumPy's names.
NEEDS = {
    "baseline": [],
    "avx2": ["AVX2", "FMA3"],
    "avx512": ["AVX2", "FMA3", "AVX512F", "AVX512DQ", "AVX512VL"],
}
SCRIPT = """
import json, numpy as np, scipy.sparse, klncc
from klncc.datasets import simulate_cohort, simulate_matched
sets = simulate_matched(300, cases=[1, 1, 3], columns=37, seed=1)
cohort = simulate_cohort(900, columns=21, late_entry=0.5, distinct_times=40, seed=1)
values = []
for model in (klncc.ConditionalLogit(sets.X, sets.case, sets.sets),
              klncc.CoxModel(cohort.X, cohort.time, cohort.event, cohort.entry)):
    fit, lam = model.fit(), np.geomspace(0.03, 0.001, 19)
    groups = np.arange(len(model.columns)) // 3
    values += [*fit.coef, *fit.se, *model.fit_path(lam=lam, tol=1e-11).coef.to_numpy().ravel()]
    values += [*model.fit(lam=0.01, alpha=0.5, penalty_groups=groups, tol=1e-11).coef]
ones = simulate_matched(150, controls=2, columns=230, seed=1)
for X in (ones.X, scipy.sparse.csc_array(ones.X > 1.5)):
    model = klncc.ConditionalLogit(X, ones.case, ones.sets)
    for points in (7, 12, 16):
        path = model.fit_path(lam=np.geomspace(0.04, 0.02, points), tol=1e-11)
        values += [*path.coef.to_numpy().ravel()]
print(json.dumps([klncc._core.instruction_set, values]))
"""


def supported():
    """NumPy asks the processor by its own code."""
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    has = import_module(f"{core}._multiarray_umath").__cpu_features__
    return [name for name, needs in NEEDS.items() if all(has.get(need) for need in needs)]


@cache
def run(cap):
    environment = os.environ | {"KLNCC_SIMD": cap}
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))


def test_the_widest_instruction_set_is_used():
    assert run("")[0] == supported()[-1]


@pytest.mark.parametrize("cap", ["baseline", "avx2"])
def test_a_narrower_instruction_set_agrees_with_the_widest(cap):
    (name, values), (_, widest) = run(cap), run("")
    assert name == (cap if cap in supported() else "baseline")
    np.testing.assert_allclose(values, widest, atol=1e-9)
