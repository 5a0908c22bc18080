"""CatBoost's symmetric and nested trees, unfolded into trees whose splits each test one input."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tablewright.importers.catboost_conditions import Conditions, Decision, Step
from tablewright.importers.forest import Forest, Tests, ranges, starts_of, walk
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.limits import check_limit
from tablewright_runtime.validation import require

# Counters over several columns multiply the leaves. The total is projected from the first trees, to refuse early.
_MOST_ADDED_LEAVES = 4_000_000
_LEAVES_BEFORE_PROJECTING = 100_000


class _Branch(NamedTuple):
    decision: Decision
    if_false: "_Node"
    if_true: "_Node"


_Node: TypeAlias = _Branch | int  # a leaf is its row among the values of all trees


def forest_of(document: dict[str, Any], conditions: Conditions) -> Forest:
    symmetric = "oblivious_trees" in document
    trees = document["oblivious_trees" if symmetric else "trees"]
    check_limit("trees", len(trees))
    values: list[Any] = []
    nodes: list[int] = []
    sizes = []
    for number, tree in enumerate(trees, 1):
        root = _symmetric(tree, conditions, values) if symmetric else _nested(tree, conditions, values)
        check_limit("cells", len(values))
        allowed = len(values) + max(_LEAVES_BEFORE_PROJECTING, _MOST_ADDED_LEAVES * number // len(trees))
        unfolded = _unfolded(root, 2 * allowed - len(nodes) // 2)
        sizes.append(len(unfolded) // 2)
        nodes += unfolded

    left, content = np.array(nodes, np.int64).reshape(-1, 2).T
    shape = walk(sizes, left, left + 1)
    tests, chosen = list(conditions.tests), content[shape.splits]
    lengths = np.array([len(test.points) for test in tests], np.int64)
    points = np.array([point for test in tests for point in test.points], np.float64)
    owner = np.repeat(np.arange(len(chosen)), lengths[chosen])
    return Forest(
        shape,
        Tests.of(
            np.array([test.column for test in tests], np.int64)[chosen],
            np.array([test.missing_right for test in tests], np.bool_)[chosen],
            (owner, points[ranges(starts_of(lengths)[chosen], lengths[chosen])]),
        ),
        np.array(values, np.float64).reshape(len(values), -1)[content[shape.leaves]],
        np.zeros(len(trees), np.int64),
    )


def _symmetric(tree: dict[str, Any], conditions: Conditions, values: list[Any]) -> _Node:
    """Split d sets bit d of the leaf's number."""
    splits = tree["splits"] or ()
    require(2 ** len(splits) <= len(tree["leaf_values"]), "a tree has too few leaves")
    level: list[_Node] = list(range(len(values), len(values) + 2 ** len(splits)))
    values += np.reshape(tree["leaf_values"], (len(level), -1)).tolist()
    for decision in map(conditions.decision, splits):
        level = [_Branch(decision, *pair) for pair in zip(level[::2], level[1::2], strict=True)]
    return level[0]


def _nested(node: dict[str, Any], conditions: Conditions, values: list[Any]) -> _Node:
    if "split" not in node:
        values.append(node["value"])
        return len(values) - 1
    sides = (_nested(node[side], conditions, values) for side in ("left", "right"))
    return _Branch(conditions.decision(node["split"]), *sides)


def _unfolded(root: _Node, most_nodes: int) -> list[int]:
    """Two numbers a node: its left child, which the right one follows, and its test; or -1 and its row of values.

    A test that the path has already settled is skipped, so the leaves never outnumber the cells that they tell apart.
    """
    nodes = [0, 0]
    # The slot to fill, a node, the step of its decision if that has begun, and the places still possible by axis.
    stack: list[tuple[int, _Node, Decision | None, dict[int, int]]] = [(0, root, None, {})]
    while stack:
        slot, node, step, possible = stack.pop()
        while not isinstance(node, int):
            if step is None:
                step = node.decision
            if not isinstance(step, Step):
                node, step = node.if_true if step else node.if_false, None
                continue
            places = possible.get(step.axis, -1)
            left, right = places & step.left, places & step.right
            if left and right:
                nodes[slot : slot + 2] = len(nodes) // 2, step.test
                stack.append((len(nodes) + 2, node, step.if_right, possible | {step.axis: right}))
                slot, possible = len(nodes), possible | {step.axis: left}
                nodes += (0, 0, 0, 0)
            step = step.if_left if left else step.if_right
        nodes[slot : slot + 2] = -1, node
        if len(nodes) > 2 * most_nodes:
            raise TablewrightError(
                f"This CatBoost model's counters over several columns would add more than {_MOST_ADDED_LEAVES:,} "
                "leaves to its trees. Train with max_ctr_complexity=1."
            )
    return nodes
