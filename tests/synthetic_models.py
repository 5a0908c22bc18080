"""Random models of every shape, and a naive evaluator that shares no code with the product."""

import math

import numpy as np

from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum, TreeTable
from tablewright_runtime.trees import Tree, edges_of

AWKWARD_LABELS = (
    "a",
    "A",
    "a ",
    "it's",
    'say "x"',
    "back\\slash",
    "two\nlines",
    "-- */ ??/",
    "{{ x }}",
    "Zürich",
)


def random_features(rng):
    return (
        NumericFeature("age", np.unique(rng.normal(40, 15, 30).round(1)), clip=(18.0, 80.0)),
        NumericFeature("net income", np.unique(rng.lognormal(10, 2, 300)), clip=(0.0, 2e5)),
        NumericFeature("months", np.array([-8.5, 0.0, 1.0, 12.0, 36.0]), (-9.0, -8.0, 12.0), clip=(0.0, 60.0)),
        TextFeature("region", AWKWARD_LABELS),
        NumericFeature("branch", specials=(10.0, 20.0, 30.0), nominal=True),
        TextFeature("select", ("no", "yes")),
        NumericFeature("unused"),
    )


def random_tree(rng, features, depth, columns=None):
    columns = columns or [c for c, feature in enumerate(features) if feature.name != "unused"]
    column, left, right, sets, leaves = [], [], [], [], []

    def grow(room):
        if room == 0 or (column and rng.random() < 0.15):
            leaves.append(None)
            return ~(len(leaves) - 1)
        split, chosen = len(column), int(rng.choice(columns))
        feature = features[chosen]
        goes_right = rng.random(feature.n_bins) < 0.5
        if isinstance(feature, NumericFeature) and len(feature.cuts):
            threshold = rng.integers(1, len(feature.cuts) + 1)
            goes_right[feature.first_interval :] = np.arange(len(feature.cuts) + 1) >= threshold
        column.append(chosen), sets.append(edges_of(goes_right)), left.append(0), right.append(0)
        left[split] = grow(room - 1)
        right[split] = grow(room - 1)
        return split

    grow(depth)
    return Tree.of(column, left, right, sets)


def random_axis(rng, features, column):
    feature = features[column]
    levels = rng.integers(0, 5, feature.n_bins)
    if isinstance(feature, NumericFeature):
        levels[feature.first_interval :].sort()
    return Axis(column, np.unique(levels, return_inverse=True)[1].astype(np.int32))


def random_model(seed, link="identity", n_outputs=1, slopes=False, n_grids=6, n_trees=4, depth=4):
    rng = np.random.default_rng(seed)
    features = random_features(rng)

    def filled(cells):
        outputs = range(n_outputs) if rng.random() < 0.5 else [int(rng.integers(n_outputs))]
        scales = {Channel(output): 0.3 for output in outputs}
        for column in [c for c in range(3) if slopes and rng.random() < 0.5]:
            low, high = features[column].clip
            for output in outputs:
                scales[Channel(output, "slope", column)] = 0.3 / (high - low)
                scales[Channel(output, "offset", column)] = 0.1
        return tuple(scales), rng.normal(size=(cells, len(scales))) * list(scales.values())

    tables = []
    for _ in range(n_grids):
        columns = sorted(rng.choice(6, rng.integers(1, 4), replace=False).tolist())
        axes = tuple(random_axis(rng, features, column) for column in columns)
        tables.append(GridTable(axes, *filled(math.prod(axis.size for axis in axes))))
    for _ in range(n_trees):
        tree = random_tree(rng, features, depth)
        tables.append(TreeTable(tree, *filled(tree.n_leaves)))
    classes = tuple(f"class {k}" for k in range(n_outputs)) if link == "softmax" else ()
    record = Record(objective="synthetic", source="synthetic", classes=classes, takes_exposure=link == "log")
    reference = tuple(rng.dirichlet(np.ones(feature.n_bins)) for feature in features)
    return Model(features, TableSum(rng.normal(size=n_outputs), tuple(tables)), link, record, reference)


def random_rows(features, n_rows, seed=0):
    """Raw columns by name, drawn from every cut and its neighbours, specials, labels, missing and unseen."""
    rng = np.random.default_rng(seed)
    columns = {}
    for feature in features:
        if isinstance(feature, TextFeature):
            pool = np.array([*feature.labels, None, "", "never seen"], dtype=object)
        else:
            marks = np.concatenate([feature.cuts, feature.specials])
            extremes = [np.nan, np.inf, -np.inf, 0.0, -0.0] * (1 + len(marks) // 20)
            pool = np.concatenate([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf), extremes])
        columns[feature.name] = rng.choice(pool, n_rows)
    return columns


def naive_bin(feature, value):
    if isinstance(feature, TextFeature):
        if value in feature.labels:
            return 1 + feature.labels.index(value)
        return 0 if value in (None, "") else 1 + len(feature.labels)
    if math.isnan(value):
        return 0
    if value in feature.specials:
        return 1 + feature.specials.index(value)
    return 1 + len(feature.specials) + int((feature.cuts <= value).sum())


def naive_cell(table, bins):
    if table.kind == "grid":
        cell = 0
        for axis in table.axes:
            cell = cell * (max(axis.levels) + 1) + axis.levels[bins[axis.column]]
        return cell
    tree, node = table.tree, 0 if len(table.tree.column) else -1
    while node >= 0:
        edges = tree.edges[tree.edge_start[node] : tree.edge_start[node + 1]]
        node = tree.right[node] if sum(edges <= bins[tree.column[node]]) % 2 else tree.left[node]
    return ~node


def naive_sums(features, sums, columns):
    """[N, outputs] from raw columns by name."""
    result = []
    for row in zip(*(columns[feature.name] for feature in features), strict=True):
        bins = [naive_bin(feature, value) for feature, value in zip(features, row, strict=True)]
        terms = [[value] for value in sums.intercept]
        for table in sums.tables:
            for (output, part, j), value in zip(table.channels, table.values[naive_cell(table, bins)], strict=True):
                if part == "value":
                    terms[output].append(value)
                elif bins[j] > len(features[j].specials):
                    low, high = features[j].clip
                    distance = min(max(row[j], low), high) - (low + high) / 2
                    terms[output].append(value * distance if part == "slope" else -value)
        result.append([math.fsum(parts) for parts in terms])
    return np.array(result).reshape(-1, len(sums.intercept))


def assert_agree(actual, expected):
    """The product's bound, 1e-12 * (1 + |expected|). NaN never agrees."""
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12, equal_nan=False, strict=True)
