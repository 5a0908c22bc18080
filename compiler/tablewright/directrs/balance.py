"""Keeps a correction from silently undoing the weights that the base was trained with."""

import numpy as np

from tablewright.directrs.sample import Sample
from tablewright_runtime.arrays import Floats
from tablewright_runtime.links import INVERSE_LINKS

_LARGEST_GAP = 0.1  # as a share of the target's deviation, or of its mean where a link makes ratios matter


def imbalance(sample: Sample, raw: Floats) -> tuple[float, float] | None:
    """The base's mean prediction and the mean target, if they are further apart than training leaves them."""
    link, shares = sample.objective.link, sample.weights / sample.weights.sum()
    predicted = shares @ INVERSE_LINKS[link]((raw + sample.offsets).T)
    if link == "softmax":
        actual = size = np.bincount(sample.y.astype(np.intp), shares, len(raw))
    else:
        actual = np.array([shares @ sample.y])
        size = np.sqrt([shares @ np.square(sample.y - actual)])
        size = size if link == "identity" else np.minimum(size, actual)
    worst = np.argmax(excess := np.abs(predicted - actual) - _LARGEST_GAP * size)
    return (float(predicted[worst]), float(actual[worst])) if excess[worst] > 0 else None
