"""Runs several bags of boosting side by side, and stops them together.

The bags are the folds of a repeated cross-validation. So every row has a held-out score to stop on, while the
mean of the bags has learned from every row. A bag has its own random stream and stays on one thread at a time,
so the result does not depend on the number of threads.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tablewright.objectives import with_exposure
from tablewright.train.binning import Bins, first_ordered, small_bins
from tablewright.train.forest import Forest, Trees, add_trees
from tablewright.train.growing import Rows, grow_rounds
from tablewright.train.job import Job
from tablewright.train.samples import FEW_ROWS, Sample, dealt_order
from tablewright.train.splitting import Layout, Rules, Search
from tablewright_runtime.arrays import Floats

_FOLDS = 4
_LONE_FOLDS = 8  # a single bag holds out one of this many
_BATCH = 20  # rounds between looks at the held-out loss
_MOST_ROUNDS, _ROUNDS_UNCHECKED = 20_000, 200
_RIDGE_ROWS = 5.0
_RATE, _RATE_DOUBLED, _TOP_RATE = 0.05, 500, 0.3
_CUTS_TRIED = 32
_NOISE, _DEBIAS, _COL = 1.0, 0.3, 1.0


@dataclass(frozen=True, eq=False)
class Boosted:
    forest: Forest
    rounds: int
    scores: Floats  # [K, N] of the training rows, with any exposure in them
    loss: float  # held out, where there are such rows
    first_loss: float  # the same for the best constant


def boost(job: Job, max_order: int, n_bags: int, pool: Executor, advance: Callable[[int], None]) -> Boosted:
    settings = job.settings
    intercept = job.objective.best_constant(job.sample.y, job.sample.weights, job.sample.exposure)
    everyone = _rows(job.sample, job.bins, intercept)
    watched = None
    if job.validation and settings.early_stopping:
        watched = _rows(job.validation, small_bins(job.features, job.validation.rows), intercept)
    layout, rules = _layout(job), _rules(job, max_order, everyone)
    bags = [_Bag(job, number, everyone, held, watched, layout) for number, held in enumerate(_held_rows(job, n_bags))]
    stops = job.holds_out or watched is not None
    most = settings.n_estimators or (_MOST_ROUNDS if stops else _ROUNDS_UNCHECKED)

    first_loss = best_loss = _loss_of_mean(job, bags, everyone, watched)
    rounds = best_rounds = 0
    best_scores = everyone.scores
    while rounds < most and (not stops or rounds < 1.1 * best_rounds + 3 * _BATCH):
        rates = _rates(job, np.arange(rounds, min(rounds + _BATCH, most)))
        list(pool.map(partial(_Bag.grow, layout=layout, rules=rules, rates=rates), bags))
        rounds += len(rates)
        advance(len(rates))
        loss = _loss_of_mean(job, bags, everyone, watched)
        if not stops or best_loss - loss > 1e-5 * best_loss + 1e-9 * first_loss:
            best_loss, best_rounds = loss, rounds
            best_scores = sum(bag.all_scores() for bag in bags) / len(bags)
    forest = Forest(intercept, [bag.batches[: -(-best_rounds // _BATCH)] for bag in bags])
    return Boosted(forest, best_rounds, best_scores, best_loss, first_loss)


class _Bag:
    def __init__(
        self, job: Job, number: int, everyone: Rows, held: NDArray[np.intp], watched: Rows | None, layout: Layout
    ) -> None:
        self._job, self.held_index = job, held
        own = np.delete(np.arange(len(everyone.y)), held)
        self._restore = np.argsort(np.concatenate([own, held]), kind="stable")
        self.own, self.held = _take(everyone, own), _take(everyone, held)
        self.watched = watched and watched._replace(scores=watched.scores.copy())
        self.held_loss = _loss(job, self.held) if len(held) else 0.0
        self.batches: list[Trees] = []
        self._search = _new_search(job, number, layout, len(everyone.scores))

    def grow(self, layout: Layout, rules: Rules, rates: Floats) -> None:
        trees = Trees.blank(len(rates) * len(self.own.scores), self._job.settings.max_depth, len(self._search.gains))
        grow_rounds(self.own, layout, rules, self._search, rates, trees)
        for rows in filter(None, (self.held, self.watched)):
            add_trees(trees, rows.bins, rows.scores)
        if len(self.held_index):
            self.held_loss = _loss(self._job, self.held)
        self.batches.append(trees.packed())

    def all_scores(self) -> Floats:
        return np.concatenate([self.own.scores, self.held.scores], axis=1).take(self._restore, axis=1)


def _loss_of_mean(job: Job, bags: list[_Bag], everyone: Rows, watched: Rows | None) -> float:
    """The loss that the mean of the bags has on new rows, as well as it can be told."""
    if watched is not None:
        return _loss(job, watched._replace(scores=np.mean([bag.watched.scores for bag in bags if bag.watched], axis=0)))
    if not len(bags[0].held_index):
        return _loss(job, bags[0].own)
    alone = float(np.average([bag.held_loss for bag in bags], weights=[bag.held.weights.sum() for bag in bags]))
    repeats, rest = divmod(len(bags), _FOLDS)
    if repeats < 2:
        return alone
    # The mean of m bags loses a + b / m. Each row is held out by a few, which gives a and b. The full mean
    # overfits later than one bag does, so stopping on `alone` would be too early.
    totals = np.zeros_like(everyone.scores)
    for bag in bags[: len(bags) - rest]:
        totals[:, bag.held_index] += bag.held.scores
    together = _loss(job, everyone._replace(scores=totals / repeats))
    return max(alone - (alone - together) * (1 - 1 / len(bags)) / (1 - 1 / repeats), together / 2)


def _loss(job: Job, rows: Rows) -> float:
    return job.objective.mean_loss(rows.y, rows.scores.T, rows.weights)


def _held_rows(job: Job, n_bags: int) -> list[NDArray[np.intp]]:
    if len(job.sample) <= FEW_ROWS or (n_bags == 1 and not job.holds_out):
        return [np.empty(0, np.intp)] * n_bags
    rng, folds = np.random.default_rng(job.settings.seed), []
    while len(folds) < n_bags:
        folds += dealt_order(job.sample.y, _FOLDS if n_bags > 1 else _LONE_FOLDS, bool(job.record.classes), rng)
    return [np.sort(fold) for fold in folds[:n_bags]]


def _rows(sample: Sample, bins: Bins, intercept: Floats) -> Rows:
    scores = with_exposure(np.tile(intercept, (len(sample), 1)), sample.exposure)
    return Rows(bins, sample.y, sample.weights / sample.weights.mean(), np.ascontiguousarray(scores.T))


def _take(rows: Rows, index: NDArray[np.intp]) -> Rows:
    return Rows(*(part.take(index, axis=-1) for part in rows))


def _rates(job: Job, rounds: NDArray[np.int_]) -> Floats:
    """Unless it is fixed, the rate grows: faint signal stops while it is small, and strong signal is not slowed."""
    if job.settings.learning_rate:
        return np.full(len(rounds), job.settings.learning_rate)
    return np.minimum(_RATE * (1 + rounds / _RATE_DOUBLED), _TOP_RATE)


def _rules(job: Job, max_order: int, rows: Rows) -> Rules:
    settings, objective = job.settings, job.objective
    row_hessian = float(objective.derivatives(rows.y, rows.scores.T, rows.weights)[1].mean())
    return Rules(
        objective=objective.code,
        tweedie_power=float(objective.tweedie_power),
        max_order=max_order,
        hurdle=settings.interaction_gain_hurdle,
        adaptive=settings.interaction_gain_hurdle_mode == "adaptive",
        budget=float(settings.table_budget_cells),
        budget_shrink=settings.table_budget_order_shrink,
        ridge=_RIDGE_ROWS * row_hessian + 1e-290,
        largest_step=np.inf if objective.link == "identity" else 2.0,
        cuts_tried=_CUTS_TRIED,
        noise=_NOISE,
        debias=_DEBIAS,
    )


def _layout(job: Job) -> Layout:
    columns, sets = range(len(job.features)), job.constraints.allowed
    allowed = np.ones((1, len(columns)), np.bool_) if sets is None else np.zeros((len(sets), len(columns)), np.bool_)
    for row, own in zip(allowed, sets or (), strict=False):
        row[list(own)] = True
    return Layout(
        np.cumsum([0, *(feature.n_bins for feature in job.features)]).astype(np.int32),
        np.array([first_ordered(feature) for feature in job.features], np.int32),
        np.concatenate(job.reference) > 0,
        np.array([job.constraints.monotone.get(column, 0) for column in columns], np.int32),
        allowed,
    )


def _new_search(job: Job, number: int, layout: Layout, n_outputs: int) -> Search:
    n_features, n_slots, most_bins = len(job.features), int(layout.starts[-1]), int(np.diff(layout.starts).max())
    pool = np.arange(n_features, dtype=np.uint32)
    return Search(
        random=np.random.SeedSequence([job.settings.seed, number]).generate_state(1, np.uint64),
        early_gains=np.zeros(n_outputs),
        cut_in_use=np.zeros(n_slots, np.bool_),
        bands_in_use=np.ones(n_features),
        features=pool[: max(8, 4 * round(_COL * n_features / 4)) if _COL < 1 else None],
        pool=pool,
        order=np.zeros(n_slots, np.uint32),
        cuts=np.zeros(n_slots, np.int32),
        n_front=np.zeros(n_features, np.int32),
        gains=np.zeros(most_bins),
        keys=np.zeros(most_bins),
    )
