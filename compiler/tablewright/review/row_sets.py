"""The rows that a model is judged on, and its loss there."""

import warnings
from typing import Any

import numpy as np

from tablewright.data.objectives import LINKS, Objective
from tablewright.data.samples import Sample, fingerprints
from tablewright.directrs.targets import labelled_rows
from tablewright_runtime.columns import Columns, TextColumn
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.model import Model


def has_own_loss(model: Model) -> bool:
    return model.link in LINKS.values() and (model.sums.n_outputs == 1 or model.link == "softmax")


def objective_of(model: Model) -> Objective:
    """Squared error stands in where the model has no loss of ours."""
    return Objective.of(model) if has_own_loss(model) else Objective("squared_error")


def checked_rows(model: Model, X: Any, y: Any = None, weights: Any = None, exposure: Any = None) -> Sample:
    """The rows that have a result. Any of the last three may name a column of X. Without a target, `y` is zeros."""
    sample = _all_rows(model, X, y, weights, exposure)
    if not (refused := model.refuses(sample.rows)).any():
        return sample
    if refused.all():
        raise TablewrightError("The model refuses every row, for inputs that training never saw. Pass other rows.")
    warnings.warn(f"Rows that the model refuses are left out: {refused.sum():,} of {len(sample):,}.", stacklevel=3)
    return sample.take(np.flatnonzero(~refused))


def _all_rows(model: Model, X: Any, y: Any, weights: Any, exposure: Any) -> Sample:
    y, weights, exposure = (values_of(part, X) for part in (y, weights, exposure))
    if not Columns(X).n_rows:
        raise TablewrightError("The data has no rows. Pass some.")
    if y is None:
        rows = model.encode(X)
        if exposure is not None:
            model.require_exposure()
        return Sample.checked(rows, np.zeros(len(rows)), weights, exposure, Objective("poisson"))
    if model.sums.n_outputs > 1 and model.link != "softmax" and not model.record.classes:
        raise TablewrightError(
            f"The model has {model.sums.n_outputs} separate outputs, which one target cannot judge. Leave it out."
        )
    if exposure is None and model.record.settings.get("trained_with") == "offset":
        warnings.warn(
            "The model was trained with an exposure, and these rows have none, so each counts as a whole unit. "
            "exposure= (--exposure) gives it.",
            stacklevel=2,
        )
    sample = labelled_rows(model, objective_of(model), X, y, weights, exposure)
    if model.link == "softmax" and not np.isin(sample.y, np.arange(model.sums.n_outputs)).all():
        raise TablewrightError(f"The model's classes are numbered 0 to {model.sums.n_outputs - 1}. Recode the target.")
    return sample


def values_of(given: Any, data: Any) -> Any:
    """The values themselves, or the column of `data` that a text names."""
    if not isinstance(given, str):
        return given
    columns = Columns(data)
    if given not in (names := columns.names or []):
        raise TablewrightError(f"The data has no column {given!r}. {suggest(given, names)}")
    column = columns[names.index(given)]
    return np.array([*column.labels, None], object)[column.codes] if isinstance(column, TextColumn) else column


def parts_of(rows: Any, name: str) -> tuple[Any, Any, Any, Any]:
    """`(X, y, sample_weight, exposure)`, from a tuple that may stop short, or from X alone."""
    parts = rows if isinstance(rows, tuple) else (rows,)
    if isinstance(rows, list | bool) or not 1 <= len(parts) <= 4:
        raise TablewrightError(f"{name} is not one set of rows. Use (X, y), or (X, y, sample_weight, exposure).")
    X, y, weights, exposure = (*parts, None, None, None)[:4]
    return X, y, weights, exposure


def mostly_within(rows: Sample, others: Sample) -> bool:
    """Equal rows prove nothing where the features are so coarse that rows often repeat by chance."""
    own, theirs = (fingerprints(s.rows.T) for s in (rows, others))
    return bool(len(np.unique(theirs)) > 0.9 * len(theirs) and np.isin(own, theirs).mean() > 0.5)
