"""Kernels that grow symmetric trees: each level has one split, shared by all its nodes.

Bit `level` of a leaf's number is the side that it took at that level. A row's gradient and hessian are rounded to
integers and packed in one int64, so a histogram costs one addition per value and its subtraction is exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright.objectives import fill_derivatives
from tablewright.train.binning import Bins
from tablewright.train.forest import Trees, add_trees
from tablewright.train.isotonic import make_monotone
from tablewright.train.splitting import Layout, Packed, Rules, Search, best_split, draw, plan_search
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel

_PACKED_TOTAL = 2.0**29  # of the rounded values, leaving room for what rounding adds


class Rows(NamedTuple):
    bins: Bins
    slots: NDArray[np.uint32]  # [N, F]: each value's place in a histogram
    y: Floats
    weights: Floats
    objective: int
    tweedie_power: float


class Bag(NamedTuple):
    """The state of one boosting run."""

    scores: Floats  # [K, N], on held-out rows too
    held_start: int
    held_stop: int
    random: NDArray[np.uint64]  # [1]
    early_gains: Floats  # [K]: the gain of the first split of training
    cut_in_use: NDArray[np.bool_]  # by slot
    bands_in_use: Floats  # by feature


@kernel
def grow_rounds(
    data: Rows, layout: Layout, rules: Rules, bag: Bag, search: Search, rates: Floats, trees: Trees
) -> None:
    """Grows a tree for each rate and output, and adds it to the bag's scores."""
    n_outputs, n_rows = bag.scores.shape
    rows = np.empty(n_rows + 1, np.int32)
    gradients, hessians = np.empty((n_outputs, n_rows)), np.empty((n_outputs, n_rows))
    histograms = np.empty((trees.values.shape[1] // 2, layout.starts[-1]), np.int64)
    packed = np.empty(n_rows, np.int64)
    for round_number in range(len(rates)):
        chosen = rows[: _draw_rows(bag, rules.halvings, rows)]
        fill_derivatives(
            data.objective, data.tweedie_power, data.y, data.weights, bag.scores, chosen, gradients, hessians
        )
        for output in range(n_outputs):
            tree = round_number * n_outputs + output
            units = _pack(gradients[output], hessians[output], packed[: len(chosen)])
            plan_search(layout, rules, bag.random, search)
            _grow(data, layout, rules, bag, search, chosen, packed, histograms, units, trees, tree, output)
            for leaf in range(trees.values.shape[1]):
                trees.values[tree, leaf] *= rates[round_number]
            add_trees(trees, tree, tree + 1, data.bins, bag.scores)


@kernel
def _draw_rows(bag: Bag, halvings: int, rows: Ints) -> int:
    """Keeps each training row with probability 2 ** -halvings."""
    count = 0
    for start, stop in ((0, bag.held_start), (bag.held_stop, bag.scores.shape[1])):
        for block in range(start, stop, 48):
            coins = -1
            for _ in range(halvings):
                coins &= draw(bag.random)
            for row in range(block, min(block + 48, stop)):
                rows[count] = row
                count += coins & 1
                coins >>= 1
    return count


@kernel
def _pack(gradients: Floats, hessians: Floats, packed: Packed) -> tuple[float, float, float]:
    """Returns what one unit of gradient and of hessian stands for, and the gain that a split has by chance."""
    size = hessian = 1e-290
    squares = 0.0
    for place in range(len(packed)):
        size += abs(gradients[place])
        squares += gradients[place] ** 2
        hessian += hessians[place]
    per_gradient, per_hessian = _PACKED_TOTAL / size, _PACKED_TOTAL / hessian
    for place in range(len(packed)):
        high, low = np.int32(np.rint(gradients[place] * per_gradient)), np.int32(np.rint(hessians[place] * per_hessian))
        packed[place] = (np.int64(high) << 32) + low
    return 1 / per_gradient, 1 / per_hessian, squares / hessian


@kernel
def _grow(
    data: Rows,
    layout: Layout,
    rules: Rules,
    bag: Bag,
    search: Search,
    rows: Ints,
    packed: Packed,
    histograms: Packed,
    units: tuple[float, float, float],
    trees: Trees,
    tree: int,
    output: int,
) -> None:
    columns, gains, values, covers = trees.columns[tree], trees.gains[tree], trees.values[tree], trees.covers[tree]
    depth, ridge = len(columns), rules.ridge / units[1]
    to_gain, to_value = units[0] ** 2 / units[1], units[0] / units[1]
    leaves, places = np.zeros(len(rows), np.uint8), np.empty(len(rows) + 1, np.int32)
    totals, directions = np.zeros(len(values), np.int64), np.zeros(depth, np.int32)
    lighter = np.zeros(len(values), np.uint8)
    for place in range(len(rows)):
        places[place] = place
        totals[0] += packed[place]
    _fill(histograms[:1], data.slots, search.features, rows, packed, leaves, places[: len(rows)])
    values[0] = -(totals[0] >> 32) / ((totals[0] & 0xFFFFFFFF) + ridge)
    n_levels = 0
    for level in range(depth):
        n_leaves, sides = 1 << level, trees.sides[tree, level]
        faded = math.sqrt(min(1.0, gains[0] * to_gain / max(bag.early_gains[output], 1e-300)))
        column, cut, gain = best_split(
            histograms[:n_leaves], totals, values, ridge, units[2] / to_gain, faded, columns[:level], gains,
            layout, rules, search, bag.random, bag.bands_in_use,
        )  # fmt: skip
        if column < 0:
            break
        columns[level], gains[level], n_levels = column, gain, level + 1
        trees.thresholds[tree, level], directions[level] = _set_sides(layout, bag, search, column, cut, sides)
        for leaf in range(n_leaves):
            right = 0
            for own_bin in range(layout.starts[column + 1] - layout.starts[column]):
                right += histograms[leaf, layout.starts[column] + own_bin] * sides[own_bin]
            totals[leaf + n_leaves], totals[leaf] = right, totals[leaf] - right
            lighter[leaf] = (right & 0xFFFFFFFF) < (totals[leaf] & 0xFFFFFFFF)
            # A child is shrunk toward its parent, so a thinly supported interaction falls back on what is above it.
            for child in (leaf + n_leaves, leaf):
                values[child] = (ridge * values[leaf] - (totals[child] >> 32)) / ((totals[child] & 0xFFFFFFFF) + ridge)
        if n_levels < depth:
            _descend(data, search, rows, packed, histograms, leaves, places, lighter, column, sides, level)
    if bag.early_gains[output] == 0.0:
        bag.early_gains[output] = gains[0] * to_gain
    n_leaves = 1 << n_levels
    for leaf in range(n_leaves):
        values[leaf] = min(max(values[leaf] * to_value, -rules.largest_step), rules.largest_step)
        covers[leaf] = (totals[leaf] & 0xFFFFFFFF) * units[1] + 1e-9 * rules.ridge
    shape, axis_directions = np.empty(n_levels, np.int32), np.empty(n_levels, np.int32)
    for level in range(n_levels):
        gains[level] *= to_gain
        shape[level], axis_directions[n_levels - 1 - level] = 2, directions[level]
    make_monotone(values[:n_leaves], covers, shape, axis_directions, np.zeros(n_levels, np.int32))


@kernel
def _set_sides(
    layout: Layout, bag: Bag, search: Search, column: int, cut: int, sides: NDArray[np.uint8]
) -> tuple[int, int]:
    """Marks the bins past the cut. Returns the split as a threshold, or -1, and the direction that it must keep."""
    start, n_bins = layout.starts[column], layout.starts[column + 1] - layout.starts[column]
    for place in range(cut + 1, n_bins):
        sides[search.order[start + place]] = 1
    first_right = search.order[start + cut + 1]
    if not bag.cut_in_use[start + first_right]:
        bag.cut_in_use[start + first_right] = True
        bag.bands_in_use[column] += 1
    threshold = n_bins - 1 - (n_bins - cut - 2)
    for own_bin in range(threshold):
        if sides[own_bin]:
            threshold = -1
    parts_intervals = layout.first_ordered[column] < n_bins and sides[layout.first_ordered[column]] != sides[n_bins - 1]
    return threshold, layout.directions[column] if parts_intervals else 0


@kernel
def _descend(
    data: Rows,
    search: Search,
    rows: Ints,
    packed: Packed,
    histograms: Packed,
    leaves: NDArray[np.uint8],
    places: Ints,
    lighter: NDArray[np.uint8],
    column: int,
    sides: NDArray[np.uint8],
    level: int,
) -> None:
    """Moves rows and histograms down a level. Only each leaf's lighter child is counted; the other is what is left."""
    n_leaves, bins, count = 1 << level, data.bins[column], 0
    for place in range(len(rows)):
        places[np.uint32(count)] = place
        side, leaf = sides[bins[np.uint32(rows[place])]], leaves[place]
        count += side == lighter[leaf]
        leaves[place] = leaf | side << level
    _fill(histograms[n_leaves : 2 * n_leaves], data.slots, search.features, rows, packed, leaves, places[:count])
    for leaf in range(n_leaves):
        left, right = histograms[leaf], histograms[leaf + n_leaves]
        if lighter[leaf]:
            for slot in range(len(left)):
                left[slot] -= right[slot]
        else:
            for slot in range(len(left)):
                left[slot], right[slot] = right[slot], left[slot] - right[slot]


@kernel
def _fill(
    histograms: Packed,
    slots: NDArray[np.uint32],
    features: NDArray[np.uint32],
    rows: Ints,
    packed: Packed,
    leaves: NDArray[np.uint8],
    places: Ints,
) -> None:
    for leaf in range(len(histograms)):
        for slot in range(histograms.shape[1]):
            histograms[leaf, slot] = 0
    parent_bits = np.uint8(len(histograms) - 1)
    for step in range(len(places)):
        place = np.uint32(places[step])
        row, parent, amount = np.uint32(rows[place]), np.uint8(leaves[place] & parent_bits), packed[place]
        for position in range(len(features)):
            histograms[parent, slots[row, features[position]]] += amount
