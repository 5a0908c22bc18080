"""The rows on which tables learn the forest's score: the training rows, and synthetic neighbours of them.

The forest can be asked about any row, so there is no shortage of examples. Neighbours show the tables what the
forest does between the training rows, which is where new rows fall.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from tablewright.objectives import Objective
from tablewright.train.binning import Bins, first_ordered
from tablewright.train.boosting import Boosted
from tablewright.train.job import Job
from tablewright_runtime.arrays import Floats
from tablewright_runtime.links import INVERSE_LINKS

_MOST_ROWS = 400_000
_ENOUGH_ROWS, _MOST_COPIES = 100_000, 12
_JITTER, _SWAPS = 0.02, 0.5
_FLOOR = 0.1
_PIECE = 32_768  # rows that a thread scores at once


@dataclass(frozen=True, eq=False)
class Lessons:
    bins: Bins
    scores: Floats  # [K, M], without exposure
    weights: Floats  # [K, M]: an error of e in a score adds about `weight * e ** 2` to the mean loss


def lessons_of(job: Job, boosted: Boosted, pool: Executor) -> Lessons:
    rng = np.random.default_rng([job.settings.seed, 1])
    sample, n_rows = job.sample, len(job.sample)
    offsets = np.zeros(n_rows) if sample.exposure is None else np.log(sample.exposure)
    rows = rng.permutation(n_rows)[:_MOST_ROWS]
    bins, scores = job.bins[:, rows], (boosted.scores - offsets)[:, rows]
    if (n_more := min(_ENOUGH_ROWS, _MOST_COPIES * n_rows) - n_rows) > 0:
        origins = np.resize(rows, n_more)
        more = _neighbours(job, origins, rng)
        pieces = [np.ascontiguousarray(more[:, start : start + _PIECE]) for start in range(0, n_more, _PIECE)]
        mixed = rng.permutation(n_rows + n_more)
        scores = np.concatenate([scores, *pool.map(boosted.forest.scores, pieces)], axis=1)[:, mixed]
        bins, rows = np.concatenate([bins, more], axis=1)[:, mixed], np.concatenate([rows, origins])[mixed]
    curvature = _curvature(job.objective, (scores + offsets[rows]).T).T
    # Where the forest is sure, the loss is flat only close by: the floor keeps the tables close there too.
    weights = (curvature + _FLOOR * curvature.mean(axis=1, keepdims=True)) * sample.weights[rows]
    weights /= sample.weights[rows].sum()
    return Lessons(np.ascontiguousarray(bins), np.ascontiguousarray(scores), np.ascontiguousarray(weights))


def _neighbours(job: Job, origins: np.typing.NDArray[np.intp], rng: np.random.Generator) -> Bins:
    """Numbers move a little in rank, so ties and sparse columns stay as they are. A few values are drawn afresh."""
    bins = job.bins
    result = np.ascontiguousarray(bins[:, origins])
    for feature, column, own in zip(job.features, bins, result, strict=True):
        first, ascending = first_ordered(feature), np.sort(column)
        counts = np.bincount(column, minlength=feature.n_bins)
        moved = np.flatnonzero((own >= first) & (rng.random(len(own)) < 0.5))
        ranks = np.cumsum(counts)[own[moved]] - counts[own[moved]] * rng.random(len(moved))
        ranks += rng.laplace(0, _JITTER * len(column), len(moved))
        own[moved] = ascending[np.clip(ranks.astype(np.intp), counts[:first].sum(), len(column) - 1)]
        swapped = rng.integers(len(own), size=int(len(own) * min(_SWAPS / len(bins) + 0.01, 0.2)))
        own[swapped] = rng.choice(column, len(swapped))
    return result


def _curvature(objective: Objective, scores: Floats) -> Floats:
    """Half the second derivative of the loss, were each target its own prediction."""
    means = INVERSE_LINKS[objective.link](scores)
    if objective.link in ("logit", "softmax"):
        return means * (1 - means) / 2 + 1e-12
    return objective.derivatives(means[:, 0], scores)[1]
