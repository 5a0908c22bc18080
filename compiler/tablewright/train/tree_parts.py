"""Kernels that take symmetric trees apart into main effects and interactions, by the weight of each leaf."""

import numpy as np

from tablewright.train.forest import Trees
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.jit import bare_part, kernel

_SWEEPS = 6


@kernel
def add_main_effects(trees: Trees, starts: Ints, effects: Floats) -> None:
    """Adds to `effects[output, slot]` how far each tree's mean in that bin is from its mean over all rows."""
    n_trees, most = trees.values.shape
    totals, weights = np.empty(most), np.empty(most)
    for tree in range(n_trees):
        columns, covers = trees.columns[tree], trees.covers[tree]
        depth = _depth(columns)
        values = trees.values[tree, : 1 << depth]
        total = weight = 0.0
        for leaf in range(len(values)):
            total, weight = total + covers[leaf] * values[leaf], weight + covers[leaf]
        for first in range(depth):
            column, column_levels = columns[first], 0
            for level in range(depth):
                column_levels |= int(columns[level] == column) << level
            if column_levels & (1 << first) - 1:
                continue
            for leaf in range(len(values)):
                totals[leaf], weights[leaf] = 0.0, 1e-300
            for leaf in range(len(values)):
                totals[leaf & column_levels] += covers[leaf] * (values[leaf] - total / weight)
                weights[leaf & column_levels] += covers[leaf]
            for bin_number in range(starts[column + 1] - starts[column]):
                leaf = 0
                for level in range(depth):
                    leaf |= int(trees.sides[tree, level, bin_number]) << level & column_levels
                effects[tree % len(effects), starts[column] + bin_number] += totals[leaf] / weights[leaf]


@kernel
def negate_the_rest(trees: Trees, kept: Mask) -> None:
    """Replaces each tree's values by what would cancel all but its main effects and the `kept` [sets, F]."""
    n_trees, most = trees.values.shape
    totals, weights, is_part = np.empty(most), np.empty(most), np.empty(most, np.bool_)
    for tree in range(n_trees):
        columns, covers = trees.columns[tree], trees.covers[tree]
        depth = _depth(columns)
        values = trees.values[tree, : 1 << depth]
        for leaf in range(len(values)):
            values[leaf], is_part[leaf] = -values[leaf], leaf == 0
        # A part is a set of levels, so it is also a mask on a leaf's number.
        for part in range(depth + len(kept)):
            levels = 0
            for level in range(depth):
                is_in = columns[level] == columns[part] if part < depth else kept[part - depth, columns[level]]
                levels |= int(is_in) << level
            is_part[levels] = True
        for _ in range(1 if is_part[len(values) - 1] else _SWEEPS):
            for levels in range(len(values)):
                if is_part[levels]:
                    for leaf in range(len(values)):
                        totals[leaf], weights[leaf] = 0.0, 1e-300
                    for leaf in range(len(values)):
                        totals[leaf & levels] += covers[leaf] * values[leaf]
                        weights[leaf & levels] += covers[leaf]
                    for leaf in range(len(values)):
                        values[leaf] -= totals[leaf & levels] / weights[leaf & levels]


@bare_part
def _depth(columns: Ints) -> int:
    depth = 0
    for column in columns:
        depth += column >= 0
    return depth
