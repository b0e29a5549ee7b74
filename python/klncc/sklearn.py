"""Both designs as scikit-learn estimators."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from inspect import currentframe
from traceback import walk_stack
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd

from klncc._data.column import Floats, listing
from klncc._design.design import Criterion
from klncc._extras import needs
from klncc._fitting.options import SHARED
from klncc._fitting.scoring import read_criterion
from klncc._types import ColumnLike, MatrixLike
from klncc.errors import DataError
from klncc.lenders import External, Sources
from klncc.models import ConditionalLogit, CoxModel, Model
from klncc.results.fit import Fit

with needs("scikit-learn", "sklearn"):
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["ConditionalLogitEstimator", "CoxEstimator"]

E = TypeVar("E", bound="_Estimator")
_SetCounts: TypeAlias = dict[Hashable, Counter[Hashable]]  # each set's cases and controls
_ROUTING = (
    "A search passes them on only after sklearn.set_config(enable_metadata_routing=True), and "
    "through a Pipeline only in recent versions of scikit-learn, such as 1.9."
)


class _Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    def __init__(
        self,
        *,
        external: External | Fit | Mapping[str, External | Fit] | None = None,
        eta: float | Literal["adaptive"] | Mapping[str, float] | None = None,
        sources: Sources | Sequence[Model] | None = None,
        tau: float | None = None,
        lam: float = 0.0,
        alpha: float = 1.0,
        penalty_factor: ColumnLike | Mapping[str, float] | None = None,
        penalty_groups: ColumnLike | Mapping[Hashable, object] | None = None,
        standardize: bool = True,
        tol: float = 1e-6,
        ties: Literal["exact", "efron", "breslow"] | None = None,
        criterion: Criterion = "deviance",
    ) -> None:
        self.external = external
        self.eta = eta
        self.sources = sources
        self.tau = tau
        self.lam = lam
        self.alpha = alpha
        self.penalty_factor = penalty_factor
        self.penalty_groups = penalty_groups
        self.standardize = standardize
        self.tol = tol
        self.ties = ties
        self.criterion = criterion

    def predict(self, X: MatrixLike) -> Floats:
        """Compute each row's risk score.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            Rows with the columns that the estimator was fitted to.

        Returns
        -------
        numpy.ndarray
            Xβ: a log odds or log hazard ratio, up to a constant.

        Examples
        --------
        >>> import klncc
        >>> infert = klncc.datasets.load_infert()
        >>> X, y = infert[["induced", "spontaneous"]], infert[["case", "stratum"]]
        >>> klncc.sklearn.ConditionalLogitEstimator().fit(X, y).predict(X[:2]).round(2).tolist()
        [5.38, 1.41]
        """
        check_is_fitted(self)
        return np.array(self.result_.predict(self._covariates(X, reset=False)), dtype=np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _model(self, x: Any, y: Any, groups: Any, **options: Any) -> Model: ...

    def _fit(self: E, X: Any, y: Any, groups: Any, weights: Any) -> E:
        model = self._study(self._covariates(X, reset=True), y, groups, weights)
        read_criterion(self.criterion, [model._study])
        self.result_ = model.fit(**{name: getattr(self, name) for name in SHARED})
        self.grouped_ = groups is not None
        self.coef_ = self.result_.coef[model.columns].to_numpy(copy=True)
        return self

    def _score(self, X: Any, y: Any, groups: Any, weights: Any) -> float:
        check_is_fitted(self)
        try:
            self._check_held_out(y, groups)
            model = self._study(self._covariates(X, reset=False), y, groups, weights)
            return self._criterion(model)
        except ValueError as error:
            if not _in_search():
                raise
            # A search turns an error here into NaN for every candidate, and then takes the first.
            # It does stop at a score that is no number, and prints it.
            return cast(float, error)

    def _criterion(self, model: Model) -> float:
        value = float(self.result_.score(model)[read_criterion(self.criterion, [model._study])])
        if np.isnan(value) and self.result_.converged:
            raise DataError(f"These rows give no {self.criterion}. Use fewer, larger folds.")
        return value if self.criterion == "concordance" else -value

    @abstractmethod
    def _check_held_out(self, y: Any, groups: Any) -> None: ...

    def _study(self, x: Any, y: Any, groups: Any, weights: Any) -> Model:
        if y is None:
            raise DataError("This estimator requires y to be passed, but the target y is None.")
        ties = {} if self.ties is None else {"ties": self.ties}
        return self._model(x, y, _by_position(groups), weights=_by_position(weights), **ties)

    def _covariates(self, X: Any, reset: bool) -> Any:
        """A frame keeps its names and index, by which lenders are matched."""
        x = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csc",
            dtype=(np.float64, np.float32),
            ensure_min_samples=2 if reset else 1,
        )
        index = X.index if isinstance(X, pd.DataFrame) else None
        names = getattr(self, "feature_names_in_", None)
        if names is None:
            return x
        return pd.DataFrame(x if isinstance(x, np.ndarray) else x.toarray(), index, names)


class ConditionalLogitEstimator(_Estimator):
    """`ConditionalLogit` for scikit-learn.

    ``y`` has the columns (case, set). With metadata routing, ``y`` may instead mark the cases, and
    the sets come as ``sets``. A search must keep each set whole, as ``GroupKFold`` does.

    Parameters
    ----------
    external : External, Fit, or a dict of those by name, optional
        The model to borrow from. It is matched to X's columns by name.
    eta : float, "adaptive", or a dict by the names in ``external``, optional
        The external model's weight, from 0 to infinity.
    sources : Sources, or a list of models, optional
        Other data sets to borrow from.
    tau : float, optional
        How far to favour the target over the sources, from 0 to 1.
    lam : float, default 0
        The penalty's strength.
    alpha : float, default 1
        The penalty's mix, from ridge (0) to lasso (1).
    penalty_factor : sequence or dict, optional
        A multiplier for each column's penalty, or a dict by column in which the rest are 1.
    penalty_groups : sequence or dict, optional
        Columns that enter together: lists of names, ``{group: names}``, ``{name: group}``, or a
        label for each column.
    standardize : bool, default True
        Whether the penalty sees the columns at unit variance.
    tol : float, default 1e-6
        The largest ``kkt`` that counts as converged.
    ties : {"exact", "efron", "breslow"}, optional
        The likelihood for sets with several cases. The default is ``"exact"``.
    criterion : {"deviance", "concordance", "brier"}, default "deviance"
        What `score` reports.

    Attributes
    ----------
    coef_ : numpy.ndarray
        The coefficients of X's columns.
    result_ : Fit
        The whole fit.

    Examples
    --------
    >>> import klncc
    >>> from sklearn.model_selection import GridSearchCV, GroupKFold
    >>> infert = klncc.datasets.load_infert()
    >>> X, y = infert[["induced", "spontaneous"]], infert[["case", "stratum"]]
    >>> estimator = klncc.sklearn.ConditionalLogitEstimator()
    >>> search = GridSearchCV(estimator, {"lam": [1.0, 0.001]}, cv=GroupKFold(5))
    >>> search.fit(X, y, groups=infert["stratum"]).best_params_
    {'lam': 0.001}
    """

    __metadata_request__fit: ClassVar = {"sets": True}
    __metadata_request__score: ClassVar = {"sets": True}
    _fitted_sets: _SetCounts | None = None

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sets: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> ConditionalLogitEstimator:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            The covariates. Every argument is lined up with its rows by position.
        y : array or data frame
            The columns (case, set), where a case is 1 and a control 0; or the cases alone.
        sets : array, optional
            Each row's matched set, if ``y`` does not have it.
        sample_weight : array, optional
            Each row's weight, which must be the same within a set.

        Returns
        -------
        ConditionalLogitEstimator
            This estimator, fitted.

        Examples
        --------
        >>> import klncc
        >>> infert = klncc.datasets.load_infert()
        >>> X, y = infert[["induced", "spontaneous"]], infert[["case", "stratum"]]
        >>> klncc.sklearn.ConditionalLogitEstimator().fit(X, y).coef_.round(2).tolist()
        [1.41, 1.99]
        """
        self._fit(X, y, sets, sample_weight)
        self._fitted_sets = self._sets(y, sets)
        return self

    def score(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sets: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> float:
        """Measure the ``criterion`` on these rows alone, so that larger is better.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            The covariates. Every argument is lined up with its rows by position.
        y : array or data frame
            The columns (case, set), where a case is 1 and a control 0; or the cases alone.
        sets : array, optional
            Each row's matched set, if ``y`` does not have it. Sets that were cut in two, with
            the other part in the fit, are refused.
        sample_weight : array, optional
            Each row's weight, which must be the same within a set.

        Returns
        -------
        float
            Minus the deviance per event, the concordance, or minus the Brier score.

        Examples
        --------
        >>> import klncc
        >>> infert = klncc.datasets.load_infert()
        >>> X, y = infert[["induced", "spontaneous"]], infert[["case", "stratum"]]
        >>> round(klncc.sklearn.ConditionalLogitEstimator().fit(X, y).score(X, y), 2)
        -1.55
        """
        return self._score(X, y, sets, sample_weight)

    def _model(self, x: Any, y: Any, groups: Any, **options: Any) -> Model:
        return ConditionalLogit(x, *self._outcome(y, groups), **options)

    def _outcome(self, y: Any, sets: Any) -> list[Any]:
        """Each row's case indicator and set."""
        columns = (_columns(y) or [np.asarray(y)]) + ([] if sets is None else [np.asarray(sets)])
        if len(columns) == 1:
            raise DataError(
                f"Give y the columns (case, set), or pass the sets as sets=. {_ROUTING}"
            )
        if len(columns) > 2:
            raise DataError("y must have the columns (case, set) or, beside sets=, only the cases.")
        return columns

    def _sets(self, y: Any, sets: Any) -> _SetCounts:
        counts: _SetCounts = defaultdict(Counter)
        rows = zip(*(column.ravel().tolist() for column in self._outcome(y, sets)), strict=False)
        for case, label in rows:
            counts[label][case] += 1
        return dict(counts)

    def _check_held_out(self, y: Any, groups: Any) -> None:
        fitted, scored = self._fitted_sets or {}, self._sets(y, groups)
        shared = [label for label in scored if label in fitted]
        if not shared or scored == fitted:
            return
        # In a search a label means one set. Outside it, another study may use the same labels, and
        # a cut shows in parts that lack a case or a control.
        broken = [
            s for s in shared if scored[s] != fitted[s] and 1 in map(len, (scored[s], fitted[s]))
        ]
        if _in_search() or 2 * len(broken) > len(shared):
            raise DataError(
                f"The split has cut matched sets in two: {listing(shared)}. Keep each set whole, "
                "with cv=GroupKFold() or GroupShuffleSplit(), and the sets passed as groups=."
            )


class CoxEstimator(_Estimator):
    """`CoxModel` for scikit-learn.

    ``y`` has the columns (time, event) or (entry, time, event), or is scikit-survival's structured
    array of (event, time). ``strata`` is optional metadata, which a search passes on to `score`
    only with metadata routing.

    Parameters
    ----------
    external : External, Fit, or a dict of those by name, optional
        The model to borrow from. It is matched to X's columns by name.
    eta : float, "adaptive", or a dict by the names in ``external``, optional
        The external model's weight, from 0 to infinity.
    sources : Sources, or a list of models, optional
        Other data sets to borrow from.
    tau : float, optional
        How far to favour the target over the sources, from 0 to 1.
    lam : float, default 0
        The penalty's strength.
    alpha : float, default 1
        The penalty's mix, from ridge (0) to lasso (1).
    penalty_factor : sequence or dict, optional
        A multiplier for each column's penalty, or a dict by column in which the rest are 1.
    penalty_groups : sequence or dict, optional
        Columns that enter together: lists of names, ``{group: names}``, ``{name: group}``, or a
        label for each column.
    standardize : bool, default True
        Whether the penalty sees the columns at unit variance.
    tol : float, default 1e-6
        The largest ``kkt`` that counts as converged.
    ties : {"efron", "breslow"}, optional
        The likelihood for tied events. The default is ``"efron"``.
    criterion : {"deviance", "concordance"}, default "deviance"
        What `score` reports.

    Attributes
    ----------
    coef_ : numpy.ndarray
        The coefficients of X's columns.
    result_ : Fit
        The whole fit.

    Examples
    --------
    >>> import klncc
    >>> from sklearn.model_selection import GridSearchCV
    >>> gbsg = klncc.datasets.load_gbsg().sample(frac=1, random_state=0)
    >>> X, y = gbsg[["hormon", "grade", "nodes"]], gbsg[["rfstime", "status"]]
    >>> search = GridSearchCV(klncc.sklearn.CoxEstimator(), {"lam": [1.0, 0.001]})
    >>> search.fit(X, y).best_params_
    {'lam': 0.001}
    """

    __metadata_request__fit: ClassVar = {"strata": True}
    __metadata_request__score: ClassVar = {"strata": True}

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        strata: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> CoxEstimator:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            The covariates. Every argument is lined up with its rows by position.
        y : array or data frame
            The columns (time, event) or (entry, time, event), or scikit-survival's array.
        strata : array, optional
            Groups with their own baseline hazard.
        sample_weight : array, optional
            Each row's weight.

        Returns
        -------
        CoxEstimator
            This estimator, fitted.

        Examples
        --------
        >>> import klncc
        >>> gbsg = klncc.datasets.load_gbsg()
        >>> X, y = gbsg[["hormon", "grade"]], gbsg[["rfstime", "status"]]
        >>> klncc.sklearn.CoxEstimator().fit(X, y).coef_.round(2).tolist()
        [-0.33, 0.43]
        """
        return self._fit(X, y, strata, sample_weight)

    def score(
        self,
        X: MatrixLike,
        y: MatrixLike,
        strata: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> float:
        """Measure the ``criterion`` on these rows alone, so that larger is better.

        Parameters
        ----------
        X : array, data frame or sparse matrix
            The covariates. Every argument is lined up with its rows by position.
        y : array or data frame
            The columns (time, event) or (entry, time, event), or scikit-survival's array.
        strata : array, optional
            Each row's stratum. It is required if the fit had strata.
        sample_weight : array, optional
            Each row's weight.

        Returns
        -------
        float
            Minus the deviance per event, or the concordance.

        Examples
        --------
        >>> import klncc
        >>> gbsg = klncc.datasets.load_gbsg()
        >>> X, y = gbsg[["hormon", "grade"]], gbsg[["rfstime", "status"]]
        >>> estimator = klncc.sklearn.CoxEstimator(criterion="concordance").fit(X, y)
        >>> round(estimator.score(X, y), 2)
        0.6
        """
        return self._score(X, y, strata, sample_weight)

    def _model(self, x: Any, y: Any, groups: Any, **options: Any) -> Model:
        *entry, time, event = _survival_columns(y)
        return CoxModel(x, time, event, entry[0] if entry else None, groups, **options)

    def _check_held_out(self, y: Any, groups: Any) -> None:
        if self.grouped_ and groups is None:
            raise DataError(f"The fit was stratified, so score needs strata too. {_ROUTING}")


def _in_search() -> bool:
    """Whether scikit-learn is scoring a fold. It gives an estimator no sign of that."""
    return any(
        frame.f_code.co_name == "_score"
        and frame.f_globals.get("__name__", "").startswith("sklearn.model_selection")
        for frame, _ in walk_stack(currentframe())
    )


def _by_position(values: Any) -> Any:
    """scikit-learn lines rows up by position, where klncc would use a Series' index."""
    return None if values is None else np.asarray(values)


def _columns(y: Any) -> list[Any]:
    """The columns of y, each with its own type. A plain vector has none."""
    if isinstance(y, pd.DataFrame):
        return [column.to_numpy() for _, column in y.items()]
    y = np.asarray(y)
    return [y[name] for name in y.dtype.names or ()] or (list(y.T) if y.ndim == 2 else [])


def _survival_columns(y: Any) -> list[Any]:
    columns = _columns(y)
    if len(columns) == 2 and np.asarray(y).dtype.names and columns[0].dtype == bool:
        return columns[::-1]
    if len(columns) not in (2, 3):
        raise DataError(
            "y must have the columns (time, event) or (entry, time, event), or be a structured "
            f"array from scikit-survival. It has the shape {np.shape(y)}."
        )
    return columns
