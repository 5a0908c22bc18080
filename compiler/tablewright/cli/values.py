"""Lists and mappings, as they are typed on a command line."""

import json
import re
from collections.abc import Callable
from typing import Any

from tablewright_runtime.errors import TablewrightError


def split_names(values: list[str] | None) -> list[str]:
    """For an option that may be repeated, or given a list such as a,b."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def groups(values: list[str] | None) -> Any:
    """One group for each use of the option, or all of them at once as [[...], [...]]."""
    if not values:
        return None
    return values[0] if len(values) == 1 and values[0].lstrip().startswith("[") else [split_names([v]) for v in values]


def assignments(
    option: str, values: list[str] | None, parse: Callable[[str], Any], example: str
) -> dict[str, Any] | None:
    """Each use of the option is NAME=VALUE, or a JSON object."""
    found: dict[str, Any] = {}
    for value in values or ():
        name, _, text = value.rpartition("=")
        try:
            pairs = json.loads(value) if value.lstrip().startswith("{") else {name.strip(): parse(text)}
        except ValueError:
            pairs = None
        if pairs is None or "" in pairs or re.match(r"[^{=]+=[-+\d.]+,", name):  # the last is a=1,b=-1
            raise TablewrightError(f"{option} cannot take {value!r}. Write it as {option} {example}, once for each.")
        if twice := found.keys() & pairs:
            raise TablewrightError(f"{option} names {min(twice)!r} twice. Give all its values at once.")
        found |= pairs
    return found or None


def special_codes(values: list[str] | None) -> dict[str, Any] | None:
    """Codes with no column are for every numeric one."""
    named = [value for value in values or () if "=" in value or value.lstrip().startswith("{")]
    common = ",".join(value for value in values or () if value not in named)
    return assignments("--special", [*named, *[f"*={common}"] * bool(common)], numbers, "months_on_book=-9,-8")


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
