"""Runs the plans of `layout`. Nothing here checks a bound: the plans are built from validated models.

Rows come as one flat run of doubles with a step between rows and a step between columns, so that row-major and
column-major input share one compiled kernel.
"""

from typing import Any

import numpy as np
from numba import uint32, uint64

from tablewright_runtime.arrays import Floats, Indices, Structs
from tablewright_runtime.jit import inline, kernel
from tablewright_runtime.layout.binning import Binning, Keys
from tablewright_runtime.layout.block_plan import BLOCK_ROWS, STAGE_LOOKUPS, BlockPlan
from tablewright_runtime.layout.circuit import ONE, ZERO
from tablewright_runtime.layout.row_plan import TREES_AT_ONCE, RowPlan
from tablewright_runtime.layout.small_trees import FIRST_LEFT_IN, LEAVES
from tablewright_runtime.vectors import PLANE_BYTES, prefetch, select, spread_digit

_SIGN = np.uint64(1 << 63)


@inline
def _key(bits: np.uint64) -> np.uint64:
    return bits ^ (np.uint64(np.int64(bits) >> 63) | _SIGN)


@inline
def _bucket(bits: np.uint64, floor: int, shift: int, below: np.int64, above: int, zero: int) -> np.uint32:
    top = np.int64(bits) >> 32
    steps = np.int32(max(np.int32((top & 0x7FFFFFFF) - floor), np.int32(0)) >> shift)
    return np.uint32(zero + min(max(np.int32(steps ^ (top >> 31)), np.int32(-below)), np.int32(above)))


@inline
def _search(edges: Keys, position: np.uint64, stride: np.uint64, key: np.uint64) -> np.uint64:
    while stride > uint64(1):
        position += stride * uint64(key >= edges[position + stride - uint64(1)])
        stride >>= uint64(1)
    return position + np.uint64(key >= edges[position])


@inline
def _slope_term(x: float, clip: Any, slope: float, offset: float) -> float:
    return float(slope * (min(max(x, clip.low), clip.high) - clip.centre) - offset)


@inline
def _walk(
    nodes: Structs, roots: Indices, steps: int, lanes: Indices, walking: Indices, cells: Indices, first: int
) -> None:
    """`walking` holds the trees that are not at a leaf yet, and the node of each."""
    count = uint64(len(roots))
    for tree in range(count):
        walking[0, tree], walking[1, tree] = tree, roots[tree]
    while count:
        for group in range(uint64(0), count, uint64(TREES_AT_ONCE)):
            for _ in range(steps):
                for place in range(TREES_AT_ONCE):
                    split = nodes[walking[1, group + uint64(place)]]
                    walking[1, group + uint64(place)] = split.first_child + uint32(lanes[split.lane] >= split.threshold)
        kept = uint64(0)
        for place in range(count):
            tree, node = walking[0, place], walking[1, place]
            cells[uint64(first + tree)] = node - roots[tree]
            walking[0, kept], walking[1, kept] = tree, node
            kept += uint64(nodes[node].first_child != node)
        count = kept


@kernel
def score_rows(rows: Floats, row_step: int, column_step: int, binning: Binning, plan: RowPlan, out: Floats) -> None:
    searches, bucket_start, edges, segment_bin = binning
    columns, maps, lane_maps, axes, axis_ends, nodes, roots, adds, ruled_out, rulings, words = plan[:11]
    start, values, terms, ranges = plan.start, plan.values, plan.slope_terms, plan.slope_ranges
    row_bits = rows.view(np.uint64)
    lanes = np.zeros(plan.n_lanes, np.uint32)
    cells = np.zeros(len(axis_ends) + len(roots) + 1, np.uint32)
    walking = np.zeros((2, len(roots) + TREES_AT_ONCE), np.uint32)
    ruled = np.empty(len(words), np.uint64)
    sums = np.empty(len(start))
    for row in range(len(out)):
        for column in columns:
            bits = row_bits[uint64(row * row_step + column * column_step)]
            search = searches[column]
            bucket = _bucket(bits, search.floor, search.shift, np.int64(search.below), search.above, search.zero)
            position = _search(edges, uint64(bucket_start[bucket]), uint64(search.stride), _key(bits))
            lanes[column] = segment_bin[position]
        lane = uint64(len(searches))
        for run in range(len(lane_maps)):
            count = uint64(lane_maps[run].count)
            first = lane_maps[run].start + lanes[lane_maps[run].column] * count
            for place in range(count):
                lanes[lane + place] = maps[first + place]
            lane += count

        axis = uint64(0)
        for grid in range(len(axis_ends)):
            cell = uint32(0)
            while axis < axis_ends[grid]:
                cell |= maps[axes[axis].start + lanes[axes[axis].column]]
                axis += uint64(1)
            cells[grid] = cell
        _walk(nodes, roots, plan.round_steps, lanes, walking, cells, len(axis_ends))

        for accumulator in range(len(start)):
            sums[accumulator] = start[accumulator]
        for number in range(len(adds)):
            add = adds[number]
            first_pair = values[add.start0 + cells[add.lookup0]] + values[add.start1 + cells[add.lookup1]]
            second_pair = values[add.start2 + cells[add.lookup2]] + values[add.start3 + cells[add.lookup3]]
            sums[add.accumulator] += first_pair + second_pair
        for word in range(len(words)):
            ruled[word] = 0
        for ruling in range(len(rulings)):
            first = uint64(rulings[ruling].start + lanes[rulings[ruling].column] * len(words))
            for word in range(len(words)):
                ruled[word] |= ruled_out[first + uint64(word)]
        for word in range(len(words)):
            total = 0.0
            for tree in range(LEAVES):
                leaf = FIRST_LEFT_IN[ruled[word] >> uint64(8 * tree) & uint64(255)]
                total += values[uint64(words[word].start + LEAVES * tree + leaf)]
            sums[words[word].accumulator] += total
        for number in range(len(terms)):
            term = terms[number]
            if lanes[term.column] >= term.first_interval:
                x = rows[row * row_step + term.column * column_step]
                sums[term.output] += _slope_term(x, ranges[number], sums[term.slope], sums[term.offset])
        for output in range(out.shape[1]):
            out[row, output] = sums[output]


@kernel
def score_blocks(
    rows: Floats, row_step: int, column_step: int, binning: Binning, row_plan: RowPlan, plan: BlockPlan, out: Floats
) -> None:
    start, terms, ranges = row_plan.start, row_plan.slope_terms, row_plan.slope_ranges
    inputs, gates, digits, lookups, stages, adds, values, n_inputs, n_planes = plan
    row_bits = rows.view(np.uint64)
    planes = np.zeros(n_planes * PLANE_BYTES, np.uint8)
    planes[ONE * PLANE_BYTES : (ONE + 1) * PLANE_BYTES] = 255
    cells = np.zeros((STAGE_LOOKUPS + 1) * BLOCK_ROWS, np.uint32)
    sums = np.empty(len(start) * BLOCK_ROWS)
    keys = np.zeros(BLOCK_ROWS, np.uint64)
    bins = np.zeros((len(binning.searches), BLOCK_ROWS), np.uint32)
    for first_row in range(0, len(out), BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, len(out) - first_row)
        for number in range(len(inputs)):
            column, first_plane, n_bins = inputs[number].column, inputs[number].first_plane, inputs[number].n_bins
            origin = first_row * row_step + column * column_step
            for row in range(n_rows):
                keys[row] = row_bits[uint64(origin + row * row_step)]
            _bin_block(keys, binning, column, bins[column])
            # Each feature fetches its share of the next block.
            ahead = (first_row + BLOCK_ROWS) * row_step + number * BLOCK_ROWS if row_step > 1 else origin + BLOCK_ROWS
            _fill_planes(planes, first_plane, n_bins, inputs[number].missing_on_top, bins[column], rows, ahead)

        for accumulator in range(len(start)):
            for row in range(BLOCK_ROWS):
                sums[uint64(accumulator * BLOCK_ROWS + row)] = start[accumulator]
        gate = digit = lookup = add = uint64(0)
        for stage in range(len(stages)):
            slot = 0
            while lookup < stages[stage].end_of_lookups:
                target = n_inputs
                while gate < lookups[lookup].end_of_gates:
                    select(planes, target, gates[gate].test, gates[gate].off, gates[gate].on)
                    gate, target = gate + uint64(1), target + 1
                shift = 0
                while digit < lookups[lookup].end_of_digits:
                    spread_digit(planes, digits, digit, cells, slot, shift)
                    digit, shift = digit + uint64(1), shift + 8
                lookup, slot = lookup + uint64(1), slot + 1
            while add < stages[stage].end_of_adds:
                _add_block(sums, cells, values, adds[add])
                add += uint64(1)

        for number in range(len(terms)):
            term, clip = terms[number], ranges[number]
            output, slope, offset = term.output * BLOCK_ROWS, term.slope * BLOCK_ROWS, term.offset * BLOCK_ROWS
            for row in range(n_rows):
                x = rows[uint64((first_row + row) * row_step + term.column * column_step)]
                sloped = _slope_term(x, clip, sums[uint64(slope + row)], sums[uint64(offset + row)])
                sums[uint64(output + row)] += sloped if bins[term.column, row] >= term.first_interval else 0.0
        for output in range(out.shape[1]):
            for row in range(n_rows):
                out[uint64(first_row + row), output] = sums[uint64(output * BLOCK_ROWS + row)]


@kernel
def _bin_block(keys: Keys, binning: Binning, column: int, bins: Indices) -> None:
    """`keys` comes holding the values' bits."""
    searches, bucket_start, edges, segment_bin = binning
    floor, shift, below = searches[column].floor, searches[column].shift, np.int64(searches[column].below)
    above, zero, stride = searches[column].above, searches[column].zero, uint64(searches[column].stride)
    for row in range(BLOCK_ROWS):
        bins[row] = _bucket(keys[row], floor, shift & 31, below, above, zero)
        keys[row] = _key(keys[row])
    if stride == 1:  # a constant stride unrolls the search
        _search_block(keys, bucket_start, edges, segment_bin, uint64(1), bins)
    elif stride == 2:
        _search_block(keys, bucket_start, edges, segment_bin, uint64(2), bins)
    elif stride == 4:
        _search_block(keys, bucket_start, edges, segment_bin, uint64(4), bins)
    else:
        _search_block(keys, bucket_start, edges, segment_bin, stride, bins)


@inline
def _search_block(
    keys: Keys, bucket_start: Indices, edges: Keys, segment_bin: Indices, stride: np.uint64, bins: Indices
) -> None:
    for row in range(BLOCK_ROWS):
        bins[row] = segment_bin[_search(edges, uint64(bucket_start[bins[row]]), stride, keys[row])]


@inline
def _fill_planes(
    planes: np.typing.NDArray[np.uint8],
    first: int,
    n_bins: int,
    missing_on_top: int,
    bins: Indices,
    rows: Floats,
    ahead: int,
) -> None:
    """Marks each row in the plane of its bin, then sums the planes from the top down into "bin >= t"."""
    for plane in range(first, first + n_bins):
        select(planes, plane, ZERO, ZERO, ZERO)
    for bit in range(8):
        for line in range(0, PLANE_BYTES, 8):
            prefetch(rows, ahead + bit * PLANE_BYTES + line)
        for byte in range(PLANE_BYTES):
            planes[uint64((first + bins[bit * PLANE_BYTES + byte]) * PLANE_BYTES + byte)] |= 1 << bit
    above = np.int64(first if missing_on_top else ZERO)
    for plane in range(np.int64(first + n_bins) - 1, first, -1):
        select(planes, plane, plane, above, ONE)
        above = np.int64(plane)


@inline
def _add_block(sums: Floats, cells: Indices, values: Floats, add: Any) -> None:
    total = uint64(add.accumulator * BLOCK_ROWS)
    a, b = uint64(add.lookup0 * BLOCK_ROWS), uint64(add.lookup1 * BLOCK_ROWS)
    c, d = uint64(add.lookup2 * BLOCK_ROWS), uint64(add.lookup3 * BLOCK_ROWS)
    from_a, from_b, from_c, from_d = add.start0, add.start1, add.start2, add.start3
    for row in range(uint64(BLOCK_ROWS)):
        sums[total + row] += (values[from_a + cells[a + row]] + values[from_b + cells[b + row]]) + (
            values[from_c + cells[c + row]] + values[from_d + cells[d + row]]
        )
