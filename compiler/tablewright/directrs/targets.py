"""A user's labelled rows, checked against a model."""

from typing import Any

import numpy as np

from tablewright.data.objectives import Objective
from tablewright.data.samples import Sample as Rows
from tablewright.data.samples import fingerprints
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import TextColumn, column_of
from tablewright_runtime.encoding import encode_column
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model


def labelled_rows(
    model: Model, objective: Objective, X: Any, y: Any, weights: Any, exposure: Any, groups: Any = None
) -> Rows:
    if y is None:
        raise TablewrightError("DirectRS needs the target of each row. Pass y with X, and y_val with X_val.")
    if exposure is not None:
        model.require_exposure()
    rows = model.encode(X)
    if not len(rows):
        raise TablewrightError("The data has no rows. Pass at least one.")
    return Rows.checked(rows, _targets(model, objective, y), weights, exposure, objective, groups)


def refuse_overlap(training: Rows, validation: Rows) -> None:
    """A step that is chosen on the rows that fitted the correction is always too long."""
    keys, others = (fingerprints([*rows.rows.T, rows.y]) for rows in (training, validation))
    rows_rarely_repeat = len(np.unique(keys)) > 0.9 * len(keys)
    if rows_rarely_repeat and np.isin(others, keys).mean() > 0.5:
        raise TablewrightError("Most rows of X_val are also in X. Pass rows that were kept apart, or leave X_val out.")


def _targets(model: Model, objective: Objective, y: Any) -> Floats:
    column, classes = column_of(y, "y"), model.record.classes
    if not classes:
        values = encode_column(NumericFeature("y"), column)
        if objective.name == "logistic" and ((values < 0) | (values > 1)).any():
            raise TablewrightError("The model predicts a probability, so y must lie between 0 and 1. Recode it.")
        return values
    labels: list[object]
    if isinstance(column, TextColumn):
        labels, codes = [*column.labels, None], column.codes
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        labels = [int(value) if value.is_integer() else value for value in distinct.tolist()]
    position: dict[object, float] = {key: place for place, label in enumerate(classes) for key in (label, str(label))}
    by_code = [position.get(label, position.get(str(label), np.nan)) for label in labels]
    found: Floats = np.array(by_code, np.float64)[codes]
    if np.isnan(found).any():
        row = int(np.isnan(found).argmax())
        raise TablewrightError(
            f"y is {labels[codes[row]]!r} in row {row}, which is not a class of the model. Use {listed(classes)}."
        )
    return found
