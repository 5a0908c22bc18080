"""Interpolation search for a value's interval, on engines that have fast arrays but no search function.

Arithmetic finds a bucket, and exact comparisons settle its few cuts. On DuckDB, nested CASE makes a query 1.5x slower.
"""

from typing import NamedTuple

import numpy as np

from tablewright.targets.sql.arrays import Arrays, field_of
from tablewright.targets.sql.expressions import plus
from tablewright_runtime.arrays import Floats

# With the medians alone, queries were 7% to 11% slower on DuckDB.
_CENTRES = (0, 0.15, 0.3, 0.5, 0.8, 1)  # quantiles of the cuts
_SPREADS = (0.2, 0.35, 0.5, 0.75, 0.95)  # quantiles of their distances from the centre
_BUCKETS_PER_CUT = 12  # at most
_MOST_CUTS_IN_A_RECORD = 4  # with no records, 1.3x to 1.4x slower on DuckDB
_ROWS = 100_000  # over which planning is spread
_LARGEST = 1e100
_MARGIN = 1e-5  # of a bucket, which is far more than the rounding of its arithmetic


class Buckets(NamedTuple):
    """With `d = x - centre`, `d / (|d| + spread)` rises from -1 to 1. That range is cut into equal buckets."""

    cuts: Floats
    centre: float
    spread: float
    scale: int  # the buckets on each side of the centre
    capacity: int  # the most cuts in a bucket
    in_records: bool  # a bucket holds its cuts, and there is no binary search after it


def best_buckets(cuts: Floats, arrays: Arrays) -> Buckets | None:
    costs, offers = arrays.dialect.costs, []
    centres = np.append(0.0, np.quantile(np.clip(cuts, -_LARGEST, _LARGEST), _CENTRES))
    distances = cuts - centres[:, None]
    spreads = np.quantile(np.clip(np.abs(distances), 1 / _LARGEST, _LARGEST), _SPREADS, axis=1)
    squashed = _squashed(distances, spreads[:, :, None])
    in_records = range(1, _MOST_CUTS_IN_A_RECORD + 1) if arrays.has_records else ()
    term = costs.operation + costs.plan_lookup / _ROWS  # a comparison, or the subtraction of a centre that is not 0
    for capacity in sorted({*in_records, *(2**rounds - 1 for rounds in range(1, len(cuts).bit_length()))}):
        gaps = (squashed[..., capacity:] - squashed[..., :-capacity]).min(axis=-1)
        for centre in (0, gaps.max(axis=0).argmax()):
            spread = gaps[:, centre].argmax()
            if (gap := gaps[spread, centre]) * _BUCKETS_PER_CUT * len(cuts) < 2:
                continue
            scale = int((1 + 4 * _MARGIN) / gap) + 1
            buckets = Buckets(
                cuts, centres.item(centre), spreads.item(spread, centre), scale, capacity, capacity in in_records
            )
            if buckets.in_records:
                time, numbers = capacity * (costs.map + term), 2 * scale * (capacity + 1)
            else:
                time, numbers = capacity.bit_length() * (costs.lookup + 3 * costs.operation + term), 2 * scale
            offers.append((time + term * bool(buckets.centre) + numbers * costs.plan_number / _ROWS, buckets))
    return min(offers, key=lambda offer: offer[0])[1] if offers else None


def _squashed(distances: Floats, spread: Floats | float) -> Floats:
    return distances / (np.abs(distances) + spread)


def interpolation_search(x: str, prefix: str, first: int, buckets: Buckets, arrays: Arrays) -> dict[str, str]:
    """Columns that each need the one before.

    The last is `first` plus the number of cuts that x has reached, or NULL when x is not finite.
    """
    dialect, double, cuts, scale = arrays.dialect, arrays.dialect.double, buckets.cuts, buckets.scale
    assert dialect.to_integer
    distance = f"({x} - {double(buckets.centre)})" if buckets.centre else f"({x})"
    squashed = f"{distance} / (ABS{distance} + {double(buckets.spread)})"
    bucket = dialect.to_integer.format(f"{squashed} * {double(scale)} + {double(scale + 1)}")
    positions = _squashed(cuts - buckets.centre, buckets.spread) * scale + scale + 0.5 * dialect.rounds_to_nearest
    passed = np.searchsorted(positions, np.arange(2 * scale + 1) - _MARGIN)  # by all the values in each bucket
    name = f"{prefix}00"
    if buckets.in_records:
        ends = np.searchsorted(positions, np.arange(1, 2 * scale + 2) + _MARGIN)
        inside = passed + np.arange(buckets.capacity)[:, None]
        fields = [passed + first, *np.where(inside < ends, cuts.take(inside, mode="clip"), np.inf)]
        reached = (f"CAST({x} >= {field_of(name, n)} AS {dialect.double_type})" for n in range(1, len(fields)))
        found = dialect.to_integer.format(" + ".join([field_of(name, 0), *reached]))
        return {name: arrays.records("buckets", fields)(bucket), f"{prefix}01": found}
    cut_at, rounds = arrays.lookup("cuts", cuts), buckets.capacity.bit_length()
    # Starting no later than this keeps every comparison inside the list.
    search = {name: arrays.lookup("levels", np.minimum(passed, len(cuts) - buckets.capacity) + first)(bucket)}
    for done in range(1, rounds + 1):
        stride = 2 ** (rounds - done)
        passes = dialect.truth_as_integer.format(f"{x} >= {cut_at(plus(name, stride - first))}")
        found = f"{name} + {passes}" + (f" * {stride}" if stride > 1 else "")
        name = f"{prefix}{done:02}"
        search[name] = found
    return search
