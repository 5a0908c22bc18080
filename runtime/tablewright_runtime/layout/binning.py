"""Binning as integer work on a double's bits, which no compiler flag or rounding mode can change.

A value's *key* orders like the value. Its top bits pick a bucket, the bucket says where to start among the
feature's *edges*, and a step or two of binary search finish the job. NaN, special codes and labels are just
more segments between edges, so one routine bins every feature.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Indices, Structs, struct, structs
from tablewright_runtime.features import Feature, segment_starts

Keys = NDArray[np.uint64]

SIGN_BIT = np.uint64(1 << 63)
LAST_KEY = np.uint64(2**64 - 1)  # pads the edges. Only one NaN has this key, and it stays missing when it passes them
_BUCKETS_PER_EDGE = 16
_MOST_BUCKETS = 4096


class Search(NamedTuple):
    """With m the top 32 bits of |x|, and b = max(m - floor, 0) >> shift, the bucket of x is
    `zero + min(b, above)`, or `zero - min(b + 1, below)` when its sign bit is set.
    """

    floor: int
    shift: int
    below: int
    above: int
    zero: int
    stride: int  # of the first step of the binary search


_SEARCH = struct(" ".join(Search._fields))


class Binning(NamedTuple):
    searches: Structs  # a Search for each feature
    bucket_start: Indices  # the first edge that a bucket's values may not have passed
    edges: Keys
    segment_bin: Indices  # the bin of the values that have passed every edge before this position


def plan_binning(features: Sequence[Feature]) -> Binning:
    searches, starts, all_edges, bins = [], [], [], []
    n_buckets = n_edges = 0
    for feature in features:
        edges, segment_bin = segments(feature)
        search, counts = _best_buckets(edges)
        searches.append(search._replace(zero=n_buckets + search.below))
        starts.append(n_edges + np.cumsum(counts) - counts)
        padding = 2 * search.stride
        all_edges.append(np.concatenate([edges, np.full(padding, LAST_KEY)]))
        bins.append(np.concatenate([segment_bin, np.full(padding - 1, segment_bin[-1])]))
        n_buckets, n_edges = n_buckets + len(counts), n_edges + len(edges) + padding
    return Binning(
        structs(searches, _SEARCH),
        np.concatenate(starts).astype(np.uint32),
        np.concatenate(all_edges),
        np.concatenate(bins).astype(np.uint32),
    )


def segments(feature: Feature) -> tuple[Keys, NDArray[np.int32]]:
    """The keys at which the bin changes, and the bin before, between and after them."""
    starts = segment_starts(feature)
    after_infinity = _keys(np.array([np.inf])) + np.uint64(1)
    # Minus zero has the lower key of the two zeros, so an edge there takes in both.
    edges = np.concatenate([_keys(np.where(starts == 0, -0.0, starts)), after_infinity])
    return edges, feature.bin(np.concatenate([[np.nan], starts, [np.nan]]))


def _keys(values: Floats) -> Keys:
    bits = values.view(np.uint64)
    return np.where(bits >= SIGN_BIT, ~bits, bits | SIGN_BIT)


def _best_buckets(edges: Keys) -> tuple[Search, NDArray[np.intp]]:
    """The buckets that need the fewest steps of search, and the count of edges in each."""
    negative = edges < SIGN_BIT
    magnitudes = ((np.where(negative, ~edges, edges) & ~SIGN_BIT) >> np.uint64(32)).astype(np.int64)
    room = min(_BUCKETS_PER_EDGE * len(edges), _MOST_BUCKETS)
    # The outermost edges, at the infinities, get a bucket each. Edges at or near zero may share one.
    finite = np.unique(magnitudes[1:-1])
    floors = finite[:4, None, None] if len(finite) else np.zeros((1, 1, 1), np.int64)
    shifts = np.arange(8, 32)[None, :, None]
    ends = np.array([magnitudes[1:-1][side[1:-1]].max(initial=0) for side in (negative, ~negative)])
    sizes = (np.maximum(ends - floors, 0) >> shifts).sum(axis=2)
    options = []
    for floor, fitting in zip(floors.ravel().tolist(), sizes <= room, strict=True):
        shift = int(shifts.ravel()[np.argmax(fitting)])
        below, above = ((np.maximum(ends - floor, 0) >> shift) + np.array([2, 1])).tolist()
        steps = np.maximum(magnitudes - floor, 0) >> shift
        buckets = below + np.where(negative, -np.minimum(steps + 1, below), np.minimum(steps, above))
        counts = np.bincount(buckets, minlength=below + above + 1)
        options.append((Search(floor, shift, below, above, 0, 1 << (int(counts.max()).bit_length() - 1)), counts))
    return min(options, key=lambda option: option[0].stride)
