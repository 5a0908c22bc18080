"""Grows a few small grids toward one score of a model, for training and for simplifying.

Each cell must pay a price in error removed. Callers lower the price step by step, so the cells go where they are
worth most. At each step tables may open and close, and their bands are found afresh.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from math import prod

import numpy as np

from tablewright.fitting.distillation_set import DistillationSet
from tablewright.fitting.grids import Grid, levels_from
from tablewright.fitting.main_effects import fit_main_effects
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import GridTable, TableSum

Columns = tuple[int, ...]

NO_LIMIT = 2**62
_TABLE_CELLS = 10  # what a table is charged beyond its cells, since it too must be read
_SCREENING_ROWS, _SCREENING_CELLS = 25_000, 400
_FIRST_SHARE = 0.25  # of the least gain, which one cut on each axis must show for a table to be tried
_FINENESS, _MAIN_FINENESS, _FEW_INTERVALS = 2.0, 1.0, 16  # without, fits move a tenth more and have a fifth more cells
_OPTIMISM = 2.0  # a search finds more than a fixed cell would. At 1, rich sets double their cells for nothing


class Grower:
    """Main effects start with a cell for each bin, so that only true interaction opens a table."""

    def __init__(
        self,
        features: Sequence[Feature],
        monotone: Mapping[int, int],
        examples: DistillationSet,
        has_unknowns: Sequence[bool],
        most_cells: Callable[[Columns], int],
        prior: Callable[[Columns, int], float] = lambda columns, cells: 1.0,
    ) -> None:
        """
        Args:
            examples: Of one output.
            has_unknowns: By feature, whether inputs that training never saw will take a further level of its axes.
            most_cells: The limit for a table on two features or more.
            prior: From 0 to 1, the share of its gain that counts for a table of this many cells.
        """
        scores, weights = examples.scores[0], examples.weights[0]
        self._intercept = float(np.average(scores, weights=weights))
        self.variance = float(weights @ (scores - self._intercept) ** 2)
        self.backfit, self.mains = fit_main_effects(features, monotone, examples, self._intercept)
        self.interactions: list[Grid] = []
        self.candidates: dict[Columns, float] = {}  # the gain of each when last looked at, or the most it could be
        self._has_unknowns, self._most_cells, self._prior = has_unknowns, most_cells, prior
        self._tried_at: dict[Columns, float] = {}  # a table that closed waits until its cost is a third lower
        self._coarse, self._fineness = cache(self._coarse_levels), cache(self._fineness_of_cuts)
        self.sweep(0)

    @property
    def cells(self) -> int:
        return sum(map(self.cells_of, (*self.mains, *self.interactions)))

    def band_main_effects(
        self, price: float, columns: Iterable[int], least_gain: float = 0.0, most_cells: int = NO_LIMIT
    ) -> None:
        """Blanks and special codes stay apart from the intervals, unless the whole table is not worth its cells."""
        for column in columns:
            grid, order = self.mains[column], self.backfit.orders[column]
            prices = price * (1 + _MAIN_FINENESS * self._fineness(column, grid.size)) + self.optimism
            prices[1 : order.n_loose + 1 if order.n_loose < order.size else 0] = 0.0
            grid.reband(0, prices, self._room(most_cells) + self.cells_of(grid) - self._has_unknowns[column])
            if grid.size > 1 and grid.weights @ grid.beyond([()]) ** 2 < max(least_gain, price * self.cells_of(grid)):
                grid.clear()

    def grow_interactions(
        self,
        price: float,
        least_gain: float = 0.0,
        most_cells: int = NO_LIMIT,
        believes: Callable[[Columns, float], bool] = lambda columns, gain: True,
    ) -> None:
        """One step. A table must gain `least_gain`, and all the tables together stay within `most_cells`."""
        for grid in self.interactions:
            self._reband(grid, price, most_cells)
        for columns, gain in sorted(self.candidates.items(), key=lambda item: (len(item[0]), -item[1])):
            if 2 * gain < _FIRST_SHARE * least_gain:  # as most are, which spares working out their cost
                continue
            cells = prod(2 + self._has_unknowns[column] for column in columns)
            cost = max(self._cost(columns, cells, price + self.optimism), _FIRST_SHARE * least_gain)
            if 2 * min(gain, self._tried_at.get(columns, np.inf) / 3) < cost:
                continue
            if cells > min(self._most_cells(columns), self._room(most_cells)):
                continue
            halves, self.candidates[columns] = self.best_corner(columns)
            if self.candidates[columns] > cost and believes(columns, self.candidates[columns]):
                del self.candidates[columns]
                self._tried_at[columns] = cost
                self.interactions.append(grid := Grid(self.backfit, columns, halves))
                grid.locate_rows()
                grid.fit()
                self._reband(grid, price, most_cells)
        self.sweep(1)
        for grid in self.interactions[::-1]:
            _, gain, cost = self._worth(grid, price + self.optimism, least_gain)
            if min(grid.shape) < 2 or gain < cost:
                grid.assign(np.zeros(grid.size))
                self.interactions.remove(grid)
                self.candidates[grid.columns] = np.inf
                for column in grid.columns:
                    self.mains[column].fit()

    def shrink_interactions(self, price: float, least_gain: float) -> None:
        """As in Breiman's garrote, one that barely pays is shrunk to nearly nothing, so its luck matters little.

        That takes about a twelfth off the movement between seeds.
        """
        for grid in self.interactions:
            interaction, gain, cost = self._worth(grid, price, least_gain)
            grid.assign_monotone(grid.values - interaction * (cost / max(gain, cost)) ** 2)

    def sweep(self, times: int) -> None:
        for grid in [*self.interactions, *self.mains] * times:
            grid.fit()
        self.optimism = _OPTIMISM * self.backfit.error / len(self.backfit.weights)  # what a cell gains by chance

    def best_corner(self, columns: Columns) -> tuple[list[Ints], float]:
        """The one cut on each axis that together remove the most error, and about how much, from the first rows."""
        backfit, n_rows = self.backfit, min(_SCREENING_ROWS, len(self.backfit.weights))
        coarse = [self._coarse(column, max(int(_SCREENING_CELLS ** (1 / len(columns))), 2)) for column in columns]
        if not all(levels[-1] for levels in coarse):
            return [], 0.0
        corners = Grid(backfit, columns, coarse).totals(n_rows)
        for _ in columns:  # each axis in turn becomes its cuts and their two sides
            running = np.cumsum(np.moveaxis(corners, 1, -1), axis=-1)
            corners = np.stack([running[..., :-1], running[..., -1:] - running[..., :-1]], axis=-1)
        sides = tuple(range(1, 2 * len(columns), 2))
        gains = (corners[0] ** 2 / (corners[1] + backfit.ridge)).sum(axis=sides)
        cuts = np.unravel_index(gains.argmax(), gains.shape)
        residuals, weights = corners[(slice(None), *(part for cut in cuts for part in (cut, slice(None))))]
        # A triple must not open only to refine one of its pairs.
        lesser = max((residuals.sum(a) ** 2 / (weights.sum(a) + backfit.ridge)).sum() for a in range(len(columns)))
        gain = min(gains.max(), 2 * (gains.max() - lesser)) * len(backfit.weights) / n_rows
        return [(levels > cut).astype(np.int32) for levels, cut in zip(coarse, cuts, strict=True)], float(gain)

    def finished(self, output: int, budget: int) -> tuple[float, list[GridTable]]:
        """The intercept, and tables that each average zero. A grid past `budget` cells is stored as several."""
        intercept, tables = self._intercept, []
        for grid in (*self.mains, *self.interactions):
            intercept += (mean := float(np.average(grid.values, weights=grid.weights)))
            tables += grid.tables(mean, output, budget) if grid.size > 1 else []
        return intercept, tables

    def _reband(self, grid: Grid, price: float, most_cells: int) -> None:
        """An axis at most doubles its bands, so that the others get their turn."""
        for axis, column in enumerate(grid.columns):
            cells, bands = self.cells_of(grid), grid.shape[axis]
            per_band = max(cells // (bands + self._has_unknowns[column]), 1)
            room = min(self._most_cells(grid.columns) - cells, self._room(most_cells)) // per_band
            prices = price * (1 + _FINENESS * self._fineness(column, bands)) + self.optimism
            grid.reband(axis, prices * per_band / self._prior(grid.columns, cells + per_band), bands + min(room, bands))

    def _worth(self, grid: Grid, price: float, least_gain: float) -> tuple[Floats, float, float]:
        """The part of its values that no smaller table could hold, the error that this removes, and what it must."""
        inside = [other.columns for other in self.interactions if set(other.columns) < set(grid.columns)]
        interaction = grid.beyond([*((column,) for column in grid.columns), *inside])
        cost = max(self._cost(grid.columns, self.cells_of(grid), price), least_gain)
        return interaction, float(grid.weights @ interaction**2), cost

    def _room(self, most_cells: int) -> int:
        return most_cells - self.cells if most_cells < NO_LIMIT else NO_LIMIT

    def _cost(self, columns: Columns, cells: int, price: float) -> float:
        return price * (cells + _TABLE_CELLS) / self._prior(columns, cells)

    def cells_of(self, grid: Grid) -> int:
        """A grid of one cell ends in the intercept."""
        sizes = (size + self._has_unknowns[column] for column, size in zip(grid.columns, grid.shape, strict=True))
        return prod(sizes) if grid.size > 1 else 0

    def _fineness_of_cuts(self, column: int, bands: int) -> Floats:
        """For a cut at each place: how many more halvings of the intervals reach it than this many bands need.

        Along a smooth effect, many cuts are about as good. Charging for fineness makes fits agree on which to take.
        """
        order = self.backfit.orders[column]
        numbers = np.arange(order.size) - order.n_loose
        spacing = np.where(numbers > 0, numbers & -numbers, order.size)
        needed = numbers[-1] / (2 * bands) if numbers[-1] >= _FEW_INTERVALS else 1
        return np.asarray(np.maximum(np.log2(needed / spacing), 0.0))

    def _coarse_levels(self, column: int, most: int) -> Ints:
        """Bands that are even partly in rows and partly in places, so that a thin tail has some."""
        size, places = self.backfit.orders[column].size, self.backfit.places[column]
        if size <= most:
            return np.arange(size, dtype=np.int32)
        weights = np.bincount(places, minlength=size) / len(places) + 1 / size
        quantiles = np.floor((np.cumsum(weights) - weights / 2) * most / 2)
        return levels_from((np.flatnonzero(np.diff(quantiles)) + 1).tolist(), size)


def sum_of(outputs: Iterable[tuple[float, list[GridTable]]]) -> TableSum:
    """From what each output's grower finished with."""
    intercepts, tables = zip(*outputs, strict=True)
    ordered = sorted((table for part in tables for table in part), key=lambda table: (len(table.axes), table.columns))
    return TableSum(np.array(intercepts), tuple(ordered))
