"""Tests whether a feature with very many labels tells anything.

Sorted by their own residuals, thousands of meaningless labels split better than any real feature does. A booster then
overfits from its first tree, and stops before it has learned the rest.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tablewright.data.binning import Bins, first_ordered
from tablewright.data.objectives import Objective
from tablewright.data.samples import Sample
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature

_MANY_LABELS, _COMMONEST = 100, 32
_STANDARD_ERRORS = 3.0


def with_many_labels(features: Sequence[Feature]) -> set[int]:
    return {column for column, f in enumerate(features) if first_ordered(f) == f.n_bins > _MANY_LABELS}


def uninformative(columns: Iterable[int], bins: Bins, rows: Sample, raw: Floats, objective: Objective) -> set[int]:
    """The columns in which rows that share a label have residuals no more alike than any two rows have."""
    gradients, hessians = objective.derivatives(rows.y, raw, rows.weights, rows.exposure)
    gradients = gradients - hessians * gradients.sum(axis=0) / (hessians.sum(axis=0) + 1e-290)
    gradients /= np.abs(gradients).max() + 1e-290
    return {
        column
        for column in columns
        if all(_score_test(bins[column], residuals) < _STANDARD_ERRORS for residuals in gradients.T)
    }


def _score_test(labels: Bins, residuals: Floats) -> float:
    """For a random effect of the label, in standard errors. It sums products of pairs, so no one row can sway it.

    The commonest labels are also tested alone, lest thousands of rare ones hide them.
    """
    sums, squares, fourths = (np.bincount(labels, residuals**power) for power in (1, 2, 4))
    sizes = np.maximum(np.bincount(labels), 1)
    products, variances = (sums**2 - squares) / sizes, 2 * np.maximum(squares**2 - fourths, 0.0) / sizes**2
    by_size = np.argsort(-sizes, kind="stable")
    return max(
        float(products[tested].sum() / np.sqrt(variances[tested].sum() + 1e-290))
        for tested in (by_size, by_size[:_COMMONEST])
    )
