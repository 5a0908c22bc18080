"""A source's trees, before they have bins: flat arrays over all trees, so that work stays vectorised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.limits import check_limit
from tablewright_runtime.validation import require

Indices: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Shape:
    """The nodes that a root reaches, tree by tree, with parents before their children."""

    splits: Indices  # positions among the source's nodes, with all trees laid end to end
    leaves: Indices
    left: Indices  # for each split, as in `Tree`
    right: Indices
    split_start: Indices  # tree t owns splits[split_start[t] : split_start[t + 1]]

    @property
    def leaf_start(self) -> Indices:
        return self.split_start + np.arange(len(self.split_start))

    def per_leaf(self, per_tree: ArrayLike) -> NDArray[Any]:
        return np.repeat(per_tree, np.diff(self.leaf_start))


@dataclass(frozen=True, eq=False)
class Tests:
    """What each split asks. A value goes right when an odd number of the split's *points* are at or below it.

    A threshold is one point, a category code is two, and a point at -inf swaps the sides.
    """

    column: Indices  # for each split, the input that it reads
    missing_right: Mask
    points: Floats  # of all splits, in any order. Those at +inf are never reached.
    owner: Indices  # the split of each point

    @classmethod
    def of(cls, column: Indices, missing_right: Mask, *parts: tuple[Indices, ArrayLike]) -> Self:
        """Each part is some splits and a point for each, or one point for them all."""
        points = np.concatenate(
            [np.broadcast_to(np.asarray(part_points, np.float64), owner.shape) for owner, part_points in parts]
        )
        require(not np.isnan(points).any(), "a threshold is not a number")
        return cls(column, missing_right, points, np.concatenate([owner for owner, _ in parts]))

    def with_missing_band(self, low: float, high: float, among: Mask | bool = True) -> Self:
        """The same tests, but `low <= x < high` goes where a missing value does."""
        chosen = np.broadcast_to(among, self.column.shape)
        enter, leave = (
            np.flatnonzero(chosen & (np.bincount(self.owner[passed], minlength=len(chosen)) % 2 != self.missing_right))
            for passed in (self.points < low, self.points <= high)
        )
        kept = ~(chosen[self.owner] & (self.points >= low) & (self.points <= high))
        return self.of(
            self.column, self.missing_right, (self.owner[kept], self.points[kept]), (enter, low), (leave, high)
        )


@dataclass(frozen=True, eq=False)
class Forest:
    shape: Shape
    tests: Tests
    values: Floats  # [leaves, 1], or [leaves, outputs] for vector leaves
    first_output: Indices  # of each tree
    gains: Floats | None = None  # of each split
    covers: Floats | None = None

    def scaled(self, factor: float) -> Self:
        return replace(self, values=self.values * factor)

    def with_missing_band(self, low: float, high: float) -> Self:
        return replace(self, tests=self.tests.with_missing_band(low, high))


def joined(parts: Sequence[Any], dtype: type, sizes: ArrayLike | None = None) -> NDArray[Any]:
    """One field of every tree, end to end. `sizes` are the lengths that the parts must have."""
    require(
        sizes is None or np.array_equal([len(part) for part in parts], sizes), "a tree has arrays of unlike lengths"
    )
    return np.concatenate([np.empty(0, dtype), *(np.asarray(part, dtype) for part in parts)])


def starts_of(sizes: ArrayLike) -> Indices:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """`arange(start, start + length)` for each pair, end to end."""
    return np.repeat(starts - starts_of(lengths)[:-1], lengths) + np.arange(lengths.sum())


def walk(sizes: ArrayLike, left: Indices, right: Indices) -> Shape:
    """Checks and orders trees of `sizes` nodes. A tree starts at its node 0, and a leaf's left child is -1."""
    counts = np.asarray(sizes, np.int64)
    check_limit("trees", len(counts))
    require((counts > 0).all(), "a tree has no nodes")
    first, tree_of = starts_of(counts), np.repeat(np.arange(len(counts)), counts)
    levels = [first[:-1]]
    reached = len(counts)
    seen = np.zeros(len(left), np.bool_)
    seen[levels[0]] = True
    while len(parents := levels[-1][left[levels[-1]] != -1]):
        children = np.stack([left[parents], right[parents]], axis=1)
        tree = tree_of[parents, None]
        require(((children >= 0) & (children < counts[tree])).all(), "a tree has a child out of range")
        levels.append((children + first[tree]).ravel())
        reached += children.size
        require(reached <= len(left) and not seen[levels[-1]].any(), "a tree has a cycle or a shared node")
        seen[levels[-1]] = True
        check_limit("levels in a tree", len(levels) - 1)
    require(seen.sum() == reached, "a tree has a shared node")

    nodes = np.concatenate(levels)
    nodes = nodes[np.argsort(tree_of[nodes], kind="stable")]
    splits, leaves = nodes[left[nodes] != -1], nodes[left[nodes] == -1]
    check_limit("cells", len(leaves))
    tree = tree_of[splits]
    split_start = starts_of(np.bincount(tree, minlength=len(counts)))
    number = np.empty(len(left), np.int64)
    number[splits] = np.arange(len(splits)) - split_start[tree]
    number[leaves] = ~(np.arange(len(leaves)) - split_start[tree_of[leaves]] - tree_of[leaves])
    return Shape(splits, leaves, number[left[splits] + first[tree]], number[right[splits] + first[tree]], split_start)


def set_bits(words: NDArray[np.uint32], first_word: Indices, n_words: Indices) -> tuple[Indices, Indices]:
    """The members of several bit sets, as (which set, which bit)."""
    require(((first_word >= 0) & (n_words >= 0) & (first_word + n_words <= len(words))).all(), "a bit set is cut short")
    taken = ranges(first_word, n_words)
    word, bit = np.divmod(
        np.flatnonzero(np.unpackbits(words[taken].astype("<u4").view(np.uint8), bitorder="little")), 32
    )
    owner = np.repeat(np.arange(len(n_words)), n_words)[word]
    return owner, 32 * (taken[word] - first_word[owner]) + bit
