"""Decides each feature's bins from the training data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.train.constraints import position_of
from tablewright.train.inputs import feature_names
from tablewright.train.samples import Sample
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Columns, TextColumn
from tablewright_runtime.encoding import encode_column
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import UNSEEN_CODE, Feature, NumericFeature, TextFeature
from tablewright_runtime.limits import check_limit

Bins = NDArray[np.uint16]  # [F, N]

MAX_BINS = 30_000
_FEW_LABELS = 32  # a feature with more than this many pools its rare ones
_LEAST_ROWS = 2


def read_features(
    columns: Columns, special_values: Any, cut_points: Any, categorical_features: Any
) -> tuple[tuple[Feature, ...], Floats, set[int]]:
    """The features, with every label and the user's own cuts; the encoded rows; and which features have such cuts."""
    check_limit("features", columns.n_columns)
    names = feature_names(columns)
    specials = _numbers_by_feature(special_values, names, "special_values")
    cuts = _numbers_by_feature(cut_points, names, "cut_points")
    listed_as_codes = [categorical_features] if isinstance(categorical_features, str | int) else categorical_features
    coded = {
        position_of(f, names, "categorical_features") for f in (() if listed_as_codes is None else listed_as_codes)
    }
    features: list[Feature] = []
    rows = np.empty((columns.n_rows, len(names)), order="F")
    for position, name in enumerate(names):
        column, numeric = columns[position], position in specials or position in cuts
        if numeric and position in coded:
            raise TablewrightError(
                f"{name!r} is in categorical_features, so each of its values has a bin already. "
                "Take it out of special_values and cut_points."
            )
        feature: Feature
        if isinstance(column, TextColumn) and not numeric:
            feature = TextFeature(name, _labels(column))
        else:
            own_specials = tuple(specials.get(position, np.empty(0)).tolist())
            feature = NumericFeature(name, cuts.get(position, np.empty(0)), own_specials, nominal=position in coded)
        features.append(feature)
        rows[:, position] = encode_column(feature, column)
    return tuple(features), rows, set(cuts)


def choose_bins(
    features: Sequence[Feature], sample: Sample, fixed: set[int], max_bins: int
) -> tuple[tuple[Feature, ...], Sample]:
    """Adds cuts and pools rare labels. Returns the sample encoded for the new features."""
    chosen: list[Feature] = []
    rows = sample.rows.copy(order="F")
    for position, feature in enumerate(features):
        values = rows[:, position]
        if isinstance(feature, TextFeature):
            kept = _common_values(values)
            codes = np.full(len(feature.labels) + 1, float(UNSEEN_CODE))
            codes[kept.astype(np.intp)], codes[-1] = np.arange(len(kept)), np.nan
            values[:] = codes[np.nan_to_num(values, nan=-1).astype(np.intp)]
            feature = replace(feature, labels=tuple(feature.labels[int(code)] for code in kept))
        elif feature.nominal:
            feature = replace(feature, specials=tuple(_common_values(values).tolist()))
        elif position not in fixed:
            ordinary = np.isfinite(values) & ~np.isin(values, feature.specials)
            feature = replace(feature, cuts=_cuts(values[ordinary], sample.weights[ordinary], max_bins))
        chosen.append(feature)
    return tuple(chosen), replace(sample, rows=rows)


def small_bins(features: Sequence[Feature], rows: Floats) -> Bins:
    bins = np.empty((len(features), len(rows)), np.uint16)
    for column, feature in enumerate(features):
        bins[column] = feature.bin(rows[:, column])
    return bins


def first_ordered(feature: Feature) -> int:
    """Bins from here on are intervals, in order. Those before it are missing, special or labels."""
    return feature.first_interval if isinstance(feature, NumericFeature) and not feature.nominal else feature.n_bins


def _labels(column: TextColumn) -> tuple[str, ...]:
    return tuple(sorted({column.labels[code] for code in np.unique(column.codes) if code >= 0} - {""}))


def _common_values(values: Floats) -> Floats:
    """The labels that get a bin. The rest share the bin of unseen labels, which thereby learns what is usual there."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) <= _FEW_LABELS:
        return distinct
    commonest = np.sort(np.argsort(-counts, kind="stable")[:MAX_BINS])
    return distinct[commonest[counts[commonest] >= _LEAST_ROWS]]


def _cuts(values: Floats, weights: Floats, max_bins: int) -> Floats:
    distinct, group = np.unique(values, return_inverse=True)
    gaps = np.arange(len(distinct) - 1)
    if len(distinct) > max_bins:
        # A common value counts as two bins' worth at most, so that a spike (at zero, say) leaves bins for the rest.
        shares = np.bincount(group, weights)
        for _ in range(8):
            shares = np.minimum(shares, 2 * shares.sum() / max_bins)
        ranks = np.cumsum(shares) - shares / 2
        gaps = np.flatnonzero(np.diff(np.floor(ranks * (max_bins / shares.sum()))))
    return np.array(
        [_roundest(*pair) for pair in zip(distinct[gaps].tolist(), distinct[gaps + 1].tolist(), strict=True)]
    )


def _roundest(low: float, high: float) -> float:
    """A number of few digits near the middle of a gap, which reads well and survives a cast to float32."""
    middle, room = low / 2 + high / 2, high / 4 - low / 4
    if room > 0:
        digits = -math.floor(math.log10(room)) - 1
        for cut in (round(middle, digits), round(middle, digits + 1)):
            if abs(cut - middle) <= room and low < cut <= high:
                return cut + 0.0
    return high


def _numbers_by_feature(given: Any, names: Sequence[str], parameter: str) -> dict[int, Floats]:
    if not isinstance(given, Mapping | None):
        raise TablewrightError(f"{parameter}={given!r} is not valid. Use a dict such as {{'age': [-1, 999]}}.")
    numbers = {}
    for feature, values in (given or {}).items():
        position = position_of(feature, names, parameter)
        try:
            own = np.unique(np.array(sorted(values) if isinstance(values, set) else values, np.float64))
        except (TypeError, ValueError):
            own = np.array([np.nan])
        if not np.isfinite(own).all() or len(own) > MAX_BINS:
            raise TablewrightError(
                f"{parameter} gives {names[position]!r} the values {values!r:.60}. Use up to {MAX_BINS:,} finite "
                "numbers; missing values have a bin already."
            )
        numbers[position] = own
    return numbers
