"""Parts a model's slopes from its values, so that each can be listed by band."""

import numpy as np

from tablewright.rating.purifying import SIMPLIFY, check_size
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.grids import Axes, add_grids, axis_of, cells_of, common_axes, sample_bins
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, Table

_VALUE = Channel(0)
_MOST_FEATURES, _MOST_CELLS = 4, 100_000  # of a table with slopes. A wider one passes Excel's limit on a formula


def values_and_slopes(model: Model) -> tuple[list[Table], list[GridTable]]:
    """Tables of values alone, and grids that each hold the offsets and slopes of one of their features."""
    values: list[Table] = []
    by_columns: dict[tuple[int, ...], list[GridTable]] = {}
    for table in model.sums.tables:
        if not (sloped := {channel.column for channel in table.channels if channel != _VALUE}):
            values.append(table)
        elif isinstance(table, GridTable) and len(columns := sloped.union(table.columns)) <= _MOST_FEATURES:
            by_columns.setdefault(tuple(sorted(columns)), []).append(table)
        else:
            raise TablewrightError(
                f"The model has slopes in trees or in wide tables, which tables of bands cannot show. {SIMPLIFY}"
            )
    slopes = []
    for _, grids in sorted(by_columns.items()):
        is_number = {
            column: np.arange(feature.n_bins) >= feature.first_interval
            for column in sorted({channel.column for grid in grids for channel in grid.channels if channel != _VALUE})
            if isinstance(feature := model.features[column], NumericFeature)
        }
        axes: Axes = tuple(axis_of(column, acts.astype(np.int32)) for column, acts in is_number.items())
        for grid in grids:
            axes = common_axes(axes, grid.axes)
        check_size("cells with slopes", cells_of(axes), _MOST_CELLS)
        total, zeros = add_grids(grids, axes), np.zeros(cells_of(axes))
        cells, levels = dict(zip(total.channels, total.values.T, strict=True)), np.indices(total.shape)
        value = cells.get(_VALUE, zeros)
        for column, acts in is_number.items():
            place, channels = total.columns.index(column), (Channel(0, "offset", column), Channel(0, "slope", column))
            live = acts[sample_bins(axes[place])][levels[place].ravel()]
            offset, slope = (cells.get(channel, zeros) * live for channel in channels)
            value = value - offset * (slope == 0)  # it has no pivot to turn about
            slopes.append(GridTable(axes, channels, np.column_stack([offset * (slope != 0), slope])))
        values.append(GridTable(axes, (_VALUE,), value[:, None]))
    return values, slopes
