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
    return document | {"version": 2, "record": record | {"unknown": None} if isinstance(record, dict) else record}


_STEPS: dict[int, Callable[[Document], Document]] = {1: _from_version_1}
