"""Condenses a forest into a few small grids that give nearly its scores.

Lowered exactly, bagged trees make thousands of tables. So grids are fitted to the forest's score, and each cell
must pay a price in error removed. The price starts high and is halved while bands are cut and tables are opened,
until more cells would no longer buy a worthwhile share of the loss.
"""

import math
from dataclasses import dataclass
from threading import Event

import numpy as np

from tablewright.train.boosting import Boosted
from tablewright.train.candidates import Candidate, candidates_of
from tablewright.train.drafts import Draft, Workings, levels_from
from tablewright.train.job import Job
from tablewright.train.lessons import Lessons
from tablewright.train.main_effects import fit_main_effects, merge_bands
from tablewright_runtime.arrays import Ints
from tablewright_runtime.grids import axis_of, sample_bins
from tablewright_runtime.tables import Channel, GridTable

_WORTHWHILE = 0.003  # of the loss, for growing the model e times
_TABLE_CELLS = 40  # what a table costs to read and to score, beyond its cells
_CHANCE = 0.01
_MAIN_PRICE = 0.25
_GLANCE_ROWS = 25_000
_LARGEST = 2**16 - 1  # a cell's number fits two bytes
_SWEEPS = 1
_AT_FLOOR = 3


@dataclass(eq=False)
class _Offer:
    candidate: Candidate
    draft: Draft
    promise: float = math.inf  # when last looked at


class Condenser:
    """Works on one output."""

    def __init__(self, job: Job, boosted: Boosted, lessons: Lessons, output: int) -> None:
        self._job, self._boosted, self._output = job, boosted, output
        self._intercept = float(boosted.forest.intercept[output])
        self._work, self._mains = fit_main_effects(job, lessons, output, self._intercept)
        self._interactions: list[Draft] = []
        self._budget = min(job.settings.max_table_cells, _LARGEST)

    @property
    def error(self) -> float:
        """About what the tables so far add to the forest's loss."""
        return self._work.error

    @property
    def stand_ins(self) -> list[Ints]:
        """For each bin, itself or, if it has no rows, a bin that scores the same."""
        result = []
        for scale, shares in zip(self._work.scales, self._job.reference, strict=True):
            by_place = np.zeros(scale.size, np.int32)
            by_place[scale.places[shares > 0]] = np.flatnonzero(shares > 0)
            result.append(np.where(shares > 0, np.arange(len(shares)), by_place[scale.places]).astype(np.int32))
        return result

    def run(self, stop: Event) -> tuple[float, list[GridTable]]:
        """The intercept and the tables."""
        work = self._work
        offers = [self._offer(candidate) for candidate in candidates_of(self._boosted.forest, self._output)]
        price, rounds_at_floor = self.error / (8 * _TABLE_CELLS), 0
        while offers and rounds_at_floor < _AT_FLOOR and not stop.is_set():
            price = max(price / 2, floor := self._lowest_price())
            rounds_at_floor += price <= floor
            luck = 2 * self.error / len(work.weights)  # what a cell removes from these rows alone
            self._open_tables(offers, price, luck)
            for draft in self._interactions:
                self._refine(draft, price + luck)
            self._sweep(_SWEEPS)
        self._sweep(3)
        price = _MAIN_PRICE * self._lowest_price()
        self._mains = [d if d.columns[0] in self._job.own_cuts else merge_bands(work, d, price) for d in self._mains]
        self._sweep(3)
        return self._finished()

    def _lowest_price(self) -> float:
        boosted, n_outputs = self._boosted, len(self._boosted.forest.intercept)
        explained = max(boosted.first_loss - boosted.loss, 1e-12 * boosted.first_loss)
        # Nearly all of a faint signal's loss is noise, and a noiseless fit has none: neither is a fit yardstick alone.
        stake = max(min(boosted.loss, 4 * explained), 1e-3 * explained) / n_outputs
        cost = sum(draft.size + _TABLE_CELLS for draft in self._interactions) + 25 * _TABLE_CELLS
        return max(_WORTHWHILE * stake / cost, _CHANCE * boosted.loss / n_outputs / len(self._job.sample), 1e-300)

    def _offer(self, candidate: Candidate) -> _Offer:
        """A draft with the cuts that best match the candidate's splits."""
        starts: dict[int, list[int]] = {column: [] for column in candidate.columns}
        for column, right in candidate.splits:
            scale, shares = self._work.scales[column], self._job.reference[column]
            sides = right[: len(shares)]
            lean = np.bincount(scale.places, shares * (sides - shares @ sides), scale.size)
            if scale.size > 1:
                starts[column].append(1 + int(np.abs(np.cumsum(lean[:-1])).argmax()))
        if math.prod(len(set(own)) + 1 for own in starts.values()) > self._budget:
            starts = {column: own[:1] for column, own in starts.items()}
        levels = [levels_from(own, self._work.scales[column].size) for column, own in starts.items()]
        return _Offer(candidate, Draft(self._work, candidate.columns, levels))

    def _open_tables(self, offers: list[_Offer], price: float, luck: float) -> None:
        """A set of features gets a second table only once its first is full."""
        growing = {draft.columns for draft in self._interactions if not self._is_full(draft)}
        luck *= max(1.0, len(self._work.weights) / _GLANCE_ROWS)
        for offer in sorted(offers, key=lambda offer: (len(offer.draft.columns), -offer.promise)):
            draft = offer.draft
            cost = price * (draft.size + _TABLE_CELLS) / self._prior(draft, draft.size)
            if draft.columns in growing or draft.size > self._budget or 2 * offer.promise < cost:
                continue
            offer.promise = draft.promise(_GLANCE_ROWS)
            if offer.promise > cost + luck * draft.size:
                self._interactions.append(opened := Draft(self._work, draft.columns, draft.levels))
                opened.settle()
                opened.fit()
                self._refine(opened, price + luck)

    def _is_full(self, draft: Draft) -> bool:
        return draft.size + draft.size // min(draft.shape) > self._budget or draft.size > 0.9 * self._budget

    def _refine(self, draft: Draft, price: float) -> None:
        for axis in sorted(range(len(draft.columns)), key=lambda axis: -draft.shape[axis]):
            per_band = draft.size // draft.shape[axis]
            room = min((self._budget - draft.size) // per_band, 1 + draft.shape[axis] // 2)
            cost = price * per_band / self._prior(draft, draft.size + per_band)
            if room == 0 or 3 * draft.last_gains[axis] < cost:
                continue
            starts, gains = draft.cuts_on_offer(axis)
            best = np.argsort(-gains, kind="stable")[:room]
            draft.last_gains[axis] = gains.max()
            if len(chosen := best[gains[best] > cost]):
                draft.cut(axis, starts[chosen])
                draft.fit()

    def _prior(self, draft: Draft, cells: int) -> float:
        settings = self._job.settings
        budget = settings.table_budget_cells / settings.table_budget_order_shrink ** max(len(draft.columns) - 3, 0)
        return math.sqrt(budget / max(budget, cells))

    def _sweep(self, times: int) -> None:
        for draft in [*self._interactions, *self._mains] * times:
            draft.fit()

    def _finished(self) -> tuple[float, list[GridTable]]:
        """Each table averages zero over the rows."""
        intercept, tables = self._intercept, []
        for draft in (*self._mains, *self._interactions):
            mean = float(draft.values @ draft.weights / draft.weights.sum())
            intercept += mean
            if draft.size > 1:
                tables.append(_table(self._work, draft, mean, self._output))
        return intercept, tables


def _table(work: Workings, draft: Draft, mean: float, output: int) -> GridTable:
    keys = [levels[work.scales[column].places] for column, levels in zip(draft.columns, draft.levels, strict=True)]
    axes = [axis_of(column, own) for column, own in zip(draft.columns, keys, strict=True)]
    cube = draft.values.reshape(draft.shape)[np.ix_(*(k[sample_bins(a)] for k, a in zip(keys, axes, strict=True)))]
    return GridTable(tuple(axis for axis in axes if axis.size > 1), (Channel(output),), (cube - mean).reshape(-1, 1))
