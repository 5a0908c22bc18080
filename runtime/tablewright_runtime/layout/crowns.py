"""The top of a tree that is too large for a circuit. The circuit decides that much, and rows walk on from there."""

import numpy as np

from tablewright_runtime.arrays import Ints
from tablewright_runtime.jit import bare_kernel
from tablewright_runtime.layout.circuit import Circuit
from tablewright_runtime.layout.row_plan import child_nodes
from tablewright_runtime.trees import Tree


def crown_bits(tree: Tree, most_splits: int, circuit: Circuit) -> tuple[list[int], Ints]:
    """The signals of a number, lowest first, and for each number the node at which its rows leave the crown.

    The crown is the splits with the most leaves below them, which is where the long walks go.
    """
    sizes = np.zeros(tree.n_splits, np.int32)
    _count_leaves(tree.left, tree.right, sizes)
    kept = np.sort(np.argsort(-sizes, kind="stable")[:most_splits])
    children = np.stack([tree.left[kept], tree.right[kept]])
    is_exit = ~np.isin(children, kept)
    renumbered = np.searchsorted(kept, children)
    renumbered[is_exit] = ~np.arange(is_exit.sum())
    left, right = renumbered.tolist()
    crown = Tree.of(tree.column[kept].tolist(), left, right, [*map(tree.right_set, kept.tolist())])
    bits, numbers = circuit.leaf_bits(crown)
    exits = np.zeros(1 << len(bits), np.int32)
    if len(kept):
        exits[numbers] = child_nodes(tree)[:, kept][is_exit]
    return bits, exits


@bare_kernel
def _count_leaves(left: Ints, right: Ints, sizes: Ints) -> None:
    for split in range(len(sizes) - 1, -1, -1):
        for child in (left[split], right[split]):
            sizes[split] += sizes[child] if child >= 0 else 1
