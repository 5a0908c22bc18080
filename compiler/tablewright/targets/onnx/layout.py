"""Chooses the form in which the graph holds each table of a sum, by its estimated cost in ONNX Runtime."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import log2
from typing import TypeVar

import numpy as np

from tablewright.algebra.grid_trees import as_tree
from tablewright.algebra.lowering import lower_sum
from tablewright.algebra.tree_splitting import split_tree
from tablewright.targets.onnx.byte_trees import packs_of
from tablewright.targets.onnx.conditions import BYTE_VALUES, splits_of
from tablewright.targets.onnx.perfect_trees import TOP_LEVELS
from tablewright.targets.onnx.reshaping import tree_of_sum
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature
from tablewright_runtime.fusing import fuse_grids
from tablewright_runtime.outputs import Output
from tablewright_runtime.tables import Axis, Channel, GridTable, Table, TableSum, TreeTable

_FUSED_CELLS = 4096
_FUSED_NUMBERS = 2_000_000  # the most that fusing may grow a sum by, which keeps the file small
_WALKED_CELLS, _WALKED_FLAGS = 30_000, 4_000_000
_REGRID_ORDER, _REGRID_LEAVES, _REGRID_TREES = 3, 32, 5_000
# Nanoseconds for a row.
_LOOK_UP, _BYTE_SPLIT, _WALKED_LEVEL = 1.3, 0.25, 5.0
_PERFECT_TOP, _PERFECT_LEVEL, _CONDITION, _PERFECT_NODES = 2.7, 1.8, 0.1, 100.0
_MOST_PADDING = 16  # a perfect tree's leaves for each real one
_PADDED_LEAVES = 2_000_000  # the most that padding may grow a sum by, at 12 bytes each

Kind = TypeVar("Kind", GridTable, TreeTable)


@dataclass(frozen=True)
class Layout:
    """Tables that add up to a sum, its intercept included."""

    n_outputs: int
    grids: Sequence[GridTable]
    byte_trees: Sequence[TreeTable]
    perfect_trees: Sequence[TreeTable]  # each of one channel
    walked_trees: Sequence[TreeTable]  # likewise

    @property
    def tables(self) -> list[Table]:
        return [*self.grids, *self.byte_trees, *self.perfect_trees, *self.walked_trees]

    def look_up_tables(self) -> list[Table]:
        """Tables with a cell for each number that the graph stores."""
        packs = [[self.byte_trees[member] for member in pack] for pack in packs_of(self.byte_trees)]
        return [*self.grids, *map(tree_of_sum, packs), *self.perfect_trees]


def lay_out_each(features: Sequence[Feature], outputs: Sequence[Output]) -> dict[TableSum, Layout]:
    return {sums: lay_out(features, sums) for sums in dict.fromkeys(output.sums for output in outputs)}


def lay_out_for_few_rows(features: Sequence[Feature], sums: TableSum, for_many: Layout) -> Layout:
    """The fewest nodes: where it stays small, the whole sum is one node that walks trees."""
    plain = all(len(table.channels) == 1 and table.columns for table in sums.tables)
    grids = _only(GridTable, sums.tables)
    flags = sum(axis.size * len(axis.levels) for grid in grids for axis in grid.axes)
    if plain and sum(grid.cells for grid in grids) <= _WALKED_CELLS and flags <= _WALKED_FLAGS:
        tables = _with_intercept(features, sums.tables, sums)
        if all(len(table.channels) == 1 and table.cells > 1 for table in tables):
            return Layout(sums.n_outputs, [], [], [], [as_tree(t) if t.kind == "grid" else t for t in tables])
    single = [table for table in for_many.byte_trees if len(table.channels) == 1]
    others = [table for table in for_many.byte_trees if len(table.channels) > 1]
    walked = [*for_many.walked_trees, *for_many.perfect_trees, *single]
    return replace(for_many, byte_trees=others, perfect_trees=[], walked_trees=walked)


def lay_out(features: Sequence[Feature], sums: TableSum) -> Layout:
    tables = [_constant(features, t.channels, t.values) if not t.columns else t for t in sums.tables]
    grids, trees = _fused(_only(GridTable, tables)), _only(TreeTable, tables)
    shallow = [table for table in trees if _is_shallow(table)]
    if 0 < len(shallow) <= _REGRID_TREES:
        lowered, _ = lower_sum(features, TableSum(sums.intercept, tuple(shallow)), _FUSED_CELLS, _REGRID_ORDER)
        other_grids = _fused([*_only(GridTable, tables), *_only(GridTable, lowered.tables)])
        left_over = _only(TreeTable, lowered.tables)
        if _cost([*other_grids, *left_over]) < _cost([*grids, *shallow]):
            grids, trees = other_grids, [*left_over, *(t for t in trees if not _is_shallow(t))]
    tables = _with_intercept(features, [*grids, *trees], sums)
    perfect, trees = _worth_padding(_only(TreeTable, tables))
    walked = [table for table in trees if _walks_faster(table)]
    in_bytes = [part for table in trees if not _walks_faster(table) for part in _byte_sized(table, features)]
    return Layout(sums.n_outputs, _only(GridTable, tables), in_bytes, perfect, walked)


def _only(kind: type[Kind], tables: Iterable[Table]) -> list[Kind]:
    return [table for table in tables if isinstance(table, kind)]


def _fused(grids: Sequence[GridTable]) -> list[GridTable]:
    numbers_per_cell = max(1, sum(len(grid.channels) for grid in grids))
    return fuse_grids(grids, min(_FUSED_CELLS, max(16, _FUSED_NUMBERS // numbers_per_cell)))


def _cost(tables: Iterable[Table]) -> float:
    return sum(
        _LOOK_UP * (len(t.axes) + 1.5) if isinstance(t, GridTable) else _LOOK_UP / 2 + _BYTE_SPLIT * t.cells
        for t in tables
    )


def _is_shallow(table: TreeTable) -> bool:
    return len(table.channels) == 1 and table.tree.order <= _REGRID_ORDER and table.cells <= _REGRID_LEAVES


def _walking_cost(table: TreeTable) -> float:
    return _WALKED_LEVEL * (1 + log2(table.cells))


def _walks_faster(table: TreeTable) -> bool:
    return len(table.channels) == 1 and _walking_cost(table) < _BYTE_SPLIT * table.cells


def _worth_padding(trees: Sequence[TreeTable]) -> tuple[list[TreeTable], list[TreeTable]]:
    """Those that are quickest as perfect trees, and the rest."""
    dense = [
        table
        for table in trees
        if len(table.channels) == 1 and 2**TOP_LEVELS <= 2**table.tree.depth <= _MOST_PADDING * table.cells
    ]
    splits = [split for table in dense for split in splits_of(table.tree)]
    split_cost = _CONDITION * len(set(splits)) / max(1, len(splits))

    def gain(table: TreeTable) -> float:
        padded = _PERFECT_TOP + _PERFECT_LEVEL * (table.tree.depth - TOP_LEVELS) + split_cost * table.cells
        return min(_walking_cost(table), _cost([table]) + split_cost * table.cells) - padded

    gains = {table: saved for table in dense if (saved := gain(table)) > 0}
    best_first = sorted(gains, key=lambda table: 2**table.tree.depth / gains[table])
    padding = np.cumsum([2**table.tree.depth - table.cells for table in best_first])
    affordable = best_first[: np.searchsorted(padding, _PADDED_LEAVES, "right")]
    chosen = set(affordable if sum(gains[table] for table in affordable) > _PERFECT_NODES else ())
    return [table for table in trees if table in chosen], [table for table in trees if table not in chosen]


def _byte_sized(table: TreeTable, features: Sequence[Feature]) -> list[TreeTable]:
    # Slopes on other features count against a budget, but take up no leaf numbers.
    plain = replace(table, channels=tuple(map(Channel, range(len(table.channels)))))
    return [replace(part, channels=table.channels) for part in split_tree(plain, features, BYTE_VALUES)]


def _constant(features: Sequence[Feature], channels: tuple[Channel, ...], values: Floats) -> GridTable:
    return GridTable((Axis(0, np.zeros(features[0].n_bins, np.int32)),), channels, values.reshape(1, -1))


def _with_intercept(features: Sequence[Feature], tables: Sequence[Table], sums: TableSum) -> list[Table]:
    """Adds each output's intercept to the first table that has that output, so that every output has a table."""
    owed = {Channel(output): value for output, value in enumerate(sums.intercept)}
    paid: list[Table] = []
    for table in tables:
        if any(channel in owed for channel in table.channels):
            table = replace(table, values=table.values + [owed.pop(channel, 0.0) for channel in table.channels])
        paid.append(table)
    return [*paid, _constant(features, tuple(owed), np.array(list(owed.values())))] if owed else paid
