"""Many look-ups in a few wide nodes.

Values are laid out [rows, N], with a row for each look-up, so that every operator runs along N. `GatherElements`
does the work: in ONNX Runtime it is ten times as fast as `Gather` on single numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.onnx.graph import Graph, Value, int64

# Idle look-ups that cost as much as the nodes of another band.
_PADDING_FOR_A_BAND, _PADDING_FOR_FEW_ROWS = 8, 200
_MOST_ADDED_LAYERS = 24
_FREE_PADDING = 2**15  # numbers


class Lookup(NamedTuple):
    row: int  # of the value that holds the indices
    table: NDArray[Any]


@dataclass(frozen=True)
class Stack:
    """A [height, N] value. Item i of whatever it was made from is in row `row_of[i]`."""

    value: Value
    height: int
    row_of: Sequence[int]


def bands(sizes: Sequence[int], allowance: float) -> list[list[int]]:
    """Groups items, largest first, so that padding each to its group's largest wastes about `allowance` at most."""
    groups: list[list[int]] = []
    waste = 0
    for size in sorted(set(sizes), reverse=True):
        items = [item for item, item_size in enumerate(sizes) if item_size == size]
        waste += (sizes[groups[-1][0]] - size) * len(items) if groups else 0
        if groups and waste <= allowance:
            groups[-1] += items
        else:
            groups.append(items)
            waste = 0
    return groups


def stack_of(graph: Graph, values: Sequence[Value], groups: Sequence[Sequence[int]]) -> Stack:
    order = [item for group in groups for item in group]
    return Stack(graph.concat(values), len(order), np.argsort(order).tolist())


def look_up(graph: Graph, indices: Stack, lookups: Sequence[Lookup], shape: tuple[int, ...] | None = None) -> Value:
    """Each table at the int32 indices of its row, as [*shape, N]."""
    shape = shape or (len(lookups),)
    tables = [lookup.table for lookup in lookups]
    found = graph.rows(indices.value, indices.height, np.reshape([indices.row_of[row] for row, _ in lookups], shape))
    graph.note_width(len(tables) * max(4, tables[0].itemsize))
    lengths = np.array([len(table) for table in tables])
    if lengths.max() * len(tables) <= 1.25 * lengths.sum() + _FREE_PADDING:
        padded = np.zeros((len(tables), lengths.max()), tables[0].dtype)
        for row, table in zip(padded, tables, strict=True):
            row[: len(table)] = table
        return graph("GatherElements", padded.reshape(*shape, -1), found, axis=len(shape))
    starts = (np.cumsum(lengths) - lengths).astype(np.int32).reshape(*shape, 1)
    flat = graph.reshape(graph("Add", found, starts), -1)
    return graph.reshape(graph("GatherElements", np.concatenate(tables), flat), *shape, -1)


def sum_look_ups(graph: Graph, indices: Stack, sums: Sequence[Sequence[Lookup]]) -> Stack:
    """For each list of look-ups, which must not be empty, their sum."""
    groups = bands([len(addends) for addends in sums], _PADDING_FOR_FEW_ROWS if graph.few_rows else _PADDING_FOR_A_BAND)
    shortest = min((lookup for addends in sums for lookup in addends), key=lambda lookup: len(lookup.table))
    idle = Lookup(shortest.row, np.zeros_like(shortest.table))
    totals = []
    for group in groups:
        depth, alone = len(sums[group[0]]), len(group) == 1
        layers = [[sums[item][k] if k < len(sums[item]) else idle for item in group] for k in range(depth)]
        # Add is several times as fast as ReduceSum on integers or on three axes, but takes nodes for each layer.
        if depth == 1 or (depth <= _MOST_ADDED_LAYERS and len(group) > 2 and not graph.few_rows):
            totals.append(graph.add(look_up(graph, indices, layer) for layer in layers))
        else:
            terms = look_up(graph, indices, [*chain(*layers)], (depth,) if alone else (depth, len(group)))
            totals.append(graph("ReduceSum", terms, int64([0]), keepdims=int(alone)))
    return stack_of(graph, totals, groups)
