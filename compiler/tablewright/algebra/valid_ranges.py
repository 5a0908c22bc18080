"""The numbers that a model takes for valid: those that its user states, or else those of its training rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import Feature, NumericFeature

Range: TypeAlias = tuple[float | None, float | None]


def stated_ranges(features: Sequence[Feature], valid_ranges: Any) -> dict[str, Range]:
    """The user's `valid_ranges`, checked. None or an infinity leaves an end open."""
    if not isinstance(valid_ranges, Mapping | None):
        raise TablewrightError(f"valid_ranges={valid_ranges!r} is not valid. Use a dict such as {{'age': (17, 99)}}.")
    by_name, ranges = {feature.name: feature for feature in features}, {}
    for key, ends in (valid_ranges or {}).items():
        by_position = str(key) not in by_name and isinstance(key, Integral) and 0 <= int(key) < len(features)
        name = features[int(key)].name if by_position else str(key)
        if name not in by_name:
            raise TablewrightError(f"valid_ranges names {key!r}, which is not a feature. {suggest(name, by_name)}")
        if not has_range(by_name[name]):
            raise TablewrightError(f"{name!r} holds categories, which have no range. Take it out of valid_ranges.")
        ranges[name] = _checked(name, ends)
    return ranges


def training_ranges(features: Sequence[Feature], rows: Floats) -> dict[str, Range]:
    """The range of each numeric feature in encoded rows, without its special codes, rounded outwards."""
    ranges = {}
    for feature, values in zip(features, rows.T, strict=True):
        if isinstance(feature, NumericFeature) and not feature.nominal:
            ordinary = values[feature.bin(values) >= feature.first_interval]
            if len(finite := ordinary[np.isfinite(ordinary)]):
                low, high = _rounded_outwards(float(finite.min()), float(finite.max()))
                ranges[feature.name] = (
                    None if ordinary.min() == -np.inf else low,
                    None if ordinary.max() == np.inf else high,
                )
    return ranges


def ranges_of(features: Sequence[Feature]) -> dict[str, Range]:
    return {f.name: f.valid_range for f in features if isinstance(f, NumericFeature) and f.valid_range}


def with_ranges(features: Sequence[Feature], ranges: Mapping[str, Range]) -> tuple[Feature, ...]:
    return tuple(
        replace(feature, valid_range=None if ranges[feature.name] == (None, None) else ranges[feature.name])
        if isinstance(feature, NumericFeature) and feature.name in ranges
        else feature
        for feature in features
    )


def has_range(feature: Feature) -> bool:
    return isinstance(feature, NumericFeature) and not feature.nominal


def _checked(name: str, ends: Any) -> Range:
    try:
        low, high = (math.nan, math.nan) if isinstance(ends, str | set | Mapping) else ends
        low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high or low == math.inf or high == -math.inf:
        raise TablewrightError(
            f"valid_ranges gives {name!r} the range {ends!r:.60}. Give its least and then its greatest valid number, "
            "such as (17, 99), with None for an open end."
        )
    return _finite(low), _finite(high)


def _rounded_outwards(low: float, high: float) -> Range:
    """To the largest power of ten that fits twice into the range, so 18 to 97 becomes 10 to 100."""
    with np.errstate(over="ignore"):  # the same values are still valid after a cast to float32
        low, high = min(low, float(np.float32(low))), max(high, float(np.float32(high)))
    size = high / 2 - low / 2 or abs(high) / 10
    if not 0 < size < math.inf:
        return _finite(low), _finite(high)
    step = Decimal(10) ** math.floor(math.log10(size))
    start, stop = (
        float((Decimal(repr(end)) / step).to_integral_value(way) * step) + 0.0
        for end, way in ((low, ROUND_FLOOR), (high, ROUND_CEILING))
    )
    return _finite(start), _finite(stop)


def _finite(end: float) -> float | None:
    return end if math.isfinite(end) else None
