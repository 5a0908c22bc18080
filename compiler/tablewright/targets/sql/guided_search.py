"""Finds an interval on engines that have fast arrays but no search.

Arithmetic puts the value in a bucket. Few cuts are in doubt there, and exact comparisons settle those.
"""

from typing import NamedTuple

import numpy as np

from tablewright.targets.sql.arrays import Arrays, field_of
from tablewright.targets.sql.expressions import plus
from tablewright_runtime.arrays import Floats

_CENTRES = (0, 0.15, 0.3, 0.5, 0.8, 1)  # quantiles of the cuts
_SPREADS = (0.2, 0.35, 0.5, 0.75, 0.95)  # quantiles of their distances from the centre
_BUCKETS_PER_CUT = 12  # at most
_MOST_CUTS_IN_A_RECORD = 4
_ROWS = 100_000  # over which planning is spread
_LARGEST = 1e100
_MARGIN = 1e-5  # of a bucket, which is far more than the rounding of its arithmetic


class Guide(NamedTuple):
    """With `d = x - centre`, `d / (|d| + spread)` rises from -1 to 1. That range is cut into equal buckets."""

    cuts: Floats
    centre: float
    spread: float
    scale: int  # the buckets on each side of the centre
    doubt: int  # the most cuts in a bucket
    in_records: bool  # a bucket holds its cuts, and there is no binary search after it


def best_guide(cuts: Floats, arrays: Arrays) -> Guide | None:
    costs, offers = arrays.dialect.costs, []
    centres = np.append(0.0, np.quantile(np.clip(cuts, -_LARGEST, _LARGEST), _CENTRES))
    distances = cuts - centres[:, None]
    spreads = np.quantile(np.clip(np.abs(distances), 1 / _LARGEST, _LARGEST), _SPREADS, axis=1)
    squashed = _squashed(distances, spreads[:, :, None])
    in_records = range(1, _MOST_CUTS_IN_A_RECORD + 1) if arrays.has_records else ()
    term = costs.operation + costs.plan_lookup / _ROWS  # a comparison, or the subtraction of a centre that is not 0
    for doubt in sorted({*in_records, *(2**rounds - 1 for rounds in range(1, len(cuts).bit_length()))}):
        gaps = (squashed[..., doubt:] - squashed[..., :-doubt]).min(axis=-1)
        for centre in (0, gaps.max(axis=0).argmax()):
            spread = gaps[:, centre].argmax()
            if (gap := gaps[spread, centre]) * _BUCKETS_PER_CUT * len(cuts) < 2:
                continue
            scale = int((1 + 4 * _MARGIN) / gap) + 1
            guide = Guide(cuts, centres.item(centre), spreads.item(spread, centre), scale, doubt, doubt in in_records)
            if guide.in_records:
                time, numbers = doubt * (costs.map + term), 2 * scale * (doubt + 1)
            else:
                time, numbers = doubt.bit_length() * (costs.lookup + 3 * costs.operation + term), 2 * scale
            offers.append((time + term * bool(guide.centre) + numbers * costs.plan_number / _ROWS, guide))
    return min(offers, key=lambda offer: offer[0])[1] if offers else None


def _squashed(distances: Floats, spread: Floats | float) -> Floats:
    return distances / (np.abs(distances) + spread)


def guided_search(x: str, prefix: str, first: int, guide: Guide, arrays: Arrays) -> dict[str, str]:
    """Columns that each need the one before.

    The last is `first` plus the number of cuts that x has reached, or NULL when x is not finite.
    """
    dialect, double, cuts, scale = arrays.dialect, arrays.dialect.double, guide.cuts, guide.scale
    assert dialect.to_integer
    distance = f"({x} - {double(guide.centre)})" if guide.centre else f"({x})"
    squashed = f"{distance} / (ABS{distance} + {double(guide.spread)})"
    bucket = dialect.to_integer.format(f"{squashed} * {double(scale)} + {double(scale + 1)}")
    positions = _squashed(cuts - guide.centre, guide.spread) * scale + scale + 0.5 * dialect.rounds_to_nearest
    passed = np.searchsorted(positions, np.arange(2 * scale + 1) - _MARGIN)  # by all the values in each bucket
    name = f"{prefix}00"
    if guide.in_records:
        ends = np.searchsorted(positions, np.arange(1, 2 * scale + 2) + _MARGIN)
        doubted = passed + np.arange(guide.doubt)[:, None]
        fields = [passed + first, *np.where(doubted < ends, cuts.take(doubted, mode="clip"), np.inf)]
        reached = (f"CAST({x} >= {field_of(name, n)} AS {dialect.double_type})" for n in range(1, len(fields)))
        found = dialect.to_integer.format(" + ".join([field_of(name, 0), *reached]))
        return {name: arrays.records("buckets", fields)(bucket), f"{prefix}01": found}
    cut_at, rounds = arrays.lookup("cuts", cuts), guide.doubt.bit_length()
    # Starting no later than this keeps every comparison inside the list.
    search = {name: arrays.lookup("levels", np.minimum(passed, len(cuts) - guide.doubt) + first)(bucket)}
    for done in range(1, rounds + 1):
        stride = 2 ** (rounds - done)
        passes = dialect.truth_as_integer.format(f"{x} >= {cut_at(plus(name, stride - first))}")
        found = f"{name} + {passes}" + (f" * {stride}" if stride > 1 else "")
        name = f"{prefix}{done:02}"
        search[name] = found
    return search
