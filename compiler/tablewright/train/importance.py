"""Each feature's share of a finished model."""

import numpy as np

from tablewright.algebra.anova import anova
from tablewright_runtime.errors import require_known
from tablewright_runtime.model import Model
from tablewright_runtime.tables import GridTable

KINDS = ("gain", "cover", "split")
_MOST_ORDER = 3  # beyond this, the terms of deep trees are too many to list


def importance_of(model: Model, kind: str) -> dict[str, float]:
    """By feature name. The shares add up to 1, or are all 0 for a constant."""
    require_known("importance by", kind, KINDS)
    if kind == "gain":
        table = anova(model).importance(_MOST_ORDER).table
        return dict(zip(table["feature"].to_pylist(), table["share"].to_pylist(), strict=True))
    totals = np.zeros(len(model.features))
    for part in model.sums.tables:
        if kind == "cover":
            totals[list(part.columns)] += 1
        elif isinstance(part, GridTable):
            totals[list(part.columns)] += np.array(part.shape) - 1
        else:
            np.add.at(totals, part.tree.column, 1)
    return dict(zip(model.feature_names, (totals / max(totals.sum(), 1)).tolist(), strict=True))
