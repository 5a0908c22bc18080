"""The cells that were set by hand, as tables: how far each selected value is from the indicated one."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, reduce

import numpy as np

from tablewright.rating.listing import Listing
from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.features import Feature
from tablewright_runtime.grids import Axes, add_grids, axis_of, common_axes, level_shares, sample_bins
from tablewright_runtime.model import Model
from tablewright_runtime.overrides import Band, Override
from tablewright_runtime.tables import Channel, GridTable

CHANGE, TYPED = Channel(0), Channel(1)
_TRACE = 1e-100  # lets cells with no rows be averaged evenly


def base_change(model: Model) -> float:
    return sum((cell.change for cell in model.record.overrides if not cell.bands), 0.0)


def override_grids(features: Sequence[Feature], overrides: Sequence[Override]) -> dict[tuple[int, ...], GridTable]:
    """By columns. `CHANGE` is on the link scale, and `TYPED` is above 0 where a value was typed."""
    place = {feature.name: column for column, feature in enumerate(features)}
    by_columns = defaultdict(list)
    for cell in overrides:
        if cell.bands:
            bands = sorted(cell.bands, key=lambda band: place[band.feature])
            by_columns[tuple(place[band.feature] for band in bands)].append((bands, cell))

    @cache
    def bins(band: Band) -> Mask:
        return band.bins(features[place[band.feature]])

    grids = {}
    for columns, cells in by_columns.items():
        distinct = dict.fromkeys(band for bands, _ in cells for band in bands)
        axes: Axes = ()
        for band in distinct:
            axes = common_axes(axes, (axis_of(place[band.feature], bins(band).astype(np.int32)),))
        cube, samples = np.zeros((*(axis.size for axis in axes), 2)), list(map(sample_bins, axes))
        for bands, cell in cells:
            box = np.ix_(*(bins(band)[sample] for band, sample in zip(bands, samples, strict=True)))
            cube[box] += cell.change, not cell.merged
        grids[columns] = GridTable(axes, (CHANGE, TYPED), cube.reshape(-1, 2))
    return grids


def indicated_values(model: Model, tables: Sequence[Listing]) -> list[Floats]:
    """For each row of each table, on the link scale. Bands that were merged have the mean of theirs."""
    grids, found = override_grids(model.features, model.record.overrides), []
    for table in tables:
        if (changes := grids.pop(table.columns, None)) is None:
            found.append(table.values)
            continue
        axes = common_axes(table.grid.axes, changes.axes)
        numbered = GridTable(table.grid.axes, (CHANGE,), table.row_of_cell[:, None].astype(np.float64))
        rows = add_grids([numbered], axes).values[:, 0].astype(np.intp)
        by_cell = add_grids([changes], axes).values[:, 0]
        shares = (level_shares(axis, model.reference) if model.reference else np.ones(axis.size) for axis in axes)
        weights = reduce(np.multiply.outer, shares).ravel() + _TRACE
        shown = np.exp(-by_cell) if model.link == "log" else -by_cell
        mean = np.bincount(rows, weights * shown) / np.bincount(rows, weights)
        found.append(table.values + (np.log(mean) if model.link == "log" else mean))
    return found
