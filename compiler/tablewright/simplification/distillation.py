"""Fits small grids to a parent's scores, lowering the price of a cell until the cells run out."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from tablewright.algebra.anova import anova
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS
from tablewright.data.binning import MAX_BINS, first_ordered, small_bins
from tablewright.data.constraints import Constraints
from tablewright.data.objectives import objective_of
from tablewright.data.samples import Sample
from tablewright.fitting.distillation_set import DistillationSet, with_neighbours
from tablewright.fitting.grower import Columns, Grower, sum_of
from tablewright.fitting.totals import raw_scores
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, reference_of
from tablewright_runtime.model import Model

_MOST_CUTS, _SLOPE_CUTS = 1024, 128
_ENOUGH_ROWS = 150_000
_ABSENT_SHARE = 0.01
_NEGLIGIBLE = 1e-7  # of the parent's variance
_MOST_EXTENSIONS = 12  # the features that are tried as a further axis of an open table


def distilled(parent: Model, sample: Sample, max_order: int, max_cells: int, rng: np.random.Generator) -> Model:
    """With the parent's record. The budget goes to the cells that are worth most, whichever output they belong to."""
    sloped = {column for _, column in parent.sums.slopes}
    features = tuple(_without_slope(f, sample, c, c in sloped) for c, f in enumerate(parent.features))
    constraints, examples = _constraints(parent, max_order), _examples(parent, features, sample, rng)
    pairs = set(filter(constraints.permits, _pairs(parent))) if max_order > 1 else set()
    has_unknowns = [parent.record.unknown == "average" and bool(feature.unknown_bins) for feature in features]
    growers, columns = [], range(len(features))
    for output in range(parent.sums.n_outputs):
        of_output = examples.of_output(output, 0)
        grower = Grower(features, constraints.monotone, of_output, has_unknowns, lambda _: DEFAULT_MAX_TABLE_CELLS)
        grower.candidates = {pair: grower.best_corner(pair)[1] for pair in sorted(pairs)}
        for column in columns:
            grower.mains[column].clear()
        growers.append(grower)

    def room() -> int:
        return max_cells - sum(grower.cells for grower in growers)

    price, full_rounds = max(grower.variance for grower in growers) / 8, 0
    while full_rounds < 3 and (
        hopeful := [g for g in growers if price > max(g.optimism / 2, _NEGLIGIBLE * g.variance)]
    ):
        for grower in hopeful:
            grower.band_main_effects(price, columns, most_cells=grower.cells + room())
            grower.grow_interactions(price, most_cells=grower.cells + room())
            _add_extensions(grower, pairs, constraints)
        full_rounds += room() <= 0.02 * max_cells
        price /= 2 if room() > 0.6 * max_cells else 1.3
    for grower in growers:
        grower.sweep(8)
    sums = sum_of(grower.finished(output, max_cells) for output, grower in enumerate(growers))
    reference = reference_of(features, small_bins(features, sample.rows).astype(np.int32), sample.amounts)
    return Model(
        features,
        sums,
        parent.link,
        parent.record.replace(lowering=None, max_table_cells=None, max_cells=None, trends={}, overrides=()),
        reference,
    )


def _constraints(parent: Model, max_order: int) -> Constraints:
    sets = parent.record.allowed_interactions
    allowed = None if sets is None else tuple(frozenset(map(parent.position, group)) for group in sets)
    monotone = {parent.position(name): direction for name, direction in parent.record.monotone.items()}
    return Constraints(tuple(parent.feature_names), max_order, max_order, allowed, monotone)


def _pairs(parent: Model) -> list[Columns]:
    """The features that interact."""
    even = tuple(np.full(feature.n_bins, 1 / feature.n_bins) for feature in parent.features)
    return [tuple(map(parent.position, names)) for names in anova(replace(parent, reference=even)).feature_sets(2)]


def _add_extensions(grower: Grower, pairs: set[Columns], constraints: Constraints) -> None:
    """An open table may take a feature of another open table, or of the likeliest candidates, as a further axis."""
    opened = [grid.columns for grid in grower.interactions]
    sets = (*opened, *sorted(grower.candidates, key=lambda columns: -grower.candidates[columns]))
    likeliest = list(dict.fromkeys(column for columns in sets for column in columns))[:_MOST_EXTENSIONS]
    for columns in sorted({tuple(sorted({*columns, column})) for columns in opened for column in likeliest}):
        if columns not in opened and constraints.permits(columns) and pairs.issuperset(combinations(columns, 2)):
            grower.candidates.setdefault(columns, np.inf)


def _examples(
    parent: Model, features: tuple[Feature, ...], sample: Sample, rng: np.random.Generator
) -> DistillationSet:
    real_bins = small_bins(features, sample.rows)
    bins, origins = with_neighbours(features, real_bins, _ENOUGH_ROWS, parent.sums.n_outputs, rng)
    rows = sample.rows[origins]
    for column, (feature, real) in enumerate(zip(features, real_bins, strict=True)):
        # Some rows get each blank, code and label that the parent knows and the sample lacks.
        absent = np.setdiff1d(np.arange(first_ordered(feature)), [*np.unique(real), *(feature.unknown_bins or ())])
        if feature.unknown_bins is not None and len(absent):
            chosen = rng.choice(len(origins), int(_ABSENT_SHARE * len(origins)), replace=False)
            bins[column, chosen] = np.resize(absent, len(chosen))
        # A value that moved to another bin becomes one that some row has there.
        values, moved = feature.examples(), bins[column] != real[origins]
        values[real] = sample.rows[:, column]
        rows[moved, column] = values[bins[column, moved]]
    return DistillationSet.weighted(bins, raw_scores(parent, rows), objective_of(parent), sample, origins)


def _without_slope(feature: Feature, sample: Sample, column: int, sloped: bool) -> Feature:
    """Steps stand in for a slope, and a forest's countless cuts are thinned."""
    if isinstance(feature, NumericFeature):
        cuts, values = feature.cuts, sample.rows[:, column]
        if sloped and len(values := values[np.isfinite(values)]):
            quantiles = np.quantile(values, np.linspace(0, 1, _SLOPE_CUTS)[1:-1], method="nearest")
            cuts = np.union1d(cuts, quantiles)
        feature = replace(feature.with_cuts(cuts[:: 1 + len(cuts) // _MOST_CUTS]), clip=None)
    if feature.n_bins > 2 * MAX_BINS:
        raise TablewrightError(
            f"{feature.name!r} has {feature.n_bins - 2:,} labels, and simplify takes up to {2 * MAX_BINS - 2:,}. "
            "Pool the rare ones, and train again."
        )
    return feature
