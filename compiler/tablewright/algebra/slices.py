"""Rewrites what a table holds for some bins of one feature."""

import numpy as np

from tablewright.algebra.moving import moved_tree
from tablewright.algebra.packing import fits
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.grids import axis_of, sample_bins
from tablewright_runtime.tables import GridTable, Table


def scoring_as(table: Table, column: int, bins: Mask, stand_in: int) -> Table:
    """The table in which `bins` score as the bin `stand_in` does. It is no larger."""
    return with_bins_from(table, column, np.where(bins, stand_in, np.arange(len(bins))))


def with_bins_from(table: Table, column: int, sources: Ints) -> Table:
    """The table over new bins of a feature, each of which scores as its old bin in `sources` did."""
    if isinstance(table, GridTable):
        place = table.columns.index(column)
        return with_slices(table, place, table.axes[place].levels[sources], _slices(table, place))
    return moved_tree(table, {tested: tested for tested in table.columns}, {column: sources})


def averaged(grid: GridTable, column: int, bins: Mask, weights: Floats, budget: int) -> list[GridTable]:
    """Grids whose sum has, for `bins`, the mean slice under `weights` by bin. The bins share one further level.

    If that level would pass the budget, it goes to a second grid, as the step from a level that the first has.
    """
    place = grid.columns.index(column)
    levels, slices = grid.axes[place].levels, _slices(grid, place)
    shares = np.bincount(levels, weights) / weights.sum()
    commonest = int(shares.argmax())
    step = np.tensordot(shares, slices - slices[commonest], 1)
    plain = with_slices(grid, place, np.where(bins, commonest, levels), slices)
    if not step.any():
        return [plain]
    mean = slices[commonest] + step
    grown = with_slices(grid, place, np.where(bins, len(slices), levels), np.concatenate([slices, [mean]]))
    if grown.cells <= grid.cells or fits(grown.axes, grown.channels, budget):
        return [grown]
    return [plain, with_slices(grid, place, bins.astype(np.int32), np.stack([np.zeros_like(step), step]))]


def _slices(grid: GridTable, place: int) -> Floats:
    return np.moveaxis(grid.cube, place, 0)


def with_slices(grid: GridTable, place: int, slice_of_bin: Ints, slices: Floats) -> GridTable:
    axis = axis_of(grid.columns[place], slice_of_bin.astype(np.int32))
    cube = np.moveaxis(slices[slice_of_bin[sample_bins(axis)]], 0, place)
    axes = (*grid.axes[:place], axis, *grid.axes[place + 1 :])
    return GridTable(axes, grid.channels, np.ascontiguousarray(cube).reshape(-1, len(grid.channels)))
