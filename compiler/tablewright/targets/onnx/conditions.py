"""The distinct splits of many trees, each decided once for a block of rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.onnx.graph import Graph, Value, column
from tablewright_runtime.arrays import Ints
from tablewright_runtime.features import Feature
from tablewright_runtime.trees import Edges, Tree, mask_of

BYTE_VALUES = 256
NEVER = 0  # the condition that no row meets
_CHAINS_BEFORE_BITS = 4

Split = tuple[int, Edges]  # a column, and the bins that go right
ByBin = tuple[int, NDArray[Any]]  # a column, and a number for each of its bins
LookUp = Callable[[Sequence[ByBin]], Value]  # each row's number from each table, as [tables, N]


def splits_of(tree: Tree) -> list[Split]:
    edges, starts = tree.edges.tolist(), tree.edge_start.tolist()
    return [(position, tuple(edges[starts[s] : starts[s + 1]])) for s, position in enumerate(tree.column.tolist())]


class Conditions:
    """A condition holds when a looked-up byte times a multiplier, wrapped to a byte, is above a bound."""

    def __init__(self, features: Sequence[Feature], trees: Iterable[Tree]) -> None:
        self._numbers: dict[Split, int] = {}
        self.of_trees = [  # the condition of each split of each tree
            [self._numbers.setdefault(split, len(self._numbers) + 1) for split in splits_of(tree)] for tree in trees
        ]
        self.count = len(self._numbers) + 1
        self.byte_tables: list[ByBin] = []
        self._tests = np.tile([0, 1, BYTE_VALUES - 1], (self.count, 1))
        self._plan_bytes(features)

    def as_words(self) -> Ints | None:
        """Each condition as `256 * bound + byte table`, which 256 times the byte is above when the condition holds.

        None if some need a multiplier, or the tables are too many to number in a byte.
        """
        tables, multipliers, bounds = self._tests.T
        fit = multipliers.max() == 1 and len(self.byte_tables) <= BYTE_VALUES
        return (BYTE_VALUES * bounds + tables).astype(np.int32) if fit else None

    def decide(self, graph: Graph, looked_up: Value, chosen: Ints | slice = slice(None)) -> Value:
        """Bytes [chosen, N], which are 1 where a row goes right. `looked_up` has a row for each of `byte_tables`."""
        tables, multipliers, bounds = self._tests[chosen].T
        tested = graph.rows(looked_up, len(self.byte_tables), tables)
        if multipliers.max() > 1:
            tested = graph("Mul", tested, column(multipliers, np.uint8))
        graph.note_width(len(tables))
        return graph.cast(graph("Greater", tested, column(bounds, np.uint8)), np.uint8)

    def _plan_bytes(self, features: Sequence[Feature]) -> None:
        """Sets that differ only in their last edge are nested, so one rank decides them all. Others get a bit each."""
        chains: dict[int, dict[Edges, list[Edges]]] = {}
        for position, edges in self._numbers:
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
            self._tests[self._numbers[position, edges]] = len(self.byte_tables), multiplier, bound
        table = reduce(np.add, (mask_of(edges, n_bins) * np.uint8(weight) for edges, weight, *_ in sets))
        self.byte_tables.append((position, table))
