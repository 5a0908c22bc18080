"""The rows that a model is judged on, and its loss there."""

from typing import Any

import numpy as np

from tablewright.directrs.targets import labelled_rows
from tablewright.objectives import LINKS, Objective
from tablewright.train.samples import Sample
from tablewright_runtime.columns import Columns
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.model import Model


def objective_of(model: Model) -> Objective:
    """Under a link that has no loss of ours, it is the squared error of the prediction."""
    return Objective.of(model) if model.link in LINKS.values() else Objective("squared_error")


def checked_rows(model: Model, X: Any, y: Any = None, weights: Any = None, exposure: Any = None) -> Sample:
    """Any of the last three may be the name of a column of X. Without a target, `y` is zeros."""
    y, weights, exposure = (_column(X, part) if isinstance(part, str) else part for part in (y, weights, exposure))
    if not Columns(X).n_rows:
        raise TablewrightError("The data has no rows. Pass some.")
    if y is None:
        rows = model.encode(X)
        if exposure is not None:
            model.require_exposure()
        return Sample.checked(rows, np.zeros(len(rows)), weights, exposure, Objective("poisson"))
    if model.sums.n_outputs > 1 and model.link != "softmax" and not model.record.classes:
        raise TablewrightError(
            f"The model has {model.sums.n_outputs} separate outputs, so one target cannot judge it. Leave the target out."
        )
    sample = labelled_rows(model, objective_of(model), X, y, weights, exposure)
    if model.link == "softmax" and not np.isin(sample.y, np.arange(model.sums.n_outputs)).all():
        raise TablewrightError(f"The model's classes are numbered 0 to {model.sums.n_outputs - 1}. Recode the target.")
    return sample


def parts_of(rows: Any, name: str) -> tuple[Any, Any, Any, Any]:
    """`(X, y, sample_weight, exposure)`, from a tuple that may stop short, or from X alone."""
    parts = rows if isinstance(rows, tuple) else (rows,)
    if isinstance(rows, list) or not 1 <= len(parts) <= 4:
        raise TablewrightError(f"{name} is not one set of rows. Use (X, y), or (X, y, sample_weight, exposure).")
    X, y, weights, exposure = (*parts, None, None, None)[:4]
    return X, y, weights, exposure


def _column(X: Any, name: str) -> Any:
    names = Columns(X).names or []
    if name not in names:
        hint = suggest(name, names) if names else "Pass the values themselves."
        raise TablewrightError(f"The data has no column {name!r}. {hint}")
    return X[name]
