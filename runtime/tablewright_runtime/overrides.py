"""Cells that were set by hand. They are named by their values, so they outlive a change of bins."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from tablewright_runtime.arrays import Mask
from tablewright_runtime.features import MISSING_BIN, Feature, TextFeature


class Band(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Some values of one feature."""

    feature: str
    missing: bool = False
    labels: tuple[str | float, ...] = ()  # or special codes
    others: bool = False  # every label that the feature does not name
    intervals: tuple[tuple[float | None, float | None], ...] = ()  # `low <= x < high`, and None is an open end

    @classmethod
    def of(cls, feature: Feature, bins: Mask) -> Self:
        named: Sequence[str | float] = feature.labels if isinstance(feature, TextFeature) else feature.specials
        labels = tuple(label for label, inside in zip(named, bins[1:], strict=False) if inside)
        missing = bool(bins[MISSING_BIN])
        if isinstance(feature, TextFeature):
            return cls(feature=feature.name, missing=missing, labels=labels, others=bool(bins[-1]))
        edges = [None, *feature.cuts.tolist(), None]
        runs = np.flatnonzero(np.diff(bins[feature.first_interval :], prepend=False, append=False)).reshape(-1, 2)
        intervals = tuple((edges[start], edges[stop]) for start, stop in runs)
        return cls(feature=feature.name, missing=missing, labels=labels, intervals=intervals)

    def bins(self, feature: Feature) -> Mask:
        """For each bin of the feature, whether it starts in the band."""
        named: Sequence[str | float] = feature.labels if isinstance(feature, TextFeature) else feature.specials
        labels = set(self.labels)
        fixed = [self.missing, *(label in labels for label in named)]
        if isinstance(feature, TextFeature):
            return np.array([*fixed, self.others])
        starts = np.concatenate([[-np.inf], feature.cuts])
        inside = np.zeros(len(starts), np.bool_)
        for low, high in self.intervals:
            inside |= (starts >= (-math.inf if low is None else low)) & (starts < (math.inf if high is None else high))
        return np.concatenate([fixed, inside])


class Override(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One cell of a table as it is shown. With no bands, it is the base."""

    bands: tuple[Band, ...]  # one for each feature of the table
    change: float  # the selected value less the indicated one, on the link scale
    merged: bool = False  # it took the mean of the bands that it was joined to, and no value was typed
