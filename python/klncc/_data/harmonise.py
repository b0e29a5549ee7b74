"""Coding a term alike in every data set that has it, so that one coefficient has one meaning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from klncc._data.column import listing
from klncc._data.formula.memory import State
from klncc._data.formula.syntax import Call, function_of
from klncc._data.formula.terms import Term, build_matrix, column_names
from klncc._data.formula.variable import Variable
from klncc._data.labels import check_spelling, factorise, level_text, plain_level
from klncc._data.names import FACTOR_CALLS, fold, match_names
from klncc._data.table import ModelMatrix, Provenance
from klncc.errors import DataError, warn

# What a variable is, apart from how it is coded: its family, and what that is applied to.
Key: TypeAlias = tuple[str, str]

_FAMILIES = {name: name for name in ("bs", "ns", "poly", "scale", "contrasts")} | {
    "center": "scale"
}


def harmonise(tables: Sequence[Provenance]) -> list[Provenance]:
    """Recode each shared term as the first table that has it does. The target comes first.

    A table that needs no change is returned as it is, and any other as a `ModelMatrix`. What
    cannot be recoded is refused.
    """
    if all(table.frame is None for table in tables):
        _refuse_near_names(tables)
        return list(tables)
    keys = [_keys(table.coding.variables) for table in tables]
    _refuse_different_forms(keys)
    shared: dict[Key, Variable] = {}
    for table, own in zip(tables, keys, strict=True):
        for variable, key in own.items():
            if key in shared:
                shared[key] = _merge(shared[key], _with_state(variable, shared[key].state, table))
            else:
                shared[key] = variable
    leaders: dict[frozenset[Key], dict[Key, bool]] = {}
    result = []
    for table, own in zip(tables, keys, strict=True):
        terms = tuple(_follow(term, own, shared, leaders) for term in table.coding.as_terms())
        result.append(_recode(table, terms, {v: shared[key] for v, key in own.items()}))
    _refuse_near_names(result)
    return result


def _keys(variables: list[Variable]) -> dict[Variable, Key]:
    """Two variables of one table that would share a key are told apart by their text."""
    keys = {variable: _key(variable) for variable in variables}
    counts = Counter(keys.values())
    return {v: key if counts[key] == 1 else (key[0], v.label) for v, key in keys.items()}


def _key(variable: Variable) -> Key:
    tree = variable.expression.tree
    family = "factor" if variable.kind == "factor" else _FAMILIES.get(function_of(tree) or "", "")
    wrappers = FACTOR_CALLS if family == "factor" else tuple(_FAMILIES)
    while isinstance(tree, Call) and tree.arguments and tree.function in wrappers:
        tree = tree.arguments[0]
        wrappers = wrappers if family == "factor" else ()
    return family, repr(tree).replace("function='np.", "function='")


def _refuse_different_forms(keys: list[dict[Variable, Key]]) -> None:
    """Refuse a column that two tables both use, but in no common form or spelling."""
    seen: dict[str, dict[Key, Variable]] = {}
    for own in keys:
        uses: dict[str, dict[Key, Variable]] = {}
        for variable, key in own.items():
            if len(variable.expression.names) == 1:
                uses.setdefault(fold(variable.expression.names[0]), {})[key] = variable
        for name, forms in uses.items():
            earlier = seen.setdefault(name, forms)
            if earlier.keys().isdisjoint(forms):
                first, second = (_describe(next(iter(f.values()))) for f in (earlier, forms))
                raise DataError(
                    f"One data set has {first} where another has {second}. Give the term the "
                    "same name, type and form in each."
                )
            earlier.update(forms)


def _describe(variable: Variable) -> str:
    return f"the {'factor' if variable.kind == 'factor' else 'numeric term'} {variable.label!r}"


def _with_state(variable: Variable, state: State, table: Provenance) -> Variable:
    """A factor with the levels that it takes under another table's cut points."""
    if variable.kind != "factor" or variable.state == state or table.frame is None:
        return variable
    variable = replace(variable, state=state)
    levels = factorise(variable.evaluate(table.frame), variable.label).labels
    return replace(variable, levels=tuple(map(plain_level, levels)))


def _merge(leader: Variable, other: Variable) -> Variable:
    """The leader, with the levels that only the other has after its own."""
    if leader.kind == "logical" and other.kind == "number":
        return replace(leader, kind="number")
    known = {level_text(level) for level in leader.levels}
    added = tuple(level for level in other.levels if level_text(level) not in known)
    for level in added:
        for alike in (v for v in leader.levels if fold(level_text(v)) == fold(level_text(level))):
            check_spelling([alike, level], f"Across the data sets, {leader.label!r}")
    if len(added) == len(other.levels) and min(len(added), len(known)) > 1:
        warn(
            f"The data sets share no level of {leader.label!r}: one has {listing(leader.levels)} "
            f"and another {listing(added)}. If these mean the same, spell them alike."
        )
    return replace(leader, levels=leader.levels + added)


def _follow(
    term: Term,
    own: dict[Variable, Key],
    shared: dict[Key, Variable],
    leaders: dict[frozenset[Key], dict[Key, bool]],
) -> Term:
    """The term with the shared variables, in the order of the first table that has it."""
    full = {own[variable]: flag for variable, flag in zip(term.variables, term.full, strict=True)}
    leader = leaders.setdefault(frozenset(full), full)
    variables = tuple(shared[key] for key in leader)
    if leader != full or any(full[k] and shared[k].kind == "number" for k in full):
        raise DataError(
            f"The term {term.label!r} is coded differently in two data sets. Give its variables "
            "the same types, and the same main effects, in each."
        )
    return Term(variables, tuple(leader.values()))


def _recode(
    table: Provenance, terms: tuple[Term, ...], shared: dict[Variable, Variable]
) -> Provenance:
    if table.frame is None or terms == table.coding.terms:
        return table
    values = {}
    for own, leader in shared.items():
        # A factor keeps its own expression, whose levels= or labels= describe its own data.
        reader = replace(leader, expression=own.expression) if own.kind == "factor" else leader
        column = values[leader.expression] = reader.encode(table.frame)
        if column.missing is not None:
            raise DataError(
                f"{own.label!r} has no value in {table.rows.first(column.missing)} when it is "
                "coded as in the target. Compute it as a column in each data set."
            )
    coding = replace(table.coding, columns=column_names(terms), terms=terms)
    x = build_matrix(terms, values, table.rows)
    return replace(ModelMatrix(x=x, **table.provenance()), coding=coding)


def _refuse_near_names(tables: Sequence[Provenance]) -> None:
    """Columns are shared by exact name, so two spellings of one would silently split it."""
    known = dict.fromkeys(tables[0].columns)
    for table in tables[1:]:
        own = set(table.columns)
        added = [name for name in table.columns if name not in known]
        others = [name for name in known if name not in own]
        for name, j in zip(added, match_names(added, others, "a source"), strict=True):
            if j is not None:
                raise DataError(
                    f"One data set has the column {others[j]!r} and another has {name!r}. Spell "
                    "them alike or, if they do differ, give them clearly different names."
                )
        known.update(dict.fromkeys(added))
