import subprocess
import sys

import pytest

import klncc


def test_the_import_loads_no_optional_package():
    code = """
import sys, pandas
before = set(sys.modules)  # pandas loads pyarrow by itself
from klncc import *
import klncc
optional = {"matplotlib", "sklearn", "rpy2", "polars", "pyarrow"}
assert not optional & (set(sys.modules) - before), optional & set(sys.modules)
assert callable(klncc.plot.forest) and "matplotlib" in sys.modules
assert "sklearn" not in sys.modules and callable(klncc.sklearn.CoxEstimator)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("extra", "module", "package"),
    [
        ("plot", "matplotlib", "matplotlib"),
        ("r", "rpy2", "rpy2"),
        ("sklearn", "sklearn", "scikit-learn"),
    ],
)
def test_a_missing_extra_gives_its_install_command(extra, module, package, monkeypatch):
    for name in [module, *(name for name in sys.modules if name.startswith(f"{module}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"klncc.{extra}", raising=False)
    monkeypatch.delitem(vars(klncc), extra, raising=False)
    with pytest.raises(ImportError, match=rf'needs {package}.*pip install "\.\[{extra}\]"'):
        getattr(klncc, extra)


def test_other_names_are_not_imported():
    assert not hasattr(klncc, "plots")
