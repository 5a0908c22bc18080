"""Checks on the arguments that scorecards, workbooks and differences share."""

from collections.abc import Sequence

from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.model import Model


def lifted_constraints(model: Model, lift: str | Sequence[str]) -> tuple[str, ...]:
    names, known = tuple(dict.fromkeys([lift] if isinstance(lift, str) else lift)), model.record.monotone
    for name in names:
        if name not in known:
            remedy = f"The constraints are on {listed(known)}." if known else "The model has none: leave it out."
            raise TablewrightError(f"There is no monotone constraint on {name!r} to lift. {remedy}")
    return names
