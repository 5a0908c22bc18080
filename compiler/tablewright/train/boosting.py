"""Runs several bags of boosting side by side, and stops them together.

Each bag holds out another fold of the rows, so the stopping point rests on many of them while the mean of the
bags has learned from all. A bag has its own random stream and a thread never splits one, so the result does not
depend on the number of threads.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from tablewright.objectives import with_exposure
from tablewright.train.binning import first_ordered, small_bins
from tablewright.train.forest import Forest, Trees
from tablewright.train.growing import Bag, Rows, grow_rounds
from tablewright.train.job import Job
from tablewright.train.samples import dealt_order
from tablewright.train.splitting import Layout, Rules, Search
from tablewright_runtime.arrays import Floats

_FOLDS = 8
_BATCH = 20  # rounds between looks at the held-out loss
_MOST_ROUNDS, _ROUNDS_UNCHECKED = 20_000, 200
_RIDGE_ROWS = 3.0
_RATE, _RATE_DOUBLED, _TOP_RATE = 0.05, 500, 0.3
_CUTS_TRIED = 32
_NOISE, _DEBIAS, _COL, _OVERRUN = 0.0, 0.3, 1.0, 1.0


@dataclass(frozen=True, eq=False)
class Boosted:
    forest: Forest
    rounds: int
    scores: Floats  # [K, N] of the training rows, with any exposure in them
    loss: float  # held out, where there are such rows
    first_loss: float  # the same for the best constant


class Booster:
    def __init__(self, job: Job, n_bags: int, pool: Executor, advance: Callable[[int], None]) -> None:
        self._job, self._n_bags, self._pool, self._advance = job, n_bags, pool, advance
        folds = dealt_order(job.sample.y, _FOLDS, bool(job.record.classes), np.random.default_rng(job.settings.seed))
        self.sample = job.sample.take(np.concatenate(folds))
        validation = job.validation if job.settings.early_stopping else None
        parts = [self.sample, validation] if validation else [self.sample]
        n_rows = len(self.sample)
        if job.holds_out:
            ends = np.cumsum([0, *map(len, folds)]).tolist()
            self._held = [(ends[bag % _FOLDS], ends[bag % _FOLDS + 1]) for bag in range(n_bags)]
        else:
            self._held = [(n_rows, sum(map(len, parts)))] * n_bags
        self._stops = job.holds_out or validation is not None

        bins = np.concatenate([small_bins(job.features, part.rows) for part in parts], axis=1)
        starts = np.cumsum([0, *(feature.n_bins for feature in job.features)]).astype(np.int32)
        slots = bins.T.astype(np.uint32, order="C")
        slots += starts[:-1].astype(np.uint32)
        y = np.concatenate([part.y for part in parts])
        weights = np.concatenate([part.weights / part.weights.mean() for part in parts])
        self.bins, self.weights = bins[:, :n_rows], weights[:n_rows]
        self._data = Rows(bins, slots, y, weights, job.objective.code, float(job.objective.tweedie_power))
        self._layout = _layout(job, starts)
        self._intercept = job.objective.best_constant(self.sample.y, self.weights, self.sample.exposure)
        offsets = [with_exposure(np.tile(self._intercept, (len(part), 1)), part.exposure) for part in parts]
        self._first_scores = np.ascontiguousarray(np.concatenate(offsets).T)
        self._row_hessian = float(job.objective.derivatives(self.sample.y, offsets[0], self.weights)[1].mean())

    def run(self, max_order: int) -> Boosted:
        settings, n_rows = self._job.settings, len(self.sample)
        rules, runs = self._rules(max_order), [self._new_run(number) for number in range(self._n_bags)]
        bags = [bag for bag, _ in runs]
        most = settings.n_estimators or (_MOST_ROUNDS if self._stops else _ROUNDS_UNCHECKED)
        batches: list[list[Trees]] = []
        first_loss = best_loss = float(np.mean([self._loss(bag) for bag in bags]))
        rounds = best_rounds = 0
        best_scores = self._first_scores[:, :n_rows]
        while rounds < most and (not self._stops or rounds < 1.15 * best_rounds + 3 * _BATCH):
            rates = self._rates(np.arange(rounds, min(rounds + _BATCH, most)))
            grown, losses = zip(*self._pool.map(partial(self._grow, rules, rates), runs), strict=True)
            batches.append(list(grown))
            rounds += len(rates)
            self._advance(len(rates))
            loss = float(np.mean(losses))
            if not self._stops or best_loss - loss > 1e-5 * best_loss:
                best_loss, best_rounds = loss, rounds
            if rounds <= _OVERRUN * best_rounds:
                kept_rounds, best_scores = rounds, sum(bag.scores[:, :n_rows] for bag in bags) / len(bags)
        kept_rounds = kept_rounds if best_rounds else 0
        kept = batches[: -(-kept_rounds // _BATCH)]
        forest = Forest(self._intercept, [[batch[number] for batch in kept] for number in range(len(bags))])
        return Boosted(forest, kept_rounds, best_scores, best_loss, first_loss)

    def _grow(self, rules: Rules, rates: Floats, run: tuple[Bag, Search]) -> tuple[Trees, float]:
        bag, search = run
        trees = Trees.blank(len(rates) * len(self._intercept), self._job.settings.max_depth, len(search.gains))
        grow_rounds(self._data, self._layout, rules, bag, search, rates, trees)
        return trees.packed(), self._loss(bag)

    def _loss(self, bag: Bag) -> float:
        rows = slice(bag.held_start, bag.held_stop) if self._stops else slice(None)
        return self._job.objective.mean_loss(self._data.y[rows], bag.scores[:, rows].T, self._data.weights[rows])

    def _rates(self, rounds: np.typing.NDArray[np.int_]) -> Floats:
        """Unless it is fixed, the rate grows: faint signal stops while it is small, and strong signal is not slowed."""
        if fixed := self._job.settings.learning_rate:
            return np.full(len(rounds), fixed)
        return np.minimum(_RATE * (1 + rounds / _RATE_DOUBLED), _TOP_RATE)

    def _rules(self, max_order: int) -> Rules:
        settings, n_rows = self._job.settings, len(self.sample)
        return Rules(
            max_order=max_order,
            hurdle=settings.interaction_gain_hurdle,
            adaptive=settings.interaction_gain_hurdle_mode == "adaptive",
            budget=float(settings.table_budget_cells),
            budget_shrink=settings.table_budget_order_shrink,
            ridge=_RIDGE_ROWS * self._row_hessian + 1e-290,
            largest_step=np.inf if self._job.objective.link == "identity" else 2.0,
            halvings=0,
            cuts_tried=_CUTS_TRIED,
            noise=_NOISE,
            debias=_DEBIAS,
        )

    def _new_run(self, number: int) -> tuple[Bag, Search]:
        starts, n_features = self._layout.starts, len(self._job.features)
        n_slots, most_bins = int(starts[-1]), int(np.diff(starts).max())
        random = np.random.SeedSequence([self._job.settings.seed, number]).generate_state(1, np.uint64)
        bag = Bag(
            self._first_scores.copy(),
            *self._held[number],
            random,
            early_gains=np.zeros(len(self._intercept)),
            cut_in_use=np.zeros(n_slots, np.bool_),
            bands_in_use=np.ones(n_features),
        )
        pool = np.arange(n_features, dtype=np.uint32)
        order, cuts = np.zeros(n_slots, np.uint32), np.zeros(n_slots, np.int32)
        scratch = np.zeros(most_bins), np.zeros(most_bins)
        return bag, Search(
            pool[: max(1, round(_COL * n_features))], pool, order, cuts, np.zeros(n_features, np.int32), *scratch
        )


def _layout(job: Job, starts: np.typing.NDArray[np.int32]) -> Layout:
    columns, sets = range(len(job.features)), job.constraints.allowed
    allowed = np.ones((1, len(columns)), np.bool_) if sets is None else np.zeros((len(sets), len(columns)), np.bool_)
    for row, own in zip(allowed, sets or (), strict=False):
        row[list(own)] = True
    return Layout(
        starts,
        np.array([first_ordered(feature) for feature in job.features], np.int32),
        np.concatenate(job.reference) > 0,
        np.array([job.constraints.monotone.get(column, 0) for column in columns], np.int32),
        allowed,
    )
