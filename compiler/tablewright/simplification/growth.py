"""Grows a few small grids toward a parent's scores, until the cells run out.

Every cell must pay a price in error removed. The price starts high and falls, so the budget goes to the cells that
are worth most, whichever table or output they belong to.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from math import prod

import numpy as np

from tablewright.fitting.drafts import Draft, levels_from
from tablewright.fitting.lessons import Lessons
from tablewright.fitting.main_effects import fit_main_effects, merge_bands
from tablewright.train.job import Job
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.tables import GridTable, TableSum

Columns = tuple[int, ...]

_TABLE_CELLS = 10  # what a table is charged beyond its cells, since it too must be read
_GLANCE_ROWS, _GLANCE_CELLS = 20_000, 400
_NEGLIGIBLE = 1e-7  # of the parent's variance
_MOST_EXTENSIONS = 12  # the features that are tried as a further axis of an open table


def grown(job: Job, lessons: Lessons, pairs: Sequence[Columns], max_cells: int) -> TableSum:
    """`pairs` are the features that interact in the parent."""
    growers = [_Grower(job, lessons, output, pairs) for output in range(len(lessons.scores))]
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
    ordered = sorted((table for own in tables for table in own), key=lambda table: (len(table.axes), table.columns))
    return TableSum(np.array(intercepts), tuple(ordered))


class _Grower:
    """Works on one output."""

    def __init__(self, job: Job, lessons: Lessons, output: int, pairs: Sequence[Columns]) -> None:
        scores, weights = lessons.scores[output], lessons.weights[output]
        self._job, self._output, self._pairs = job, output, set(pairs)
        # The inputs that training never saw will take one more level of an axis, if they score as its average.
        self._spare = [int(job.record.unknown == "average" and bool(f.unknown_bins)) for f in job.features]
        self._intercept = float(np.average(scores, weights=weights))
        self.variance = float(weights @ (scores - self._intercept) ** 2)
        self._work, finest = fit_main_effects(job, lessons, output, self._intercept)
        self._coarse = cache(self._coarse_levels)
        # Pairs are first judged while the main effects are exact, so that only interaction counts.
        self._promises = {pair: self._best_corner(pair)[1] for pair in pairs}
        self._interactions: list[Draft] = []
        self._mains = [self._opened(draft.columns, [np.zeros_like(draft.levels[0])]) for draft in finest]
        for draft in finest:
            draft.assign(np.zeros(draft.size))

    @property
    def cells(self) -> int:
        return sum(map(self._cells, (*self._mains, *self._interactions)))

    @property
    def lowest_price(self) -> float:
        """A cell that gains less fits only the luck of these rows."""
        return max(self._work.error / len(self._work.weights), _NEGLIGIBLE * self.variance, 1e-300)

    def grow(self, price: float, room: int) -> None:
        most, price = self.cells + room, price + self.lowest_price
        for column, draft in enumerate(self._mains):
            self._mains[column] = self._rebanded(draft, price, most - self.cells)
        for draft in self._interactions:
            self._refine(draft, price, most)
        for columns, promise in sorted(self._promises.items(), key=lambda item: -item[1]):
            size, cost = prod(2 + self._spare[c] for c in columns), price * (2 ** len(columns) + _TABLE_CELLS)
            if 2 * promise > cost and size <= min(most - self.cells, self._job.settings.max_table_cells):
                levels, self._promises[columns] = self._best_corner(columns)
                if self._promises[columns] > cost:
                    self._interactions.append(self._opened(columns, levels))
                    self._refine(self._interactions[-1], price, most)
                    self._offer_extensions(columns)
        self._sweep(1)

    def finished(self) -> tuple[float, list[GridTable]]:
        """The intercept, and tables that each average zero."""
        self._sweep(8)
        intercept, tables = self._intercept, []
        for draft in (*self._mains, *self._interactions):
            intercept += (mean := float(np.average(draft.values, weights=draft.weights)))
            tables += draft.tables(mean, self._output, draft.size) if draft.size > 1 else []
        return intercept, tables

    def _opened(self, columns: Columns, levels: Sequence[Ints]) -> Draft:
        draft = Draft(self._work, columns, levels)
        draft.settle()
        draft.fit()
        return draft

    def _rebanded(self, old: Draft, price: float, room: int) -> Draft:
        """Bands are found afresh, by merging from the finest: cutting one at a time would miss a narrow spike."""
        work, values, error = self._work, old.values, self._work.error
        old.assign(np.zeros(old.size))
        new = merge_bands(work, self._opened(old.columns, [np.arange(len(old.levels[0]), dtype=np.int32)]), price)
        added = self._cells(new) - self._cells(old)
        if added <= room and error - work.error > price * added:
            return new
        new.assign(np.zeros(new.size))
        old.assign(values)
        return old

    def _refine(self, draft: Draft, price: float, most: int) -> None:
        for axis in range(len(draft.columns)):
            size = self._cells(draft)
            per_band = size // (draft.shape[axis] + self._spare[draft.columns[axis]])
            room = min(most - self.cells, self._job.settings.max_table_cells - size) // per_band
            if room > 0 and 3 * draft.last_gains[axis] > price * per_band:
                starts, gains = draft.cuts_on_offer(axis)
                best, draft.last_gains[axis] = np.argsort(-gains, kind="stable")[:room], gains.max()
                if len(chosen := best[gains[best] > price * per_band]):
                    draft.cut({axis: starts[chosen]})
                    draft.fit()

    def _offer_extensions(self, opened: Columns) -> None:
        self._promises[opened] = -1.0
        for column in self._interacting()[:_MOST_EXTENSIONS]:
            columns = tuple(sorted({*opened, column}))
            if self._job.constraints.permits(columns) and self._pairs.issuperset(combinations(columns, 2)):
                self._promises.setdefault(columns, np.inf)

    def _interacting(self) -> list[int]:
        """The features of the open tables, then those of the likeliest others."""
        waiting = sorted(self._promises, key=lambda columns: -self._promises[columns])
        sets = (*(draft.columns for draft in self._interactions), *waiting)
        return list(dict.fromkeys(column for columns in sets for column in columns))

    def _best_corner(self, columns: Columns) -> tuple[list[Ints], float]:
        """The one cut on each axis that together remove the most error, and how much."""
        work, n_rows = self._work, min(_GLANCE_ROWS, len(self._work.weights))
        coarse = [self._coarse(column, int(_GLANCE_CELLS ** (1 / len(columns)))) for column in columns]
        shape = [int(levels[-1]) + 1 for levels in coarse]
        if min(shape) < 2:
            return [], 0.0
        cells = np.zeros(n_rows, np.intp)
        for column, levels, size in zip(columns, coarse, shape, strict=True):
            cells = cells * size + levels.take(work.places[column, :n_rows])
        pulls, weights = (
            _corner_totals(np.bincount(cells, own[:n_rows], int(np.prod(shape))).astype(np.float64).reshape(shape))
            for own in (work.pulls, work.weights)
        )
        gains = (pulls**2 / (weights + work.ridge)).sum(axis=0)
        best = np.unravel_index(gains.argmax(), gains.shape)
        halves = [(levels > last).astype(np.int32) for levels, last in zip(coarse, best, strict=True)]
        luck = 2 ** len(columns) * work.error / n_rows
        return halves, max(Draft(work, columns, halves).promise(4 * _GLANCE_ROWS) - luck / 4, 0.0)

    def _coarse_levels(self, column: int, most: int) -> Ints:
        """Bands that are even partly in rows and partly in places, so that a thin tail has some."""
        size = self._work.scales[column].size
        if size <= most:
            return np.arange(size, dtype=np.int32)
        weights = np.bincount(self._work.places[column], minlength=size) / self._work.places.shape[1] + 1 / size
        quantiles = np.floor((np.cumsum(weights) - weights / 2) * most / 2)
        return levels_from((np.flatnonzero(np.diff(quantiles)) + 1).tolist(), size)

    def _sweep(self, times: int) -> None:
        for draft in [*self._interactions, *self._mains] * times:
            draft.fit()

    def _cells(self, draft: Draft) -> int:
        """A draft of one cell ends in the intercept."""
        sizes = (size + self._spare[column] for column, size in zip(draft.columns, draft.shape, strict=True))
        return int(prod(sizes)) if draft.size > 1 else 0


def _corner_totals(cube: Floats) -> Floats:
    """[corners, *cuts]: for each way to cut every axis once, the total in each corner."""
    corners = cube[None]
    for axis in range(1, corners.ndim):
        running = np.cumsum(corners, axis)
        below, whole = np.split(running, [-1], axis)
        corners = np.concatenate([below, whole - below])
    return corners
