"""From a verb's keywords to the plan of one target and its lenders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from klncc._borrowing import METHODS
from klncc._borrowing.adaptive import Adaptive
from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.lacking import settle_rule
from klncc._borrowing.sources import SourceTerms
from klncc._borrowing.way import Target
from klncc._data import Provenance, settings
from klncc._design.alignment import Aligned, align
from klncc._design.study import Observed
from klncc._fitting.grid import Grid, is_penalised, read_grid, read_lambdas
from klncc._fitting.options import Options
from klncc._fitting.target_plan import TargetPlan
from klncc.errors import DataError, warn
from klncc.lenders import External, Sources
from klncc.results.context import TargetContext
from klncc.results.fit import Fit


def plan_target(model: Observed, options: Options, single: bool) -> tuple[TargetContext, Grid]:
    """With `single`, each setting must be one number."""
    sources = _read_sources(options.sources, model)
    (own, *others), tables, columns = align([model, *(sources.models if sources else ())])
    target = Target(*own, columns, options.read_penalty(columns), options.read_tol())
    lambdas = read_lambdas(options, single)
    penalised = is_penalised(lambdas)
    published = _read_externals(options.external)
    adaptive = options.asks_for_adaptive(single, [each.method for each in published.values()])
    terms = _external_terms(published, adaptive, target, tables[0], others, penalised)
    lent = [_source_terms(sources, target, others, penalised)] if sources else []
    grid = read_grid(options, lambdas, single, terms, *lent)
    firth = settings.flag(options.firth, "firth")
    if firth and (terms or lent or penalised):
        raise DataError("firth=True is for the ordinary fit, with no borrowing and no lam.")
    plan = TargetPlan(target, (*lent, *terms), firth)
    seen = tuple(each._seen() for each in published.values())
    context = TargetContext(plan, tables, seen, options.read_cov_type())
    if adaptive:
        context.refuse_own_rows("The adaptive estimate")
    return context, grid


def _read_sources(given: Any, target: Observed) -> Sources | None:
    sources = given if given is None or isinstance(given, Sources) else Sources(given)
    if sources is not None and any(model is target for model in sources.models):
        raise DataError("The target is among its own sources, which would count it twice.")
    return sources


def _source_terms(
    sources: Sources, target: Target, studies: Sequence[Aligned], penalised: bool
) -> SourceTerms:
    if sources.deviation is not None and not penalised:
        warn("Without lam the sources' deviations are free, so nothing is borrowed.")
    rule = settle_rule(sources.absent, target.study, penalised)
    return SourceTerms(target, tuple(studies), sources.weighting, rule, sources.deviation)


def _read_externals(external: Any) -> dict[Any, External]:
    if external is None:
        return {}
    models = dict(external) if isinstance(external, Mapping) else {None: external}
    if not models or not all(isinstance(model, External | Fit) for model in models.values()):
        raise DataError(
            "external must be a klncc.External, a Fit, or a dict of those by name. For "
            "coefficients, pass klncc.External(coef={...})."
        )
    return {name: m.as_external() if isinstance(m, Fit) else m for name, m in models.items()}


def _external_terms(
    models: Mapping[Any, External],
    adaptive: bool,
    target: Target,
    table: Provenance,
    sources: Sequence[Aligned],
    penalised: bool,
) -> list[ExternalTerm]:
    if not models:
        return []
    ways = [Adaptive if adaptive else METHODS[model.method] for model in models.values()]
    informed = target.study.varies.copy()
    for study, positions in sources:
        informed |= np.isin(target.positions, positions[study.varies])
    return [
        ways[k](
            target,
            model._bind(name, table),
            settle_rule(model.absent, target.study, penalised),
            k,
            tuple(j for j, way in enumerate(ways) if way is ways[k]),
            informed,
        )
        for k, (name, model) in enumerate(models.items())
    ]
