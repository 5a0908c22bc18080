"""Importance from slopes and contributions, and the split of variance into main effects and interaction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csc_array, hstack
from scipy.sparse.linalg import lsqr

from tablewright.algebra.anova.bands import Bands, Margin
from tablewright.directrs.local_explanation import Decomposition, some_rows
from tablewright.directrs.ridge import Correction
from tablewright.display.analysis import Analysis, bars_of, ranked, shares_of
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, NumericFeature, bin_rows
from tablewright_runtime.model import Model

MEASURES = {
    "slope": "Mean absolute slope, per standard deviation",
    "slope2": "Mean squared slope, per standard deviation",
    "contrib_abs": "Mean absolute contribution",
    "contrib_rms": "Root mean square contribution",
}
_ROWS_PER_BIN = 5  # over the bins of all features together: with fewer, main effects would soak up interaction
_FEWEST_BINS, _MOST_BINS = 4, 512


@dataclass(frozen=True, eq=False, repr=False)
class VarianceSplit(Analysis):
    variance: float  # of the raw score, summed over the outputs
    main_share: float
    interaction_share: float


def row_slopes(corrections: Sequence[Correction], base: Model, X: Any) -> Floats:
    """[N, F, K]: the slope that each row meets, summed over the trees, before the step."""
    features, rows = base.features, some_rows(base, X)
    bins, slopes = bin_rows(features, rows), np.zeros((base.sums.n_outputs, len(features), len(rows)))
    for correction in corrections:
        leaves = correction.tree.locate(bins)
        for output, coefficients in zip(correction.outputs, correction.coefficients, strict=True):
            slopes[output, correction.columns] += coefficients[:, 1:].T[:, leaves]
    for column, feature in enumerate(features):
        if isinstance(feature, NumericFeature):
            slopes[:, column, bins[column] < feature.first_interval] = 0.0
    return slopes.T


def global_importance(amounts: Floats, weights: Floats | None, mode: str, names: list[str]) -> Analysis:
    """Ranks features by their slopes or contributions [N, F, K], summed over the outputs."""
    sizes = np.abs(amounts) if mode in ("slope", "contrib_abs") else np.square(amounts)
    importance = np.average(sizes.sum(axis=2), axis=0, weights=weights)
    if mode == "contrib_rms":
        importance = np.sqrt(importance)
    table = ranked({"feature": names, "importance": importance, "share": shares_of(importance)}, importance)
    return Analysis(table, {"bars": partial(bars_of, table, "DirectRS importance", MEASURES[mode], "importance")})


def split_variance(parts: Decomposition, names: list[str]) -> VarianceSplit:
    """Main effects are the means of the raw score by bin, fitted jointly so that related features count once."""
    n_rows, n_features, _ = parts.values.shape
    most = int(np.clip(n_rows // (_ROWS_PER_BIN * n_features), _FEWEST_BINS, _MOST_BINS))
    blocks = []  # for each feature, an orthonormal indicator for each of its bins
    for column, feature in enumerate(parts.model.features):
        # A feature that the model ignores gets one bin, or it would take credit from those it is related to.
        values = parts.rows[:, column] if parts.values[:, column].any() else np.full(n_rows, np.nan)
        _, bins, counts = np.unique(_coarse_bins(feature, values, most), return_inverse=True, return_counts=True)
        blocks.append(csc_array((counts[bins] ** -0.5, (np.arange(n_rows), bins))))
    design = hstack(blocks, format="csc")
    owner = np.repeat(np.arange(n_features), [block.shape[1] for block in blocks])

    centred = parts.raw - parts.raw[0]
    centred -= centred.mean(axis=0)
    alone, main, interaction = np.zeros((3, n_features))
    for output, raw in enumerate(centred.T):
        projections, effects = design.T @ raw, lsqr(design, raw, atol=1e-10, btol=1e-10, iter_lim=500)[0]
        alone += np.bincount(owner, projections**2)
        main += np.bincount(owner, projections * effects)
        interaction += (raw - design @ effects) @ parts.values[:, :, output]
    total = float(np.square(centred).sum())
    alone, main, interaction = (part / (total or 1.0) for part in (alone, main, interaction))
    table = ranked(
        {"feature": names, "main": main, "interaction": interaction, "eta_squared": alone}, main + interaction
    )
    title = f"Main effects {main.sum():.1%}, interaction {max(interaction.sum(), 0):.1%}"
    plot = partial(bars_of, table, title, "Share of the raw score's variance", "main", "interaction", stacked=False)
    return VarianceSplit(table, {"bars": plot}, total / n_rows, float(main.sum()), float(interaction.sum()))


def _coarse_bins(feature: Feature, values: Floats, most: int) -> Ints:
    """The model's own bins, cut finer where a slope acts within them, or merged if there are too many."""
    if isinstance(feature, NumericFeature) and feature.clip and feature.n_bins < most:
        clipped = np.clip(values[feature.bin(values) >= feature.first_interval], *feature.clip)
        if len(clipped):
            quantiles = np.quantile(clipped, np.linspace(0, 1, most - feature.n_bins + 2)[1:-1])
            feature = replace(feature, cuts=np.union1d(feature.cuts, quantiles))
    bins = feature.bin(values)
    margin = Margin(feature, np.bincount(bins, minlength=feature.n_bins) / len(bins), np.zeros(feature.n_bins))
    return Bands(margin, np.arange(feature.n_bins, dtype=np.int32)).merged(most).levels[bins]
