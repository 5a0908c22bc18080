"""Finds bins that lead a row to a given node of a tree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Ints, Mask
from tablewright_runtime.jit import kernel
from tablewright_runtime.trees import Tree


def steer(
    tree: Tree, nodes: Ints, forced: Ints, draws: NDArray[Any], usable: Mask, starts: Ints, first_interval: Ints
) -> tuple[Ints, Mask]:
    """Marks [the tree's columns, nodes], -1 off a node's path, and whether each node can be reached.

    A node is a split or `~leaf`. `forced` is the mark that a split's own feature must take, or -1. `draws` are
    random numbers. `usable[starts[j] : starts[j + 1]]` says which bins of feature j hold a value at all.
    """
    # With leaves numbered from the end, a negative node indexes its own entry.
    parent = np.full(tree.n_splits + tree.n_leaves, -1, np.int32)
    parent[tree.left] = parent[tree.right] = np.arange(tree.n_splits)
    columns = np.array(tree.columns, np.int32)
    marks = np.full((len(columns), len(nodes)), -1, np.int32)
    possible = np.ones(len(nodes), np.bool_)
    slots = np.searchsorted(columns, tree.column).astype(np.int32)
    bins = (usable, starts[columns], starts[columns + 1], first_interval[columns])
    requests = (nodes.astype(np.int32), forced.astype(np.int32), draws.astype(np.int32))
    _steer(slots, tree.right, parent, tree.edge_start, tree.edges, *bins, *requests, marks, possible)
    return marks, possible


@kernel
def _steer(
    slots: Ints,
    right: Ints,
    parent: Ints,
    edge_start: Ints,
    edges: Ints,
    usable: Mask,
    starts: Ints,
    ends: Ints,
    first_interval: Ints,
    nodes: Ints,
    forced: Ints,
    draws: Ints,
    marks: Ints,
    possible: Mask,
) -> None:
    allowed = np.empty(len(usable), np.bool_)
    for request in range(len(nodes)):
        node = nodes[request]
        tested = node if forced[request] >= 0 else parent[node]
        while tested >= 0 and possible[request]:
            slot, is_forced, tested = slots[tested], tested == node, parent[tested]
            if marks[slot, request] >= 0:
                continue
            low, high = 0, ends[slot] - starts[slot]
            if is_forced:
                low, high = forced[request] // 2, forced[request] // 2 + 1
            for position in range(low, high):
                allowed[position] = usable[starts[slot] + position]
            child, above = node, parent[node]
            while above >= 0:
                if slots[above] == slot:
                    begin, barred = low, right[above] == child
                    for edge in range(edge_start[above], edge_start[above + 1] + 1):
                        end = min(edges[edge], high) if edge < edge_start[above + 1] else high
                        if barred:
                            for position in range(begin, end):
                                allowed[position] = False
                        begin, barred = max(begin, end), not barred
                child, above = above, parent[above]
            # Intervals are preferred, since slopes act only there.
            count, first = 0, low
            for position in range(low, high):
                if allowed[position]:
                    if first < first_interval[slot] <= position:
                        count = 0
                    first = position if count == 0 else first
                    count += 1
            if count == 0:
                possible[request] = False
                break
            for _ in range(draws[request] // (slot + 1) % count):
                first += 1
                while not allowed[first]:
                    first += 1
            marks[slot, request] = forced[request] if is_forced else 2 * first + draws[request] % 2
