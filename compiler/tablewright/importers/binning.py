"""From a source's points on the number line to cuts, and to trees over sets of bins."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tablewright.algebra.ensemble import Member
from tablewright.importers.forest import Forest, Indices, Tests
from tablewright.importers.inputs import Input, Wiring
from tablewright.importers.thresholds import through
from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.tables import Channel, TreeTable
from tablewright_runtime.trees import Tree

_EDGE_BITS = 32  # a split and one of its edges are packed into one integer
_CHUNK_CELLS = 2**22


def over_bins(forest: Forest, wiring: Wiring) -> tuple[tuple[Feature, ...], tuple[Member, ...]]:
    tests = forest.tests
    groups = list(_by_input(tests))
    rising: dict[int, list[tuple[Indices, Floats]]] = {}
    for position, _, owner, points in groups:
        source_input = wiring.inputs[position]
        if source_input.ordered:
            if source_input.scale is not None:
                distinct, which = np.unique(points, return_inverse=True)
                points = through(source_input.scale, distinct)[which]
            rising.setdefault(source_input.column, []).append((owner[points < np.inf], points[points < np.inf]))

    features, changes = list(wiring.features), [np.empty(0, np.int64)]
    earlier_bins = {}
    for column, parts in rising.items():
        feature = features[column]
        assert isinstance(feature, NumericFeature)
        owner, points = np.concatenate([o for o, _ in parts]), np.concatenate([p for _, p in parts])
        cuts = np.union1d(feature.cuts, points[points > -np.inf]) + 0.0  # adding zero turns -0.0 into 0.0
        features[column] = recut = replace(feature, cuts=cuts)
        changes.append(owner << _EDGE_BITS | feature.first_interval + np.searchsorted(cuts, points, "right"))
        if len(feature.cuts):
            earlier_bins[column] = recut.bins_in(feature)
    for position, splits, owner, points in groups:
        source_input = wiring.inputs[position]
        if not source_input.ordered and source_input.column in earlier_bins:
            source_input = replace(source_input, fixed=source_input.fixed[earlier_bins[source_input.column]])
        changes += _fixed_changes(
            source_input, splits, tests.missing_right[splits], np.searchsorted(splits, owner), points
        )

    # Two changes of side at the same bin cancel.
    packed, counts = np.unique(np.concatenate(changes), return_counts=True)
    packed = packed[counts % 2 == 1]
    columns = np.array([source_input.column for source_input in wiring.inputs])[tests.column]
    return tuple(features), tuple(_members(forest, columns, packed))


def _by_input(tests: Tests) -> Iterator[tuple[int, Indices, Indices, Floats]]:
    """Each input in use, with its splits in order, and their points in the order of their owners."""
    splits = np.argsort(tests.column, kind="stable")
    reachable = np.flatnonzero(tests.points < np.inf)
    order = reachable[np.lexsort((tests.owner[reachable], tests.column[tests.owner[reachable]]))]
    owner, points = tests.owner[order], tests.points[order]
    used = np.unique(tests.column)
    split_groups = np.split(splits, np.searchsorted(tests.column[splits], used[1:]))
    ends = np.searchsorted(tests.column[owner], used[1:])
    return zip(used.tolist(), split_groups, np.split(owner, ends), np.split(points, ends), strict=False)


def _fixed_changes(
    source_input: Input, splits: Indices, missing_right: Mask, owner: Indices, points: Floats
) -> Iterator[Indices]:
    """Where the splits change side among the input's fixed bins. `owner` counts within `splits`."""
    values, rank = np.unique(source_input.fixed, return_inverse=True)
    first_passed, width = np.searchsorted(values, points), len(values) + 1
    step = max(1, _CHUNK_CELLS // len(source_input.fixed))
    for start in range(0, len(splits), step):
        size = min(step, len(splits) - start)
        low, high = np.searchsorted(owner, [start, start + size])
        flips = np.zeros((size, width), np.bool_)
        np.logical_xor.at(flips, (owner[low:high] - start, first_passed[low:high]), True)
        right = np.logical_xor.accumulate(flips, axis=1)[:, rank]
        right[:, np.isnan(source_input.fixed)] = missing_right[start : start + size, None]
        # The intervals of an ordered input start again from the left.
        ending = np.zeros((size, int(source_input.ordered)), np.bool_)
        split, edge = np.nonzero(np.diff(right, axis=1, prepend=False, append=ending))
        yield splits[start + split] << _EDGE_BITS | edge


def _members(forest: Forest, columns: Indices, packed: Indices) -> Iterator[Member]:
    shape = forest.shape
    edge_start = np.searchsorted(packed >> _EDGE_BITS, np.arange(len(columns) + 1))
    edges = (packed & (1 << _EDGE_BITS) - 1).astype(np.int32)
    column, left, right = (part.astype(np.int32) for part in (columns, shape.left, shape.right))
    outputs = forest.first_output.tolist()
    channels = {first: tuple(Channel(first + k) for k in range(forest.values.shape[1])) for first in set(outputs)}
    for number, (low, high) in enumerate(pairwise(shape.split_start.tolist())):
        starts = edge_start[low : high + 1]
        sets = (starts - starts[0]).astype(np.int32), edges[starts[0] : starts[-1]]
        tree = Tree(column[low:high], left[low:high], right[low:high], *sets)
        table = TreeTable(tree, channels[outputs[number]], forest.values[low + number : high + number + 1])
        yield Member(
            table, *(None if statistic is None else statistic[low:high] for statistic in (forest.gains, forest.covers))
        )
