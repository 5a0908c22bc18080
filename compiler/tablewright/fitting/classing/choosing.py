"""Chooses the features, their bands and their pairs together, within the rules."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from tablewright.data.rules import DIRECTIONS, Rules
from tablewright.fitting.classing.backfitting import Backfitting, Rivals, Smoother
from tablewright.fitting.classing.filed_rows import Spare, rows_of_grid, rows_of_map
from tablewright.fitting.classing.fine_classes import FineClasses
from tablewright.fitting.classing.finishing import Layout, finished
from tablewright.fitting.classing.grid_cuts import Side
from tablewright.fitting.classing.one_way import Bands, OneWay
from tablewright.fitting.classing.two_way import Grid, TwoWay, choose_pairs
from tablewright.fitting.classing.zones import Map, Zones
from tablewright.fitting.likelihood import Likelihood
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.tables import TableSum

# The chi-square that a cell must gain on the smooth effect, in which there is little noise left. Grids have their own.
_LEAST_PRICE, _LEAST_GRID_PRICE = 0.05, 1e-3
_TOP_PRICE = 1e12  # at which no cell is worth having
_COLLINEAR = 0.8  # the rank correlation of two numbers that a committee takes for one measure
_ONE_WAY_SHARE = 0.65  # of max_cells, where two-way tables may need the rest
_MOST_SIDES, _MOST_SIDE_BANDS = 16, 20  # time grows as the square of the first, and the sixth power of the second
_MOST_MONOTONE_PAIRS = 2  # the inequalities multiply with each table that a monotone feature is in


@dataclass(frozen=True, eq=False)
class Classed:
    sums: TableSum
    trends: dict[int, str]  # of each ordered feature's one-way table


def fit_classes(
    choosing: Likelihood,
    finishing: Likelihood,
    classes: Sequence[FineClasses],
    sizes: Floats,
    rules: Rules,
    permits: Callable[[Collection[int]], bool],
    spare_rows: Sequence[Spare],
) -> Classed:
    by_name = {fine.feature.name: fine for fine in classes}
    maps = [Map(by_name[x], by_name[y], sizes, most) for (x, y), most in (rules.zones or {}).items()]
    mapped = {column for effect in maps for column in effect.columns}
    singles = [OneWay(c) for c in classes if c.column not in mapped and len(c) > 1 and c.shortfall is None]
    monotone = {fine.column for fine in classes if fine.trend in DIRECTIONS}
    max_features, max_cells = rules.max_features or len(classes), rules.max_cells or np.inf

    fit = Backfitting(choosing)
    wanted: list[OneWay | Map] = [*maps, *(one for one in singles if one.classes.is_fixed)]
    chosen = fit.select(
        [*maps, *singles], max_features, wanted, _collinear(singles) if rules.max_interactions == 0 else []
    )
    credible = [effect for effect in chosen if effect.credence]
    for _ in range(2):
        fit.sweep(credible)
    required = {effect: effect.banded(_TOP_PRICE) for effect in wanted}

    def n_cells(layout: Layout) -> int:
        spare = [spare_rows[column] for column in layout.effect.columns]
        if layout.size < 2:
            return 0
        if isinstance(layout, Zones):
            return rows_of_map(layout.of_strips, layout.size, spare)
        return rows_of_grid(layout.shape if isinstance(layout, Grid) else [layout.size], spare)

    if (least_cells := sum(map(n_cells, required.values()))) > max_cells:
        names = listed(classes[column].feature.name for effect in required for column in effect.columns)
        raise TablewrightError(
            f"max_cells={max_cells} cannot be met: the bands asked for {names} take {least_cells}. Raise it."
        )
    layouts = _within(credible, max_cells, n_cells)
    if rules.max_interactions != 0:
        narrow = _within(chosen, max(_ONE_WAY_SHARE * max_cells, least_cells), n_cells)
        sides = _sides(singles, narrow, monotone)

        def is_allowed(columns: tuple[int, int], earlier: list[TwoWay]) -> bool:
            counts = Counter(column for effect in (*chosen, *earlier) for column in effect.columns) + Counter(columns)
            is_crowded = any(counts[column] > 1 + _MOST_MONOTONE_PAIRS for column in monotone)
            return permits(columns) and len(counts) <= max_features and not is_crowded

        if pairs := choose_pairs(fit, sides, rules.max_interactions or len(sides) ** 2, is_allowed):
            for _ in range(2):
                fit.sweep([*chosen, *pairs])
            for effect, pair in product(chosen, pairs):
                if set(effect.columns) < set(pair.columns):  # effect heredity
                    effect.credence = max(effect.credence, pair.credence)
            narrow = [layout for layout in narrow if layout.effect.credence]
            layouts = [*narrow, *_within(pairs, max_cells - sum(map(n_cells, narrow)), n_cells, _LEAST_GRID_PRICE)]
    layouts.sort(key=lambda layout: (len(layout.effect.columns), layout.effect.columns))
    sums, layouts = finished(finishing, layouts, monotone, fit.raw)
    banded = (layout for layout in layouts if isinstance(layout, Bands) and layout.effect.classes.trend)
    return Classed(sums, {bands.effect.columns[0]: bands.trend for bands in banded})


def _collinear(singles: Sequence[OneWay]) -> Rivals:
    ordered = [effect for effect in singles if effect.classes.trend]
    if len(ordered) < 2:
        return []
    every = 1 + len(ordered[0].cells) // 20_000
    midranks = (np.cumsum(effect.classes.shares) - effect.classes.shares / 2 for effect in ordered)
    ranks = np.array([of_class[effect.cells[::every]] for of_class, effect in zip(midranks, ordered, strict=True)])
    with np.errstate(invalid="ignore"):  # a rare feature may be constant on these rows
        pairs = np.argwhere(np.triu(np.abs(np.corrcoef(ranks)) > _COLLINEAR, 1))
    return [(ordered[first], ordered[second]) for first, second in pairs.tolist()]


def _within(
    effects: Sequence[Smoother], max_cells: float, n_cells: Callable[[Layout], int], low: float = _LEAST_PRICE
) -> list[Layout]:
    """Layouts at the lowest price of a cell at which they fit. If no price will do, the weakest effects go."""

    def at(price: float) -> list[Layout] | None:
        layouts = [effect.banded(price) for effect in effects]  # type: ignore[attr-defined]
        layouts = [layout for layout in layouts if not isinstance(layout, Bands) or layout.pays(price)]
        return layouts if sum(map(n_cells, layouts)) <= max_cells else None

    high = _TOP_PRICE
    if (layouts := at(low)) is not None:
        return layouts
    if (layouts := at(high)) is None:
        return _within(effects[:-1], max_cells, n_cells, low)
    while high > 1.02 * low:
        if (fitting := at(middle := (low * high) ** 0.5)) is None:
            low = middle
        else:
            layouts, high = fitting, middle
    return layouts


def _sides(singles: Sequence[OneWay], layouts: Sequence[Layout], monotone: Collection[int]) -> list[Side]:
    """Two features may matter together though neither does alone, so those that have no table take part too."""
    levels = {layout.effect: layout.levels for layout in layouts if isinstance(layout, Bands)}
    sides = []
    for effect in sorted(singles, key=lambda effect: (effect not in levels, -effect.evidence))[:_MOST_SIDES]:
        bands = levels[effect] if effect in levels else effect.banded(_TOP_PRICE).levels
        if effect.columns[0] not in monotone:
            bands = effect.divided(bands, _MOST_SIDE_BANDS)
        elif effect not in levels:
            continue
        if 0 < bands.max() < 2 * _MOST_SIDE_BANDS:
            sides.append(Side(effect.classes, bands))
    return sides
