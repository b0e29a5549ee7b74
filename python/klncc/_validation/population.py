"""The people who are judged: a whole cohort, or a sample with weights that stand for one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from klncc._data.column import Codes, Floats, Mask
from klncc._design.inclusion import Inclusion
from klncc._design.raking import Weights
from klncc._validation.outcomes import Outcomes

_MOST_LEVERAGE = 0.5


class Population:
    """A whole cohort. An estimate's error is the sum of its derivatives in people's weights."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes, self.weights = outcomes, np.ones(len(outcomes.event))

    def variances(self, derivatives: Floats) -> Floats:
        """From estimates × people."""
        return np.asarray(np.einsum("ij,ij->i", derivatives, derivatives))

    def variances_by_cell(self, derivatives: Floats, cell: Codes) -> Floats:
        """For derivatives that are each person's censoring weight times a value for their cell."""
        return derivatives**2 @ np.bincount(cell, self.outcomes.weight**2)

    def degrees_of_freedom(self, derivatives: Floats) -> float:
        return np.inf


class SampledPopulation(Population):
    def __init__(
        self,
        cohort: Outcomes,
        inclusion: Inclusion,
        sampled: Mask,
        people: Codes,
        cheap: Floats | None,
    ) -> None:
        """`people` are those of the `sampled` who have risks. `cheap` is a risk known for all."""
        self.outcomes, (event, competing, weight) = cohort.take(people), cohort
        # Those who were lost count as a random part of the cases, or of the others.
        judged, drawn = (np.bincount(event[among], minlength=2) for among in (people, sampled))
        kept = judged / drawn.clip(1)
        basic = [np.ones(len(event)), weight * event, weight * ~event]
        fuller = [*basic, weight * competing]
        if cheap is not None:
            fuller += [cheap, basic[1] * cheap, basic[2] * cheap, basic[2] * cheap**2]
        for variables in map(np.array, (fuller, basic)):
            own = variables[:, people]
            sample = Weights(
                inclusion.take(sampled),
                members=(sampled.cumsum() - 1)[people],
                people=people,
                probability=inclusion.probability[people] * kept[event[people] * 1],
                auxiliary=own,
                stands_for=own + (variables.sum(axis=1) - own.sum(axis=1))[:, None] / len(people),
                leverage=np.zeros(len(people)),
            )
            if sample.raked is not None:
                break
        self.weights = sample.values
        # A person with a large weight pulls every estimate their way, and hides their error.
        scaled = own * np.sqrt(self.weights)
        scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
        leverage = (np.linalg.pinv(scaled, 1e-7).T * scaled).sum(axis=0)
        self._sample = replace(sample, leverage=leverage.clip(0, _MOST_LEVERAGE))

    def variances(self, derivatives: Floats) -> Floats:
        return self._sample.variance(derivatives).diagonal().clip(0)

    def variances_by_cell(self, derivatives: Floats, cell: Codes) -> Floats:
        return self._sample.variances_by_cell(derivatives, cell, self.outcomes.weight)

    def degrees_of_freedom(self, derivatives: Floats) -> float:
        """Satterthwaite's. A variance that rests on a few large weights is itself uncertain."""
        squares = (derivatives * self.weights) ** 2
        return max(2 * float(squares.sum()) ** 2 / max(float(squares @ squares), 1e-300), 2)
