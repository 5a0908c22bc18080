"""Symmetric trees in bulk: how they are stored and scored, and how they become an Ensemble's members."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tablewright.ensemble import Member
from tablewright.train.binning import Bins
from tablewright.train.histograms import Bytes
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel
from tablewright_runtime.tables import Channel, TreeTable
from tablewright_runtime.trees import Tree, edges_of

_BLOCK_ROWS = 8192


class Trees(NamedTuple):
    """Tree t adds to output t % K."""

    columns: Ints  # [T, depth], with -1 for the levels that a tree lacks
    thresholds: Ints  # [T, depth]: bins from here on go right; -1 where the split is not of that form
    sides: Bytes  # [T, depth, bins]: 1 for the bins that go right
    gains: Floats  # [T, depth]
    values: Floats  # [T, leaves]
    covers: Floats  # [T, leaves]

    @classmethod
    def blank(cls, n_trees: int, depth: int, n_bins: int) -> Self:
        levels, leaves = (n_trees, depth), (n_trees, 2**depth)
        columns, sides = np.full(levels, -1, np.int32), np.zeros((*levels, n_bins), np.uint8)
        return cls(columns, columns.copy(), sides, np.zeros(levels), np.zeros(leaves), np.zeros(leaves))

    def packed(self) -> Self:
        """With eight sides to a byte, for keeping."""
        return self._replace(sides=np.packbits(self.sides, axis=2))

    def unpacked(self) -> Self:
        return self._replace(sides=np.unpackbits(self.sides, axis=2))


@dataclass(frozen=True, eq=False)
class Forest:
    """The mean of several boosting runs."""

    intercept: Floats
    bags: list[list[Trees]]  # each run's trees, packed, in batches of whole rounds

    def scores(self, bins: Bins) -> Floats:
        """[K, N]"""
        totals = np.zeros((len(self.intercept), bins.shape[1]))
        for batch in (batch for bag in self.bags for batch in bag):
            add_trees(batch.unpacked(), bins, totals)
        return totals / len(self.bags) + self.intercept[:, None]

    def members(self, stand_ins: Sequence[Ints]) -> tuple[Member, ...]:
        """The first run's trees. Each bin goes the way of `stand_ins[feature][bin]`."""
        return tuple(
            _member(batch, tree, tree % len(self.intercept), stand_ins)
            for batch in map(Trees.unpacked, self.bags[0])
            for tree in range(len(batch.columns))
        )


def _member(trees: Trees, tree: int, output: int, stand_ins: Sequence[Ints]) -> Member:
    columns = [column for column in trees.columns[tree].tolist() if column >= 0]
    levels, left, right, below = _full_tree(len(columns))
    sets = [edges_of(trees.sides[tree, level, stand_ins[column]] > 0) for level, column in enumerate(columns)]
    shape = Tree.of([columns[level] for level in levels], left, right, [sets[level] for level in levels])
    leaf_covers = trees.covers[tree, : shape.n_leaves]
    covers = below @ leaf_covers
    gains = trees.gains[tree, levels] * covers / leaf_covers.sum()  # a level's gain, shared among its nodes
    return Member(
        TreeTable(shape, (Channel(output),), trees.values[tree, : shape.n_leaves, None].copy()), gains, covers
    )


@cache
def _full_tree(depth: int) -> tuple[list[int], list[int], list[int], Floats]:
    """For each split: its level, its children, and which leaves are below it."""
    nodes = [(level, path) for level in range(depth) for path in range(1 << level)]

    def child(level: int, path: int) -> int:
        return (1 << level) - 1 + path if level < depth else ~path

    left = [child(level + 1, path) for level, path in nodes]
    right = [child(level + 1, path + (1 << level)) for level, path in nodes]
    below = np.array([np.arange(1 << depth) % (1 << level) == path for level, path in nodes], np.float64)
    return [level for level, _ in nodes], left, right, below.reshape(len(nodes), 1 << depth)


@kernel
def add_trees(trees: Trees, bins: Bins, scores: Floats) -> None:
    """Two shallow trees of one output share a byte, and so one look-up."""
    (n_trees, depth), n_outputs = trees.columns.shape, len(scores)
    together = 2 if depth <= 3 and bins.shape[1] > 256 else 1
    values = np.empty(1 << together * depth)
    for start in range(0, bins.shape[1], _BLOCK_ROWS):
        leaves = np.empty(min(_BLOCK_ROWS, bins.shape[1] - start), np.uint8)
        for first in range(n_trees):
            if first // n_outputs % together:
                continue
            for row in range(len(leaves)):
                leaves[row] = 0
            for leaf in range(len(values)):
                values[leaf] = 0.0
            for tree in range(first, min(first + together * n_outputs, n_trees), n_outputs):
                shift = depth * (tree > first)
                for leaf in range(len(values)):
                    values[leaf] += trees.values[tree, leaf >> shift & (1 << depth) - 1]
                for level in range(depth):
                    column, threshold = trees.columns[tree, level], trees.thresholds[tree, level]
                    if column >= 0:
                        route(bins[column, start:], threshold, trees.sides[tree, level], shift + level, leaves)
            add_leaves(values, leaves, scores[first % n_outputs, start:])


@kernel
def add_main_effects(trees: Trees, starts: Ints, effects: Floats) -> None:
    """Adds to `effects[output, slot]` how far each tree's mean in that bin is from its mean over all rows."""
    n_trees, depth = trees.columns.shape
    totals, weights = np.empty(1 << depth), np.empty(1 << depth)
    for tree in range(n_trees):
        columns, values, covers = trees.columns[tree], trees.values[tree], trees.covers[tree]
        total = weight = 0.0
        for leaf in range(len(values)):
            total, weight = total + covers[leaf] * values[leaf], weight + covers[leaf]
        for first in range(depth):
            column, own_levels = columns[first], 0
            for level in range(depth):
                own_levels |= int(columns[level] == column) << level
            if column < 0 or own_levels & (1 << first) - 1:
                continue
            for leaf in range(len(values)):
                totals[leaf], weights[leaf] = 0.0, 1e-300
            for leaf in range(len(values)):
                totals[leaf & own_levels] += covers[leaf] * (values[leaf] - total / weight)
                weights[leaf & own_levels] += covers[leaf]
            for own_bin in range(starts[column + 1] - starts[column]):
                leaf = 0
                for level in range(depth):
                    leaf |= int(trees.sides[tree, level, own_bin]) << level & own_levels
                effects[tree % len(effects), starts[column] + own_bin] += totals[leaf] / weights[leaf]


@kernel
def route(bins: NDArray[np.uint16], threshold: int, sides: Bytes, level: int, leaves: Bytes) -> None:
    bit, lowest = np.uint8(1 << level), np.uint16(threshold)
    if threshold >= 0:
        for row in range(len(leaves)):
            leaves[row] |= bit if bins[row] >= lowest else np.uint8(0)
    else:
        for row in range(len(leaves)):
            leaves[row] |= sides[bins[row]] * bit


@kernel
def add_leaves(values: Floats, leaves: Bytes, scores: Floats) -> None:
    for row in range(len(leaves)):
        scores[row] += values[leaves[row]]
