"""From a file of format 1, which klncc 0.1.0 wrote, to one of format 2."""

from __future__ import annotations

from collections.abc import Sequence

from klncc._data.formula.syntax import (
    Call,
    Constant,
    Expression,
    Node,
    column_expression,
    parse,
    walk,
)
from klncc._data.formula.tokens import tokenise
from klncc._design.design import Effect
from klncc.errors import DataError, warn
from klncc.results.saving.values import Field

# Format 1 recorded what the ratios of matched sets estimate only by this note.
_NESTED = "The controls were sampled from risk sets, so the ratios are hazard ratios."
_PRODUCTS, _SPECIALS = ("*", "/"), ("%in%", "%%")
_CAN_BE_UNDEFINED = ("/", "%%", "^", "power", "sqrt", "log", "log2", "log10", "log1p")


def upgraded(saved: Field) -> Field:
    """It is changed in place. Whatever is damaged is left for the reader to report."""
    design = saved.at("design").value
    saved.value["effect"] = effect(design, saved.at("report").at("notes").words())
    saved.value.setdefault("uninformed", [])
    saved.value.update(assistance=None, agreement=None, own_baseline=None)
    saved.value.update(margins=None, aliases=[], imputations=None, phases=1)
    for column in saved.at("report").at("beside").items():
        column.value["se"] = ["NaN"] * len(column.at("coef").numbers())
    for coding in (saved.at("coding"), saved.at("joint_coding")):
        if coding.value is not None:
            for role in ("variables", "strata", "offsets"):
                for variable in coding.at(role).items():
                    _keep_meaning(variable)
            strata = coding.at("strata" if design == "cohort" else "risk_strata").value
            coding.value.update(risk_strata=strata, matching=[])
    if (baseline := saved.at("baseline")).value is not None:
        for curve in baseline.at("curves").items():
            if isinstance(curve.value, dict):
                curve.value.update(
                    start="-Infinity", end=baseline.at("horizon").value, covariance=[]
                )
    return saved


def effect(design: str, notes: Sequence[str]) -> Effect:
    return "hazard ratio" if design == "cohort" or _NESTED in notes else "odds ratio"


def stand_in(text: str) -> Expression | None:
    """For an expression that 0.1.0 computed otherwise, a plain column of the same name.

    The coefficients keep their names, and new data must bring the values ready-made.
    """
    try:
        reason = next(filter(None, map(_what_0_1_did, walk(parse(tokenise(text))))), None)
    except DataError:
        return None
    if reason is None:
        return None
    warn(
        f"klncc 0.1.0 computed {text} otherwise than R and today's klncc do: it {reason}. The "
        f"estimates are unchanged. To predict or lend, fit again, or give the data a column named "
        f"{text!r} with the values as 0.1.0 had them."
    )
    return column_expression(text)


def _keep_meaning(variable: Field) -> None:
    text = variable.at("expression").word()
    if column := stand_in(text):
        if variable.at("kind").value == "basis":
            raise DataError(f"{text} no longer means what it did in klncc 0.1.0. Fit it again.")
        variable.value.update(expression=column.text, state=[])


def _what_0_1_did(node: Node) -> str | None:
    match node:
        case Call("is.na") if any(map(_can_be_undefined, walk(node))):
            return "did not count an undefined value, such as 0/0, as missing"
        case Call("%in%", (_, options)) if any(map(_is_na, walk(options))):
            return "never found a missing value among the options"
        case Call(outer, (_, Call(inner) as operand)) if outer in _PRODUCTS and inner in _SPECIALS:
            first: Node = operand
            while isinstance(first, Call) and first.function in (*_SPECIALS, "("):
                first = first.arguments[0]
            if isinstance(first, Call) and first.function in _PRODUCTS:
                return f"applied {inner} to the last factor in the brackets alone"
    return None


def _can_be_undefined(node: Node) -> bool:
    return isinstance(node, Call) and node.function.removeprefix("np.") in _CAN_BE_UNDEFINED


def _is_na(node: Node) -> bool:
    return isinstance(node, Constant) and node.value != node.value
