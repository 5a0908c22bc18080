"""Grids, and sums of trees, rewritten as single trees."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tablewright.targets.onnx.byte_trees import outer_sum
from tablewright_runtime.arrays import Ints
from tablewright_runtime.tables import GridTable, TreeTable
from tablewright_runtime.trees import Edges, Tree, edges_of


def tree_of_grid(grid: GridTable) -> TreeTable:
    """Halves the levels of each axis in turn. Leaves are numbered as the cells, of which there must be several."""
    strides = grid.strides

    @cache
    def upper_levels(position: int, level: int) -> Edges:
        return edges_of(grid.axes[position].levels >= level)

    boxes = [tuple((0, size) for size in grid.shape)]
    columns, sets = [], []
    left: list[int] = []
    right: list[int] = []
    for box in boxes:  # grows as it is read
        position = next(position for position, (low, high) in enumerate(box) if high - low > 1)
        low, high = box[position]
        middle = (low + high) // 2
        columns.append(grid.axes[position].column)
        sets.append(upper_levels(position, middle))
        for children, span in ((left, (low, middle)), (right, (middle, high))):
            child = (*box[:position], span, *box[position + 1 :])
            if any(high - low > 1 for low, high in child):
                children.append(len(boxes))
                boxes.append(child)
            else:
                children.append(~sum(low * stride for (low, _), stride in zip(child, strides, strict=True)))
    return TreeTable(Tree.of(columns, left, right, sets), grid.channels, grid.values)


def tree_of_sum(tables: Sequence[TreeTable]) -> TreeTable:
    """Hangs each tree from every leaf of the one before, so that a leaf stands for one leaf of each."""
    first, *rest = tables
    if not rest:
        return first
    upper, lower = first.tree, tree_of_sum(rest)
    sets = [[*map(tree.right_set, range(tree.n_splits))] for tree in (upper, lower.tree)]
    copies = np.arange(upper.n_leaves)[:, None]
    roots = upper.n_splits + copies * lower.tree.n_splits

    def children(above: Ints, below: Ints) -> list[int]:
        hung = np.where(below >= 0, below + roots, below - copies * lower.cells)
        return [*np.where(above >= 0, above, upper.n_splits + ~above * lower.tree.n_splits), *hung.ravel()]

    tree = Tree.of(
        [*upper.column, *np.tile(lower.tree.column, upper.n_leaves)],
        children(upper.left, lower.tree.left),
        children(upper.right, lower.tree.right),
        sets[0] + sets[1] * upper.n_leaves,
    )
    return TreeTable(tree, first.channels, outer_sum(first.values, lower.values))
