"""The rows on which tables learn a model's score: real rows, and synthetic neighbours of them.

The model can be asked about any row, so there is no shortage of examples. Neighbours show the tables what the
model does between the real rows, which is where new rows fall. They are made much as in MUNGE
(Bucila, Caruana and Niculescu-Mizil, "Model compression", 2006).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tablewright.data.binning import Bins, first_ordered
from tablewright.data.objectives import Objective, with_exposure
from tablewright.data.samples import FEW_CLASSES, Positions, Sample
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature

_MOST_ROWS, _ENOUGH_ROWS = 600_000, 300_000  # of real rows, and with their neighbours
_MOST_VALUES = 30_000_000  # of two bytes each: keeps many features or classes in bounds
_MOST_COPIES = 45
_JITTER = 0.02  # of the rows: how far a number typically moves in rank
_SWAPS = 0.25  # the share of values that are drawn afresh


@dataclass(frozen=True, eq=False)
class DistillationSet:
    bins: Bins
    scores: Floats  # [K, M], without exposure
    weights: Floats  # [K, M]: an error of e in a score adds about `weight * e ** 2` to the mean loss

    @classmethod
    def weighted(
        cls, bins: Bins, raw: Floats, objective: Objective, sample: Sample, origins: Positions, floor: float = 0.5
    ) -> Self:
        """By the curvature of the loss at the raw scores [M, K], plus `floor` times its mean.

        Each row stems from the sample's row at its origin.
        """
        exposure = None if sample.exposure is None else sample.exposure[origins]
        curvature, shares = objective.curvature(with_exposure(raw, exposure)).T, sample.weights[origins]
        # Where the model is sure, the loss is flat only close by: the floor keeps the tables close there too.
        weights = (curvature + floor * curvature.mean(axis=1, keepdims=True)) * (shares / shares.sum())
        return cls(bins, np.ascontiguousarray(raw.T), np.array(np.broadcast_to(weights, raw.T.shape), order="C"))

    def of_output(self, output: int, seed: int) -> "DistillationSet":
        """Among many classes, most rows say little about any one. So light rows are sampled, and weigh more if kept."""
        scores, weights = self.scores[output : output + 1], self.weights[output : output + 1]
        if len(self.scores) <= FEW_CLASSES:
            return DistillationSet(self.bins, scores, weights)
        chances = np.minimum(weights[0] / weights.mean(), 1.0)
        kept = np.flatnonzero(np.random.default_rng([seed, 2, output]).random(len(chances)) < chances)
        return DistillationSet(self.bins.take(kept, axis=1), scores[:, kept], weights[:, kept] / chances[kept])


def with_neighbours(
    features: Sequence[Feature], bins: Bins, n_wanted: int, n_outputs: int, rng: np.random.Generator
) -> tuple[Bins, Positions]:
    """The rows, made up to about `n_wanted` and shuffled, and the position of the real row behind each."""
    real = rng.permutation(bins.shape[1])[:_MOST_ROWS]
    room = min(_ENOUGH_ROWS, _MOST_COPIES * len(real), _MOST_VALUES // (len(bins) + 8 * n_outputs))
    copied = np.resize(real, max(min(n_wanted, room) - len(real), 0))
    origins, order = np.concatenate([real, copied]), rng.permutation(len(real) + len(copied))
    together = np.concatenate([bins[:, real], _neighbours(features, bins, copied, rng)], axis=1)
    return together.take(order, axis=1), origins[order]


def _neighbours(features: Sequence[Feature], bins: Bins, origins: Positions, rng: np.random.Generator) -> Bins:
    """Numbers move a little in rank, so ties and sparse columns stay as they are. A few values are drawn afresh."""
    result = np.ascontiguousarray(bins[:, origins])
    for feature, column, copies in zip(features, bins, result, strict=True):
        first, ascending = first_ordered(feature), np.sort(column)
        counts = np.bincount(column, minlength=feature.n_bins)
        moved = np.flatnonzero((copies >= first) & (rng.random(len(copies)) < 0.5))
        ranks = np.cumsum(counts)[copies[moved]] - counts[copies[moved]] * rng.random(len(moved))
        ranks += rng.laplace(0, _JITTER * len(column), len(moved))
        copies[moved] = ascending[np.clip(ranks.astype(np.intp), counts[:first].sum(), len(column) - 1)]
        swapped = rng.integers(max(len(copies), 1), size=int(len(copies) * _SWAPS))
        copies[swapped] = rng.choice(column, len(swapped))
    return result
