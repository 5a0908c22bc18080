"""`tw.calibrate`."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tablewright.algebra.derivation import as_model, derive
from tablewright.data.intake import sample_for
from tablewright.data.objectives import has_known_loss
from tablewright.data.samples import Sample
from tablewright.fitting.totals import balancing_shift, raw_scores, shifted, totals
from tablewright.review.scorecards.keeping import with_card_of
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model


def calibrate(
    model: Any,
    X: Any,
    mean: float | None = None,
    target: Any = None,
    exposure: Any = None,
    sample_weight: Any = None,
    *,
    loss_ratio: float | None = None,
) -> Model:
    """The model with only its level moved. Its `summary()` says by how much, and what that does to a card's points.

    Args:
        model: A model, a fitted estimator or a path. A card keeps its scale, its cut-off and its tables of points.
        X: Rows like those that will be scored.
        mean: The mean prediction that they are to have, for each unit of any exposure.
        target: Their outcomes, whose total the predictions are to have. With `mean` as well, for a binary model, the
            rows are taken to be oversampled, and the two classes are weighted to that mean.
        exposure: For a model of a rate. This, the target and the weights may also name a column of X.
        sample_weight: The weight of each row.
        loss_ratio: The total of the target over that of the predictions; 1 by default.
    """
    parent = as_model(model)
    _check(parent, mean, target is not None, loss_ratio)
    sample = sample_for(parent, X, target, sample_weight, exposure)
    if mean is not None and target is not None:
        sample = _as_population(sample, mean)
    elif mean is not None:
        sample = replace(sample, y=mean * (np.ones(len(sample)) if sample.exposure is None else sample.exposure))
    sample = replace(sample, y=sample.y / (loss_ratio or 1))
    raw, link = raw_scores(parent, sample.rows), parent.link
    wanted, before = totals(link, raw, sample)[:2] / sample.amounts.sum()
    if link != "identity" and (not wanted.all() or (link == "logit" and wanted[0] >= 1)):
        raise TablewrightError("An outcome never occurs in the target, so no level fits it. Pass more rows, or mean=.")
    shift = balancing_shift(link, raw.shape[1], lambda shift: totals(link, raw + shift, sample), tolerance=1e-12)

    note = _level_note(parent, len(sample), before, wanted, shift)
    settings = {"mean": mean and float(mean), "loss_ratio": loss_ratio and float(loss_ratio)}
    settings = {name: value for name, value in settings.items() if value is not None}
    new = with_card_of(parent, shifted(parent, shift))
    if new.card:
        note += _points_note(parent, new, sample)
    return derive(new, parent, "calibrate", settings, note=note, class_weight=1.0).with_card(new.card)


def _check(model: Model, mean: Any, has_target: bool, loss_ratio: Any) -> None:
    link = model.link
    if not has_known_loss(model) or (link == "identity" and model.record.classes):
        raise TablewrightError(
            f"This model's {link} link has no level that can be moved alone. Calibrate one of a single amount, or a "
            "classifier with a logit or softmax link."
        )
    if mean is None and not has_target:
        raise TablewrightError("calibrate needs the level to move to. Pass mean= (--mean) or target= (--target).")
    if mean is not None:
        if link == "softmax" or (has_target and link != "logit"):
            raise TablewrightError(f"With the {link} link, the target alone gives the level. Pass it, and no mean.")
        low, high = {"logit": (0, 1), "log": (0, math.inf)}.get(link, (-math.inf, math.inf))
        if not isinstance(mean, Real) or not low < float(mean) < high:
            raise TablewrightError(f"mean cannot be {mean!r}. Give a number between {low:g} and {high:g}.")
    if loss_ratio is not None:
        if link != "log" or not has_target:
            raise TablewrightError("A loss ratio is for a log-link model, with the losses as target=. Leave it out.")
        if not isinstance(loss_ratio, Real) or not 0 < float(loss_ratio) < 5:
            raise TablewrightError(f"loss_ratio cannot be {loss_ratio!r}. Give it as a fraction, such as 0.65.")


def _as_population(sample: Sample, mean: float) -> Sample:
    share = float(np.average(sample.y, weights=sample.weights))
    if not 0 < share < 1 or not np.isin(sample.y, (0, 1)).all():
        raise TablewrightError("To weight the classes to a mean, the target must hold both, and only those.")
    return replace(sample, weights=sample.weights * np.where(sample.y == 1, mean / share, (1 - mean) / (1 - share)))


def _level_note(model: Model, n_rows: int, before: Floats, after: Floats, shift: Floats) -> str:
    if len(shift) > 1:
        return f"Its level was moved so that each class has its share of {n_rows:,} rows."
    effect = {
        "log": f"Every prediction is multiplied by {math.exp(shift[0]):.4g}." if model.link == "log" else "",
        "logit": f"The log odds of every row move by {shift[0]:+.4g}.",
    }.get(model.link, f"Every prediction moves by {shift[0]:+.4g}.")
    what = f"probability of {model.record.classes[1]!r}" if model.record.classes else "prediction"
    return f"Its mean {what} on {n_rows:,} rows was moved from {before[0]:.4g} to {after[0]:.4g}. {effect}"


def _points_note(old: Model, new: Model, sample: Sample) -> str:
    assert new.card
    before, after = (card.evaluate(card.output("points"), sample.rows) for card in (old, new))
    move, scale = float(np.mean(after - before)), new.card.scale
    note = f" Every score {'falls' if move < 0 else 'rises'} by {round(abs(move), 2):g} points."
    if scale.cutoff is not None:
        was, now = (np.average(points >= scale.cutoff, weights=sample.weights) for points in (before, after))
        note += (
            f" The cut-off of {scale.cutoff:g} now accepts {now:.1%}, against {was:.1%}; "
            f"{round(scale.cutoff + move, 2):g} would accept the same rows as before."
        )
    if scale.grades and (grading := new.output("grade").grading):
        moved = np.average(grading.positions(before) != grading.positions(after), weights=sample.weights)
        note += f" {moved:.1%} change grade."
    return note
