"""What both ways of scoring share: the accumulators, the store of values, and grids packed for look-up."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Floats, Ints, struct, structs
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.fusing import fuse_grids
from tablewright_runtime.tables import Channel, GridTable, TableSum, TreeTable, value_channels

ADDS_AT_ONCE = 4
_FUSED_CELLS = 256  # larger grids save look-ups, but lose as much again in the cache
# What is added to one accumulator: for each of four look-ups, its number and where its values start.
ADD = struct("accumulator lookup0 start0 lookup1 start1 lookup2 start2 lookup3 start3")
_SLOPE_TERM = struct("output column first_interval slope offset")  # the last two are accumulators
_SLOPE_RANGE = struct("low high centre", np.float64)

Addends = list[tuple[int, int]]  # for each channel of a look-up: its accumulator, and where its values start


class PackedGrid(NamedTuple):
    """A grid whose cell number is the OR of one code per axis.

    Levels are Gray-coded, so that one bit changes at each cut: in a circuit, a cut then costs one gate.
    """

    codes: list[tuple[int, Ints]]  # for each axis: its column, and the shifted code of each bin
    addends: Addends


class Lookups:
    """Accumulator k < K is output k. After those comes a pair, W and O, for each slope term."""

    def __init__(self, features: Sequence[Feature], sums: TableSum) -> None:
        self.features = features
        channels = list(value_channels(sums.n_outputs))
        terms, ranges = [], []
        for output, column in sums.slopes:
            feature = features[column]
            assert isinstance(feature, NumericFeature) and feature.clip
            terms.append((output, column, feature.first_interval, len(channels), len(channels) + 1))
            ranges.append((*feature.clip, feature.centre))
            channels += [Channel(output, "slope", column), Channel(output, "offset", column)]
        self.slope_terms, self.slope_ranges = structs(terms, _SLOPE_TERM), structs(ranges, _SLOPE_RANGE)
        self.start = np.concatenate([sums.intercept, np.zeros(2 * len(terms))])
        self.columns = sorted({*(c for table in sums.tables for c in table.columns), *(c for _, c in sums.slopes)})
        self._accumulator = {channel: position for position, channel in enumerate(channels)}
        self._values = [np.zeros(1)]  # padding adds this zero
        self._n_values = 1
        grids = [table for table in sums.tables if isinstance(table, GridTable)]
        self.fused = fuse_grids(grids, _FUSED_CELLS, padded=True)
        self.grids = [self._pack(grid) for grid in self.fused]
        self.trees = [table for table in sums.tables if isinstance(table, TreeTable)]

    def store(self, channels: Sequence[Channel], values: Floats) -> Addends:
        """Keeps values [cells, channels], one channel after another."""
        first, self._n_values = self._n_values, self._n_values + values.size
        self._values.append(values.T.ravel())
        return [(self._accumulator[channel], first + n * len(values)) for n, channel in enumerate(channels)]

    def values(self) -> Floats:
        """All that is stored so far. Later stores only append."""
        self._values = [np.concatenate(self._values)]
        return self._values[0]

    def _pack(self, grid: GridTable) -> PackedGrid:
        codes, cells, shift = [], np.zeros(1, np.int32), 0
        for axis in reversed(grid.axes):
            levels = np.arange(axis.size, dtype=np.int32)
            gray = (levels ^ (levels >> 1)) << shift
            codes.append((axis.column, gray[axis.levels]))
            cells = (gray[:, None] | cells).ravel()
            shift += (axis.size - 1).bit_length()
        values = np.zeros((cells.max() + 1, len(grid.channels)))
        values[cells] = grid.values
        return PackedGrid(codes, self.store(grid.channels, values))


def grouped_adds(lookups: Iterable[Addends], idle: int) -> list[list[int]]:
    """Rows of `ADD`. Look-up `idle` is always 0."""
    by_accumulator: dict[int, list[int]] = defaultdict(list)
    for number, addends in enumerate(lookups):
        for accumulator, start in addends:
            by_accumulator[accumulator] += number, start
    width = 2 * ADDS_AT_ONCE
    return [
        [accumulator, *(pairs[first : first + width] + [idle, 0] * ADDS_AT_ONCE)[:width]]
        for accumulator, pairs in sorted(by_accumulator.items())
        for first in range(0, len(pairs), width)
    ]
