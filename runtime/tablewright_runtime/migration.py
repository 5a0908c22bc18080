"""Brings the document of an older model file up to the current version of the format, a version at a time."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import msgspec

from tablewright_runtime.file_schema import VERSION
from tablewright_runtime.record import order_limit

Document: TypeAlias = dict[str, Any]


def migrated(document: Document) -> Document:
    """The same model in the current format. The result is yet to be checked, and `document` is left as it is."""
    while document["version"] < VERSION:
        document = _STEPS[document["version"]](document)
    return document


def _from_version_1(document: Document) -> Document:
    """Version 1 did not record what training saw, so its tables stand as they are, with no rule for unknown inputs."""
    try:
        return document | {"version": 2, "record": _typed_record(document["record"], document["features"])}
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise msgspec.DecodeError(f"its record is malformed ({error})") from None


def _typed_record(old: Document, features: list[Document]) -> Document:
    """Version 1 kept among its settings much that is now a field. A simplified model's began with "parent."."""
    settings, parent = old.get("settings", {}), old.get("parent")
    lineage = {name.rpartition("parent.")[2].removeprefix("engine_params."): value for name, value in settings.items()}
    is_balanced = str(lineage.get("is_unbalance")).lower() == "true"
    order = settings.get("max_interaction_order")
    step, note = "DirectRS" if "directrs_step" in settings else None, None
    if parent and settings.get("edited_from") == parent:
        step, note = "import_workbook", f"It has edits to {settings['edited_in_workbook']}."
    elif parent:
        step, note = "simplify" if "simplify_max_order" in settings else "DirectRS", settings.get("approximation_cost")
    return {name: value for name, value in old.items() if name != "parent"} | {
        # Nothing tells which cells were set by hand, so an edited model is left alone, as an imported one is.
        "trained": "engine" in lineage and "edited_in_workbook" not in lineage,
        "random_cuts": "ExtraTrees" in old["source"],
        "tweedie_power": settings.get("tweedie_power"),
        "class_weight": "balanced" if is_balanced else float(lineage.get("scale_pos_weight") or 1),
        "trained_with": settings.get("trained_with"),
        "max_interaction_order": order and order_limit(order, settings.get("max_depth") or 0),
        "max_table_cells": (old.get("lowering") or settings).get("max_table_cells"),
        "reference_rows": _reference_rows(settings, features),
        "step": step,
        "note": note,
        "parents": [parent] if parent else [],
    }


def _reference_rows(settings: Document, features: list[Document]) -> Document | None:
    """Version 1 noted the worth of weighted rows. Of others, the smallest share is known to hold one row at least."""
    shares = [share for feature in features for share in feature.get("reference") or () if share > 0]
    worth = settings.get("reference_worth_rows")
    if worth is None and shares and "trained_with" not in settings:
        worth = int(min(1 / min(shares), settings.get("training_rows", math.inf)))
    return {"count": None, "worth": worth} if worth and shares else None


_STEPS: dict[int, Callable[[Document], Document]] = {1: _from_version_1}
