"""Binning with AVX-512, where one instruction looks up eight of 16 edges that are held in registers.

A feature's edges are a binary search tree, stored level by level. A value's *turns* so far, the first in the lowest
bit, are its place in the next level, and all of its turns give its bin.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Structs, aligned, struct, structs
from tablewright_runtime.features import Feature
from tablewright_runtime.layout.binning import LAST_KEY, Keys, segments
from tablewright_runtime.layout.circuit import digits_of

_MOST_LEVELS = 8  # each further level would double the look-ups, and buckets are then quicker
# Register i's turns are packed as byte i of each word. This order of the bytes is that of the rows.
UNPACKING_ORDER = np.arange(64).reshape(8, 8).T.ravel().tolist()
_TREE = struct("start levels")  # in edges and in bins. With no levels, the feature is binned by buckets


class SearchTrees(NamedTuple):
    trees: Structs  # for each feature
    edges: Keys  # level l of a tree begins at its start + 2 ** l
    bins: NDArray[np.uint8]  # by turns


def plan_search_trees(features: Sequence[Feature]) -> SearchTrees:
    trees, all_edges, all_bins, start = [], [], [], 0
    for feature in features:
        edges, segment_bin = segments(feature)
        levels = len(edges).bit_length()
        # A bin must fit a byte too. Bins outnumber segments where an interval holds nothing but a special code.
        fits = levels <= _MOST_LEVELS and digits_of(feature.n_bins) == 1
        trees.append((start, levels if fits else 0))
        if fits:
            edge_order, segment_order = _orders(levels)
            all_edges.append(np.append(edges, LAST_KEY).take(edge_order, mode="clip"))
            all_bins.append(segment_bin.take(segment_order, mode="clip"))
            start += 1 << levels
    # Whole registers are loaded, however little of them a tree fills.
    return SearchTrees(
        structs(trees, _TREE),
        aligned(np.concatenate([*all_edges, np.zeros(16, np.uint64)])),
        np.concatenate([*all_bins, np.zeros(1 << _MOST_LEVELS, np.int32)]).astype(np.uint8),
    )


@cache
def _orders(levels: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The sorted position of the edge at each place in a tree, and the segment that each run of turns ends in."""
    passed = np.zeros(1, np.intp)
    places = [passed]
    for level in reversed(range(levels)):
        places.append(passed + (1 << level) - 1)
        passed = np.concatenate([passed, passed + (1 << level)])
    return np.concatenate(places), passed
