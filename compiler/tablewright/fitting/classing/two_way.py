"""What two features do together beyond their own effects. Such a table averages zero along each of its axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from tablewright.fitting import credibility
from tablewright.fitting.cells import Cells
from tablewright.fitting.classing.backfitting import CREDIBLE, Backfitting, Smoother
from tablewright.fitting.classing.grid_cuts import Refinement, Side, refinements
from tablewright.fitting.solver import Term, basis_of
from tablewright_runtime.arrays import Floats, Ints

# The chi-square that a cell must gain, by the count of events: Akaike's 2 on few, where a fine grid would show noise.
_EVENTS, _LEAST_GAINS = (2_000, 10_000), (2.0, 0.03)
_SHORTLIST, _FINALISTS = 16, 4  # pairs that are screened again after each choice, and that are smoothed


class TwoWay(Smoother):
    def __init__(self, first: Side, second: Side) -> None:
        self.sides, self.shape = (first, second), (len(first.shares), len(second.shares))
        columns = (first.classes.column, second.classes.column)
        super().__init__(_cells_of(first, second), self.shape[0] * self.shape[1], columns)
        self.is_chosen = False

    def smooth(self, residuals: Floats, hessians: Floats) -> Floats:
        """What one-way tables leave for their rules is no evidence for a pair, but a chosen one fits what it can."""
        self.hessians, self._grids = hessians.reshape(self.shape), list[Refinement]()
        if self.is_chosen:
            joint = residuals - hessians * residuals.sum() / hessians.sum()
        else:
            joint = _without_margins(residuals.reshape(self.shape), self.hessians).ravel()
        kernel = np.asarray(np.kron(*(side.kernel for side in self.sides)), np.float64)
        self._effects, self.evidence, self.prior = credibility.of_neighbours([kernel], joint, hessians)
        return self._effects

    def banded(self, price: float) -> "Grid":
        if not self._grids:
            least_gain = float(np.interp(self.sides[0].classes.sizes[:, 1:].sum(axis=0).min(), _EVENTS, _LEAST_GAINS))
            sums = self.credence * self._effects.reshape(self.shape) * self.hessians
            self._grids = list(refinements(self.sides, sums, self.hessians, least_gain))
        joins = [grid.joins for grid in self._grids if grid.worth >= price]
        return Grid(self, joins[-1] if joins else tuple(np.zeros(size, np.int32) for size in self.shape))


@dataclass(frozen=True, eq=False)
class Grid:
    effect: TwoWay
    joins: tuple[Ints, ...]  # for each side, the level of each band that it offers

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(levels.max()) + 1 for levels in self.joins)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] if min(self.shape) > 1 else 1

    @property
    def levels(self) -> list[Ints]:
        """For each side, the level of each fine class."""
        return [levels[side.levels] for side, levels in zip(self.effect.sides, self.joins, strict=True)]

    @property
    def term(self) -> Term:
        effect, (rows, columns) = self.effect, self.joins
        cells = (rows[:, None] * self.shape[1] + columns).ravel()
        covariance = credibility.of_bands(
            effect.prior, cells, np.outer(*(side.shares for side in effect.sides)).ravel()
        )
        return Term(cells[effect.cells], basis_of(covariance * effect.prior_scale))

    def within(self, column: int, bands: Ints) -> Self:
        """Without the cuts that the feature's own table lacks. `bands` is that table's level of each class."""
        joins = list(self.joins)
        for place, side in enumerate(self.effect.sides):
            if side.classes.column == column:
                one_way_levels = np.zeros_like(joins[place])
                one_way_levels[side.levels] = bands
                is_cut = (np.diff(joins[place]) != 0) & (np.diff(one_way_levels) != 0)
                joins[place] = np.concatenate([[0], np.cumsum(is_cut)]).astype(np.int32)
        return replace(self, joins=tuple(joins))


def choose_pairs(
    fit: Backfitting, sides: Sequence[Side], most: int, permits: Callable[[tuple[int, int], list[TwoWay]], bool]
) -> list[TwoWay]:
    """Forward selection. A pair needs the more evidence, the more pairs there are to choose from."""
    chosen: list[TwoWay] = []
    pairs = list(combinations(sorted(sides, key=lambda side: side.classes.column), 2))
    bar = float(np.log(max(len(pairs), 2)))

    def promise(pair: tuple[Side, Side]) -> float:
        shape = [len(side.shares) for side in pair]
        residuals, hessians = (part.reshape(shape) for part in fit.totals(_cells_of(*pair), shape[0] * shape[1]))
        first, second = (side.waves for side in pair)
        signals = first.T @ _without_margins(residuals, hessians) @ second
        return credibility.evidence_of_terms(signals.ravel(), ((first**2).T @ hessians @ second**2).ravel())

    def has_evidence(pair: TwoWay) -> bool:
        fit.look_at(pair)
        # Two pairs may show one effect. If both were clear at first they share it, or a near tie would pick either.
        as_rival = min(at_first[pair.sides] - 2 * bar, pair.evidence)
        pair.credence = min(max(pair.evidence - bar, as_rival) / CREDIBLE, 1.0)
        return pair.credence > 0

    at_first = {pair: promise(pair) for pair in pairs}
    while len(chosen) < most:
        pairs = [pair for pair in pairs if permits((pair[0].classes.column, pair[1].classes.column), chosen)]
        promises = {pair: promise(pair) for pair in pairs} if chosen else at_first
        pairs = sorted(pairs, key=promises.__getitem__, reverse=True)[: _SHORTLIST + most]
        finalists = (TwoWay(*pair) for pair in pairs[:_FINALISTS])
        if (best := next(filter(has_evidence, finalists), None)) is None:
            break
        best.is_chosen = True
        chosen.append(best)
        pairs.remove(best.sides)
        fit.sweep([best])
    return chosen


def _cells_of(first: Side, second: Side) -> Cells:
    return first.of_row * np.uint16(len(second.shares)) + second.of_row


def _without_margins(residuals: Floats, hessians: Floats) -> Floats:
    """Less what one-way tables could fit, were it not for their rules."""
    for axis in (0, 1) * 8:
        residuals = residuals - hessians * residuals.sum(axis, keepdims=True) / hessians.sum(axis, keepdims=True)
    return residuals
