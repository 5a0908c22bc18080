"""The rows that DirectRS learns from, and the state of a pass over the trees."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tablewright.data.objectives import Objective, fill_derivatives
from tablewright.directrs.kernels import RowNumbers, sort_by_leaf
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.trees import Tree

_CLIP_QUANTILES = (0.005, 0.995)
_BYTES_OF_ORDERS_KEPT = 2**26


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
            kept, kept_weights = values[counted], weights[counted]
            uneven = kept_weights if np.ptp(kept_weights) else None
            low, high = np.quantile(kept, _CLIP_QUANTILES, weights=uneven, method="inverted_cdf").tolist()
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
    _sorted: dict[Tree, tuple[RowNumbers, Ints]] = field(default_factory=dict)

    def by_leaf(self, tree: Tree) -> tuple[RowNumbers, Ints]:
        """The row numbers sorted by the tree's leaves, and each leaf's run among them."""
        if tree in self._sorted:
            return self._sorted[tree]
        order, spare = np.empty(len(self.y), np.uint32), np.empty(len(self.y), np.uint32)
        runs = sort_by_leaf(tree.column, tree.left, tree.right, tree.edge_start, tree.edges, self.bins, order, spare)
        if (len(self._sorted) + 1) * order.nbytes <= _BYTES_OF_ORDERS_KEPT:
            self._sorted[tree] = order, runs
        return order, runs


class Walk:
    """Scores [K, N] that move tree by tree, with the loss's derivatives kept up to date.

    The kernels move the gradients along the hessians, which is exact for squared error. Other losses are
    linearised afresh every few rounds, and after any round with a long move. A round is a tree for each output.
    """

    def __init__(self, sample: Sample, weights: Floats, raw: Floats) -> None:
        self._sample, self._weights = sample, weights
        self.scores = np.ascontiguousarray(raw + sample.offsets)
        self.gradients, self.hessians = np.empty_like(self.scores), np.empty_like(self.scores)
        # The classes of a softmax also pull on each other, which the hessians leave out.
        self._lifetime = 8 if len(raw) == 1 else 3 * len(raw)
        self._linearise()

    def advance(self, n_outputs: int) -> None:
        """Call before each tree, with the number of outputs that it adds to."""
        due = self._lifetime if not self.moved_far else len(self.scores)
        if self._age >= due and self._sample.objective.name != "squared_error":
            self._linearise()
        self._age += n_outputs

    def _linearise(self) -> None:
        objective, self._age, self.moved_far = self._sample.objective, 0, False
        rows = (self._sample.y, self._weights, self.scores)
        fill_derivatives(objective.code, float(objective.tweedie_power), *rows, self.gradients, self.hessians)
