"""Scoring a block of rows at a time: a circuit finds every row's cells, and what is left is a load per table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Floats, Indices
from tablewright_runtime.layout.circuit import ZERO, Circuit, Gate
from tablewright_runtime.layout.lookups import Addends, Lookups, grouped_adds, indices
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


class BlockPlan(NamedTuple):
    inputs: Indices  # for each feature in use: column, first plane, bins, whether missing counts as the top bin
    gates: Indices  # planes of test, off and on. A look-up's gates write the planes from `n_inputs` on
    digits: Indices  # the planes of one byte of a cell number, lowest bit first
    lookups: Indices  # where its gates end, where its digits end
    stages: Indices  # where its look-ups end, where its adds end
    adds: Indices  # see `grouped_adds`; look-ups are numbered within their stage
    values: Floats  # begins with the row plan's
    n_inputs: int
    n_planes: int

    @property
    def most_digits(self) -> int:
        return int(np.diff(self.lookups[:, 1], prepend=0).max())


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
            own_gates, planes = circuit.schedule(bits)
            gates += own_gates
            digits += [(planes[low : low + 8] + [ZERO] * 8)[:8] for low in range(0, max(len(planes), 1), 8)]
            ends.append((len(gates), len(digits)))
            most_gates = max(most_gates, len(own_gates))
        adds += grouped_adds((addends for _, addends in stage), idle=STAGE_LOOKUPS)
        stages.append((len(ends), len(adds)))
    inputs = [
        (column, first, lookups.features[column].n_bins, column in circuit.missing_on_top)
        for column, first in circuit.first_plane.items()
    ]
    return BlockPlan(
        inputs=indices(inputs, 4),
        gates=indices(gates, 3),
        digits=indices(digits, 8),
        lookups=indices(ends, 2),
        stages=indices(stages, 2),
        adds=indices(adds, 9),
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
    for own in sorted(coded, key=lambda own: (own.table.channels[0].output, own.bits[::-1])):
        hosts = [
            (len(set(own.bits) - bits), bits, members)
            for bits, members in bundles[-_OPEN_BUNDLES:]
            if len(bits.union(own.bits)) <= max(len(bits), _BUNDLE_BITS)
            and not set(members[0].table.channels).isdisjoint(own.table.channels)
        ]
        if hosts:
            _, bits, members = min(hosts, key=lambda host: host[0])
            bits.update(own.bits)
            members.append(own)
        else:
            bundles.append((set(own.bits), [own]))

    for bits, members in bundles:
        signals = sorted(bits)
        cell_bits = np.arange(1 << len(signals))[:, None] >> np.arange(len(signals)) & 1
        channels = sorted({channel for own in members for channel in own.table.channels})
        values = np.zeros((len(cell_bits), len(channels)))
        for table, own_bits, numbers in members:
            by_number = np.zeros((1 << len(own_bits), len(channels)))
            by_number[np.ix_(numbers, [channels.index(channel) for channel in table.channels])] = table.values
            values += by_number[
                cell_bits[:, [signals.index(bit) for bit in own_bits]] @ (1 << np.arange(len(own_bits)))
            ]
        yield signals, lookups.store(channels, values)
