"""A formula's terms as readers know them: without knots and options, and with their cut-points."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

from klncc._data import Coding
from klncc._data.formula.syntax import Expression, Name, first_argument, function_of
from klncc._data.formula.variable import Variable
from klncc._data.names import FACTOR_CALLS
from klncc._design.alignment import Columns

_LONGEST_LABEL = 30
_CODINGS = (*FACTOR_CALLS, "quantiles", "cut", "center", "ns", "bs", "poly", "I", "contrasts")
_WORDY = ("ns", "bs", "cut", "quantiles", "scale", "center", "factor", "as.factor", "contrasts")


def subject(variable: Variable) -> str:
    """What the variable is a coding of, such as `age` for `ns(age, 3)`."""
    expression = _inside(variable.expression, _CODINGS)
    return (first_argument(expression) if is_per_sd(variable) else expression).label


def is_per_sd(variable: Variable) -> bool:
    """Whether it is `scale(x)`, with nothing but `among=` to change the scale."""
    tree = variable.expression.tree
    plain = function_of(tree) == "scale" and len(getattr(tree, "arguments", ())) == 1
    return plain and "scale" not in dict(getattr(tree, "options", ()))


def has_levels_of(variable: Variable, name: str) -> bool:
    """Whether its levels are that column's own values."""
    inner = _inside(variable.expression, ("C", "relevel"))
    return bool(variable.levels) and inner.tree == Name(name)


def is_quantiles(variable: Variable) -> bool:
    """Whether its levels are Q1, Q2 and so on, in any order."""
    grouped = function_of(_inside(variable.expression, FACTOR_CALLS).tree) == "quantiles"
    return grouped and set(variable.levels) <= set(_groups(variable))


def quantile_ranges(variable: Variable) -> dict[str, str]:
    """The values that each group holds. They are in ASCII, which every export can print."""
    for digits in range(3, 18):
        cuts = [_plain(cut, digits) for cut in variable.state[-1]]
        if len(set(cuts)) == len(cuts):
            break
    ranges = [f"up to {cuts[0]}", *(f">{a} to {b}" for a, b in pairwise(cuts)), f">{cuts[-1]}"]
    return dict(zip(_groups(variable), ranges, strict=True))


def short_names(columns: Columns) -> tuple[list[str], list[str]]:
    """The coefficients' names for a summary, and notes that say what the names leave out."""
    names, notes = list(columns.names), []
    variables = [] if columns.coding.terms is None else columns.coding.variables
    shortened = [*map(_shortened, variables)]
    uses = Counter(shortened)
    for variable, short in zip(variables, shortened, strict=True):
        short = short if uses[short] == 1 else variable.label
        if short != variable.label:
            names = [name.replace(variable.label, short) for name in names]
            notes.append(f"{short} is {variable.label}.")
    return names, notes


def coding_notes(coding: Coding) -> list[str]:
    """What a reader needs to know of quantile groups and splines."""
    notes, variables = [], [] if coding.terms is None else coding.variables
    for variable in variables:
        if is_quantiles(variable):
            ranges = (f"{level} {values}" for level, values in quantile_ranges(variable).items())
            notes.append(f"The groups of {subject(variable)} are {', '.join(ranges)}.")
    if bases := [subject(variable) for variable in variables if variable.width > 1]:
        notes.append(f"Read the ratios for {', '.join(bases)} from curve(), not from single rows.")
    return notes


def _shortened(variable: Variable) -> str:
    label = variable.label
    if (
        len(label) <= _LONGEST_LABEL
        or (function := function_of(variable.expression.tree)) not in _WORDY
    ):
        return label
    return min(label, f"{function}({first_argument(variable.expression).text}, …)", key=len)


def _inside(expression: Expression, functions: tuple[str, ...]) -> Expression:
    while function_of(expression.tree) in functions:
        if (inner := first_argument(expression)) is expression:
            break
        expression = inner
    return expression


def _groups(variable: Variable) -> list[str]:
    return [f"Q{k + 1}" for k in range(len(variable.state[-1]) + 1)]


def _plain(value: float, digits: int) -> str:
    """To so many significant digits, but with every digit before the point."""
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"
