"""A user's scale of rating grades, as the least points of each."""

import math
from collections.abc import Mapping
from itertools import pairwise
from numbers import Real
from typing import Any

from msgspec.structs import replace

from tablewright_runtime.card import Scale
from tablewright_runtime.errors import TablewrightError

_MOST_GRADES = 100
_EXAMPLE = "{'A': 640, 'B': 580, 'C': None} in least points, or {'A': 0.01, 'B': 0.05, 'C': 1} in highest P(bad)"


def with_grades(scale: Scale, grades: Any) -> Scale:
    """Limits that all lie between 0 and 1 are probabilities of bad, and any others are points."""
    if grades is None:
        return scale
    if not isinstance(grades, Mapping) or not 2 <= len(grades) <= _MOST_GRADES:
        raise TablewrightError(f"grades is not a dict of 2 to {_MOST_GRADES} grades. Write it as {_EXAMPLE}.")
    for name, limit in grades.items():
        if not str(name).strip() or not isinstance(limit, Real | None) or not (limit or 0) < math.inf:
            raise TablewrightError(f"grades cannot have {name!r}: {limit!r}. Write it as {_EXAMPLE}.")
    are_chances = all(limit is None or 0 < limit <= 1 for limit in grades.values())

    def least_points(limit: float | None) -> float:
        if limit is None or (are_chances and limit == 1):
            return -math.inf
        return scale.offset - scale.factor * math.log(limit / (1 - limit)) if are_chances else float(limit)

    ordered = sorted(((str(name), least_points(limit)) for name, limit in grades.items()), key=lambda pair: -pair[1])
    for (better, high), (worse, low) in pairwise(ordered):
        if high == low:
            raise TablewrightError(f"The grades {better!r} and {worse!r} have the same limit. Give each its own.")
    if len(dict(ordered)) < len(ordered):
        raise TablewrightError("Two grades have the same name. Give each its own.")
    worst, least = ordered.pop()
    if least > -math.inf:
        raise TablewrightError(
            f"A row worse than {worst!r} would have no grade. Give the worst grade the limit None (--grade {worst}=)."
        )
    return replace(scale, grades=(*ordered, (worst, None)))
