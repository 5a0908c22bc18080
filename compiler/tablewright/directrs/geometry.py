"""What the trees say about the features: the matrix G, its root S', and which splits may be luck."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tablewright.algebra.ensemble import Ensemble
from tablewright.directrs.kernels import judge_splits, path_totals, replay_tree
from tablewright.directrs.sample import Sample, Walk
from tablewright_runtime.arrays import Floats
from tablewright_runtime.trees import Tree


@dataclass(frozen=True, eq=False)
class Replay:
    """The base's training, run again over the sample with its trees as they are."""

    gains: list[Floats]  # for each tree, [splits]
    luck: list[Floats]  # for each tree, [its outputs, leaves]: see `judge_splits`
    raw: Floats  # [K, N]: the sum of the trees

    @classmethod
    def of(cls, ensemble: Ensemble, sample: Sample) -> Self:
        walk = Walk(sample, sample.weights, ensemble.intercept[:, None])
        # An overfitted classifier has tiny residuals, but the noise in a class label is known.
        least_dispersion = float(sample.objective.link in ("logit", "softmax"))
        all_gains, all_luck = [], []
        for table in (member.table for member in ensemble.members):
            tree = table.tree
            order, runs = sample.by_leaf(tree)
            walk.advance(len(table.channels))
            gains, luck = np.zeros(tree.n_splits), np.empty((len(table.channels), tree.n_leaves))
            for place, (output, *_) in enumerate(table.channels):
                rows = (walk.gradients[output], walk.hessians[output], walk.scores[output])
                totals = replay_tree(order, runs, table.values[:, place].copy(), *rows)
                tree_gains, luck[place] = judge_splits(tree.left, tree.right, totals, least_dispersion)
                gains += tree_gains
            all_gains.append(gains)
            all_luck.append(luck)
        return cls(all_gains, all_luck, walk.scores - sample.offsets)


@dataclass(frozen=True, eq=False)
class Geometry:
    metric: Floats  # G, with trace p

    @classmethod
    def of(cls, trees: Sequence[Tree], gains: Sequence[Floats], n_features: int) -> Self:
        metric = np.zeros((n_features, n_features))
        for tree, tree_gains in zip(trees, gains, strict=True):
            vectors, columns = np.sqrt(on_paths(tree, np.fmax(tree_gains, 0.0))), np.array(tree.columns, np.intp)
            metric[columns[:, None], columns] += vectors.T @ vectors
        trace = metric.trace()
        return cls(metric * (n_features / trace) if trace > 0 else np.eye(n_features))

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        """The eigenvalues of S', largest first, and its eigenvectors as columns."""
        values, vectors = np.linalg.eigh(self.metric)
        rounding = values[-1] * len(values) * np.finfo(float).eps
        return np.sqrt(np.where(values > rounding, values, 0.0))[::-1], vectors[:, ::-1]

    @cached_property
    def stretch(self) -> Floats:
        """S'."""
        return self.function_of_stretch(self.spectrum[0])

    def function_of_stretch(self, eigenvalues: Floats) -> Floats:
        vectors = self.spectrum[1]
        matrix = (vectors * eigenvalues) @ vectors.T
        return np.asarray((matrix + matrix.T) / 2)


def on_paths(tree: Tree, amounts: Floats) -> Floats:
    """[leaves, tree.columns]: for each path, the total amount of its splits on each feature."""
    places = np.searchsorted(tree.columns, tree.column).astype(np.int32)
    return path_totals(places, tree.left, tree.right, np.asarray(amounts, np.float64), len(tree.columns))
