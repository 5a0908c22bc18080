"""Scoring a block of rows at a time: a circuit finds every row's cells, and what is left is a load per table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Floats, Indices, Structs, struct, structs
from tablewright_runtime.layout.circuit import ZERO, Circuit, Gate
from tablewright_runtime.layout.lookups import ADD, Addends, Lookups, grouped_adds
from tablewright_runtime.tables import TreeTable

BLOCK_ROWS = 256
FEWEST_BLOCK_ROWS = 24  # a block costs the same however few rows it has, so fewer than this go one by one
STAGE_LOOKUPS = 16  # cell numbers that are held at once
_BUNDLE_BITS = 8
_OPEN_BUNDLES = 16
# Past these, walking a tree is quicker than evaluating all its splits, or planning costs more than it saves.
_MOST_MEAN_LEAVES = 1024
_MOST_SPLITS = 1_500_000
_MOST_PLANES = 200_000
_INPUT = struct("column first_plane n_bins missing_on_top")
_GATE = struct("test off on")  # planes
_LOOKUP = struct("end_of_gates end_of_digits")
_STAGE = struct("end_of_lookups end_of_adds")


class BlockPlan(NamedTuple):
    inputs: Structs  # the features in use
    gates: Structs  # those of a look-up write the planes from `n_inputs` on
    digits: Indices  # [digits, 8]: the planes of one byte of a cell number, lowest bit first
    lookups: Structs
    stages: Structs
    adds: Structs  # look-ups are numbered within their stage
    values: Floats  # begins with the row plan's
    n_inputs: int
    n_planes: int

    @property
    def most_digits(self) -> int:
        return int(np.diff(self.lookups["end_of_digits"], prepend=0).max())


def plan_blocks(lookups: Lookups) -> BlockPlan | None:
    """None for a model that is better scored row by row, such as a fully grown forest."""
    n_splits = sum(table.tree.n_splits for table in lookups.trees)
    n_planes = sum(lookups.features[column].n_bins for column in lookups.columns)
    if (
        not lookups.columns
        or n_splits > min(_MOST_SPLITS, _MOST_MEAN_LEAVES * len(lookups.trees))
        or n_planes > _MOST_PLANES
    ):
        return None
    circuit = Circuit(lookups)
    found = [(circuit.code_bits(grid.codes), grid.addends) for grid in lookups.grids]
    found += _bundle_trees(lookups, circuit)

    gates: list[Gate] = []
    digits: list[list[int]] = []
    adds: list[list[int]] = []
    ends, stages, most_gates = [], [], 0
    for first in range(0, len(found), STAGE_LOOKUPS):
        stage = found[first : first + STAGE_LOOKUPS]
        for bits, _ in stage:
            lookup_gates, planes = circuit.schedule(bits)
            gates += lookup_gates
            digits += [(planes[low : low + 8] + [ZERO] * 8)[:8] for low in range(0, max(len(planes), 1), 8)]
            ends.append((len(gates), len(digits)))
            most_gates = max(most_gates, len(lookup_gates))
        adds += grouped_adds((addends for _, addends in stage), idle=STAGE_LOOKUPS)
        stages.append((len(ends), len(adds)))
    inputs = [
        (column, first, lookups.features[column].n_bins, column in circuit.missing_on_top)
        for column, first in circuit.first_plane.items()
    ]
    return BlockPlan(
        inputs=structs(inputs, _INPUT),
        gates=structs(gates, _GATE),
        digits=np.array(digits, np.uint32).reshape(-1, 8),
        lookups=structs(ends, _LOOKUP),
        stages=structs(stages, _STAGE),
        adds=structs(adds, ADD),
        values=lookups.values(),
        n_inputs=circuit.n_inputs,
        n_planes=circuit.n_inputs + most_gates,
    )


class _CodedTree(NamedTuple):
    table: TreeTable
    bits: list[int]
    numbers: list[int]


def _bundle_trees(lookups: Lookups, circuit: Circuit) -> Iterator[tuple[list[int], Addends]]:
    """Small trees share a look-up while their bits fit a byte. Trees with the same root share that bit."""
    coded = [_CodedTree(table, *circuit.leaf_bits(table.tree)) for table in lookups.trees]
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
