"""Kernels that grow symmetric (oblivious) trees: each level has one split, shared by all its nodes.

Bit `level` of a leaf's number is the side that it took at that level.
"""

import math
from typing import NamedTuple

import numpy as np

from tablewright.data.binning import Bins
from tablewright.data.objectives import fill_derivatives
from tablewright.fitting.isotonic import make_monotone
from tablewright.train.forest import FEW_BINS, MANY_BINS, Trees, add_leaves, route
from tablewright.train.histograms import LOW, Bytes, Packed, Units, descend, fill_root, pack
from tablewright.train.splitting import Layout, Level, Search, TreeSettings, best_split, holds, plan_search
from tablewright_runtime.arrays import Floats
from tablewright_runtime.jit import kernel

_RIDGE_ROWS = 8.0  # a leaf is shrunk as if it also had this many average rows that ask for no change
_SHALLOW_LEVELS, _LEAST_DEEP_GAIN = 3, 0.5  # a deeper level must gain this share of what noise would, and more early on
_ANNEALING_HALF_LIFE = 8.0  # the sum of the learning rates at which the temperature has halved


class Rows(NamedTuple):
    bins: Bins
    y: Floats
    weights: Floats
    scores: Floats  # [K, N], with any exposure in them


@kernel
def grow_rounds(rows: Rows, layout: Layout, tuning: TreeSettings, search: Search, rates: Floats, trees: Trees) -> None:
    """Grows a tree for each rate and output, and adds it to the rows' scores."""
    n_outputs, n_rows = rows.scores.shape
    gradients, hessians = np.empty((n_outputs, n_rows)), np.empty((n_outputs, n_rows))
    histograms = np.empty((trees.values.shape[1] // 2, layout.starts[-1] + len(search.gains)), np.int64)
    packed, leaves = np.empty(n_rows, np.int64), np.empty(n_rows, np.uint8)
    for round_number in range(len(rates)):
        fill_derivatives(tuning.objective, tuning.tweedie_power, rows.y, rows.weights, rows.scores, gradients, hessians)
        for output in range(n_outputs):
            tree = round_number * n_outputs + output
            units = pack(gradients[output], hessians[output], packed)
            plan_search(layout, search)
            _grow(rows.bins, layout, tuning, search, packed, leaves, histograms, units, trees, tree, output)
            for leaf in range(trees.values.shape[1]):
                trees.values[tree, leaf] *= rates[round_number]
            add_leaves(trees.values[tree], leaves, rows.scores[output])
        search.rates_so_far[0] += rates[round_number]


@kernel
def _grow(
    bins: Bins,
    layout: Layout,
    tuning: TreeSettings,
    search: Search,
    packed: Packed,
    leaves: Bytes,
    histograms: Packed,
    units: Units,
    trees: Trees,
    tree: int,
    output: int,
) -> None:
    """Fills in one of `trees`, and leaves each row's leaf in `leaves`. It works in the units of `packed`."""
    columns, gains, values, covers = trees.columns[tree], trees.gains[tree], trees.values[tree], trees.covers[tree]
    depth, to_value = len(columns), units.gradient / units.hessian
    to_gain = units.gradient * to_value
    chance_gain, temperature = (
        tuning.design_effect * units.chance_gain / to_gain,
        1 / (1 + (search.rates_so_far[0] / _ANNEALING_HALF_LIFE) ** 2),
    )
    totals, directions, tops = np.zeros(len(values), np.int64), np.zeros(depth, np.int32), np.zeros(depth)
    total = 0
    for row in range(len(packed)):
        leaves[row] = 0
        total += packed[row]
    ridge = max(
        tuning.design_effect * max(_RIDGE_ROWS * (total & LOW) / len(packed), tuning.least_ridge / units.hessian), 1.0
    )
    totals[0], values[0] = total, -(total >> 32) / ((total & LOW) + ridge)
    fill_root(histograms[0], bins, layout.starts, search.features, packed)
    n_levels = 0
    features, used, n_used = search.features, np.empty(depth, np.uint32), 0
    for number in range(depth):
        n_leaves, sides = 1 << number, trees.sides[tree, number]
        gain_decay = math.sqrt(min(1.0, tops[0] * to_gain / max(search.early_gains[output], 1e-300)))
        level = Level(
            histograms[:n_leaves], totals, values, ridge, chance_gain, gain_decay, temperature, columns[:number], tops
        )
        # Summed over many leaves, noise alone gains enough to pass for a split, or to clear the hurdle.
        noise = _chance_gain(level) if number >= max(tuning.max_order, _SHALLOW_LEVELS) else 0.0
        column, cut, gain, tops[number] = best_split(level, features, noise, layout, tuning, search)
        if column < 0 or gain < (_LEAST_DEEP_GAIN + temperature) * noise:
            break
        if not holds(columns[:number], column):
            used[n_used], n_used = column, n_used + 1
        if n_used == tuning.max_order:
            features = used[:n_used]
        columns[number], gains[number], n_levels = column, gain, number + 1
        trees.thresholds[tree, number], directions[number] = _set_sides(layout, search, column, cut, sides)
        route(bins[column], trees.thresholds[tree, number], sides, number, leaves)
        to_the_right = 0
        for leaf in range(n_leaves):
            right = 0
            for bin_number in range(layout.starts[column + 1] - layout.starts[column]):
                right += histograms[leaf, layout.starts[column] + bin_number] * sides[bin_number]
            totals[leaf + n_leaves], totals[leaf] = right, totals[leaf] - right
            # A child is shrunk toward its parent, so a thinly supported interaction falls back on what is above it.
            for child in (leaf + n_leaves, leaf):
                values[child] = (ridge * values[leaf] - (totals[child] >> 32)) / ((totals[child] & LOW) + ridge)
        if n_levels < depth:
            for row in range(len(leaves)):
                to_the_right += leaves[row] >= n_leaves
            lighter = int(2 * to_the_right < len(leaves))
            descend(histograms, bins, layout.starts, features, packed, leaves, number, lighter)
    if search.early_gains[output] == 0.0:
        search.early_gains[output] = tops[0] * to_gain
    for leaf in range(1 << n_levels):
        values[leaf] = min(max(values[leaf] * to_value, -tuning.largest_step), tuning.largest_step)
        covers[leaf] = ((totals[leaf] & LOW) + 1e-3) * units.hessian
    shape, axis_directions = np.empty(n_levels, np.int32), np.empty(n_levels, np.int32)
    for number in range(n_levels):
        gains[number] *= to_gain
        shape[number], axis_directions[n_levels - 1 - number] = 2, directions[number]
    make_monotone(values[: 1 << n_levels], covers, shape, axis_directions, np.zeros(n_levels, np.int32))


@kernel
def _chance_gain(level: Level) -> float:
    """What a split of every leaf gains on noise. A light leaf is shrunk, and gains less."""
    leaves = 0.0
    for total in level.totals[: len(level.histograms)]:
        leaves += (total & LOW) / ((total & LOW) + 2 * level.ridge)
    return leaves * level.chance_gain


@kernel
def _set_sides(layout: Layout, search: Search, column: int, cut: int, sides: Bytes) -> tuple[int, int]:
    """Marks the bins past the cut. Returns the split as a threshold, and the direction that it must keep."""
    start, n_bins = layout.starts[column], layout.starts[column + 1] - layout.starts[column]
    for place in range(cut + 1, n_bins):
        sides[search.order[start + place]] = 1
    first_right = start + search.order[start + cut + 1]
    search.bands_in_use[column] += not search.cut_in_use[first_right]
    search.cut_in_use[first_right] = True
    threshold = cut + 1
    for bin_number in range(cut + 1):
        if sides[bin_number]:
            threshold = FEW_BINS if n_bins <= 32 else MANY_BINS
    parts_intervals = layout.first_ordered[column] < n_bins and sides[layout.first_ordered[column]] != sides[n_bins - 1]
    return threshold, layout.directions[column] if parts_intervals else 0
