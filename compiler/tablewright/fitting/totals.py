"""The balance property: a model's predictions add up to the total of its training targets.

Shrinkage, averaging on a curved scale and the gamma and Tweedie losses all miss it, so the intercept is fitted last.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tablewright.data.objectives import with_exposure
from tablewright.data.samples import Sample
from tablewright_runtime.arrays import Floats
from tablewright_runtime.links import INVERSE_LINKS, Link
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record

_MOST_STEPS = 50


def totals(link: Link, raw: Floats, rows: Sample, teacher: Floats | None = None) -> Floats:
    """[K + 2, K]: the actual totals, the expected ones, and their derivatives by each intercept.

    `teacher` is another model's means, [N, K], to stand in for the targets.
    """
    raw = raw if rows.offset is None else raw + rows.offset[:, None]
    means = INVERSE_LINKS[link](with_exposure(raw, rows.exposure))
    weighted = means * rows.weights[:, None]
    expected = weighted.sum(axis=0)
    actual = np.array([rows.weights @ rows.y]) if teacher is None else rows.weights @ teacher
    if link == "softmax" and teacher is None:
        actual = np.bincount(rows.y.astype(np.intp), rows.weights, len(expected))
    if link in ("logit", "softmax"):
        return np.vstack([actual, expected, np.diag(expected) - weighted.T @ means])
    return np.vstack([actual, expected, expected if link == "log" else [rows.weights.sum()]])


def balancing_shift(
    link: Link, n_outputs: int, totals_after: Callable[[Floats], Floats], tolerance: float = 1e-6
) -> Floats:
    """What to add to the intercepts, by Newton's method. `totals_after(shift)` gives the `totals` with that added."""
    shift = np.zeros(n_outputs)
    for _ in range(_MOST_STEPS):
        actual, expected, *slopes = totals_after(shift)
        if link == "log":
            return np.asarray(np.log(actual / expected)) if actual.all() and expected.all() else shift
        if np.allclose(expected, actual, rtol=tolerance, atol=0):
            break
        step = np.linalg.lstsq(np.array(slopes), actual - expected, rcond=1e-12)[0]
        if link == "identity":
            return np.asarray(step)
        shift += step / max(1.0, np.abs(step).max())
    return shift


def shift_to_total(model: Model, rows: Sample, n_jobs: int | None = None) -> Floats:
    """The balancing shift for rows that are in memory."""
    raw = model.score_once(rows.rows, n_jobs)
    return balancing_shift(model.link, raw.shape[1], lambda shift: totals(model.link, raw + shift, rows))


def with_class_weights(rows: Sample, record: Record, training_y: Floats) -> Sample:
    """The rows, weighted by class as the base's library recorded."""
    if len(record.classes) != 2:
        return rows
    positive = record.class_weight
    if positive == "balanced":
        positive = 1 / training_y.mean() - 1 if 0 < training_y.mean() < 1 else 1.0
    return replace(rows, weights=rows.weights * np.where(rows.y == 1, positive, 1.0))


def shifted(model: Model, shift: Floats) -> Model:
    return replace(model, sums=replace(model.sums, intercept=model.sums.intercept + shift))


def raw_scores(model: Model, rows: Floats, n_jobs: int | None = None) -> Floats:
    """[N, K], from encoded rows."""
    return model.evaluate(model.output("raw"), rows, n_jobs).reshape(len(rows), -1)
