"""What two features do together beyond their own effects. Such a table averages zero along each of its axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import prod
from typing import Self

import numpy as np

from tablewright.fitting import credibility
from tablewright.fitting.cells import Cells
from tablewright.fitting.classing.backfitting import Backfitting, Smoother
from tablewright.fitting.classing.fine_classes import FineClasses
from tablewright.fitting.classing.partitions import NO_LIMITS, best_bands, totals_by
from tablewright.fitting.solver import Term, basis_of
from tablewright_runtime.arrays import Floats, Ints

# Near ties go to round cuts and to pairs of strong features (effect heredity), as a few rows cannot change those.
# On claim counts this halves how far prices move in a refit.
_ROUGHNESS_COST, _HEREDITY = 0.005, 0.1
_SCREENING_PRICE = 2.5  # for a cell of unsmoothed residuals
_SHORTLIST, _FINALISTS = 16, 4  # pairs that are screened again after each choice, and that are smoothed


@dataclass(frozen=True, eq=False)
class Side:
    """The bands that a feature offers to its two-way tables, which may join them but not cut them."""

    classes: FineClasses
    levels: Ints  # of each class
    evidence: float  # for its one-way effect

    @cached_property
    def of_row(self) -> Cells:
        return self.levels.astype(np.uint16)[self.classes.of_row]

    @cached_property
    def shares(self) -> Floats:
        return totals_by(self.levels, self.classes.shares)

    @cached_property
    def roughness(self) -> Floats:
        return np.asarray(self.classes.roughness[np.unique(self.levels, return_index=True)[1]])

    @cached_property
    def kernel(self) -> Floats:
        classes, first, covariance = self.classes, self.classes.n_special, np.eye(len(self.shares))
        if classes.trend and len(classes) > first:
            walk = classes.kernels[1] + 1.0
            covariance[first:, first:] = credibility.of_bands(walk, self.levels[first:] - first, classes.shares[first:])
        return credibility.centred(covariance, self.shares)


class TwoWay(Smoother):
    def __init__(self, first: Side, second: Side) -> None:
        self.sides, self.shape = (first, second), (len(first.shares), len(second.shares))
        columns = (first.classes.column, second.classes.column)
        super().__init__(_cells_of(first, second), self.shape[0] * self.shape[1], columns)

    def smooth(self, residuals: Floats, hessians: Floats) -> Floats:
        self.hessians = hessians.reshape(self.shape)
        joint = _without_margins(residuals.reshape(self.shape), self.hessians).ravel()
        kernel = np.asarray(np.kron(*(side.kernel for side in self.sides)), np.float64)
        self._effects, self.evidence, self.prior = credibility.of_neighbours([kernel], joint, hessians)
        return self._effects

    def banded(self, price: float) -> "Grid":
        sums = self._effects.reshape(self.shape) * self.hessians
        signal = float(self._effects @ sums.ravel())
        return Grid(self, _best_grid(self.sides, sums, self.hessians, price, signal)[1])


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
        return Term(cells[effect.cells], basis_of(covariance))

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
    bar = 1.0 + np.log(max(len(pairs), 1))

    def promise(pair: tuple[Side, Side]) -> float:
        shape = [len(side.shares) for side in pair]
        residuals, hessians = (part.reshape(shape) for part in fit.totals(_cells_of(*pair), shape[0] * shape[1]))
        return _best_grid(pair, _without_margins(residuals, hessians), hessians + 1.0, _SCREENING_PRICE)[0]

    def merit(pair: TwoWay) -> float:
        return (pair.evidence + promise(pair.sides) / 4) * prod(
            max(side.evidence, 1.0) for side in pair.sides
        ) ** _HEREDITY

    while len(chosen) < most:
        pairs = [pair for pair in pairs if permits((pair[0].classes.column, pair[1].classes.column), chosen)]
        pairs = sorted(pairs, key=promise, reverse=True)[: _SHORTLIST + most]
        finalists = [TwoWay(*pair) for pair in pairs[:_FINALISTS]]
        for finalist in finalists:
            fit.look_at(finalist)
        finalists = [pair for pair in finalists if pair.evidence >= bar]
        if (best := max(finalists, key=merit, default=None)) is None:
            break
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


def _best_grid(
    sides: Sequence[Side], sums: Floats, hessians: Floats, price: float, signal: float = 0.0
) -> tuple[float, tuple[Ints, ...]]:
    """The gain, net of the cells' price, and each side's levels. Each axis in turn is made the best for the other.

    `signal` is the chi-square of the whole effect, a share of which a rough cut must gain.
    """
    margins = hessians.sum(axis=1), hessians.sum(axis=0)
    left, _, right = np.linalg.svd(sums / np.sqrt(np.outer(*margins)), full_matrices=False)
    orders = []  # labels are lined up as in correspondence analysis
    for side, scores, margin in zip(sides, (left[:, 0], right[0]), margins, strict=True):
        first = side.classes.n_special
        ranks = np.arange(len(scores)) if side.classes.trend else scores / np.sqrt(margin)
        orders.append(first + np.argsort(ranks[first:], kind="stable"))
    options = []
    for start in (0, 1):
        joins = [np.arange(size, dtype=np.int32) for size in sums.shape]
        for turn in range(6):
            axis = (start + turn) % 2
            lines = np.eye(joins[1 - axis].max() + 1)[joins[1 - axis]]
            by_line = [(part.T if axis else part) @ lines for part in (sums, hessians)]
            # The other axis starts at its finest and will shrink, so at first a band is charged for fewer cells.
            cost = price * (lines.shape[1] if turn else min(lines.shape[1], 3))
            if len(order := orders[axis]):
                line_sums, line_hessians = (part[order] for part in by_line)
                prices = cost + _ROUGHNESS_COST * signal * sides[axis].roughness[order]
                bands = best_bands(line_sums, line_hessians, line_hessians, NO_LIMITS, len(order), prices)
                joins[axis][order] = sides[axis].classes.n_special + bands
        cell_sums, cell_hessians = (np.eye(joins[axis].max() + 1)[joins[axis]].T @ part for part in by_line)
        options.append((float((cell_sums**2 / cell_hessians - price).sum()), tuple(joins)))
    return max(options, key=lambda option: option[0])
