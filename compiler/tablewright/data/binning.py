"""Decides each feature's bins from the training data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.data.constraints import position_of
from tablewright.data.inputs import feature_names
from tablewright.data.samples import Sample
from tablewright.datafiles.cells import Faults
from tablewright.datafiles.frames import numbers_in
from tablewright.datafiles.spellings import Spellings
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Columns, TextColumn
from tablewright_runtime.encoding import encode_column
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import UNSEEN_CODE, Feature, NumericFeature, TextFeature
from tablewright_runtime.limits import check_limit
from tablewright_runtime.notation import single_precision_twins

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
    specials, common_specials = _special_codes(special_values, names)
    cuts = _numbers_by_feature(cut_points, names, "cut_points")
    listed_as_codes = [categorical_features] if isinstance(categorical_features, str | int) else categorical_features
    coded = {
        position_of(f, names, "categorical_features") for f in (() if listed_as_codes is None else listed_as_codes)
    }
    features: list[Feature] = []
    rows = np.empty((columns.n_rows, len(names)), order="F")
    faults = Faults()
    for position, name in enumerate(names):
        with faults.gathering():
            numeric = position in specials or position in cuts
            if numeric and position in coded:
                raise TablewrightError(
                    f"{name!r} is in categorical_features, so each of its values has a bin already. "
                    "Take it out of special_values and cut_points."
                )
            column, spellings = columns[position], Spellings.of(columns.metadata(position))
            if isinstance(column, TextColumn):
                is_labels = spellings is not None or position in coded or columns.is_declared_categorical(position)
                if not is_labels and (found := numbers_in(column, name)):
                    column, spellings = found
            labels = _labels(column) if isinstance(column, TextColumn) and not numeric else None
            feature = (spellings or Spellings()).feature(name, labels)
            values = rows[:, position] = encode_column(feature, column)
            if isinstance(feature, NumericFeature):
                codes = () if position in coded else (*common_specials, *specials.get(position, ()))
                feature = replace(feature, cuts=cuts.get(position, np.empty(0)), nominal=position in coded)
                feature = _with_codes(feature, set(map(float, codes)), values)
                rows[:, position] = feature.unaliased(values)
            features.append(feature)
    faults.raise_any()
    return tuple(features), rows, set(cuts)


def choose_bins(
    features: Sequence[Feature], sample: Sample, fixed: set[int], max_bins: int, pools: bool = True
) -> tuple[tuple[Feature, ...], Sample]:
    """Adds cuts and, if it `pools`, pools rare labels. Returns the sample encoded for the new features."""
    chosen: list[Feature] = []
    rows = sample.rows.copy(order="F")
    for position, feature in enumerate(features):
        values = rows[:, position]
        if isinstance(feature, TextFeature):
            kept = _common_values(values, pools)
            codes = np.full(len(feature.labels) + 1, float(UNSEEN_CODE))
            codes[kept.astype(np.intp)], codes[-1] = np.arange(len(kept)), np.nan
            values[:] = codes[np.nan_to_num(values, nan=-1).astype(np.intp)]
            feature = replace(feature, labels=tuple(feature.labels[int(code)] for code in kept))
        elif feature.nominal:
            feature = replace(feature, specials=tuple(_common_values(values, pools).tolist()))
        elif position not in fixed:
            ordinary = np.isfinite(values) & ~np.isin(values, feature.specials)
            feature = replace(feature, cuts=_cuts(values[ordinary], sample.weights[ordinary], max_bins))
        chosen.append(feature)
    return with_whole_numbers(chosen, rows), replace(sample, rows=rows)


def with_whole_numbers(features: Sequence[Feature], rows: Floats) -> tuple[Feature, ...]:
    """Marks each ordered feature of which these encoded rows hold only whole numbers."""

    def marked(feature: Feature, values: Floats) -> Feature:
        if not isinstance(feature, NumericFeature) or feature.nominal:
            return feature
        fractions = values[np.abs(values - np.rint(values)) > 0] if np.isfinite(values).any() else [np.nan]
        return replace(feature, whole=bool(np.isin(fractions, feature.points).all()))

    with np.errstate(invalid="ignore"):
        return tuple(map(marked, features, rows.T))


def small_bins(features: Sequence[Feature], rows: Floats) -> Bins:
    bins = np.empty((len(features), len(rows)), np.uint16)
    for column, feature in enumerate(features):
        bins[column] = feature.bin(rows[:, column])
    return bins


def first_ordered(feature: Feature) -> int:
    """Bins from here on are intervals, in order. Those before it are missing, special or labels."""
    return feature.first_interval if isinstance(feature, NumericFeature) and not feature.nominal else feature.n_bins


def _with_codes(feature: NumericFeature, specials: set[float], values: Floats) -> NumericFeature:
    """What float32 makes of a special or missing code stands for it, unless that is a value in its own right."""
    aliases = dict(feature.aliases)
    meanings: dict[float, float | None] = {code: code for code in specials} | aliases
    for twin, codes in single_precision_twins(meanings).items():
        if twin in meanings:
            continue
        if (values == twin).any():
            with np.errstate(over="ignore"):
                if not np.array_equal(values, values.astype(np.float32), equal_nan=True):
                    continue
            if len(codes) > 1:
                raise TablewrightError(
                    f"{feature.name!r} holds float32, in which the codes {listed(sorted(codes))} are one number. "
                    "Load the column as float64."
                )
        if len(codes) == 1:
            aliases[twin] = meanings[codes[0]]
    return replace(feature, specials=tuple(sorted(specials - aliases.keys())), aliases=tuple(sorted(aliases.items())))


def _labels(column: TextColumn) -> tuple[str, ...]:
    return tuple(sorted({column.labels[code] for code in np.unique(column.codes) if code >= 0} - {""}))


def _common_values(values: Floats, pools: bool) -> Floats:
    """The labels that get a bin. The rest share the bin of unseen labels, which thereby learns what is usual there."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) <= _FEW_LABELS:
        return distinct
    commonest = np.sort(np.argsort(-counts, kind="stable")[:MAX_BINS])
    return distinct[commonest[counts[commonest] >= (_LEAST_ROWS if pools else 1)]]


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


def _special_codes(given: Any, names: Sequence[str]) -> tuple[dict[int, Floats], Floats]:
    """The codes of single features, and those of every numeric one, which come as a list or under the name "*"."""
    if isinstance(given, list | tuple | set | range | np.ndarray):
        given = {"*": given}
    common = np.empty(0)
    if isinstance(given, Mapping) and "*" in given and "*" not in names:
        common = _numbers_by_feature({"*": given["*"]}, ["*"], "special_values")[0]
        given = {feature: codes for feature, codes in given.items() if feature != "*"}
    return _numbers_by_feature(given, names, "special_values"), common


def _numbers_by_feature(given: Any, names: Sequence[str], parameter: str) -> dict[int, Floats]:
    if not isinstance(given, Mapping | None):
        raise TablewrightError(f"{parameter}={given!r} is not valid. Use a dict such as {{'age': [-1, 999]}}.")
    numbers = {}
    for feature, values in (given or {}).items():
        position = position_of(feature, names, parameter)
        try:
            distinct = np.unique(np.array(sorted(values) if isinstance(values, set) else values, np.float64))
        except (TypeError, ValueError):
            distinct = np.array([np.nan])
        if not np.isfinite(distinct).all() or len(distinct) > MAX_BINS:
            raise TablewrightError(
                f"{parameter} gives {names[position]!r} the values {values!r:.60}. Use up to {MAX_BINS:,} finite "
                "numbers; missing values have a bin already."
            )
        numbers[position] = distinct
    return numbers
