"""Adds up groups of leaves on as few grids as the budget allows. Sizes are settled before any cell is allocated."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from tablewright_runtime.features import Feature
from tablewright_runtime.grids import (
    Axes,
    add_grids,
    axes_of_splits,
    axis_of,
    cells_of,
    common_axes,
    grid_of_leaves,
    leaf_groups,
)
from tablewright_runtime.tables import Channel, GridTable, TreeTable

# Only the newest grids of a group are offered a piece, which keeps packing linear in the trees.
_OPEN_GRIDS = 8


def cell_weight(columns: Collection[int], channels: Collection[Channel]) -> int:
    """What a cell counts against the budget: itself, and each slope on a feature that the table is not indexed by."""
    return 1 + len({channel.column for channel in channels if channel.part == "slope"} - set(columns))


def fits(axes: Axes, channels: Collection[Channel], budget: int) -> bool:
    return len(axes) == 1 or cells_of(axes) * cell_weight([axis.column for axis in axes], channels) <= budget


@dataclass(frozen=True)
class Piece:
    """A grid that is not built yet."""

    axes: Axes
    channels: frozenset[Channel]
    build: Callable[[], GridTable]

    @classmethod
    def of_grid(cls, grid: GridTable) -> Self:
        return cls(grid.axes, frozenset(grid.channels), lambda: grid)


def pieces_of(table: TreeTable, features: Sequence[Feature]) -> list[Piece]:
    """A piece for each set of features that the tree's paths have."""
    tree, pieces = table.tree, []
    for columns, (leaves, splits) in leaf_groups(tree).items():
        if len(tree.columns) == 1:
            n_bins = features[columns[0]].n_bins
            every_bin = np.broadcast_to(np.arange(n_bins, dtype=np.int32), (columns[0] + 1, n_bins))
            axes: Axes = (axis_of(columns[0], tree.locate(every_bin)),)
        else:
            axes = axes_of_splits(tree, splits, features)
        if used := [table.channels[c] for c in np.flatnonzero(table.values[leaves].any(axis=0))]:
            pieces.append(Piece(axes, frozenset(used), partial(grid_of_leaves, table, leaves, axes)))
    return pieces


@dataclass
class _PlannedGrid:
    axes: Axes
    channels: frozenset[Channel]
    pieces: list[Piece]


class Packing:
    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._groups: dict[tuple[tuple[int, ...], tuple[int, ...]], list[_PlannedGrid]] = {}
        self.n_grids = 0
        self.cells = 0

    @property
    def numbers(self) -> int:
        return sum(cells_of(grid.axes) * len(grid.channels) for group in self._groups.values() for grid in group)

    def add(self, piece: Piece) -> None:
        columns = tuple(axis.column for axis in piece.axes)
        outputs = tuple(sorted({channel.output for channel in piece.channels}))
        group = self._groups.setdefault((columns, outputs), [])
        for grid in group[-_OPEN_GRIDS:]:
            axes, channels = common_axes(grid.axes, piece.axes), grid.channels | piece.channels
            if fits(axes, channels, self._budget):
                self.cells += cells_of(axes) - cells_of(grid.axes)
                grid.axes, grid.channels = axes, channels
                grid.pieces.append(piece)
                return
        group.append(_PlannedGrid(piece.axes, piece.channels, [piece]))
        self.n_grids += 1
        self.cells += cells_of(piece.axes)

    def grids(self) -> list[GridTable]:
        """The grids, lowest order first."""
        ordered = sorted(self._groups.items(), key=lambda item: (len(item[0][0]), item[0]))
        return [
            add_grids([piece.build() for piece in grid.pieces], grid.axes) for _, group in ordered for grid in group
        ]
