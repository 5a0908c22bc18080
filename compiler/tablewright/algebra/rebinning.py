"""Moves tables between two binnings of the same features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tablewright.algebra.common_bins import bins_in
from tablewright.algebra.moving import moved
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Axis, GridTable, Table, TableSum, TreeTable
from tablewright_runtime.trees import Tree


def rebin(sums: TableSum, old: Sequence[Feature], new: Sequence[Feature]) -> TableSum:
    """The same sum over features that differ only in their cuts, and have every cut that the tables use."""
    old_bins = [bins_in(after, before) for before, after in zip(old, new, strict=True)]

    def recut(table: Table) -> Table:
        if isinstance(table, GridTable):
            return replace(table, axes=tuple(Axis(a.column, a.levels[old_bins[a.column]]) for a in table.axes))
        tree, edges = table.tree, table.tree.edges.copy()
        edge_column = np.repeat(tree.column, np.diff(tree.edge_start))
        for column in tree.columns:
            on_column = edge_column == column
            edges[on_column] = np.searchsorted(old_bins[column], edges[on_column])
        return replace(table, tree=Tree(tree.column, tree.left, tree.right, tree.edge_start, edges))

    return TableSum(sums.intercept, tuple(map(recut, sums.tables)))


def drop_unused_cuts(model: Model) -> Model:
    """The same function, without the cuts at which no table changes."""
    starts_a_band = [np.zeros(feature.n_bins, np.bool_) for feature in model.features]
    for table in model.sums.tables:
        if isinstance(table, TreeTable):
            for split, column in enumerate(table.tree.column):
                starts_a_band[column][list(table.tree.right_set(split))] = True
        else:
            for axis in table.axes:
                starts_a_band[axis.column][1:] |= axis.levels[1:] != axis.levels[:-1]
    features = tuple(
        feature.with_cuts(feature.cuts[used[feature.first_interval + 1 :]])
        if isinstance(feature, NumericFeature)
        else feature
        for feature, used in zip(model.features, starts_a_band, strict=True)
    )
    reference = model.reference and tuple(
        np.bincount(bins_in(before, after), shares, after.n_bins).astype(np.float64)
        for before, after, shares in zip(model.features, features, model.reference, strict=True)
    )
    return replace(model, features=features, sums=rebin(model.sums, model.features, features), reference=reference)


def drop_unused_features(model: Model) -> Model:
    """The same function, without the inputs that no table reads. A constant keeps them all."""
    slopes = (column for _, column in model.sums.slopes)
    if not (kept := sorted({column for table in model.sums.tables for column in table.columns}.union(slopes))):
        return model
    places = {column: place for place, column in enumerate(kept)}
    record, names = model.record, {model.features[column].name for column in kept}
    sets = record.allowed_interactions
    record = record.replace(
        monotone={name: direction for name, direction in record.monotone.items() if name in names},
        trends={name: trend for name, trend in record.trends.items() if name in names},
        allowed_interactions=sets and tuple(tuple(name for name in members if name in names) for members in sets),
    )
    return replace(
        model,
        features=tuple(model.features[column] for column in kept),
        sums=TableSum(model.sums.intercept, tuple(moved(table, places, {}) for table in model.sums.tables)),
        reference=model.reference and tuple(model.reference[column] for column in kept),
        record=record,
    )
