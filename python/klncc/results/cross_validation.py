"""The result of `fit_cv`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

import numpy as np
import pandas as pd

from klncc._data.column import Array
from klncc._fitting.folds import Splits
from klncc._fitting.search import Search
from klncc._solver.solution import Solutions
from klncc._storage import stored
from klncc.results.context import Context, Result
from klncc.results.description import raise_warnings
from klncc.results.path import settings_table
from klncc.results.summary import Reported, Summary


@stored("cross-validation")
@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Reported, Generic[Result]):
    """Held-out scores of every candidate, and the chosen fits, as `fit_cv` returns them.

    Attributes
    ----------
    criterion
        What was measured.
    best
        The fit, on all the data, with the best score. It is never a separated one.
    best_1se
        The simplest fit within one standard error of that: the one with the largest λ or, when λ
        was not searched, the one that borrows most, judged by the error of paired differences.
    best_index, best_1se_index
        Their rows in `scores`.

    Examples
    --------
    >>> import klncc
    >>> study = klncc.datasets.simulate_matched(100, seed=1)
    >>> cv = klncc.ConditionalLogit(study.X, study.case, study.sets).fit_cv(lam="auto")
    >>> cv.best_1se.lam >= cv.best.lam
    True
    """

    criterion: str
    best: Result
    best_1se: Result
    best_index: int
    best_1se_index: int
    _context: Context[Result]
    _scores: dict[str, Array]
    _splits: Splits

    @staticmethod
    def _of(context: Context[Result], search: Search) -> CrossValidation[Result]:
        chosen = search.best(), search.best_within_one_error()
        solutions = [solution for i in chosen if (solution := search.solution(i)) is not None]
        raise_warnings(search.plan, Solutions.of(solutions))
        best, simplest = map(context.result, (search.candidates[i] for i in chosen), solutions)
        scores = settings_table(search.plan, search.candidates)
        scores |= {"score": search.mean, "se": search.error}
        scores |= {"separated_folds": search.separated_folds}
        return CrossValidation(
            search.criterion, best, simplest, *chosen, context, scores, search.splits
        )

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each candidate: its settings, ``score``, ``se`` and ``separated_folds``.

        ``score`` is NaN if some training fold could not be fitted.
        """
        return pd.DataFrame(self._scores, copy=True)

    @property
    def folds(self) -> pd.DataFrame:
        """Each row's fold, with a column for each repeat. It can be passed back as ``folds``."""
        by_target = zip(*self._splits, strict=True)
        tables = [
            pd.DataFrame(np.column_stack(splits), table.index).rename_axis(columns="repeat")
            for splits, table in zip(by_target, self._context.provenances, strict=False)
        ]
        return self._context.joined(tables)

    def summary(self) -> Summary:
        """The two chosen candidates.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> import klncc
        >>> study = klncc.datasets.simulate_matched(100, seed=1)
        >>> model = klncc.ConditionalLogit(study.X, study.case, study.sets)
        >>> print(model.fit_cv(lam=[0.1, 0.01], repeats=5).summary())
        Cross-validation
        2 candidates, 5 folds, 5 repeats; the score is the held-out deviance
        ...
        """
        scores, splits = self.scores, self._splits
        heading = (
            f"{len(scores)} candidates, {splits[0][0].max() + 1} folds, "
            f"{len(splits)} repeats; the score is the held-out {self.criterion}"
        )
        chosen = scores.iloc[[self.best_index, self.best_1se_index]]
        return Summary("Cross-validation", [heading], chosen.set_axis(["best", "best_1se"]))

    def __repr__(self) -> str:
        return f"<CrossValidation: {len(self._scores['score'])} candidates, best {self.best!r}>"
