"""Calls into the R files beside this one. Data goes as objects, and never into R source.

Values are converted here, call by call, with rpy2's low-level interface. Its conversion rules are
neither read nor changed, so the caller's rules and thread make no difference.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any, TypeAlias

import numpy as np
from rpy2 import rinterface
from rpy2.rinterface_lib import embedded, openrlib

from klncc.errors import DataError, warn

RObject: TypeAlias = rinterface.Sexp
_TYPES = rinterface.RTYPES


@contextmanager
def session() -> Iterator[None]:
    """R runs one thing at a time, so threads take turns.

    rpy2 frees an R object without the lock, so drop every reference to one before leaving.
    """
    with openrlib.rlock:
        if not embedded.isinitialized():
            rinterface.initr()
        yield


def call(function: str, **arguments: Any) -> Any:
    """The R object that a function returns. R's errors and warnings become klncc's."""
    value, error, warnings = _functions()["guarded"](function, _to_r(arguments))
    if len(error):
        raise DataError(error[0])
    for message in dict.fromkeys(warnings):
        warn(f"R warns: {message}")
    return value


def to_python(value: Any) -> Any:
    """A named list as a dict, another list or text as a list, and numbers as a flat array."""
    if value.typeof == _TYPES.NILSXP:
        return None
    if value.typeof == _TYPES.STRSXP:
        return [None if text is rinterface.NA_Character else text for text in value]
    if value.typeof == _TYPES.VECSXP:
        items, names = [*map(to_python, value)], to_python(rinterface.baseenv["names"](value))
        return items if names is None else dict(zip(names, items, strict=True))
    numbers = np.array(value.memoryview() if len(value) else []).ravel("F")
    # R's NA is a signalling NaN, of which NumPy would warn in any arithmetic.
    return np.where(np.isnan(numbers), np.nan, numbers) if numbers.dtype.kind == "f" else numbers


def is_r_object(value: object) -> bool:
    return isinstance(value, rinterface.Sexp)


@cache
def _functions() -> Any:
    base = rinterface.baseenv
    environment = base["new.env"](parent=base)
    for file in files("klncc.r").iterdir():
        if file.name.endswith(".R"):
            base["eval"](rinterface.parse(file.read_text(encoding="utf-8")), environment)
    return environment


def _to_r(value: Any) -> Any:
    if value is None:
        return rinterface.NULL
    if is_r_object(value):
        return value
    if isinstance(value, dict):
        named = _to_r(list(value.values()))
        named.names = _to_r(tuple(value))
        return named
    if isinstance(value, list):
        return rinterface.ListSexpVector([*map(_to_r, value)])
    if isinstance(value, str | tuple):
        texts = [value] if isinstance(value, str) else value
        return rinterface.StrSexpVector([*map(_to_r_text, texts)])
    array = np.asarray(value)
    flat = np.ascontiguousarray(array.ravel("F"), dtype=np.float64)
    vector = rinterface.FloatSexpVector.from_memoryview(flat.data)
    if array.ndim == 2:
        vector.do_slot_assign("dim", rinterface.IntSexpVector(array.shape))
    return vector


def _to_r_text(text: str | None) -> Any:
    if text is None:
        return rinterface.NA_Character
    if "\0" in text:  # rpy2 would cut the text short there.
        raise DataError(f"R's text cannot hold the NUL character in {text!r}. Remove it.")
    return text
