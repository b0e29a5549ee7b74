"""Dependencies that most calls never need, which are imported when they are first used.

SciPy does the same for its own parts, so for those write ``import scipy`` and ``scipy.sparse``.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

_import = cache(import_module)


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(_import(self._name), attribute)


if TYPE_CHECKING:
    import joblib as joblib
    import narwhals as narwhals
    import tqdm as tqdm
else:
    joblib, narwhals, tqdm = map(_Module, ("joblib", "narwhals", "tqdm.auto"))
