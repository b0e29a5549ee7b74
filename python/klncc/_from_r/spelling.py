"""R's names for a model's columns and terms, and for the arguments that messages mention."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from klncc._data import Coding
from klncc._data.formula.operators import r_text
from klncc._data.formula.syntax import Call, Constant, first_argument, function_of
from klncc._data.formula.variable import Variable

_WORDS = {
    "lam": "lambda",
    "True": "TRUE",
    "False": "FALSE",
    "None": "NULL",
    "NaN": "NA",
    "cov_type": "cov.type",
    "penalty_factor": "penalty.factor",
    "penalty_groups": "penalty.groups",
    "false_selections": "false.selections",
    "case_fraction=": "case.fraction=",
    "competing_event=": "competing.event=",
    "klncc.NestedCaseControl": "kl_ncc",
    "risk_stratum=": "risk.stratum=",
    "set_time=": "set.time=",
    "at_risk=": "at.risk=",
    "n_jobs": "n.jobs",
    "per_sd": "per.sd",
    "fit_cv": "kl_cv",
    "fit_path": "kl_path",
    "check_external": "kl_check_external",
    "select_stable": "kl_stability",
    "sample_ncc": "kl_sample_ncc",
    "predict_risk": "kl_risk",
    "curve()": "kl_curve()",
    "klncc.External": "kl_external",
    "ConditionalLogit": "kl_clogit",
    "CoxModel": "kl_coxph",
    "a dict": "a named list",
    "pickle it": "use saveRDS()",
    "data.dropna(subset=[...])": "na.omit()",
    "klncc.CaseCohort": "kl_case_cohort",
    "p_values": "p.values",
    "column cohort_row": "column cohort_position",
    "fit takes one": "A single fit takes one",
    "Pass sets=, or use": "Use",
    ", or pass the labels as sets= or strata=": "",
    "when the model is built": "in the list sampling",
    ', or pass missing="drop" to leave such rows out': ", or leave such rows out",
    "numpy.diag(se**2)": "diag(se^2)",
    "na_values= (pandas) or null_values= (polars, Arrow)": "na.strings",
    "Replace it with None": "Replace it with NA",
    'decimal=",", thousands= or na_values=': 'dec="," or na.strings',
    "design.model()": "the design",
    "ConditionalLogit.from_formula(...).scan(...)": "kl_scan() of the sample",
    '{"age": 2}': "c(age = 2)",
    '{"sex": "Sex", ("sex", "f"): "Women"}': 'c(sex = "Sex")',
    # The R package adds these columns to the data, under names that no formula would use.
    **{f"({name})": name for name in ("weights", "cluster", "id", "start", "stop", "status")},
}
# A word in single quotes is one of the user's names.
_EITHER = "|".join(map(re.escape, sorted(_WORDS, key=len, reverse=True)))
_WORD = re.compile(rf"(?:(?<![\w'.])|(?=,))(?:{_EITHER})(?:(?<!\w)|(?![\w']))")


@dataclass(frozen=True)
class Spelling:
    """R's name for each of klncc's. A logical `x` is the term x, and the column xTRUE."""

    terms: dict[str, str] = field(default_factory=dict)  # and variables
    columns: dict[str, str] = field(default_factory=dict)

    def __or__(self, other: Spelling) -> Spelling:
        return Spelling(self.terms | other.terms, self.columns | other.columns)

    def term(self, name: str) -> str:
        return self.terms.get(name, name)

    def column(self, name: str) -> str:
        return self.columns.get(name, name)

    def with_columns(self, coding: Coding) -> Spelling:
        """Add R's usual names for the columns that have none yet, as those of a loaded fit."""
        terms = {
            term.label: ":".join(map(self._variable, term.variables)) for term in coding.terms or ()
        }
        return Spelling(terms, dict(self._usual(coding))) | self

    def from_r(self, names: Any) -> Any:
        """klncc's names for R's: in a text, in a list, or as the keys of a dict."""
        ours = {
            theirs: name for name, theirs in (*reversed(self.terms.items()), *self.columns.items())
        }

        def translated(value: Any) -> Any:
            if isinstance(value, dict):
                return {ours.get(name, name): translated(each) for name, each in value.items()}
            if isinstance(value, list):
                return [*map(translated, value)]
            return ours.get(value, value) if isinstance(value, str) else value

        return translated(names)

    def keys_from_r(self, named: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.from_r(list(named)), named.values(), strict=True))

    def labels(self, text: str) -> str:
        """The text with R's names of columns and terms."""
        names = self.columns | self.terms
        if found := [name for name, theirs in names.items() if name != theirs and name in text]:
            either = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
            text = re.sub(rf"(?<![\w.])(?:{either})(?!\w)", lambda match: names[match[0]], text)
        return text

    def text(self, text: str) -> str:
        """A message, also with R's names of functions and arguments."""
        return _WORD.sub(lambda match: _WORDS[match[0]], self.labels(text))

    def _usual(self, coding: Coding) -> Iterator[tuple[str, str]]:
        for term in coding.terms or ():
            for name, parts in term.columns():
                if name not in self.columns:
                    pairs = zip(term.variables, parts, strict=True)
                    yield name, ":".join(self._variable(v) + _suffix(v, k) for v, k in pairs)

    def _variable(self, variable: Variable) -> str:
        expression = variable.expression
        if function_of(expression.tree) == "contrasts":
            expression = first_argument(expression)
        return self.terms.get(variable.label, expression.label)


def _suffix(variable: Variable, part: int) -> str:
    if variable.kind == "factor":
        return r_text(variable.levels[part])
    if variable.kind == "logical":
        return r_text(bool(part))
    if isinstance(call := variable.expression.tree, Call) and call.function == "contrasts":
        names = dict(call.options).get("names")
        if isinstance(names, Call) and isinstance(name := names.arguments[part], Constant):
            return str(name.value)
        if len(call.arguments) + len(call.options) == 2:
            return (".L", ".Q", ".C")[part] if part < 3 else f"^{part + 1}"
    return str(part + 1) if variable.width > 1 else ""
