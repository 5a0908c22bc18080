"""Kernels that grow symmetric (oblivious) trees: each level has one split, shared by all its nodes.

Bit `level` of a leaf's number is the side that it took at that level.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from tablewright.data.binning import Bins
from tablewright.data.objectives import fill_derivatives
from tablewright.train.forest import FEW_BINS, MANY_BINS, WITH_MISSING, Trees, add_leaves, route
from tablewright.train.histograms import LOW, Block, Bytes, Indices, Packed, Units, descend, fill_root, pack
from tablewright.train.splitting import Layout, Level, Search, TreeSettings, best_split, holds, plan_search
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import bare_kernel, bare_part, spliced

_RIDGE_ROWS = 8.0  # a leaf is shrunk as if it also had this many average rows that ask for no change
_SHALLOW_LEVELS, _LEAST_DEEP_GAIN = 3, 0.5  # a deeper level must gain this share of what noise would, and more early on
_MONOTONE_SWEEPS = 6
_ANNEALING_HALF_LIFE = 8.0  # the sum of the learning rates at which the temperature has halved


class Rows(NamedTuple):
    bins: Bins
    y: Floats
    weights: Floats
    scores: Floats  # [K, N], with any exposure in them


class Scratch(NamedTuple):
    """What growing a tree works in."""

    derivatives: Floats  # [2, K, N]
    packed: Packed  # by row
    leaves: Bytes  # by row
    histograms: Packed  # [leaves, slots]
    totals: Packed  # by leaf
    tops: Floats  # by level: the gain of its best cut
    used: Indices  # the tree's features
    directions: Ints  # by level: the way that its split must go, or 0
    block: Block

    @classmethod
    def of(cls, rows: Rows, n_slots: int, depth: int) -> Self:
        n_rows = len(rows.y)
        return cls(
            np.empty((2, *rows.scores.shape)),
            np.empty(n_rows, np.int64),
            np.empty(n_rows, np.uint8),
            np.empty((2**depth // 2, n_slots), np.int64),
            np.empty(2**depth, np.int64),
            np.empty(depth),
            np.empty(depth, np.uint32),
            np.empty(depth, np.int32),
            Block.blank(),
        )


@bare_kernel
def grow_rounds(
    rows: Rows, layout: Layout, tuning: TreeSettings, search: Search, rates: Floats, trees: Trees, scratch: Scratch
) -> None:
    """Grows a tree for each rate and output, and adds it to the rows' scores."""
    n_outputs, gradients, hessians = len(rows.scores), scratch.derivatives[0], scratch.derivatives[1]
    for round_number in range(len(rates)):
        fill_derivatives(tuning.objective, tuning.tweedie_power, rows.y, rows.weights, rows.scores, gradients, hessians)
        for output in range(n_outputs):
            tree = round_number * n_outputs + output
            units = pack(gradients[output], hessians[output], scratch.packed)
            plan_search(layout, search)
            _grow(rows.bins, layout, tuning, search, scratch, units, trees, tree, output)
            for leaf in range(trees.values.shape[1]):
                trees.values[tree, leaf] *= rates[round_number]
            add_leaves(trees.values[tree], scratch.leaves, rows.scores[output])
        search.rates_so_far[0] += rates[round_number]


@spliced
def _grow(
    bins: Bins,
    layout: Layout,
    tuning: TreeSettings,
    search: Search,
    scratch: Scratch,
    units: Units,
    trees: Trees,
    tree: int,
    output: int,
) -> None:
    """Fills in one of `trees`, and leaves each row's leaf in the scratch. It works in the packed units."""
    columns, gains, values, covers = trees.columns[tree], trees.gains[tree], trees.values[tree], trees.covers[tree]
    depth, to_value = len(columns), units.gradient / units.hessian
    to_gain = units.gradient * to_value
    chance_gain, temperature = (
        tuning.design_effect * units.chance_gain / to_gain,
        1 / (1 + (search.rates_so_far[0] / _ANNEALING_HALF_LIFE) ** 2),
    )
    packed, leaves, histograms, totals = scratch.packed, scratch.leaves, scratch.histograms, scratch.totals
    tops, directions = scratch.tops, scratch.directions
    total, tops[0] = 0, 0.0
    for row in range(len(packed)):
        leaves[row] = 0
        total += packed[row]
    ridge = max(
        tuning.design_effect * max(_RIDGE_ROWS * (total & LOW) / len(packed), tuning.least_ridge / units.hessian), 1.0
    )
    totals[0], values[0] = total, -(total >> 32) / ((total & LOW) + ridge)
    fill_root(histograms[0], bins, layout.starts, search.features, packed)
    n_levels = 0
    features, used, n_used = search.features, scratch.used, 0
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
            descend(histograms, bins, layout.starts, features, packed, leaves, number, lighter, scratch.block)
    if search.early_gains[output] == 0.0:
        search.early_gains[output] = tops[0] * to_gain
    for leaf in range(1 << n_levels):
        values[leaf] = min(max(values[leaf] * to_value, -tuning.largest_step), tuning.largest_step)
        covers[leaf] = ((totals[leaf] & LOW) + 1e-3) * units.hessian
    for number in range(n_levels):
        gains[number] *= to_gain
    _pool_violators(values, covers, directions[:n_levels])


@bare_part
def _pool_violators(values: Floats, covers: Floats, directions: Ints) -> None:
    """Two leaves that a level parts the wrong way take their mean. The last sweep only raises, which makes it exact."""
    for sweep in range(_MONOTONE_SWEEPS):
        for level in range(len(directions)):
            for low in range(1 << len(directions) if directions[level] else 0):
                high = low ^ 1 << level
                if (high > low) == (directions[level] > 0) and values[low] > values[high]:
                    if sweep < _MONOTONE_SWEEPS - 1:
                        values[low] += (values[high] - values[low]) * covers[high] / (covers[low] + covers[high])
                    values[high] = values[low]


@bare_part
def _chance_gain(level: Level) -> float:
    """What a split of every leaf gains on noise. A light leaf is shrunk, and gains less."""
    leaves = 0.0
    for total in level.totals[: len(level.histograms)]:
        leaves += (total & LOW) / ((total & LOW) + 2 * level.ridge)
    return leaves * level.chance_gain


@bare_part
def _set_sides(layout: Layout, search: Search, column: int, cut: int, sides: Bytes) -> tuple[int, int]:
    """Marks the bins past the cut. Returns the split as a threshold, and the direction that it must keep."""
    start, n_bins = layout.starts[column], layout.starts[column + 1] - layout.starts[column]
    for place in range(cut + 1, n_bins):
        sides[search.order[start + place]] = 1
    first_right = start + search.order[start + cut + 1]
    search.bands_in_use[column] += not search.cut_in_use[first_right]
    search.cut_in_use[first_right] = True
    threshold = cut + 2 + WITH_MISSING if sides[0] else cut + 1
    for bin_number in range(1, cut + 1 + sides[0]):
        if sides[bin_number]:
            threshold = FEW_BINS if n_bins <= 32 else MANY_BINS
    parts_intervals = layout.first_ordered[column] < n_bins and sides[layout.first_ordered[column]] != sides[n_bins - 1]
    return threshold, layout.directions[column] if parts_intervals else 0
