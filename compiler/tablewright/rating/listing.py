"""A grid as a list of rows, one for each combination of bands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from math import prod

import numpy as np

from tablewright.rating.spelling import Band, Spelling
from tablewright_runtime.features import Feature
from tablewright_runtime.grids import add_grids
from tablewright_runtime.tables import Axis, GridTable


@dataclass(frozen=True, eq=False)
class Listing:
    source: GridTable
    spellings: Sequence[Spelling]  # of all the model's features
    grouped: bool  # whether labels that score alike share a row

    @cached_property
    def bands(self) -> list[list[Band]]:
        return [self.spellings[axis.column].bands(axis.levels, self.grouped) for axis in self.source.axes]

    @cached_property
    def grid(self) -> GridTable:
        """The source, with a cell for each row."""
        axes = []
        for axis, bands in zip(self.source.axes, self.bands, strict=True):
            levels = np.empty_like(axis.levels)
            for level, band in enumerate(bands):
                levels[band.bins] = level
            axes.append(Axis(axis.column, levels))
        return add_grids([self.source], tuple(axes))

    @property
    def headers(self) -> list[str]:
        return [header for column in self.source.columns for header in self.spellings[column].headers]

    def __len__(self) -> int:
        return prod(map(len, self.bands))

    def cells(self) -> Iterator[list[str | float]]:
        """For each row, what stands under `headers`."""
        return ([*chain(*(band.cells for band in bands))] for bands in product(*self.bands))

    def unknown_rows(self, feature: Feature) -> list[int]:
        """Of a one-way table on this feature: the rows that hold nothing but inputs that training never saw."""
        unknown = set(feature.unknown_bins or ())
        return [row for row, band in enumerate(self.bands[0]) if unknown.issuperset(band.bins)]

    def words(self, row: int) -> str:
        places = np.unravel_index(row, self.grid.shape)
        return " ; ".join(bands[place].words for bands, place in zip(self.bands, places, strict=True))
