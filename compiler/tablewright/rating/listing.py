"""A table as a list of rows, each with a band of every feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from math import prod

import numpy as np

from tablewright.rating.spelling import Band, Spelling
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, Reference
from tablewright_runtime.grids import add_grids, axes_of_splits, grid_of_leaves
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Axis, GridTable, Table, TreeTable

_READABLE_CELL, _FULL_CELL = 200, 30_000  # letters


@dataclass(frozen=True, eq=False)
class Listing:
    """A grid has a row for each combination of bands, and a tree of zones a row for each rectangle."""

    source: Table
    features: Sequence[Feature]  # all the model's
    spellings: Sequence[Spelling]
    room: int  # letters, for labels that score alike to share a row. With 0, each label and missing has its own
    refuses: bool = False  # unknown inputs have rows apart from the others

    @classmethod
    def of(cls, model: Model, table: Table, spellings: Sequence[Spelling], exact: bool = False) -> "Listing":
        """A filed table has a row for each cell. Other one-way tables let each label be given a value of its own."""
        is_one_way = len(table.columns) == 1
        if model.record.filed:
            return cls(table, model.features, spellings, _FULL_CELL, is_one_way and model.record.unknown == "refuse")
        return cls(table, model.features, spellings, 0 if is_one_way or exact else _READABLE_CELL)

    @property
    def columns(self) -> tuple[int, ...]:
        return self.source.columns

    @property
    def names(self) -> list[str]:
        return [self.features[column].name for column in self.columns]

    @property
    def name(self) -> str:
        return " x ".join(self.names)

    @property
    def headers(self) -> list[str]:
        return [header for column in self.columns for header in self.spellings[column].headers]

    @cached_property
    def bands(self) -> list[list[Band]]:
        """Of each axis of `grid`."""
        bands = []
        for axis in self._as_grid.axes:
            levels = axis.levels.copy()
            if self.refuses:
                levels[list(self.features[axis.column].unknown_bins or ())] += axis.size
            bands.append(self.spellings[axis.column].bands(levels, self.room))
        return bands

    @cached_property
    def grid(self) -> GridTable:
        """The source, with a level for each band. Unless the source is a tree, its cells are the rows."""
        axes = []
        for axis, bands in zip(self._as_grid.axes, self.bands, strict=True):
            levels = np.empty_like(axis.levels)
            for level, band in enumerate(bands):
                levels[band.bins] = level
            axes.append(Axis(axis.column, levels))
        return add_grids([self._as_grid], tuple(axes))

    @cached_property
    def rows(self) -> list[tuple[Band, ...]]:
        if isinstance(self.source, GridTable):
            return list(product(*self.bands))
        rows: list[tuple[Band, ...]] = []
        for _, box in self.source.tree.boxes(self.features):
            sides = []
            for column in self.columns:
                inside = box.get(column, np.ones(self.features[column].n_bins, np.bool_))
                bands = self.spellings[column].bands(inside.astype(np.int32), self.room)
                sides.append([band for band in bands if inside[band.bins[0]]])
            rows += product(*sides)
        return rows

    @cached_property
    def row_of_cell(self) -> Ints:
        """For each cell of `grid`."""
        rows = np.arange(self.grid.cells, dtype=np.int32).reshape(self.grid.shape)
        for row, bands in enumerate(self.rows if isinstance(self.source, TreeTable) else ()):
            rows[np.ix_(*(axis.levels[band.bins] for axis, band in zip(self.grid.axes, bands, strict=True)))] = row
        return rows.ravel()

    @cached_property
    def numbers(self) -> Floats:
        """[rows, channels]."""
        numbers = np.empty((len(self), len(self.source.channels)))
        numbers[self.row_of_cell] = self.grid.values
        return numbers

    @property
    def values(self) -> Floats:
        return self.numbers[:, 0]

    def __len__(self) -> int:
        return prod(map(len, self.bands)) if isinstance(self.source, GridTable) else len(self.rows)

    def locate(self, bins: Ints) -> Ints:
        """The table's row for each row of data, given bins [F, N]."""
        return self.row_of_cell[self.grid.locate(bins)]

    def shares(self, reference: Reference) -> Floats:
        """With the features drawn independently."""
        by_axis = [np.bincount(axis.levels, reference[axis.column]) for axis in self.grid.axes]
        return np.bincount(self.row_of_cell, prod(np.ix_(*by_axis), start=np.ones(1)).ravel()).astype(np.float64)

    def cells(self) -> Iterator[list[str | float]]:
        """For each row, what stands under `headers`."""
        return ([*chain(*(band.cells for band in bands))] for bands in self.rows)

    def unknown_rows(self) -> list[int]:
        """Of a one-way table: the rows that hold nothing but inputs that training never saw."""
        unknown = set(self.features[self.columns[0]].unknown_bins or ())
        return [row for row, (band,) in enumerate(self.rows) if unknown.issuperset(band.bins)]

    def words(self, row: int) -> str:
        return " ; ".join(band.words for band in self.rows[row])

    @cached_property
    def _as_grid(self) -> GridTable:
        return as_grid(self.source, self.features)


def as_grid(table: Table, features: Sequence[Feature]) -> GridTable:
    if isinstance(table, GridTable):
        return table
    axes = axes_of_splits(table.tree, range(table.tree.n_splits), features)
    numbered = TreeTable(table.tree, table.channels[:1], np.arange(table.cells, dtype=np.float64)[:, None])
    leaves = grid_of_leaves(numbered, range(table.cells), axes).values[:, 0].astype(np.intp)
    return GridTable(axes, table.channels, table.values[leaves])
