"""Kernels that total gradients and hessians by leaf and bin.

A row's gradient and hessian are rounded to integers and packed in one int64, so a histogram costs one addition per
value and its subtraction is exact. A *slot* is a bin's place among those of all features.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tablewright.data.binning import Bins
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import bare_part

Packed = NDArray[np.int64]  # a gradient in the high half and a hessian in the low
Bytes = NDArray[np.uint8]
Indices = NDArray[np.uint32]  # unsigned, which spares numba a test for a negative index

LOW = 0xFFFFFFFF
_PACKED_TOTAL = 2.0**29  # of the rounded values, leaving room for what rounding adds
_BLOCK_ROWS = 1024


class Units(NamedTuple):
    gradient: float  # what a packed 1 stands for
    hessian: float
    chance_gain: float  # of a split on noise


class Block(NamedTuple):
    """Room for the rows that are counted next."""

    rows: Indices
    offsets: Indices  # of their leaves' histograms
    amounts: Packed

    @classmethod
    def blank(cls) -> Self:
        rows = np.empty(_BLOCK_ROWS + 1, np.uint32)
        return cls(rows, rows.copy(), np.empty(_BLOCK_ROWS, np.int64))


@bare_part
def pack(gradients: Floats, hessians: Floats, packed: Packed) -> Units:
    size = hessian = 1e-290
    squares = 0.0
    for row in range(len(packed)):
        size += abs(gradients[row])
        squares += gradients[row] * gradients[row]
        hessian += hessians[row]
    per_gradient, per_hessian = _PACKED_TOTAL / size, _PACKED_TOTAL / hessian
    for row in range(len(packed)):
        high, low = np.int32(np.rint(gradients[row] * per_gradient)), np.int32(np.rint(hessians[row] * per_hessian))
        packed[row] = (np.int64(high) << 32) + low
    return Units(1 / per_gradient, 1 / per_hessian, squares / hessian)


@bare_part
def fill_root(histogram: Packed, bins: Bins, starts: Ints, features: Indices, packed: Packed) -> None:
    """Four features at a time: neighbouring rows often share a bin, and one feature alone would wait on itself."""
    for slot in range(len(histogram)):
        histogram[slot] = 0
    for first in range(0, len(features), 4):
        a, b, c, d = _lanes(starts, features, first)
        bins_a, bins_b, bins_c, bins_d = bins[a[0]], bins[b[0]], bins[c[0]], bins[d[0]]
        slots_a, slots_b, slots_c, slots_d = histogram[a[1] :], histogram[b[1] :], histogram[c[1] :], histogram[d[1] :]
        for row in range(len(packed)):
            amount = packed[row]
            slots_a[bins_a[row]] += amount
            slots_b[bins_b[row]] += amount
            slots_c[bins_c[row]] += amount
            slots_d[bins_d[row]] += amount


@bare_part
def descend(
    histograms: Packed,
    bins: Bins,
    starts: Ints,
    features: Indices,
    packed: Packed,
    leaves: Bytes,
    level: int,
    lighter: int,
    block: Block,
) -> None:
    """Splits each leaf's histogram by bit `level` of `leaves`. Only the `lighter` side's rows are counted.

    The slots of other features than these are left stale.
    """
    n_leaves, n_slots = 1 << level, histograms.shape[1]
    counted = histograms[n_leaves : 2 * n_leaves].reshape(n_leaves * n_slots)
    for leaf in range(n_leaves):
        for column in features:
            slots = histograms[leaf + n_leaves, starts[column] : starts[column + 1]]
            for slot in range(len(slots)):
                slots[slot] = 0
    rows, offsets, amounts = block
    for first_row in range(0, len(packed), _BLOCK_ROWS):
        count, block_leaves = np.uint64(0), leaves[first_row:]
        for row in range(min(_BLOCK_ROWS, len(packed) - first_row)):
            rows[count] = first_row + row
            count += np.uint64(block_leaves[row] >> level == lighter)
        for place in range(count):
            amounts[place], offsets[place] = packed[rows[place]], (leaves[rows[place]] & n_leaves - 1) * n_slots
        for first in range(0, len(features), 4):
            a, b, c, d = _lanes(starts, features, first)
            bins_a, bins_b, bins_c, bins_d = bins[a[0]], bins[b[0]], bins[c[0]], bins[d[0]]
            slots_a, slots_b, slots_c, slots_d = counted[a[1] :], counted[b[1] :], counted[c[1] :], counted[d[1] :]
            for place in range(count):
                row, offset, amount = rows[place], offsets[place], amounts[place]
                slots_a[offset + bins_a[row]] += amount
                slots_b[offset + bins_b[row]] += amount
                slots_c[offset + bins_c[row]] += amount
                slots_d[offset + bins_d[row]] += amount
    for leaf in range(n_leaves):
        for column in features:
            start, stop = starts[column], starts[column + 1]
            left, right = histograms[leaf, start:stop], histograms[leaf + n_leaves, start:stop]
            for slot in range(len(left)):
                mine, rest = right[slot], left[slot] - right[slot]
                left[slot], right[slot] = (rest, mine) if lighter else (mine, rest)


@bare_part
def _lanes(starts: Ints, features: Indices, first: int) -> tuple[tuple[int, int], ...]:
    """Four features, each with its first slot. Past the last feature, spare slots that nothing reads."""
    last, spare = len(features) - 1, starts[-1]
    a, b = features[first], features[min(first + 1, last)]
    c, d = features[min(first + 2, last)], features[min(first + 3, last)]
    return (
        (a, starts[a]),
        (b, starts[b] if first + 1 <= last else spare),
        (c, starts[c] if first + 2 <= last else spare),
        (d, starts[d] if first + 3 <= last else spare),
    )
