"""Distils a forest into a few small grids that give nearly its scores.

Lowered exactly, bagged trees make thousands of tables. So grids are fitted to the forest's score, and the price of
a cell falls until more of them would no longer buy a worthwhile share of the loss.
"""

import math
from concurrent.futures import Executor
from threading import Event

import numpy as np

from tablewright.algebra.slabs import can_store
from tablewright.fitting.distillation_set import DistillationSet, with_neighbours
from tablewright.fitting.grower import Columns, Grower
from tablewright.train.boosting import Boosted, loss_at_stake
from tablewright.train.candidates import candidates_of
from tablewright.train.job import Job
from tablewright_runtime.arrays import Ints
from tablewright_runtime.tables import GridTable
from tablewright_runtime.unknowns import bins_without_rows

# The share of the loss for which cells, or tables, may grow e times as many. Tripling the first loses nearly 1%.
_CELLS_BUY, _TABLES_BUY = 0.003, 0.012
_MAIN_CELLS = 10  # about what a main effect ends with
_BAND_SHARE = 0.25  # of the price, for a main effect's band. A third of this adds a sixth to the cells and buys nothing
# In chance gains, which are what one cell gains on noise in the training rows:
_LEAST_BAND = 0.017
_LEAST_TABLE = 1.0  # times the share of the loss that is noise. It takes a third of the tables off small, noisy sets
_SURE, _SURE_OF_A_FEATURE = 10.0, 40.0  # an interaction that gains this much is not put to held-out rows
_STANDARD_ERRORS = 1.5  # by which faint interactions must win, since a lucky ablation would let in many
_ROWS_TO_TELL = 10_000  # with fewer, one feature's interactions seldom show, even where they are real
_MONOTONE_CELLS, _LARGEST = 4096, 32_768  # of a grid. A map of two coordinates needs more than the first
_PRICE_STEP, _ROUNDS_AT_FLOOR = 3.0, 2
_ROWS_PER_ROUND = 150  # a forest that took longer to grow has more detail to teach
_LONG_RUN = 750  # rounds, past which the detail is in large tables, and the rows must grow as the square
_FLOOR = 1.5  # of the mean curvature. At a third of this, as many cells lose 0.2% more
_PIECE = 32_768  # rows that a thread scores at once


def distillation_set(job: Job, boosted: Boosted, pool: Executor) -> DistillationSet:
    forest, rng = boosted.forest, np.random.default_rng([job.settings.seed, 1])
    n_wanted = int(_ROWS_PER_ROUND * boosted.rounds * max(1.0, boosted.rounds / _LONG_RUN))
    bins, origins = with_neighbours(job.features, job.bins, n_wanted, len(forest.intercept), rng)
    pieces = (bins[:, start : start + _PIECE].copy() for start in range(0, len(origins), _PIECE))
    raw = np.concatenate(list(pool.map(forest.scores, pieces)), axis=1).T
    return DistillationSet.weighted(bins, raw, job.objective, job.sample, origins, _FLOOR)


class Distiller:
    """Works on one output."""

    def __init__(self, job: Job, boosted: Boosted, examples: DistillationSet, output: int) -> None:
        self._job, self._boosted, self._output = job, boosted, output
        has_unknowns = [*map(bool, map(bins_without_rows, job.features, job.reference))]
        examples = examples.of_output(output, job.settings.seed)
        self._grower = Grower(
            job.features, job.constraints.monotone, examples, has_unknowns, self._most_cells, self._prior
        )
        n_outputs = len(boosted.forest.intercept)
        self._stake = loss_at_stake(boosted.first_loss, boosted.loss) / n_outputs
        self._chance = boosted.loss / n_outputs / boosted.effective_rows
        self._takes_faint: bool | None = None
        self._interacts: dict[int, bool] = {}

    def run(self, stop: Event) -> tuple[float, list[GridTable]]:
        """The intercept and the tables."""
        grower, job = self._grower, self._job
        strengths = candidates_of(self._boosted.forest, self._output) if self._boosted.interacts else {}
        grower.candidates = {columns: strength**2 / 2 / len(job.sample) for columns, strength in strengths.items()}
        noise = _LEAST_TABLE * self._chance * min(self._boosted.loss / (self._boosted.first_loss + 1e-300), 1.0)
        price, rounds_at_floor = grower.backfit.error / 200, 0
        while strengths and rounds_at_floor < _ROUNDS_AT_FLOOR and not stop.is_set():
            price = max(price / _PRICE_STEP, floor := self._lowest_price())
            rounds_at_floor += price <= max(floor, grower.optimism / 8)
            grower.grow_interactions(price, max(self._least_table_gain(), noise), believes=self._believes)
        # A main effect stays if its feature interacts, or if the user cut it into bands.
        free = set(range(len(job.features))) - job.user_cut
        interacting = {column for grid in grower.interactions for column in grid.columns}
        for column in sorted(free & self._boosted.idle - interacting):
            grower.mains[column].clear()
        grower.sweep(2)
        price, least_gain = self._lowest_price(), self._least_table_gain()
        for _ in range(2):  # the first pass shows how many bands each feature needs
            banded = [column for column in sorted(free) if grower.mains[column].size > 1]
            grower.band_main_effects(max(_BAND_SHARE * price, _LEAST_BAND * self._chance), banded, least_gain)
            grower.sweep(1)
        grower.sweep(2)
        grower.shrink_interactions(price, max(least_gain, noise))
        return grower.finished(self._output, job.settings.max_table_cells)

    def stand_ins(self) -> list[Ints]:
        """For each feature and bin: itself or, if it has no rows, a bin that scores the same."""
        stand_ins = []
        for order, shares in zip(self._grower.backfit.orders, self._job.reference, strict=True):
            by_place, seen = np.zeros(order.size, np.int32), shares > 0
            by_place[order.places[seen]] = np.flatnonzero(seen)
            stand_ins.append(np.where(seen, np.arange(len(shares)), by_place[order.places]).astype(np.int32))
        return stand_ins

    def _lowest_price(self) -> float:
        cells = sum(map(self._grower.cells_of, self._grower.interactions)) + _MAIN_CELLS * len(self._grower.mains)
        return max(_CELLS_BUY * self._stake / cells, 1e-300)

    def _least_table_gain(self) -> float:
        n_tables = len(self._grower.mains) + len(self._grower.interactions)
        return _TABLES_BUY * self._stake / n_tables

    def _believes(self, columns: Columns, gain: float) -> bool:
        """One faint interaction cannot be told from noise, so they are all taken or all left, by one ablation.

        A second would be unfair to those still left: the rows that judge them helped to choose the others.
        """
        ablation, opened = self._boosted.ablation, [grid.columns for grid in self._grower.interactions]
        newcomers = sorted(set(columns).difference(*opened))
        if gain < _SURE_OF_A_FEATURE * self._chance and not all(map(self._may_interact, newcomers)):
            return False
        if gain > _SURE * self._chance or any(map(set(columns).issubset, opened)):
            return True
        if self._takes_faint is None:
            self._takes_faint = bool(ablation and ablation.needs_more_than(opened, [self._output], _STANDARD_ERRORS))
        return self._takes_faint

    def _may_interact(self, column: int) -> bool:
        """Where rows are many, a feature whose interactions show no gain out of bag has none worth a table."""
        ablation = self._boosted.ablation
        if ablation is None or min(self._boosted.effective_rows, len(ablation.out_of_bag.rows.y)) < _ROWS_TO_TELL:
            return True
        if column not in self._interacts:
            self._interacts[column] = ablation.needs_to_interact(column, self._output)
        return self._interacts[column]

    def _most_cells(self, columns: Columns) -> int:
        """The budget has no say in what is fitted, unless slabs could not store it."""
        monotone, budget = [c in self._job.constraints.monotone for c in columns], self._job.settings.max_table_cells
        most = _MONOTONE_CELLS if any(monotone) else _LARGEST
        return most if can_store(monotone, most, budget) else budget

    def _prior(self, columns: Columns, cells: int) -> float:
        settings = self._job.settings
        budget = settings.table_budget_cells * settings.table_budget_order_shrink ** min(3 - len(columns), 0)
        return math.sqrt(max(budget / max(budget, cells), 1e-300))
