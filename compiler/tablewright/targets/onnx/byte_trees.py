"""Finds the leaves of many trees by arithmetic on bytes, which ONNX Runtime does sixteen rows at a time.

With leaves numbered from left to right, a node's leaf is `left + goes_right * (right - left)` of its children's.
That is worked out for all nodes of a depth at once, deepest first. `Where` is a hundred times slower, and `Max` has
no kernel for bytes before ONNX Runtime 1.24.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.onnx.graph import Graph, Value, column
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import Channel, TreeTable
from tablewright_runtime.trees import Edges, Tree, mask_of

BYTE_VALUES = 256
_CHAINS_BEFORE_BITS = 4
_PACKED_NUMBERS = 2_000_000  # the most that packing may grow the trees by
_NEVER = 0  # the condition that no row meets

ByBin = tuple[int, NDArray[Any]]  # a column, and a number for each of its bins
_Reader = Callable[[Sequence[int]], Value]  # from nodes of one depth to their leaves, as [nodes, N]


class Pack(NamedTuple):
    """Trees whose leaves together make one byte, and so one look-up."""

    members: list[int]
    channels: tuple[Channel, ...]
    values: Floats


@dataclass
class _Level:
    """The nodes of one depth: forks, then twigs. A twig is a split between two leaves, or a lone leaf."""

    forks: list[tuple[int, int, int]] = field(default_factory=list)  # condition, left, right
    twigs: list[tuple[int, int]] = field(default_factory=list)  # condition, its first leaf

    def rows(self, nodes: Sequence[int]) -> list[int]:
        """A node is a fork's number, or `~twig`."""
        return [node if node >= 0 else len(self.forks) + ~node for node in nodes]

    @property
    def height(self) -> int:
        return len(self.forks) + len(self.twigs)


class ByteTrees:
    """Trees of at most `BYTE_VALUES` leaves each."""

    def __init__(self, features: Sequence[Feature], trees: Sequence[TreeTable]) -> None:
        self._levels = [_Level() for _ in range(max(table.tree.depth for table in trees))]
        self._conditions: dict[tuple[int, Edges], int] = {}
        self._roots: list[int] = []
        self._sizes = [table.cells for table in trees]
        leaves = [table.values[self._add_tree(table.tree)] for table in trees]
        self.packs = [
            Pack(members, trees[members[0]].channels, reduce(outer_sum, (leaves[member] for member in members)))
            for members in packs_of(trees)
        ]
        self.byte_tables: list[ByBin] = []
        # A condition holds when `byte * multiplier`, wrapped to a byte, is above a bound.
        self._tests = np.tile([0, 1, BYTE_VALUES - 1], (len(self._conditions) + 1, 1))
        self._plan_bytes(features)

    def cells(self, graph: Graph, look_up: Callable[[Sequence[ByBin]], Value]) -> Value:
        """The cell of each pack, as int32 [packs, N]."""
        tables, multipliers, bounds = self._tests.T
        tested = graph.rows(look_up(self.byte_tables), len(self.byte_tables), tables)
        if multipliers.max() > 1:
            tested = graph("Mul", tested, column(multipliers, np.uint8))
        conditions = graph.cast(graph("Greater", tested, column(bounds, np.uint8)), np.uint8)

        def conditions_of(nodes: Sequence[tuple[int, ...]]) -> Value:
            return graph.rows(conditions, len(tables), [node[0] for node in nodes])

        def twig_leaves(twigs: Sequence[tuple[int, int]]) -> Value:
            graph.note_width(len(twigs))
            return graph("Add", conditions_of(twigs), column([first for _, first in twigs], np.uint8))

        def reader(level: _Level, below: _Reader | None) -> _Reader:
            if below is None or not level.forks:
                return lambda nodes: twig_leaves([level.twigs[~node] for node in nodes])
            left, right = (below([fork[side] for fork in level.forks]) for side in (1, 2))
            forks = graph("Add", left, graph("Mul", conditions_of(level.forks), graph("Sub", right, left)))
            leaves = graph.concat([forks, twig_leaves(level.twigs)] if level.twigs else [forks])
            graph.note_width(level.height)
            return lambda nodes: graph.rows(leaves, level.height, level.rows(nodes))

        graph.note_width(len(tables))
        leaves_of = reader(self._levels[-1], None)
        for level in reversed(self._levels[:-1]):
            leaves_of = reader(level, leaves_of)
        return graph.cast(self._combine(graph, leaves_of), np.int32)

    def _combine(self, graph: Graph, leaves_of: _Reader) -> Value:
        """Each pack's leaves as the digits of one number."""
        terms = []
        for digit in range(max(len(pack.members) for pack in self.packs)):
            members = [pack.members[min(digit, len(pack.members) - 1)] for pack in self.packs]
            digits = leaves_of([self._roots[member] for member in members])
            places = [
                prod(self._sizes[member] for member in pack.members[digit + 1 :]) if digit < len(pack.members) else 0
                for pack in self.packs
            ]
            terms.append(digits if set(places) == {1} else graph("Mul", digits, column(places, np.uint8)))
        return graph.add(terms)

    def _add_tree(self, tree: Tree) -> list[int]:
        """Gives its leaves from left to right."""
        columns, left, right = tree.column.tolist(), tree.left.tolist(), tree.right.tolist()
        order: list[int] = []

        def add(node: int, depth: int) -> int:
            level, condition, children = self._levels[depth], _NEVER, [node]
            if node >= 0:
                key = (columns[node], tree.right_set(node))
                condition = self._conditions.setdefault(key, len(self._conditions) + 1)
                children = [left[node], right[node]]
            if max(children) < 0:
                level.twigs.append((condition, len(order)))
                order.extend(~child for child in children)
                return ~(len(level.twigs) - 1)
            level.forks.append((condition, add(left[node], depth + 1), add(right[node], depth + 1)))
            return len(level.forks) - 1

        self._roots.append(add(0, 0))
        return order

    def _plan_bytes(self, features: Sequence[Feature]) -> None:
        """Sets that differ only in their last edge are nested, so one rank decides them all. Others get a bit each."""
        chains: dict[int, dict[Edges, list[Edges]]] = {}
        for position, edges in self._conditions:
            chains.setdefault(position, {}).setdefault(edges[:-1] if edges else (-1,), []).append(edges)
        for position, position_chains in chains.items():
            n_bins, loose = features[position].n_bins, []
            for chain in position_chains.values():
                if len(position_chains) > _CHAINS_BEFORE_BITS and len(chain) < 8:
                    loose += chain
                    continue
                chain.sort(reverse=len(chain[0]) % 2 == 0)  # the largest set first
                for start in range(0, len(chain), BYTE_VALUES - 1):
                    sets = chain[start : start + BYTE_VALUES - 1]
                    self._add_byte(position, n_bins, [(edges, 1, 1, rank) for rank, edges in enumerate(sets)])
            for start in range(0, len(loose), 8):
                sets = loose[start : start + 8]
                self._add_byte(position, n_bins, [(edges, 128 >> k, 1 << k, 127) for k, edges in enumerate(sets)])

    def _add_byte(self, position: int, n_bins: int, sets: Sequence[tuple[Edges, int, int, int]]) -> None:
        """Each set comes with what it adds to the byte, and the multiplier and bound that read it back."""
        for edges, _, multiplier, bound in sets:
            self._tests[self._conditions[position, edges]] = len(self.byte_tables), multiplier, bound
        table = reduce(np.add, (mask_of(edges, n_bins) * np.uint8(weight) for edges, weight, *_ in sets))
        self.byte_tables.append((position, table))


def packs_of(trees: Sequence[TreeTable]) -> list[list[int]]:
    """Groups trees of the same channels whose leaves together make one byte."""
    by_channels: dict[tuple[Channel, ...], deque[int]] = {}
    for number in sorted(range(len(trees)), key=lambda number: trees[number].cells):
        by_channels.setdefault(trees[number].channels, deque()).append(number)
    packs = []
    for channels, waiting in by_channels.items():
        most_cells = min(BYTE_VALUES, _PACKED_NUMBERS // (len(channels) * len(trees)))
        while waiting:
            members = [waiting.pop()]
            while waiting and prod(trees[number].cells for number in (*members, waiting[0])) <= most_cells:
                members.append(waiting.popleft())
            packs.append(members)
    return packs


def outer_sum(first: Floats, second: Floats) -> Floats:
    return (first[:, None] + second).reshape(-1, first.shape[1])
