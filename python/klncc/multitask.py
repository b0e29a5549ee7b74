"""Several studies with their own coefficients, which select their columns together."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from klncc._data.column import listing
from klncc._design.alignment import align
from klncc._fitting.grid import Grid, read_grid, read_lambdas
from klncc._fitting.options import Options
from klncc._fitting.tasks_plan import TasksPlan
from klncc._storage import refuse_old_pickle, stored
from klncc.base_model import BaseModel
from klncc.errors import DataError
from klncc.models import Model
from klncc.results.tasks import MultiTaskFit, TasksContext


@stored("multitask")
class MultiTask(BaseModel[MultiTaskFit]):
    """Studies that each have their own coefficients, under a penalty that selects columns jointly.

    Its verbs take no lender and no ``firth``, and its fits are of the class `MultiTaskFit`. Your
    own ``folds`` are a dict by task.

    Parameters
    ----------
    models
        A `ConditionalLogit` or `CoxModel` for each task, by name. Columns are aligned by name.

    Examples
    --------
    >>> import klncc
    >>> data, formula = klncc.datasets.load_wilms(), "Surv(edrel, rel) ~ age + stage + histol"
    >>> trials = {k: klncc.CoxModel.from_formula(formula, d) for k, d in data.groupby("study")}
    >>> klncc.MultiTask(trials).fit(lam=0.01).coef.shape
    (3, 2)
    """

    def __init__(self, models: Mapping[Hashable, Model]) -> None:
        given = models.values() if isinstance(models, Mapping) else ()
        if not given or not all(isinstance(model, Model) for model in given):
            raise DataError(
                "MultiTask takes a dict of ConditionalLogit or CoxModel objects by name."
            )
        self._models = dict(models)
        self._studies, self._provenances, self._columns = align(list(given))

    def _prepare(self, options: Options, single: bool) -> tuple[TasksContext, Grid]:
        if options.external is not None or options.sources is not None or options.firth:
            raise DataError(
                "Tasks share only with each other: MultiTask takes no external, sources or firth."
            )
        if options.read_cov_type() != "bias-aware":
            raise DataError("cov_type is for a fit with a lender, and MultiTask takes none.")
        penalty, names = options.read_penalty(self._columns), tuple(self._models)
        plan = TasksPlan(self._columns, penalty, options.read_tol(), self._studies, names)
        grid = read_grid(options, read_lambdas(options, single), single)
        return TasksContext(plan, self._provenances), grid

    def _state(self) -> dict[str, object]:
        return {"models": self._models}

    def __repr__(self) -> str:
        return f"<MultiTask: {listing(self._models)}>"


class Tasks:
    """A name that only the pickles of 0.1.0 ask for."""

    def __new__(cls) -> Tasks:
        refuse_old_pickle()
