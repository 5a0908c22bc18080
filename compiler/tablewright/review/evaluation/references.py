"""Other rows in the place of a model's own reference."""

import os
from dataclasses import replace
from typing import Any, Unpack

import msgspec

from tablewright.data.intake import parts_of, whole_sample
from tablewright.data.samples import Sample
from tablewright.datafiles import ReadOptions, read_labelled
from tablewright.review.evaluation.sources import Roles
from tablewright_runtime.model import Model


def rows_in_memory(model: Model, X: Any, y: Any, weights: Any, exposure: Any, **options: Unpack[ReadOptions]) -> Sample:
    """From rows, or from a file and the names of its columns."""
    if isinstance(X, str | os.PathLike):
        X, y, weights, exposure = read_labelled(
            X, y, model=model, weight=weights, exposure=exposure, **options
        ).as_tuple()
    return whole_sample(model, X, y, weights, exposure)


def with_other_reference(model: Model, reference: Any, roles: Roles, options: ReadOptions) -> Model:
    """Rows that come alone take their weights and exposure from the columns that the data's are in."""
    if not isinstance(reference, Sample):
        X, _, weights, exposure = parts_of(reference, "reference")
        if not isinstance(reference, tuple):
            weights, exposure = (
                name if isinstance(name, str) else None for name in (roles.sample_weight, roles.exposure)
            )
        reference = rows_in_memory(model, X, None, weights, exposure, **options)
    moved = model.with_encoded_reference(reference.rows, reference.amounts)
    if model.record.profile and moved.record.profile:
        profile = msgspec.structs.replace(moved.record.profile, dispersion=model.record.profile.dispersion)
        moved = replace(moved, record=moved.record.replace(profile=profile))
    # Slopes are centred afresh, which a card's shortfalls would not follow.
    return moved.with_card(replace(model.card, reasons=None) if model.card and model.sums.slopes else model.card)
