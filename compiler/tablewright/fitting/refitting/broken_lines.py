"""A linear term with caps or knots, such as `np.minimum(age, 70)`, which a refit must keep in one piece."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, Table


@dataclass(frozen=True, eq=False)
class BrokenLine:
    """A piece is a band of the sloped feature. The grid has one line for each cell of its other features."""

    slope: Channel
    cells: Ints  # [pieces, lines]
    slopes: Floats  # likewise
    ends: Floats  # of the pieces, from the feature's centre
    joined: Mask  # whether each piece starts where the one before it stops

    @classmethod
    def of(cls, model: Model, table: Table) -> Self | None:
        """None unless some pieces meet or share a slope. Those that DirectRS fits do neither."""
        sloped = [channel for channel in table.channels if channel.part == "slope"]
        if not isinstance(table, GridTable) or len(sloped) != 1 or sloped[0].column not in table.columns:
            return None
        feature, place = model.features[sloped[0].column], table.columns.index(sloped[0].column)
        assert isinstance(feature, NumericFeature) and feature.clip
        levels = table.axes[place].levels[feature.first_interval :]
        starts = np.flatnonzero(np.diff(levels, prepend=-1))
        if not 1 < len(starts) == len(set(levels.tolist())):
            return None
        numbered = np.arange(table.cells, dtype=np.int32).reshape(table.shape)
        cells = np.moveaxis(numbered, place, 0).reshape(table.shape[place], -1)[levels[starts]]
        parts = {channel.part: table.values[cells, n] for n, channel in enumerate(table.channels)}
        slopes, at_centre = parts["slope"], parts.get("value", 0.0) - parts.get("offset", np.zeros(cells.shape))
        ends = np.array([-np.inf, *feature.cuts[starts[1:] - 1], np.inf]).clip(*feature.clip) - feature.centre
        jumps = np.diff(at_centre, axis=0) + np.diff(slopes, axis=0) * ends[1:-1, None]
        joined = (np.abs(jumps) <= 1e-9 * (1 + np.abs(at_centre).max())).all(axis=1)
        line = cls(sloped[0], cells, slopes, ends, joined)
        return line if joined.any() or any(pieces.sum() > 1 for pieces in line.sharing_a_slope()) else None

    def sharing_a_slope(self) -> Iterator[Mask]:
        """Sets of pieces. Flat ones are in none."""
        left = self.slopes.any(axis=1)
        while left.any():
            yield (pieces := left & np.isclose(self.slopes, self.slopes[left.argmax()], 1e-9, 0).all(axis=1))
            left = left & ~pieces

    def joints(self, n_cells: int) -> Floats:
        """Equations in the cells' changes, which are zero if pieces that meet move alike."""
        unit = np.eye(n_cells)
        return np.asarray(unit[self.cells[1:][self.joined].ravel()] - unit[self.cells[:-1][self.joined].ravel()])

    def ramp(self, pieces: Mask, n_cells: int) -> tuple[Floats, Floats]:
        """By cell, the height at the centre and the slope of a line that rises only in `pieces`."""
        rises = pieces.astype(np.float64)
        heights = np.cumsum([0.0, *(-np.diff(rises) * self.ends[1:-1])])
        by_cell = np.zeros((2, n_cells))
        by_cell[:, self.cells] = np.stack([heights, rises])[:, :, None]
        return by_cell[0], by_cell[1]
