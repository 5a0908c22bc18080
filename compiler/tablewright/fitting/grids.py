"""Grids that are fitted by backfitting: each in turn, to what the others leave of a score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from tablewright.algebra.slabs import slabs_of
from tablewright.data.binning import Bins
from tablewright.fitting.cells import (
    Cells,
    best_starts,
    locate,
    move_rows,
    smoothed,
    subtract,
    totals_by_cell,
    totals_by_place,
)
from tablewright.fitting.isotonic import make_monotone
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.grids import axis_of, sample_bins
from tablewright_runtime.tables import Channel, GridTable

_PROJECTION_SWEEPS, _BISECTIONS = 3, 6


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
        self._monotone = [bool(backfit.orders[column].direction) for column in columns]
        self._lay_out()
        self.values = np.zeros(self.size)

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

    def totals(self, n_rows: int) -> Floats:
        """[2, *shape]: the residuals and the weights of the first rows."""
        cells, by_row = self._cells(n_rows), (self._backfit.residuals, self._backfit.weights)
        return np.array([totals_by_cell(cells, amounts, self.size) for amounts in by_row]).reshape(2, *self.shape)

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
        self.assign_monotone(values)

    def assign(self, values: Floats) -> None:
        subtract(self.cells, values - self.values, self._backfit.weights, self._backfit.residuals)
        self.values = values

    def reband(self, axis: int, prices: Floats, most_bands: int) -> None:
        """Finds an axis's bands afresh, where one that starts at a place must remove `prices[place]` of error."""
        backfit, before, inner = self._backfit, self.levels[axis], prod(self.shape[axis + 1 :])
        numbers, n_lines = np.arange(self.size), self.size // self.shape[axis]
        lines = (numbers // (inner * self.shape[axis]) * inner + numbers % inner).astype(np.uint16)
        places, totals = backfit.places[self.columns[axis]], np.zeros((n_lines, len(before), 2))
        totals_by_place(places, self.cells, lines, backfit.weights, backfit.residuals, totals)
        values = self.values.reshape(-1, self.shape[axis], inner).swapaxes(1, 2).reshape(n_lines, -1)[:, before]
        weights = totals[..., 1] + backfit.ridge / len(before)  # so a cell with no rows keeps its value
        sums = totals[..., 0] + weights * values
        starts = _band_starts(sums, weights, prices, before, most_bands)
        if np.array_equal(after := levels_from(starts[1:], len(before)), before):
            return
        sums, weights, self.weights = (
            np.add.reduceat(part, starts, axis=1).reshape(-1, inner, len(starts)).swapaxes(1, 2).flatten()
            for part in (sums, weights, totals[..., 1])
        )
        self.levels[axis] = after
        self._lay_out()
        values, firsts = self._made_monotone(sums / weights), lines // inner * inner * len(starts) + lines % inner
        move_rows(
            places, self.cells, firsts, self._offsets[axis], self.values, values, backfit.weights, backfit.residuals
        )
        self.values = values

    def clear(self) -> None:
        """Leaves a main effect one band."""
        self.reband(0, np.zeros(len(self.levels[0])), 1)

    def beyond(self, others: Sequence[tuple[int, ...]]) -> Floats:
        """The part of its values that grids on these sets of its features could not hold."""
        weights = self.weights.reshape(self.shape) + self._backfit.ridge / self.size
        rest = self.values.reshape(self.shape)
        for columns in [*others] * _PROJECTION_SWEEPS:
            axes = tuple(axis for axis, column in enumerate(self.columns) if column not in columns)
            rest = rest - (weights * rest).sum(axes, keepdims=True) / weights.sum(axes, keepdims=True)
        return rest.ravel()

    def tables(self, mean: float, output: int, budget: int) -> list[GridTable]:
        """The values less their mean, as one grid or, past the budget, as several that add up to it."""
        bands = [levels[self._backfit.orders[c].places] for c, levels in zip(self.columns, self.levels, strict=True)]
        tables = []
        for cube, levels in slabs_of((self.values - mean).reshape(self.shape), bands, self._monotone, budget):
            axes = [*map(axis_of, self.columns, levels)]
            values = cube[np.ix_(*(k[sample_bins(axis)] for k, axis in zip(levels, axes, strict=True)))]
            tables.append(GridTable(tuple(a for a in axes if a.size > 1), (Channel(output),), values.reshape(-1, 1)))
        return tables

    def assign_monotone(self, values: Floats) -> None:
        self.assign(self._made_monotone(values))

    def _made_monotone(self, values: Floats) -> Floats:
        """Each table is monotone by itself, so their sum is. That costs nothing: any monotone sum can be so written."""
        if any(self._monotone):
            orders = [self._backfit.orders[column] for column in self.columns]
            directions = np.array([order.direction for order in orders], np.int32)
            firsts = [
                levels[order.n_loose] if order.direction else 0
                for order, levels in zip(orders, self.levels, strict=True)
            ]
            weights = self.weights + self._backfit.ridge
            make_monotone(values, weights, np.array(self.shape, np.int32), directions, np.array(firsts, np.int32))
        return values


def _band_starts(sums: Floats, weights: Floats, prices: Floats, before: Ints, most_bands: int) -> list[int]:
    """From totals [lines, places]. If the bands would be too many, higher prices are found by bisection."""
    running = np.zeros((2, len(sums), len(prices) + 1))
    sums.cumsum(axis=1, out=running[0, :, 1:])
    weights.cumsum(axis=1, out=running[1, :, 1:])
    last_starts, low, high, factor = np.zeros(len(prices) + 1, np.int32), 1.0, np.inf, 1.0
    kept = np.flatnonzero(np.diff(before, prepend=-1)).tolist() if before[-1] < most_bands else [0]
    for _ in range(_BISECTIONS if most_bands > 1 else 0):
        best_starts(running[0], running[1], factor * prices, last_starts)
        starts = [int(last_starts[-1])]
        while starts[0]:
            starts.insert(0, int(last_starts[starts[0]]))
        if len(starts) > most_bands:
            low = factor
        elif factor == 1 or len(starts) >= max(len(kept), 0.75 * most_bands):
            return starts
        else:
            high, kept = factor, max(starts, kept, key=len)
        factor = min((low * high) ** 0.5, 2 * low * (len(starts) / most_bands + 1) ** 3)
    return kept


def levels_from(starts: Sequence[int] | Ints, n_places: int) -> Ints:
    """The level of each place, where a new one begins at each start."""
    begins = np.zeros(n_places, np.int32)
    begins[np.asarray(starts, np.intp)] = 1
    return np.cumsum(begins, dtype=np.int32)
