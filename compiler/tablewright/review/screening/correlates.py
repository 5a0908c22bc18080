"""Each feature's closest companion: by Spearman's correlation between numbers, and otherwise by Cramér's V."""

from collections.abc import Sequence

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, NumericFeature

_MOST_ROWS = 50_000  # enough for two decimals
_MOST_LABELS = 100


def closest_correlates(
    features: Sequence[Feature], rows: Floats, bands: Sequence[Ints]
) -> list[tuple[str | None, float | None]]:
    """Blanks and special codes have no rank, so two numbers are compared where both have one."""
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS])
    numbers = {c: f for c, f in enumerate(features) if isinstance(f, NumericFeature) and not f.nominal}
    ranks = np.full((len(features), len(chosen)), np.nan)
    for column, feature in numbers.items():
        values = rows[chosen, column]
        ranked = ~np.isnan(values) & ~np.isin(values, feature.specials)
        _, places, ties = np.unique(values[ranked], return_inverse=True, return_counts=True)
        ranks[column, ranked] = (ties.cumsum() - ties / 2)[places] - ranked.sum() / 2  # mean ranks, centred
    matrix = _pairwise_correlations(ranks)
    levels = [_commonest(of_row[chosen]) for of_row in bands] if len(numbers) < len(features) else []
    for column in set(range(len(features))).difference(numbers):
        for other in (other for other in range(len(features)) if other in numbers or other < column):
            matrix[column, other] = matrix[other, column] = _cramers_v(levels[column], levels[other])
    np.fill_diagonal(matrix, 0.0)
    closest = np.abs(matrix).argmax(axis=1).tolist()
    return [
        (features[c].name, float(row[c])) if row[c] else (None, None) for row, c in zip(matrix, closest, strict=True)
    ]


def _pairwise_correlations(values: Floats) -> Floats:
    """Of [F, N], over the rows where both are known. Zero where there are too few, or one is constant."""
    known, filled = np.isfinite(values) * 1.0, np.nan_to_num(values)
    counts, sums = known @ known.T, filled @ known.T
    spreads = np.maximum(counts * (filled**2 @ known.T) - sums**2, 0.0)
    scales = np.sqrt(spreads * spreads.T) * (counts >= min(30, values.shape[1]))
    covariances = counts * (filled @ filled.T) - sums * sums.T
    return np.asarray(np.divide(covariances, scales, out=np.zeros_like(scales), where=scales > 0).clip(-1, 1))


def _commonest(bands: Ints) -> Ints:
    """Numbers the bands from the fullest down, and pools the tail."""
    places = np.argsort(np.argsort(-np.bincount(bands), kind="stable"))
    return np.minimum(places, _MOST_LABELS)[bands].astype(np.int32)


def _cramers_v(first: Ints, second: Ints) -> float:
    """With Bergsma's correction, without which many labels go with everything."""
    height, width, n_rows = int(first.max()) + 1, int(second.max()) + 1, len(first)
    if min(height, width) == 1 or n_rows <= max(height, width):
        return 0.0
    counts = np.bincount(first * width + second, minlength=height * width).reshape(height, width)
    phi_squared = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    excess = max(phi_squared - (height - 1) * (width - 1) / (n_rows - 1), 0.0)
    return min(float(np.sqrt(excess / min(size - 1 - (size - 1) ** 2 / (n_rows - 1) for size in (height, width)))), 1.0)
