"""Runs several bags of boosting side by side, and stops them together.

The bags are the folds of a cross-validation. So every row has a held-out score to stop on, while the
mean of the bags has learned from every row. A bag has its own random stream and stays on one thread at a time,
so the result does not depend on the number of threads.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tablewright.data.binning import Bins, first_ordered, small_bins
from tablewright.data.objectives import with_exposure
from tablewright.data.samples import FEW_CLASSES, FEW_ROWS, LUCK, MANY_ROWS, Sample
from tablewright.train.forest import Forest, Trees, add_trees
from tablewright.train.growing import Rows, Scratch, grow_rounds
from tablewright.train.job import Job
from tablewright.train.out_of_bag import Ablation, OutOfBag
from tablewright.train.splitting import Layout, Search, TreeSettings
from tablewright.train.tree_parts import add_main_effects
from tablewright_runtime.arrays import Floats

_BATCH, _PATIENCE = 10, 40  # rounds between looks at the held-out loss, at first, and before giving up
_JOINED = 10  # batches that are kept as one, since each costs several calls whenever the forest is read
_FURTHER = 1.15  # times the best round, so that the stops on both sides of it are seen
_STOP_SPREAD, _LEAST_SHARE = 0.4, 0.02  # with one stop, the forest moves a third more between seeds
_MOST_ROUNDS, _ROUNDS_UNCHECKED = 10_000, 200
_RATE, _RATE_DOUBLED, _TOP_RATE = 0.07, 300, 0.6
_MOST_RIDGE_ROWS = 200.0
_DILUTING = 0.5  # the share of a bag's noise that calibration allows for. With none or all, 0.1% to 0.3% is lost
_LOG_EFFECT = 0.3  # how large an effect on a log scale usually is
_STANDARD_ERRORS = 0.5  # by which interactions must win
_LEAST_GAIN = 1e-3  # of what the forest explains or else leaves, for interactions to be worth any table


@dataclass(frozen=True, eq=False)
class Boosted:
    forest: Forest
    rounds: int
    loss: float  # held out, where there are such rows
    first_loss: float  # the same for the best constant
    ablation: Ablation | None  # None if no rows were held out
    interacts: bool  # False if held-out rows show that the forest's interactions buy nothing
    idle: frozenset[int]  # the features whose main effects buy nothing on held-out rows
    effective_rows: float  # fewer than the rows, where those of a group err together


def boost(job: Job, n_bags: int, pool: Executor, advance: Callable[[int], None]) -> Boosted:
    settings, objective = job.settings, job.objective
    intercept = objective.best_constant(job.sample.y, job.sample.weights, job.sample.exposure)
    everyone, held = _rows(job.sample, job.bins, intercept), _held_rows(job, n_bags)
    if job.validation and settings.early_stopping:
        watched = _rows(job.validation, small_bins(job.features, job.validation.rows), intercept)
        out_of_bag = OutOfBag(objective, watched, [np.arange(len(watched.y))] * n_bags)
    else:
        unseen_rows = [fold if len(fold) else np.arange(len(everyone.y)) for fold in held]
        out_of_bag = OutOfBag(objective, everyone, unseen_rows, job.sample.groups)
    stops = job.holds_out or out_of_bag.rows is not everyone
    layout, tuning = _layout(job), _tree_settings(job, everyone)
    bags = [
        _Bag(job, np.delete(np.arange(len(everyone.y)), fold), everyone, _take(out_of_bag.rows, unseen), number, layout)
        for number, (fold, unseen) in enumerate(zip(held, out_of_bag.unseen, strict=True))
    ]
    most = settings.n_estimators or (_MOST_ROUNDS if stops else _ROUNDS_UNCHECKED)

    unseen = [bag.unseen for bag in bags]
    scores, constant = [rows.scores for rows in unseen], [rows.scores.copy() for rows in unseen]
    must_be_clear = job.holds_out and job.sample.n_independent <= FEW_ROWS
    rounds, losses, best = [0], [out_of_bag.loss(constant)], 0
    while rounds[-1] < most and (not stops or rounds[-1] < _FURTHER * rounds[best] + _PATIENCE):
        rounds.append(min(rounds[-1] + _BATCH * min(1 + rounds[-1] // 100, 5), most))
        rates = _rates(job, np.arange(rounds[-2], rounds[-1]))
        tuning = tuning._replace(design_effect=out_of_bag.design_effect(unseen))
        list(pool.map(partial(_Bag.grow, layout=layout, tuning=tuning, rates=rates), bags))
        advance(len(rates))
        is_luck = must_be_clear and not out_of_bag.is_clear(scores, constant, LUCK)
        losses.append(np.inf if is_luck else out_of_bag.loss(scores))
        if not stops or losses[best] - losses[-1] > 2e-5 * losses[0]:
            best = len(losses) - 1

    design_effect = out_of_bag.design_effect(unseen)
    n_judging, effective_rows = len(out_of_bag.rows.y) / design_effect, len(job.sample) / design_effect
    shares = _shares(np.array(rounds), np.array(losses), n_judging) if stops and best else np.ones(best)
    list(pool.map(lambda bag, start: bag.keep(shares, start), bags, constant))
    if job.holds_out and best and rounds[-1] < most and sum(map(len, held)) == len(everyone.y):
        # A later stop mostly makes the same effects larger. Calibrating takes a fifth off the movement between seeds.
        slope = out_of_bag.calibration_slope(scores, constant, _DILUTING * _noise(bags, everyone))
        for bag, start in zip(bags, constant, strict=True):
            bag.rescale(slope, start)
    forest = Forest(intercept, [bag.batches for bag in bags])
    first_loss, loss = losses[0], out_of_bag.loss([rows.scores for rows in unseen])
    ablation, interacts, idle = None, job.constraints.allowed != (), frozenset[int]()
    if out_of_bag.rows is not everyone or len(held[0]):
        margin = _LEAST_GAIN * min(first_loss - loss, max(loss, _LEAST_GAIN * first_loss))
        ablation = Ablation(out_of_bag, forest, unseen, loss, margin)
        idle = out_of_bag.idle_features(unseen, [bag.main_effects(layout) for bag in bags], layout.starts)
        interacts = interacts and ablation.needs_more_than([], range(len(intercept)), _STANDARD_ERRORS)
    return Boosted(forest, rounds[len(shares)], max(loss, 0.0), first_loss, ablation, interacts, idle, effective_rows)


def _shares(rounds: NDArray[np.int_], losses: Floats, n_rows: float) -> Floats:
    """How much of each batch is kept, in a mean of the forests that stop after each one.

    Many stops are about as good, and the best of them changes with the seed. So each is weighted by its held-out loss.
    """
    temperature = _STOP_SPREAD * loss_at_stake(losses[0], losses.min()) / n_rows**0.5 + 1e-300
    weights = np.exp((losses.min() - losses[1:]) / temperature) * np.diff(rounds) / rounds[1:]
    shares = np.cumsum(weights[::-1])[::-1] / weights.sum()
    return np.asarray(shares[shares > _LEAST_SHARE])


def loss_at_stake(first_loss: float, loss: float) -> float:
    """Nearly all of a faint signal's loss is noise, and a noiseless fit has none: neither is a yardstick alone."""
    explained = max(first_loss - loss, 0.0)
    return max(min(loss, 4 * explained), 1e-3 * explained)


class _Bag:
    def __init__(
        self, job: Job, index: NDArray[np.intp], everyone: Rows, unseen: Rows, number: int, layout: Layout
    ) -> None:
        self.index, self.in_bag, self.unseen = index, _take(everyone, index), unseen
        self._depth, self._search = job.settings.max_depth, _new_search(job, number, layout, len(everyone.scores))
        self._scratch = Scratch.of(self.in_bag, layout.starts[-1] + len(self._search.gains), self._depth)
        self.batches: list[Trees] = []

    def grow(self, layout: Layout, tuning: TreeSettings, rates: Floats) -> None:
        trees = Trees.blank(len(rates) * len(self.in_bag.scores), self._depth, len(self._search.gains))
        grow_rounds(self.in_bag, layout, tuning, self._search, rates, trees, self._scratch)
        add_trees(trees, self.unseen.bins, self.unseen.scores)
        self.batches.append(trees.packed())

    def keep(self, shares: Floats, constant: Floats) -> None:
        """The first batches, each scaled by its share. The unseen rows' scores become theirs."""
        scaled = [t._replace(values=t.values * share) for t, share in zip(self.batches, shares, strict=False)]
        runs = (scaled[first : first + _JOINED] for first in range(0, len(scaled), _JOINED))
        self.batches = [Trees(*map(np.concatenate, zip(*run, strict=True))) for run in runs]
        self.unseen.scores[:] = constant
        for batch in self.batches:
            add_trees(batch.unpacked(), self.unseen.bins, self.unseen.scores)

    def rescale(self, slope: float, constant: Floats) -> None:
        self.batches = [trees._replace(values=trees.values * slope) for trees in self.batches]
        self.unseen.scores[:] = constant + slope * (self.unseen.scores - constant)

    def main_effects(self, layout: Layout) -> Floats:
        effects = np.zeros((len(self.in_bag.scores), layout.starts[-1]))
        for batch in self.batches:
            add_main_effects(batch.unpacked(), layout.starts, effects)
        return effects


def _noise(bags: list[_Bag], everyone: Rows) -> Floats:
    """[K, N]: the variance of a row's score among the bags that trained on it."""
    counts, sums, squares = np.zeros((3, *everyone.scores.shape))
    for bag in bags:
        effects = bag.in_bag.scores - everyone.scores[:, bag.index]
        counts[:, bag.index] += 1
        sums[:, bag.index] += effects
        squares[:, bag.index] += effects**2
    return np.asarray(squares / counts - (sums / counts) ** 2)


def _held_rows(job: Job, n_bags: int) -> list[NDArray[np.intp]]:
    """A fold for each bag. Four folds, twice over, lose 0.3% more than eight."""
    if not job.holds_out and (n_bags == 1 or len(job.sample) <= FEW_ROWS):
        return [np.empty(0, np.intp)] * n_bags
    n_folds = 8 if n_bags == 1 else max(n_bags, 4) if len(job.sample) < MANY_ROWS else 2
    n_folds = min(n_folds, job.sample.n_independent)
    rng = np.random.default_rng(job.settings.seed)
    folds: list[NDArray[np.intp]] = []
    while len(folds) < n_bags:
        folds += job.sample.folds(n_folds, bool(job.record.classes), rng)
    return [np.sort(fold) for fold in folds[:n_bags]]


def _rows(sample: Sample, bins: Bins, intercept: Floats) -> Rows:
    scores = with_exposure(np.tile(intercept, (len(sample), 1)), sample.exposure)
    return Rows(bins, sample.y, sample.weights / sample.weights.mean(), np.ascontiguousarray(scores.T))


def _take(rows: Rows, index: NDArray[np.intp]) -> Rows:
    return Rows(rows.bins.take(index, axis=1), rows.y[index], rows.weights[index], rows.scores.take(index, axis=1))


def _rates(job: Job, rounds: NDArray[np.int_]) -> Floats:
    """Unless it is fixed, the rate grows: faint signal stops while it is small, and strong signal is not slowed."""
    if job.settings.learning_rate:
        return np.full(len(rounds), job.settings.learning_rate)
    first = _RATE * max(1.0, len(job.sample) / (MANY_ROWS / 2)) ** 0.5  # more rows make each tree surer
    first *= max(1.0, len(job.record.classes) / FEW_CLASSES)
    return np.asarray(np.minimum(first * (1 + rounds / _RATE_DOUBLED), _TOP_RATE))


def _tree_settings(job: Job, rows: Rows) -> TreeSettings:
    settings, objective = job.settings, job.objective
    return TreeSettings(
        objective=objective.code,
        tweedie_power=float(objective.tweedie_power),
        max_order=job.constraints.max_order,
        hurdle=settings.interaction_gain_hurdle,
        adaptive=settings.interaction_gain_hurdle_mode == "adaptive",
        budget=float(settings.table_budget_cells),
        budget_shrink=settings.table_budget_order_shrink,
        least_ridge=_least_ridge(job, rows),
        largest_step=np.inf if objective.link == "identity" else 2.0,
    )


def _least_ridge(job: Job, rows: Rows) -> float:
    """Rare events and heavy tails make a row say little, so it takes more of them to believe an effect."""
    if job.objective.link == "identity":
        return 0.0
    if job.objective.link != "log":
        return 1.0
    gradients, hessians = job.objective.derivatives(rows.y, rows.scores.T, rows.weights)
    row_hessian = float(hessians.mean()) + 1e-290
    variance = float(np.mean((gradients / row_hessian) ** 2))
    return row_hessian * min(variance / _LOG_EFFECT**2, _MOST_RIDGE_ROWS)


def _layout(job: Job) -> Layout:
    columns, sets = range(len(job.features)), job.constraints.allowed
    allowed = np.ones((1, len(columns)), np.bool_) if sets is None else np.zeros((len(sets), len(columns)), np.bool_)
    for row, members in zip(allowed, sets or (), strict=False):
        row[list(members)] = True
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
    noise = np.random.default_rng(job.settings.seed).gumbel(size=most_bins + 4096)
    return Search(
        random=np.random.SeedSequence([job.settings.seed, number]).generate_state(1, np.uint64).astype(np.uint64),
        early_gains=np.zeros(n_outputs),
        rates_so_far=np.zeros(1),
        cut_in_use=np.zeros(n_slots, np.bool_),
        bands_in_use=np.ones(n_features),
        # Each tree sees half of many features. Histograms are filled four features at a time.
        features=pool[: 12 if n_features <= 12 else 4 * max(2, round(n_features / 8))],
        pool=pool,
        order=np.zeros(n_slots, np.uint32),
        n_front=np.zeros(n_features, np.int32),
        gumbel_noise=(noise - noise.min()).astype(np.float32),
        gains=np.zeros(most_bins, np.float32),
        keys=np.zeros(most_bins),
        lefts=np.zeros(most_bins, np.int64),
    )
