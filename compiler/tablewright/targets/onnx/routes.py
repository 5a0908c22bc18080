"""The two routes through the graph: a few nodes for a few rows, and a loop over blocks for many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from tablewright.targets.onnx.finishing import finish
from tablewright.targets.onnx.graph import Graph, Value, declare, int64
from tablewright.targets.onnx.layout import Layout, lay_out_each, lay_out_for_few_rows
from tablewright.targets.onnx.sums import Block, Sums
from tablewright_runtime.features import Feature
from tablewright_runtime.jit import without_collection
from tablewright_runtime.outputs import Output
from tablewright_runtime.tables import TableSum

FEW_ROWS = 32
_BLOCK_BYTES = 2**22  # of the largest value in a block
_BLOCK_ROWS = (32, 1000)


@dataclass(frozen=True)
class Routes:
    features: Sequence[Feature]
    outputs: Sequence[Output]
    encoded: Value
    is_by_row: bool  # whether `encoded` is [N, F], or else [F, N]

    @without_collection()
    def results(self, graph: Graph) -> list[Value]:
        """Each output, as `finish` gives it."""
        few, many = graph.subgraph(few_rows=True), graph.subgraph()
        looped = self._proto(many, "many_rows", self._in_blocks(many))
        direct = self._proto(few, "few_rows", self._score(few, self.encoded))
        is_few = graph("LessOrEqual", graph("Size", self.encoded), int64(FEW_ROWS * len(self.features)))
        return graph.several("If", len(self.outputs), is_few, then_branch=direct, else_branch=looped)

    @cached_property
    def _layouts(self) -> dict[TableSum, Layout]:
        return lay_out_each(self.features, self.outputs)

    def _score(self, graph: Graph, rows: Value) -> list[Value]:
        layouts = [
            lay_out_for_few_rows(self.features, sums, layout) if graph.few_rows else layout
            for sums, layout in self._layouts.items()
        ]
        sums = Sums(Block(graph, rows, self.is_by_row), self.features, layouts)
        totals = dict(zip(self._layouts, sums.totals(), strict=True))
        return [finish(graph, output, totals[output.sums]) for output in self.outputs]

    def _declared(self, results: Sequence[Value]) -> list[onnx.ValueInfoProto]:
        return [declare(name, np.float64, [None, *o.shape]) for name, o in zip(results, self.outputs, strict=True)]

    def _proto(self, graph: Graph, name: str, results: Sequence[Value]) -> onnx.GraphProto:
        return graph.proto(name, [], self._declared(results))

    def _in_blocks(self, graph: Graph) -> list[Value]:
        """Blocks keep the values in cache, and memory flat. A loop's results have one shape, so the last is padded."""
        axis, zero, one = int(not self.is_by_row), int64([0]), int64([1])
        size, body = graph.name("block_rows"), graph.subgraph()
        number, going = body.name("block"), body.name("going")
        start = body("Mul", number, size)
        rows = body("Slice", self.encoded, start, body("Add", start, size), int64([axis]))
        lacking = body("Concat", zero, body("Sub", size, body("Shape", rows, start=axis, end=axis + 1)), axis=0)
        padded = [body("Pad", result, lacking, "", zero) for result in self._score(body, rows)]
        loop = body.proto(
            "block",
            [declare(number, np.int64, []), declare(going, np.bool_, [])],
            [declare(body("Identity", going), np.bool_, []), *self._declared(padded)],
        )

        def divided_up(total: Value, divisor: Value | np.ndarray) -> Value:
            return graph("Add", graph("Div", graph("Sub", total, one), divisor), one)

        n_rows = graph("Shape", self.encoded, start=axis, end=axis + 1)
        n_blocks = divided_up(n_rows, int64([np.clip(_BLOCK_BYTES // graph.shared.widest, *_BLOCK_ROWS)]))
        graph.rename(divided_up(n_rows, n_blocks), size)
        stacked = graph.several("Loop", len(padded), graph("Squeeze", n_blocks), np.array(True), body=loop)
        flat = [graph.reshape(blocks, -1, *o.shape) for blocks, o in zip(stacked, self.outputs, strict=True)]
        return [graph("Slice", result, zero, n_rows) for result in flat]
