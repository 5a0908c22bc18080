"""Grids in the making, and the rows to which they are being fitted."""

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
class Scale:
    """A feature's bins in a row, so that a band is a run of *places*. Bins with no rows borrow a place."""

    places: Ints  # of each bin
    n_loose: int  # places before the intervals; all of them, for labels
    direction: int  # that the intervals must keep, or 0

    @cached_property
    def size(self) -> int:
        return int(self.places.max()) + 1


@dataclass(eq=False)
class Workings:
    scales: list[Scale]
    places: Bins  # [F, M]
    weights: Floats
    pulls: Floats  # each row's weight times what the drafts still miss of its score
    ridge: float

    @property
    def error(self) -> float:
        return float((self.pulls**2 / self.weights).sum())


class Draft:
    def __init__(self, work: Workings, columns: tuple[int, ...], levels: Sequence[Ints]) -> None:
        self._work, self.columns, self.levels = work, columns, list(levels)
        self._column_array = np.array(columns, np.int32)
        self.monotone = [bool(work.scales[column].direction) for column in columns]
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
        locate(self._work.places, self._column_array, self._offsets, cells)
        return cells

    def promise(self, n_rows: int) -> float:
        """How much error fitting this draft would remove, judged on the first rows."""
        work = self._work
        cells = self._cells(min(n_rows, len(work.weights)))
        weights = totals_by_cell(cells, work.weights, self.size) + work.ridge
        values = totals_by_cell(cells, work.pulls, self.size) / weights
        self._keep_directions(values, weights)
        return float(values**2 @ weights) * len(work.weights) / len(cells)

    def needs_every_axis(self, least_gain: float) -> bool:
        """Whether it would remove this much more error than it could without any one of its features."""
        work = self._work
        cells = self._cells(len(work.weights))
        pulls, weights = (
            totals_by_cell(cells, own, self.size).reshape(self.shape) for own in (work.pulls, work.weights)
        )
        axes = ((), *range(len(self.shape)))
        whole, *parts = ((pulls.sum(axis) ** 2 / (weights.sum(axis) + work.ridge)).sum() for axis in axes)
        return bool(whole - max(parts) > least_gain)

    def settle(self) -> None:
        """Puts every row in its cell. Needed before `fit`."""
        self.cells = self._cells(len(self._work.weights))
        self.weights = totals_by_cell(self.cells, self._work.weights, self.size)

    def fit(self, step: float = 1.0) -> None:
        """One damped step toward the best cells, given the other drafts."""
        work = self._work
        weights, pulls = self.weights + work.ridge, totals_by_cell(self.cells, work.pulls, self.size)
        if len(self.shape) > 1 and self.size > 1:
            values = smoothed(self.values, self.weights, pulls, np.array(self.shape, np.int32), work.ridge)
        else:
            values = self.values + step * pulls / weights
        self._keep_directions(values, weights)
        self.assign(values)

    def assign(self, values: Floats) -> None:
        subtract(self.cells, values - self.values, self._work.weights, self._work.pulls)
        self.values = values

    def cuts_on_offer(self, axis: int) -> tuple[Ints, Floats]:
        """For each band of an axis, the place at which to cut it and the error that this would remove."""
        work, inner, bands = self._work, prod(self.shape[axis + 1 :]), self.shape[axis]
        numbers = np.arange(self.size)
        lines = (numbers // (inner * bands) * inner + numbers % inner).astype(np.uint16)
        places, levels = work.places[self.columns[axis]], self.levels[axis]
        return best_cuts(places, self.cells, lines, self.size // bands, levels, work.weights, work.pulls, work.ridge)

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
        self.settle()

    def tables(self, mean: float, output: int, budget: int) -> list[GridTable]:
        """The values less their mean, as one grid or, past the budget, as several that add up to it."""
        bands = [own[self._work.scales[c].places] for c, own in zip(self.columns, self.levels, strict=True)]
        tables = []
        for cube, own in slabs_of((self.values - mean).reshape(self.shape), bands, self.monotone, budget):
            axes = [*map(axis_of, self.columns, own)]
            values = cube[np.ix_(*(k[sample_bins(axis)] for k, axis in zip(own, axes, strict=True)))]
            tables.append(GridTable(tuple(a for a in axes if a.size > 1), (Channel(output),), values.reshape(-1, 1)))
        return tables

    def _keep_directions(self, values: Floats, weights: Floats) -> None:
        """Each table is monotone by itself, so their sum is. That costs nothing: any monotone sum can be so written."""
        scales = [self._work.scales[column] for column in self.columns]
        if any(scale.direction for scale in scales):
            directions = np.array([scale.direction for scale in scales], np.int32)
            firsts = [
                own[scale.n_loose] if scale.direction else 0 for scale, own in zip(scales, self.levels, strict=True)
            ]
            make_monotone(values, weights, np.array(self.shape, np.int32), directions, np.array(firsts, np.int32))


def levels_from(starts: Sequence[int] | Ints, n_places: int) -> Ints:
    """The level of each place, where a new one begins at each start."""
    begins = np.zeros(n_places, np.int32)
    begins[np.asarray(starts, np.intp)] = 1
    return np.cumsum(begins, dtype=np.int32)
