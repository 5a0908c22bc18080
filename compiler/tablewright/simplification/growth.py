"""Grows a few small grids toward a parent's scores, until the cells run out.

Every cell must pay a price in error removed. The price starts high and falls, so the budget goes to the cells that
are worth most, whichever table or output they belong to.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from math import prod

import numpy as np

from tablewright.fitting.distillation_set import DistillationSet
from tablewright.fitting.grids import Grid, levels_from
from tablewright.fitting.main_effects import fit_main_effects, merge_bands
from tablewright.train.job import Job
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.tables import GridTable, TableSum

Columns = tuple[int, ...]

_TABLE_CELLS = 10  # what a table is charged beyond its cells, since it too must be read
_SCREENING_ROWS, _SCREENING_CELLS = 20_000, 400
_NEGLIGIBLE = 1e-7  # of the parent's variance
_MOST_EXTENSIONS = 12  # the features that are tried as a further axis of an open table


def grown(job: Job, examples: DistillationSet, pairs: Sequence[Columns], max_cells: int) -> TableSum:
    """`pairs` are the features that interact in the parent."""
    growers = [_Grower(job, examples, output, pairs) for output in range(len(examples.scores))]
    price = max(grower.variance for grower in growers) / 8

    def room() -> int:
        return max_cells - sum(grower.cells for grower in growers)

    full_rounds = 0
    while full_rounds < 3 and (hopeful := [grower for grower in growers if price > grower.lowest_price]):
        for grower in hopeful:
            grower.grow(price, room())
        full_rounds += room() <= 0.02 * max_cells
        price /= 2 if room() > 0.6 * max_cells else 1.3
    intercepts, tables = zip(*(grower.finished() for grower in growers), strict=True)
    ordered = sorted((table for part in tables for table in part), key=lambda table: (len(table.axes), table.columns))
    return TableSum(np.array(intercepts), tuple(ordered))


class _Grower:
    """Works on one output."""

    def __init__(self, job: Job, examples: DistillationSet, output: int, pairs: Sequence[Columns]) -> None:
        scores, weights = examples.scores[output], examples.weights[output]
        self._job, self._output, self._pairs = job, output, set(pairs)
        # The inputs that training never saw will take one more level of an axis, if they score as its average.
        self._spare = [int(job.record.unknown == "average" and bool(f.unknown_bins)) for f in job.features]
        self._intercept = float(np.average(scores, weights=weights))
        self.variance = float(weights @ (scores - self._intercept) ** 2)
        self._backfit, finest = fit_main_effects(job, examples, output, self._intercept)
        self._coarse = cache(self._coarse_levels)
        # Pairs are first judged while the main effects are exact, so that only interaction counts.
        self._estimated_gains = {pair: self._best_corner(pair)[1] for pair in pairs}
        self._interactions: list[Grid] = []
        self._mains = [self._opened(grid.columns, [np.zeros_like(grid.levels[0])]) for grid in finest]
        for grid in finest:
            grid.assign(np.zeros(grid.size))

    @property
    def cells(self) -> int:
        return sum(map(self._cells, (*self._mains, *self._interactions)))

    @property
    def lowest_price(self) -> float:
        """A cell that gains less fits only the optimism of these rows."""
        return max(self._backfit.error / len(self._backfit.weights), _NEGLIGIBLE * self.variance, 1e-300)

    def grow(self, price: float, room: int) -> None:
        most, price = self.cells + room, price + self.lowest_price
        for column, grid in enumerate(self._mains):
            self._mains[column] = self._rebanded(grid, price, most - self.cells)
        for grid in self._interactions:
            self._refine(grid, price, most)
        for columns, estimated_gain in sorted(self._estimated_gains.items(), key=lambda item: -item[1]):
            size, cost = prod(2 + self._spare[c] for c in columns), price * (2 ** len(columns) + _TABLE_CELLS)
            if 2 * estimated_gain > cost and size <= min(most - self.cells, self._job.settings.max_table_cells):
                levels, self._estimated_gains[columns] = self._best_corner(columns)
                if self._estimated_gains[columns] > cost:
                    self._interactions.append(self._opened(columns, levels))
                    self._refine(self._interactions[-1], price, most)
                    self._offer_extensions(columns)
        self._sweep(1)

    def finished(self) -> tuple[float, list[GridTable]]:
        """The intercept, and tables that each average zero."""
        self._sweep(8)
        intercept, tables = self._intercept, []
        for grid in (*self._mains, *self._interactions):
            intercept += (mean := float(np.average(grid.values, weights=grid.weights)))
            tables += grid.tables(mean, self._output, grid.size) if grid.size > 1 else []
        return intercept, tables

    def _opened(self, columns: Columns, levels: Sequence[Ints]) -> Grid:
        grid = Grid(self._backfit, columns, levels)
        grid.locate_rows()
        grid.fit()
        return grid

    def _rebanded(self, old: Grid, price: float, room: int) -> Grid:
        """Bands are found afresh, by merging from the finest: cutting one at a time would miss a narrow spike."""
        backfit, values, error = self._backfit, old.values, self._backfit.error
        old.assign(np.zeros(old.size))
        new = merge_bands(backfit, self._opened(old.columns, [np.arange(len(old.levels[0]), dtype=np.int32)]), price)
        added = self._cells(new) - self._cells(old)
        if added <= room and error - backfit.error > price * added:
            return new
        new.assign(np.zeros(new.size))
        old.assign(values)
        return old

    def _refine(self, grid: Grid, price: float, most: int) -> None:
        for axis in range(len(grid.columns)):
            size = self._cells(grid)
            per_band = size // (grid.shape[axis] + self._spare[grid.columns[axis]])
            room = min(most - self.cells, self._job.settings.max_table_cells - size) // per_band
            if room > 0 and 3 * grid.last_gains[axis] > price * per_band:
                starts, gains = grid.best_cuts(axis)
                best, grid.last_gains[axis] = np.argsort(-gains, kind="stable")[:room], gains.max()
                if len(chosen := best[gains[best] > price * per_band]):
                    grid.cut({axis: starts[chosen]})
                    grid.fit()

    def _offer_extensions(self, opened: Columns) -> None:
        self._estimated_gains[opened] = -1.0
        for column in self._interacting()[:_MOST_EXTENSIONS]:
            columns = tuple(sorted({*opened, column}))
            if self._job.constraints.permits(columns) and self._pairs.issuperset(combinations(columns, 2)):
                self._estimated_gains.setdefault(columns, np.inf)

    def _interacting(self) -> list[int]:
        """The features of the open tables, then those of the likeliest others."""
        waiting = sorted(self._estimated_gains, key=lambda columns: -self._estimated_gains[columns])
        sets = (*(grid.columns for grid in self._interactions), *waiting)
        return list(dict.fromkeys(column for columns in sets for column in columns))

    def _best_corner(self, columns: Columns) -> tuple[list[Ints], float]:
        """The one cut on each axis that together remove the most error, and how much."""
        backfit, n_rows = self._backfit, min(_SCREENING_ROWS, len(self._backfit.weights))
        coarse = [self._coarse(column, int(_SCREENING_CELLS ** (1 / len(columns)))) for column in columns]
        shape = [int(levels[-1]) + 1 for levels in coarse]
        if min(shape) < 2:
            return [], 0.0
        cells = np.zeros(n_rows, np.intp)
        for column, levels, size in zip(columns, coarse, shape, strict=True):
            cells = cells * size + levels.take(backfit.places[column, :n_rows])
        residuals, weights = (
            _corner_totals(np.bincount(cells, by_row[:n_rows], int(np.prod(shape))).astype(np.float64).reshape(shape))
            for by_row in (backfit.residuals, backfit.weights)
        )
        gains = (residuals**2 / (weights + backfit.ridge)).sum(axis=0)
        best = np.unravel_index(gains.argmax(), gains.shape)
        halves = [(levels > last).astype(np.int32) for levels, last in zip(coarse, best, strict=True)]
        optimism = 2 ** len(columns) * backfit.error / n_rows
        return halves, max(Grid(backfit, columns, halves).estimated_gain(4 * _SCREENING_ROWS) - optimism / 4, 0.0)

    def _coarse_levels(self, column: int, most: int) -> Ints:
        """Bands that are even partly in rows and partly in places, so that a thin tail has some."""
        size = self._backfit.orders[column].size
        if size <= most:
            return np.arange(size, dtype=np.int32)
        weights = np.bincount(self._backfit.places[column], minlength=size) / self._backfit.places.shape[1] + 1 / size
        quantiles = np.floor((np.cumsum(weights) - weights / 2) * most / 2)
        return levels_from((np.flatnonzero(np.diff(quantiles)) + 1).tolist(), size)

    def _sweep(self, times: int) -> None:
        for grid in [*self._interactions, *self._mains] * times:
            grid.fit()

    def _cells(self, grid: Grid) -> int:
        """A grid of one cell ends in the intercept."""
        sizes = (size + self._spare[column] for column, size in zip(grid.columns, grid.shape, strict=True))
        return int(prod(sizes)) if grid.size > 1 else 0


def _corner_totals(cube: Floats) -> Floats:
    """[corners, *cuts]: for each way to cut every axis once, the total in each corner."""
    corners = cube[None]
    for axis in range(1, corners.ndim):
        running = np.cumsum(corners, axis)
        below, whole = np.split(running, [-1], axis)
        corners = np.concatenate([below, whole - below])
    return corners
