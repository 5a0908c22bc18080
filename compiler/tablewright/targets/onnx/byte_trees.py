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
from typing import NamedTuple

import numpy as np

from tablewright.targets.onnx.conditions import BYTE_VALUES, NEVER, Conditions, LookUp
from tablewright.targets.onnx.graph import Graph, Value, column
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import Channel, TreeTable
from tablewright_runtime.trees import Tree

_PACKED_NUMBERS = 2_000_000  # the most that packing may grow the trees by

_Reader = Callable[[Sequence[int]], Value]  # from nodes of one depth to their leaves, as [nodes, N]


class Pack(NamedTuple):
    """Trees whose leaves together make one number, and so one look-up."""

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
        self.conditions = Conditions(features, (table.tree for table in trees))
        self._roots: list[int] = []
        self._sizes = [table.cells for table in trees]
        leaves = [
            table.values[self._add_tree(table.tree, conditions)]
            for table, conditions in zip(trees, self.conditions.of_trees, strict=True)
        ]
        self.packs = [
            Pack(members, trees[members[0]].channels, reduce(outer_sum, (leaves[member] for member in members)))
            for members in packs_of(trees)
        ]

    def cells(self, graph: Graph, look_up: LookUp) -> Value:
        """The cell of each pack, as int32 [packs, N]."""
        decided = self.conditions.decide(graph, look_up(self.conditions.byte_tables))

        def conditions_of(nodes: Sequence[tuple[int, ...]]) -> Value:
            return graph.rows(decided, self.conditions.count, [node[0] for node in nodes])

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

    def _add_tree(self, tree: Tree, conditions: Sequence[int]) -> list[int]:
        """Gives its leaves from left to right."""
        left, right = tree.left.tolist(), tree.right.tolist()
        order: list[int] = []

        def add(node: int, depth: int) -> int:
            level, condition, children = self._levels[depth], NEVER, [node]
            if node >= 0:
                condition, children = conditions[node], [left[node], right[node]]
            if max(children) < 0:
                level.twigs.append((condition, len(order)))
                order.extend(~child for child in children)
                return ~(len(level.twigs) - 1)
            level.forks.append((condition, add(left[node], depth + 1), add(right[node], depth + 1)))
            return len(level.forks) - 1

        self._roots.append(add(0, 0))
        return order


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
