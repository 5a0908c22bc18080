"""A synthetic model with every size of feature and of look-up that blocks of rows treat differently."""

import numpy as np

from tablewright_runtime.features import NumericFeature, TextFeature, bin_rows, segment_starts
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum, TreeTable
from tablewright_runtime.trees import Tree, edges_of

# Counts of cuts on each side of a full search tree, and of a bin's number that takes a second byte.
CUTS = (0, 1, 5, 6, 13, 14, 29, 30, 61, 62, 125, 126, 253, 254, 255, 700, 3)


def wide_model():
    random = np.random.default_rng(0)
    features = [NumericFeature(f"x{n}", np.sort(random.normal(size=size))) for n, size in enumerate(CUTS)]
    features += [NumericFeature("coded", np.array([0.0, 2.5]), (-9.0, 0.0)), TextFeature("text", tuple("abcdefghi"))]
    # Each code has an interval to itself, which no value reaches: 255 edges, but 260 bins.
    codes = np.arange(-9.0, -4.0)
    cuts = np.sort([*codes, *np.nextafter(codes, 0), *random.normal(size=243)])
    features.insert(-2, NumericFeature("fenced", cuts, tuple(codes.tolist())))
    unused = CUTS.index(3)
    used = [column for column in range(len(features)) if column != unused]
    axes = [Axis(column, np.arange(features[column].n_bins, dtype=np.int32)) for column in used]
    tables = [GridTable((axis,), (Channel(0),), random.normal(size=(axis.size, 1))) for axis in axes]
    tables += [_full_tree(features, used, depth, random) for depth in (2, 3, 3, 5, 7, 8, 9)]
    reference = tuple(random.dirichlet(np.ones(feature.n_bins)) for feature in features)
    record = Record(objective="synthetic", source="synthetic")
    return Model(tuple(features), TableSum(np.ones(1), tuple(tables)), "identity", record, reference)


def _full_tree(features, used, depth, random):
    n_splits = 2**depth - 1
    columns, sets = random.choice(used[:5] + used[-4:], n_splits), []
    for column in columns:
        bins = np.arange(features[column].n_bins)
        goes_right = bins >= random.integers(len(bins))
        goes_right[random.integers(2) * random.integers(len(bins))] = random.integers(2)  # missing, or any other
        sets.append(edges_of(goes_right))
    children = np.arange(1, 2 * n_splits + 1)
    children = np.where(children < n_splits, children, ~(children - n_splits))
    tree = Tree.of(columns, children[::2], children[1::2], sets)
    return TreeTable(tree, (Channel(0),), random.normal(size=(n_splits + 1, 1)))


def rows_at_the_edges(features, n_rows, kind):
    random, columns = np.random.default_rng(1), []
    for feature in features:
        values = feature.examples().astype(kind)
        if isinstance(feature, NumericFeature):
            starts = segment_starts(feature).astype(kind)
            values = np.concatenate([values, starts, np.nextafter(starts, -np.inf), [-np.nan, -0.0, np.inf]])
        columns.append(random.choice(values, n_rows))
    return np.ascontiguousarray(np.column_stack(columns), kind)


def located_sums(model, rows):
    """[N, 1], by each table's own search and none of the plans."""
    bins = bin_rows(model.features, rows.astype(np.float64))
    return model.sums.intercept + sum(table.values[table.locate(bins)] for table in model.sums.tables)
