"""Tables' cell numbers as a Boolean circuit over *planes*, each of which holds one bit for every row of a block.

There is one kind of gate, `select(test, off, on)`, and one machine word of it serves 64 rows.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tablewright_runtime.arrays import Ints
from tablewright_runtime.layout.lookups import Lookups
from tablewright_runtime.trees import Edges, Tree

ZERO, ONE = 0, 1  # the constant planes
Gate = tuple[int, int, int]  # test, off, on


class Circuit:
    """Signals below `n_inputs` are planes: the constants, then for each feature in use "is missing" and
    "bin >= t" for t = 1, 2, .... The other signals are the outputs of `gates`.
    """

    def __init__(self, lookups: Lookups) -> None:
        sizes = [lookups.features[column].n_bins for column in lookups.columns]
        self.first_plane = dict(zip(lookups.columns, np.cumsum([2, *sizes]).tolist(), strict=False))
        self.n_inputs = 2 + sum(sizes)
        self.gates: list[Gate] = []
        self._signals: dict[Gate, int] = {}
        self._tests: dict[tuple[int, Edges], int] = {}
        # Where most splits send missing to the right, the planes count it as the top bin. That saves a gate each.
        votes: Counter[int] = Counter()
        for tree in (table.tree for table in lookups.trees):
            sets_missing = np.append(tree.edges, 1)[tree.edge_start[:-1]] == 0
            votes.update(tree.column[sets_missing].tolist())
            votes.subtract(tree.column[~sets_missing].tolist())
        self.missing_on_top = {column for column in lookups.columns if votes[column] >= 0}

    def select(self, test: int, off: int, on: int) -> int:
        if off == on or test == ZERO:
            return off
        if test == ONE:
            return on
        if (off, on) == (ZERO, ONE):
            return test
        gate = (test, off, on)
        if gate not in self._signals:
            self._signals[gate] = self.n_inputs + len(self.gates)
            self.gates.append(gate)
        return self._signals[gate]

    def member(self, column: int, edges: Edges) -> int:
        """Whether the feature's bin is in the set."""
        if (column, edges) not in self._tests:
            first = self.first_plane[column]
            lowest = sum(edge <= 1 for edge in edges[:2]) % 2
            planes = [first + edge for edge in edges if edge > 1]
            # One gate takes a pair of edges: from a falling one on, the answer is the plane of the next rising one.
            signal, *pairs = [ONE] * lowest + planes + [ZERO]
            for falling, rising in zip(pairs[::2], pairs[1::2], strict=False):
                signal = self.select(falling, signal, rising)
            wanted = int(edges[:1] == (0,))
            if wanted != (len(edges) % 2 if column in self.missing_on_top else lowest):
                signal = self.select(first, signal, wanted)
            self._tests[column, edges] = signal
        return self._tests[column, edges]

    def code_bits(self, codes: Sequence[tuple[int, Ints]]) -> list[int]:
        """The bits of a packed grid's cell number, lowest first."""
        bits: dict[int, int] = {}
        for column, bin_codes in codes:
            changes = bin_codes ^ np.concatenate([[0], bin_codes[:-1]])
            edges = np.flatnonzero(changes)
            flips = list(zip(edges.tolist(), changes[edges].tolist(), strict=True))
            used = int(np.bitwise_or.reduce(bin_codes))
            for bit in range(used.bit_length()):
                if used >> bit & 1:
                    bits[bit] = self.member(column, tuple(edge for edge, flip in flips if flip >> bit & 1))
        return [bits[bit] for bit in range(len(bits))]

    def leaf_bits(self, tree: Tree) -> tuple[list[int], list[int]]:
        """The bits of a number that tells the leaves apart, lowest first, and each leaf's number."""
        numbers = _leaf_numbers(tree)
        width = max(numbers).bit_length()
        column, left, right = tree.column.tolist(), tree.left.tolist(), tree.right.tolist()
        edges, starts = tree.edges.tolist(), tree.edge_start.tolist()
        below = {~leaf: [number >> bit & 1 for bit in range(width)] for leaf, number in enumerate(numbers)}
        for split in reversed(range(tree.n_splits)):
            test = self.member(column[split], tuple(edges[starts[split] : starts[split + 1]]))
            sides = zip(below.pop(left[split]), below.pop(right[split]), strict=True)
            below[split] = [off if off == on else self.select(test, off, on) for off, on in sides]
        return below[tree.root], numbers

    def schedule(self, outputs: Sequence[int]) -> tuple[list[Gate], list[int]]:
        """The gates behind these signals, and the planes where the signals end up.

        Gate i writes plane `n_inputs + i`. Gates go by depth, so that neighbours do not wait for each other.
        """
        needed, frontier = set(), list(outputs)
        while frontier:
            if (signal := frontier.pop()) >= self.n_inputs and signal not in needed:
                needed.add(signal)
                frontier += self.gates[signal - self.n_inputs]
        depth: dict[int, int] = {}
        for signal in sorted(needed):
            test, off, on = self.gates[signal - self.n_inputs]
            depth[signal] = 1 + max(depth.get(test, 0), depth.get(off, 0), depth.get(on, 0))
        plane = {signal: self.n_inputs + n for n, signal in enumerate(sorted(depth, key=depth.__getitem__))}
        gates = [self.gates[signal - self.n_inputs] for signal in plane]
        placed = [(plane.get(test, test), plane.get(off, off), plane.get(on, on)) for test, off, on in gates]
        return placed, [plane.get(signal, signal) for signal in outputs]


def _leaf_numbers(tree: Tree) -> list[int]:
    """The turns of the path where that takes no more room, since it needs half the gates; else the leaf's rank."""
    rank_bits = tree.n_splits.bit_length()
    by_path = tree.depth <= (8 if rank_bits > 4 else rank_bits)
    left, right = tree.left.tolist(), tree.right.tolist()
    numbers, rank = [0] * tree.n_leaves, 0
    stack = [(tree.root, 0, 1 << tree.depth)]
    while stack:
        node, turns, span = stack.pop()
        if node < 0:
            numbers[~node], rank = turns if by_path else rank, rank + 1
        else:
            stack += [(right[node], turns + span // 2, span // 2), (left[node], turns, span // 2)]
    return numbers
