"""Tables as nested CASE."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tablewright.targets.sql.arrays import Arrays
from tablewright.targets.sql.binning import bin_name, is_compared_by_value, value_name
from tablewright.targets.sql.corrections import Condition
from tablewright.targets.sql.expressions import MAX_CASE_NESTING
from tablewright_runtime.arrays import Mask
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.tables import Axis, GridTable, Table
from tablewright_runtime.trees import Edges, Tree, edges_of, mask_of

_LONG_RUN = 4
_SHALLOW = 24


class Test(NamedTuple):
    holds: str
    fails: str

    def negated(self) -> "Test":
        return Test(self.fails, self.holds)


class Branch(NamedTuple):
    test: Test
    yes: "Node"
    no: "Node"
    nesting: int  # the levels of CASE that it needs, when the deeper side continues the same CASE


Node: TypeAlias = Branch | str
Namer: TypeAlias = Callable[[str], str]


class CaseWriter:
    """`shared` names an expression that is worked out in the step before, and `copied` one that all sums can use."""

    def __init__(self, features: Sequence[Feature], arrays: Arrays, shared: Namer, copied: Namer) -> None:
        self._features, self._arrays, self._shared, self._copied = features, arrays, shared, copied

    def cases(self, table: Table, results: Sequence[Sequence[str]]) -> list[str]:
        """For each list of results by cell, an expression that gives the result of the row's cell."""
        if isinstance(table, GridTable):
            tests = [self._axis_tests(axis) for axis in table.axes]
            roots = [_grid_node(tests, table.shape, by_cell) for by_cell in results]
        else:
            tree = table.tree
            splits = [self._set_test(int(tree.column[s]), tree.right_set(s)) for s in range(tree.n_splits)]
            roots = [_tree_node(tree, splits, by_cell) for by_cell in results]
        conditional = self._arrays.dialect.conditional
        if conditional and (isinstance(table, GridTable) or table.tree.depth <= _SHALLOW):
            return [_nested(root, conditional) for root in roots]
        # One level is left for the CASE around a slope term.
        return [_case(root, MAX_CASE_NESTING - 1) for root in roots]

    def holds(self, condition: Condition) -> str:
        edges = edges_of(condition.mask(self._features[condition.column].n_bins))
        return self._set_test(condition.column, edges).holds

    def _axis_tests(self, axis: Axis) -> list[Test]:
        """Test i holds for the levels above i."""
        sets = [edges_of(axis.levels > level) for level in range(axis.size - 1)] if axis.size < 512 else None
        if sets is not None and all(sum(edge > 1 for edge in edges) <= 1 for edges in sets):
            return [self._set_test(axis.column, edges) for edges in sets]
        level = self._shared(self._arrays.lookup("levels", axis.levels)(bin_name(axis.column)))
        return [_at_least(level, bound) for bound in range(1, axis.size)]

    def _set_test(self, column: int, edges: Edges) -> Test:
        return self._value_test(column, edges) or self._bin_test(column, edges)

    def _value_test(self, column: int, edges: Edges) -> Test | None:
        """For one range of values, or all but one. Missing values become the infinity that goes the same way."""
        feature, dialect, x = self._features[column], self._arrays.dialect, value_name(column)
        if not is_compared_by_value(feature, dialect):
            return None
        assert isinstance(feature, NumericFeature) and dialect.infinity
        missing, lowest, highest = mask_of(edges, feature.n_bins)[[0, 1, -1]]
        cuts = [dialect.cut(feature.cuts[edge - 2]) for edge in edges if edge > 1]
        if not cuts and missing != lowest:
            test = Test(f"{x} IS NULL", f"{x} IS NOT NULL")
        elif 0 < len(cuts) <= 2 and missing in (lowest, highest):
            name = self._copied(f"COALESCE({x}, {dialect.infinity[int(missing == highest)]})")
            test = _at_least(name, cuts[-1])
            if len(cuts) == 2:
                test = Test(f"({name}<{cuts[0]} OR {test.holds})", f"{name}>={cuts[0]} AND {test.fails}")
        else:
            return None
        return test if (highest if cuts else missing) else test.negated()

    def _bin_test(self, column: int, edges: Edges) -> Test:
        name, n_bins = bin_name(column), self._features[column].n_bins
        flipped = edges[:1] == (0,)
        changes = edges[flipped:]
        if len(changes) == 1:
            test = _at_least(name, changes[0] + 1)
        elif len(changes) == 2 and changes[0] == 1 and changes[1] > 2:
            # Missing goes with the high values, which takes one comparison on a copy where it is the last bin.
            missing_last = self._shared(f"CASE WHEN {name} = 1 THEN {n_bins + 1} ELSE {name} END")
            test, flipped = _at_least(missing_last, changes[1] + 1), not flipped
        else:
            inside = mask_of(edges, n_bins)
            flipped = bool(2 * inside.sum() > n_bins)
            test = _among(name, inside ^ flipped)
        return test.negated() if flipped else test


def _at_least(name: str, bound: int | str) -> Test:
    return Test(f"{name}>={bound}", f"{name}<{bound}")


def _among(name: str, inside: Mask) -> Test:
    bounds = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2).tolist()
    long_runs = [(start, stop) for start, stop in bounds if stop - start >= _LONG_RUN]
    long_runs = long_runs if len(long_runs) <= _LONG_RUN else []
    others = [str(b + 1) for run in bounds if tuple(run) not in long_runs for b in range(*run)]
    if len(others) == 1 and not long_runs:
        return Test(f"{name}={others[0]}", f"{name}<>{others[0]}")
    parts = [f"{name} BETWEEN {start + 1} AND {stop}" for start, stop in long_runs]
    holds = " OR ".join(parts + [f"{name} IN ({','.join(others)})"] * bool(others)) or "1=0"
    return Test(f"({holds})", f"NOT ({holds})")


def _nesting(node: Node) -> int:
    return node.nesting if isinstance(node, Branch) else 0


def _branch(test: Test, yes: Node, no: Node) -> Node:
    if isinstance(yes, str) and yes == no:
        return yes
    if _nesting(yes) > _nesting(no):
        test, yes, no = test.negated(), no, yes
    return Branch(test, yes, no, max(_nesting(yes) + 1, _nesting(no)))


def _tree_node(tree: Tree, tests: Sequence[Test], results: Sequence[str]) -> Node:
    nodes: dict[int, Node] = {~leaf: result for leaf, result in enumerate(results)}
    left, right = tree.left.tolist(), tree.right.tolist()
    for split in reversed(range(tree.n_splits)):
        nodes[split] = _branch(tests[split], nodes[right[split]], nodes[left[split]])
    return nodes[tree.root]


def _grid_node(tests: Sequence[Sequence[Test]], shape: Sequence[int], results: Sequence[str]) -> Node:
    """Folds one axis at a time, from the last. Neighbours that are equal share a branch."""
    nodes: Sequence[Node] = results
    for axis_tests, size in zip(reversed(tests), reversed(shape), strict=True):
        nodes = [_search(axis_tests, nodes[start : start + size]) for start in range(0, len(nodes), size)]
    return nodes[0]


def _search(tests: Sequence[Test], nodes: Sequence[Node]) -> Node:
    starts = [level for level, node in enumerate(nodes) if level == 0 or node != nodes[level - 1]]

    def between(low: int, high: int) -> Node:
        if high - low == 1:
            return nodes[starts[low]]
        middle = (low + high) // 2
        return _branch(tests[starts[middle] - 1], between(middle, high), between(low, middle))

    return between(0, len(starts))


def _nested(node: Node, conditional: str) -> str:
    if isinstance(node, str):
        return node
    return conditional.format(node.test.holds, _nested(node.yes, conditional), _nested(node.no, conditional))


def _case(node: Node, room: int) -> str:
    if isinstance(node, str):
        return node
    arms, last = _arms(node, "", room)
    return f"CASE {arms}ELSE {last} END"


def _arms(node: Node, given: str, room: int) -> tuple[str, str]:
    """The WHEN arms, and the result when none holds. A side too deep to nest joins this CASE, behind its test."""
    arms = []
    while isinstance(node, Branch):
        condition = given + node.test.holds
        if _nesting(node.yes) < room:
            arms.append(f"WHEN {condition} THEN {_case(node.yes, room - 1)} ")
        else:
            inner, last = _arms(node.yes, f"{condition} AND ", room)
            arms.append(f"{inner}WHEN {condition} THEN {last} ")
        node = node.no
    return "".join(arms), node
