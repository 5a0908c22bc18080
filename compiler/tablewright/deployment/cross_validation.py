"""Honest figures for a model that was fitted on all the rows: those of fits like it, on rows that they left out."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import msgspec
import numpy as np
from sklearn.utils import _safe_indexing

from tablewright.data.inputs import comparable_rows
from tablewright.data.intake import whole_sample
from tablewright.data.objectives import objective_of
from tablewright.data.observations import observations, rows_behind
from tablewright.data.samples import Positions
from tablewright.datafiles import LabelledRows
from tablewright.fitting.totals import raw_scores
from tablewright.review.evaluation import Evaluation
from tablewright.review.evaluation.evaluating import Questions, answer
from tablewright.review.evaluation.scoring import Subject
from tablewright.review.evaluation.sources import InMemory, Roles
from tablewright_runtime.columns import Columns
from tablewright_runtime.encoding import per_row_amounts
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS

Fit: TypeAlias = Callable[[LabelledRows], Model]
_FOLDS = 5
_ENOUGH_ROWS, _ENOUGH_EVENTS = 5000, 500  # for a Gini to about 0.04 either way


def check_folds(n_folds: int | None) -> None:
    if n_folds is not None and (not isinstance(n_folds, int) or n_folds < 0 or n_folds == 1):
        raise TablewrightError(f"cv={n_folds!r} is not a number of folds. Give 2 or more, or 0 for none.")


def cross_validated(model: Model, fit: Fit, rows: LabelledRows, n_folds: int | None = None) -> Evaluation | None:
    """Copies of a row, and rows of one group, are left out together. None if the rows are too few.

    `rows.X` has just the columns that `fit` reads. By default there are five folds, and only as many are run as
    it takes to hold enough rows out.
    """
    if n_folds == 0:
        return None
    X = rows.X
    parts = rows.as_tuple()[1:]
    given = whole_sample(model, X, *parts, groups=rows.groups)
    amounts = [per_row_amounts(part, len(parts[0]), "weights") for part in parts[1:] if part is not None]
    kept = np.flatnonzero(np.all([np.ones(len(parts[0])), *amounts], axis=0))
    # Rows are copies only if equal in every column that a fold may choose from, and a card keeps few of those.
    given = replace(given, rows=comparable_rows(Columns(X))[kept])
    sample, origins = observations(given, objective_of(model), 0)
    given_rows = rows_behind(given, origins, objective_of(model))
    origins = kept[origins]
    if sample.n_independent < FEWEST_ROWS * (n_folds or _FOLDS):
        return None
    y = np.array(model.record.classes)[sample.y.astype(np.intp)] if model.record.classes else sample.y
    weights = None if (sample.weights == 1).all() else sample.weights

    def taken(index: Positions) -> LabelledRows:
        columns: list[Any] = [None if p is None else p[index] for p in (y, weights, sample.exposure, sample.groups)]
        return LabelledRows(_safe_indexing(X, origins[index]), *columns)

    held, scores = np.empty(0, np.intp), []
    folds = sample.folds(n_folds or _FOLDS, True, np.random.default_rng(0))
    for fold in folds:
        try:
            with warnings.catch_warnings(action="ignore"):  # the final fit has said it all
                fitted = fit(taken(np.setdiff1d(np.arange(len(sample)), fold)))
            if fitted.record.classes != model.record.classes:
                raise TablewrightError("A class has too few rows to be in every fold.")
        except TablewrightError as error:
            warnings.warn(
                f"The figures are of the training rows alone, since a fold cannot be fitted. {error}", stacklevel=2
            )
            return None
        scores.append(raw_scores(fitted, fitted.encode(taken(fold).X)))
        held = np.append(held, fold)
        n_events = len(held) - np.unique(sample.y[held], return_counts=True)[1].max()  # all but the commonest outcome
        if n_folds is None and len(held) >= _ENOUGH_ROWS and n_events >= _ENOUGH_EVENTS:
            break
    left_out = taken(held)
    roles = Roles(left_out.y, left_out.sample_weight, left_out.exposure)
    source = InMemory(left_out.X, roles, np.concatenate(scores), np.maximum(given_rows[held], 1))
    figures = answer(Questions(Subject.of(model), model.hash), source, roles)
    runs = f"all {len(folds)}" if len(scores) == len(folds) else f"{len(scores)} of {len(folds)}"
    method = (
        f"Each row was scored by a fit with the same settings that had not seen it, in {runs} folds. "
        "The model itself was fitted on all the rows."
    )
    if not given_rows.all():
        method += " Rows that sum up many observations were split first, and each part is counted as a row."
    elif given_rows.max() > 1:
        method += " Copies of a row count once in the intervals."
    context = msgspec.structs.replace(figures.context, cross_validation=method)
    return replace(figures, context=context)
