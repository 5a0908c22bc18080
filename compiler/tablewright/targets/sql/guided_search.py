"""Finds an interval on engines that have fast arrays but no search.

Arithmetic puts the value in a bucket. Few cuts are in doubt there, and exact comparisons settle those.
"""

from typing import NamedTuple

import numpy as np

from tablewright.targets.sql.arrays import Arrays
from tablewright.targets.sql.expressions import plus
from tablewright_runtime.arrays import Floats, Ints

_BUCKETS_PER_CUT = 6
_LOG_BENDS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6)  # where the logarithm turns from linear, as a share of the range
_ROUNDS_FOR_A_LOG = 0.8
# Engines may differ in the last bit of a logarithm. Below this bucket, that is far less than the margin.
_LARGEST_BUCKET = 1e7
_MARGIN = 1e-5


class Guide(NamedTuple):
    """The bucket is `scale * ln(x + shift)`, or `scale * x` with no shift, for x clamped from `low` to `high`."""

    cuts: Floats
    rounds: int  # of binary search after the bucket
    low: float
    high: float
    shift: float | None
    scale: float
    first_bucket: int
    passed: Ints  # for each bucket, a number of cuts that all its values have reached


def best_guide(cuts: Floats, rounds_to_nearest: bool) -> Guide | None:
    guides = []
    for trim in (0, 1, 3):  # a far outlier would squeeze the other cuts into one bucket
        low, high = float(cuts[trim]), float(cuts[-1 - trim])
        if 1e-100 < high - low < 1e100:
            shifts = [shift for bend in _LOG_BENDS if low + (shift := (high - low) * bend - low) > 0]
            guides += [_guide(cuts, low, high, shift, 0.5 * rounds_to_nearest) for shift in (None, *shifts)]
    return min(filter(None, guides), key=lambda g: g.rounds + _ROUNDS_FOR_A_LOG * (g.shift is not None), default=None)


def _guide(cuts: Floats, low: float, high: float, shift: float | None, rounding: float) -> Guide | None:
    clamped = np.clip(cuts, low, high)
    position = clamped if shift is None else np.log(clamped + shift)
    scale = float(_BUCKETS_PER_CUT * len(cuts) / (position[-1] - position[0]))
    position = position * scale + rounding
    if not np.abs(position).max() < _LARGEST_BUCKET:
        return None
    buckets = np.arange(np.floor(position[0] - _MARGIN), position[-1] + _MARGIN)
    passed = np.searchsorted(position, buckets - _MARGIN)
    rounds = int((np.searchsorted(position, buckets + 1 + _MARGIN) - passed).max()).bit_length()
    last_start = len(cuts) + 1 - 2**rounds  # keeps every comparison inside the list
    if last_start < 0:
        return None
    return Guide(cuts, rounds, low, high, shift, scale, int(buckets[0]), np.minimum(passed, last_start))


def guided_search(x: str, prefix: str, first: int, guide: Guide, arrays: Arrays) -> dict[str, str]:
    """Columns that each need the one before. The last is `first` plus the number of cuts that x has reached."""
    dialect, double = arrays.dialect, arrays.dialect.double
    assert dialect.to_integer
    position = dialect.clamp.format(x=x, low=double(guide.low), high=double(guide.high))
    if guide.shift is not None:
        position = f"{dialect.ln}({position} + {double(guide.shift)})"
    bucket = plus(dialect.to_integer.format(f"{position} * {double(guide.scale)}"), 1 - guide.first_bucket)
    cut_at, name = arrays.lookup("cuts", guide.cuts), f"{prefix}00"
    search = {name: arrays.lookup("levels", guide.passed + first)(bucket)}
    for done in range(1, guide.rounds + 1):
        stride = 2 ** (guide.rounds - done)
        reached = f"CAST({x} >= {cut_at(plus(name, stride - first))} AS {dialect.integer_type})"
        found = f"{name} + {reached}" + (f" * {stride}" if stride > 1 else "")
        name = f"{prefix}{done:02}"
        search[name] = found
    return search
