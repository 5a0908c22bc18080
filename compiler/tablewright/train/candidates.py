"""The interactions that the trees found, each with the splits from which its table could start."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from tablewright.train.forest import Forest
from tablewright.train.histograms import Bytes

_MOST = 1000


@dataclass(eq=False)
class Candidate:
    columns: tuple[int, ...]
    strength: float = 0.0  # about how much its trees move the score
    splits: list[tuple[int, Bytes]] = field(default_factory=list)  # a column, and 1 for each bin that goes right


def candidates_of(forest: Forest, output: int) -> list[Candidate]:
    """Every set of two or more features that share a tree, strongest first."""
    found: dict[tuple[int, ...], Candidate] = {}
    for strength, columns, sides in sorted(_trees(forest, output), key=lambda tree: -tree[0]):
        distinct = sorted(set(columns) - {-1})
        for size in {2, 3, len(distinct)} - {0, 1}:
            for own in combinations(distinct, size):
                candidate = found.setdefault(own, Candidate(own))
                candidate.strength += strength
                if not candidate.splits:
                    candidate.splits = [(c, sides[level]) for level, c in enumerate(columns) if c in own]
    strongest = sorted(found.values(), key=lambda candidate: -candidate.strength)[:_MOST]
    for candidate in strongest:
        candidate.splits = [(column, np.unpackbits(bits)) for column, bits in candidate.splits]
    return strongest


def _trees(forest: Forest, output: int) -> Iterator[tuple[float, list[int], Bytes]]:
    own = slice(output, None, len(forest.intercept))
    for batch in (batch for bag in forest.bags for batch in bag):
        strengths = (batch.covers[own] * batch.values[own] ** 2).sum(axis=1)
        yield from zip(strengths.tolist(), batch.columns[own].tolist(), batch.sides[own], strict=True)
