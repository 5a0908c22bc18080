"""Checks on the arguments that scorecards, workbooks and differences share."""

from collections.abc import Sequence
from typing import Any

from tablewright_runtime.errors import TablewrightError, listed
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
