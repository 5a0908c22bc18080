"""The one way from a user's rows and columns to a `Sample` for a model."""

import warnings
from typing import Any

import numpy as np

from tablewright.data.inputs import class_positions, plain_column
from tablewright.data.objectives import Objective, objective_of
from tablewright.data.samples import Sample
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Columns, column_of
from tablewright_runtime.encoding import encode_column
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model


def sample_for(model: Model, X: Any, y: Any = None, weights: Any = None, exposure: Any = None, **more: Any) -> Sample:
    """As `whole_sample`, less the rows to which the model gives no result."""
    sample = whole_sample(model, X, y, weights, exposure, **more)
    if y is not None and exposure is None and model.record.trained_with == "offset":
        warnings.warn(
            "The model was trained with an exposure, and these rows have none, so each counts as a whole unit. "
            "exposure= (--exposure) gives it.",
            stacklevel=3,
        )
    if not (refused := model.refuses(sample.rows)).any():
        return sample
    if refused.all():
        raise TablewrightError("The model refuses every row, for inputs that training never saw. Pass other rows.")
    warnings.warn(f"Rows that the model refuses are left out: {refused.sum():,} of {len(sample):,}.", stacklevel=3)
    return sample.take(np.flatnonzero(~refused))


def optional_sample(model: Model, X: Any, y: Any = None, weights: Any = None, exposure: Any = None) -> Sample | None:
    if X is None and any(part is not None for part in (y, weights, exposure)):
        raise TablewrightError("A target, weights and exposure belong to rows. Pass data= (--data) too.")
    return None if X is None else sample_for(model, X, y, weights, exposure)


def whole_sample(
    model: Model,
    X: Any,
    y: Any = None,
    weights: Any = None,
    exposure: Any = None,
    *,
    groups: Any = None,
    offset: Any = None,
    objective: Objective | None = None,
) -> Sample:
    """Each part is values, or the name of a column of X. Without a target, `y` is zeros."""
    y, weights, exposure, groups, offset = (values_of(part, X) for part in (y, weights, exposure, groups, offset))
    if not Columns(X).n_rows:
        raise TablewrightError("The data has no rows. Pass some.")
    if exposure is not None:
        model.require_exposure()
    rows, objective = model.encode(X), objective or objective_of(model)
    if y is None:
        return Sample.checked(rows, np.zeros(len(rows)), weights, exposure, Objective("poisson"), groups, offset)
    return Sample.checked(rows, encoded_targets(model, objective, y), weights, exposure, objective, groups, offset)


def encoded_targets(model: Model, objective: Objective, given: Any) -> Floats:
    """Numbers, or the position of each row's class."""
    if model.record.classes:
        return class_positions(given, model.record.classes)
    y, n_outputs = encode_column(NumericFeature("y"), column_of(given, "y")), model.sums.n_outputs
    if objective.name == "logistic" and ((y < 0) | (y > 1)).any():
        raise TablewrightError("The model predicts a probability, so y must lie between 0 and 1. Recode it.")
    if model.link == "softmax" and not np.isin(y, np.arange(n_outputs)).all():
        raise TablewrightError(f"The model's classes are numbered 0 to {n_outputs - 1}. Recode the target.")
    if model.link != "softmax" and n_outputs > 1:
        raise TablewrightError(
            f"The model has {n_outputs} separate outputs, which one target cannot judge. Leave it out."
        )
    return y


def values_of(given: Any, data: Any) -> Any:
    """The values themselves, or the column of `data` that a text names."""
    if not isinstance(given, str):
        return given
    columns = Columns(data)
    if given not in (names := columns.names or []):
        raise TablewrightError(f"The data has no column {given!r}. {suggest(given, names)}")
    return plain_column(columns[names.index(given)])


def parts_of(rows: Any, name: str) -> tuple[Any, Any, Any, Any]:
    """`(X, y, sample_weight, exposure)`, from a tuple that may stop short, or from X alone."""
    parts = rows if isinstance(rows, tuple) else (rows,)
    if isinstance(rows, list | bool) or not 1 <= len(parts) <= 4 or isinstance(parts[0], tuple):
        raise TablewrightError(f"{name} is not one set of rows. Use (X, y), or (X, y, sample_weight, exposure).")
    X, y, weights, exposure = (*parts, None, None, None)[:4]
    return X, y, weights, exposure
