"""Shapley values worked out at scoring time, for trees whose contributions are too large to keep as tables.

This is Linear TreeSHAP (Yu et al., 2022) with Gauss-Legendre quadrature. At a point t, a path's weight is a product
with a factor `(1 - t) * share + t * follows` for each of its features: the share of the reference that follows the
path's tests on that feature, and whether the row does. One walk of the tree carries the weights down and the weighted
leaves up, and each branch corrects what the previous branch on the same feature was credited with.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from tablewright_runtime.arrays import Floats, Indices, Ints, Structs, struct, structs
from tablewright_runtime.features import Reference
from tablewright_runtime.jit import inline, kernel
from tablewright_runtime.tables import TreeTable
from tablewright_runtime.threads import run_in_chunks

# A branch leads to a node at `level`. `earlier` is the level of the last branch above it on the same feature, or 0.
# The next branch hangs from the node at level `back_to`.
_BRANCH = struct("level earlier back_to column first_edge end_edge goes_right")
_WALK = struct("first_branch end_branch first_value output")  # one channel of one tree
_LEAST_SHARE = 1e-30  # in place of 0, so that every factor can be divided out again
_LANES = 128  # rows times points that are walked together, so that a level's numbers stay in the first cache
_CHUNK_ROWS = 256


class DeepPlan(NamedTuple):
    branches: Structs  # of each tree in turn, depth first
    shares: Floats  # for each branch
    edges: Indices
    walks: Structs
    values: Floats  # for each branch of each walk: its leaf's, or 0
    points: Floats
    weights: Floats
    n_levels: int


@cache
def quadrature(n_features: int) -> tuple[Floats, Floats]:
    """Points and weights on [0, 1] that integrate the Shapley polynomial of this many features exactly."""
    points, weights = np.polynomial.legendre.leggauss((n_features + 1) // 2)
    return (points + 1) / 2, weights / 2


def plan_deep(trees: Sequence[TreeTable], reference: Reference, n_outputs: int) -> tuple[DeepPlan, Floats]:
    """The plan for trees that have splits and no slopes, and the reference mean of each output."""
    below = np.concatenate([np.append(0.0, shares.cumsum()) for shares in reference])
    first_bin = np.cumsum([0, *(len(shares) + 1 for shares in reference)])
    branches = np.empty(2 * sum(table.tree.n_splits for table in trees), _BRANCH)
    shares, means = np.empty(len(branches)), np.zeros(n_outputs)
    walks, values, first, first_edge, first_value = [], [], 0, 0, 0
    for table in trees:
        tree, end = table.tree, first + 2 * table.tree.n_splits
        structure = tree.column, tree.left, tree.right, tree.edge_start, tree.edges
        leaves, leaf_shares = _lay_out(*structure, below, first_bin, first_edge, branches[first:end], shares[first:end])
        for channel, by_leaf in zip(table.channels, table.values.T, strict=True):
            walks.append((first, end, first_value, channel.output))
            values.append(np.append(by_leaf, 0.0)[leaves])
            means[channel.output] += leaf_shares @ by_leaf
            first_value += end - first
        first, first_edge = end, first_edge + len(tree.edges)
    edges = np.concatenate([table.tree.edges for table in trees]).astype(np.uint32)
    points, weights = quadrature(max(table.tree.order for table in trees))
    n_levels = 1 + max(table.tree.depth for table in trees)
    plan = DeepPlan(branches, shares, edges, structs(walks, _WALK), np.concatenate(values), points, weights, n_levels)
    return plan, means


def deep_shares(plan: DeepPlan, bins: Ints, n_outputs: int, n_jobs: int | None) -> Floats:
    """[N, F, K], from bins [F, N]."""
    shares = np.zeros((bins.shape[1], len(bins), n_outputs))

    def explain(chunk: slice) -> None:
        _explain(plan, np.ascontiguousarray(bins[:, chunk]), shares[chunk])

    run_in_chunks(explain, len(shares), _CHUNK_ROWS, n_jobs)
    return shares


@kernel
def _lay_out(
    column: Ints,
    left: Ints,
    right: Ints,
    edge_start: Ints,
    edges: Ints,
    below: Floats,
    first_bin: Any,
    first_edge: int,
    branches: Structs,
    shares: Floats,
) -> tuple[Ints, Floats]:
    """Fills a tree's branches and shares. Gives the leaf that each branch leads to, or -1, and each leaf's share."""
    leaves, leaf_shares = np.full(len(branches), -1, np.int32), np.empty(len(column) + 1)
    on_path, reached = np.zeros(len(column) + 1, np.int32), np.ones(len(column) + 1)
    pending: list[tuple[Any, int, int]] = [(0, 1, 1), (0, 0, 1)]  # split, side, level
    for number in range(len(branches)):
        split, side, level = pending.pop()
        branch, tested, earlier = branches[number], column[split], level - 1
        while earlier and branches[on_path[earlier]].column != tested:
            earlier -= 1
        branch.level, branch.earlier, branch.column, branch.goes_right = level, earlier, tested, side
        branch.first_edge, branch.end_edge = edge_start[split], edge_start[split + 1]
        on_path[level] = number
        share = _share(branches, on_path, level, edges, below[first_bin[tested] : first_bin[tested + 1]])
        shares[number] = max(share, _LEAST_SHARE)
        reached[level] = reached[level - 1] * shares[number] / (shares[on_path[earlier]] if earlier else 1.0)
        child = np.int64(right[split] if side else left[split])
        if child < 0:
            leaves[number], leaf_shares[~child] = ~child, reached[level]
        else:
            pending.append((child, 1, level + 1))
            pending.append((child, 0, level + 1))
        branch.back_to = pending[-1][2] - 1 if pending else 0
    for number in range(len(branches)):
        branches[number].first_edge += first_edge
        branches[number].end_edge += first_edge
    return leaves, leaf_shares


@inline
def _share(branches: Structs, on_path: Ints, level: int, edges: Ints, below: Floats) -> float:
    """Sweeps the runs of bins on which the path's tests of one feature do not change."""
    share, start = 0.0, 0
    while start < len(below) - 1:
        end, follows, at = len(below) - 1, True, np.int64(level)
        while at:
            branch = branches[on_path[at]]
            passed = np.int64(branch.first_edge)
            while passed < branch.end_edge and edges[passed] <= start:
                passed += 1
            follows &= (passed - branch.first_edge) % 2 == branch.goes_right
            end, at = min(end, edges[passed]) if passed < branch.end_edge else end, np.int64(branch.earlier)
        share, start = share + follows * (below[end] - below[start]), end
    return share


@kernel
def _explain(plan: DeepPlan, bins: Ints, out: Floats) -> None:
    """A lane is one row at one point. Each array has a run of lanes for each level, or for each feature."""
    branches, shares, edges, walks, values, points, weights, n_levels = plan
    n_features, n_outputs, n_points = len(bins), out.shape[2], len(points)
    block_rows = min(len(out), max(1, _LANES // n_points))
    n = uint64(block_rows * n_points)
    t, lane_bins, side = np.empty(n), np.zeros(n_features * n, np.uint32), np.empty(n, np.uint32)
    follows, weight, inverse = np.ones(n_levels * n), np.empty(n_levels * n), np.ones(n_levels * n)
    gain, leaves, credit = np.zeros(n_levels * n), np.zeros(n_levels * n), np.empty(n_outputs * n_features * n)
    on_path = np.zeros(n_levels, np.uint64)
    for lane in range(block_rows * n_points):
        t[lane], weight[lane] = points[lane % n_points], weights[lane % n_points]
    for first_row in range(0, len(out), block_rows):
        n_rows = min(block_rows, len(out) - first_row)
        for column in range(n_features):
            for lane in range(n_rows * n_points):
                lane_bins[column * block_rows * n_points + lane] = bins[column, first_row + lane // n_points]
        credit[:] = 0.0
        for walk in walks:
            for number in range(uint64(walk.first_branch), uint64(walk.end_branch)):
                branch, share = branches[number], shares[number]
                here, earlier, tested = branch.level * n, branch.earlier * n, branch.column * n
                value = values[walk.first_value + number - walk.first_branch]
                on_path[branch.level] = number
                for lane in range(n):
                    side[lane] = branch.goes_right
                for position in range(branch.first_edge, branch.end_edge):
                    edge = edges[position]
                    for lane in range(n):
                        side[lane] ^= lane_bins[tested + lane] >= edge
                for lane in range(n):
                    follows[here + lane] = 0.0 if side[lane] else follows[earlier + lane]
                for lane in range(n):
                    factor = (1.0 - t[lane]) * share + t[lane] * follows[here + lane]
                    weight[here + lane] = weight[here - n + lane] * inverse[earlier + lane] * factor
                    inverse[here + lane] = 1.0 / factor
                for lane in range(n):
                    gain[here + lane] = (follows[here + lane] - share) * inverse[here + lane]
                    leaves[here + lane] = weight[here + lane] * value
                for level in range(np.int64(branch.level), np.int64(branch.back_to), -1):
                    closed = branches[on_path[level]]
                    here, earlier = closed.level * n, closed.earlier * n
                    total = (walk.output * uint64(n_features) + closed.column) * n
                    for lane in range(n):
                        credit[total + lane] += leaves[here + lane] * (gain[here + lane] - gain[earlier + lane])
                    for lane in range(n):
                        leaves[here - n + lane] += leaves[here + lane]
        for output in range(n_outputs):
            for column in range(n_features):
                first = (output * n_features + column) * block_rows * n_points
                for lane in range(n_rows * n_points):
                    out[first_row + lane // n_points, column, output] += credit[first + lane]
