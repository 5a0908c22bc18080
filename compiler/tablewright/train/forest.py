"""Symmetric trees in bulk: how they are stored and scored, and how they become an Ensemble's members."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from tablewright.algebra.ensemble import Member
from tablewright.data.binning import Bins
from tablewright.train.histograms import Bytes
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import bare_part, kernel
from tablewright_runtime.tables import Channel, TreeTable
from tablewright_runtime.trees import Tree, edges_of

FEW_BINS, MANY_BINS = -1, -2  # in place of a threshold, for up to 32 bins and for more
WITH_MISSING = 1 << 16  # added to a threshold, where bin 0 goes right too
_BLOCK_ROWS = 4096


class Trees(NamedTuple):
    """Tree t adds to output t % K."""

    columns: Ints  # [T, depth], with -1 for the levels that a tree lacks
    thresholds: Ints  # [T, depth]: bins from here on go right; negative where the split is not of that form
    sides: Bytes  # [T, depth, bins]: 1 for the bins that go right
    gains: Floats  # [T, depth]
    values: Floats  # [T, leaves]
    covers: Floats  # [T, leaves]

    @classmethod
    def blank(cls, n_trees: int, depth: int, n_bins: int) -> Self:
        levels, leaves = (n_trees, depth), (n_trees, 2**depth)
        columns, sides = np.full(levels, -1, np.int32), np.zeros((*levels, n_bins), np.uint8)
        return cls(columns, columns.copy(), sides, np.zeros(levels), np.zeros(leaves), np.zeros(leaves))

    def of_output(self, output: int, n_outputs: int) -> Self:
        """A copy."""
        return type(self)(*(cast(Any, part)[output::n_outputs].copy() for part in self))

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

    def members(self, stand_ins: Sequence[Ints]) -> Sequence[Member]:
        """The first run's trees. Each bin goes the way of `stand_ins[feature][bin]`."""
        return _Members(self.bags[0], len(self.intercept), stand_ins)


@dataclass(eq=False)
class _Members(Sequence[Member]):
    """Made when first read: most fits never are, and it would add a tenth to their time."""

    batches: list[Trees]
    n_outputs: int
    stand_ins: Sequence[Ints]

    def __len__(self) -> int:
        return sum(len(batch.columns) for batch in self.batches)

    def __getitem__(self, index: Any) -> Any:
        return self._made[index]

    @cached_property
    def _made(self) -> tuple[Member, ...]:
        return tuple(
            _member(batch, tree, tree % self.n_outputs, self.stand_ins)
            for batch in map(Trees.unpacked, self.batches)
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
    """Four trees of one output share a pass over the scores."""
    (n_trees, depth), n_outputs = trees.columns.shape, len(scores)
    leaves, values = np.empty((4, _BLOCK_ROWS), np.uint8), np.empty((4, 1 << depth))
    for start in range(0, bins.shape[1], _BLOCK_ROWS):
        n_rows = min(_BLOCK_ROWS, bins.shape[1] - start)
        for first in range(n_trees):
            if first // n_outputs % 4:
                continue
            for lane in range(4):
                tree, lane_leaves = first + lane * n_outputs, leaves[lane, :n_rows]
                for row in range(n_rows):
                    lane_leaves[row] = 0
                for leaf in range(1 << depth):
                    values[lane, leaf] = trees.values[tree, leaf] if tree < n_trees else 0.0
                for level in range(depth if tree < n_trees else 0):
                    column, threshold = trees.columns[tree, level], trees.thresholds[tree, level]
                    if column >= 0:
                        route(bins[column, start:], threshold, trees.sides[tree, level], level, lane_leaves)
            totals = scores[first % n_outputs, start:]
            for row in range(n_rows):
                pair = values[0, leaves[0, row]] + values[1, leaves[1, row]]
                totals[row] += pair + (values[2, leaves[2, row]] + values[3, leaves[3, row]])


@bare_part
def route(bins: NDArray[np.uint16], threshold: int, sides: Bytes, level: int, leaves: Bytes) -> None:
    """Sets bit `level` for the rows that go right. Only the last of the three ways cannot be vectorised."""
    bit, turn = np.uint8(1 << level), np.uint16(threshold >= WITH_MISSING)
    lowest = np.uint16(threshold - turn)
    if threshold >= 0:
        for row in range(len(leaves)):
            leaves[row] |= bit if np.uint16(bins[row] - turn) >= lowest else np.uint8(0)
    elif threshold == FEW_BINS:
        word = np.uint32(0)
        for bin_number in range(min(len(sides), 32)):
            word = np.uint32(word | np.uint32(sides[bin_number]) << bin_number)
        for row in range(len(leaves)):
            leaves[row] |= bit if np.uint32(np.uint32(1) << np.uint32(bins[row] & 31)) & word else np.uint8(0)
    else:
        for row in range(len(leaves)):
            leaves[row] |= sides[bins[row]] * bit


@bare_part
def add_leaves(values: Floats, leaves: Bytes, scores: Floats) -> None:
    for row in range(len(leaves)):
        scores[row] += values[leaves[row]]
