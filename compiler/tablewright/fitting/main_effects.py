"""The one-feature tables: how each feature's bins are lined up, and a first fit with a cell for each."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tablewright.data.binning import first_ordered
from tablewright.fitting.distillation_set import DistillationSet
from tablewright.fitting.grids import Backfit, BinOrder, Grid
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature

_RIDGE_ROWS = 1.0
_MOST_LABEL_PLACES = 256


def fit_main_effects(
    features: Sequence[Feature], monotone: Mapping[int, int], examples: DistillationSet, intercept: float
) -> tuple[Backfit, list[Grid]]:
    """Fits a cell to every bin. Labels are then lined up by their effect, and the fit is made again."""
    weights = examples.weights[0]

    def fitted(orders: list[BinOrder]) -> tuple[Backfit, list[Grid]]:
        places = np.stack([s.places.astype(np.uint16)[bins] for s, bins in zip(orders, examples.bins, strict=True)])
        residuals = weights * (examples.scores[0] - intercept)
        backfit = Backfit(orders, places, weights, residuals, _RIDGE_ROWS * float(weights.mean()))
        grids = [Grid(backfit, (c,), [np.arange(order.size, dtype=np.int32)]) for c, order in enumerate(orders)]
        for grid in grids:
            grid.locate_rows()
        # Short steps at first, so that correlated features share an effect and the first does not take it all.
        for step in (0.25, 0.5, 0.75, 1.0, 1.0, 1.0, 1.0, 1.0):
            for grid in grids:
                grid.fit(step)
        return backfit, grids

    counts = [np.bincount(bins, minlength=f.n_bins) for f, bins in zip(features, examples.bins, strict=True)]
    firsts = [first_ordered(feature) for feature in features]
    orders = [_in_order(by_bin, firsts[c], monotone.get(c, 0)) for c, by_bin in enumerate(counts)]
    backfit, grids = fitted(orders)
    labelled = [column for column, by_bin in enumerate(counts) if firsts[column] == len(by_bin)]
    for column in labelled:
        orders[column] = _by_effect(counts[column], grids[column].values[orders[column].places])
    return fitted(orders) if labelled else (backfit, grids)


def _in_order(counts: NDArray[np.intp], first: int, direction: int) -> BinOrder:
    """An empty interval joins its neighbour. Any other empty bin scores as missing does, or else as the median."""
    seen = counts > 0
    n_loose, has_intervals = int(seen[:first].sum()), bool(seen[first:].any())
    places = np.cumsum(seen) - 1
    places[first:] = np.maximum(places[first:], n_loose) if has_intervals else 0
    stand_in = first + _median(counts[first:]) if has_intervals and not seen[0] else seen.argmax()
    places[:first][~seen[:first]] = places[stand_in]
    return BinOrder(places.astype(np.int32), n_loose, direction if has_intervals else 0)


def _by_effect(counts: NDArray[np.intp], effects: Floats) -> BinOrder:
    """A bin with no rows, such as that of unseen labels, scores as the label of median effect."""
    seen = np.flatnonzero(counts)
    ordered = seen[np.argsort(effects[seen], kind="stable")]
    ranks = np.arange(len(seen))
    if len(seen) > _MOST_LABEL_PLACES:
        steps = (effects[ordered] - effects[ordered[0]]) / (np.ptp(effects[seen]) + 1e-300)
        ranks = np.unique(np.floor(steps * (_MOST_LABEL_PLACES - 1)), return_inverse=True)[1]
    places = np.full(len(counts), ranks[_median(counts[ordered])], np.int32)
    places[ordered] = ranks
    return BinOrder(places, int(ranks[-1]) + 1, 0)


def _median(counts: NDArray[np.intp]) -> int:
    return int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))
