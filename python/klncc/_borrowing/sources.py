"""Borrowing from other data sets, whose likelihoods join the target's with the weight 1 − τ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from klncc._borrowing.lacking import Lacking, Linearisation, Rule
from klncc._borrowing.way import Axis, Lent, Noise, Setting, Way
from klncc._data.column import Floats, Mask
from klncc._design.alignment import Aligned
from klncc._inference.covariance import embed, score_covariance
from klncc._inference.own_fit import OwnFit
from klncc._solver.problem import Block, Problem
from klncc._storage import stored

Weighting: TypeAlias = Literal["share", "pooled"]


@stored("source terms")
@dataclass(frozen=True, eq=False)
class SourceTerms(Way):
    """It sets the scale and the weight of the target's loss, so it comes before the other ways.

    Under `deviation`, each source's δ follow β.
    """

    sources: tuple[Aligned, ...]
    weighting: Weighting
    rule: Rule
    deviation: float | None

    @property
    def auto_weights(self) -> Axis:
        # A source's weight falls as 1 − τ, and a large source still dominates at τ = 0.99.
        return (0.0, 0.25, *(1 - 2.0**-k for k in range(1, 11)), 1.0)

    @property
    def studies(self) -> Sequence[Aligned]:
        return self.sources

    @property
    def added_coefficients(self) -> int:
        return 0 if self.deviation is None else len(self.sources) * len(self.target.columns.names)

    @cached_property
    def lacking(self) -> list[Lacking]:
        shared = (np.isin(self.target.positions, source.positions) for source in self.sources)
        return [Lacking.of(self.target, has, self.rule) for has in shared]

    @property
    def adjusted(self) -> Mask:
        return np.asarray(np.all([each.adjusted for each in self.lacking], axis=0))

    def problem_key(self, setting: Setting) -> tuple[float | None, bool]:
        return setting.tau, self._is_penalised(setting)

    def add_to(self, problem: Problem, setting: Setting) -> Problem:
        studies, penalty = [self.target.aligned, *self.sources], self.target.penalty
        weights, shares = self._weights(setting)
        coverage, scale = penalty.coverage_and_scale(studies, shares)
        informed = np.zeros((len(studies), len(scale)), dtype=bool)
        for row, (study, positions), weight in zip(informed, studies, weights, strict=True):
            row[positions] = study.varies & (weight > 0)
        read = self._shifted if self._is_penalised(setting) else self._adjusted
        lent = [self._block(k, read[k], w) for k, w in enumerate(weights[1:]) if w > 0]
        shared = replace(
            problem,
            blocks=[problem.blocks[0]._replace(weight=weights[0]), *lent],
            scale=scale,
            weight=penalty.factor * coverage,
            free=np.asarray(informed.any(axis=0)),
            entries=sum(study.entries for study, _ in studies),
            size=sum(study.design.size for study, _ in studies),
        )
        if self.deviation is None:
            return shared
        # A source deviates in the columns that vary both there and in another data set.
        deviates = informed[1:] & (informed.sum(axis=0) > 1)
        group, copies = shared.group, np.arange(len(studies))[:, None]
        return replace(
            shared,
            scale=np.tile(scale, len(studies)),
            weight=(np.where(copies, self.deviation, 1) * shared.weight).ravel(),
            group=None if group is None else (group + copies * (group.max() + 1)).ravel(),
            free=np.r_[shared.free, deviates.ravel()],
        )

    def lends(self, setting: Setting) -> bool:
        return setting.tau != 1

    def lent_estimates(self, estimable: Mask) -> list[Lent]:
        """Each source's own fit on the columns that it shares with the target."""
        target, found = self.target, []
        for study, positions in self.sources:
            shared = np.isin(positions, target.positions[estimable])
            if shared.any() and (fit := OwnFit(study, target.tol).on(shared).finite):
                coef = embed(fit.coef, positions, len(target.columns.names))[target.positions]
                found.append(Lent(estimable & ~np.isnan(coef), np.nan_to_num(coef)))
        return found

    def noise(self, problem: Problem, setting: Setting, coef: Floats) -> Noise:
        variance, by_row = np.zeros((len(coef), len(coef))), []
        for k, weight in enumerate(self._weights(setting)[0][1:] if setting.tau != 1 else ()):
            block, study, positions = (
                self._block(k, self._adjusted[k], weight),
                self._adjusted[k].study,
                self.sources[k].positions,
            )
            own = score_covariance(study, block.own(coef), block.columns)
            variance[np.ix_(block.coefficients, block.coefficients)] += weight**2 * own
            if (linearised := self._linearised[k]) and (moves := linearised.influence) is not None:
                # The source's score moves with the shift, which is minus an offset.
                shared = positions[:, None] == self.target.positions
                curvature = study.information(block.own(coef), np.arange(study.width))
                slope = np.zeros((len(coef), self.target.study.width))
                slope[block.coefficients] = (
                    weight * curvature[block.columns, : len(shared)] @ shared
                )
                by_row.append(moves.times(slope))
        return Noise(variance, by_row=sum(by_row[1:], by_row[0]) if by_row else None)

    def describe(self, setting: Setting) -> list[str]:
        deviation = "" if self.deviation is None else f", deviation = {self.deviation:g}"
        how = f"tau = {setting.tau:.4g}, {self.weighting} weighting{deviation}"
        return [f"Borrows from sources, {how}"] + [
            f"Source {k + 1}: {study.design.counts()[0]}{self.lacking[k].describe(self.target)}"
            for k, (study, _) in enumerate(self.sources)
        ]

    def _weights(self, setting: Setting) -> tuple[list[float], list[float]]:
        """Each study's weight c in the objective, and its weight u in Γ² and σ²."""
        sizes = [self.target.study.design.size, *(study.design.size for study, _ in self.sources)]
        total = sum(sizes)
        lent = [(1 - (setting.tau or 0)) * size / total for size in sizes[1:]]
        shares = [1 - sum(lent), *lent]
        if self.weighting == "share":
            return [share / total for share in shares], [size / total for size in sizes]
        return [share / size for share, size in zip(shares, sizes, strict=True)], shares

    def _is_penalised(self, setting: Setting) -> bool:
        """Only a source with adjusted columns is read otherwise under a penalty."""
        return setting.lam > 0 and any(each.adjusted.any() for each in self.lacking)

    def _block(self, k: int, source: Aligned, weight: float) -> Block:
        block, (study, positions) = Block.of(source, weight), self.sources[k]
        if self.deviation is None:
            return block
        deviations = (k + 1) * len(self.target.columns.names) + positions
        return block._replace(
            coefficients=np.r_[block.coefficients, deviations],
            columns=np.r_[block.columns, np.arange(study.width)],
        )

    @cached_property
    def _linearised(self) -> list[Linearisation | None]:
        target, zeros = self.target, np.zeros(self.target.study.width)
        return [
            each.linearised(target, zeros) if each.adjusted.any() else None for each in self.lacking
        ]

    @cached_property
    def _adjusted(self) -> list[Aligned]:
        return [*map(self._as_reduced_model, self.sources, self._linearised)]

    @cached_property
    def _shifted(self) -> list[Aligned]:
        return [*map(self._with_own_shift, self.sources, self._linearised)]

    def _with_own_shift(self, source: Aligned, linearised: Linearisation | None) -> Aligned:
        """The source with β_m held at the target's own estimate, so that X_o B is an offset.

        As a column, X_o B would let a useless marker stand in for the penalised columns that
        predict it, and so escape their penalty.
        """
        if linearised is None or linearised.fits is None:
            return self._as_reduced_model(source, linearised)
        target, own = self.target, np.nan_to_num(linearised.fits[0].coef)
        shift = linearised.slopes @ own[linearised.lacking.adjusted] - linearised.shift
        shift = target.spread_out(shift[:, None], len(target.columns.names))[source.positions, 0]
        study = source.study.on_columns(source.study.matrix(), source.study.times(shift))
        return Aligned(study, source.positions)

    def _as_reduced_model(self, source: Aligned, linearised: Linearisation | None) -> Aligned:
        """The source with X_o B in the adjusted columns, and the offset −X_o c."""
        if linearised is None:
            return source
        target, parts = self.target, np.c_[linearised.slopes, -linearised.shift]
        added = source.study.times(
            target.spread_out(parts, len(target.columns.names))[source.positions]
        )
        positions = np.r_[source.positions, target.positions[linearised.lacking.adjusted]]
        return Aligned(source.study.with_columns(added[:, :-1], added[:, -1]), positions)
