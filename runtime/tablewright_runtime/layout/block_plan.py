"""Scoring a block of rows at a time: a circuit finds every row's cells, and what is left is a load per table."""

from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Indices, Structs, struct, structs
from tablewright_runtime.layout.bundles import bundle_trees
from tablewright_runtime.layout.circuit import ZERO, Circuit, digits_of
from tablewright_runtime.layout.crowns import crown_bits
from tablewright_runtime.layout.lookups import ADD, Addends, Lookups, grouped_adds
from tablewright_runtime.layout.row_plan import RowPlan, Walks
from tablewright_runtime.layout.schedule import schedule
from tablewright_runtime.layout.sliced_tables import MOST_SLICED_BITS, SlicedTables, plan_sliced_tables

BLOCK_ROWS = 512
BINNED_ROWS = 64  # at once, for all features
FEWEST_BLOCK_ROWS = 24  # a block's gates cost the same however few rows it has, so fewer than this go one by one
STAGE_LOOKUPS = 16  # cell numbers that are held at once
WALK_STEPS = 3  # after which the rows that are at a leaf drop out
LANE_BITS = 11  # a block holds a set of lanes for each row, so a model with more is walked row by row
_GATED_LOOKUPS = 4  # whose gates are interleaved. More would hold too many planes
# Past these, walking a tree is quicker than evaluating all its splits, or planning costs more than it saves.
_MOST_MEAN_LEAVES = 1024
_MOST_SPLITS = 1_500_000
_CROWN_SPLITS = 31  # these take a third off a grown forest's time. More cost as much in gates as they save in steps
_MOST_PLANES = 2**16
_INPUT = struct("first_plane n_digits")
_LOOKUP = struct("end_of_gates end_of_digits end_of_sliced first_exit root")  # the last two are a walked tree's
_STAGE = struct("end_of_lookups end_of_adds sliced")  # whether sliced tables can stand for its adds


class BlockPlan(NamedTuple):
    inputs: Structs  # for each feature; one that is not in use has no digits
    gates: NDArray[np.uint64]  # 16 bits for each plane, from the lowest: target, test, off, on
    digits: Indices  # [digits, 8]: the planes of one byte of a cell number, lowest bit first
    lookups: Structs  # and a last one, in no stage, for the gates of `sloped`
    stages: Structs
    adds: Structs  # look-ups are numbered within their stage
    sloped: Indices  # for each slope term, the plane of the rows that it acts on
    nodes: NDArray[np.uint64]  # the row plan's in less of the cache, if they are walked: lane, threshold, first child
    exits: Indices  # by the numbers of their crowns, where walks begin. The first is spare: `first_exit` 0 is no walk
    values: Floats  # begins with the row plan's
    sliced: SlicedTables
    n_planes: int
    n_lanes: int  # 0 if no tree is walked
    cell_bytes: int


def plan_blocks(lookups: Lookups, rows: RowPlan, walks: Walks) -> BlockPlan | None:
    """None for a model that is better scored row by row."""
    n_splits = sum(table.tree.n_splits for table in walks)
    walked = walks if n_splits > min(_MOST_SPLITS, _MOST_MEAN_LEAVES * len(walks)) else {}
    nodes = _packed(rows) if walked else np.empty(0, np.uint64)
    if not lookups.columns or nodes is None:
        return None
    circuit = Circuit(lookups)
    coded = [(circuit.code_bits(grid.codes), grid.addends) for grid in lookups.grids]
    coded += bundle_trees([table for table in lookups.trees if table not in walked], lookups, circuit)
    coded.sort(key=lambda lookup: len(lookup[0]) > MOST_SLICED_BITS)
    short = [lookup for lookup in coded if len(lookup[0]) <= MOST_SLICED_BITS]
    exits, n_exits, origins = [np.zeros(1, np.int32)], 1, [(0, 0)] * len(coded)
    for table, (root, addends) in walked.items():
        signals, crown_exits = crown_bits(table.tree, min(_CROWN_SPLITS, _MOST_SPLITS // len(walked)), circuit)
        coded.append((signals, addends))
        origins.append((n_exits, root))
        exits.append(root + crown_exits)
        n_exits += len(crown_exits)
    groups = [coded[first : first + _GATED_LOOKUPS] for first in range(0, len(coded), _GATED_LOOKUPS)]
    sloped = [circuit.member(column, (first,)) for _, column, first, *_ in rows.slope_terms.tolist()]
    scheduled = schedule(circuit, [*([bit for bits, _ in group for bit in bits] for group in groups), sloped])
    if scheduled.n_planes > _MOST_PLANES:
        return None

    planes, digits, entries = iter(scheduled.outputs), [], []
    n_gates = n_sliced = 0
    for number, (signals, addends) in enumerate(coded):
        bits = list(islice(planes, len(signals)))
        digits += [(bits[low : low + 8] + [ZERO] * 8)[:8] for low in range(0, max(len(bits), 1), 8)]
        n_gates = int(scheduled.gate_ends[number // _GATED_LOOKUPS])
        n_sliced += len(addends) if number < len(short) else 0
        entries.append((n_gates, len(digits), n_sliced, *origins[number]))
    entries.append((len(scheduled.gates), len(digits), n_sliced, 0, 0))

    stages, adds = _stages([addends for _, addends in coded], len(short))
    inputs = np.zeros((len(lookups.features), 2), np.uint32)
    for column, run in circuit.bits.items():
        inputs[column] = run.start, digits_of(lookups.features[column].n_bins)
    most_cells = max([1, *(1 << len(bits) for bits, _ in coded), *(2 * table.cells for table in walked)])
    return BlockPlan(
        inputs=structs(inputs, _INPUT),
        gates=scheduled.gates.astype("<u2").view("<u8").astype(np.uint64).ravel(),
        digits=np.array(digits, np.uint32).reshape(-1, 8),
        lookups=structs(entries, _LOOKUP),
        stages=stages,
        adds=adds,
        sloped=np.array(list(planes), np.uint32),
        nodes=nodes,
        exits=np.concatenate(exits).astype(np.uint32),
        values=lookups.values(),
        sliced=plan_sliced_tables(short, lookups.values()),
        n_planes=scheduled.n_planes,
        n_lanes=rows.n_lanes if walked else 0,
        cell_bytes=np.min_scalar_type(most_cells - 1).itemsize,
    )


def _packed(rows: RowPlan) -> NDArray[np.uint64] | None:
    """Each node as one word, if it fits."""
    lane, threshold, first_child = (rows.nodes[field] for field in ("lane", "threshold", "first_child"))
    if rows.n_lanes >> LANE_BITS or threshold.max() >> 32 - LANE_BITS:
        return None
    return np.asarray(lane | threshold << LANE_BITS | first_child.astype(np.uint64) << 32, np.uint64)


def _stages(addends: list[Addends], n_short: int) -> tuple[Structs, Structs]:
    """The stages and their adds. The first `n_short` look-ups, which are sliced too, share none with the rest."""
    stages, adds = [], []
    for start, stop in ((0, n_short), (n_short, len(addends))):
        for first in range(start, stop, STAGE_LOOKUPS):
            end = min(first + STAGE_LOOKUPS, stop)
            adds += grouped_adds(addends[first:end], idle=STAGE_LOOKUPS)
            stages.append((end, len(adds), end <= n_short))
    return structs(stages, _STAGE), structs(adds, ADD)
