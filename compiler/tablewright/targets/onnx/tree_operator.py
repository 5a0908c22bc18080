"""`TreeEnsemble` of ai.onnx.ml, which walks trees in doubles: one node, so the quickest way for a few rows.

Only `x < threshold` is used. ONNX Runtime expands set membership into copies of subtrees, so a split that is not
a plain threshold reads a flag that is looked up beforehand.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tablewright.targets.onnx.conditions import splits_of
from tablewright.targets.onnx.graph import Graph, Value, int64
from tablewright.targets.onnx.steps import Steps, steps_of
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import TreeTable
from tablewright_runtime.trees import Edges, mask_of

_BRANCH_LT = 1


class _Test(NamedTuple):
    column: int
    threshold: float
    missing_is_below: bool
    below_goes_right: bool = False


@dataclass
class _Forest:
    """Nodes and leaves of all trees. A child is a node, or `~leaf` when negative."""

    roots: list[int] = field(default_factory=list)
    tests: list[_Test] = field(default_factory=list)
    left: list[int] = field(default_factory=list)
    right: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)

    def add(
        self, tests: Sequence[_Test], left: Sequence[int], right: Sequence[int], weights: Floats, target: int
    ) -> None:
        first_node, first_leaf = len(self.tests), len(self.weights)
        self.roots.append(first_node)
        self.tests += tests
        for side, children in ((self.left, left), (self.right, right)):
            side += [child + first_node if child >= 0 else child - first_leaf for child in children]
        self.weights += weights.tolist()
        self.targets += [target] * len(weights)
        if self.left[first_node] == ~self.right[first_node]:
            # ONNX Runtime 1.21 to 1.23 take a root for a leaf if its children, a leaf and a node, share a number.
            children = self.left if self.left[first_node] < 0 else self.right
            self.weights.append(self.weights[~children[first_node]])
            self.targets.append(target)
            children[first_node] = ~(len(self.weights) - 1)

    def add_search(self, column: int, steps: Steps, weights: Floats, target: int) -> None:
        """A binary search, with a leaf for each step."""
        spans, tests = [(0, len(steps.bins))], []
        left: list[int] = []
        right: list[int] = []
        for low, high in spans:  # grows as it is read
            middle = (low + high) // 2
            tests.append(_Test(column, steps.starts[middle - 1], missing_is_below=True))
            for children, span in ((left, (low, middle)), (right, (middle, high))):
                children.append(len(spans) if span[1] - span[0] > 1 else ~span[0])
                if children[-1] >= 0:
                    spans.append(span)
        self.add(tests, left, right, weights, target)

    def evaluate(self, graph: Graph, matrix: Value, n_targets: int) -> Value:
        columns, thresholds, missing_is_below, below_goes_right = zip(*self.tests, strict=True)
        below, above = np.where(below_goes_right, [self.right, self.left], [self.left, self.right])
        graph.note_width(8 * n_targets)
        return graph(
            "TreeEnsemble",
            matrix,
            n_targets=n_targets,
            tree_roots=self.roots,
            nodes_featureids=columns,
            nodes_modes=np.full(len(columns), _BRANCH_LT, np.uint8),
            nodes_splits=np.array(thresholds, np.float64),
            nodes_missing_value_tracks_true=list(map(int, missing_is_below)),
            nodes_trueleafs=(below < 0).astype(int).tolist(),
            nodes_truenodeids=np.maximum(below, ~below).tolist(),
            nodes_falseleafs=(above < 0).astype(int).tolist(),
            nodes_falsenodeids=np.maximum(above, ~above).tolist(),
            leaf_targetids=self.targets,
            leaf_weights=np.array(self.weights, np.float64),
        )


def search(graph: Graph, matrix: Value, searches: Sequence[tuple[int, Steps, Floats]]) -> Value:
    """For each (column, steps, a number for each step): the number of each row's step, as int32 [N, searches]."""
    forest = _Forest()
    for target, (column, steps, numbers) in enumerate(searches):
        forest.add_search(column, steps, numbers, target)
    return graph.cast(forest.evaluate(graph, matrix, len(searches)), np.int32)


def walk_trees(
    graph: Graph, matrix: Value, features: Sequence[Feature], trees: Sequence[TreeTable], targets: Sequence[int]
) -> Value:
    """Adds up trees of one channel each, by target, as [N, targets]."""
    splits = [splits_of(table.tree) for table in trees]
    distinct = dict.fromkeys(split for tree_splits in splits for split in tree_splits)
    steps = {column: steps_of(features[column]) for column in dict.fromkeys(column for column, _ in distinct)}
    tests: dict[tuple[int, Edges], _Test] = {}
    flagged: dict[int, list[Edges]] = {}
    for column, edges in distinct:
        goes_right = mask_of(edges, features[column].n_bins)[steps[column].bins]
        changes = np.flatnonzero(goes_right[2:] != goes_right[1:-1])
        if len(changes) > 1:
            flagged.setdefault(column, []).append(edges)
            continue
        threshold = steps[column].starts[changes[0] + 1] if len(changes) else -np.inf
        tests[column, edges] = _Test(column, threshold, goes_right[0] != goes_right[-1], not goes_right[-1])
    if flagged:
        width = max(map(len, flagged.values()))
        matrix = graph.concat([matrix, _flags(graph, matrix, features, flagged, width)], axis=1)
        graph.note_width(8 * (len(features) + width * len(flagged)))
        for number, (column, sets) in enumerate(flagged.items()):
            first = len(features) + number * width
            tests |= {(column, edges): _Test(first + k, 0.5, True) for k, edges in enumerate(sets)}
    forest = _Forest()
    for table, tree_splits, target in zip(trees, splits, targets, strict=True):
        left, right = table.tree.left.tolist(), table.tree.right.tolist()
        forest.add([tests[split] for split in tree_splits], left, right, table.values[:, 0], target)
    return forest.evaluate(graph, matrix, max(targets) + 1)


def _flags(
    graph: Graph, matrix: Value, features: Sequence[Feature], flagged: dict[int, list[Edges]], width: int
) -> Value:
    """Whether a row's bin is in each set, as [N, columns * width]. A column's flags are one row of a table."""
    blocks, searches, first = [], [], 0
    for column, sets in flagged.items():
        masks = np.array([mask_of(edges, features[column].n_bins) for edges in sets], np.uint8)
        steps = steps_of(features[column], masks)
        distinct, row_of_bin = np.unique(masks.T, axis=0, return_inverse=True)
        searches.append((column, steps, first + row_of_bin[steps.bins].astype(np.float64)))
        blocks.append(np.pad(distinct, ((0, 0), (0, width - len(sets)))))
        first += len(distinct)
    flags = graph("Gather", np.concatenate(blocks), search(graph, matrix, searches))
    return graph.cast(graph("Reshape", flags, int64([-1, width * len(flagged)])), np.float64)
