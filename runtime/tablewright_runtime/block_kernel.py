"""Runs a `BlockPlan`. Nothing here checks a bound: the plans are built from validated models."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Indices, Structs, aligned
from tablewright_runtime.avx512 import AVAILABLE, add_sliced, bin_by_tree, read_tile
from tablewright_runtime.jit import bare_kernel, bare_part, spliced
from tablewright_runtime.kernels import bucket_of, key_of, map_lanes, search, slope_term
from tablewright_runtime.layout.binning import Binning, Keys
from tablewright_runtime.layout.block_plan import (
    BINNED_ROWS,
    BLOCK_ROWS,
    LANE_BITS,
    STAGE_LOOKUPS,
    WALK_STEPS,
    BlockPlan,
)
from tablewright_runtime.layout.circuit import ONE
from tablewright_runtime.layout.row_plan import RowPlan
from tablewright_runtime.layout.search_trees import SearchTrees
from tablewright_runtime.strided import Strided
from tablewright_runtime.vectors import PLANE_BYTES, double_at, float_at, prefetch, run_gate, transpose

Bytes = NDArray[np.uint8]


class Scratch(NamedTuple):
    """What one thread writes while it scores blocks."""

    planes: Bytes
    inputs: Indices  # [digits, 8]: the planes of each byte of each feature's bin
    x: Floats  # [8, BINNED_ROWS], flat
    x_bits: Keys
    keys: Keys
    bins: Indices
    spread: Bytes
    cells: NDArray[Any]
    sums: Floats
    lanes: Indices
    walking: Indices


def scratch_for(plan: BlockPlan, n_accumulators: int) -> Scratch:
    planes, x = aligned(np.zeros((plan.n_planes, PLANE_BYTES), np.uint8)), aligned(np.zeros(8 * BINNED_ROWS))
    planes[ONE] = 255
    return Scratch(
        planes=planes.ravel(),
        inputs=np.arange(2, 2 + 8 * int(plan.inputs["n_digits"].sum()), dtype=np.uint32).reshape(-1, 8),
        x=x,
        x_bits=x.view(np.uint64),
        keys=np.zeros(BINNED_ROWS, np.uint64),
        bins=np.zeros(BINNED_ROWS, np.uint32),
        spread=aligned(np.zeros(BLOCK_ROWS, np.uint8)),
        # Bytes would be a third type to compile for, and are hardly quicker.
        cells=aligned(np.zeros((STAGE_LOOKUPS + 1) * BLOCK_ROWS, f"u{max(plan.cell_bytes, 2)}")),
        sums=aligned(np.zeros(n_accumulators * BLOCK_ROWS)),
        lanes=np.zeros(BLOCK_ROWS * plan.n_lanes, np.uint32),
        walking=np.zeros((2, BLOCK_ROWS), np.uint32),
    )


@bare_kernel
def score_blocks(
    rows: Strided,
    first_row: int,
    binning: Binning,
    search_trees: SearchTrees,
    row_plan: RowPlan,
    plan: BlockPlan,
    scratch: Scratch,
    out: Floats,
) -> None:
    start, planes, sums = row_plan.start, scratch.planes, scratch.sums
    for done in range(0, len(out), BLOCK_ROWS):
        first, n_rows = first_row + done, min(BLOCK_ROWS, len(out) - done)
        _bin_rows(rows, first, n_rows, len(out) - done, binning, search_trees, plan.inputs, scratch)
        if plan.n_lanes:
            _fill_lanes(planes, plan.inputs, row_plan.lanes, row_plan.maps, n_rows, plan.n_lanes, scratch.lanes)
        for digit in range(len(scratch.inputs)):
            transpose(planes, scratch.inputs, digit, planes, scratch.inputs[digit, 0] * PLANE_BYTES)
        for accumulator in range(len(start)):
            for r in range(BLOCK_ROWS):
                sums[uint64(accumulator * BLOCK_ROWS + r)] = start[accumulator]
        _add_lookups(plan, n_rows, scratch)
        _add_slopes(rows, first, n_rows, row_plan.slope_terms, row_plan.slope_ranges, plan.sloped, scratch)
        for output in range(out.shape[1]):
            for r in range(n_rows):
                out[uint64(done + r), output] = sums[uint64(output * BLOCK_ROWS + r)]


@spliced
def _bin_rows(
    rows: Strided,
    first: int,
    n_rows: int,
    n_left: int,
    binning: Binning,
    search_trees: SearchTrees,
    inputs: Structs,
    scratch: Scratch,
) -> None:
    """Writes each byte of each feature's bins, row after row, over the 8 planes that will hold its bits."""
    origin, runs, row_major = rows
    searches, bucket_start, edges, segment_bin = binning
    trees, tree_edges, tree_bins = search_trees
    planes, _, x, x_bits, keys, bins = scratch[:6]
    for group in range(0, n_rows, BINNED_ROWS):
        row, count, tile = first + group, min(BINNED_ROWS, n_rows - group), -8
        for column in range(len(runs)):
            step, narrow = runs[column].step, runs[column].narrow
            address = origin + runs[column].address + row * step
            if group + BINNED_ROWS < n_left:  # each feature fetches its share of the next rows
                share = (BINNED_ROWS * 8) >> narrow
                ahead = address + BINNED_ROWS * step + row_major * (column * share - runs[column].address)
                for line in range(8 >> narrow):
                    prefetch(ahead + 64 * line)
            if not inputs[column].n_digits:
                continue
            place, target = 0, inputs[column].first_plane * PLANE_BYTES + group
            if AVAILABLE and row_major and count == BINNED_ROWS and len(runs) >= 8:
                if column >= tile + 8:
                    tile = min(column, len(runs) - 8)
                    read_tile(origin + runs[tile].address + row * step, step, narrow != 0, x, 0)
                place = (column - tile) * BINNED_ROWS
            else:
                _read_column(address, step, narrow, count, x)
            if AVAILABLE and trees[column].levels:
                root = trees[column].start
                bin_by_tree(x, place, tree_edges, root, tree_bins, root, trees[column].levels, planes, target)
                continue
            _bin_by_buckets(x_bits, place, searches[column], bucket_start, edges, segment_bin, keys, bins)
            for digit in range(inputs[column].n_digits):
                for r in range(BINNED_ROWS):
                    planes[uint64(target + digit * BLOCK_ROWS + r)] = bins[r] >> uint32(8 * digit)


@spliced
def _add_lookups(plan: BlockPlan, n_rows: int, scratch: Scratch) -> None:
    _, gates, digits, lookups, stages, adds, _, nodes, exits, values, (tables, words), _, n_lanes, _ = plan
    planes, (spread, cells, sums, lanes, walking) = scratch.planes, scratch[6:]
    gate = digit = table = lookup = add = 0
    for stage in range(len(stages)):
        slot, is_sliced = 0, AVAILABLE and stages[stage].sliced != 0
        while lookup < stages[stage].end_of_lookups:
            entry, shift = lookups[uint64(lookup)], 0
            _run_gates(planes, gates, gate, int64(entry.end_of_gates))
            gate = int64(entry.end_of_gates)
            while digit < entry.end_of_digits:
                transpose(planes, digits, digit, spread, 0)
                if not is_sliced:
                    for r in range(BLOCK_ROWS):
                        cells[uint64(slot + r)] = spread[r] << shift | (cells[uint64(slot + r)] if shift else 0)
                digit, shift = digit + 1, shift + 8
            if entry.first_exit:
                _walk(nodes, exits, entry, lanes, n_lanes, n_rows, walking, cells, slot)
            while is_sliced and table < entry.end_of_sliced:
                sliced = tables[uint64(table)]
                total = sliced.accumulator * BLOCK_ROWS
                add_sliced(sums, total, spread, 0, words, sliced.start, sliced.halves, n_rows)
                table += 1
            lookup, slot = lookup + 1, slot + BLOCK_ROWS
        while add < stages[stage].end_of_adds:
            if not is_sliced:
                _add_block(sums, cells, values, adds[uint64(add)], n_rows)
            add += 1
    _run_gates(planes, gates, gate, len(gates))


@spliced
def _add_slopes(
    rows: Strided, first: int, n_rows: int, terms: Structs, ranges: Structs, sloped: Indices, scratch: Scratch
) -> None:
    (origin, runs, _), planes, x, sums = rows, scratch.planes, scratch.x, scratch.sums
    for number in range(len(terms)):
        term, clip, run = terms[number], ranges[number], runs[terms[number].column]
        for group in range(0, n_rows, PLANE_BYTES):
            count, address = min(PLANE_BYTES, n_rows - group), origin + run.address
            _read_column(address + (first + group) * run.step, run.step, run.narrow, count, x)
            output, acts = uint64(term.output * BLOCK_ROWS + group), uint64(sloped[number] * PLANE_BYTES)
            slope, offset = uint64(term.slope * BLOCK_ROWS + group), uint64(term.offset * BLOCK_ROWS + group)
            for byte in range(uint64(count)):
                added = slope_term(x[byte], clip, sums[slope + byte], sums[offset + byte])
                sums[output + byte] += added if planes[acts + byte] >> (group // PLANE_BYTES) & 1 else 0.0


@bare_part
def _read_column(address: int, step: int, narrow: int, count: int, x: Floats) -> None:
    """The cases are apart so that a column with no gaps is read by vectors."""
    if narrow and step == 4:
        for r in range(count):
            x[uint64(r)] = float_at(address, r)
    elif step == 8 and not narrow:
        for r in range(count):
            x[uint64(r)] = double_at(address, r)
    else:
        for r in range(count):
            x[uint64(r)] = float_at(address + r * step, 0) if narrow else double_at(address + r * step, 0)


@bare_part
def _bin_by_buckets(
    x_bits: Keys,
    place: int,
    found: Any,
    bucket_start: Indices,
    edges: Keys,
    segment_bin: Indices,
    keys: Keys,
    bins: Indices,
) -> None:
    floor, shift, below = found.floor, found.shift, np.int64(found.below)
    above, zero, stride = found.above, found.zero, uint64(found.stride)
    for r in range(BINNED_ROWS):
        bins[r] = bucket_of(x_bits[uint64(place + r)], floor, shift & 31, below, above, zero)
        keys[r] = key_of(x_bits[uint64(place + r)])
    if stride == 1:  # a constant stride unrolls the search
        _search_all(keys, bucket_start, edges, segment_bin, uint64(1), bins)
    elif stride == 2:
        _search_all(keys, bucket_start, edges, segment_bin, uint64(2), bins)
    else:
        _search_all(keys, bucket_start, edges, segment_bin, stride, bins)


@bare_part
def _search_all(
    keys: Keys, bucket_start: Indices, edges: Keys, segment_bin: Indices, stride: np.uint64, bins: Indices
) -> None:
    for r in range(BINNED_ROWS):
        bins[r] = segment_bin[search(edges, uint64(bucket_start[bins[r]]), stride, keys[r])]


@bare_part
def _run_gates(planes: Bytes, gates: Keys, first: int, end: int) -> None:
    for gate in range(uint64(first), uint64(end)):
        run_gate(planes, gates[gate])


@bare_part
def _fill_lanes(
    planes: Bytes, inputs: Structs, runs: Structs, maps: Indices, n_rows: int, n_lanes: int, lanes: Indices
) -> None:
    """From the bytes of the bins, before they become planes."""
    for r in range(n_rows):
        for column in range(len(inputs)):
            found = 0
            for digit in range(inputs[column].n_digits):
                found |= planes[uint64((inputs[column].first_plane + 8 * digit) * PLANE_BYTES + r)] << 8 * digit
            lanes[uint64(r * n_lanes + column)] = found
        map_lanes(runs, maps, lanes, uint64(r * n_lanes), uint64(len(inputs)))


@bare_part
def _walk(
    nodes: Keys,
    exits: Indices,
    tree: Any,
    lanes: Indices,
    n_lanes: int,
    count: int,
    walking: Indices,
    cells: Indices,
    slot: int,
) -> None:
    """All rows walk one tree, which so stays in the cache. `walking` holds those not at a leaf, with their nodes."""
    root, first_exit, kept = tree.root, tree.first_exit, uint64(0)
    for r in range(uint64(count)):
        kept = _arrive(nodes, root, r, exits[first_exit + cells[uint64(slot) + r]], walking, kept, cells, slot)
    while kept:
        walkers, kept = kept, uint64(0)
        for _ in range(WALK_STEPS):
            for place in range(walkers):
                split = nodes[walking[1, place]]
                lane = lanes[walking[0, place] * uint64(n_lanes) + (split & uint64((1 << LANE_BITS) - 1))]
                walking[1, place] = (split >> uint64(32)) + uint64(lane >= uint32(split) >> uint32(LANE_BITS))
        for place in range(walkers):
            kept = _arrive(nodes, root, uint64(walking[0, place]), walking[1, place], walking, kept, cells, slot)


@bare_part
def _arrive(
    nodes: Keys, root: int, r: int, node: int, walking: Indices, kept: np.uint64, cells: Indices, slot: int
) -> np.uint64:
    """Notes where a row is, and counts it among those that walk on unless that is a leaf."""
    cells[uint64(slot) + r], walking[0, kept], walking[1, kept] = node - root, r, node
    return kept + uint64(nodes[node] >> uint64(32) != node)  # type: ignore[no-any-return]


@bare_part
def _add_block(sums: Floats, cells: Indices, values: Floats, add: Any, n_rows: int) -> None:
    total = uint64(add.accumulator * BLOCK_ROWS)
    a, b = uint64(add.lookup0 * BLOCK_ROWS), uint64(add.lookup1 * BLOCK_ROWS)
    c, d = uint64(add.lookup2 * BLOCK_ROWS), uint64(add.lookup3 * BLOCK_ROWS)
    from_a, from_b, from_c, from_d = add.start0, add.start1, add.start2, add.start3
    for row in range(uint64(n_rows)):
        sums[total + row] += (values[from_a + cells[a + row]] + values[from_b + cells[b + row]]) + (
            values[from_c + cells[c + row]] + values[from_d + cells[d + row]]
        )
