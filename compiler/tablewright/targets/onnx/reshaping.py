"""A sum of trees rewritten as a single tree."""

from collections.abc import Sequence

import numpy as np

from tablewright.targets.onnx.byte_trees import outer_sum
from tablewright_runtime.arrays import Ints
from tablewright_runtime.tables import TreeTable
from tablewright_runtime.trees import Tree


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
