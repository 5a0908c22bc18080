"""Cuts a tree with more leaves than the budget into tree tables that add up to it."""

from collections.abc import Sequence

import numpy as np

from tablewright.algebra.packing import cell_weight
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import TreeTable
from tablewright_runtime.trees import Box, Tree, edges_of, mask_of


def split_tree(table: TreeTable, features: Sequence[Feature], budget: int) -> list[TreeTable]:
    """Each part is a subtree behind one gate per feature on its path. A row that fails a gate gets zero."""
    tree = table.tree
    if table.cells * cell_weight(tree.columns, table.channels) <= budget:
        return [table]
    left, right = tree.left.tolist(), tree.right.tolist()
    leaves_below = [0] * tree.n_splits
    for split in reversed(range(tree.n_splits)):
        leaves_below[split] = sum(leaves_below[child] if child >= 0 else 1 for child in (left[split], right[split]))

    parts = []
    stack: list[tuple[int, Box]] = [(0, {})]
    while stack:
        node, box = stack.pop()
        needed = (len(box) + (leaves_below[node] if node >= 0 else 1)) * cell_weight(box, table.channels)
        if needed <= budget:
            parts.append(_gated_subtree(table, node, box, left, right))
        elif node < 0:
            raise TablewrightError(
                f"A path through {len(box)} features needs a table of {needed} cells, and max_table_cells "
                f"is {budget}. Raise it, or use shallower trees."
            )
        else:
            column = int(tree.column[node])
            goes_right = mask_of(tree.right_set(node), features[column].n_bins)
            for child, side in ((right[node], goes_right), (left[node], ~goes_right)):
                stack.append((child, box | {column: side & box.get(column, True)}))
    return parts


def _gated_subtree(table: TreeTable, top: int, box: Box, left: list[int], right: list[int]) -> TreeTable:
    tree, n_gates = table.tree, len(box)
    splits: list[int] = []
    leaves: list[int] = []

    def renumber(node: int) -> int:
        (splits if node >= 0 else leaves).append(node)
        return n_gates + len(splits) - 1 if node >= 0 else ~(n_gates + len(leaves) - 1)

    new_left = [~gate for gate in range(n_gates)]
    new_right = [*range(1, n_gates), renumber(top)]
    for split in splits:  # grows as it is read
        new_left.append(renumber(left[split]))
        new_right.append(renumber(right[split]))
    sets = [*map(edges_of, box.values()), *map(tree.right_set, splits)]
    part = Tree.of([*box, *tree.column[splits].tolist()], new_left, new_right, sets)
    values = np.concatenate([np.zeros((n_gates, len(table.channels))), table.values[np.invert(leaves)]])
    return TreeTable(part, table.channels, values)
