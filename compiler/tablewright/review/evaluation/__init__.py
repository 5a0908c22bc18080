"""Every figure on how a model does on rows: performance, drift, cut-offs, a baseline, groups and alerts."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

from tablewright.algebra.derivation import as_model, is_our_estimator
from tablewright.datafiles.cells import ReadOptions
from tablewright.review.evaluation.alerts import checked_thresholds
from tablewright.review.evaluation.cutoffs import Aim
from tablewright.review.evaluation.evaluating import Questions, answer
from tablewright.review.evaluation.periods import PERIODS
from tablewright.review.evaluation.price_changes import DEFAULT_CAPS, PriceChanges
from tablewright.review.evaluation.references import with_other_reference
from tablewright.review.evaluation.result import Evaluation
from tablewright.review.evaluation.scoring import Subject
from tablewright.review.evaluation.sources import Roles, source_of
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.model import Model

__all__ = ["Evaluation", "evaluate"]


def evaluate(
    model: Any,
    data: Any,
    target: Any = None,
    *,
    exposure: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    period: str | None = None,
    baseline: Any = None,
    caps: float | Sequence[float] = DEFAULT_CAPS,
    cutoff: float | None = None,
    approval_rate: float | None = None,
    bad_rate: float | None = None,
    gain: float | None = None,
    loss: float | None = None,
    bad_class: Any = None,
    reference: Any = None,
    reference_group: Any = None,
    thresholds: Mapping[str, float | None] | None = None,
    **options: Unpack[ReadOptions],
) -> Evaluation:
    """Measures a model on rows. The result has `.measures` and other Arrow tables, `.alerts` and `.save`.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        data: A frame, an array, the path of a data file, or a Spark frame. The last two are added up in batches.
        target: The outcome of each row, blank where it is not known yet. This, `exposure`, `sample_weight`, `by` and
            `baseline` are each the name of a column or, for rows in memory, a value for each row.
        exposure: With it, the target is a total such as a count of claims.
        sample_weight: Sampling weights, or the counts of grouped rows.
        by: Any column, for the figures of each of its labels, periods or bands.
        period: "month", "quarter" or "year", where `by` holds dates. By default, months.
        baseline: The champion: a model, or a column of its chances, points or premiums.
        caps: Limits on the change of a price from the baseline's, whose effect is shown.
        cutoff: A card's least points, or another model's highest chance of bad. By default, the card's own.
        approval_rate: Chooses the strictest cut-off that approves this share.
        bad_rate: Chooses the cut-off that approves most, with at most this share of bads among the accepts.
        gain: What a good accept earns. With `loss`, it chooses the cut-off of most profit.
        loss: What a bad accept costs.
        bad_class: By default the card's, or the class 1, or else the rarer class.
        reference: Rows or a data file to measure drift against. By default, the model's own reference.
        reference_group: The group of `by` that the others are compared with. By default, the largest.
        thresholds: Those of the alerts, by name, such as `{"psi": 0.25}`. None turns one off.
        options: How to read a file, as for `read_table`.
    """
    if unknown := set(options) - set(ReadOptions.__annotations__):
        raise TypeError(f"evaluate() got an unexpected keyword argument {min(unknown)!r}")
    subject = Subject.of(model := as_model(model), bad_class)
    champion = as_model(baseline) if _is_model(baseline) else None
    roles = Roles(target, sample_weight, exposure, by, None if champion else baseline)
    if period not in (None, *PERIODS):
        raise TablewrightError(f"There is no period {period!r}. {suggest(str(period), PERIODS)}")
    if exposure is not None:
        model.require_exposure()
    elif target is not None and model.record.trained_with == "offset":
        warnings.warn(
            "The model was trained with an exposure, and these rows have none, so each counts as a whole unit. "
            "exposure= (--exposure) gives it.",
            stacklevel=2,
        )
    if reference is not None:
        subject = replace(subject, model=with_other_reference(model, reference, roles, options))
    (aim := Aim(cutoff, approval_rate, bad_rate, gain, loss)).check(subject)
    changes = PriceChanges((float(caps),) if isinstance(caps, Real) else tuple(caps))  # type: ignore[arg-type]
    asked = Questions(
        subject, model.hash, champion, period, aim, changes, reference_group, checked_thresholds(thresholds)
    )
    return answer(asked, source_of(data, roles, model, champion, options), roles)


def _is_model(baseline: Any) -> bool:
    """A text names a column, unless it names a model file."""
    if isinstance(baseline, str):
        return baseline.lower().endswith(".json")
    return isinstance(baseline, Model | os.PathLike) or hasattr(type(baseline), "predict") or is_our_estimator(baseline)
