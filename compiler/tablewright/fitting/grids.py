"""Grids that are fitted by backfitting: each in turn, to what the others leave of a score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from tablewright.algebra.slabs import slabs_of
from tablewright.data.binning import Bins
from tablewright.fitting.cells import Cells, best_cuts, locate, smoothed, subtract, totals_by_cell
from tablewright.fitting.isotonic import make_monotone
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.grids import axis_of, sample_bins
from tablewright_runtime.tables import Channel, GridTable


@dataclass(frozen=True, eq=False)
class BinOrder:
    """A feature's bins in a row, so that a band is a run of *places*. Bins with no rows borrow a place."""

    places: Ints  # of each bin
    n_loose: int  # places before the intervals; all of them, for labels
    direction: int  # that the intervals must keep, or 0

    @cached_property
    def size(self) -> int:
        return int(self.places.max()) + 1


@dataclass(eq=False)
class Backfit:
    orders: list[BinOrder]
    places: Bins  # [F, M]
    weights: Floats
    residuals: Floats  # each row's weight times what the grids still miss of its score
    ridge: float

    @property
    def error(self) -> float:
        return float((self.residuals**2 / self.weights).sum())


class Grid:
    def __init__(self, backfit: Backfit, columns: tuple[int, ...], levels: Sequence[Ints]) -> None:
        self._backfit, self.columns, self.levels = backfit, columns, list(levels)
        self._column_array = np.array(columns, np.int32)
        self.monotone = [bool(backfit.orders[column].direction) for column in columns]
        self._lay_out()
        self.values = np.zeros(self.size)
        self.last_gains = [np.inf] * len(columns)  # of the best cut on each axis, when last looked for

    def _lay_out(self) -> None:
        self.shape = tuple(int(levels[-1]) + 1 for levels in self.levels)
        self.size = prod(self.shape)
        self._offsets = np.zeros((len(self.columns), max(map(len, self.levels))), np.uint16)
        for axis, levels in enumerate(self.levels):
            self._offsets[axis, : len(levels)] = levels * prod(self.shape[axis + 1 :])

    def _cells(self, n_rows: int) -> Cells:
        cells = np.empty(n_rows, np.uint16)
        locate(self._backfit.places, self._column_array, self._offsets, cells)
        return cells

    def estimated_gain(self, n_rows: int) -> float:
        """How much error fitting this grid would remove, judged on the first rows."""
        backfit = self._backfit
        cells = self._cells(min(n_rows, len(backfit.weights)))
        weights = totals_by_cell(cells, backfit.weights, self.size) + backfit.ridge
        values = totals_by_cell(cells, backfit.residuals, self.size) / weights
        self._keep_directions(values, weights)
        return float(values**2 @ weights) * len(backfit.weights) / len(cells)

    def needs_every_axis(self, least_gain: float) -> bool:
        """Whether it would remove this much more error than it could without any one of its features."""
        backfit = self._backfit
        cells = self._cells(len(backfit.weights))
        residuals, weights = (
            totals_by_cell(cells, by_row, self.size).reshape(self.shape)
            for by_row in (backfit.residuals, backfit.weights)
        )
        axes = ((), *range(len(self.shape)))
        whole, *parts = ((residuals.sum(axis) ** 2 / (weights.sum(axis) + backfit.ridge)).sum() for axis in axes)
        return bool(whole - max(parts) > least_gain)

    def locate_rows(self) -> None:
        """Puts every row in its cell. Needed before `fit`."""
        self.cells = self._cells(len(self._backfit.weights))
        self.weights = totals_by_cell(self.cells, self._backfit.weights, self.size)

    def fit(self, step: float = 1.0) -> None:
        """One damped step toward the best cells, given the other grids."""
        backfit = self._backfit
        weights, residuals = self.weights + backfit.ridge, totals_by_cell(self.cells, backfit.residuals, self.size)
        if len(self.shape) > 1 and self.size > 1:
            values = smoothed(self.values, self.weights, residuals, np.array(self.shape, np.int32), backfit.ridge)
        else:
            values = self.values + step * residuals / weights
        self._keep_directions(values, weights)
        self.assign(values)

    def assign(self, values: Floats) -> None:
        subtract(self.cells, values - self.values, self._backfit.weights, self._backfit.residuals)
        self.values = values

    def best_cuts(self, axis: int) -> tuple[Ints, Floats]:
        """For each band of an axis, the place at which to cut it and the error that this would remove."""
        backfit, inner, bands = self._backfit, prod(self.shape[axis + 1 :]), self.shape[axis]
        numbers = np.arange(self.size)
        lines = (numbers // (inner * bands) * inner + numbers % inner).astype(np.uint16)
        places, levels = backfit.places[self.columns[axis]], self.levels[axis]
        return best_cuts(
            places, self.cells, lines, self.size // bands, levels, backfit.weights, backfit.residuals, backfit.ridge
        )

    def cut(self, starts_by_axis: Mapping[int, Ints]) -> None:
        """Starts a band at each of these places. Both halves keep their values."""
        cube = self.values.reshape(self.shape)
        for axis, starts in starts_by_axis.items():
            before = self.levels[axis]
            self.levels[axis] = after = (before + levels_from(starts, len(before))).astype(np.int32)
            parents = np.empty(after[-1] + 1, np.intp)
            parents[after] = before
            cube = cube.take(parents, axis)
        self.values = cube.ravel()
        self._lay_out()
        self.locate_rows()

    def tables(self, mean: float, output: int, budget: int) -> list[GridTable]:
        """The values less their mean, as one grid or, past the budget, as several that add up to it."""
        bands = [levels[self._backfit.orders[c].places] for c, levels in zip(self.columns, self.levels, strict=True)]
        tables = []
        for cube, levels in slabs_of((self.values - mean).reshape(self.shape), bands, self.monotone, budget):
            axes = [*map(axis_of, self.columns, levels)]
            values = cube[np.ix_(*(k[sample_bins(axis)] for k, axis in zip(levels, axes, strict=True)))]
            tables.append(GridTable(tuple(a for a in axes if a.size > 1), (Channel(output),), values.reshape(-1, 1)))
        return tables

    def _keep_directions(self, values: Floats, weights: Floats) -> None:
        """Each table is monotone by itself, so their sum is. That costs nothing: any monotone sum can be so written."""
        orders = [self._backfit.orders[column] for column in self.columns]
        if any(order.direction for order in orders):
            directions = np.array([order.direction for order in orders], np.int32)
            firsts = [
                levels[order.n_loose] if order.direction else 0
                for order, levels in zip(orders, self.levels, strict=True)
            ]
            make_monotone(values, weights, np.array(self.shape, np.int32), directions, np.array(firsts, np.int32))


def levels_from(starts: Sequence[int] | Ints, n_places: int) -> Ints:
    """The level of each place, where a new one begins at each start."""
    begins = np.zeros(n_places, np.int32)
    begins[np.asarray(starts, np.intp)] = 1
    return np.cumsum(begins, dtype=np.int32)
