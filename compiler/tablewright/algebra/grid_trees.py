"""A grid as the tree that has its cells for leaves."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from tablewright_runtime.features import Feature
from tablewright_runtime.tables import GridTable, Table, TreeTable
from tablewright_runtime.trees import Box, Edges, Tree, edges_of


def boxes_of(table: Table, features: Sequence[Feature]) -> Iterator[tuple[int, Box]]:
    """Each cell, with the bins that reach it."""
    if isinstance(table, TreeTable):
        yield from table.tree.boxes(features)
        return
    for cell, levels in enumerate(np.ndindex(table.shape)):
        yield cell, {axis.column: axis.levels == level for axis, level in zip(table.axes, levels, strict=True)}


def as_tree(grid: GridTable) -> TreeTable:
    """Halves the levels of each axis in turn."""
    column: list[int] = []
    left: list[int] = []
    right: list[int] = []
    sets: list[Edges] = []
    shape = grid.shape

    @cache
    def from_level(axis: int, level: int) -> Edges:
        return edges_of(grid.axes[axis].levels >= level)

    def grow(axis: int, low: int, high: int, cell: int) -> int:
        if high - low == 1:
            cell = cell * shape[axis] + low
            return ~cell if axis + 1 == len(shape) else grow(axis + 1, 0, shape[axis + 1], cell)
        split, middle = len(column), (low + high) // 2
        column.append(grid.axes[axis].column)
        sets.append(from_level(axis, middle))
        left.append(0)
        right.append(0)
        left[split] = grow(axis, low, middle, cell)
        right[split] = grow(axis, middle, high, cell)
        return split

    grow(0, 0, shape[0], 0)
    return TreeTable(Tree.of(column, left, right, sets), grid.channels, grid.values)
