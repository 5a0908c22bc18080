"""The rows on which tables learn the forest's score: the training rows, and synthetic neighbours of them.

The forest can be asked about any row, so there is no shortage of examples. Neighbours show the tables what the
forest does between the training rows, which is where new rows fall. They are made much as in MUNGE
(Bucila, Caruana and Niculescu-Mizil, "Model compression", 2006).
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from tablewright.data.binning import Bins, first_ordered
from tablewright.data.samples import FEW_CLASSES
from tablewright.train.boosting import Boosted
from tablewright.train.job import Job
from tablewright_runtime.arrays import Floats

_MOST_ROWS, _ENOUGH_ROWS = 600_000, 300_000  # of training rows, and with their neighbours
_MOST_VALUES = 30_000_000  # of two bytes each: keeps many features or classes in bounds
_ROWS_PER_ROUND, _MOST_COPIES = 200, 45  # a forest that took longer to grow has more detail to teach
_JITTER = 0.02  # of the rows: how far a number typically moves in rank
_SWAPS = 0.25  # the share of values that are drawn afresh
_FLOOR = 0.5  # of the mean curvature
_PIECE = 32_768  # rows that a thread scores at once


@dataclass(frozen=True, eq=False)
class DistillationSet:
    bins: Bins
    scores: Floats  # [K, M], without exposure
    weights: Floats  # [K, M]: an error of e in a score adds about `weight * e ** 2` to the mean loss

    def of_output(self, output: int, seed: int) -> "DistillationSet":
        """Among many classes, most rows say little about any one. So light rows are sampled, and weigh more if kept."""
        scores, weights = self.scores[output : output + 1], self.weights[output : output + 1]
        if len(self.scores) <= FEW_CLASSES:
            return DistillationSet(self.bins, scores, weights)
        chances = np.minimum(weights[0] / weights.mean(), 1.0)
        kept = np.flatnonzero(np.random.default_rng([seed, 2, output]).random(len(chances)) < chances)
        return DistillationSet(self.bins.take(kept, axis=1), scores[:, kept], weights[:, kept] / chances[kept])


def distillation_set(job: Job, boosted: Boosted, pool: Executor) -> DistillationSet:
    rng = np.random.default_rng([job.settings.seed, 1])
    sample, n_rows = job.sample, len(job.sample)
    offsets = np.zeros(n_rows) if sample.exposure is None else np.log(sample.exposure)
    rows = rng.permutation(n_rows)[:_MOST_ROWS]
    bins, scores = job.bins[:, rows], (boosted.scores - offsets)[:, rows]
    room = min(_ENOUGH_ROWS, _MOST_VALUES // (len(bins) + 8 * len(scores)))
    if (n_more := min(_ROWS_PER_ROUND * boosted.rounds, _MOST_COPIES * n_rows, room) - n_rows) > 0:
        origins = np.resize(rows, n_more)
        more = neighbours(job, origins, rng)
        pieces = [np.ascontiguousarray(more[:, start : start + _PIECE]) for start in range(0, n_more, _PIECE)]
        mixed = rng.permutation(n_rows + n_more)
        scores = np.concatenate([scores, *pool.map(boosted.forest.scores, pieces)], axis=1)[:, mixed]
        bins, rows = np.concatenate([bins, more], axis=1)[:, mixed], np.concatenate([rows, origins])[mixed]
    curvature = job.objective.curvature((scores + offsets[rows]).T).T
    # Where the forest is sure, the loss is flat only close by: the floor keeps the tables close there too.
    weights = (curvature + _FLOOR * curvature.mean(axis=1, keepdims=True)) * sample.weights[rows]
    weights /= sample.weights[rows].sum()
    return DistillationSet(np.ascontiguousarray(bins), np.ascontiguousarray(scores), np.ascontiguousarray(weights))


def neighbours(job: Job, origins: np.typing.NDArray[np.intp], rng: np.random.Generator) -> Bins:
    """Numbers move a little in rank, so ties and sparse columns stay as they are. A few values are drawn afresh."""
    bins = job.bins
    result = np.ascontiguousarray(bins[:, origins])
    for feature, column, copies in zip(job.features, bins, result, strict=True):
        first, ascending = first_ordered(feature), np.sort(column)
        counts = np.bincount(column, minlength=feature.n_bins)
        moved = np.flatnonzero((copies >= first) & (rng.random(len(copies)) < 0.5))
        ranks = np.cumsum(counts)[copies[moved]] - counts[copies[moved]] * rng.random(len(moved))
        ranks += rng.laplace(0, _JITTER * len(column), len(moved))
        copies[moved] = ascending[np.clip(ranks.astype(np.intp), counts[:first].sum(), len(column) - 1)]
        swapped = rng.integers(len(copies), size=int(len(copies) * _SWAPS))
        copies[swapped] = rng.choice(column, len(swapped))
    return result
