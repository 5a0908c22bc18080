"""The mean of all tree tables given some features.

A leaf is a value times one *factor* for each feature on its path: the indicator of a set of bins, which
for a slope is also multiplied by the distance. Under independent features a product's mean is the product of
the means. An indicator is a few steps up and down, so a leaf costs a few entries in a grid of differences.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tablewright.algebra.anova.bands import Bands, Margin
from tablewright.algebra.anova.grid_parts import channel_groups
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.jit import kernel
from tablewright_runtime.tables import TreeTable


class Selection(NamedTuple):
    """The products that have a factor for each of some features."""

    products: Ints
    factors: Ints  # [features, products]


class LeafProducts:
    def __init__(self, tables: Sequence[TreeTable], margins: Sequence[Margin], n_outputs: int) -> None:
        self._n_outputs = n_outputs
        none = np.empty(0, np.int32)
        shapes, values, outputs, widths, slope_columns = [(none,) * 4], [np.empty(0)], [none], [none], [none]
        for table in tables:
            tree = table.tree
            for part, column, positions, group_outputs in channel_groups(table.channels):
                leaves = np.flatnonzero(table.values[:, positions].any(axis=1)).astype(np.int32)
                gate = margins[column].first_merged
                nodes = (tree.column, tree.left, tree.right, tree.edge_start, tree.edges)
                shapes.append(_factors_of(*nodes, leaves, -1 if part == "value" else column, gate))
                values.append(table.values[leaves][:, positions].ravel() * (-1 if part == "offset" else 1))
                outputs.append(np.tile(np.array(group_outputs, np.int32), len(leaves)))
                widths.append(np.full(len(leaves), len(positions), np.int32))
                slope_columns.append(np.full(len(leaves), column if part == "slope" else -1, np.int32))
        orders, self._column, edge_counts, self._edges = map(np.concatenate, zip(*shapes, strict=True))
        self._values, self._outputs = np.concatenate(values), np.concatenate(outputs)
        self._slope_column = np.concatenate(slope_columns)
        self._factor_start, self._edge_start = _starts(orders), _starts(edge_counts)
        self._value_start = _starts(np.concatenate(widths))
        self._product = np.repeat(np.arange(len(orders), dtype=np.int32), orders)
        by_column = np.argsort(self._column, kind="stable").astype(np.int32)
        self._by_column = np.split(by_column, np.searchsorted(self._column[by_column], range(1, len(margins))))
        self._means = np.empty(len(self._column))
        for column, (on_column, margin) in enumerate(zip(self._by_column, margins, strict=True)):
            sloped = self._slope_column[self._product[on_column]] == column
            for factors, weights in (
                (on_column[~sloped], margin.shares),
                (on_column[sloped], margin.shares * margin.distances),
            ):
                from_bin = np.append(np.cumsum(weights[::-1])[::-1], 0.0)
                self._means[factors] = _set_totals(factors, self._edge_start, self._edges, from_bin)

    def column_sets(self, order: int) -> set[tuple[int, ...]]:
        """Each set of `order` features that share a path."""
        orders = np.diff(self._factor_start)
        found: set[tuple[int, ...]] = set()
        for length in np.unique(orders[orders >= order]):
            paths = self._column[self._factor_start[:-1][orders == length, None] + np.arange(length)]
            for path in set(map(tuple, np.sort(paths, axis=1).tolist())):
                found.update(combinations(path, order))
        return found

    def select(self, columns: Sequence[int]) -> Selection:
        if not columns:
            everything = np.arange(len(self._slope_column), dtype=np.int32)
            return Selection(everything, np.empty((0, len(everything)), np.int32))
        candidates = self._product[min((self._by_column[column] for column in columns), key=len)]
        factors = _find_factors(candidates, np.array(columns), self._factor_start, self._column)
        complete = (factors >= 0).all(axis=0)
        return Selection(candidates[complete], np.ascontiguousarray(factors[:, complete]))

    def mark_changes(self, selection: Selection, axis: int, column: int, starts_a_band: Mask) -> None:
        if (self._slope_column[selection.products] == column).any():
            starts_a_band[:] = True
        _mark_edges(selection.factors[axis], self._edge_start, self._edges, starts_a_band)

    def mean_given(self, selection: Selection, kept: dict[int, Bands]) -> Floats:
        """[*bands, outputs]."""
        shape = [len(bands.starts) for bands in kept.values()]
        level = np.zeros((len(kept), max((len(bands.levels) for bands in kept.values()), default=0)), np.int32)
        below = np.zeros(level.shape)  # the share of its band that lies before each bin
        for axis, bands in enumerate(kept.values()):
            before = np.cumsum(bands.within) - bands.within
            level[axis, : len(before)] = bands.levels
            below[axis, : len(before)] = before - before[bands.starts][bands.levels]

        total = np.zeros((*shape, self._n_outputs))
        slope_column = self._slope_column[selection.products]
        slope_axis = np.full(len(slope_column), -1)
        for axis, column in enumerate(kept):
            slope_axis[slope_column == column] = axis
        for sloped in np.unique(slope_axis).tolist():
            chosen = slope_axis == sloped
            products, factors = selection.products[chosen], np.ascontiguousarray(selection.factors[:, chosen])
            scales = _other_means(products, factors, self._factor_start, self._means)
            part = np.zeros_like(total)
            _add_steps(
                part.reshape(-1, self._n_outputs), np.array(shape, np.int64), products, factors, scales, level, below,
                self._edge_start, self._edges, self._value_start, self._outputs, self._values,
            )  # fmt: skip
            for axis, bands in enumerate(kept.values()):
                np.cumsum(part, axis, out=part)
                if axis == sloped:
                    distances = np.add.reduceat(bands.within * bands.margin.distances, bands.starts)
                    part *= distances.reshape(-1, *[1] * (len(shape) - axis))
            total += part
        return total


def _starts(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)])


@kernel
def _factors_of(
    column: Ints, left: Ints, right: Ints, edge_start: Ints, edges: Ints, leaves: Ints, gated: int, gate: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """The number of factors of each leaf, each factor's column and number of edges, and the edges.

    Unless `gated` is negative, every leaf also has the condition that this column's bin is `gate` or more.
    """
    n_splits = len(column)
    parent = np.full(2 * n_splits + 1, -1, np.int32)  # leaves follow the splits
    went_right = np.zeros(2 * n_splits + 1, np.bool_)
    for split in range(n_splits):
        for side, child in enumerate((left[split], right[split])):
            node = child if child >= 0 else n_splits + ~child
            parent[node], went_right[node] = split, side == 1
    orders = np.zeros(len(leaves), np.int32)
    columns, counts, found = [0][:0], [0][:0], [0][:0]
    path = np.empty(n_splits + 1, np.int32)
    current, spare = np.empty(len(edges) + 3, np.int32), np.empty(len(edges) + 3, np.int32)
    for number, leaf in enumerate(leaves):
        depth, node = 0, n_splits + leaf
        while parent[node] >= 0:
            path[depth], depth, node = node, depth + 1, parent[node]
        first = len(columns)
        for step in range(-1 if gated >= 0 else 0, depth):
            step_column = gated if step < 0 else column[parent[path[step]]]
            seen = False
            for earlier in range(first, len(columns)):
                seen |= columns[earlier] == step_column
            if seen:
                continue
            current[0], size = gate if step_column == gated else 0, 1
            for node in path[:depth]:
                if column[parent[node]] == step_column:
                    right_set = edges[edge_start[parent[node]] : edge_start[parent[node] + 1]]
                    size = _intersect(current[:size], right_set, went_right[node], spare)
                    current, spare = spare, current
            columns.append(step_column)
            counts.append(size)
            for edge in current[:size]:
                found.append(edge)
        orders[number] = len(columns) - first
    return orders, np.array(columns, np.int32), np.array(counts, np.int32), np.array(found, np.int32)


@kernel
def _intersect(first: Ints, second: Ints, inside_second: bool, out: Ints) -> int:
    """Writes the edges of the bins that are in `first`, and in `second` or else out of it. Returns their number."""
    i = j = size = 0
    while i < len(first) or j < len(second):
        edge = first[i] if j == len(second) or (i < len(first) and first[i] < second[j]) else second[j]
        i += i < len(first) and first[i] == edge
        j += j < len(second) and second[j] == edge
        if (i % 2 == 1 and (j % 2 == 1) == inside_second) != (size % 2 == 1):
            out[size], size = edge, size + 1
    return size


@kernel
def _set_totals(factors: Ints, edge_start: Ints, edges: Ints, from_bin: Floats) -> Floats:
    totals = np.zeros(len(factors))
    for number, factor in enumerate(factors):
        for count, edge in enumerate(edges[edge_start[factor] : edge_start[factor + 1]]):
            totals[number] += -from_bin[edge] if count % 2 else from_bin[edge]
    return totals


@kernel
def _find_factors(products: Ints, wanted: Ints, factor_start: Ints, column: Ints) -> Ints:
    factors = np.full((len(wanted), len(products)), -1, np.int32)
    for number, product in enumerate(products):
        for factor in range(factor_start[product], factor_start[product + 1]):
            for axis in range(len(wanted)):
                if column[factor] == wanted[axis]:
                    factors[axis, number] = factor
    return factors


@kernel
def _mark_edges(factors: Ints, edge_start: Ints, edges: Ints, marks: Mask) -> None:
    for factor in factors:
        for edge in range(edge_start[factor], edge_start[factor + 1]):
            marks[edges[edge]] = True


@kernel
def _other_means(products: Ints, kept: Ints, factor_start: Ints, means: Floats) -> Floats:
    scales = np.ones(len(products))
    for number, product in enumerate(products):
        for factor in range(factor_start[product], factor_start[product + 1]):
            is_kept = False
            for axis in range(len(kept)):
                is_kept |= kept[axis, number] == factor
            if not is_kept:
                scales[number] *= means[factor]
    return scales


@kernel
def _add_steps(
    differences: Floats, shape: Ints, products: Ints, factors: Ints, scales: Floats, level: Ints, below: Floats,
    edge_start: Ints, edges: Ints, value_start: Ints, outputs: Ints, values: Floats,
) -> None:  # fmt: skip
    """Adds every corner of each product. A step inside a band is shared between that band and the next."""
    order = len(shape)
    most = 2 * level.shape[1]
    bands, heights = np.empty((order, most), np.int64), np.empty((order, most))
    counts = np.zeros(order, np.int64)
    for number, product in enumerate(products):
        corners = 1
        for axis in range(order):
            factor, count, sign = factors[axis, number], 0, 1.0
            for edge in edges[edge_start[factor] : edge_start[factor + 1]]:
                band, late = level[axis, edge], below[axis, edge]
                bands[axis, count], heights[axis, count], count = band, sign * (1 - late), count + 1
                if late > 0 and band + 1 < shape[axis]:
                    bands[axis, count], heights[axis, count], count = band + 1, sign * late, count + 1
                sign = -sign
            counts[axis] = count
            corners *= count
        for corner in range(corners):
            cell, height, rest = 0, scales[number], corner
            for axis in range(order):
                rest, step = divmod(rest, counts[axis])
                cell = cell * shape[axis] + bands[axis, step]
                height *= heights[axis, step]
            for entry in range(value_start[product], value_start[product + 1]):
                differences[cell, outputs[entry]] += height * values[entry]
