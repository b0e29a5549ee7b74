"""Borrow strength for a small nested case-control study or cohort."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from klncc import datasets
from klncc._version import __version__ as __version__
from klncc.designs import CaseCohort, NestedCaseControl
from klncc.errors import ConvergenceWarning, DataError, DataWarning
from klncc.lenders import External, Sources
from klncc.models import ConditionalLogit, CoxModel
from klncc.multitask import MultiTask
from klncc.results.agreement import Agreement
from klncc.results.cross_validation import CrossValidation
from klncc.results.external_check import ExternalCheck
from klncc.results.fit import Fit, load
from klncc.results.nested import anova
from klncc.results.path import Path
from klncc.results.pooling import pool
from klncc.results.stability import Stability
from klncc.results.table import table
from klncc.results.tasks import MultiTaskFit
from klncc.results.validation import Validation
from klncc.sampling import sample_ncc
from klncc.validation import validate

__all__ = [
    "Agreement",
    "CaseCohort",
    "ConditionalLogit",
    "ConvergenceWarning",
    "CoxModel",
    "CrossValidation",
    "DataError",
    "DataWarning",
    "External",
    "ExternalCheck",
    "Fit",
    "MultiTask",
    "MultiTaskFit",
    "NestedCaseControl",
    "Path",
    "Sources",
    "Stability",
    "Validation",
    "anova",
    "datasets",
    "load",
    "pool",
    "sample_ncc",
    "table",
    "validate",
]


def _optional_module(name: str) -> ModuleType:
    """Import a module that needs an extra when it is first used."""
    if name not in ("plot", "r", "sklearn"):
        raise AttributeError(f"module 'klncc' has no attribute {name!r}")
    return import_module(f"klncc.{name}")


if TYPE_CHECKING:
    from klncc import plot as plot
    from klncc import r as r
    from klncc import sklearn as sklearn
else:
    __getattr__ = _optional_module
