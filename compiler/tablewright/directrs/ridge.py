"""Per-tree Ridge: each tree's correction, refitted in turn against what the rest leave over."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tablewright.directrs.geometry import Geometry, on_paths
from tablewright.directrs.kernels import leaf_means, refit_tree
from tablewright.directrs.sample import Sample, Standardised, Walk
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.tables import Channel, TreeTable
from tablewright_runtime.trees import Tree

_LONGEST_NEWTON_MOVE = 1.0  # on a log or logit scale, past which the quadratic picture of the loss is no guide


@dataclass(eq=False)
class Correction:
    """For a row in a leaf: `constant + sum over j of w_j * (z_j - the leaf's mean of z_j)`, where `w = S' beta`."""

    tree: Tree
    outputs: tuple[int, ...]
    columns: Ints  # the features that have a slope in some leaf
    sloped: Mask  # [leaves, columns]
    coefficients: Floats  # [outputs, leaves, 1 + columns]: the constant, then w
    means: Floats | None = None  # [leaves, columns]; the first sweep finds them

    @classmethod
    def zero(cls, table: TreeTable, usable: Mask, on_path_only: bool) -> Self:
        tree, outputs = table.tree, tuple(channel.output for channel in table.channels)
        if on_path_only:
            columns = np.array(tree.columns, np.int32)
            sloped = np.ascontiguousarray(on_paths(tree, np.ones(tree.n_splits))[:, usable[columns]] > 0)
            columns = columns[usable[columns]]
        else:
            columns = np.flatnonzero(usable).astype(np.int32)
            sloped = np.ones((tree.n_leaves, len(columns)), np.bool_)
        return cls(tree, outputs, columns, sloped, np.zeros((len(outputs), tree.n_leaves, 1 + len(columns))))

    def folded(self, scale: Standardised, step: float) -> TreeTable:
        """The correction times `step`, in the features' own units."""
        assert self.means is not None
        deviations = scale.deviations[self.columns]
        centres = scale.means[self.columns] + deviations * self.means
        slopes = step * self.coefficients[..., 1:] / deviations
        values = np.concatenate([step * self.coefficients[..., :1], slopes, slopes * centres], axis=2)
        columns = self.columns.tolist()
        channels: list[Channel] = []
        for output in self.outputs:
            channels += [Channel(output), *(Channel(output, "slope", column) for column in columns)]
            channels += [Channel(output, "offset", column) for column in columns]
        return TreeTable(self.tree, tuple(channels), values.transpose(1, 0, 2).reshape(self.tree.n_leaves, -1))


@dataclass(frozen=True, eq=False)
class Ridge:
    sample: Sample
    scale: Standardised
    geometry: Geometry
    alpha: float
    passes: int = 1  # over the trees, in a sweep

    def sweep(self, corrections: Sequence[Correction], weights: Floats, raw: Floats) -> Floats:
        """Refits each tree in turn. `raw` [K, N] includes the corrections as they stand; returns it as it ends."""
        walk, z = Walk(self.sample, weights, raw), self.scale.z
        longest = np.inf if self.sample.objective.link == "identity" else _LONGEST_NEWTON_MOVE
        scratch = np.empty((1 + max((len(correction.columns) for correction in corrections), default=0), len(weights)))
        for correction in [*corrections] * self.passes:
            walk.advance(len(correction.outputs))
            leaves = (*self.sample.by_leaf(correction.tree), correction.columns, correction.sloped)
            if correction.means is None:
                correction.means = leaf_means(*leaves, z, self.sample.weights)
            for output, coefficients in zip(correction.outputs, correction.coefficients, strict=True):
                rows = (walk.gradients[output], walk.hessians[output], walk.scores[output])
                settings = (self.geometry.metric, self.alpha, longest)
                walk.moved_far |= refit_tree(*leaves, correction.means, z, *settings, *rows, coefficients, scratch)
        return walk.scores - self.sample.offsets
