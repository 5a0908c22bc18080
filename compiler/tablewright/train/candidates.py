"""The interactions that the trees found."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from tablewright.train.forest import Forest
from tablewright.train.tree_parts import negate_the_rest

_MOST = 2000


def candidates_of(forest: Forest, output: int) -> dict[tuple[int, ...], float]:
    """Each set of features that share a tree, with the most that those trees' interactions can move the score.

    That is the root of the sum over rows of the hessian times the squared move.
    """
    strengths: dict[tuple[int, ...], float] = defaultdict(float)
    by_features: dict[frozenset[int], float] = defaultdict(float)
    for batch in (batch for bag in forest.bags for batch in bag):
        trees = batch.of_output(output, len(forest.intercept))
        negate_the_rest(trees, np.zeros((0, 0), np.bool_))
        by_tree = np.sqrt((trees.covers * trees.values**2).sum(axis=1)) / len(forest.bags)
        for strength, columns in zip(by_tree.tolist(), trees.columns.tolist(), strict=True):
            by_features[frozenset(columns)] += strength
    for features, strength in by_features.items():
        for subset in _subsets(features):
            strengths[subset] += strength
    return dict(sorted(strengths.items(), key=lambda item: -item[1])[:_MOST])


def _subsets(columns: frozenset[int]) -> list[tuple[int, ...]]:
    distinct = sorted(columns - {-1})
    return [subset for size in {2, 3, len(distinct)} - {0, 1} for subset in combinations(distinct, size)]
