"""The interactions that the trees found, each with the splits from which its table could start."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from tablewright.train.forest import Forest
from tablewright.train.histograms import Bytes
from tablewright.train.tree_parts import negate_the_rest

_MOST = 2000


@dataclass(eq=False)
class Candidate:
    columns: tuple[int, ...]
    tree_columns: list[int]  # of each level of its strongest tree
    tree_sides: Bytes  # likewise, packed
    strength: float = 0.0  # the most that its trees' interactions can move the score: a root of hessian times squares

    @property
    def splits(self) -> list[tuple[int, Bytes]]:
        """A column, and 1 for each bin that goes right."""
        levels = zip(self.tree_columns, np.unpackbits(self.tree_sides, axis=1), strict=True)
        return [(column, right) for column, right in levels if column in self.columns]


def candidates_of(forest: Forest, output: int) -> list[Candidate]:
    """Every set of two or more features that share a tree, strongest first."""
    found: dict[tuple[int, ...], Candidate] = {}
    subsets = cache(_subsets)
    for strength, columns, sides in sorted(_trees(forest, output), key=lambda tree: -tree[0]):
        for subset in subsets(frozenset(columns)):
            if subset not in found:
                found[subset] = Candidate(subset, columns, sides)
            found[subset].strength += strength / len(forest.bags)
    return sorted(found.values(), key=lambda candidate: -candidate.strength)[:_MOST]


def _subsets(columns: frozenset[int]) -> list[tuple[int, ...]]:
    distinct = sorted(columns - {-1})
    return [subset for size in {2, 3, len(distinct)} - {0, 1} for subset in combinations(distinct, size)]


def _trees(forest: Forest, output: int) -> Iterator[tuple[float, list[int], Bytes]]:
    for batch in (batch for bag in forest.bags for batch in bag):
        trees = batch.of_output(output, len(forest.intercept))
        negate_the_rest(trees, np.zeros((0, 0), np.bool_))
        strengths = np.sqrt((trees.covers * trees.values**2).sum(axis=1))
        yield from zip(strengths.tolist(), trees.columns.tolist(), trees.sides, strict=True)
