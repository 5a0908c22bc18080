"""Checks on the arguments that scorecards, workbooks and differences share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tablewright.review.row_sets import checked_rows
from tablewright.train.samples import Sample
from tablewright_runtime.columns import Columns, TextColumn
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.model import Model


def model_of(given: Any, caller: str) -> Model:
    """A model, or the one that a fitted estimator holds."""
    if not isinstance(model := getattr(given, "model_", given), Model):
        raise TablewrightError(
            f"{caller} takes a compiled model, not {type(given).__name__}. "
            "Pass a fitted estimator of ours, or the result of tw.compile or tw.load."
        )
    return model


def lifted_constraints(model: Model, lift: str | Sequence[str]) -> tuple[str, ...]:
    names, known = tuple(dict.fromkeys([lift] if isinstance(lift, str) else lift)), model.record.monotone
    for name in names:
        if name not in known:
            remedy = f"The constraints are on {listed(known)}." if known else "The model has none: leave it out."
            raise TablewrightError(f"There is no monotone constraint on {name!r} to lift. {remedy}")
    return names


def values_of(given: Any, data: Any) -> Any:
    """The values themselves, or the column of `data` that a text names."""
    if not isinstance(given, str):
        return given
    columns = Columns(data)
    if given not in (names := columns.names or []):
        raise TablewrightError(f"The data has no column {given!r}. {suggest(given, names)}")
    column = columns[names.index(given)]
    return np.array([*column.labels, None], object)[column.codes] if isinstance(column, TextColumn) else column


def sample_of(model: Model, data: Any, target: Any = None, weights: Any = None, exposure: Any = None) -> Sample | None:
    if data is not None:
        return checked_rows(model, data, target, weights, exposure)
    if any(part is not None for part in (target, weights, exposure)):
        raise TablewrightError("A target, weights and exposure belong to rows. Pass data= (--data) too.")
    return None
