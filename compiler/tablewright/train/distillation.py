"""Distils a forest into a few small grids that give nearly its scores.

Lowered exactly, bagged trees make thousands of tables. So grids are fitted to the forest's score, and each cell
must pay a price in error removed. The price starts high and falls while bands are cut and tables are opened,
until more cells would no longer buy a worthwhile share of the loss.
"""

import math
from dataclasses import dataclass
from threading import Event

import numpy as np

from tablewright.algebra.slabs import can_store
from tablewright.fitting.distillation_set import DistillationSet
from tablewright.fitting.grids import BinOrder, Grid, levels_from
from tablewright.fitting.main_effects import fit_main_effects, merge_bands
from tablewright.train.boosting import Boosted
from tablewright.train.candidates import Candidate, candidates_of
from tablewright.train.job import Job
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.tables import GridTable

_CELLS_BUY, _TABLES_BUY = 0.001, 0.002  # the share of the loss for which cells, or tables, may grow e times as many
_FREE_CELLS = 1000  # any model may have about this many
_TABLE_CELLS = 10  # what a table is charged beyond its cells, while the price is above its floor
# In chance gains, which are what one cell gains on noise in the training rows:
_LEAST_CELL, _LEAST_BAND = 0.001, 0.01
_LEAST_TABLE = 5.0  # shared among the pairs of features
_SURE = 10.0  # an interaction that gains this much is not noise
_STANDARD_ERRORS = 1.5  # by which faint interactions must win, since a lucky ablation would let in many
_SCREENING_ROWS = 25_000
_ROOMY, _LARGEST = 4096, 32_768  # cells of a grid: only a long one with no monotone feature may pass the first
_PRICE_STEP, _ROUNDS_AT_FLOOR = 2.5, 2


@dataclass(frozen=True, eq=False)
class Distilled:
    intercept: float
    tables: list[GridTable]
    stand_ins: list[Ints]  # for each feature and bin: itself or, if it has no rows, a bin that scores the same


@dataclass(eq=False)
class _Offer:
    candidate: Candidate
    estimated_gain: float  # when last looked at, and at first the most that it could be
    grid: Grid | None = None


class Distiller:
    """Works on one output."""

    def __init__(self, job: Job, boosted: Boosted, examples: DistillationSet, output: int) -> None:
        self._job, self._boosted, self._output = job, boosted, output
        self._intercept = float(boosted.forest.intercept[output])
        self._backfit, self._mains = fit_main_effects(
            job, examples.of_output(output, job.settings.seed), 0, self._intercept
        )
        self._interactions: list[Grid] = []
        self._budget = job.settings.max_table_cells
        n_outputs, explained = len(boosted.forest.intercept), max(boosted.first_loss - boosted.loss, 0.0)
        # Nearly all of a faint signal's loss is noise, and a noiseless fit has none: neither is a yardstick alone.
        self._stake = max(min(boosted.loss, 4 * explained), 1e-3 * explained) / n_outputs
        self._chance = boosted.loss / n_outputs / boosted.effective_rows
        self._takes_faint: bool | None = None

    def run(self, stop: Event) -> Distilled:
        backfit = self._backfit
        candidates = candidates_of(self._boosted.forest, self._output) if self._boosted.interacts else []
        offers = [_Offer(candidate, candidate.strength**2 / 2 / len(self._job.sample)) for candidate in candidates]
        price, rounds_at_floor = backfit.error / 200, 0
        while offers and rounds_at_floor < _ROUNDS_AT_FLOOR and not stop.is_set():
            optimism = backfit.error / len(backfit.weights)  # what any cell gains on these rows alone
            floor = self._lowest_price()
            price = max(price / _PRICE_STEP, floor)
            rounds_at_floor += price <= max(floor, optimism / 4)
            self._open_tables(offers, price, optimism)
            for grid in self._interactions:
                self._refine(grid, price + optimism)
            self._sweep(1)
        self._drop_idle()
        self._sweep(2)
        price = max(self._lowest_price() / 4, _LEAST_BAND * self._chance)
        for column, grid in enumerate(self._mains):
            if grid.size > 1 and column not in self._job.own_cuts:
                self._mains[column] = merge_bands(backfit, grid, price)
        self._sweep(3)
        return self._finished()

    def _drop_idle(self) -> None:
        """A main effect stays if its feature interacts, or if the user cut it into bands."""
        idle = self._boosted.idle - self._job.own_cuts - {c for grid in self._interactions for c in grid.columns}
        for column in sorted(idle):
            grid = self._mains[column]
            grid.assign(np.zeros(grid.size))
            self._mains[column] = Grid(self._backfit, grid.columns, [np.zeros_like(grid.levels[0])])
            self._mains[column].locate_rows()

    def _lowest_price(self) -> float:
        cells = sum(grid.size for grid in self._interactions) + _FREE_CELLS
        return max(_CELLS_BUY * self._stake / cells, _LEAST_CELL * self._chance, 1e-300)

    def _least_table_gain(self) -> float:
        n_tables = len(self._mains) + len(self._interactions)
        return max(_TABLES_BUY * self._stake / n_tables, _LEAST_TABLE * self._chance / len(self._mains) ** 2)

    def _first_grid(self, candidate: Candidate) -> Grid:
        """A grid with the cuts that best match the candidate's splits."""
        starts: dict[int, list[int]] = {column: [] for column in candidate.columns}
        for column, right in candidate.splits:
            order, shares = self._backfit.orders[column], self._job.reference[column]
            sides = right[: len(shares)]
            lean = np.bincount(order.places, shares * (sides - shares @ sides), order.size)
            if order.size > 1:
                starts[column].append(1 + int(np.abs(np.cumsum(lean[:-1])).argmax()))
        if math.prod(len(set(cuts)) + 1 for cuts in starts.values()) > self._most_cells(candidate.columns):
            starts = {column: cuts[:1] for column, cuts in starts.items()}
        levels = [levels_from(cuts, self._backfit.orders[column].size) for column, cuts in starts.items()]
        return Grid(self._backfit, candidate.columns, levels)

    def _open_tables(self, offers: list[_Offer], price: float, optimism: float) -> None:
        opened = {grid.columns for grid in self._interactions}
        optimism *= max(1.0, len(self._backfit.weights) / _SCREENING_ROWS)
        for offer in sorted(offers, key=lambda offer: (len(offer.candidate.columns), -offer.estimated_gain)):
            least = max(price * _TABLE_CELLS, self._least_table_gain())
            if 2 * offer.estimated_gain < least:
                continue
            grid = offer.grid = offer.grid or self._first_grid(offer.candidate)
            cost = max(price * (grid.size + _TABLE_CELLS) / self._prior(grid.columns, grid.size), least)
            if grid.columns in opened or grid.size > self._most_cells(grid.columns) or 2 * offer.estimated_gain < cost:
                continue
            offer.estimated_gain = grid.estimated_gain(_SCREENING_ROWS)
            # Without the second test, a triple could be opened only to refine one of its pairs.
            if (
                offer.estimated_gain > cost + optimism * grid.size
                and self._believes(offer)
                and grid.needs_every_axis(cost / 2)
            ):
                self._interactions.append(grid)
                grid.locate_rows()
                grid.fit()
                self._refine(grid, price + optimism)

    def _believes(self, offer: _Offer) -> bool:
        """One faint interaction cannot be told from noise, so they are all taken or all left, by one ablation.

        A second ablation would be unfair to those still left: the rows that judge them helped to choose the others.
        """
        ablation, opened = self._boosted.ablation, [grid.columns for grid in self._interactions]
        if offer.estimated_gain > _SURE * self._chance or any(map(set(offer.candidate.columns).issubset, opened)):
            return True
        if self._takes_faint is None:
            self._takes_faint = ablation is not None and ablation.needs_more_than(
                opened, [self._output], _STANDARD_ERRORS
            )
        return self._takes_faint

    def _most_cells(self, columns: tuple[int, ...]) -> int:
        """The budget has no say in what is fitted, unless slabs could not store it."""
        monotone = [bool(self._backfit.orders[column].direction) for column in columns]
        return _ROOMY if can_store(monotone, _ROOMY, self._budget) else self._budget

    def _room(self, grid: Grid, shape: list[int], axis: int) -> int:
        """How many more bands an axis may have."""
        bands, most = shape[axis], self._most_cells(grid.columns)
        per_band = math.prod(shape) // bands
        room = most // per_band - bands
        if most == _ROOMY and not any(grid.monotone):
            for more in range(max(room, 0) + 1, 2 + bands // 2):
                cells = per_band * (bands + more)
                if cells > _LARGEST or 8 * cells // max(*shape, bands + more) > _ROOMY:
                    break
                room = more
        return min(max(room, 0), 1 + bands // 2)

    def _refine(self, grid: Grid, price: float) -> None:
        shape, cuts = list(grid.shape), {}
        for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
            per_band, room = math.prod(shape) // shape[axis], self._room(grid, shape, axis)
            cost = price * per_band / self._prior(grid.columns, per_band * (shape[axis] + 1))
            if room == 0 or 2 * grid.last_gains[axis] < cost:
                continue
            starts, gains = grid.best_cuts(axis)
            best = np.argsort(-gains, kind="stable")[:room]
            grid.last_gains[axis] = gains.max()
            if len(chosen := best[gains[best] > cost]):
                cuts[axis] = starts[chosen]
                shape[axis] += len(chosen)
        if cuts:
            grid.cut(cuts)
            grid.fit()

    def _prior(self, columns: tuple[int, ...], cells: int) -> float:
        settings = self._job.settings
        budget = settings.table_budget_cells * settings.table_budget_order_shrink ** min(3 - len(columns), 0)
        return math.sqrt(max(budget / max(budget, cells), 1e-300))

    def _sweep(self, times: int) -> None:
        for grid in [*self._interactions, *self._mains] * times:
            grid.fit()

    def _finished(self) -> Distilled:
        """Each table averages zero over the rows."""
        intercept, tables = self._intercept, []
        for grid in (*self._mains, *self._interactions):
            mean = float(grid.values @ grid.weights / grid.weights.sum())
            intercept += mean
            if grid.size > 1:
                tables += grid.tables(mean, self._output, self._budget)
        stand_ins = [*map(_stand_ins, self._backfit.orders, self._job.reference)]
        return Distilled(intercept, tables, stand_ins)


def _stand_ins(order: BinOrder, shares: Floats) -> Ints:
    by_place, seen = np.zeros(order.size, np.int32), shares > 0
    by_place[order.places[seen]] = np.flatnonzero(seen)
    return np.where(seen, np.arange(len(shares)), by_place[order.places]).astype(np.int32)
