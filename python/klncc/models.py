"""The two models: of matched sets, and of a cohort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar, get_args

import pandas as pd

from klncc._data import Provenance, Table, read_arrays, read_formula, settings
from klncc._data.frame import Frame
from klncc._data.markers import read_markers
from klncc._design.cohort import CohortDesign
from klncc._design.design import Criterion, Design, Ties
from klncc._design.matched import MatchedDesign
from klncc._design.study import Observed, Study
from klncc._fitting.compare import compare
from klncc._fitting.grid import Grid
from klncc._fitting.options import Options
from klncc._fitting.parallel import Runner
from klncc._fitting.scan import Test, scan
from klncc._fitting.scoring import read_criterion
from klncc._planning import plan_target
from klncc._storage import stored
from klncc._types import ColumnLike, MatrixLike, TableLike
from klncc.base_model import BaseModel, Folds, read_resampling
from klncc.errors import DataError
from klncc.lenders import External
from klncc.results.comparison import Comparison
from klncc.results.context import TargetContext
from klncc.results.external_check import ExternalCheck, check_external
from klncc.results.fit import Fit

Missing = Literal["raise", "drop"]
CohortTies = Literal["efron", "breslow"]
M = TypeVar("M", bound="Model")


class Model(Observed, BaseModel[Fit]):
    """One data set and its likelihood. It keeps its own copy of the data, and never changes."""

    @property
    def columns(self) -> list[str]:
        """The names of the covariates, as the coefficients will have them."""
        return list(self._provenance.columns)

    @property
    def ties(self) -> str:
        """The rule in use for tied events."""
        return self._study.design.ties

    def compare(
        self,
        *,
        criterion: Criterion = "deviance",
        folds: Folds = 10,
        repeats: int = 1,
        seed: int = 0,
        n_jobs: int | None = None,
        **options: object,
    ) -> pd.DataFrame:
        """Estimate by nested cross-validation whether borrowing, or a penalty, predicts better.

        Parameters
        ----------
        criterion
            What is tuned on, and compared: as for `fit_cv`.
        folds, repeats, seed
            The outer split, as for `fit_cv`.
        n_jobs
            As for `fit_cv`.
        **options
            The keywords of `fit_path` but ``cov_type``. A lender is optional.

        Returns
        -------
        pandas.DataFrame
            A row for each rival: the target's own fits; each external model as published, with a
            refitted slope, with the new columns too, and adaptively; and the fit that `fit_cv`
            would choose. ``vs_internal``, ``vs_ridge``, ``vs_penalised`` and ``vs_borrowed`` are
            differences in ``criterion`` from those rows. Each measure has a standard error, which
            for a difference is paired. Printing shows the main columns, and says who won.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(100, seed=1)
        >>> model = klncc.ConditionalLogit(study.X, study.case, study.sets)
        >>> table = model.compare(external=klncc.External(study.external_coef()))
        >>> print(table.loc["borrowed", "vs_internal"] < 0)
        True
        """
        given = Options.from_keywords(options, f"{type(self).__name__}.compare")
        context, grid = self._prepare(given, single=False)
        context.refuse_own_rows("compare")
        criterion = read_criterion(criterion, [self._study])
        resampling = read_resampling(context, folds, repeats, seed)
        runner = Runner.checked(n_jobs, "Comparing")
        table = compare(context.plan, grid, criterion, resampling, runner)
        return Comparison.of(table, criterion, self._study.design.units_stand_alone)

    def scan(
        self,
        markers: MatrixLike | Sequence[str],
        *,
        test: Test = "lr",
        per_sd: bool = False,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Add each marker in turn to the model's columns, and test it.

        Parameters
        ----------
        markers
            A row for each row of the model's data, and a column for each marker: a table, an array
            of any type of number, a memory map or a sparse matrix. Or names of columns of the
            formula's table. A pandas frame is matched by its index. A missing value drops its row
            for that marker alone.
        test
            ``"lr"`` fits each marker and tests it by the likelihood ratio, or by Wald's test if
            errors are robust. ``"wald"`` always uses Wald's. ``"score"`` is far quicker, and its
            estimate is only the first step from zero towards the fit's. For skewed or rare markers,
            trust small p-values only from ``"lr"`` or, if errors are robust, from ``"score"``.
        per_sd
            Whether estimates and errors are for one standard deviation of the marker, unweighted
            and among its ``rows``. Otherwise they are for one unit.
        n_jobs
            How many threads scan blocks of markers, or −1 for all. ``joblib.parallel_config`` can
            name another backend, such as Dask.

        Returns
        -------
        pandas.DataFrame
            A row for each marker, by name or else by position: its log ratio ``estimate``, ``se``,
            the χ² ``statistic``, ``p_value``, Benjamini and Hochberg's ``q_value``, the ``rows``
            that have it, and a ``status``. That is ``"ok"`` or says why there is no finite
            estimate. A ``"separated"`` marker still has its likelihood-ratio test.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_infert()
        >>> model = klncc.ConditionalLogit.from_formula("case ~ induced + strata(stratum)", data)
        >>> table = model.scan(["spontaneous", "age"])
        >>> table.status.to_dict()
        {'spontaneous': 'ok', 'age': 'constant'}
        >>> print(table.estimate["spontaneous"].round(2))
        1.99
        """
        test = settings.choice(test, "test", get_args(Test))
        per_sd, runner = settings.flag(per_sd, "per_sd"), Runner.checked(n_jobs, "Scanning")
        return scan(self._study, read_markers(markers, self._provenance), test, per_sd, runner)

    def check_external(self, external: External | Fit) -> ExternalCheck:
        """Test a published model against this data. Do it before you borrow.

        Parameters
        ----------
        external
            The model. It must not have seen the target's people.

        Returns
        -------
        ExternalCheck
            Its calibration slope, and tests of whether its coefficients conflict with the data.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(300, seed=1)
        >>> model = klncc.ConditionalLogit(study.X, study.case, study.sets)
        >>> model.check_external(klncc.External(study.external_coef(scale=-1))).slope < 0
        True
        """
        context, _ = self._prepare(Options(external), single=False)
        if len(context.plan.externals) != 1:
            raise DataError("check_external takes one external model.")
        context.refuse_own_rows("check_external")
        return check_external(context.plan.target, context.plan.externals[0].model)

    def _prepare(self, options: Options, single: bool) -> tuple[TargetContext, Grid]:
        return plan_target(self, options, single)

    def _hold(self: M, table: Table, design: Design) -> M:
        study = Study.checked(table.x, design, table.coding)
        Observed.__init__(self, study, Provenance(**table.provenance()))
        return self

    def _state(self) -> dict[str, object]:
        """A model keeps its whole table, since a later lender may need any column of it."""
        return {"study": self._study, "table": self._provenance, "frame": self._provenance.frame}

    @classmethod
    def _restore(cls: type[M], study: Study, table: Provenance, frame: Frame | None) -> M:
        model = cls.__new__(cls)
        Observed.__init__(model, study, replace(table, frame=frame))
        return model

    def __repr__(self) -> str:
        study = self._study
        sizes = f"{study.rows} rows, {study.design.events} events, {study.width} columns"
        return f"<{type(self).__name__}: {sizes}>"


@stored("conditional logit")
class ConditionalLogit(Model):
    """Conditional logistic regression for matched sets with any number of cases.

    Parameters
    ----------
    X
        The covariates: an array, a sparse matrix, or a pandas, polars or Arrow table of numbers.
        For factors, use `from_formula`.
    case, sets
        For each row, whether it is a case, and the label of its set.
    weights
        The same for all rows of a set. Non-integer weights give robust errors.
    offset
        Added to the linear predictor.
    cluster
        Labels of independent units, for robust errors and folds. A set lies within one cluster.
    ties
        The likelihood for sets with several cases.
    missing
        Whether a row with a missing value is an error or is dropped.
    id
        The person, if people recur across sets. Cross-validation then fits on no row of a person
        who is held out. The fit and its errors stay the same.
    set_time, at_risk, case_fraction
        For absolute risk: each set's time; the number that it was drawn from, the case included;
        and the share of the cohort's cases that were given a set.
    risk_stratum, caliper
        For absolute risk from a matched sample: the stratum of exact matching, and whether a
        caliper was used. `sample_ncc` records all five. If ``case_fraction`` is a number that you
        type in, ``caliper`` must be given too.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_infert()
    >>> klncc.ConditionalLogit(data[["spontaneous", "induced"]], data.case, data.stratum)
    <ConditionalLogit: 248 rows, 83 events, 2 columns>
    """

    def __init__(
        self,
        X: MatrixLike,
        case: ColumnLike,
        sets: ColumnLike,
        weights: ColumnLike | None = None,
        offset: ColumnLike | None = None,
        cluster: ColumnLike | None = None,
        ties: Ties = "exact",
        *,
        missing: Missing = "raise",
        id: ColumnLike | None = None,
        set_time: ColumnLike | None = None,
        at_risk: ColumnLike | None = None,
        risk_stratum: ColumnLike | None = None,
        case_fraction: ColumnLike | float | None = None,
        caliper: ColumnLike | bool | None = None,
    ) -> None:
        table = read_arrays(
            X,
            case,
            group=sets,
            weights=weights,
            offset=offset,
            cluster=cluster,
            id=id,
            missing=missing,
            matched=True,
            set_time=set_time,
            at_risk=at_risk,
            risk_stratum=risk_stratum,
            case_fraction=case_fraction,
            caliper=caliper,
        )
        self._hold(table, MatchedDesign.of(table, ties))

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: TableLike,
        *,
        ties: Ties = "exact",
        missing: Missing = "drop",
        **columns: str | Sequence[str] | ColumnLike | float | None,
    ) -> ConditionalLogit:
        """Build the model from a formula, as R's ``clogit`` does.

        Parameters
        ----------
        formula
            Such as ``"case ~ age + C(stage) + strata(set)"``.
        data
            A pandas, polars or Arrow table, or a dict of columns.
        ties, missing
            As for the class, but rows with a missing value are dropped by default.
        **columns
            ``weights``, ``offset``, ``cluster``, ``id`` and the five arguments for absolute risk,
            as names of columns. In a table from `sample_ncc` the last six are found by themselves,
            unless you pass None. In any other, if you pass ``at_risk``, klncc looks for columns
            named ``case_fraction``, ``risk_stratum`` and ``caliper``.

        Returns
        -------
        ConditionalLogit
            The model, not yet fitted.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_infert()
        >>> klncc.ConditionalLogit.from_formula("case ~ C(induced) + strata(stratum)", data).columns
        ['C(induced)[T.1]', 'C(induced)[T.2]']
        """
        _refuse_unknown(columns, "set_time", "at_risk", "risk_stratum", "case_fraction", "caliper")
        table = read_formula(formula, data, missing=missing, matched=True, **columns)
        return cls.__new__(cls)._hold(table, MatchedDesign.of(table, ties))


@stored("cox model")
class CoxModel(Model):
    """Cox regression for a cohort. A row is at risk on (entry, time].

    Parameters
    ----------
    X
        The covariates: an array, a sparse matrix, or a pandas, polars or Arrow table of numbers.
        For factors, use `from_formula`.
    time, event
        For each row, when it leaves, and whether with the event.
    entry
        When it enters, for delayed entry or (start, stop] rows.
    strata
        Labels of groups that have their own baseline hazard.
    weights
        For each row. Non-integer weights give robust errors.
    offset
        Added to the linear predictor.
    cluster
        Labels of independent units, for robust errors. Folds keep a cluster's rows together.
    ties
        The rule for events at the same time.
    missing
        Whether a row with a missing value is an error or is dropped.
    id
        The person, if people have several rows. Folds keep them together. As in R, errors are
        robust if anybody has several events.

    Examples
    --------
    >>> import klncc
    >>> data = klncc.datasets.load_wilms()
    >>> klncc.CoxModel(data[["age", "stage"]], data.edrel, data.rel, strata=data.study)
    <CoxModel: 4028 rows, 571 events, 2 columns>
    """

    def __init__(
        self,
        X: MatrixLike,
        time: ColumnLike,
        event: ColumnLike,
        entry: ColumnLike | None = None,
        strata: ColumnLike | None = None,
        weights: ColumnLike | None = None,
        offset: ColumnLike | None = None,
        cluster: ColumnLike | None = None,
        ties: CohortTies = "efron",
        *,
        missing: Missing = "raise",
        id: ColumnLike | None = None,
    ) -> None:
        table = read_arrays(
            X,
            event,
            group=strata,
            time=time,
            entry=entry,
            weights=weights,
            offset=offset,
            cluster=cluster,
            id=id,
            missing=missing,
            matched=False,
        )
        self._hold(table, CohortDesign.of(table, ties))

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: TableLike,
        *,
        ties: CohortTies = "efron",
        missing: Missing = "drop",
        **columns: str | ColumnLike,
    ) -> CoxModel:
        """Build the model from a formula, as R's ``coxph`` does.

        Parameters
        ----------
        formula
            Such as ``"Surv(time, event) ~ age + strata(site)"`` or
            ``"Surv(entry, time, event) ~ age"``.
        data
            A pandas, polars or Arrow table, or a dict of columns.
        ties, missing
            As for the class, but rows with a missing value are dropped by default.
        **columns
            ``weights``, ``offset``, ``cluster`` and ``id``, as names of columns.

        Returns
        -------
        CoxModel
            The model, not yet fitted.

        Examples
        --------
        >>> import klncc
        >>> data = klncc.datasets.load_wilms()
        >>> klncc.CoxModel.from_formula("Surv(edrel, rel) ~ log(age + 1) + C(histol)", data).columns
        ['log(age + 1)', 'C(histol)[T.2]']
        """
        _refuse_unknown(columns)
        table = read_formula(formula, data, missing=missing, matched=False, **columns)
        return cls.__new__(cls)._hold(table, CohortDesign.of(table, ties))


def _refuse_unknown(columns: Mapping[str, Any], *others: str) -> None:
    for name in columns:
        if name not in ("weights", "offset", "cluster", "id", *others):
            hint = " Put strata(...) in the formula." if name in ("sets", "strata") else ""
            raise TypeError(f"from_formula() got an unexpected keyword argument {name!r}.{hint}")
