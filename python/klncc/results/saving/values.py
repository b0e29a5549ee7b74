"""Numbers and labels in strict JSON, and the checks on those that are read back."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from klncc._data.column import Floats
from klncc.errors import DataError

_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_LABEL_READERS: dict[str, Any] = {
    "number": _NOT_FINITE.__getitem__,
    "datetime": pd.Timestamp,
    "date": datetime.date.fromisoformat,
}


def write_numbers(values: Any) -> Any:
    """A number or an array, with words for the values that JSON lacks."""
    numbers = np.asarray(values, dtype=np.float64)
    written = numbers.astype(object)
    for word, value in _NOT_FINITE.items():
        written[np.isnan(numbers) if word == "NaN" else numbers == value] = word
    return written.tolist()


def write_label(label: Any) -> Any:
    """The name of a stratum or of an external model."""
    if isinstance(label, tuple):
        return [*map(write_label, label)]
    if isinstance(label, datetime.datetime | np.datetime64):
        return {"datetime": pd.Timestamp(label).isoformat()}
    if isinstance(label, datetime.date):
        return {"date": label.isoformat()}
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, float) and not math.isfinite(label):
        return {"number": write_numbers(label)}
    if label is None or isinstance(label, str | int | float):
        return label
    raise DataError(f"The label {label!r} cannot be saved. Use text, numbers or dates as labels.")


class Field(NamedTuple):
    """A value from a file, with the place that a complaint about it should name."""

    value: Any
    place: str = ""

    def require(self, holds: object, expected: str) -> None:
        if not holds:
            raise DataError(
                f"it is damaged: {self.place or 'the content'} should be {expected}. Copy or save "
                "it again."
            )

    def at(self, key: str) -> Field:
        self.require(isinstance(self.value, dict) and key in self.value, f"an object with {key!r}")
        return Field(self.value[key], f"{self.place}.{key}".lstrip("."))

    def items(self, count: int | None = None) -> Iterator[Field]:
        """One at a time, so that a long list is refused at its first bad item."""
        self.require(isinstance(self.value, list), "a list")
        self.require(count in (None, len(self.value)), f"a list of {count}")
        return (Field(item, f"{self.place}[{k}]") for k, item in enumerate(self.value))

    def list_of(self, expected: str, *types: type) -> tuple[Any, ...]:
        self.require(
            isinstance(self.value, list) and {*map(type, self.value)} <= {*types}, expected
        )
        return tuple(self.value)

    def word(self, *choices: str) -> Any:
        self.require(isinstance(self.value, str), "text")
        self.require(not choices or self.value in choices, " or ".join(map(repr, choices)))
        return self.value

    def words(self, count: int | None = None) -> list[str]:
        words = self.list_of("a list of text", str)
        self.require(count in (None, len(words)), f"a list of {count}")
        return list(words)

    def names(self) -> tuple[str, ...]:
        names = self.list_of("a list of text", str)
        self.require(len(set(names)) == len(names), "distinct names")
        return names

    def number(self, low: float = -math.inf, high: float = math.inf) -> float:
        """NaN passes only if there are no limits."""
        value = float(Field([self.value], self.place).numbers()[0])
        unlimited = (low, high) == (-math.inf, math.inf)
        self.require(unlimited or low <= value <= high, f"between {low:g} and {high:g}")
        return value

    def numbers(self, count: int | None = None) -> Floats:
        self.require(isinstance(self.value, list), "a list")
        self.require(count in (None, len(self.value)), f"a list of {count} numbers")
        values = [_NOT_FINITE.get(v) if type(v) is str else v for v in self.value]
        self.require(
            all(type(v) is float or (type(v) is int and abs(v) < 1e308) for v in values), "numeric"
        )
        return np.array(values, dtype=np.float64)

    def matrix(self, rows: int, columns: int) -> Floats:
        return np.array([row.numbers(columns) for row in self.items(rows)]).reshape(rows, columns)

    def label(self, depth: int = 0) -> Any:
        if isinstance(self.value, list):
            self.require(depth < 4, "a label")
            return tuple(item.label(depth + 1) for item in self.items())
        if not isinstance(self.value, dict):
            return self.value
        try:
            ((kind, text),) = self.value.items()
            return _LABEL_READERS[kind](text)
        except (KeyError, TypeError, ValueError, OverflowError):
            self.require(False, "a label")

    def labels(self) -> list[Any]:
        labels: dict[Any, None] = {}
        for label in map(Field.label, self.items()):
            self.require(label not in labels, "distinct labels")
            labels[label] = None
        return list(labels)
