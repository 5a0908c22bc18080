"""Condenses a forest into a few small grids that give nearly its scores.

Lowered exactly, bagged trees make thousands of tables. So grids are fitted to the forest's score, and each cell
must pay a price in error removed. The price starts high and falls while bands are cut and tables are opened,
until more cells would no longer buy a worthwhile share of the loss.
"""

import math
from dataclasses import dataclass
from threading import Event

import numpy as np

from tablewright.algebra.slabs import can_store
from tablewright.fitting.drafts import Draft, Scale, levels_from
from tablewright.fitting.lessons import Lessons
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
_STANDARD_ERRORS = 1.5  # by which faint interactions must win, since a lucky trial would let in many
_GLANCE_ROWS = 25_000
_ROOMY, _LARGEST = 4096, 32_768  # cells of a draft: only a long one with no monotone feature may pass the first
_PRICE_STEP, _ROUNDS_AT_FLOOR = 2.5, 2


@dataclass(frozen=True, eq=False)
class Condensed:
    intercept: float
    tables: list[GridTable]
    stand_ins: list[Ints]  # for each feature and bin: itself or, if it has no rows, a bin that scores the same


@dataclass(eq=False)
class _Offer:
    candidate: Candidate
    promise: float  # when last looked at, and at first the most that it could be
    draft: Draft | None = None


class Condenser:
    """Works on one output."""

    def __init__(self, job: Job, boosted: Boosted, lessons: Lessons, output: int) -> None:
        self._job, self._boosted, self._output = job, boosted, output
        self._intercept = float(boosted.forest.intercept[output])
        self._work, self._mains = fit_main_effects(
            job, lessons.of_output(output, job.settings.seed), 0, self._intercept
        )
        self._interactions: list[Draft] = []
        self._budget = job.settings.max_table_cells
        n_outputs, explained = len(boosted.forest.intercept), max(boosted.first_loss - boosted.loss, 0.0)
        # Nearly all of a faint signal's loss is noise, and a noiseless fit has none: neither is a yardstick alone.
        self._stake = max(min(boosted.loss, 4 * explained), 1e-3 * explained) / n_outputs
        self._chance = boosted.loss / n_outputs / boosted.effective_rows
        self._takes_faint: bool | None = None

    def run(self, stop: Event) -> Condensed:
        work = self._work
        candidates = candidates_of(self._boosted.forest, self._output) if self._boosted.interacts else []
        offers = [_Offer(candidate, candidate.strength**2 / 2 / len(self._job.sample)) for candidate in candidates]
        price, rounds_at_floor = work.error / 200, 0
        while offers and rounds_at_floor < _ROUNDS_AT_FLOOR and not stop.is_set():
            luck = work.error / len(work.weights)  # what any cell gains on these rows alone
            floor = self._lowest_price()
            price = max(price / _PRICE_STEP, floor)
            rounds_at_floor += price <= max(floor, luck / 4)
            self._open_tables(offers, price, luck)
            for draft in self._interactions:
                self._refine(draft, price + luck)
            self._sweep(1)
        self._drop_idle()
        self._sweep(2)
        price = max(self._lowest_price() / 4, _LEAST_BAND * self._chance)
        for column, draft in enumerate(self._mains):
            if draft.size > 1 and column not in self._job.own_cuts:
                self._mains[column] = merge_bands(work, draft, price)
        self._sweep(3)
        return self._finished()

    def _drop_idle(self) -> None:
        """A main effect stays if its feature interacts, or if the user cut it into bands."""
        idle = self._boosted.idle - self._job.own_cuts - {c for draft in self._interactions for c in draft.columns}
        for column in sorted(idle):
            draft = self._mains[column]
            draft.assign(np.zeros(draft.size))
            self._mains[column] = Draft(self._work, draft.columns, [np.zeros_like(draft.levels[0])])
            self._mains[column].settle()

    def _lowest_price(self) -> float:
        cells = sum(draft.size for draft in self._interactions) + _FREE_CELLS
        return max(_CELLS_BUY * self._stake / cells, _LEAST_CELL * self._chance, 1e-300)

    def _least_table_gain(self) -> float:
        n_tables = len(self._mains) + len(self._interactions)
        return max(_TABLES_BUY * self._stake / n_tables, _LEAST_TABLE * self._chance / len(self._mains) ** 2)

    def _first_draft(self, candidate: Candidate) -> Draft:
        """A draft with the cuts that best match the candidate's splits."""
        starts: dict[int, list[int]] = {column: [] for column in candidate.columns}
        for column, right in candidate.splits:
            scale, shares = self._work.scales[column], self._job.reference[column]
            sides = right[: len(shares)]
            lean = np.bincount(scale.places, shares * (sides - shares @ sides), scale.size)
            if scale.size > 1:
                starts[column].append(1 + int(np.abs(np.cumsum(lean[:-1])).argmax()))
        if math.prod(len(set(own)) + 1 for own in starts.values()) > self._most_cells(candidate.columns):
            starts = {column: own[:1] for column, own in starts.items()}
        levels = [levels_from(own, self._work.scales[column].size) for column, own in starts.items()]
        return Draft(self._work, candidate.columns, levels)

    def _open_tables(self, offers: list[_Offer], price: float, luck: float) -> None:
        opened = {draft.columns for draft in self._interactions}
        luck *= max(1.0, len(self._work.weights) / _GLANCE_ROWS)
        for offer in sorted(offers, key=lambda offer: (len(offer.candidate.columns), -offer.promise)):
            least = max(price * _TABLE_CELLS, self._least_table_gain())
            if 2 * offer.promise < least:
                continue
            draft = offer.draft = offer.draft or self._first_draft(offer.candidate)
            cost = max(price * (draft.size + _TABLE_CELLS) / self._prior(draft.columns, draft.size), least)
            if draft.columns in opened or draft.size > self._most_cells(draft.columns) or 2 * offer.promise < cost:
                continue
            offer.promise = draft.promise(_GLANCE_ROWS)
            # Without the second test, a triple could be opened only to refine one of its pairs.
            if offer.promise > cost + luck * draft.size and self._believes(offer) and draft.needs_every_axis(cost / 2):
                self._interactions.append(draft)
                draft.settle()
                draft.fit()
                self._refine(draft, price + luck)

    def _believes(self, offer: _Offer) -> bool:
        """One faint interaction cannot be told from noise, so they are all taken or all left, by one trial.

        A second trial would be unfair to those still left: the rows that judge them have helped to choose the others.
        """
        trial, opened = self._boosted.trial, [draft.columns for draft in self._interactions]
        if offer.promise > _SURE * self._chance or any(map(set(offer.candidate.columns).issubset, opened)):
            return True
        if self._takes_faint is None:
            self._takes_faint = trial is not None and trial.needs_more_than(opened, [self._output], _STANDARD_ERRORS)
        return self._takes_faint

    def _most_cells(self, columns: tuple[int, ...]) -> int:
        """The budget has no say in what is fitted, unless slabs could not store it."""
        monotone = [bool(self._work.scales[column].direction) for column in columns]
        return _ROOMY if can_store(monotone, _ROOMY, self._budget) else self._budget

    def _room(self, draft: Draft, shape: list[int], axis: int) -> int:
        """How many more bands an axis may have."""
        bands, most = shape[axis], self._most_cells(draft.columns)
        per_band = math.prod(shape) // bands
        room = most // per_band - bands
        if most == _ROOMY and not any(draft.monotone):
            for more in range(max(room, 0) + 1, 2 + bands // 2):
                cells = per_band * (bands + more)
                if cells > _LARGEST or 8 * cells // max(*shape, bands + more) > _ROOMY:
                    break
                room = more
        return min(max(room, 0), 1 + bands // 2)

    def _refine(self, draft: Draft, price: float) -> None:
        shape, cuts = list(draft.shape), {}
        for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
            per_band, room = math.prod(shape) // shape[axis], self._room(draft, shape, axis)
            cost = price * per_band / self._prior(draft.columns, per_band * (shape[axis] + 1))
            if room == 0 or 2 * draft.last_gains[axis] < cost:
                continue
            starts, gains = draft.cuts_on_offer(axis)
            best = np.argsort(-gains, kind="stable")[:room]
            draft.last_gains[axis] = gains.max()
            if len(chosen := best[gains[best] > cost]):
                cuts[axis] = starts[chosen]
                shape[axis] += len(chosen)
        if cuts:
            draft.cut(cuts)
            draft.fit()

    def _prior(self, columns: tuple[int, ...], cells: int) -> float:
        settings = self._job.settings
        budget = settings.table_budget_cells * settings.table_budget_order_shrink ** min(3 - len(columns), 0)
        return math.sqrt(max(budget / max(budget, cells), 1e-300))

    def _sweep(self, times: int) -> None:
        for draft in [*self._interactions, *self._mains] * times:
            draft.fit()

    def _finished(self) -> Condensed:
        """Each table averages zero over the rows."""
        intercept, tables = self._intercept, []
        for draft in (*self._mains, *self._interactions):
            mean = float(draft.values @ draft.weights / draft.weights.sum())
            intercept += mean
            if draft.size > 1:
                tables += draft.tables(mean, self._output, self._budget)
        stand_ins = [*map(_stand_ins, self._work.scales, self._job.reference)]
        return Condensed(intercept, tables, stand_ins)


def _stand_ins(scale: Scale, shares: Floats) -> Ints:
    by_place, seen = np.zeros(scale.size, np.int32), shares > 0
    by_place[scale.places[seen]] = np.flatnonzero(seen)
    return np.where(seen, np.arange(len(shares)), by_place[scale.places]).astype(np.int32)
