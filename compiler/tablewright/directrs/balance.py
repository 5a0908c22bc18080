"""Keeps a correction from silently undoing the weights that the base was trained with."""

from dataclasses import replace

import numpy as np

from tablewright.directrs.sample import Sample
from tablewright.train.samples import Sample as Rows
from tablewright_runtime.arrays import Floats
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.record import Record

_LARGEST_GAP = 0.1  # as a share of the target's deviation, or of its mean where a link makes ratios matter


def with_class_weights(rows: Rows, record: Record, training_y: Floats) -> Rows:
    """The rows, weighted by class as the base's library recorded."""
    if len(record.classes) != 2:
        return rows
    settings = {name.removeprefix("engine_params."): value for name, value in record.settings.items()}
    positive = float(settings.get("scale_pos_weight") or 1.0)
    if str(settings.get("is_unbalance")).lower() == "true" and 0 < training_y.mean() < 1:
        positive = 1 / training_y.mean() - 1
    return replace(rows, weights=rows.weights * np.where(rows.y == 1, positive, 1.0))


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
