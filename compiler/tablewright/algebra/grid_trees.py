"""A grid as the tree that has its cells for leaves."""

from functools import cache

from tablewright_runtime.tables import GridTable, TreeTable
from tablewright_runtime.trees import Edges, Tree, edges_of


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
