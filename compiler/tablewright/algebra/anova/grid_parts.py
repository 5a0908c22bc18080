"""The mean of a grid table given some of its features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tablewright.algebra.anova.bands import Bands, Margin
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.tables import Channel, GridTable


@dataclass(frozen=True, eq=False)
class GridPart:
    """A cube of numbers, times a factor that depends on the bin of one feature if it is a slope or an offset."""

    levels: dict[int, Ints]  # by column, in the order of the cube's axes
    factors: dict[int, Floats]
    cube: Floats  # [*shape, len(outputs)]
    outputs: list[int]

    def mark_changes(self, column: int, starts_a_band: Mask) -> None:
        for by_bin in (self.levels[column], self.factors.get(column)):
            if by_bin is not None:
                starts_a_band[1:] |= by_bin[1:] != by_bin[:-1]

    def mean_given(self, kept: dict[int, Bands], margins: Sequence[Margin]) -> Floats:
        """[*bands, len(outputs)]."""
        cube = self.cube
        for axis, (column, levels) in reversed(list(enumerate(self.levels.items()))):
            if column not in kept:
                weights = np.bincount(levels, margins[column].shares * self.factors.get(column, 1.0))
                cube = np.tensordot(cube, weights, (axis, 0))
        for axis, (column, bands) in enumerate(kept.items()):
            levels = self.levels[column]
            runs = np.union1d(bands.starts, np.flatnonzero(np.diff(levels)) + 1)
            weights = np.add.reduceat(bands.within * self.factors.get(column, 1.0), runs)
            cube = cube.take(levels[runs], axis) * weights.reshape(-1, *[1] * (cube.ndim - axis - 1))
            if len(runs) > len(bands.starts):
                cube = np.add.reduceat(cube, np.searchsorted(runs, bands.starts), axis)
        return cube


def channel_groups(channels: Sequence[Channel]) -> Iterator[tuple[str, int, list[int], list[int]]]:
    """Each (part, column) among the channels, with the positions and the outputs of those that have it."""
    groups: dict[tuple[str, int], list[int]] = {}
    for position, channel in enumerate(channels):
        groups.setdefault((channel.part, channel.column), []).append(position)
    for (part, column), positions in groups.items():
        yield part, column, positions, [channels[position].output for position in positions]


def parts_of(grid: GridTable, margins: Sequence[Margin]) -> Iterator[GridPart]:
    for part, column, positions, outputs in channel_groups(grid.channels):
        levels = {axis.column: axis.levels for axis in grid.axes}
        factors: dict[int, Floats] = {}
        if part != "value":
            margin = margins[column]
            bins = np.arange(len(margin.shares))
            levels = dict(sorted(({column: np.zeros(len(bins), np.int32)} | levels).items()))
            factors[column] = margin.distances if part == "slope" else np.where(bins >= margin.first_merged, -1.0, 0.0)
        sizes = dict(zip(grid.columns, grid.shape, strict=True))
        cube = grid.values[:, positions].reshape(*(sizes.get(axis_column, 1) for axis_column in levels), -1)
        yield GridPart(levels, factors, cube, outputs)
