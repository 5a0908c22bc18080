"""`tw.fix`."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec.structs import replace as replace_fields

from tablewright.algebra.derivation import as_model, derive
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS
from tablewright.algebra.moving import held_at, moved, packed
from tablewright.review.scorecards.keeping import with_card_of
from tablewright_runtime.columns import column_of
from tablewright_runtime.encoding import encode_column
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.overrides import Override
from tablewright_runtime.tables import TableSum
from tablewright_runtime.unknowns import unknown_mask


def fix(model: Any, values: Mapping[str, Any]) -> Model:
    """The model with some features held at a value, exactly. They are no longer inputs.

    Args:
        model: A model, a fitted estimator or a path. A card stays a card.
        values: A number or a label for each feature to fix, with None for missing.
    """
    parent = as_model(model)
    if not isinstance(values, Mapping) or not values:
        raise TablewrightError("fix takes a value for each feature to hold, such as {'year': 2024}.")
    held = {parent.position(str(name)): value for name, value in values.items()}
    if not (kept := [column for column in range(len(parent.features)) if column not in held]):
        raise TablewrightError("That fixes every feature, which leaves one number. Use predict for it.")
    encoded, sums = {column: _encoded(parent, column, value) for column, value in held.items()}, parent.sums
    for column, number in encoded.items():
        sums = held_at(sums, parent.features, column, number)
    reshaped = {table.columns for table in sums.tables if table not in parent.sums.tables}
    places = {column: place for place, column in enumerate(kept)}
    sums = TableSum(sums.intercept, tuple(moved(table, places, {}) for table in sums.tables))
    fixed = replace(
        parent,
        features=tuple(parent.features[column] for column in kept),
        sums=packed(sums, parent.record.max_table_cells or DEFAULT_MAX_TABLE_CELLS),
        reference=parent.reference and tuple(parent.reference[column] for column in kept),
    )
    words = {parent.features[column].name: "missing" if value is None else str(value) for column, value in held.items()}
    fixed = derive(
        fixed,
        parent,
        "fix",
        {f"fixed.{name}": value for name, value in words.items()},
        note=f"Held fixed: {', '.join(f'{name} at {value}' for name, value in words.items())}.",
        trends={name: way for name, way in parent.record.trends.items() if (parent.position(name),) not in reshaped},
        overrides=tuple(_overrides_left(parent, encoded)),
    )
    return with_card_of(parent, fixed)


def _encoded(model: Model, column: int, value: Any) -> float:
    """A label that training never saw is far likelier to be mistyped than meant."""
    feature = model.checked_features[column]
    if value is not None and np.ndim(value):
        raise TablewrightError(f"{feature.name!r} cannot be fixed at {value!r:.40}. Give one number or label.")
    numbers = encode_column(feature, column_of([np.nan if value is None else value], feature.name))
    if not unknown_mask(feature)[held_bin := feature.bin(numbers)[0]]:
        return float(numbers[0])
    if isinstance(feature, NumericFeature) and held_bin not in (feature.unknown_bins or ()):
        fault = f"{value} is outside the valid range of {feature.name!r}"
        if model.record.unknown == "refuse":
            raise TablewrightError(f"{fault}, so the model refuses it. Fix it at a valid number.")
        warnings.warn(f"{fault}, so it is scored by the band at that end.", stacklevel=3)
        return float(numbers[0])
    known = map("{:.15g}".format, feature.specials) if isinstance(feature, NumericFeature) else feature.labels
    is_number = isinstance(feature, NumericFeature) and not feature.nominal
    remedy = "Fix it at a number." if is_number else suggest(str(value), known)
    raise TablewrightError(f"Training never saw {feature.name!r} as {value!r}. {remedy}")


def _overrides_left(model: Model, encoded: Mapping[int, float]) -> Iterator[Override]:
    for cell in model.record.overrides:
        bands, applies = [], True
        for band in cell.bands:
            feature = model.features[column := model.position(band.feature)]
            if column in encoded:
                applies &= bool(band.bins(feature)[feature.bin(np.array([encoded[column]]))[0]])
            else:
                bands.append(band)
        if applies and (bands or not cell.bands):
            yield replace_fields(cell, bands=tuple(bands))
