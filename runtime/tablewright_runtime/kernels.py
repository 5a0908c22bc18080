"""Runs a `RowPlan`. Nothing here checks a bound: the plans are built from validated models."""

from typing import Any

import numpy as np
from numba import uint32, uint64

from tablewright_runtime.arrays import Floats, Indices, Structs
from tablewright_runtime.jit import inline, kernel
from tablewright_runtime.layout.binning import SIGN_BIT, Binning, Keys
from tablewright_runtime.layout.row_plan import TREES_AT_ONCE, RowPlan
from tablewright_runtime.layout.small_trees import FIRST_LEFT_IN, LEAVES


@inline
def key_of(bits: np.uint64) -> np.uint64:
    return bits ^ (np.uint64(np.int64(bits) >> 63) | SIGN_BIT)


@inline
def bucket_of(bits: np.uint64, floor: int, shift: int, below: np.int64, above: int, zero: int) -> np.uint32:
    top = np.int64(bits) >> 32
    steps = np.int32(max(np.int32((top & 0x7FFFFFFF) - floor), np.int32(0)) >> shift)
    return np.uint32(zero + min(max(np.int32(steps ^ (top >> 31)), np.int32(-below)), np.int32(above)))


@inline
def search(edges: Keys, position: np.uint64, stride: np.uint64, key: np.uint64) -> np.uint64:
    while stride > uint64(1):
        position += stride * uint64(key >= edges[position + stride - uint64(1)])
        stride >>= uint64(1)
    return position + np.uint64(key >= edges[position])


@inline
def slope_term(x: float, clip: Any, slope: float, offset: float) -> float:
    return float(slope * (min(max(x, clip.low), clip.high) - clip.centre) - offset)


@inline
def map_lanes(runs: Structs, maps: Indices, lanes: Indices, row: np.uint64, n_features: np.uint64) -> None:
    """Fills in the lanes that follow the bins of the row that begins at `lanes[row]`."""
    lane = row + n_features
    for run in range(len(runs)):
        count = uint64(runs[run].count)
        first = runs[run].start + lanes[row + runs[run].column] * count
        for place in range(count):
            lanes[lane + place] = maps[first + place]
        lane += count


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
def score_rows(rows: Floats, binning: Binning, plan: RowPlan, out: Floats) -> None:
    """`rows` is one flat run, a row after a row."""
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
            bits = row_bits[uint64(row * len(searches) + column)]
            found = searches[column]
            bucket = bucket_of(bits, found.floor, found.shift, np.int64(found.below), found.above, found.zero)
            position = search(edges, uint64(bucket_start[bucket]), uint64(found.stride), key_of(bits))
            lanes[column] = segment_bin[position]
        map_lanes(lane_maps, maps, lanes, uint64(0), uint64(len(searches)))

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
                x = rows[row * len(searches) + term.column]
                sums[term.output] += slope_term(x, ranges[number], sums[term.slope], sums[term.offset])
        for output in range(out.shape[1]):
            out[row, output] = sums[output]
