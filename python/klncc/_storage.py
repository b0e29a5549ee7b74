"""Pickles that hold versioned plain state, so that private classes can move and change.

A pickle names `restore` in this module, and no other part of klncc. Each stored object is its kind
and a dict. Renaming a field needs a new `VERSION`, and a step in `restore` that renames it.
"""

from __future__ import annotations

import copyreg
import dataclasses
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from klncc.errors import DataError

VERSION = 1
KINDS: dict[str, Any] = {}

Class = TypeVar("Class", bound=type)


def stored(kind: str) -> Callable[[Class], Class]:
    """Pickle a dataclass or named tuple by its fields, under a name that never changes.

    Another class gives its state by `_state()`, and takes it back by `_restore(**state)`.
    """

    def register(cls: Class) -> Class:
        KINDS[kind] = cls
        copyreg.pickle(cls, lambda value: (restore, (VERSION, kind, _state(value))))
        cls.__setstate__ = _set_state  # type: ignore[attr-defined]
        return cls

    return register


def restore(version: int, kind: str, state: dict[str, Any]) -> Any:
    if version > VERSION or kind not in KINDS:
        raise DataError("This pickle was written by a later klncc. Upgrade klncc to open it.")
    return getattr(KINDS[kind], "_restore", KINDS[kind])(**state)


def fields_of(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _state(value: Any) -> dict[str, Any]:
    if hasattr(value, "_state"):
        return dict(value._state())
    return dict(value._asdict()) if hasattr(value, "_asdict") else fields_of(value)


def refuse_old_pickle() -> NoReturn:
    raise DataError(
        "This pickle was written by klncc 0.1.0. Convert it with: python -m klncc.upgrade OLD NEW"
    )


def _set_state(value: Any, state: dict[str, Any]) -> None:
    """Only 0.1.0 pickled a stored class by its attributes. A user's subclass still does."""
    if type(value) in KINDS.values():
        refuse_old_pickle()
    vars(value).update(state)


class _GoneModules:
    """Most pickles of 0.1.0 name one of these before they set any state."""

    names = ("_engine", "_tuning", "_data.formula.design", "results.absolute_risk")

    def find_spec(self, name: str, *_: Any) -> None:
        if name.startswith("klncc.") and name.removeprefix("klncc.") in self.names:
            refuse_old_pickle()


sys.meta_path.append(_GoneModules())
