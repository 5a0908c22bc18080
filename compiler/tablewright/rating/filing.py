"""A model's tables as they are shown and filed. Whatever lists bands and their numbers reads them here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tablewright.algebra.moving import added
from tablewright.rating.listing import Listing
from tablewright.rating.purifying import MOST_TABLES, as_grids, check_size, joined, purified
from tablewright.rating.selections import override_grids
from tablewright.rating.slopes import values_and_slopes
from tablewright.rating.spelling import Spelling, spelling_of
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.contributions import cell_shares
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature, Reference
from tablewright_runtime.grids import add_grids, axis_of, common_axes
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, TreeTable

_MERGED_CELLS = 4096
_VALUE, _POINTS = Channel(0), Channel(1)


class Slope(NamedTuple):
    """In each row of a table, the raw score gains `per_unit * (clip(x) - pivot)` for one of its features."""

    table: Listing
    column: int
    per_unit: Floats  # zero where the feature is missing or special
    pivot: Floats


@dataclass(frozen=True, eq=False)
class Filing:
    """`raw = base + a value from each table + any slopes`, and a card's points likewise.

    A filed model's tables are listed as stored. Any other's are first purified: a one-way table becomes its feature's
    effect averaged over the others, and every table averages zero. Neighbours with equal numbers are one band.
    """

    model: Model
    exact: bool = False  # for programs: every digit of a cut, and labels as they are
    fallback: Reference | None = None  # shares for a model that has no reference
    most_rows: int = 2_000_000

    def __post_init__(self) -> None:
        if self.model.sums.n_outputs > 1:
            raise TablewrightError(
                f"Rating tables hold one score, and this model has {self.model.sums.n_outputs}. "
                "Fit a model for each class, or read this one with tw.report."
            )

    @cached_property
    def spellings(self) -> list[Spelling]:
        return [spelling_of(feature, self.exact) for feature in self.model.features]

    @cached_property
    def shares(self) -> Reference:
        """Zeros if none are known, and then nothing moves between tables."""
        return self.model.reference or self.fallback or tuple(np.zeros(f.n_bins) for f in self.model.features)

    @cached_property
    def tables(self) -> list[Listing]:
        """One-way tables come first."""
        tables = [Listing.of(self.model, table, self.spellings, self.exact) for table in self._both.tables]
        check_size("tables", len(tables), MOST_TABLES)
        check_size("rows", sum(map(len, tables)), self.most_rows)
        return tables

    @property
    def base(self) -> float:
        return float(self._both.intercept[0])

    @property
    def base_points(self) -> float:
        assert self.model.card
        real = self.model.card.scale.offset + self.points_per_unit * self.base
        return float(self._both.intercept[1]) if self._is_whole else real

    @property
    def points_per_unit(self) -> float:
        assert self.model.card
        return self.model.card.scale.slope

    def points(self, table: Listing) -> Floats:
        return table.numbers[:, 1] if self._is_whole else self.points_per_unit * table.values + 0.0

    @cached_property
    def one_way(self) -> dict[int, Listing]:
        """By column."""
        return {table.columns[0]: table for table in self.tables if len(table.columns) == 1}

    @cached_property
    def sums(self) -> TableSum:
        """The raw score: a table for each of `tables`, then those of the slopes."""
        values = (replace(table, channels=(_VALUE,), values=table.values[:, :1]) for table in self._both.tables)
        return TableSum(self._both.intercept[:1], (*values, *self._split[1]))

    @cached_property
    def slopes(self) -> list[Slope]:
        slopes = []
        for grid in self._split[1]:
            table = next(
                table for table in self.tables if table.columns == grid.columns and table.source.kind == "grid"
            )
            column = grid.channels[0].column
            feature = self.model.features[column]
            assert isinstance(feature, NumericFeature)
            offset, per_unit = add_grids([grid], table.grid.axes).values.T
            slopes.append(Slope(table, column, per_unit, feature.centre + offset / np.where(per_unit, per_unit, 1.0)))
        return slopes

    def feature_bands(self, column: int) -> tuple[Ints, list[str]]:
        """The band of each bin, and their names: the one-way table's, or else the finest of the other tables."""
        if column in self.one_way:
            table = self.one_way[column]
        else:
            axes = _flat(self.model, column).axes
            for other in self.tables:
                axes = common_axes(axes, tuple(axis for axis in other.grid.axes if axis.column == column))
            table = Listing.of(self.model, GridTable(axes, (_VALUE,), np.zeros((axes[0].size, 1))), self.spellings)
        return table.grid.axes[0].levels, [band.words for band in table.bands[0]]

    @property
    def _is_whole(self) -> bool:
        return bool(self.model.card and self.model.card.whole_points)

    @cached_property
    def _split(self) -> tuple[list[Table], list[GridTable]]:
        return values_and_slopes(self.model)

    @cached_property
    def _both(self) -> TableSum:
        """Values and any whole points side by side, on the same bands."""
        model, (values, slopes) = self.model, self._split
        intercept, tables = self._merged(TableSum(model.sums.intercept, tuple(values)))
        if not model.record.filed:
            # An edit stays in its own cell: it is taken out before the tables are purified, and then put back.
            edits = [
                replace(grid, channels=(_VALUE,), values=grid.values[:, :1])
                for grid in override_grids(model.features, model.record.overrides).values()
            ]
            undone = (replace(grid, values=-grid.values) for grid in edits)
            intercept, tables = self._merged(TableSum(intercept, (*tables, *undone))) if edits else (intercept, tables)
            intercept, purer = purified(intercept, [t for t in tables if isinstance(t, GridTable)], self.shares)
            tables = [*purer, *edits]
        if model.record.unknown == "refuse":  # a feature's one-way table refuses for all that hold the feature
            tables += [_flat(model, column) for column in {column for table in tables for column in table.columns}]
        if model.card and (whole := model.card.whole_points):
            tables += [replace(table, channels=(_POINTS,)) for table in whole.tables]
            intercept = np.concatenate([intercept, whole.intercept])
        channels = (_VALUE, _POINTS)[: len(intercept)]
        intercept, tables = self._merged(TableSum(intercept, tuple(_widened(table, channels) for table in tables)))
        sloped = {grid.columns: grid for grid in slopes}
        for place, table in enumerate(tables):
            if isinstance(table, GridTable):
                table = joined(table, model.features)
                if grid := sloped.pop(table.columns, None):
                    table = add_grids([table], common_axes(table.axes, grid.axes))
                tables[place] = table
        return TableSum(intercept, tuple(tables))

    def _merged(self, sums: TableSum) -> tuple[Floats, list[Table]]:
        """Tables on the same features are added up. A filed model's trees, which are zones of a map, stay trees."""
        zones: dict[bytes, TreeTable] = {}
        others = []
        for table in sums.tables:
            if isinstance(table, TreeTable) and self.model.record.filed and len(table.columns) == 2:
                tree = table.tree
                key = np.concatenate([tree.column, tree.left, tree.right, tree.edge_start, tree.edges]).tobytes()
                zones[key] = replace(table, values=table.values + (zones[key].values if key in zones else 0.0))
            else:
                others.append(table)
        intercept, grids = as_grids(self.model.features, TableSum(sums.intercept, tuple(others)), _MERGED_CELLS)
        return intercept, [*grids, *zones.values()]


def as_filed(model: Model, *, is_pure: bool = False) -> Model:
    """The same function, stored as it is shown. With `is_pure`, its tables are only centred, and gain no cell."""
    if is_pure:
        reference, stored = model.require_reference(), model.sums.tables
        means = [cell_shares(table, model.features, reference) @ table.values for table in stored]
        tables = tuple(replace(table, values=table.values - mean) for table, mean in zip(stored, means, strict=True))
        sums = TableSum(model.sums.intercept + sum(means), tables)
    else:
        sums = Filing(replace(model, record=model.record.replace(filed=False))).sums
    return replace(model, sums=sums, record=model.record.replace(filed=True))


def filed_if_one_way(model: Model) -> Model:
    """One-way tables, stored at the levels that they are shown at, which a new reference then leaves alone."""
    is_one_way = (
        isinstance(t, GridTable) and len({*t.columns, *(c.column for c in t.channels if c != _VALUE)}) == 1
        for t in model.sums.tables
    )
    if model.record.filed or model.sums.n_outputs > 1 or len(model.features) > MOST_TABLES or not all(is_one_way):
        return model
    filed = replace(model, record=model.record.replace(filed=True))
    shown, stored = Filing(model).one_way, Filing(filed).one_way
    intercept, tables = model.sums.intercept, list(model.sums.tables)
    for place, table in enumerate(tables):
        if (column := table.columns[0]) in shown and column in stored:
            new, old = (
                side.grid.values[side.grid.axes[0].levels[-1], 0] for side in (shown.pop(column), stored[column])
            )
            intercept, tables[place] = intercept - (new - old), added(table, {_VALUE: np.full(table.cells, new - old)})
    return replace(filed, sums=TableSum(intercept, tuple(tables)))


def _widened(table: Table, channels: tuple[Channel, ...]) -> Table:
    values = np.zeros((table.cells, len(channels)))
    values[:, [channels.index(channel) for channel in table.channels]] = table.values
    return replace(table, channels=channels, values=values)


def _flat(model: Model, column: int) -> GridTable:
    return GridTable((axis_of(column, np.zeros(model.features[column].n_bins, np.int32)),), (_VALUE,), np.zeros((1, 1)))


def within_max_cells(before: Model, after: Model) -> Model:
    """`after`, which treats unknown inputs otherwise, unless their rows break the rule that `before` kept."""
    if after is not before and (most := before.record.max_cells):
        had, has = (sum(map(len, Filing(model).tables)) for model in (before, after))
        if had <= most < has:
            raise TablewrightError(
                f"With unknown={after.record.unknown!r} the tables have {has} rows, and this model was fitted to "
                f"max_cells={most}. Fit it again with that unknown= (--unknown), which leaves room for them."
            )
    return after
