"""Generated rows for a model that refuses unknown inputs. Nearly every awkward row has one, and would prove little."""

import numpy as np

from tablewright.algebra.probes import RawColumns
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.unknowns import unknown_mask


def with_answered_rows(model: Model, columns: RawColumns) -> RawColumns:
    """Each row, then a copy in which a number out of range is at its end, and any other unknown is another row's."""
    if model.record.unknown != "refuse":
        return columns
    both = {}
    for feature, encoded in zip(model.checked_features, model.encode(columns).T, strict=True):
        values, mask = columns[feature.name], unknown_mask(feature)
        copy, unknown = values.copy(), mask[feature.bin(encoded)]
        if isinstance(feature, NumericFeature) and feature.valid_range and values.dtype != object:
            low, high = feature.valid_range
            copy[unknown] = values[unknown].clip(-np.inf if low is None else low, np.inf if high is None else high)
            unknown = mask[feature.bin(copy)]
        if not unknown.all():
            copy[unknown] = np.resize(copy[~unknown], unknown.sum())
        both[feature.name] = np.stack([values, copy], axis=1).ravel()
    return both
