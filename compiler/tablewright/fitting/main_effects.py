"""The one-feature tables: how each feature's bins are lined up, and which bands are worth keeping apart."""

import heapq

import numpy as np
from numpy.typing import NDArray

from tablewright.data.binning import first_ordered
from tablewright.fitting.distillation_set import DistillationSet
from tablewright.fitting.grids import Backfit, BinOrder, Grid, levels_from
from tablewright.train.job import Job
from tablewright_runtime.arrays import Floats

_RIDGE_ROWS = 1.0
_MOST_LABEL_PLACES = 256


def fit_main_effects(job: Job, examples: DistillationSet, output: int, intercept: float) -> tuple[Backfit, list[Grid]]:
    """Fits a cell to every bin. Labels are then lined up by their effect, and the fit is made again."""
    weights = examples.weights[output]

    def fitted(orders: list[BinOrder]) -> tuple[Backfit, list[Grid]]:
        places = np.stack([s.places.astype(np.uint16)[bins] for s, bins in zip(orders, examples.bins, strict=True)])
        residuals = weights * (examples.scores[output] - intercept)
        backfit = Backfit(orders, places, weights, residuals, _RIDGE_ROWS * float(weights.mean()))
        grids = [Grid(backfit, (c,), [np.arange(order.size, dtype=np.int32)]) for c, order in enumerate(orders)]
        for grid in grids:
            grid.locate_rows()
        # Short steps at first, so that correlated features share an effect and the first does not take it all.
        for step in (0.25, 0.5, 0.75, 1.0, 1.0, 1.0, 1.0, 1.0):
            for grid in grids:
                grid.fit(step)
        return backfit, grids

    counts = [np.bincount(bins, minlength=f.n_bins) for f, bins in zip(job.features, examples.bins, strict=True)]
    firsts = [first_ordered(feature) for feature in job.features]
    orders = [_in_order(by_bin, firsts[c], job.constraints.monotone.get(c, 0)) for c, by_bin in enumerate(counts)]
    backfit, grids = fitted(orders)
    labelled = [column for column, by_bin in enumerate(counts) if firsts[column] == len(by_bin)]
    for column in labelled:
        orders[column] = _by_effect(counts[column], grids[column].values[orders[column].places])
    return fitted(orders) if labelled else (backfit, grids)


def merge_bands(backfit: Backfit, grid: Grid, price: float) -> Grid:
    """Joins neighbouring bands wherever that adds less error than a cell costs. Missing and special stay apart."""
    order = backfit.orders[grid.columns[0]]
    apart = 0 if order.n_loose == order.size else order.n_loose
    levels = levels_from(_kept_starts(grid.values, grid.weights + backfit.ridge, apart, price), order.size)
    grid.assign(np.zeros(grid.size))
    merged = Grid(backfit, grid.columns, [levels])
    merged.locate_rows()
    for _ in range(3):
        merged.fit()
    return merged


def _kept_starts(values: Floats, weights: Floats, first: int, price: float) -> list[int]:
    """Merges the cheapest pair of neighbours from `first` on, until none is cheap."""
    means, totals = values.tolist(), weights.tolist()
    after, before = list(range(1, len(means) + 1)), list(range(-1, len(means)))

    def cost(start: int) -> float:
        left = before[start]
        return float((means[start] - means[left]) ** 2 / (1 / totals[start] + 1 / totals[left]))

    kept = set(range(1, len(means)))
    queue = sorted((cost(start), start) for start in range(first + 1, len(means)))
    while queue and queue[0][0] <= price:
        queued, start = heapq.heappop(queue)
        if start not in kept or queued != cost(start):
            continue
        left, right = before[start], after[start]
        totals[left] += totals[start]
        means[left] += (means[start] - means[left]) * totals[start] / totals[left]
        after[left], before[right] = right, left
        kept.remove(start)
        for neighbour in (left, right):
            if first < neighbour < len(means):
                heapq.heappush(queue, (cost(neighbour), neighbour))
    return sorted(kept)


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
