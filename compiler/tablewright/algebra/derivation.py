"""The one way to take a model, and the one way to record that a model comes from others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model
from tablewright_runtime.modelfile import load
from tablewright_runtime.record import ClassLabel, TrainingRows


def as_model(given: Any) -> Model:
    """What every entry point takes: a model, a fitted estimator of ours, or the path of a model file."""
    if isinstance(given, str | PathLike):
        return load(given)
    if isinstance(model := getattr(given, "model_", given), Model):
        return model
    if is_our_estimator(given):
        raise TablewrightError(f"This {type(given).__name__} is not fitted. Call fit first.")
    raise TablewrightError(
        f"This takes a compiled model, not {type(given).__name__}. Pass a Model, a fitted estimator of ours or the "
        "path of a model file. tw.compile makes a Model of another library's."
    )


def is_our_estimator(given: Any) -> bool:
    return hasattr(given, "fit") and any(kind.__module__.startswith("tablewright.") for kind in type(given).__mro__)


def derive(
    model: Model,
    parents: Model | Sequence[Model],
    step: str,
    settings: Mapping[str, ClassLabel | None] | None = None,
    *,
    fitted_on: Floats | None = None,
    **fields: Any,
) -> Model:
    """`model`, marked as made from `parents`. It keeps every field of its record that is not about a parent's making.

    Args:
        model: The new model, whose record is still a copy of a parent's: `replace(parent, sums=...)`.
        parents: Several are taken to be added up, so a limit is kept only if it holds for their sum.
        step: The name of the public function, such as "refit".
        settings: Its arguments and findings, for a reviewer. The parents' follow, as "parent.name".
        fitted_on: The rows that the step learned from, encoded for `model`.
        fields: Fields of the record that the step changes, such as `note`, `monotone` or `approximation`.
    """
    parents = [parents] if isinstance(parents, Model) else parents
    records, names = [parent.record for parent in parents], set(model.feature_names)
    prefixes = ["parent"] if len(parents) == 1 else [f"parent{number + 1}" for number in range(len(parents))]
    earlier = {f"{p}.{name}": v for p, r in zip(prefixes, records, strict=True) for name, v in r.settings.items()}
    training = [rows for record in records for rows in record.training_rows]
    training += [] if fitted_on is None else [TrainingRows.of(fitted_on)]
    record = model.record.replace(
        lowering=None,
        step=step,
        note=None,
        parents=tuple(parent.hash for parent in parents),
        approximation=any(record.approximation for record in records),
        settings={**(settings or {}), **earlier},
        training_rows=tuple(dict.fromkeys(training)),
        reference_rows=model.reference and model.record.reference_rows,
        **(_limits_of_sum(parents) if len(parents) > 1 else {}),
    ).replace(**fields)
    allowed = record.allowed_interactions
    record = record.replace(
        monotone={name: way for name, way in record.monotone.items() if name in names},
        trends={name: trend for name, trend in record.trends.items() if name in names},
        allowed_interactions=allowed and tuple(filter(None, (tuple(n for n in s if n in names) for s in allowed))),
    )
    return replace(model, record=record)


def _limits_of_sum(parents: Sequence[Model]) -> dict[str, Any]:
    records = [parent.record for parent in parents]

    def shared(field: str) -> dict[str, Any]:
        """What every parent with the feature says of it. Two peaks may add up to neither a peak nor a valley."""
        kept = {}
        for name, value in (item for record in records for item in getattr(record, field).items()):
            stated = [getattr(p.record, field).get(name) for p in parents if name in p.feature_names]
            if set(stated) == {value} and (len(stated) == 1 or value not in ("peak", "valley")):
                kept[name] = value
        return kept

    def joined(field: str, join: Any) -> Any:
        values = [getattr(record, field) for record in records]
        return None if None in values else join(values)

    return {
        "overrides": tuple(cell for record in records for cell in record.overrides),
        "monotone": shared("monotone"),
        "trends": shared("trends"),
        "allowed_interactions": joined("allowed_interactions", lambda sets: tuple(dict.fromkeys(sum(sets, ())))),
        "max_interaction_order": joined("max_interaction_order", max),
        "max_table_cells": joined("max_table_cells", max),
        "max_cells": None,
    }
