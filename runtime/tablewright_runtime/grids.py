"""Exact algebra on grids: common axes, sums, and the grids that make up a tree."""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, Reference
from tablewright_runtime.jit import kernel
from tablewright_runtime.tables import Axis, GridTable, TreeTable
from tablewright_runtime.trees import Tree

Axes = tuple[Axis, ...]


def cells_of(axes: Axes) -> int:
    return prod(axis.size for axis in axes)


def axis_of(column: int, keys: Ints) -> Axis:
    """The axis on which bins share a level when they share a key. Keys are small and not negative."""
    return Axis(column, _pair_levels(keys, np.zeros_like(keys)))


def common_axes(first: Axes, second: Axes) -> Axes:
    """The coarsest axes on which both grids can be written."""
    by_column = {axis.column: axis for axis in first}
    for axis in second:
        other = by_column.get(axis.column)
        by_column[axis.column] = axis if other is None else Axis(axis.column, _pair_levels(other.levels, axis.levels))
    return tuple(by_column[column] for column in sorted(by_column))


def sample_bins(axis: Axis) -> Ints:
    """A bin from each level."""
    bins = np.empty(axis.size, np.int32)
    bins[axis.levels] = np.arange(len(axis.levels))
    return bins


def level_shares(axis: Axis, reference: Reference) -> Floats:
    return np.asarray(np.bincount(axis.levels, reference[axis.column]), np.float64)


def add_grids(grids: Sequence[GridTable], axes: Axes) -> GridTable:
    """The sum of grids, on axes at least as fine as each one's."""
    if len(grids) == 1 and grids[0].axes == axes:
        return grids[0]
    channels = tuple(sorted({channel for grid in grids for channel in grid.channels}))
    place = {channel: position for position, channel in enumerate(channels)}
    samples = dict(zip((axis.column for axis in axes), _sample_mesh(axes), strict=True))
    total = np.zeros((*(axis.size for axis in axes), len(channels)))
    for grid in grids:
        spread = grid.cube[tuple(axis.levels[samples[axis.column]] for axis in grid.axes)]
        total[..., slice(None) if grid.channels == channels else [place[c] for c in grid.channels]] += spread
    return GridTable(axes, channels, total.reshape(-1, len(channels)))


def leaf_groups(tree: Tree) -> dict[tuple[int, ...], tuple[list[int], set[int]]]:
    """For each set of features that a path has: the leaves with that set, and the splits above them."""
    column = tree.column.tolist()
    groups: dict[tuple[int, ...], tuple[list[int], set[int]]] = {}
    for leaf, path in tree.paths():
        leaves, splits = groups.setdefault(tuple(sorted({column[split] for split in path})), ([], set()))
        leaves.append(leaf)
        splits.update(path)
    return groups


def axes_of_splits(tree: Tree, splits: Iterable[int], features: Sequence[Feature]) -> Axes:
    """The coarsest axes on which each of these splits is decided."""
    by_column: dict[int, list[int]] = {}
    for split in splits:
        by_column.setdefault(int(tree.column[split]), []).append(split)
    return tuple(
        Axis(column, _split_levels(np.array(group, np.int32), tree.edge_start, tree.edges, features[column].n_bins))
        for column, group in sorted(by_column.items())
    )


def grid_of_leaves(table: TreeTable, leaves: Sequence[int], axes: Axes) -> GridTable:
    """A grid that equals the tree on these leaves and is zero elsewhere. The axes must decide their paths."""
    tree = table.tree
    # Features off these paths read the spare last row: whichever way they send a row, it ends in another leaf.
    bins = np.zeros((len(axes) + 1, *(axis.size for axis in axes)), np.int32)
    row_of = np.full(tree.columns[-1] + 1, len(axes), np.int32)
    for position, (axis, samples) in enumerate(zip(axes, _sample_mesh(axes), strict=True)):
        bins[position], row_of[axis.column] = samples, position
    local = Tree(row_of[tree.column], tree.left, tree.right, tree.edge_start, tree.edges)
    values, channels = np.zeros(table.values.shape), table.channels
    values[leaves] = table.values[leaves]
    if len(channels) > 1:
        used = np.flatnonzero(values.any(axis=0)) if values.any() else [0]
        values, channels = values[:, used], tuple(channels[position] for position in used)
    return GridTable(axes, channels, values.take(local.locate(bins.reshape(len(bins), -1)), axis=0))


def _sample_mesh(axes: Axes) -> list[Ints]:
    """For each axis a bin from each level, shaped to broadcast over the grid."""
    return [sample_bins(axis).reshape(-1, *[1] * (len(axes) - 1 - n)) for n, axis in enumerate(axes)]


@kernel
def _pair_levels(first: Ints, second: Ints) -> Ints:
    """Numbers the distinct pairs in order of first appearance. Missing, which is bin 0, is visited last."""
    n_bins, n_keys = len(first), 0
    levels = np.empty(n_bins, np.int32)
    for key in first:  # `max` and `np.full` would take thrice as long to compile as all the rest
        n_keys = key + 1 if key >= n_keys else n_keys
    # Levels that share a first key form a linked list, newest first, so a run of equal bins costs one step each.
    newest = np.empty(n_keys, np.int32)
    for key in first:
        newest[key] = -1
    older = np.empty(n_bins, np.int32)
    second_key = np.empty(n_bins, np.int32)
    count = 0
    for step in range(1, n_bins + 1):
        position = step if step < n_bins else 0
        level = newest[first[position]]
        while level >= 0 and second_key[level] != second[position]:
            level = older[level]
        if level < 0:
            level, count = count, count + 1
            older[level], second_key[level] = newest[first[position]], second[position]
            newest[first[position]] = level
        levels[position] = level
    return levels


@kernel
def _split_levels(splits: Ints, edge_start: Ints, edges: Ints, n_bins: int) -> Ints:
    levels = np.zeros(n_bins, np.int32)
    side = np.empty(n_bins, np.int32)
    for split in splits:
        edge, passed = edge_start[split], 0
        for position in range(n_bins):
            if edge < edge_start[split + 1] and edges[edge] == position:
                edge, passed = edge + 1, 1 - passed
            side[position] = passed
        levels = _pair_levels(levels, side)
    return levels
