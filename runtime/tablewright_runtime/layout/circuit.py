"""Tables' cell numbers as a Boolean circuit over *planes*, each of which holds one bit for every row of a block.

There is one kind of gate, `select(test, off, on)`, and one machine word of it serves 64 rows.
"""

from collections.abc import Sequence

import numpy as np

from tablewright_runtime.arrays import Ints
from tablewright_runtime.layout.lookups import Lookups
from tablewright_runtime.trees import Edges, Tree

ZERO, ONE = 0, 1  # the constant planes
Gate = tuple[int, int, int]  # test, off, on


def digits_of(n_bins: int) -> int:
    """The bytes that a bin's number takes."""
    return ((n_bins - 1).bit_length() + 7) // 8


class Circuit:
    """Signals below `n_inputs` are planes: the constants, then for each feature in use the bits of its bin's number,
    lowest first and in whole bytes. The other signals are the outputs of `gates`.
    """

    def __init__(self, lookups: Lookups) -> None:
        self.bits: dict[int, range] = {}
        self.n_inputs = 2
        for column in lookups.columns:
            n_bins = lookups.features[column].n_bins
            self.bits[column] = range(self.n_inputs, self.n_inputs + (n_bins - 1).bit_length())
            self.n_inputs += 8 * digits_of(n_bins)
        self.gates: list[Gate] = []
        self._signals: dict[Gate, int] = {}
        self._tests: dict[tuple[int, Edges], int] = {}
        self._comparisons: dict[tuple[range, int, int], int] = {}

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
            bits = self.bits[column]
            # A set that holds the missing bin and the top one is tested as if missing were on top.
            on_top = edges[:2] == (0, 1) and len(edges) % 2
            counted = self.at_least(bits, 1) if on_top else ONE
            signal, *pairs = [*(self.at_least(bits, edge, counted) for edge in edges[2 * on_top :]), ZERO]
            # One gate takes a pair of edges: from a falling one on, the answer is the test of the next rising one.
            for falling, rising in zip(pairs[::2], pairs[1::2], strict=False):
                signal = self.select(falling, signal, rising)
            self._tests[column, edges] = signal
        return self._tests[column, edges]

    def at_least(self, bits: range, threshold: int, counted: int = ONE) -> int:
        """Whether the number with these bits reaches the threshold. Rows that are not `counted` all do.

        Each half of the bits is compared apart, so a feature's many thresholds share their parts and cost one gate.
        """
        if threshold == 0:
            return ONE
        if threshold >> len(bits):
            return self.select(counted, ONE, ZERO)
        if len(bits) == 1:
            return self.select(counted, ONE, bits[0])
        if (key := (bits, threshold, counted)) not in self._comparisons:
            half = len(bits) // 2
            high, low = divmod(threshold, 1 << half)
            reached = self.at_least(bits[half:], high, counted)
            passed = self.at_least(bits[half:], high + 1, counted) if low else reached
            self._comparisons[key] = self.select(self.at_least(bits[:half], low), passed, reached)
        return self._comparisons[key]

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


def _leaf_numbers(tree: Tree) -> list[int]:
    """The turns of the path where that takes little more room, since it needs half the gates; else the leaf's rank."""
    rank_bits = tree.n_splits.bit_length()
    by_path = tree.depth <= (max(8, rank_bits + 1) if rank_bits > 4 else rank_bits)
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
