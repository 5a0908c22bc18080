"""Rows that are steered into each cell and leaf, and onto the cuts that bound it.

A row is planned as *marks*: for each feature, twice its bin for the bin's lowest value, plus 1 for its highest.
"""

from collections.abc import Sequence

import numpy as np

from tablewright.verification.outcome import Coverage
from tablewright.verification.tree_steering import steer
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.tables import GridTable, Table, TreeTable

_FREE = -1
_MOST_UNORDERED_BINS = 64  # tried one by one at a split; the rest only where the side changes


def cell_probes(
    features: Sequence[Feature], tables: Sequence[Table], fused: Sequence[Table], max_rows: int
) -> tuple[Floats, Coverage]:
    """At most `max_rows` encoded rows. Cells come first, then those of a target's `fused` tables, then borders."""
    plan = _Plan(features, max_rows)
    reachable = [plan.enter_cells(table, max_rows) for table in tables]
    reachable += [plan.enter_cells(table, max_rows - max_rows // 4) for table in fused]
    borders_reached, borders = plan.visit_borders(tables)
    reached = sum(count for count, _ in reachable)
    return plan.rows(), Coverage(reached, sum(count for _, count in reachable), borders_reached, borders)


class _Plan:
    def __init__(self, features: Sequence[Feature], max_rows: int) -> None:
        self._rng = np.random.default_rng(0)
        self._ends = [_bin_ends(feature) for feature in features]
        self._first_interval = np.array([_first_interval(feature) for feature in features], np.int32)
        # An interval is empty when special codes take up all of it.
        self._usable = [f.bin(ends[::2]) == np.arange(f.n_bins) for f, ends in zip(features, self._ends, strict=True)]
        self._all_usable = np.concatenate(self._usable)
        self._starts = np.cumsum([0, *map(len, self._usable)], dtype=np.int32)
        self._bins = np.stack([self._draw(column, max_rows) for column in range(len(features))])
        self._high = self._rng.integers(2, size=self._bins.shape, dtype=np.int8)
        self._n_rows = 0

    def rows(self) -> Floats:
        marks = 2 * self._bins[:, : self._n_rows] + self._high[:, : self._n_rows]
        return np.stack([ends[column_marks] for ends, column_marks in zip(self._ends, marks, strict=True)]).T

    def enter_cells(self, table: Table, max_rows: int) -> tuple[int, int]:
        """Adds a row for each cell that no row is in yet. Gives the number of cells reached, and reachable."""
        room = max(0, max_rows - self._n_rows)
        bins = self._bins[:, : self._n_rows]
        sloped = sorted({channel.column for channel in table.channels if channel.part != "value"})
        # A row shows a cell's slopes only if their features are neither missing nor special.
        live = (bins[sloped] >= self._first_interval[sloped, None]).all(axis=0)
        wanted = np.flatnonzero(np.bincount(table.locate(bins)[live], minlength=table.cells) == 0).astype(np.int32)
        if isinstance(table, GridTable):
            marks, possible = self._corners(table, wanted, 0)
        else:
            marks, possible = self._steer(table, ~wanted, np.full(len(wanted), _FREE))
        marks = marks[:, possible][:, :room]
        added = marks.shape[1]
        for column in sloped:
            self._bins[column, self._n_rows : self._n_rows + added] = self._draw(column, added, intervals_only=True)
        self._place(table, marks, self._n_rows)
        before = table.cells - len(wanted)
        return before + added, before + int(possible.sum())

    def visit_borders(self, tables: Sequence[Table]) -> tuple[int, int]:
        """Tables on different features share rows. Gives the number of borders visited, and known."""
        next_free = np.full(len(self._bins), self._n_rows)
        visited = total = 0
        for number, table in enumerate(tables):
            if not table.columns:
                continue
            start = int(next_free[list(table.columns)].max())
            # A table may take several times its even share, and always leaves rows for those after it.
            room = (self._bins.shape[1] - start) // max(1, (len(tables) - number) // 8)
            if isinstance(table, GridTable):
                marks, left_out = self._grid_borders(table, room)
            else:
                marks, left_out = self._tree_borders(table, room)
            total += marks.shape[1] + left_out
            self._place(table, marks, start)
            next_free[list(table.columns)] = start + marks.shape[1]
            visited += marks.shape[1]
        return visited, total

    def _draw(self, column: int, count: int, intervals_only: bool = False) -> Ints:
        bins = np.flatnonzero(self._usable[column]).astype(np.int32)
        return self._rng.choice(bins[bins >= self._first_interval[column]] if intervals_only else bins, count)

    def _place(self, table: Table, marks: Ints, start: int) -> None:
        for column, column_marks in zip(table.columns, marks, strict=True):
            fixed = np.flatnonzero(column_marks != _FREE)
            self._bins[column, start + fixed], self._high[column, start + fixed] = np.divmod(column_marks[fixed], 2)
        self._n_rows = max(self._n_rows, start + marks.shape[1])

    def _corners(self, grid: GridTable, cells: Ints, high: int) -> tuple[Ints, Mask]:
        """The lowest or highest corner of each cell, within the intervals where it has any."""
        marks = np.empty((len(grid.axes), len(cells)), np.int32)
        for position, (axis, levels) in enumerate(zip(grid.axes, np.unravel_index(cells, grid.shape), strict=True)):
            bins = np.flatnonzero(self._usable[axis.column])[:: 1 if high else -1]
            bins = bins[np.argsort(bins >= self._first_interval[axis.column], kind="stable")]
            mark_of_level = np.full(axis.size, _FREE, np.int32)
            mark_of_level[axis.levels[bins]] = 2 * bins + high  # the last bin of each level stays
            marks[position] = mark_of_level[levels]
        return marks, (marks != _FREE).all(axis=0)

    def _sample(self, count: int, room: int) -> Ints:
        return (np.arange(count) if count <= room else self._rng.choice(count, room, replace=False)).astype(np.int32)

    def _grid_borders(self, grid: GridTable, room: int) -> tuple[Ints, int]:
        """Both corners of each cell, and how many there was no room for."""
        cells = self._sample(grid.cells, room // 2)
        corners = [self._corners(grid, cells, high) for high in (0, 1)]
        return np.hstack([marks[:, possible] for marks, possible in corners]), 2 * (grid.cells - len(cells))

    def _tree_borders(self, table: TreeTable, room: int) -> tuple[Ints, int]:
        """At each split: both sides of each edge, and the bins that have no order, such as missing or a label."""
        tree = table.tree
        owner = np.repeat(np.arange(tree.n_splits), np.diff(tree.edge_start))
        unordered = np.minimum(self._first_interval[tree.column], _MOST_UNORDERED_BINS)
        beyond = tree.edges >= unordered[owner]
        loose_owner = np.repeat(np.arange(tree.n_splits), unordered)
        loose_bins = np.arange(len(loose_owner)) - np.repeat(np.cumsum(unordered) - unordered, unordered)
        splits = np.concatenate([owner[beyond], owner[beyond], loose_owner], dtype=np.int32)
        forced = np.concatenate([2 * tree.edges[beyond] - 1, 2 * tree.edges[beyond], 2 * loose_bins])
        chosen = self._sample(len(splits), room)
        marks, possible = self._steer(table, splits[chosen], forced[chosen])
        return marks[:, possible], len(splits) - len(chosen)

    def _steer(self, table: TreeTable, nodes: Ints, forced: Ints) -> tuple[Ints, Mask]:
        draws = self._rng.integers(2**30, size=len(nodes))
        return steer(table.tree, nodes, forced, draws, self._all_usable, self._starts, self._first_interval)


def _first_interval(feature: Feature) -> int:
    return feature.first_interval if isinstance(feature, NumericFeature) else feature.n_bins


def _bin_ends(feature: Feature) -> Floats:
    """The encoded value of each mark."""
    ends = np.repeat(feature.examples(), 2)
    if isinstance(feature, NumericFeature):
        with np.errstate(over="ignore"):
            tops = np.append(np.nextafter(feature.cuts, -np.inf), np.inf)
            while (taken := np.isin(tops, feature.points)).any():
                tops[taken] = np.nextafter(tops[taken], -np.inf)
        ends[2 * feature.first_interval + 1 :: 2] = tops
    return ends
