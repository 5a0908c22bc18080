"""A grid on the fewest levels that hold it exactly."""

import numpy as np

from tablewright_runtime.grids import add_grids, axis_of
from tablewright_runtime.tables import GridTable


def coarsest(grid: GridTable) -> GridTable:
    """Levels whose cells are all equal become one."""
    axes = []
    for place, axis in enumerate(grid.axes):
        slices = np.moveaxis(grid.cube, place, 0).reshape(axis.size, -1)
        keys = np.unique(slices, axis=0, return_inverse=True)[1].ravel().astype(np.int32)
        axes.append(axis_of(axis.column, keys[axis.levels]))
    return add_grids([grid], tuple(axes))
