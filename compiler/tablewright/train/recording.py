"""The record of a trained model, in memory or on Spark."""

from typing import Any

from tablewright import __version__
from tablewright.data.constraints import Constraints
from tablewright.data.objectives import Objective
from tablewright.train.settings import Settings
from tablewright_runtime.record import Record, ReferenceRows, order_limit


def training_record(
    objective: Objective,
    classes: tuple[Any, ...],
    constraints: Constraints,
    settings: Settings,
    has_exposure: bool,
    reference_rows: ReferenceRows,
) -> Record:
    """The fingerprint of the rows is left to the caller, since it depends on the finished model's features."""
    is_balanced = str(settings.engine_params.get("is_unbalance")).lower() == "true"
    record = Record(
        source=f"tablewright {__version__}",
        trained=True,
        objective=objective.name,
        classes=classes,
        tweedie_power=float(objective.tweedie_power) if objective.name == "tweedie" else None,
        class_weight="balanced" if is_balanced else float(settings.engine_params.get("scale_pos_weight") or 1),
        takes_exposure=objective.link == "log",
        trained_with="offset" if has_exposure else None,
        max_interaction_order=order_limit(settings.max_interaction_order, settings.has_depth * settings.max_depth),
        max_table_cells=settings.max_table_cells,
        reference_rows=reference_rows,
        **constraints.for_record(),
    )
    return record.replace(
        settings=settings.for_record() | record.loss_settings() | {"training_rows": reference_rows.count}
    )
