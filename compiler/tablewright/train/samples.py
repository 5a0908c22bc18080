"""Rows to learn from: encoded features with their targets, weights and exposures."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tablewright.objectives import Objective
from tablewright_runtime.arrays import Floats
from tablewright_runtime.encoding import per_row_amounts
from tablewright_runtime.errors import TablewrightError

FEW_ROWS = 64  # up to here, no rows can be spared for early stopping
MANY_ROWS = 100_000  # from here on, half of them are enough for a bag
FEW_CLASSES = 4  # each class has its own trees and tables, so past this many the work on each is cut down


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Floats  # [N, F]
    y: Floats
    weights: Floats
    exposure: Floats | None

    @classmethod
    def checked(cls, rows: Floats, y: Floats, weights: Any, exposure: Any, objective: Objective) -> Self:
        """Leaves out the rows that count for nothing."""
        if len(y) != len(rows):
            raise TablewrightError(f"y has {len(y):,} values for {len(rows):,} rows. Give one for each row.")
        weights = np.ones(len(y)) if weights is None else per_row_amounts(weights, len(y), "sample_weight")
        exposure = None if exposure is None else per_row_amounts(exposure, len(y), "exposure")
        objective.check_targets(y, exposure)
        counts = (weights > 0) & (True if exposure is None else exposure > 0)
        if not counts.any():
            raise TablewrightError("Every sample_weight or exposure is zero. Give some rows a weight above zero.")
        sample = cls(rows, y, weights, exposure)
        return sample if counts.all() else sample.take(np.flatnonzero(counts))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def amounts(self) -> Floats:
        """How much of the population each row stands for."""
        return self.weights if self.exposure is None else self.weights * self.exposure

    def take(self, index: NDArray[np.intp]) -> Self:
        exposure = None if self.exposure is None else self.exposure[index]
        return type(self)(self.rows[index], self.y[index], self.weights[index], exposure)

    def merged(self) -> Self:
        """Equal rows as one, with their weights added, in an order that does not depend on the one they came in."""
        whole = np.column_stack([self.rows, self.y, *([] if self.exposure is None else [self.exposure])])
        keys = np.ascontiguousarray(whole).view(np.int64)  # as bits, so that NaN equals NaN
        _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        kept = self.take(first)
        return type(self)(kept.rows, kept.y, np.bincount(group.ravel(), self.weights).astype(np.float64), kept.exposure)


def dealt_order(y: Floats, n_folds: int, stratify: bool, rng: np.random.Generator) -> list[NDArray[np.intp]]:
    """The rows of each fold, shuffled. Stratified folds get an even share of each class."""
    order = rng.permutation(len(y))
    if stratify:
        order = order[np.argsort(y[order], kind="stable")]
    return [rng.permutation(order[fold::n_folds]) for fold in range(n_folds)]
