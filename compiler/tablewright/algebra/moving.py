"""Writes tables over other features: in another order, with finer bins, or with some held at a value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tablewright.algebra.packing import Packing, Piece
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.grids import add_grids, axis_of, common_axes, sample_bins
from tablewright_runtime.tables import Axis, Channel, GridTable, Table, TableSum, TreeTable, by_channel, with_cells
from tablewright_runtime.trees import Edges, Tree, edges_of


def moved(table: Table, columns: Mapping[int, int], origins: Mapping[int, Ints]) -> Table:
    """`columns` gives each old column's new place, and `origins` the old bin of each new one where they differ."""
    channels = tuple(c if c.part == "value" else c._replace(column=columns[c.column]) for c in table.channels)
    placed = (
        moved_grid(table, columns, origins) if isinstance(table, GridTable) else moved_tree(table, columns, origins)
    )
    return replace(placed, channels=channels)


def moved_tree(table: TreeTable, columns: Mapping[int, int], origins: Mapping[int, Ints]) -> TreeTable:
    tree, tested = table.tree, table.tree.column.tolist()
    if origins.keys() & tree.columns:
        sets = [tree.right_set(split) for split in range(tree.n_splits)]
        for split, column in enumerate(tested):
            if column in origins:
                sets[split] = edges_of(np.searchsorted(sets[split], origins[column], "right") % 2 == 1)
        tree = Tree.of(tested, tree.left.tolist(), tree.right.tolist(), sets)
    return replace(table, tree=replace(tree, column=np.array([columns[column] for column in tested], np.int32)))


def moved_grid(grid: GridTable, columns: Mapping[int, int], origins: Mapping[int, Ints]) -> GridTable:
    axes = [Axis(columns[a.column], a.levels[origins.get(a.column, slice(None))]) for a in grid.axes]
    order = np.argsort([axis.column for axis in axes]).tolist()
    values = grid.cube.transpose(*order, len(order)).reshape(grid.values.shape)
    return GridTable(tuple(axes[place] for place in order), grid.channels, values)


def with_slopes_for(table: Table, column: int, old: NumericFeature, new: NumericFeature) -> Iterator[Table]:
    """Tables that add up to one which is on the bins of `new`, but whose slopes are still those of `old`.

    `new` may have another centre, a wider clip with cuts at the old one's ends, and more special codes.
    """
    slope_channels = [channel for channel in table.channels if channel.column == column]
    if not slope_channels or old.clip is None or new.clip is None:
        yield table
        return
    cells = by_channel(table)
    if kept := {channel: part for channel, part in cells.items() if channel.column != column}:
        yield with_cells(table, kept)
    edges, n_codes = np.concatenate([[-np.inf], new.cuts, [np.inf]]).clip(*new.clip), new.first_interval
    below = np.concatenate([np.zeros(n_codes, np.bool_), (edges[1:] <= old.clip[0]) & (edges[:-1] < old.clip[0])])
    above = np.concatenate([np.zeros(n_codes, np.bool_), (edges[:-1] >= old.clip[1]) & (edges[1:] > old.clip[1])])
    sloped = {}
    for output in sorted({channel.output for channel in slope_channels}):
        slope, offset = Channel(output, "slope", column), Channel(output, "offset", column)
        sloped[slope] = cells.get(slope, np.zeros(table.cells))
        sloped[offset] = cells.get(offset, 0.0) - sloped[slope] * (new.centre - old.centre)
    yield _gated(with_cells(table, sloped), column, ~(below | above))
    flats = [(below, old.clip[0]), (above, old.clip[1])]
    flats += [(np.arange(new.n_bins) == 1 + place, code) for place, code in enumerate(new.specials)]
    for place, (bins, value) in enumerate(flats):
        if bins.any() and (place < 2 or value not in old.points):
            yield _gated(with_cells(table, _slope_terms(table, column, old, value)), column, bins)


def held_at(sums: TableSum, features: Sequence[Feature], column: int, value: float) -> TableSum:
    """The sum where a feature has this encoded value. No table reads the feature any more."""
    feature, intercept, tables = features[column], sums.intercept.copy(), []
    held_bin = int(feature.bin(np.array([value]))[0])
    for table in sums.tables:
        if isinstance(feature, NumericFeature) and any(channel.column == column for channel in table.channels):
            cells = {c: part for c, part in zip(table.channels, table.values.T, strict=True) if c.column != column}
            for channel, terms in _slope_terms(table, column, feature, value).items():
                cells[channel] = cells.get(channel, 0.0) + terms * (held_bin >= feature.first_interval)
            table = with_cells(table, cells)
        if column in table.columns:
            table = (
                _sliced(table, column, held_bin) if isinstance(table, GridTable) else _pruned(table, column, held_bin)
            )
        if table.columns:
            tables.append(table)
        else:
            tables += grids_of_constant(table, features, intercept)
    return TableSum(intercept, tuple(tables))


def grids_of_constant(table: Table, features: Sequence[Feature], intercept: Floats) -> Iterator[GridTable]:
    """Of a table with one cell: adds its values to `intercept`, and gives a grid for each slope and offset."""
    for channel, number in zip(table.channels, table.values[0], strict=True):
        if channel.part == "value":
            intercept[channel.output] += number
        else:
            whole = Axis(channel.column, np.zeros(features[channel.column].n_bins, np.int32))
            yield GridTable((whole,), (channel,), np.array([[number]]))


def packed(sums: TableSum, budget: int) -> TableSum:
    """With grids on the same features added up, as far as the budget allows."""
    packing = Packing(budget)
    for table in sums.tables:
        if isinstance(table, GridTable):
            packing.add(Piece.of_grid(table))
    return TableSum(sums.intercept, (*packing.grids(), *(t for t in sums.tables if isinstance(t, TreeTable))))


def added(table: Table, amounts: Mapping[Channel, Floats]) -> Table:
    """The table with an amount added to each cell of some channels, which may be new."""
    cells = by_channel(table)
    cells |= {channel: cells.get(channel, 0.0) + amount for channel, amount in amounts.items()}
    return replace(table, channels=tuple(cells), values=np.column_stack(list(cells.values())))


def _slope_terms(table: Table, column: int, feature: NumericFeature, value: float) -> dict[Channel, Floats]:
    """What a feature's slopes add in each cell, at one ordinary value."""
    assert feature.clip
    distance = float(np.clip(np.nan_to_num(value), *feature.clip)) - feature.centre
    terms: dict[Channel, Floats] = {}
    for channel, cells in zip(table.channels, table.values.T, strict=True):
        if channel.column == column:
            total = Channel(channel.output)
            terms[total] = terms.get(total, 0.0) + cells * (distance if channel.part == "slope" else -1.0)
    return terms


def _gated(table: Table, column: int, bins: Mask) -> Table:
    """The table in these bins of a feature, and zero in the others."""
    if bins.all():
        return table
    if isinstance(table, GridTable):
        grid = add_grids([table], common_axes(table.axes, (axis_of(column, bins.astype(np.int32)),)))
        place = grid.columns.index(column)
        inside = bins[sample_bins(grid.axes[place])][np.indices(grid.shape)[place].ravel()]
        return replace(grid, values=np.where(inside[:, None], grid.values, 0.0))
    tree = table.tree
    left, right = (np.where(side >= 0, side + 1, side).tolist() for side in (tree.left, tree.right))
    sets = [edges_of(bins), *map(tree.right_set, range(tree.n_splits))]
    gated = Tree.of([column, *tree.column.tolist()], [~tree.n_leaves, *left], [1 if left else ~0, *right], sets)
    return TreeTable(gated, table.channels, np.vstack([table.values, np.zeros(len(table.channels))]))


def _sliced(grid: GridTable, column: int, held_bin: int) -> GridTable:
    place = grid.columns.index(column)
    values = grid.cube.take(grid.axes[place].levels[held_bin], place).reshape(-1, len(grid.channels))
    return GridTable(grid.axes[:place] + grid.axes[place + 1 :], grid.channels, values)


def _pruned(table: TreeTable, column: int, held_bin: int) -> TreeTable:
    tree = table.tree
    tested: list[int] = []
    children: tuple[list[int], list[int]] = [], []
    sets: list[Edges] = []
    leaves: list[int] = []
    stack = [(tree.root, -1, 0)]  # a node, with the new split above it and its side of that
    while stack:
        node, above, side = stack.pop()
        while node >= 0 and tree.column[node] == column:
            node = int((tree.right if sum(edge <= held_bin for edge in tree.right_set(node)) % 2 else tree.left)[node])
        number = ~len(leaves) if node < 0 else len(tested)
        if above >= 0:
            children[side][above] = number
        if node < 0:
            leaves.append(~node)
            continue
        tested.append(int(tree.column[node]))
        sets.append(tree.right_set(node))
        for numbers in children:
            numbers.append(0)
        stack += [(int(tree.right[node]), number, 1), (int(tree.left[node]), number, 0)]
    return TreeTable(Tree.of(tested, *children, sets), table.channels, table.values[leaves])
