"""Checks the numbers that users pass."""

import math
from numbers import Integral, Real
from typing import Any

from tablewright_runtime.errors import TablewrightError


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= (most or math.inf):
        span = f"from {least} to {most:,}" if most else f"of {least} or more"
        raise TablewrightError(f"{name}={value!r} is not valid. Use a whole number {span}.")
    return int(value)


def finite_number(name: str, value: Any, least: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < math.inf:
        raise TablewrightError(f"{name}={value!r} is not valid. Use a finite number of {least} or more.")
    return float(value)
