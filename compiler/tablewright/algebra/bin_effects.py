"""Each feature's effect by bin, with the other features drawn from the reference: its partial dependence."""

from collections.abc import Iterator, Sequence

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.contributions import cell_shares
from tablewright_runtime.features import Feature, NumericFeature, Reference
from tablewright_runtime.grids import level_shares
from tablewright_runtime.tables import GridTable, Table, TableSum


def bin_effects(features: Sequence[Feature], sums: TableSum, reference: Reference) -> list[Floats]:
    """For each feature [bins, outputs], up to a constant. Slopes are left out: each averages zero in its cell."""
    effects = [np.zeros((feature.n_bins, sums.n_outputs)) for feature in features]
    for table in sums.tables:
        values = np.zeros((table.cells, sums.n_outputs))
        for channel, cells in zip(table.channels, table.values.T, strict=True):
            if channel.part == "value":
                values[:, channel.output] = cells
        for column, effect in _by_bin(table, values, features, reference):
            effects[column] += effect
    return effects


def slope_terms_at_ends(features: Sequence[Feature], sums: TableSum, reference: Reference, column: int) -> Floats:
    """[2, bins]: what a feature's slopes add to a single output, at the start and the end of each of its intervals."""
    feature, terms = features[column], np.zeros((2, features[column].n_bins))
    if not isinstance(feature, NumericFeature) or feature.span is None:
        return terms
    totals = np.zeros((feature.n_bins, 2))
    for table in sums.tables:
        values = np.zeros((table.cells, 2))
        for channel, cells in zip(table.channels, table.values.T, strict=True):
            if channel.column == column:
                values[:, int(channel.part == "offset")] = cells
        if values.any():
            totals += cell_shares(table, features, reference) @ values
            effect = sum(part for at, part in _by_bin(table, values, features, reference) if at == column)
            totals += effect - reference[column] @ effect if column in table.columns else 0.0
    edges = np.concatenate([[-np.inf], feature.cuts, [np.inf]]).clip(*feature.span) - feature.centre
    slopes, offsets = totals[feature.first_interval :].T
    terms[:, feature.first_interval :] = slopes * np.stack([edges[:-1], edges[1:]]) - offsets
    return terms


def _by_bin(
    table: Table, values: Floats, features: Sequence[Feature], reference: Reference
) -> Iterator[tuple[int, Floats]]:
    """Parts [bins, columns of `values`] that add up to the effect of each feature of the table."""
    if isinstance(table, GridTable):
        shares = [level_shares(axis, reference) for axis in table.axes]
        for place, axis in enumerate(table.axes):
            cube = np.moveaxis(values.reshape(*table.shape, -1), place, -2)
            for other in (*shares[:place], *shares[place + 1 :]):
                cube = np.tensordot(other, cube, 1)
            yield axis.column, cube[axis.levels]
        return
    for leaf, box in table.tree.boxes(features):
        inside = np.array([reference[column] @ bins for column, bins in box.items()])
        for place, (column, bins) in enumerate(box.items()):
            yield column, np.outer(bins, values[leaf] * inside[:place].prod() * inside[place + 1 :].prod())
