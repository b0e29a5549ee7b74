"""Errors that are sums over a study's rows, kept as linear maps of its score residuals.

Written out, such an error has a value for every row and column, which a sparse study has no room
for. Only its variance is ever wanted, and that follows from the variance of the scores.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from klncc._data.column import Floats
from klncc._inference.residuals import Scores, sparse_score_covariance


@dataclass(frozen=True, eq=False)
class Influence:
    """Each row's part of a vector's error: the sum of some matrices, each times its scores."""

    parts: Mapping[Scores, Floats]

    @staticmethod
    def of(scores: Scores, matrix: Floats | None = None) -> Influence:
        """The scores, or a square `matrix` times them, with zeros for the study's other columns."""
        spread = np.zeros((scores.study.width, len(scores.columns)))
        spread[scores.columns] = np.eye(len(scores.columns)) if matrix is None else matrix
        return Influence({scores: spread})

    def mapped(self, linear: Callable[[Floats], Floats]) -> Influence:
        """`linear` acts along the first axis."""
        return Influence({scores: linear(matrix) for scores, matrix in self.parts.items()})

    def times(self, left: Floats) -> Influence:
        return self.mapped(left.__matmul__)

    def __add__(self, other: Influence) -> Influence:
        parts = dict(self.parts)
        for scores, matrix in other.parts.items():
            parts[scores] = parts.get(scores, 0) + matrix
        return Influence(parts)

    def __sub__(self, other: Influence) -> Influence:
        return self + other.mapped(np.negative)

    def joined(self, other: Influence) -> Influence:
        """This vector, and then the other."""
        first, second = (len(next(iter(each.parts.values()))) for each in (self, other))
        above = self.mapped(lambda matrix: np.pad(matrix, ((0, second), (0, 0))))
        return above + other.mapped(lambda matrix: np.pad(matrix, ((first, 0), (0, 0))))

    def variance(self) -> Floats:
        study = next(iter(self.parts)).study
        if study.is_sparse:
            maps = np.hstack([*self.parts.values()])
            return maps @ sparse_score_covariance(*self.parts) @ maps.T
        by_row = sum(matrix @ scores.by_row for scores, matrix in self.parts.items())
        return study.design.variance_of_total(np.asarray(by_row))
