"""The values behind an external coefficient whose variable is in the data but not the formula."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from klncc._data.column import Column, Floats, listing
from klncc._data.formula.syntax import Expression, column_expression, function_of, parse_expression
from klncc._data.formula.terms import Term, build_matrix
from klncc._data.formula.variable import Variable, as_covariate, learn, settle_pi
from klncc._data.frame import Frame
from klncc._data.labels import factorise, level_text
from klncc._data.names import PACKAGE_PREFIX, fold, split_outside_brackets
from klncc.errors import DataError, warn

# `stage2` can be a level of the numbers 1 to 4, but `age50` is more likely a slip.
_MAX_NUMERIC_LEVELS = 10


def omitted_column(name: str, frame: Frame) -> Floats | None:
    """Evaluate a coefficient's name, in our spelling or R's. None if it does not fit the data."""
    name = PACKAGE_PREFIX.sub("", name)
    parts = [name] if frame.find(name) is not None else split_outside_brackets(name, ":")
    values = [_factor_of_product(part.strip(), frame) for part in parts]
    found = [part for part in values if part is not None]
    return np.prod(found, axis=0) if len(found) == len(parts) else None


def _factor_of_product(name: str, frame: Frame) -> Floats | None:
    fits = {}
    for expression, suffix in _readings(name, frame):
        values = _evaluate(expression, suffix, frame)
        if values is not None and not suffix:
            return values
        if values is not None:
            fits[expression.label] = values
    if len(fits) > 1:
        raise DataError(f"{name!r} could be a level of {listing(fits)}. Write it as x[T.level].")
    return next(iter(fits.values()), None)


def _readings(name: str, frame: Frame) -> Iterator[tuple[Expression, str]]:
    """The ways to split a name into a variable of the data and what follows, longest first."""
    for end in range(len(name), 0, -1):
        head, suffix = name[:end], name[end:]
        if head != head.strip():
            continue
        if frame.find(head) is not None:
            yield column_expression(head), suffix
        elif head[-1] in ")`":
            try:
                expression = settle_pi(parse_expression(head), frame)
            except DataError:
                continue
            if all(frame.find(column) is not None for column in expression.names):
                yield expression, suffix


def _evaluate(expression: Expression, suffix: str, frame: Frame) -> Floats | None:
    variable, column = learn(expression, frame, None)
    if variable.state:
        raise DataError(
            f"{expression.text} takes its centre, scale or knots from the data, and the external "
            "model's are not known. Write them out, or give the external model as a score."
        )
    picked = _pick(column, suffix, expression) if suffix else column
    if picked is None:
        return None
    if column.missing is not None:
        raise DataError(
            f"The external model needs {expression.label!r}, which is missing in "
            f"{frame.rows.first(column.missing)}. Fill it in, or leave those rows out."
        )
    variable, picked = as_covariate(Variable(expression), picked)
    if variable.kind in ("factor", "basis"):
        example = level_text(variable.levels[-1]) if variable.levels else "1"
        raise DataError(
            f"{expression.label!r} gives several columns. Name one, as in "
            f"{expression.label}[{example}]."
        )
    return build_matrix([Term.of(variable)], {expression: picked}, frame.rows)[:, 0]


def _pick(column: Column, suffix: str, expression: Expression) -> Column | None:
    """The level, or the column of a basis, that a suffix such as `2` or `[T.2]` names."""
    bracketed = re.fullmatch(r"\[(?:T\.)?(.*)\]", suffix)
    wanted = re.sub(r"(?<=\d)\.0$", "", bracketed[1]) if bracketed else suffix
    if function_of(expression.tree) == "strata":  # R writes the level 2 of strata(s) as s=2
        wanted = re.sub(r"(^|, )[^,]*?[^,<>=!]=(?!=)", r"\1", wanted)
    if column.values.ndim == 2:
        places = [str(k + 1) for k in range(column.values.shape[1])]
        return Column(column.values[:, places.index(wanted)]) if wanted in places else None
    if column.is_logical and fold(wanted) in ("true", "false"):
        return Column(column.values == (fold(wanted) == "true"))
    codes, levels = factorise(column, expression.label)
    unclear = len(levels) > _MAX_NUMERIC_LEVELS or expression.label[-1].isdigit()
    if column.levels is None and not bracketed and unclear:
        return None
    texts = [level_text(level) for level in levels]
    # An interval such as [0,50] brings its own brackets.
    written = (wanted, suffix, bracketed and bracketed[1])
    fits = [k for k, text in enumerate(texts) if text in written]
    fits = fits or [k for k, text in enumerate(texts) if fold(text) in (fold(wanted), fold(suffix))]
    if len(fits) > 1:
        raise DataError(f"{wanted!r} could be any of the levels {listing(texts[k] for k in fits)}.")
    if fits:
        return Column(codes == fits[0])
    if not bracketed and (column.levels is None or function_of(expression.tree) is None):
        return None
    warn(
        f"No row has the level {wanted!r} of {expression.label!r}, so its external coefficient "
        f"has no effect. The levels are {listing(levels)}."
    )
    return Column(np.zeros(len(codes)))
