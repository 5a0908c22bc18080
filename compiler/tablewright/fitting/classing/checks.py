"""Refuses rules that cannot be met, and checks the finished tables against them."""

import warnings
from collections.abc import Sequence

import numpy as np

from tablewright.data.binning import MAX_BINS
from tablewright.data.constraints import Constraints, position_of
from tablewright.data.rules import BY_FEATURE, DIRECTIONS, Rules
from tablewright.fitting.classing.filed_rows import Spare, rows_of_grid
from tablewright.fitting.classing.fine_classes import FineClasses
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.tables import GridTable, TableSum

_SIZE_RULES = ("min_band_share", "min_band_events", "min_band_events")


def for_features(rules: Rules, features: Sequence[Feature], constraints: Constraints) -> Rules:
    """The rules by feature name, with the monotone constraints as trends."""
    names = [feature.name for feature in features]
    rules = rules.renamed(lambda feature, rule: names[position_of(feature, names, rule)])
    mapped = [name for pair in rules.zones or () for name in pair]
    trends = {}
    for column, feature in enumerate(features):
        name, trend = feature.name, rules.of_feature(feature.name).trends
        if feature.n_bins > 2 * MAX_BINS:
            raise TablewrightError(f"{name!r} has over {2 * MAX_BINS:,} labels. Pool the rare ones, and train again.")
        is_stated = rules.names("trends", name) and trend not in ("auto", "free")
        if (is_stated or name in mapped) and (not isinstance(feature, NumericFeature) or feature.nominal):
            raise TablewrightError(
                f"{'trends' if is_stated else 'zones'} names {name!r}, whose labels have no order. Give them one with "
                "ordered= (--ordered), or leave it out."
            )
        if direction := constraints.monotone.get(column):
            if is_stated and DIRECTIONS.get(trend) != direction:
                raise TablewrightError(
                    f"trends makes {name!r} {trend}, and its monotone constraint is {direction}. Keep one of them."
                )
            trends[name] = "rising" if direction > 0 else "falling"
        if mapped.count(name) + (is_stated or bool(direction)) > 1:
            raise TablewrightError(f"zones puts {name!r} on a map, so it can have no trend and no other map.")
    for x, y in rules.zones or ():
        if not constraints.permits((names.index(x), names.index(y))):
            raise TablewrightError(f"zones joins {x!r} and {y!r}, which may not interact. Allow that pair.")
    return Rules.of(rules, trends=trends) if trends else rules


def check_features(rules: Rules, classes: Sequence[FineClasses]) -> None:
    """A feature too thin for two bands is left out, unless a rule names it or no other is left."""
    mapped = {name for pair in rules.zones or () for name in pair}
    if blank := [fine.feature.name for fine in classes if fine.feature.name in mapped and len(fine) == fine.n_special]:
        raise TablewrightError(f"zones names {blank[0]!r}, which has only blanks and codes. Leave that map out.")
    varied = [fine for fine in classes if fine.is_varied]
    for fine in varied:
        name = fine.feature.name
        if fine.is_fixed and len(fine) - fine.n_special > fine.max_bands:
            raise TablewrightError(
                f"cut_points gives {name!r} {len(fine) - fine.n_special} bands, and max_bands is {fine.max_bands}. "
                f"Drop some cuts, or pass max_bands={{{name!r}: {len(fine) - fine.n_special}}}."
            )
        if (lacking := fine.cut_shortfall) is None:
            continue
        rule = _SIZE_RULES[lacking]
        if rules.names(rule, name) or name in mapped or all(other.cut_shortfall is not None for other in varied):
            total = fine.sizes[fine.n_special :, lacking].sum()
            held = [f"{total:.0%} of the weight", f"{total:,.0f} events", f"{total:,.0f} non-events"][lacking]
            raise TablewrightError(
                f"{rule}={getattr(rules.of_feature(name), rule)} cannot be met for {name!r}: its values, with {held} "
                f"in all, do not part into two bands that large. Lower {rule}, or bring more rows."
            )
    required = sorted(mapped | {fine.feature.name for fine in varied if fine.is_fixed})
    if len(required) > (rules.max_features or len(required)):
        raise TablewrightError(
            f"max_features={rules.max_features} cannot be met: cut_points and zones ask for {listed(required, 30)}. "
            "Raise it, or drop some of those."
        )


def check_tables(rules: Rules, classes: Sequence[FineClasses], sums: TableSum, spare: Sequence[Spare]) -> None:
    """Counts again on the finished tables, where a feature's bands are those of all its grids together."""
    grids = [table for table in sums.tables if isinstance(table, GridTable)]
    used = sorted({column for table in sums.tables for column in table.columns})
    added = sum(rows_of_grid(grid.shape, [spare[column] for column in grid.columns]) - grid.cells for grid in grids)
    totals = {"max_features": len(used), "max_cells": sums.cells + added}
    totals["max_interactions"] = sum(len(grid.axes) > 1 for grid in grids)
    everything = listed((classes[column].feature.name for column in used), 30)
    broken = [
        (rule, everything) for rule, n in totals.items() if (most := getattr(rules, rule)) is not None and n > most
    ]
    for fine in classes:
        axes = [axis for grid in grids for axis in grid.axes if axis.column == fine.column]
        if axes:
            band_of_bin = np.unique([axis.levels for axis in axes], axis=1, return_inverse=True)[1].ravel()
            band_of_class = np.zeros(len(fine), np.intp)
            band_of_class[fine.of_bin] = band_of_bin
            bands, ordinary = band_of_class[fine.n_special :], fine.sizes[fine.n_special :]
            sizes = np.array([ordinary[bands == band].sum(axis=0) for band in np.unique(bands)]).reshape(-1, 3)
            thin = np.flatnonzero((sizes < fine.least * (1 - 1e-12)).any(axis=0))
            wrong = [_SIZE_RULES[size] for size in thin] + ["max_bands"] * (len(sizes) > fine.max_bands)
            broken += [(rule, repr(fine.feature.name)) for rule in wrong]
    for rule, names in broken:
        raise TablewrightError(f"{rule} cannot be met for {names}. Loosen it, or leave a feature out.")


def note_left_out(rules: Rules, classes: Sequence[FineClasses], sums: TableSum, has_offset: bool) -> None:
    """Whoever gave a feature a rule of its own expects to find it in the model."""
    used = {column for table in sums.tables for column in table.columns}
    unused = [fine.feature.name for fine in classes if fine.column not in used]
    if not used:
        result = "only a constant is added to the offset" if has_offset else "the model is a constant"
        warnings.warn(f"No feature shows an effect within these rules, so {result}.", stacklevel=2)
    elif named := [name for name in unused if any(rules.names(rule, name) for rule in BY_FEATURE)]:
        warnings.warn(f"Left out, for too little effect within the rules: {listed(named, 30)}.", stacklevel=2)
