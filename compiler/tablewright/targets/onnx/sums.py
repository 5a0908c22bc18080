"""Sums of tables on one block of rows: binning, look-up, slopes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.onnx.byte_trees import ByteTrees
from tablewright.targets.onnx.conditions import ByBin
from tablewright.targets.onnx.graph import Graph, Value, column, int64
from tablewright.targets.onnx.layout import Layout
from tablewright.targets.onnx.lookups import Lookup, Stack, look_up, sum_look_ups
from tablewright.targets.onnx.perfect_trees import PerfectTrees, batches_of
from tablewright.targets.onnx.steps import Steps, find_steps, steps_of
from tablewright.targets.onnx.tree_operator import search, walk_trees
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.tables import Channel


@dataclass
class Block:
    """Encoded rows, which come as [N, F] or as [F, N] and are turned round when the other is needed."""

    graph: Graph
    value: Value
    is_by_row: bool

    @cached_property
    def by_row(self) -> Value:
        return self.value if self.is_by_row else self.graph.transpose(self.value)

    @cached_property
    def by_feature(self) -> Value:
        return self.graph.transpose(self.value) if self.is_by_row else self.value


@dataclass(frozen=True)
class _Totals:
    """A [channels, N] value."""

    value: Value
    channels: Sequence[Channel]


class Sums:
    """Adds the nodes of several sums to a block's graph. They share one search for each feature."""

    def __init__(self, block: Block, features: Sequence[Feature], layouts: Sequence[Layout]) -> None:
        self._block, self._graph, self._features = block, block.graph, features
        self._layouts = layouts
        self._byte_trees = [
            ByteTrees(features, layout.byte_trees) if layout.byte_trees else None for layout in self._layouts
        ]
        self._perfect_trees = [
            [PerfectTrees(features, batch) for batch in batches_of(layout.perfect_trees)] for layout in self._layouts
        ]
        uses: dict[int, list[NDArray[Any]]] = {}
        for position, by_bin in self._uses():
            uses.setdefault(position, []).append(by_bin)
        self._steps: dict[int, Steps] = {c: steps_of(features[c], uses[c]) for c in sorted(uses)}
        self._item_of = {position: item for item, position in enumerate(self._steps)}

    def totals(self) -> list[Value]:
        """Each sum as [outputs, N]."""
        return [self._total(*forms) for forms in zip(self._layouts, self._byte_trees, self._perfect_trees, strict=True)]

    def _uses(self) -> Iterator[ByBin]:
        for layout, trees, batches in zip(self._layouts, self._byte_trees, self._perfect_trees, strict=True):
            yield from ((axis.column, axis.levels) for grid in layout.grids for axis in grid.axes)
            yield from trees.conditions.byte_tables if trees else ()
            yield from (table for batch in batches for table in batch.conditions.byte_tables)
            yield from map(self._in_interval, {position for _, position in _slopes(layout)})

    @cached_property
    def _found_steps(self) -> Stack:
        graph, count = self._graph, len(self._steps)
        if not graph.few_rows:
            return find_steps(graph, self._block.by_feature, len(self._features), self._steps)
        searches = [(c, steps, np.arange(len(steps.bins), dtype=np.float64)) for c, steps in self._steps.items()]
        return Stack(graph.transpose(search(graph, self._block.by_row, searches)), count, range(count))

    def _by_step(self, by_bin: ByBin) -> Lookup:
        position, table = by_bin
        return Lookup(self._item_of[position], table[self._steps[position].bins])

    def _look_up(self, tables: Sequence[ByBin]) -> Value:
        return look_up(self._graph, self._found_steps, list(map(self._by_step, tables)))

    def _total(self, layout: Layout, trees: ByteTrees | None, batches: Sequence[PerfectTrees]) -> Value:
        parts = []
        if layout.grids or trees:
            parts.append(self._looked_up(layout, trees))
        for batch in batches:
            rows = [(row, pack.channels, pack.values) for row, pack in enumerate(batch.packs)]
            parts.append(self._added_up(batch.cells(self._graph, self._look_up), rows))
        if layout.walked_trees:
            channels = sorted({table.channels[0] for table in layout.walked_trees})
            target_of = {channel: target for target, channel in enumerate(channels)}
            targets = [target_of[table.channels[0]] for table in layout.walked_trees]
            walked = walk_trees(self._graph, self._block.by_row, self._features, layout.walked_trees, targets)
            parts.append(_Totals(self._graph.transpose(walked, (1, -1) if len(channels) == 1 else None), channels))
        values = self._pick(parts, [Channel(output) for output in range(layout.n_outputs)])
        # Slope terms round, so they are added one by one in the runtime's order, which gives its very bits.
        return self._graph("Sum", values, *self._slope_terms(layout, parts)) if _slopes(layout) else values

    def _looked_up(self, layout: Layout, trees: ByteTrees | None) -> _Totals:
        graph, cells, rows = self._graph, [], []
        if layout.grids:
            offsets = [
                [
                    self._by_step((a.column, a.levels * np.int32(s)))
                    for a, s in zip(grid.axes, grid.strides, strict=True)
                ]
                for grid in layout.grids
            ]
            found = sum_look_ups(graph, self._found_steps, offsets)
            cells.append(found.value)
            rows += [(row, g.channels, g.values) for row, g in zip(found.row_of, layout.grids, strict=True)]
        if trees:
            cells.append(trees.cells(graph, self._look_up))
            rows += [(len(layout.grids) + k, pack.channels, pack.values) for k, pack in enumerate(trees.packs)]
        return self._added_up(graph.concat(cells), rows)

    def _added_up(self, cells: Value, rows: Sequence[tuple[int, tuple[Channel, ...], Floats]]) -> _Totals:
        """Each row of `cells` comes with the channels and values of its table."""
        terms: dict[Channel, list[Lookup]] = {}
        for row, channels, values in sorted(rows, key=lambda entry: entry[0]):
            for channel, table in zip(channels, values.T, strict=True):
                terms.setdefault(channel, []).append(Lookup(row, table))
        order = sorted(terms)
        indices = Stack(cells, len(rows), range(len(rows)))
        totals = sum_look_ups(self._graph, indices, [terms[channel] for channel in order])
        return _Totals(totals.value, [order[item] for item in np.argsort(totals.row_of)])

    def _pick(self, parts: Sequence[_Totals], wanted: Sequence[Channel]) -> Value:
        """The wanted channels, added up over the parts. One that a part lacks is zero there."""
        graph, picked = self._graph, []
        for part in parts:
            row_of = {channel: row for row, channel in enumerate(part.channels)}
            value, height = part.value, len(row_of)
            if not all(channel in row_of for channel in wanted):
                value, height = _with_zero_row(graph, value), height + 1
            picked.append(graph.rows(value, height, [row_of.get(channel, height - 1) for channel in wanted]))
        return graph.add(picked)

    def _in_interval(self, position: int) -> ByBin:
        feature = self._numeric(position)
        return position, np.arange(feature.n_bins) >= feature.first_interval

    def _numeric(self, position: int) -> NumericFeature:
        feature = self._features[position]
        assert isinstance(feature, NumericFeature)
        return feature

    def _slope_terms(self, layout: Layout, parts: Sequence[_Totals]) -> list[Value]:
        """The first term of each output as [outputs, N], then the second, and so on."""
        graph, pairs = self._graph, _slopes(layout)
        positions = sorted({position for _, position in pairs})
        sloped = [self._numeric(position) for position in positions]
        lows, highs = np.array([feature.clip for feature in sloped]).T
        values = graph.rows(self._block.by_feature, len(self._features), positions)
        clipped = graph("Min", graph("Max", values, column(lows, np.float64)), column(highs, np.float64))
        distances = graph("Sub", clipped, column([feature.centre for feature in sloped], np.float64))
        live = self._look_up([self._in_interval(position) for position in positions])
        row_numbers = np.searchsorted(positions, [position for _, position in pairs])
        slopes = self._pick(parts, [Channel(output, "slope", position) for output, position in pairs])
        offsets = self._pick(parts, [Channel(output, "offset", position) for output, position in pairs])
        terms = graph("Sub", graph("Mul", slopes, graph.rows(distances, len(positions), row_numbers)), offsets)
        terms = graph("Where", graph.rows(live, len(positions), row_numbers), terms, np.array(0.0))
        # Each output's terms, padded with the row of zeros. The pairs are in order of output.
        outputs = np.array([output for output, _ in pairs])
        places = np.arange(len(pairs)) - np.searchsorted(outputs, outputs)
        rows = np.full((places.max() + 1, layout.n_outputs), len(pairs))
        rows[places, outputs] = np.arange(len(pairs))
        graph.note_width(8 * rows.size)
        layers = graph.rows(_with_zero_row(graph, terms), len(pairs) + 1, rows.ravel())
        return graph.several("Split", len(rows), layers, num_outputs=len(rows))


def _slopes(layout: Layout) -> list[tuple[int, int]]:
    return sorted({(c.output, c.column) for table in layout.tables for c in table.channels if c.part != "value"})


def _with_zero_row(graph: Graph, value: Value) -> Value:
    return graph("Pad", value, int64([0, 0, 1, 0]))
