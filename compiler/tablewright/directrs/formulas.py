"""A feature's contribution, written out for people to read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any, Literal

import numpy as np

from tablewright.algebra.anova import anova
from tablewright.algebra.derivation import as_model
from tablewright.rating.cell_words import CellWords
from tablewright_runtime.arrays import Floats
from tablewright_runtime.contributions import by_feature
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NO_CLIP, Feature, NumericFeature
from tablewright_runtime.grids import add_grids, cells_of, common_axes
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, by_channel, only_channels

_PARTS: tuple[Literal["value", "slope", "offset"], ...] = ("value", "slope", "offset")
_LARGEST_MERGED_GRID = 2**16
_MOST_TABLES = 30


def formula(model: Any, feature: str, max_rows: int | None = 25) -> str:
    """The feature's contribution to the raw score: its form, its average by band, and the tables that give it exactly.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        feature: Its name.
        max_rows: A longer table is summed up in a line. With None, every row of every table is written.
    """
    model = as_model(model)
    if max_rows is not None and (not isinstance(max_rows, Integral) or max_rows < 1):
        raise TablewrightError(f"max_rows={max_rows!r} is not a number of rows. Use 1 or more, or None for all.")
    column, sections = model.position(feature), []
    for output, label in enumerate(model.output_labels):
        title = f"contribution({feature}" + (f", class {label})" if model.sums.n_outputs > 1 else ")")
        sections.append("\n".join(_lines(model, column, output, title, max_rows)))
    return "\n\n".join(sections)


def _lines(model: Model, column: int, output: int, title: str, max_rows: int | None) -> Iterator[str]:
    feature, reference = model.features[column], model.require_reference()
    channels = [Channel(output), Channel(output, "slope", column), Channel(output, "offset", column)]
    involved = [
        only
        for table in model.sums.tables
        if (only := _renamed(table, {old: old._replace(output=0) for old in channels[column not in table.columns :]}))
    ]
    if not involved:
        yield f"{title} = 0"
        return
    sloped = (output, column) in model.sums.slopes
    yield f"{title} = A + (W * x - O)" if sloped else f"{title} = A"
    if sloped and isinstance(feature, NumericFeature) and feature.clip:
        absent = "missing or special" if feature.specials else "missing"
        span = ", ".join(f"{end:.{_digits(feature)}g}" for end in feature.clip)
        clipped = "" if feature.clip == NO_CLIP else f" clipped to [{span}]"
        yield f"x is {feature.name}{clipped}. The bracket is 0 when it is {absent}."

    shared = by_feature(TableSum(np.zeros(1), tuple(involved)), model.features, reference)
    as_columns = {Channel(column, part, column if place else -1): Channel(place) for place, part in enumerate(_PARTS)}
    tables = _merged([only for table in shared.sums.tables if (only := _renamed(table, as_columns))])
    if shared.deep or any(table.columns != (column,) for table in tables):
        yield from ("", "On average over the other features:")
        yield from _average(model, column, involved, sloped, max_rows)
    yield from ("", f"Exactly, {'A, W and O are each' if sloped else 'A is'} the sum of one row from each table:")
    words = CellWords(model.features)
    shown = tables if max_rows is None else tables[:_MOST_TABLES]
    for table in shown:
        names = " x ".join(model.features[c].name for c in table.columns)
        numbers = _in_own_units(_three_columns(table), feature)
        if max_rows is None or table.cells <= max_rows:
            yield from (
                "",
                f"By {names}:",
                *_aligned(list(words.of(table)), numbers, feature, sloped),
            )
        else:
            spans = zip("AWO" if sloped else "A", numbers.min(axis=0), numbers.max(axis=0), strict=False)
            ranges = ", ".join(f"{name} from {low:.4g} to {high:.4g}" for name, low, high in spans)
            yield from ("", f"By {names}: {table.cells:,} rows, with {ranges}.")
    if len(shown) < len(tables) or any(table.cells > (max_rows or table.cells) for table in shown):
        more = f"There are {len(tables) - len(shown):,} more tables. " if len(shown) < len(tables) else ""
        yield from ("", f"{more}Pass max_rows=None to list every row.")
    if shared.deep:
        yield from ("", f"A also has a share of {len(shared.deep.trees):,} deep trees, which is worked out row by row.")


def _renamed(table: Table, names: dict[Channel, Channel]) -> Table | None:
    """Without any channel that is all zeros."""
    return only_channels(table, {c: names[c] for c, cells in by_channel(table).items() if c in names and cells.any()})


def _merged(tables: Sequence[Table]) -> list[Table]:
    """Grids over the same features are added up. Those with the fewest features come first."""
    groups: dict[tuple[int, ...], list[GridTable]] = {}
    for grid in (table for table in tables if isinstance(table, GridTable)):
        group = groups.setdefault(grid.columns, [])
        if group and cells_of(axes := common_axes(group[-1].axes, grid.axes)) <= _LARGEST_MERGED_GRID:
            grid = add_grids([group.pop(), grid], axes)
        group.append(grid)
    merged: list[Table] = [table for table in tables if not isinstance(table, GridTable)]
    merged += [grid for group in groups.values() for grid in group]
    return sorted(merged, key=lambda table: (len(table.columns), table.columns))


def _average(model: Model, column: int, tables: list[Table], sloped: bool, max_rows: int | None) -> Iterator[str]:
    """The mean of a Shapley value, given its feature, is that feature's main effect."""
    feature = model.features[column]
    as_outputs = [replace(t, channels=tuple(Channel(_PARTS.index(c.part)) for c in t.channels)) for t in tables]
    view = anova(replace(model, sums=TableSum(np.zeros(3), tuple(as_outputs))))
    ordered = isinstance(feature, NumericFeature) and not feature.nominal
    term = view.term(feature.name, max_cells=max_rows if max_rows and ordered else feature.n_bins)
    numbers = _in_own_units(term.values + view.intercept * [0, 1, 1], feature)
    rows = list(islice(CellWords(model.features).of(term.table), None if ordered else max_rows))
    yield from _aligned(rows, numbers[: len(rows)], feature, sloped)
    if len(rows) < len(numbers):
        yield f"  and {len(numbers) - len(rows):,} more rows"


def _three_columns(table: Table) -> Floats:
    numbers = np.zeros((table.cells, len(_PARTS)))
    numbers[:, [channel.output for channel in table.channels]] = table.values
    return numbers


def _in_own_units(numbers: Floats, feature: Feature) -> Floats:
    """Tables measure x from the middle of its range, and people from zero."""
    centre = feature.centre if isinstance(feature, NumericFeature) else 0.0
    return numbers + np.outer(numbers[:, 1], [0, 0, centre])


def _digits(feature: Feature) -> int:
    """Seven, plus those that cancel in `W * x - O` when the feature lies far from zero."""
    if not isinstance(feature, NumericFeature) or not feature.clip or feature.clip[0] == feature.clip[1]:
        return 7
    return min(7 + int(np.log10(max(abs(feature.centre) / (feature.clip[1] - feature.clip[0]), 1))), 17)


def _aligned(conditions: list[str], numbers: Floats, feature: Feature, sloped: bool) -> Iterator[str]:
    width, names, digits = max(map(len, conditions)), "AWO" if sloped else "A", _digits(feature)
    yield " " * (2 + width) + "".join(f"{name:>{digits + 8}}" for name in names)
    for condition, row in zip(conditions, numbers, strict=True):
        yield f"  {condition:<{width}}" + "".join(
            f"{number + 0.0:>{digits + 8}.{digits}g}" for number in row[: len(names)]
        )
