"""One fit from the fits to several imputations of the same study."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from klncc._borrowing.way import ADAPTIVE, Setting
from klncc._core import Status
from klncc._data.column import Floats, listing
from klncc._design.alignment import align
from klncc._fitting.target_plan import TargetPlan
from klncc._inference.intervals import Assistance
from klncc._inference.rubin import Imputations, between_covariance
from klncc._solver.solution import Solution
from klncc._storage import fields_of
from klncc.errors import DataError, warn
from klncc.results.analysis import Analysis
from klncc.results.estimate import Estimate
from klncc.results.fit import Fit
from klncc.results.margins import Margins
from klncc.results.report import Report

_RECODED = "Each imputation was refitted with the knots, scales and levels of the first."
_BORROWED = "Each coefficient is the mean of the borrowed ones, and the internal one is pooled."


def pool(fits: Iterable[Fit]) -> Fit:
    """Combine the fits to multiply imputed data by Rubin's rules.

    Intervals use the t distribution, with Barnard and Rubin's degrees of freedom. If knots, scales
    or cut-points differ between the imputations, each is refitted with those of the first.

    After borrowing, ``coef`` is the mean of the borrowed estimates. Rubin's rules are applied to
    the target's own estimates, and the interval is again assisted by the lender.

    Parameters
    ----------
    fits : iterable of Fit
        One model, fitted in the same way and with no penalty to each completed data set.

    Returns
    -------
    Fit
        It reports, tests, predicts relative risk, saves and lends as a loaded fit does. Its `tidy`
        adds ``df`` and ``fmi``, the fraction of missing information. It has no log-likelihood and
        no absolute risk.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_gbsg()
    >>> completed = [data.assign(age=data.age.mask(data.pid == 132, age)) for age in (45, 50, 55)]
    >>> formula = "Surv(rfstime, status) ~ age + hormon"
    >>> fits = [klncc.CoxModel.from_formula(formula, each).fit() for each in completed]
    >>> klncc.pool(fits).tidy().columns[-2:].tolist()
    ['df', 'fmi']
    """
    given = list(fits) if isinstance(fits, Iterable) else []
    if len(given) < 2 or not all(isinstance(fit, Fit) for fit in given):
        raise DataError("pool takes a list of at least two fits, one for each imputation.")
    estimates = [fit._estimate for fit in given]
    _refuse_unlike(estimates)
    recoded = any(_terms(each) != _terms(estimates[0]) for each in estimates)
    estimates = _on_one_coding(estimates) if recoded else estimates
    _refuse_unusable(estimates)
    first, margins = estimates[0], _margins(estimates)
    tested = np.array([each.tested for each in estimates])
    between = between_covariance(tested, tested)
    informative = min(margins.total[0], margins.units)
    complete_df = max(informative - np.count_nonzero(~np.isnan(tested[0])), 1)
    kkt = max(each.solution.kkt for each in estimates)
    coef = _mean(each.solution.coef for each in estimates)
    # What is not pooled describes the model, and is the same in each.
    pooled = replace(
        Estimate(**fields_of(first)),
        setting=_setting([each.setting for each in estimates]),
        solution=Solution(coef, Status.CONVERGED, kkt, np.nan),
        cov=_mean(each.cov for each in estimates) + between,
        report=_report(estimates, recoded),
        baseline=None,
        own_baseline=None,
        discord=None,
        assistance=_assistance([each.assistance for each in estimates if each.assistance]),
        margins=margins,
        aliases=_mean(each.aliases for each in estimates) if first.aliases is not None else None,
        imputations=Imputations(len(estimates), between, float(complete_df)),
        unshareable=next(filter(None, (each.unshareable for each in estimates)), None),
    )
    return Fit(pooled)


def _refuse_unlike(estimates: Sequence[Estimate]) -> None:
    def traits(each: Estimate) -> dict[str, object]:
        adaptive = [eta == ADAPTIVE for eta in each.setting.eta]
        return {
            "design or rule for ties": each.report.title,
            "terms": list(dict.fromkeys(each.columns.terms)),
            "lenders": (each.lenders, each.setting.tau is None, adaptive),
            "kind of interval": (each.assistance is None, each.report.robust),
            "use of the parent cohort": each.two_phase,
            "use of Firth's penalty": each.report.firth,
        }

    for k, each in enumerate(estimates):
        if each.setting.lam:
            raise DataError("Rubin's rules need standard errors, which a penalised fit lacks.")
        if each.imputations:
            raise DataError(f"fits[{k}] is pooled already. Pool all the single fits at once.")
        if not each.solution.converged or each.cov is None:
            raise DataError(
                f"fits[{k}] has no finite estimate and errors. Fit them all with firth=True."
            )
        for what, value in traits(each).items():
            if value != traits(estimates[0])[what]:
                raise DataError(
                    f"fits[{k}] differs from fits[0] in its {what}. Fit each imputation alike."
                )
    if len(sizes := dict.fromkeys(each.report.size for each in estimates)) > 1:
        warn(
            f"The fits differ in size ({listing(sizes, 2)}). Rubin's rules are for imputations of "
            "one study, and do not combine different studies."
        )


def _terms(estimate: Estimate) -> object:
    return estimate.columns.names, estimate.columns.coding.terms


def _on_one_coding(estimates: Sequence[Estimate]) -> list[Estimate]:
    """The same name must mean the same column in each."""
    plain = [each for each in estimates if isinstance(each, Analysis) and not each.plan.ways]
    if len(plain) < len(estimates):
        codings = [set(each.columns.coding.variables) for each in estimates]
        differing = sorted({v.label for v in set.union(*codings) - set.intersection(*codings)})
        raise DataError(
            f"The knots, scale, cut-points or levels of {listing(differing)} differ between the "
            "imputations, and a saved or borrowed fit cannot be refitted. Write the numbers into "
            "the formula, as in ns(x, knots=c(...), Boundary.knots=c(...)), cut(x, c(...)) or "
            "I(x / 2.5)."
        )
    studies, tables, _ = align([each.call.observed[0] for each in plain])
    refitted: list[Estimate] = []
    for each, (study, _), table in zip(plain, studies, tables, strict=True):
        plan = TargetPlan.alone(study, each.plan.tol, each.plan.firth)
        call = replace(each.call, plan=plan, provenances=[table])
        refitted.append(Analysis(call, each.setting, plan.problem(each.setting).solve(plan.tol)))
    _refuse_unlike(refitted)
    return refitted


def _refuse_unusable(estimates: Sequence[Estimate]) -> None:
    unknown = np.isnan([each.coef for each in estimates])
    if (sometimes := unknown.any(axis=0) & ~unknown.all(axis=0)).any():
        raise DataError(
            f"Only some imputations can estimate {listing(estimates[0].labels[sometimes])}. Merge "
            "rare levels, or leave the term out."
        )


def _mean(arrays: Iterable[Floats | None]) -> Floats:
    return np.asarray(np.mean(np.array(list(arrays), dtype=np.float64), axis=0))


def _setting(settings: Sequence[Setting]) -> Setting:
    """Tuned weights differ between the imputations, so their means are reported."""
    first = settings[0]
    if all(each == first for each in settings):
        return first
    tau = None if first.tau is None else float(np.mean([each.tau or 0 for each in settings]))
    eta = _mean(np.array(each.eta) for each in settings)
    return first._replace(eta=tuple(eta.tolist()), tau=tau)


def _assistance(parts: Sequence[Assistance]) -> Assistance | None:
    """Imputing moves the own estimate and the lender's shift from it together, as sampling does."""
    if not parts:
        return None
    own, shift, shared = (np.array(each) for each in zip(*parts, strict=True))
    return Assistance(_mean(own), _mean(shift), _mean(shared) + between_covariance(own, -shift))


def _margins(estimates: Sequence[Estimate]) -> Margins:
    """Counts are means over the imputations."""
    parts = [each.margins for each in estimates if each.margins]
    if len(parts) < len(estimates):
        raise DataError("A file that klncc 0.1.0 saved lacks the number of events. Fit it again.")
    first = parts[0]
    counts = {
        key: _mean(part.counts[key] for part in parts)
        for key in first.counts
        if all(key in part.counts for part in parts)
    }
    rare = tuple(dict.fromkeys(chain(*(part.rare for part in parts))))
    return first._replace(total=_mean(part.total for part in parts), counts=counts, rare=rare)


def _report(estimates: Sequence[Estimate], recoded: bool) -> Report:
    first, reports = estimates[0], [each.report for each in estimates]

    def common(lines: Sequence[list[str]]) -> list[str]:
        shared = (line for line in lines[0] if all(line in other for other in lines))
        return [line for line in shared if line not in first.report.statistics]

    heading = dict.fromkeys([first.report.size, *common([each.heading for each in reports])])
    heading[f"Pooled over {len(estimates)} imputations by Rubin's rules"] = None
    notes = common([each.notes for each in reports])
    notes += [_BORROWED] * bool(first.assistance)
    notes += [_RECODED] * recoded
    beside = {}
    for name in (name for name in first.report.beside if all(name in r.beside for r in reports)):
        coef, se = (np.array(each) for each in zip(*(r.beside[name] for r in reports), strict=True))
        variance = _mean(se**2) + between_covariance(coef, coef).diagonal()
        beside[name] = _mean(coef), np.sqrt(variance)
    return first.report._replace(heading=list(heading), beside=beside, notes=notes, statistics=[])
