"""The model whose raw score is the sum of several others', over all their features."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as replace_fields

from tablewright.algebra.common_bins import common_bins, common_shares
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS
from tablewright.algebra.moving import moved, packed, with_slopes_for
from tablewright_runtime.arrays import Ints, Mask
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.limits import check_limit
from tablewright_runtime.model import Model
from tablewright_runtime.overrides import Band, Override
from tablewright_runtime.record import ReferenceRows
from tablewright_runtime.tables import Table, TableSum
from tablewright_runtime.unknowns import with_unknown_bins


class _Use(NamedTuple):
    """A feature as one of the models has it."""

    model: int
    column: int
    feature: Feature


def sum_of_models(models: Sequence[Model]) -> Model:
    """Each model scores unknown inputs by its own rule, and the sum refuses exactly the rows that any of them does.

    The record is the first model's, with the rule and the overrides of the sum. Pass the result to `derive`.
    """
    _check_alike(models)
    uses: dict[str, list[_Use]] = {}
    for number, model in enumerate(models):
        sloped = {column for _, column in model.sums.slopes}
        for column, feature in enumerate(with_unknown_bins(model.features, model.reference)):
            if isinstance(feature, NumericFeature) and column not in sloped:
                feature = replace(feature, clip=None, usual_range=None)
            uses.setdefault(feature.name, []).append(_Use(number, column, feature))
    check_limit("features", len(uses))
    refusing = {number for number, model in enumerate(models) if model.record.unknown == "refuse"}
    features, reference = [], []
    origins: list[dict[int, Ints]] = [{} for _ in models]
    for parts in uses.values():
        feature, bins = common_bins([use.feature for use in parts])
        features.append(_marked(feature, parts, bins, refusing))
        for use, old_bins in zip(parts, bins, strict=True):
            origins[use.model][use.column] = old_bins
        shares = [(origins[m][c], known[c]) for m, c, _ in parts if (known := models[m].reference)]
        reference += [common_shares(*zip(*shares, strict=True))] if shares else []

    places = {name: place for place, name in enumerate(uses)}
    tables, overrides = [], []
    for model, origin in zip(models, origins, strict=True):
        columns = dict(enumerate(places[name] for name in model.feature_names))
        tables += _tables_on(features, model, columns, origin)
        overrides += [_override_on(features, model, columns, origin, cell) for cell in model.record.overrides]
    budget = max(model.record.max_table_cells or DEFAULT_MAX_TABLE_CELLS for model in models)
    sums = packed(TableSum(np.sum([model.sums.intercept for model in models], axis=0), tuple(tables)), budget)
    check_limit("cells", sums.cells)
    rules = {(model.record.unknown, model.record.low_is_risky) for model in models}
    rule, low_is_risky = ("refuse", False) if refusing else rules.pop() if len(rules) == 1 else (None, False)
    classes = next((model.record.classes for model in models if model.record.classes), ())
    record = models[0].record.replace(
        reference_rows=_least_counted(models),
        filed=all(model.record.filed for model in models),
        unknown=rule,
        low_is_risky=low_is_risky,
        classes=classes,
        overrides=tuple(overrides),
    )
    has_reference = len(reference) == len(features)
    return Model(tuple(features), sums, models[0].link, record, tuple(reference) if has_reference else None)


def _check_alike(models: Sequence[Model]) -> None:
    for what, found, remedy in (
        ("links", [model.link for model in models], "Fit them with one link: a price's parts all need the log link"),
        ("numbers of outputs", [model.sums.n_outputs for model in models], "Use models of the same target"),
        ("classes", [model.record.classes for model in models if model.record.classes], "Code their targets alike"),
    ):
        if len(distinct := list(dict.fromkeys(found))) > 1:
            raise TablewrightError(f"The models have different {what}: {distinct[0]} and {distinct[1]}. {remedy}.")


def _marked(feature: Feature, uses: Sequence[_Use], origins: Sequence[Ints], refusing: set[int]) -> Feature:
    """Where nothing refuses, a label that one part knows is known: a later rule must not write over its value."""
    parts = [
        (use.feature, bins) for use, bins in zip(uses, origins, strict=True) if use.model in (refusing or [use.model])
    ]
    masks = np.array([_unknown(feature, part, bins) for part, bins in parts], np.bool_).reshape(-1, feature.n_bins)
    unknown_bins = tuple(np.flatnonzero(masks.any(axis=0) if refusing else masks.all(axis=0)).tolist())
    if not isinstance(feature, NumericFeature):
        return replace(feature, unknown_bins=unknown_bins)
    ranges = [part.valid_range for part, _ in parts if isinstance(part, NumericFeature) and part.valid_range]
    low = max((low for low, _ in ranges if low is not None), default=None)
    high = min((high for _, high in ranges if high is not None), default=None)
    if low is not None and high is not None and low > high:
        raise TablewrightError(
            f"One model takes {feature.name!r} up to {high:g} and another from {low:g}, so no number is valid in both. "
            "Fit them on the same unit, or rename one."
        )
    return replace(feature, unknown_bins=unknown_bins, valid_range=(low, high) if ranges else None)


def _unknown(feature: Feature, part: Feature, origins: Ints) -> Mask:
    """For each common bin, whether the part never saw it. Another part's special code may be out of its range."""
    mask = np.isin(origins, part.unknown_bins or ())
    if isinstance(feature, NumericFeature) and isinstance(part, NumericFeature) and part.valid_range:
        (low, high), codes, code_bins = part.valid_range, np.array(feature.specials), slice(1, feature.first_interval)
        outside = (codes < (-math.inf if low is None else low)) | (codes > (math.inf if high is None else high))
        mask[code_bins] |= outside & (origins[code_bins] >= part.first_interval)
    return mask


def _tables_on(
    features: Sequence[Feature], model: Model, columns: dict[int, int], origins: dict[int, Ints]
) -> list[Table]:
    changed = {column: bins for column, bins in origins.items() if not np.array_equal(bins, np.arange(len(bins)))}
    tables = [moved(table, columns, changed) for table in model.sums.tables]
    for column in sorted({column for _, column in model.sums.slopes}):
        old, new = model.features[column], features[columns[column]]
        assert isinstance(old, NumericFeature) and isinstance(new, NumericFeature)
        if (old.clip, old.centre, old.specials) != (new.clip, new.centre, new.specials):
            tables = [part for table in tables for part in with_slopes_for(table, columns[column], old, new)]
    return tables


def _override_on(
    features: Sequence[Feature], model: Model, columns: dict[int, int], origins: dict[int, Ints], cell: Override
) -> Override:
    bands = {}
    for band in cell.bands:
        column = model.position(band.feature)
        bands[columns[column]] = Band.of(features[columns[column]], band.bins(model.features[column])[origins[column]])
    return replace_fields(cell, bands=tuple(bands[column] for column in sorted(bands)))


def _least_counted(models: Sequence[Model]) -> ReferenceRows | None:
    """Any of them may give a label its share, so none is taken to stand for more rows than it would in the smallest."""
    counts = [model.record.reference_rows for model in models if model.reference]
    if not counts or counts[0] is None or None in counts:
        return None
    return ReferenceRows(counts[0].count, min(rows.worth for rows in counts if rows))
