"""Contributions as a transform from tables to tables, so that they cost a target only look-ups.

A feature's contribution is its Shapley value, with absent features drawn independently from the reference.
That is the mean, over t from 0 to 1, of what the feature adds when each other one is present with chance t.
The integrand is a polynomial, so Gauss-Legendre quadrature is exact.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.deep_contributions import DeepPlan, deep_shares, plan_deep, quadrature
from tablewright_runtime.exact_sums import with_exact_sums
from tablewright_runtime.features import Feature, Reference, bin_rows
from tablewright_runtime.grids import (
    Axes,
    add_grids,
    axes_of_splits,
    axis_of,
    cells_of,
    common_axes,
    grid_of_leaves,
    leaf_groups,
    level_shares,
    sample_bins,
)
from tablewright_runtime.jit import kernel
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, TreeTable, with_cells, with_part
from tablewright_runtime.trees import Tree

# A leaf with m features on its path needs at least m * 2**m numbers. Look-ups are several times quicker than a walk,
# but past this many the tables take seconds to build.
QUICK_NUMBERS = 1_000_000
MOST_NUMBERS = 12_000_000  # for a target that has only look-ups
_MOST_PATH_FEATURES = 16
_MOST_GROUP_CELLS = 1024


@dataclass(frozen=True, eq=False)
class DeepTrees:
    """Trees whose contributions are worked out at scoring time, and added to output `feature * K + k` of a sum."""

    trees: tuple[TreeTable, ...]
    features: Sequence[Feature]
    reference: Reference
    n_scores: int
    reasons: Sequence[Ints] | None = None  # of each feature's bins. With them, it is taken from that reason instead

    @cached_property
    def planned(self) -> tuple[DeepPlan, Floats]:
        return plan_deep(self.trees, self.reference, self.n_scores)

    def add_to(self, totals: Floats, rows: Floats, n_jobs: int | None) -> None:
        bins = bin_rows(self.features, rows)
        shares = deep_shares(self.planned[0], bins, self.n_scores, n_jobs)
        if self.reasons is None:
            totals += shares.reshape(totals.shape)
        for column, of_bin in enumerate(self.reasons or ()):
            totals[np.arange(len(rows)), of_bin[bins[column]]] -= shares[:, column, 0]

    def tables(self) -> list[Table] | None:
        """What adds the same by look-ups alone, or None if that is too large."""
        if (grids := _leaf_grids(self.trees, self.features, MOST_NUMBERS)) is None:
            return None
        tables: list[Table] = [_share_grid(grid, self.reference, self.n_scores)[0] for grid in grids]
        return [part for table in tables for part in by_reason(table, self.reasons)] if self.reasons else tables


class Decomposition(NamedTuple):
    sums: TableSum  # output p * K + k is the share of part p in raw score k
    base: Floats  # [K]
    deep: DeepTrees | None = None  # whose means are in `base`, but whose shares are not in `sums`


def by_feature(
    sums: TableSum, features: Sequence[Feature], reference: Reference, most_numbers: int = QUICK_NUMBERS
) -> Decomposition:
    """Constants are shared as Shapley values, and each slope term goes wholly to its own feature."""
    n_outputs, base, trees = sums.n_outputs, sums.intercept.copy(), split_trees(sums)
    tables: list[Table] = []
    grids = _leaf_grids(trees, features, most_numbers)
    deep = DeepTrees(trees, features, reference, n_outputs) if grids is None else None
    grids = grids or []
    for table in sums.tables:
        if slopes := with_part(table, constant=False):
            moved = tuple(c._replace(output=c.column * n_outputs + c.output) for c in slopes.channels)
            tables.append(replace(slopes, channels=moved))
        if isinstance(constants := with_part(table, constant=True), GridTable):
            grids.append(constants)
        elif constants and constants.cells == 1:
            base[[channel.output for channel in constants.channels]] += constants.values[0]
    for grid in grids:
        shared, mean = _share_grid(grid, reference, n_outputs)
        base[[channel.output for channel in grid.channels]] += mean
        tables.append(shared)
    shares = with_exact_sums(TableSum(np.zeros(len(features) * n_outputs), tuple(tables)), features)
    return Decomposition(shares, base + deep.planned[1] if deep else base, deep)


def split_trees(sums: TableSum) -> tuple[TreeTable, ...]:
    """The trees that have splits, without their slopes."""
    constants = (with_part(table, constant=True) for table in sums.tables if table.kind == "tree" and table.cells > 1)
    return tuple(table for table in constants if isinstance(table, TreeTable))


def by_reason(table: Table, of_bin: Sequence[Ints]) -> Iterator[Table]:
    """Turns each feature's points into a shortfall of the reason that its bin gives. A table of zeros is left out."""
    varying = {c.output for c in table.channels if c.part == "value" and np.ptp(of_bin[c.output])}
    of_cell = {}
    if varying and isinstance(table, GridTable):
        table = add_grids([table], common_axes(table.axes, tuple(axis_of(c, of_bin[c]) for c in varying)))
        for axis, levels in zip(table.axes, np.indices(table.shape), strict=True):
            of_cell[axis.column] = of_bin[axis.column][sample_bins(axis)][levels.ravel()]
    totals: dict[Channel, Floats] = {}
    for channel, values in zip(table.channels, table.values.T, strict=True):
        # Slopes act only within intervals, and the last bin is one.
        reasons = of_cell.get(channel.output) if channel.part == "value" else None
        reasons = of_bin[channel.output][-1:] if reasons is None else reasons
        for reason in np.unique(reasons).tolist():
            moved = channel._replace(output=reason)
            totals[moved] = totals.get(moved, 0.0) - np.where(reasons == reason, values, 0.0)
    if cells := {channel: values for channel, values in totals.items() if values.any()}:
        yield with_cells(table, cells)


def by_table(sums: TableSum, features: Sequence[Feature], reference: Reference) -> Decomposition:
    """Each table's value, less the reference mean of its constants."""
    means = np.zeros((max(len(sums.tables), 1), sums.n_outputs))
    tables = []
    for number, table in enumerate(sums.tables):
        if constants := with_part(table, constant=True):
            outputs = [channel.output for channel in constants.channels]
            means[number, outputs] = cell_shares(table, features, reference) @ constants.values
        moved = tuple(c._replace(output=number * sums.n_outputs + c.output) for c in table.channels)
        tables.append(replace(table, channels=moved))
    return Decomposition(TableSum(-means.ravel(), tuple(tables)), sums.intercept + means.sum(axis=0))


def cell_shares(table: Table, features: Sequence[Feature], reference: Reference) -> Floats:
    """The share of each cell, with the features drawn independently from the reference."""
    shares = np.ones(1 if isinstance(table, GridTable) else table.cells)
    if isinstance(table, GridTable):
        for axis in table.axes:
            shares = np.outer(shares, level_shares(axis, reference)).ravel()
    else:
        for leaf, box in table.tree.boxes(features):
            shares[leaf] = np.prod([reference[column] @ inside for column, inside in box.items()])
    return shares


def _leaf_grids(trees: Sequence[TreeTable], features: Sequence[Feature], most_numbers: int) -> list[GridTable] | None:
    """Grids that add up to the trees, unless their contributions would take more numbers than this."""
    if any(table.tree.order > _MOST_PATH_FEATURES or table.cells > _MOST_GROUP_CELLS for table in trees):
        return None
    groups = []
    for table in trees:
        for leaves, axes in _leaves_on_axes(table.tree, features):
            if (most_numbers := most_numbers - cells_of(axes) * len(axes) * len(table.channels)) < 0:
                return None
            groups.append((table, leaves, axes))
    return [grid_of_leaves(*group) for group in groups]


def _leaves_on_axes(tree: Tree, features: Sequence[Feature]) -> Iterator[tuple[list[int], Axes]]:
    for leaves, splits in leaf_groups(tree).values():
        axes = axes_of_splits(tree, splits, features)
        if len(leaves) <= 2 or cells_of(axes) <= _MOST_GROUP_CELLS:
            yield leaves, axes
        else:
            yield from (([leaf], axes_of_splits(tree, path, features)) for leaf, path in tree.paths() if leaf in leaves)


def _share_grid(grid: GridTable, reference: Reference, n_outputs: int) -> tuple[GridTable, Floats]:
    """The grid of its Shapley values, and the mean of each channel."""
    shares = np.concatenate([level_shares(axis, reference) for axis in grid.axes])
    values = np.ascontiguousarray(grid.values, np.float64).ravel()
    shapley, mean = _shapley(values, np.array(grid.shape, np.int32), shares, *quadrature(len(grid.axes)))
    n_channels = len(grid.channels)
    by_cell = shapley.reshape(len(grid.axes), grid.cells, n_channels).transpose(1, 0, 2)
    channels = tuple(Channel(column * n_outputs + c.output) for column in grid.columns for c in grid.channels)
    return GridTable(grid.axes, channels, by_cell.reshape(grid.cells, -1)), mean[:n_channels]


@kernel
def _shapley(values: Floats, shape: Ints, shares: Floats, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shapley = np.zeros((len(shape), len(values)))
    for player in range(len(shape)):
        for point in range(len(points)):
            blended, t = values.copy(), points[point]
            for axis in range(len(shape)):
                keep, mean_weight = (1.0, -1.0) if axis == player else (t, 1.0 - t)
                _blend_with_mean(blended, shape, shares, axis, keep, mean_weight)
            for cell in range(len(values)):
                shapley[player, cell] += weights[point] * blended[cell]
    mean = values.copy()
    for axis in range(len(shape)):
        _blend_with_mean(mean, shape, shares, axis, 0.0, 1.0)
    return shapley, mean


@kernel
def _blend_with_mean(values: Floats, shape: Ints, shares: Floats, axis: int, keep: float, mean_weight: float) -> None:
    """In place: `keep * values + mean_weight * (their mean along the axis)`."""
    first_share, span = 0, len(values)
    for earlier in range(axis):
        first_share, span = first_share + shape[earlier], span // shape[earlier]
    stride = span // shape[axis]
    for outer in range(0, len(values), span):
        for start in range(outer, outer + stride):
            mean = 0.0
            for level in range(shape[axis]):
                mean += shares[first_share + level] * values[start + level * stride]
            for level in range(shape[axis]):
                values[start + level * stride] = keep * values[start + level * stride] + mean_weight * mean
