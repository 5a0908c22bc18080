"""A sum of tables as derived fields: the bins, the splits on them, and nested conditions for each table."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np

from tablewright.algebra.grid_trees import as_tree
from tablewright.targets.pmml.elements import Expression, Fields, apply, element, variadic
from tablewright.targets.pmml.scorecard import condition_on
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature, TextFeature
from tablewright_runtime.tables import Channel, GridTable, TableSum
from tablewright_runtime.trees import Edges, Tree, mask_of


class Sums:
    """Each field is written once, when it is first needed."""

    def __init__(self, features: Sequence[Feature], fields: Fields) -> None:
        self._features, self._fields = features, fields
        self._bins: dict[tuple[int, bool], str] = {}
        self._splits: dict[tuple[int, Edges], str] = {}
        self._tests: dict[tuple[Feature, Edges], Element] = {}
        self._totals: dict[TableSum, list[str]] = {}

    def totals(self, sums: TableSum, name: str) -> list[str]:
        """A field for each of the sum's outputs."""
        if sums not in self._totals:
            self._totals[sums] = [
                self._fields.add(f"{name} total {number}", variadic("sum", terms))
                for number, terms in enumerate(self._terms(sums))
            ]
        return self._totals[sums]

    def segmentation(self, sums: TableSum) -> Element:
        """A TreeModel for each table of a sum of one output and no slopes, and one for the intercept."""
        trees = (as_tree(table) if isinstance(table, GridTable) else table for table in sums.tables)
        roots = [self._node(t.tree, t.tree.root, t.values[:, 0].tolist(), element("True")) for t in trees]
        made = element("Segmentation", multipleModelMethod="sum")
        for root in [*roots, element("Node", element("True"), score=sums.intercept.item())]:
            read = dict.fromkeys(test.get("field") for test in root.iter("SimplePredicate"))
            names = read or [next(iter(self._tests))[0].name]  # a schema cannot be empty
            schema = element("MiningSchema", *(element("MiningField", name=name) for name in names))
            tree = element(
                "TreeModel", schema, root, functionName="regression", noTrueChildStrategy="returnLastPrediction"
            )
            made.append(element("Segment", element("True"), tree))
        return made

    def _node(self, tree: Tree, node: int, values: list[float], test: Element) -> Element:
        """The first child that holds is taken. So a run of right turns is one node, which has its last leaf's score."""
        children = []
        while node >= 0:
            children.append(self._node(tree, int(tree.left[node]), values, self._goes_left(tree, node)))
            node = int(tree.right[node])
        return element("Node", test, *children, score=values[~node])

    def _goes_left(self, tree: Tree, split: int) -> Element:
        """On the raw value, which JPMML reads far faster than a derived field."""
        feature = self._features[tree.column[split]]
        if (key := (feature, tree.right_set(split))) not in self._tests:
            self._tests[key] = condition_on(feature, ~mask_of(key[1], feature.n_bins))
        return deepcopy(self._tests[key])

    def _terms(self, sums: TableSum) -> list[list[Expression]]:
        cells: dict[Channel, list[Expression]] = defaultdict(list)
        for table in sums.tables:
            table = as_tree(table) if isinstance(table, GridTable) else table
            for channel, values in zip(table.channels, table.values.T.tolist(), strict=True):
                cells[channel].append(self._cell(table.tree, table.tree.root, values))
        terms = [[start, *cells[Channel(output)]] for output, start in enumerate(sums.intercept.tolist())]
        for output, column in sums.slopes:
            feature = self._features[column]
            assert isinstance(feature, NumericFeature) and feature.clip
            slope = variadic("sum", cells[Channel(output, "slope", column)] or [0.0])
            offset = variadic("sum", cells[Channel(output, "offset", column)] or [0.0])
            clipped = apply("min", apply("max", feature.name, float(feature.clip[0])), float(feature.clip[1]))
            term = apply("-", apply("*", slope, apply("-", clipped, float(feature.centre))), offset)
            terms[output].append(apply("if", self._split(column, (feature.first_interval,)), term, 0.0))
        return terms

    def _cell(self, tree: Tree, node: int, values: list[float]) -> Expression:
        if node < 0:
            return values[~node]
        left, right = (self._cell(tree, int(child[node]), values) for child in (tree.left, tree.right))
        if left == right:
            return left
        return apply("if", self._split(int(tree.column[node]), tree.right_set(node)), right, left)

    def _split(self, column: int, edges: Edges) -> str:
        if (column, edges) not in self._splits:
            self._splits[column, edges] = self._fields.add(
                f"split {len(self._splits)}", self._test(column, edges), "boolean"
            )
        return self._splits[column, edges]

    def _test(self, column: int, edges: Edges) -> Element:
        field = self._bin(column)
        if len(edges) < 2:
            return apply("greaterOrEqual", field, edges[0]) if edges else apply("lessThan", field, 0)
        if len(edges) == 3 and edges[:2] == (MISSING_BIN, MISSING_BIN + 1):
            return apply("greaterOrEqual", self._bin(column, True), edges[2])
        inside = mask_of(edges, self._features[column].n_bins)
        function, listed = ("isIn", inside) if inside.mean() <= 0.5 else ("isNotIn", ~inside)
        return apply(function, field, *np.flatnonzero(listed).tolist())

    def _bin(self, column: int, missing_last: bool = False) -> str:
        """With `missing_last`, a split that sends missing to the right is one comparison too."""
        if (column, missing_last) not in self._bins:
            feature = self._features[column]
            if missing_last:
                name, first = f"bin of {feature.name}, missing last", self._bin(column)
                binned = apply("if", apply("equal", first, MISSING_BIN), feature.n_bins, first)
            else:
                name = f"bin of {feature.name}"
                binned = _label_bins(feature) if isinstance(feature, TextFeature) else _number_bins(feature)
            self._bins[column, missing_last] = self._fields.add(name, binned, "integer")
        return self._bins[column, missing_last]


def _label_bins(feature: TextFeature) -> Element:
    known = {text: int(code) + 1 for text, code in feature.codes.items() if not np.isnan(code)}
    rows = (
        element("row", element("data:label", text=text), element("data:bin", text=str(number)))
        for text, number in known.items()
    )
    return element(
        "MapValues",
        element("FieldColumnPair", field=feature.name, column="data:label"),
        element("InlineTable", *rows),
        outputColumn="data:bin",
        dataType="integer",
        mapMissingTo=MISSING_BIN,
        defaultValue=feature.unseen_bin,
    )


def _number_bins(feature: NumericFeature) -> Element:
    """A special code is an interval of one number, which parts the interval around it."""

    def discretize_bin(number: int, closure: str, low: float | None, high: float | None) -> Element:
        interval = element("Interval", closure=closure, leftMargin=low, rightMargin=high)
        return element("DiscretizeBin", interval, binValue=number)

    codes = dict(zip(feature.points.tolist(), feature.bin(feature.points).tolist(), strict=True))
    bins = [discretize_bin(number, "closedClosed", code, code) for code, number in codes.items()]
    marks = np.union1d(feature.cuts, feature.points).tolist() or [0.0]  # an interval needs one end
    for low, high in pairwise([None, *marks, None]):
        number = feature.first_interval + (0 if low is None else int(np.searchsorted(feature.cuts, low, "right")))
        bins.append(discretize_bin(number, "openOpen" if low is None or low in codes else "closedOpen", low, high))
    return element("Discretize", *bins, field=feature.name, dataType="integer", mapMissingTo=MISSING_BIN)
