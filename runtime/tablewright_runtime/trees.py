"""Decision trees over bins.

A split sends a *set* of bins to the right. The set is held as its *edges*, the increasing bin numbers at
which the side changes, starting from the left. So `(5,)` is "bin 5 and up", and `(0, 1, 5)` adds missing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import Self, TypeAlias

import numpy as np

from tablewright_runtime.arrays import Ints, Mask
from tablewright_runtime.features import Feature
from tablewright_runtime.jit import kernel

Edges: TypeAlias = tuple[int, ...]
Box: TypeAlias = dict[int, Mask]  # for each feature on a path, the bins that follow the path


def edges_of(mask: Mask) -> Edges:
    return tuple(np.flatnonzero(np.diff(mask, prepend=False)).tolist())


def mask_of(edges: Sequence[int] | Ints, n_bins: int) -> Mask:
    changes = np.zeros(n_bins, np.bool_)
    changes[np.asarray(edges, np.intp)] = True
    return np.logical_xor.accumulate(changes)


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with an entry per split. Split 0 is the root, and a tree with no splits is one leaf.

    A child is a later split, or `~leaf` when negative. Leaves are numbered from 0, in any order.
    """

    column: Ints  # position of the feature that is tested
    left: Ints
    right: Ints
    edge_start: Ints  # split s owns edges[edge_start[s] : edge_start[s + 1]]
    edges: Ints

    @classmethod
    def of(cls, column: Sequence[int], left: Sequence[int], right: Sequence[int], sets: Sequence[Edges]) -> Self:
        starts = [0, *accumulate(map(len, sets))]
        return cls(*(np.array(part, np.int32) for part in (column, left, right, starts, [*chain(*sets)])))

    @property
    def n_splits(self) -> int:
        return len(self.column)

    @property
    def n_leaves(self) -> int:
        return self.n_splits + 1

    @property
    def root(self) -> int:
        return 0 if self.n_splits else ~0

    @cached_property
    def columns(self) -> tuple[int, ...]:
        return tuple(sorted(set(self.column.tolist())))

    @property
    def depth(self) -> int:
        return self._extent[0]

    @property
    def order(self) -> int:
        """The most distinct features on a path."""
        return self._extent[1]

    @cached_property
    def _extent(self) -> tuple[int, int]:
        return _depth_and_order(self.column, self.left, self.right)

    def right_set(self, split: int) -> Edges:
        return tuple(self.edges[self.edge_start[split] : self.edge_start[split + 1]].tolist())

    def locate(self, bins: Ints) -> Ints:
        """The leaf of each row, given bins [F, N]."""
        return _locate(self.column, self.left, self.right, self.edge_start, self.edges, bins)

    def paths(self) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Each leaf, from left to right, with the splits above it, root first."""
        left, right = self.left.tolist(), self.right.tolist()
        stack: list[tuple[int, tuple[int, ...]]] = [(self.root, ())]
        while stack:
            node, above = stack.pop()
            if node < 0:
                yield ~node, above
            else:
                stack += [(right[node], (*above, node)), (left[node], (*above, node))]

    def boxes(self, features: Sequence[Feature]) -> Iterator[tuple[int, Box]]:
        """Each leaf with the bins that reach it."""
        stack: list[tuple[int, Box]] = [(self.root, {})]
        while stack:
            node, box = stack.pop()
            if node < 0:
                yield ~node, box
                continue
            column = int(self.column[node])
            goes_right = mask_of(self.right_set(node), features[column].n_bins)
            for child, side in ((self.right[node], goes_right), (self.left[node], ~goes_right)):
                stack.append((int(child), box | {column: side & box.get(column, True)}))


@kernel
def _depth_and_order(column: Ints, left: Ints, right: Ints) -> tuple[int, int]:
    parent = np.full(len(column), -1, np.int32)
    depth, order = np.ones(len(column), np.int32), np.ones(len(column), np.int32)
    deepest = widest = 0
    for split in range(len(column)):
        if parent[split] >= 0:
            earlier = parent[split]
            while earlier >= 0 and column[earlier] != column[split]:
                earlier = parent[earlier]
            depth[split] = depth[parent[split]] + 1
            order[split] = order[parent[split]] + (earlier < 0)
        deepest, widest = max(deepest, depth[split]), max(widest, order[split])
        for child in (left[split], right[split]):
            if child >= 0:
                parent[child] = split
    return deepest, widest


@kernel
def _locate(column: Ints, left: Ints, right: Ints, edge_start: Ints, edges: Ints, bins: Ints) -> Ints:
    leaves = np.zeros(bins.shape[1], np.int32)
    if len(column) == 0:
        return leaves
    for row in range(len(leaves)):
        node = 0
        while node >= 0:
            value = bins[column[node], row]
            passed = 0
            for edge in range(edge_start[node], edge_start[node + 1]):
                passed += value >= edges[edge]
            node = right[node] if passed & 1 else left[node]
        leaves[row] = ~node
    return leaves
