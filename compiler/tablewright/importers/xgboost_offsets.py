"""Whether an XGBoost count model can be shown to have been trained without an offset.

An offset (`base_margin`) takes the place of the intercept, yet the model keeps an intercept and no note of the offset.
The first tree still tells. With no offset and no weights, every row starts at `base_score`, so the sums of gradients
and hessians at a node give back its number of rows: a whole number. With either, they do not.
"""

from typing import Any

import numpy as np

from tablewright.importers.forest import walk
from tablewright_runtime.arrays import Floats

COUNT_OBJECTIVES = ("count:poisson", "reg:tweedie")
_ROUNDING = 1e-6  # of a count that is worked out from float32 sums
_CHANCE = 0.01  # the most that counts may have of being whole by luck
_DEFAULT_PENALTY, _DEFAULT_STEP = 1.0, 0.7  # XGBoost's lambda, which no file keeps, and its max_delta_step


@np.errstate(all="ignore")
def rules_out_offset(tree: dict[str, Any], objective: dict[str, Any], base_score: float) -> bool:
    """`tree` is the first of the model."""
    counts = _row_counts(tree, objective, base_score)
    # With a base_score of 0.5, whole years of exposure would give whole counts too, but all of them even.
    mimicked = 0 < base_score < 1 and _whole(np.reciprocal(base_score)) and _whole(counts * base_score)
    # Rounding hides the fraction of a large count, which then is no evidence.
    chance = np.minimum(1.0, 2 * _ROUNDING * counts).prod()
    return bool(_whole(counts) and not mimicked and chance <= _CHANCE)


def _whole(counts: Any) -> bool:
    return bool((np.abs(counts - np.rint(counts)) < _ROUNDING * counts).all())


def _row_counts(tree: dict[str, Any], objective: dict[str, Any], base_score: float) -> Floats:
    """Of some nodes, if there was no offset. None of them follows from the others."""
    left, right = (np.asarray(tree[side], np.int64) for side in ("left_children", "right_children"))
    shape = walk([len(left)], left, right)
    hessians = np.asarray(tree.get("sum_hessian", ()), np.float64)
    weights = np.asarray(tree.get("base_weights", ()), np.float64)
    if objective["name"] == "count:poisson" and len(hessians) == len(left):
        step = float(objective.get("poisson_regression_param", {}).get("max_delta_step", _DEFAULT_STEP))
        return np.asarray(hessians[shape.leaves] / (base_score * np.exp(step)))
    if "tweedie_regression_param" not in objective or not len(hessians) == len(weights) == len(left):
        return np.empty(0)
    # The target cancels in hessian + (power - 1) * gradient. Only a split's weight is free of the learning rate.
    power = float(objective["tweedie_regression_param"]["tweedie_variance_power"])
    gradients = -weights * (hessians + _DEFAULT_PENALTY)
    nodes = shape.splits[(shape.left < 0) | (shape.right < 0)]
    return np.asarray((hessians + (power - 1) * gradients)[nodes] / np.float64(base_score) ** (2 - power))
