"""Brings the document of an older model file up to the current version of the format, a version at a time."""

from collections.abc import Callable
from typing import Any, TypeAlias

from tablewright_runtime.file_schema import VERSION

Document: TypeAlias = dict[str, Any]


def migrated(document: Document) -> Document:
    """The same model in the current format. The result is yet to be checked, and `document` is left as it is."""
    while document["version"] < VERSION:
        document = _STEPS[document["version"]](document)
    return document


def _from_version_1(document: Document) -> Document:
    """Version 1 did not record what training saw, so its tables stand as they are, with no rule for unknown inputs."""
    record = document.get("record")
    if isinstance(record, dict) and isinstance(settings := record.get("settings", {}), dict):
        steps = {name.rpartition("parent.")[2] for name in settings}
        # Nothing tells which cells were set by hand, so an edited model is left alone, as an imported one is.
        record = record | {"unknown": None, "trained": "engine" in steps and "edited_in_workbook" not in steps}
    return document | {"version": 2, "record": record}


_STEPS: dict[int, Callable[[Document], Document]] = {1: _from_version_1}
