"""Which inputs training never saw, and their count as a sum of tables. `docs/unknown-inputs.md` defines them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.features import Feature, NumericFeature, Reference, TextFeature
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum


def unseen_label_bin(feature: Feature) -> int | None:
    """The bin of every label that the feature does not name, if it has labels."""
    if isinstance(feature, TextFeature):
        return feature.unseen_bin
    return feature.first_interval if feature.nominal and feature.specials and not len(feature.cuts) else None


def bins_without_rows(feature: Feature, shares: Floats | None) -> tuple[int, ...]:
    """The blank, codes and labels that have no share of the rows. An empty interval still has neighbours to follow."""
    empty = np.zeros(feature.n_bins, np.bool_) if shares is None else shares == 0
    if isinstance(feature, NumericFeature) and not feature.nominal and not empty[feature.first_interval :].all():
        empty[feature.first_interval :] = False
    # Training may pool its rarest labels in this bin, but a model cannot tell those from new ones.
    if (unseen := unseen_label_bin(feature)) is not None:
        empty[unseen] = True
    return tuple(np.flatnonzero(empty).tolist())


def with_unknown_bins(features: Sequence[Feature], reference: Reference | None) -> tuple[Feature, ...]:
    """Where a feature does not record what training saw, the reference stands for the training rows."""
    return tuple(
        replace(feature, unknown_bins=bins_without_rows(feature, shares)) if feature.unknown_bins is None else feature
        for feature, shares in zip(features, reference or [None] * len(features), strict=True)
    )


def with_range_cuts(feature: Feature) -> Feature:
    """With bins of their own for the numbers outside its valid range. A model's own bins never have these."""
    if not isinstance(feature, NumericFeature) or feature.valid_range is None:
        return feature
    start, stop = _valid_span(feature)
    return feature.with_cuts(np.union1d(feature.cuts, [end for end in (start, stop) if math.isfinite(end)]))


def unknown_mask(feature: Feature) -> Mask:
    """For each bin, whether all that falls in it is unknown."""
    mask = np.zeros(feature.n_bins, np.bool_)
    mask[list(feature.unknown_bins or ())] = True
    if isinstance(feature, NumericFeature):
        (start, stop), edges = _valid_span(feature), np.concatenate([[-np.inf], feature.cuts, [np.inf]])
        mask[feature.first_interval :] |= (edges[1:] <= start) | (edges[:-1] >= stop)
    return mask


def count_of_unknowns(features: Sequence[Feature]) -> TableSum:
    """Over features that have their range cuts."""
    tables, always = [], 0.0
    for column, mask in enumerate(map(unknown_mask, features)):
        if mask.all():
            always += 1
        elif mask.any():
            tables.append(GridTable((Axis(column, mask.astype(np.int32)),), (Channel(0),), np.array([[0.0], [1.0]])))
    return TableSum(np.array([always]), tuple(tables))


def _valid_span(feature: NumericFeature) -> tuple[float, float]:
    """`start <= x < stop`, as intervals are."""
    low, high = feature.valid_range or (None, None)
    return -math.inf if low is None else low, math.inf if high is None else math.nextafter(high, math.inf)
