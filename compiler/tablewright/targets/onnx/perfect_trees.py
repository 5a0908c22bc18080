"""Walks many deep trees at once, a level at a time, with no branch to mispredict.

Each tree is padded to a perfect one, so a node's children are `2 * node` and `2 * node + 1` of the next level. A level
then takes two gathers: the node's condition, and the row's byte that it tests. Those bytes stay in cache. Where a
condition does not fit a word, as with many sets of labels, all are decided beforehand and the answer is gathered.
The top levels have so few nodes that deciding them all, by arithmetic on bytes, is quicker.
"""

from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.onnx.byte_trees import Pack
from tablewright.targets.onnx.conditions import BYTE_VALUES, NEVER, Conditions, LookUp, Split, splits_of
from tablewright.targets.onnx.graph import Graph, Value, int64
from tablewright.targets.onnx.lookups import bands
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import TreeTable

TOP_LEVELS = 4
_BYTE_LEVELS = 8
_IDLE_LEVELS_FOR_A_BAND = 50
# These keep a batch's values narrow, and so its blocks long.
_BATCH_TREES, _BATCH_CONDITIONS = 500, 8000


class PerfectTrees:
    """Trees of which the deepest has at least `TOP_LEVELS` levels."""

    def __init__(self, features: Sequence[Feature], trees: Sequence[TreeTable]) -> None:
        self.conditions = Conditions(features, (table.tree for table in trees))
        depth = max(table.tree.depth for table in trees)
        self._levels = [np.empty((len(trees), 2**level), np.int32) for level in range(depth)]  # of conditions
        self.packs = [Pack([row], table.channels, self._add_tree(row, table)) for row, table in enumerate(trees)]

    def cells(self, graph: Graph, look_up: LookUp) -> Value:
        """The leaf of each tree, as int32 [trees, N]."""
        looked_up, words = look_up(self.conditions.byte_tables), self.conditions.as_words()
        top, lower = self._levels[:TOP_LEVELS], self._levels[TOP_LEVELS:]
        chosen = np.unique(np.hstack(self._levels if words is None else top))
        decided = self.conditions.decide(graph, looked_up, chosen)
        node = _top_node(graph, decided, [np.searchsorted(chosen, level) for level in top], 0)
        index = graph.cast(node, np.int32)
        if words is not None and lower:
            looked_up = graph("Mul", graph.cast(looked_up, np.int32), np.array(BYTE_VALUES, np.int32))
        for depth, level in enumerate(lower, TOP_LEVELS):
            dtype = np.uint8 if depth < _BYTE_LEVELS else np.int32
            if words is None:
                row = graph("GatherElements", np.searchsorted(chosen, level).astype(np.int32), index, axis=1)
                goes_right = graph("GatherElements", decided, row, axis=0)
            else:
                word = graph("GatherElements", words[level], index, axis=1)
                row = graph.cast(graph.cast(word, np.uint8), np.int32)  # its low byte
                goes_right = graph("Greater", graph("GatherElements", looked_up, row, axis=0), word)
            if words is not None or dtype != np.uint8:
                goes_right = graph.cast(goes_right, dtype)
            node = node if dtype == np.uint8 else index
            node = graph("Add", graph("Add", node, node), goes_right)
            index = graph.cast(node, np.int32) if dtype == np.uint8 else node
        return index

    def _add_tree(self, row: int, table: TreeTable) -> Floats:
        """Gives the values of the last level. A leaf above it sends every row to the left."""
        conditions, nodes = np.array(self.conditions.of_trees[row]), np.array([0])
        children = np.stack([table.tree.left, table.tree.right], axis=1)
        for level in self._levels:
            splits = np.maximum(nodes, 0)
            level[row] = np.where(nodes >= 0, conditions[splits], NEVER)
            nodes = np.where(nodes[:, None] >= 0, children[splits], nodes[:, None]).ravel()
        return table.values.take(~nodes, axis=0)


def _top_node(graph: Graph, decided: Value, levels: Sequence[NDArray[np.intp]], node: int) -> Value:
    """Which of this node's descendants a row reaches just under these levels, as bytes [trees, N]."""
    goes_right = graph("Gather", decided, int64(levels[0][:, node]))
    if len(levels) == 1:
        return goes_right
    left, right = (_top_node(graph, decided, levels[1:], 2 * node + side) for side in (0, 1))
    under_left = np.array(2 ** (len(levels) - 1), np.uint8)
    return graph("Add", left, graph("Mul", goes_right, graph("Add", graph("Sub", right, left), under_left)))


def batches_of(trees: Sequence[TreeTable]) -> Iterator[list[TreeTable]]:
    """Groups trees of about the same depth."""
    for band in bands([table.tree.depth for table in trees], _IDLE_LEVELS_FOR_A_BAND):
        most_trees = ceil(len(band) / ceil(len(band) / _BATCH_TREES))
        batch: list[TreeTable] = []
        splits: set[Split] = set()
        for member in band:
            if len(batch) == most_trees or len(splits) > _BATCH_CONDITIONS:
                yield batch
                batch, splits = [], set()
            batch.append(trees[member])
            splits.update(splits_of(trees[member].tree))
        yield batch
