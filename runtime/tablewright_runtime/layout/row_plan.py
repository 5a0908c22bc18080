"""Scoring one row at a time: index maps for grids, and branch-free walks for the trees that are not small."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tablewright_runtime.arrays import Floats, Indices, Ints, Structs, struct, structs
from tablewright_runtime.layout.lookups import ADD, Addends, Lookups, grouped_adds
from tablewright_runtime.layout.small_trees import plan_small_trees
from tablewright_runtime.tables import TreeTable
from tablewright_runtime.trees import Edges, Tree, mask_of

TREES_AT_ONCE = 8  # walked side by side, so that their loads overlap
# Shallow trees are walked to the end in one round. Deep ones take short rounds, after which those at a leaf drop out.
_SHALLOW, _SHORT_ROUND = 8, 4
_LANE_RUN = struct("column count start")  # of its table of [bins, count] in maps
_AXIS = struct("column start")  # in maps
_NODE = struct("lane threshold first_child")  # of two. A leaf is its own first child, and never passes


class RowPlan(NamedTuple):
    """A row's *lanes* are its bins, followed by bins mapped so that every split is `lane >= threshold`.

    Its *cells* are one for each grid, then one for each tree, then a zero.
    """

    columns: Indices  # the features in use
    maps: Indices  # from bins to lane values and to axis codes
    lanes: Structs
    axes: Structs
    axis_ends: Indices  # for each grid, where its axes end
    nodes: Structs
    roots: Indices
    adds: Structs  # a tree's cell is its leaf's node number, less its root's
    ruled_out: NDArray[np.uint64]  # these three are `SmallTrees`
    rulings: Structs
    words: Structs
    start: Floats  # of each accumulator
    values: Floats
    slope_terms: Structs
    slope_ranges: Structs
    n_lanes: int
    round_steps: int


Walks = dict[TreeTable, tuple[int, Addends]]  # for each tree that is walked, its root and its values


def plan_rows(lookups: Lookups) -> tuple[RowPlan, Walks]:
    builder = _Builder(lookups)
    axes = [(column, builder.add_map(codes)) for grid in lookups.grids for column, codes in grid.codes]
    small_trees, trees = plan_small_trees(lookups)
    planted = [builder.add_tree(table) for table in trees]
    deepest = max((table.tree.depth for table in trees), default=0)
    lanes, nodes = builder.lanes_and_nodes()
    addends = [grid.addends for grid in lookups.grids] + [tree_addends for _, tree_addends in planted]
    plan = RowPlan(
        columns=np.array(lookups.columns, np.uint32),
        maps=np.concatenate(builder.maps),
        lanes=lanes,
        axes=structs(axes, _AXIS),
        axis_ends=np.cumsum([len(grid.codes) for grid in lookups.grids], dtype=np.uint32),
        nodes=nodes,
        roots=np.array([root for root, _ in planted], np.uint32),
        adds=structs(grouped_adds(addends, idle=len(addends)), ADD),
        **small_trees._asdict(),
        start=lookups.start,
        values=lookups.values(),
        slope_terms=lookups.slope_terms,
        slope_ranges=lookups.slope_ranges,
        n_lanes=len(lookups.features) + int(lanes["count"].sum()),
        round_steps=deepest if deepest <= _SHALLOW else _SHORT_ROUND,
    )
    return plan, dict(zip(trees, planted, strict=True))


def child_nodes(tree: Tree) -> Ints:
    """[2, splits]: the nodes of the left and right children, from the root's. Split s has 2s + 1 and 2s + 2."""
    counts, firsts = np.diff(tree.edge_start), 2 * np.arange(tree.n_splits, dtype=np.int32) + 1
    # With an even count of edges the top bins go left, so the complement is tested and the children swap.
    swapped = (counts % 2 == 0) & (counts > 0)
    return np.stack([firsts + swapped, firsts + ~swapped])


class _Builder:
    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._n_bins = np.array([feature.n_bins for feature in lookups.features])
        self._never = int(self._n_bins.max()) + 1
        self.maps: list[Indices] = [np.empty(0, np.uint32)]
        self._nodes: list[Structs] = [np.empty(0, _NODE)]
        self._map_starts: dict[bytes, int] = {}
        self._lane_of: dict[tuple[int, Edges], int] = {}
        self._n_mapped = self._n_nodes = 0

    def add_map(self, values: ArrayLike) -> int:
        mapped = np.asarray(values, np.uint32)
        if (key := mapped.tobytes()) not in self._map_starts:
            self._map_starts[key], self._n_mapped = self._n_mapped, self._n_mapped + len(mapped)
            self.maps.append(mapped)
        return self._map_starts[key]

    def add_tree(self, table: TreeTable) -> tuple[int, Addends]:
        """Gives the root's node number."""
        tree, root = table.tree, self._n_nodes
        counts = np.diff(tree.edge_start)
        lane, threshold = tree.column.copy(), np.full(tree.n_splits, self._never)
        threshold[counts > 0] = tree.edges[tree.edge_start[1:][counts > 0] - 1]
        column, edges, starts = tree.column.tolist(), tree.edges.tolist(), tree.edge_start.tolist()
        several = np.flatnonzero(counts > 1).tolist()
        lane[several] = [self._lane(column[s], tuple(edges[starts[s] : starts[s + 1] - 1])) for s in several]

        content = np.full(2 * tree.n_splits + 1, tree.root)
        content[child_nodes(tree)] = tree.left, tree.right
        is_split = content >= 0
        splits = content[is_split]
        nodes = np.zeros(len(content), _NODE)
        nodes["threshold"], nodes["first_child"] = self._never, root + np.arange(len(content))
        nodes[is_split] = structs(np.stack([lane[splits], threshold[splits], root + 2 * splits + 1], axis=1), _NODE)
        values = np.zeros((len(content), len(table.channels)))
        values[~is_split] = table.values[~content[~is_split]]
        self._nodes.append(nodes)
        self._n_nodes += len(nodes)
        return root, self._lookups.store(table.channels, values)

    def lanes_and_nodes(self) -> tuple[Structs, Structs]:
        """Puts each feature's lanes side by side, so that a row fills them with one copy."""
        n_features, by_column = len(self._n_bins), sorted(self._lane_of)
        runs = []
        for column, keys in groupby(by_column, key=lambda key: key[0]):
            table = np.stack([_mapped_bins(lower_edges, self._n_bins[column]) for _, lower_edges in keys], axis=1)
            runs.append((column, table.shape[1], self.add_map(table.ravel())))
        place = np.argsort([*range(n_features), *map(self._lane_of.__getitem__, by_column)])
        nodes = np.concatenate(self._nodes)
        nodes["lane"] = place[nodes["lane"]]
        return structs(runs, _LANE_RUN), nodes.view(_NODE)

    def _lane(self, column: int, lower_edges: Edges) -> int:
        """One lane serves all the splits that differ only in their last edge, such as those that send missing right."""
        if not (lower_edges := lower_edges[lower_edges[0] == 0 :]):  # a set and its complement are tested alike
            return column
        return self._lane_of.setdefault((column, lower_edges), len(self._n_bins) + len(self._lane_of))


def _mapped_bins(lower_edges: Edges, n_bins: int) -> Indices:
    """Bins below the last of these edges move to the top or the bottom, by the side that they take."""
    inside, settled = mask_of(lower_edges, n_bins), lower_edges[-1]
    mapped = np.arange(n_bins, dtype=np.uint32)
    mapped[:settled] = np.where(inside[:settled] != inside[settled], n_bins, 0)
    return mapped
