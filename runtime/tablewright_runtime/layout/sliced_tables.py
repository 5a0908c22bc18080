"""Look-ups with AVX-512, where one instruction picks a byte for each of 64 rows from 128 that are held in registers.

A table of up to 256 doubles is stored as eight *slices*, one for each byte of its values. Picking from all eight and
putting the bytes together again takes a third of the time of a load for every row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Structs, aligned, struct, structs
from tablewright_runtime.layout.lookups import Addends

MOST_SLICED_BITS = 8
HALF_CELLS = 128
# Bytes are zipped within each 16, so rows are put in this order first to come out in their own.
ZIPPING_ORDER = np.arange(64).reshape(8, 4, 2).transpose(1, 0, 2).ravel().tolist()
_TABLE = struct("accumulator start halves")  # in words


class SlicedTables(NamedTuple):
    tables: Structs
    words: NDArray[np.uint64]  # for each half of each table, its slices in turn, from the lowest byte


def plan_sliced_tables(lookups: Sequence[tuple[list[int], Addends]], values: Floats) -> SlicedTables:
    """A table for each addend of these look-ups, which come with the bits of their cell numbers."""
    tables = []
    starts: list[int] = []
    for bits, addends in lookups:
        for accumulator, start in addends:
            halves = range(start, start + (1 << len(bits)), HALF_CELLS)
            tables.append((accumulator, HALF_CELLS * len(starts), len(halves)))
            starts += halves
    if len(starts) == 1:  # or GCC warns that the code for a second half, though never run, reads past the array
        starts *= 2
    # A short table takes some of the values after it along, and no cell number reaches them.
    by_half = values[np.minimum(np.array(starts, np.intp)[:, None] + np.arange(HALF_CELLS), len(values) - 1)]
    slices = by_half.astype("<f8").view(np.uint8).reshape(-1, HALF_CELLS, 8).transpose(0, 2, 1)
    return SlicedTables(structs(tables, _TABLE), aligned(slices.ravel().view("<u8")))
