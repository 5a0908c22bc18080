"""Small trees share a look-up while their bits fit a byte. Trees with the same root share that bit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tablewright_runtime.layout.circuit import Circuit
from tablewright_runtime.layout.lookups import Addends, Lookups
from tablewright_runtime.tables import TreeTable

_BUNDLE_BITS = 8
_OPEN_BUNDLES = 16


class _CodedTree(NamedTuple):
    table: TreeTable
    bits: list[int]
    numbers: list[int]


def bundle_trees(trees: list[TreeTable], lookups: Lookups, circuit: Circuit) -> Iterator[tuple[list[int], Addends]]:
    """The signals of each bundle's cell number, lowest first, and its values."""
    coded = [_CodedTree(table, *circuit.leaf_bits(table.tree)) for table in trees]
    bundles: list[tuple[set[int], list[_CodedTree]]] = []
    for tree in sorted(coded, key=lambda tree: (tree.table.channels[0].output, tree.bits[::-1])):
        hosts = [
            (len(set(tree.bits) - bits), bits, members)
            for bits, members in bundles[-_OPEN_BUNDLES:]
            if len(bits.union(tree.bits)) <= max(len(bits), _BUNDLE_BITS)
            and not set(members[0].table.channels).isdisjoint(tree.table.channels)
        ]
        if hosts:
            _, bits, members = min(hosts, key=lambda host: host[0])
            bits.update(tree.bits)
            members.append(tree)
        else:
            bundles.append((set(tree.bits), [tree]))

    for bits, members in bundles:
        signals = sorted(bits)
        cell_bits = np.arange(1 << len(signals))[:, None] >> np.arange(len(signals)) & 1
        channels = sorted({channel for tree in members for channel in tree.table.channels})
        values = np.zeros((len(cell_bits), len(channels)))
        for table, tree_bits, numbers in members:
            by_number = np.zeros((1 << len(tree_bits), len(channels)))
            by_number[np.ix_(numbers, [channels.index(channel) for channel in table.channels])] = table.values
            values += by_number[
                cell_bits[:, [signals.index(bit) for bit in tree_bits]] @ (1 << np.arange(len(tree_bits)))
            ]
        yield signals, lookups.store(channels, values)
