"""The most rows that a table can have as filed, which is what `max_cells` limits. Unknown inputs add to its cells."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from tablewright.data.label_order import RankFeature
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature
from tablewright_runtime.record import UnknownRule
from tablewright_runtime.unknowns import bins_without_rows, unseen_label_bin


class Spare(NamedTuple):
    """What a feature adds to the tables that hold it."""

    own: int  # rows of its one-way table
    side: int  # bands along its side of a grid
    beside_grid: int  # rows of a one-way table that is there only for unknown inputs
    beside_map: int
    codes: int  # a special code always has a row of its own


def spare_rows(feature: Feature, shares: Floats, unknown: UnknownRule) -> Spare:
    lacking = bins_without_rows(feature, shares)
    is_number = unseen_label_bin(feature) is None and not isinstance(feature, RankFeature)
    codes = len(feature.specials) if is_number and isinstance(feature, NumericFeature) else 0
    unseen_codes = sum(number != MISSING_BIN for number in lacking) if is_number else 0
    has_others = not is_number or MISSING_BIN in lacking
    # A blank shares the row of the band that it scores as, but not that of a code.
    follows_code = has_others and codes > unseen_codes
    apart = codes + 2
    return Spare(
        own=unseen_codes + (follows_code if unknown == "worst" else has_others),
        side=unseen_codes + (has_others if unknown == "average" else follows_code),
        beside_grid=apart * (unknown == "refuse"),
        beside_map=apart * (unknown == "refuse" or (unknown == "average" and (has_others or unseen_codes > 0))),
        codes=codes,
    )


def rows_of_grid(shape: Sequence[int], spare: Sequence[Spare]) -> int:
    if len(shape) == 1:
        return shape[0] + spare[0].own
    bands = (size + side.side for size, side in zip(shape, spare, strict=True))
    return prod(bands) + sum(side.beside_grid for side in spare)


def rows_of_map(zone_of_cell: Ints, n_zones: int, spare: Sequence[Spare]) -> int:
    """A code scores as some strip of the map, and has a row for each zone along it."""
    x, y = spare
    along_x, along_y = (max(len(np.unique(strip)) for strip in strips) for strips in (zone_of_cell, zone_of_cell.T))
    n_rectangles = len(np.unique(zone_of_cell))  # the other zones hold the rows that lack a coordinate
    rows = n_rectangles + x.codes * along_x + y.codes * along_y + x.codes * y.codes
    return rows + (n_zones - n_rectangles) * (1 + x.codes) * (1 + y.codes) + x.beside_map + y.beside_map
