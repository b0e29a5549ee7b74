"""The verbs that every model shares."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, Literal, TypeAlias

from klncc._borrowing.way import ADAPTIVE, CovType
from klncc._data import settings
from klncc._design.design import Criterion
from klncc._design.study import Observed
from klncc._fitting.folds import Units, given_folds, is_count
from klncc._fitting.grid import Grid
from klncc._fitting.options import Options
from klncc._fitting.parallel import Runner
from klncc._fitting.scoring import read_criterion
from klncc._fitting.search import Resampling, Search
from klncc._fitting.solve import expand_grid, solve
from klncc._fitting.stability import select
from klncc._solver.problem import Limits
from klncc._types import ColumnLike, MatrixLike
from klncc.errors import ConvergenceWarning, DataError, warn
from klncc.lenders import External, Sources
from klncc.results.context import Context, Result
from klncc.results.cross_validation import CrossValidation
from klncc.results.description import raise_warnings
from klncc.results.fit import Fit
from klncc.results.path import Path
from klncc.results.stability import Stability

Externals: TypeAlias = "External | Fit | Mapping[Hashable, External | Fit]"
Values: TypeAlias = 'float | Sequence[float] | Literal["auto"]'
Factors: TypeAlias = "Mapping[str, float] | ColumnLike"
Groups: TypeAlias = 'Literal["terms"] | Sequence[Sequence[str]] | Mapping[str, object] | ColumnLike'
Folds: TypeAlias = "int | str | MatrixLike | Mapping[Hashable, MatrixLike]"


class BaseModel(ABC, Generic[Result]):
    @abstractmethod
    def _prepare(self, options: Options, single: bool) -> tuple[Context[Result], Grid]:
        """Check a verb's keywords. With `single`, each setting must be one number."""

    def fit(
        self,
        *,
        external: Externals | None = None,
        eta: float | Literal["adaptive"] | Mapping[Hashable, float] | None = None,
        sources: Sources | Sequence[Observed] | None = None,
        tau: float | None = None,
        lam: float = 0.0,
        alpha: float = 1.0,
        penalty_factor: Factors | None = None,
        penalty_groups: Groups | None = None,
        standardize: bool = True,
        tol: float = 1e-6,
        cov_type: CovType = "bias-aware",
        firth: bool = False,
    ) -> Result:
        """Fit at one setting. With no arguments this is R's ``clogit`` or ``coxph``.

        Parameters
        ----------
        external
            A published model to borrow from: an `External`, a `Fit`, or a dict of those by name.
        eta
            By default ``"adaptive"``: the data rescale the model, and set aside the terms that
            disagree. A number from 0 to infinity is its weight in the published KL estimate, or in
            the model's own ``method``. For a dict of models, a dict with the same names.
        sources
            Other data sets to borrow from: a `Sources`, or a list of models.
        tau
            How far to favour the target over the sources, from 0 to 1.
        lam, alpha
            The elastic net's strength, and its mix from ridge (0) to lasso (1), as in glmnet.
        penalty_factor
            A multiplier for each column's penalty, or a dict by column or term in which the rest
            are 1. A factor of 0 exempts the column.
        penalty_groups
            Columns that enter and leave together: ``"terms"``, lists of names, ``{group: names}``,
            ``{name: group}``, or a label for each column.
        standardize
            Whether the penalty sees columns at unit variance. Results are in your units.
        tol
            The largest ``kkt`` that counts as converged. Unpenalised fits go further.
        cov_type
            After borrowing: ``"bias-aware"`` intervals are valid for any lender, and narrower for
            a good one. ``"exchangeable"`` ones assume that it has the target's coefficients.
        firth
            Whether to use Firth's penalised likelihood, which is finite under separation. It takes
            no lender and no ``lam``.

        Returns
        -------
        Fit
            Or, for a `MultiTask`, a `MultiTaskFit`.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_infert()
        >>> model = klncc.ConditionalLogit(data[["spontaneous"]], data.case, data.stratum)
        >>> model.fit().coef.round(2).to_dict()
        {'spontaneous': 1.18}
        >>> published = klncc.External({"spontaneous": 0.8})
        >>> model.fit(external=published, eta=1).coef.round(2).to_dict()
        {'spontaneous': 0.97}
        >>> model.fit(external=published).eta
        'adaptive'
        """
        penalty = (lam, alpha, penalty_factor, penalty_groups, standardize)
        options = Options(external, eta, sources, tau, *penalty, tol, cov_type, firth)
        context, grid = self._prepare(options, single=True)
        (setting,) = expand_grid(context.plan, grid)
        places, solutions, stops = solve(context.plan, [setting])
        if not places:
            raise DataError(stops[0])
        raise_warnings(context.plan, solutions)
        return context.result(setting, solutions[0])

    def fit_path(
        self,
        *,
        external: Externals | None = None,
        eta: Values | Literal["adaptive"] | Mapping[Hashable, Values] | None = None,
        sources: Sources | Sequence[Observed] | None = None,
        tau: Values | None = None,
        lam: Values = 0.0,
        alpha: float | Sequence[float] = 1.0,
        penalty_factor: Factors | None = None,
        penalty_groups: Groups | None = None,
        standardize: bool = True,
        tol: float = 1e-6,
        cov_type: CovType = "bias-aware",
    ) -> Path[Result]:
        """Fit every combination of the values of ``eta``, ``tau``, ``alpha`` and ``lam``.

        Parameters
        ----------
        external, sources
            The published models and the other data sets to borrow from, as for `fit`.
        eta, tau
            Their weights: one value, several, or by default an automatic grid. With
            ``eta="adaptive"`` the external score is an unpenalised column, and ``lam`` falls on
            the departures from it.
        lam
            The penalty's strengths. ``"auto"`` is 100 values, falling from the one that keeps
            every penalised coefficient at zero.
        alpha
            One mix from ridge (0) to lasso (1), or several.
        penalty_factor, penalty_groups, standardize, tol, cov_type
            As for `fit`.

        Returns
        -------
        Path
            The fits, with λ varying fastest.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(100, columns=20, seed=1)
        >>> path = klncc.ConditionalLogit(study.X, study.case, study.sets).fit_path(lam="auto")
        >>> path.coef.shape
        (100, 20)
        """
        penalty = (lam, alpha, penalty_factor, penalty_groups, standardize)
        options = Options(external, eta, sources, tau, *penalty, tol, cov_type)
        context, grid = self._prepare(options, single=False)
        points = expand_grid(context.plan, grid)
        limits = Limits(saturation=grid.lam is None)
        found, solutions, stops = solve(context.plan, points, limits).finished()
        stopped = " ".join(list(dict.fromkeys(stops))[:3]) or None
        if not found:
            raise DataError(stopped)
        if stopped and grid.lam is not None:
            warn(
                f"The path has {len(found)} of {len(points)} points. {stopped}", ConvergenceWarning
            )
        raise_warnings(context.plan, solutions)
        return Path(stopped, context, tuple(points[i] for i in found), solutions)

    def fit_cv(
        self,
        *,
        external: Externals | None = None,
        eta: Values | Literal["adaptive"] | Mapping[Hashable, Values] | None = None,
        sources: Sources | Sequence[Observed] | None = None,
        tau: Values | None = None,
        lam: Values = 0.0,
        alpha: float | Sequence[float] = 1.0,
        penalty_factor: Factors | None = None,
        penalty_groups: Groups | None = None,
        standardize: bool = True,
        tol: float = 1e-6,
        cov_type: CovType = "bias-aware",
        criterion: Criterion = "deviance",
        folds: Folds = 5,
        repeats: int | Literal["auto"] = "auto",
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> CrossValidation[Result]:
        """Choose how much to borrow, or to penalise, by cross-validation on the target.

        Parameters
        ----------
        external, sources
            The published models and the other data sets to borrow from, as for `fit`. They must
            not have seen the target's people.
        eta, tau, lam, alpha
            The candidates, as for `fit_path`. A lender's weight is searched by default, and the
            penalty if you pass ``lam="auto"``. For many columns, add ``eta="adaptive"``.
        penalty_factor, penalty_groups, standardize, tol, cov_type
            As for `fit`.
        criterion
            ``"deviance"``, ``"concordance"``, or for matched sets ``"brier"``.
        folds
            How many; or a label for each row, a table of labels with a column for each repeat, or
            the name of a column of the formula's data. Sets and clusters stay whole.
        repeats
            How many random splits to average. ``"auto"`` is up to 20, and fewer on large problems,
            but at least five for under 200 sets or events.
        seed
            Of the splits. The answer depends on it, but not on the row order or on ``n_jobs``.
        n_jobs
            How many threads fit the folds, or −1 for all. ``joblib.parallel_config`` can name
            another backend, such as Dask.

        Returns
        -------
        CrossValidation
            The scores, and in ``best`` the chosen fit on all the data.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(100, seed=1)
        >>> model = klncc.ConditionalLogit(study.X, study.case, study.sets)
        >>> model.fit_cv(external=klncc.External(study.external_coef())).best.eta > 1
        True
        """
        penalty = (lam, alpha, penalty_factor, penalty_groups, standardize)
        options = Options(external, eta, sources, tau, *penalty, tol, cov_type)
        context, grid = self._prepare(options, single=False)
        context.refuse_own_rows("fit_cv")
        plan = context.plan
        search = Search(plan, grid, read_criterion(criterion, [study for study, _ in plan.targets]))
        units = [Units.of(plan, k) for k in range(len(plan.targets))]
        runner = Runner.checked(n_jobs, "Cross-validating")
        search.run(units, read_resampling(context, folds, repeats, seed), runner)
        return CrossValidation._of(context.tuned(search.candidates), search)

    def select_stable(
        self,
        *,
        threshold: float = 0.75,
        false_selections: float = 1.0,
        pairs: int = 50,
        seed: int = 0,
        n_jobs: int | None = None,
        **options: object,
    ) -> Stability:
        """Find the columns that the lasso selects in most half-samples of whole sets.

        Parameters
        ----------
        threshold
            The share of half-samples, above one half, that must select a column.
        false_selections
            The expected number to allow. It sets how many columns each half-sample may select.
        pairs
            How many times to split the target into two halves.
        seed, n_jobs
            As for `fit_cv`.
        **options
            The keywords of `fit`, except ``cov_type``, ``firth`` and ``lam``, which falls until
            enough columns are selected.

        Returns
        -------
        Stability
            The selected columns, and how often each was chosen.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(200, coef=[0.8] + [0] * 29, seed=1)
        >>> klncc.ConditionalLogit(study.X, study.case, study.sets).select_stable().selected
        ['x0']
        """
        if "lam" in options:
            raise DataError("select_stable chooses its own lam. Set false_selections instead.")
        given = Options.from_keywords(options, f"{type(self).__name__}.select_stable")
        context, grid = self._prepare(given._replace(lam=1.0), single=True)
        if (ADAPTIVE,) in grid.eta:
            raise DataError(
                "An adaptive fit keeps all the external model's columns, so it selects none. Pass "
                "select_stable a number for eta=."
            )
        context.refuse_own_rows("select_stable")
        threshold = settings.number(threshold, "threshold", 0.5, 1, exclusive=True)
        found = select(
            context.plan,
            replace(grid, lam=None),
            threshold,
            settings.number(false_selections, "false_selections", 0, exclusive=True),
            settings.whole(pairs, "pairs", 1, 10_000),
            settings.whole(seed, "seed"),
            Runner.checked(n_jobs, "Resampling"),
        )
        return Stability(threshold, context.plan.labels(), *found)


def read_resampling(context: Context[Any], folds: Any, repeats: Any, seed: Any) -> Resampling:
    if not is_count(folds):
        folds = given_folds(context.plan, context.provenances, context.by_target(folds, "folds"))
    return Resampling.checked(folds, repeats, seed)
