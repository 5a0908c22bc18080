"""The rows that DirectRS learns from, and the state of a pass over the trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tablewright.directrs.kernels import sort_by_leaf
from tablewright.objectives import Objective, fill_derivatives
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.trees import Tree

_CLIP_QUANTILES = (0.005, 0.995)
_TREES_PER_LINEARISATION = 8


@dataclass(frozen=True, eq=False)
class Standardised:
    """z: each feature that can have a slope, clipped, less its mean and over its standard deviation."""

    clips: dict[int, tuple[float, float]]  # by column
    means: Floats  # of `clip(x) - centre`
    deviations: Floats  # 1 where there is no slope
    z: Floats  # [F, N]; NaN where the value is missing or special

    @classmethod
    def of(cls, features: Sequence[Feature], rows: Floats, bins: Ints, weights: Floats, barred: set[str]) -> Self:
        clips, means, deviations = {}, np.zeros(len(features)), np.ones(len(features))
        z = np.zeros(bins.shape)
        for column, feature in enumerate(features):
            if not isinstance(feature, NumericFeature) or feature.nominal or feature.name in barred:
                continue
            values, present = rows[:, column], bins[column] >= feature.first_interval
            counted = present & (weights > 0) & np.isfinite(values)
            if not counted.any():
                continue
            own, own_weights = values[counted], weights[counted]
            uneven = own_weights if np.ptp(own_weights) else None
            low, high = np.quantile(own, _CLIP_QUANTILES, weights=uneven, method="inverted_cdf").tolist()
            if not 1e-100 < high - low < 1e100:
                continue
            distances = np.clip(values, low, high) - (low / 2 + high / 2)
            means[column] = mean = np.average(distances[counted], weights=uneven)
            deviations[column] = np.sqrt(np.average((distances[counted] - mean) ** 2, weights=uneven))
            clips[column] = (low, high)
            z[column] = np.where(present, (distances - mean) / deviations[column], np.nan)
        return cls(clips, means, deviations, z)


@dataclass(frozen=True, eq=False)
class Sample:
    objective: Objective
    bins: Ints  # [F, N]
    y: Floats
    weights: Floats  # 1 on average over the training rows; 0 on validation rows
    offsets: Floats  # [N]: the log of the exposure, or 0


class Walk:
    """Scores [K, N] that move tree by tree, with the loss's derivatives kept up to date."""

    def __init__(self, sample: Sample, weights: Floats, raw: Floats) -> None:
        self._sample, self._weights = sample, weights
        self.scores = np.ascontiguousarray(raw + sample.offsets)
        self.gradients, self.hessians = np.empty_like(self.scores), np.empty_like(self.scores)
        self.order, self._spare = np.empty((2, len(weights)), np.uint32)
        # The kernels move the gradients along the hessians, which is exact for squared error. Other losses
        # are linearised afresh every few trees, and softmax every round, since its classes pull on each other.
        self._interval = len(raw) if len(raw) > 1 else _TREES_PER_LINEARISATION
        self._age = 0
        self._linearise()

    def enter(self, tree: Tree, n_outputs: int) -> Ints:
        """Sorts `order` by the tree's leaves, and returns their runs."""
        if self._age >= self._interval and self._sample.objective.name != "squared_error":
            self._linearise()
        self._age += n_outputs
        nodes = (tree.column, tree.left, tree.right, tree.edge_start, tree.edges)
        return sort_by_leaf(*nodes, self._sample.bins, self.order, self._spare)

    def expire(self) -> None:
        """Has the next tree start from fresh derivatives, unless it is of the same softmax round."""
        if len(self.scores) == 1:
            self._age = self._interval

    def _linearise(self) -> None:
        objective, self._age = self._sample.objective, 0
        rows = (self._sample.y, self._weights, self.scores)
        fill_derivatives(objective.code, float(objective.tweedie_power), *rows, self.gradients, self.hessians)
