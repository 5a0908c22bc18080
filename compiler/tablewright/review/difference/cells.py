"""The cells in which two models differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tablewright.algebra.coarsening import coarsest
from tablewright.algebra.common_bins import bins_in
from tablewright.algebra.moving import moved_grid
from tablewright.rating.filing import Filing
from tablewright.rating.listing import Listing
from tablewright.rating.plan import Units
from tablewright.rating.purifying import as_grids, check_size, purified
from tablewright.rating.spelling import spelling_of
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.features import Feature, NumericFeature, Reference, TextFeature, bin_rows, reference_of
from tablewright_runtime.grids import add_grids, cells_of, common_axes, sample_bins
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

_Form: TypeAlias = tuple[Floats, list[GridTable]]  # an intercept and grids
_MERGED_CELLS, _MOST_CELLS, _MOST_CHANGES = 65_536, 5_000_000, 200_000
_TEXT, _NUMBER = pa.string(), pa.float64()
SCHEMA = pa.schema(
    {"table": _TEXT, "band": _TEXT, "old": _NUMBER, "new": _NUMBER, "change": _NUMBER, "exposure": _NUMBER}
)


def changed_cells(old: Model, new: Model, data: Any, amounts: Floats | None) -> pa.Table:
    """Refuses models that cannot be written as tables on shared bands.

    A function can be shared out among tables in many ways. Of the way that each model is stored and the way
    that a workbook shows it, the pair with the fewest changes is taken, which after an edit is the edit.
    """
    if old.link != new.link:
        raise TablewrightError(f"One model has the {old.link} link and the other {new.link}.")
    features, units = shared_features(old, new), Units.of(old)
    spellings = [spelling_of(feature) for feature in features]
    both = replace(old, features=features, record=old.record.replace(filed=True, unknown=None))
    bins = None if data is None else bin_rows(features, both.encode(data))
    references = [_moved_reference(old, features)] if old.reference else []
    references += [] if bins is None or old.reference else [reference_of(features, bins, amounts)]

    (before, after), slopes = _at_shared_pivots(old, new, features)
    pairs = [(before, after)]
    if old.sums.n_outputs == 1:
        for shares in references or [tuple(np.zeros(feature.n_bins) for feature in features)]:
            shown = purified(*before, shares)
            pairs = [(shown, after), (shown, purified(*after, shares)), *pairs]
        if not old.record.filed and new.record.parent == old.hash:
            with suppress(TablewrightError):  # too large for a workbook
                pairs.insert(0, _as_in_workbook(old, features, before, after))
    before, after = min(pairs, key=lambda pair: _count(*pair))
    check_size("changed cells", _count(before, after), _MOST_CHANGES)

    suffixes = [f" ({label})" for label in old.output_labels] if old.sums.n_outputs > 1 else [""]
    total = None if amounts is None else float(amounts.sum())
    found: list[tuple[Any, ...]] = [
        (units.base + suffixes[output], "", before[0][output], after[0][output], total)
        for output in np.flatnonzero(_differ(before[0], after[0]))
    ]
    compared = [(suffixes[output], grid) for output, grid in _side_by_side(before[1], after[1])]
    for suffix, grid in [*compared, *slopes]:
        if _differ(*grid.values.T).any():
            table = Listing.of(both, grid, spellings)
            check_size("cells", len(table), _MOST_CELLS)
            exposure = None if bins is None else np.bincount(table.grid.locate(bins), amounts, len(table))
            for row in np.flatnonzero(_differ(*table.grid.values.T)).tolist():
                amount = None if exposure is None else exposure[row]
                found.append((table.name + suffix, table.words(row), *table.grid.values[row], amount))
    titles, bands, olds, news, exposures = zip(*found, strict=True) if found else [()] * 5
    change = np.subtract(news, olds)
    numbers = [units.shown(np.array(olds)), units.shown(np.array(news)), np.expm1(change) if units.multiply else change]
    return pa.table([titles, bands, *numbers, exposures], schema=SCHEMA)


def _as_in_workbook(old: Model, features: Sequence[Feature], before: _Form, after: _Form) -> tuple[_Form, _Form]:
    """The stored change, on top of the old values as they are shown, so that an edit is listed as it was typed."""
    listed = replace(old, sums=Filing(old).sums)
    (shown, _), _ = _at_shared_pivots(listed, listed, features)
    undone = (replace(grid, values=-grid.values) for grid in before[1])
    return shown, (shown[0] + after[0] - before[0], [*shown[1], *after[1], *undone])


def _differ(before: Floats, after: Floats) -> Any:
    return np.abs(after - before) > AGREEMENT * (1 + np.abs(before))


def _count(before: _Form, after: _Form) -> int:
    in_grids = (_differ(*grid.values.T).sum() for _, grid in _side_by_side(before[1], after[1]))
    return int(_differ(before[0], after[0]).sum() + sum(in_grids))


def _side_by_side(before: list[GridTable], after: list[GridTable]) -> Iterator[tuple[int, GridTable]]:
    """For each set of features and each output, a grid whose two channels are the old value and the new."""
    groups: dict[tuple[tuple[int, ...], int], list[GridTable]] = {}
    for side, grids in enumerate((before, after)):
        for grid in grids:
            for channel, values in zip(grid.channels, grid.values.T, strict=True):
                part = GridTable(grid.axes, (Channel(side),), values[:, None])
                groups.setdefault((grid.columns, channel.output), []).append(part)
    for (_, output), parts in sorted(groups.items(), key=lambda item: (len(item[0][0]), item[0])):
        axes = reduce(common_axes, (part.axes for part in parts))
        check_size("cells", cells_of(axes), _MOST_CELLS)
        yield (
            output,
            add_grids([GridTable(axes, (Channel(0), Channel(1)), np.zeros((cells_of(axes), 2))), *parts], axes),
        )


def shared_features(old: Model, new: Model) -> tuple[Feature, ...]:
    """Features with the cuts, codes and labels of both."""
    shared = {feature.name: feature for feature in old.features}
    for feature in new.features:
        other = shared.setdefault(feature.name, feature)
        if isinstance(feature, TextFeature) and isinstance(other, TextFeature):
            labels = tuple(dict.fromkeys(other.labels + feature.labels))
            shared[feature.name] = replace(feature, labels=labels, aliases=other.aliases + feature.aliases)
        elif isinstance(feature, NumericFeature) and isinstance(other, NumericFeature):
            specials = tuple(sorted({*feature.specials, *other.specials}))
            aliases = tuple(pair for pair in dict(other.aliases + feature.aliases).items() if pair[0] not in specials)
            shared[feature.name] = replace(
                feature,
                cuts=np.union1d(feature.cuts, other.cuts),
                specials=specials,
                aliases=aliases,
                notation=feature.notation or other.notation,
            )
        else:
            raise TablewrightError(f"{feature.name!r} is text in one model and a number in the other.")
    return tuple(shared.values())


def _at_shared_pivots(
    old: Model, new: Model, features: Sequence[Feature]
) -> tuple[list[_Form], list[tuple[str, GridTable]]]:
    """Each model's values, with linear terms read at the old model's pivots; and their old and new slopes."""
    forms: list[_Form] = []
    lines: dict[tuple[tuple[int, ...], str], dict[int, tuple[NumericFeature, GridTable]]] = defaultdict(dict)
    for side, model in enumerate((old, new)):
        sums, is_sloped = model.sums, bool(model.sums.slopes) and model.sums.n_outputs == 1
        sums = Filing(replace(model, record=model.record.replace(filed=True))).sums if is_sloped else sums
        sloped = [t for t in sums.tables if is_sloped and isinstance(t, GridTable) and t.channels[0].part != "value"]
        values = TableSum(sums.intercept, tuple(table for table in sums.tables if table not in sloped))
        intercept, grids = as_grids(model.features, values, _MERGED_CELLS)
        forms.append((intercept, _moved(model, grids, features)))
        for grid in _moved(model, sloped, features):
            feature = model.features[grid.channels[0].column]
            assert isinstance(feature, NumericFeature)
            lines[grid.columns, feature.name][side] = feature, grid
    compared = []
    for (columns, name), by_side in sorted(lines.items()):
        if len({feature.clip for feature, _ in by_side.values()}) > 1:
            raise TablewrightError(f"The slopes of {name!r} act over different ranges in the two models.")
        axes = reduce(common_axes, (grid.axes for _, grid in by_side.values()))
        slopes, pivots = np.zeros((2, 2, cells_of(axes)))
        for side, (feature, grid) in by_side.items():
            offsets, slopes[side] = add_grids([grid], axes).values.T
            pivots[side] = feature.centre + offsets / np.where(slopes[side], slopes[side], 1.0)
        moves = slopes[1] * np.where(slopes[0], pivots[0] - pivots[1], 0.0)
        forms[1][1].append(GridTable(axes, (Channel(0),), moves[:, None]))
        suffix = f" (per unit of {name})" if columns[1:] else " (per unit)"
        compared.append((suffix, coarsest(GridTable(axes, (Channel(0), Channel(1)), slopes.T))))
    return forms, compared


def _moved(model: Model, grids: Sequence[GridTable], features: Sequence[Feature]) -> list[GridTable]:
    """The model's grids, over the shared features. Their channels stay as they are."""
    position = {feature.name: column for column, feature in enumerate(features)}
    columns = dict(enumerate(position[name] for name in model.feature_names))
    origins = {column: bins_in(features[place], model.features[column]) for column, place in columns.items()}
    return [moved_grid(grid, columns, origins) for grid in grids]


def _moved_reference(old: Model, features: Sequence[Feature]) -> Reference:
    """A bin that the new model divides keeps all its share in one of the parts."""
    moved = [np.zeros(feature.n_bins) for feature in features]
    for column, (feature, shares) in enumerate(zip(old.features, old.require_reference(), strict=True)):
        moved[column][sample_bins(Axis(column, bins_in(features[column], feature)))] = shares
    return tuple(moved)
