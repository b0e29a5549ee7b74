"""A model from a formula that R has expanded and evaluated.

R gives the values of each variable, and its text. If klncc's own formulas compute the same values
from that text, the model uses the text, and so can be saved, lent and drawn as any other. If not,
it uses R's values as further columns, which R must compute again for new data.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from klncc._data.column import Column, as_numbers, read_column
from klncc._data.formula.bases import MAX_DEGREE
from klncc._data.formula.operators import r_text
from klncc._data.formula.syntax import parse_expression
from klncc._data.formula.terms import Term, column_names
from klncc._data.formula.tokens import quote
from klncc._data.formula.variable import as_covariate, learn
from klncc._data.frame import Frame, require_frame
from klncc._data.labels import factorise
from klncc._from_r.spelling import Spelling
from klncc._from_r.values import Held
from klncc.errors import DataError
from klncc.models import ConditionalLogit, CoxModel, Model

_SAME = 1e-9  # relative to a variable's largest value; the two languages round differently


class _Settled(NamedTuple):
    """An expression that gives a variable's values on the rows in the subset."""

    text: str
    learned: str | None = None  # the text to keep, once it has learned from all the rows


class _Reader:
    """`data` has every row, since R learns knots and centres before it takes the subset."""

    def __init__(self, data: pd.DataFrame, is_subset: bool) -> None:
        self.frame: Frame = require_frame(data)
        self._is_subset = is_subset
        self.added: dict[str, Any] = {}
        self.reads: dict[str, list[str]] = {}

    def settle(self, part: dict[str, Any], may_learn: bool = False) -> _Settled:
        if (values := part.get("values")) is None:
            return _Settled(quote(part["label"]))
        columns = [read_column(column, str(name)) for name, column in values.items()]
        if (probe := part.get("probe")) is not None:
            return self._abridged(part, require_frame(probe), columns, may_learn)
        text, learns = next(_fitting(part["texts"], self.frame, columns), (None, False))
        if text is not None and not (learns and self._is_subset):
            return _Settled(text)
        stand_in = self._add({name: column.array for name, column in values.items()})
        if text is not None and may_learn:
            return _Settled(stand_in, text)
        self.reads |= dict.fromkeys(values, part["reads"])
        return _Settled(stand_in)

    def _abridged(
        self, part: dict[str, Any], probe: Frame, columns: list[Column], may_learn: bool
    ) -> _Settled:
        """R has evaluated the variable only on the rows of `probe`. If refused, it does all."""
        text, learns = next(_fitting(part["texts"], probe, columns), (None, False))
        if text is None or (learns and not may_learn):
            raise DataError(f"Only R can compute {part['label']}.")
        if not (learns and self._is_subset):
            return _Settled(text)
        whole = as_numbers(learn(parse_expression(text), self.frame, None)[1], text)
        values = whole.reshape(len(whole), -1).T
        return _Settled(self._add(dict(zip(part["values"], values, strict=True))), text)

    def _add(self, columns: dict[str, Any]) -> str:
        """The text that stands for these further columns."""
        self.added |= columns
        names = ", ".join(map(quote, columns))
        return names if len(columns) == 1 else f"cbind({names})"


def _fitting(texts: list[str], frame: Frame, columns: list[Column]) -> Iterator[tuple[str, bool]]:
    """The texts that give these columns, and whether each learns from the data."""
    for text in texts:
        try:
            variable, ours = learn(parse_expression(text), frame, None)
        except DataError:
            continue
        if _same(ours, columns):
            yield text, bool(variable.state)


def build_model(
    data: pd.DataFrame,
    rows: Any,
    matched: bool,
    response: list[dict[str, Any]],
    variables: list[dict[str, Any]],
    terms: list[dict[str, Any]],
    complete: int,
    options: dict[str, Any],
) -> Held:
    """`rows` are the positions in the subset, if any, of which R counts `complete` as usable."""
    reader = _Reader(data, rows is not None)
    left = ", ".join(reader.settle(part).text for part in response)
    left = left if matched else f"Surv({left})"
    follow_up, reader.reads = reader.reads, {}
    settled = [_variable(reader, variable) for variable in variables]
    data = data.assign(**reader.added) if reader.added else data
    formula = f"{left} ~ {_right_side(settled, variables, terms)}"
    with warnings.catch_warnings():
        # R's na.action has already said what becomes of these rows.
        warnings.filterwarnings("ignore", r"Dropped \d+ of \d+ rows for missing values")
        model = (ConditionalLogit if matched else CoxModel).from_formula(
            formula, data if rows is None else data.take(rows), **options
        )
    if (lost := complete - model._study.rows) or model._provenance.lacking:
        raise DataError(
            f"{abs(lost)} rows have a value that only one of R and klncc reads as missing, such as "
            f"a blank label. Make it NA, or name it. Missing: {_counts(model)}."
        )
    _keep_learned(model, settled, reader.frame, rows)
    spelling = _spelling(model, settled, variables, terms)
    return Held(model, spelling, {k: v for k, v in reader.reads.items() if k not in follow_up})


def _counts(model: Model) -> str:
    return ", ".join(f"{name}: {n}" for name, n in model._provenance.missing_counts.items())


def _variable(reader: _Reader, variable: dict[str, Any]) -> list[_Settled]:
    """Its forms: as it stands and, for a factor with other contrasts than klncc's, under those."""
    if (role := variable["role"]) != "covariate":
        arguments = ", ".join(reader.settle(part).text for part in variable["parts"])
        return [_Settled(f"{role}({arguments})")]
    plain = reader.settle(variable["parts"][0], may_learn=True)
    if (matrix := variable.get("contrasts")) is None:
        return [plain]
    arguments = _texts(variable["levels"])
    if not variable["polynomial"] or len(matrix) > MAX_DEGREE + 1:
        numbers = ", ".join(map(repr, matrix.ravel().tolist()))
        arguments += f", c({numbers}), names={_texts(variable['names'])}"
    texts = (text and f"contrasts({text}, {arguments})" for text in plain)
    return [plain, _Settled(*texts)]  # type: ignore[arg-type]


def _texts(values: list[str]) -> str:
    return "c(" + ", ".join('"' + re.sub(r'(["\\])', r"\\\1", v) + '"' for v in values) + ")"


def _forms(settled: list[list[_Settled]], term: dict[str, Any]) -> list[_Settled]:
    """A factor that keeps all its levels in a term has no contrasts there."""
    pairs = zip(term["variables"].tolist(), term["full"].tolist(), strict=True)
    return [settled[k][0 if full else -1] for k, full in pairs]


def _right_side(
    settled: list[list[_Settled]], variables: list[dict[str, Any]], terms: list[dict[str, Any]]
) -> str:
    products = [":".join(form.text for form in _forms(settled, term)) for term in terms]
    used = {k for term in terms for k in term["variables"].tolist()}
    text = " + ".join(products + [f[0].text for k, f in enumerate(settled) if k not in used])
    if all(len(term["variables"]) == 1 for term in terms):
        return text or "1"
    # A product lists its variables in the order in which the formula first names them.
    first = [form.text for k in sorted(used) for form in settled[k]]
    first = [text for text in first if any(text in product for product in products)]
    return f"{' + '.join(first)} - {' - '.join(first)} + {text}"


def _same(ours: Column, theirs: list[Column]) -> bool:
    first, size = theirs[0], len(ours.values)
    gaps = [np.zeros(size, bool) if c.missing is None else c.missing for c in (ours, *theirs)]
    if not np.array_equal(gaps[0], np.any(gaps[1:], axis=0)):
        return False
    if ours.levels is not None or first.levels is not None:
        if ours.levels is None or first.levels is None:
            return False
        (a, labels), (b, levels) = (factorise(column, "") for column in (ours, first))
        return np.array_equal(a, b) and [*map(r_text, labels)] == list(levels)
    matrix = ours.values.reshape(size, -1)
    if matrix.shape[1] != len(theirs) or ours.is_logical != first.is_logical:
        return False
    known = ~gaps[0] if gaps[0].any() else slice(None)
    for values, column in zip(matrix.T, theirs, strict=True):
        x, y = (np.asarray(v[known], dtype=np.float64) for v in (values, column.values))
        with np.errstate(invalid="ignore"):
            close = np.abs(x - y).max(initial=0) <= _SAME * np.abs(y).max(initial=0) < np.inf
        if not close and not np.array_equal(x, y):
            return False
    return True


def _keep_learned(model: Model, settled: list[list[_Settled]], whole: Frame, rows: Any) -> None:
    """Replace each stand-in with its expression, and what that learned from all the rows."""
    learned = {
        parse_expression(form.text): parse_expression(form.learned)
        for forms in settled
        for form in forms
        if form.learned
    }
    if not learned:
        return
    table, variables = model._provenance, {}
    kept = rows if table.rows.kept is None else rows[table.rows.kept]
    for stand_in in table.coding.variables:
        if stand_in.expression in learned:
            variable, column = learn(learned[stand_in.expression], whole, None)
            variables[stand_in] = as_covariate(variable, column.take(kept))[0]
    terms = tuple(
        Term(tuple(variables.get(v, v) for v in term.variables), term.full)
        for term in table.coding.as_terms()
    )
    coding = replace(table.coding, columns=column_names(terms), terms=terms)
    model._study.coding, model._provenance = coding, replace(table, coding=coding)


def _spelling(
    model: Model,
    settled: list[list[_Settled]],
    variables: list[dict[str, Any]],
    terms: list[dict[str, Any]],
) -> Spelling:
    spelling = Spelling()
    for forms, variable in zip(settled, variables, strict=True):
        for text in filter(None, (text for form in reversed(forms) for text in reversed(form))):
            spelling.terms[parse_expression(text).label] = variable["label"]
    ours, theirs = model._study.coding.as_terms(), [term for term in terms if term["columns"]]
    if len(ours) != len(theirs):
        raise DataError("Two of the formula's terms are the same. Keep one.")
    for term, known in zip(ours, theirs, strict=True):
        if term.width != len(known["columns"]):
            raise DataError(
                f"klncc cannot code {known['label']} as R does. Add its main effects to the "
                "formula, or give its factors treatment contrasts."
            )
        spelling.terms[term.label] = known["label"]
        spelling.columns.update(zip(term.names, known["columns"], strict=True))
    return spelling
