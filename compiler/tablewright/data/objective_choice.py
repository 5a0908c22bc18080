"""The objective that suits a target, for those who name none."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright.data.outliers import is_coded

_LONG_TAIL = 3.0  # skewness; an exponential distribution has 2
_MOST_CODES = 30  # up to this many consecutive whole numbers could be the codes of classes


class Choice(NamedTuple):
    objective: str
    reason: str  # completes "the target ..."


def choose_objective(y: NDArray[Any], has_exposure: bool = False) -> Choice:
    """`y` has no missing values."""
    y = y[~is_coded(y)] if y.dtype.kind in "iuf" else y
    distinct = np.unique(y)
    if y.dtype.kind not in "iuf":
        return Choice("logistic" if len(distinct) <= 2 else "softmax", f"has {len(distinct):,} classes")
    whole, low = bool((distinct == np.floor(distinct)).all()), distinct[0]
    if whole and len(distinct) <= 2 and not has_exposure:
        return Choice("logistic", "has two values")
    if low >= 0 and np.isfinite(distinct[-1]):
        numbers = y.astype(np.float64)
        skewness = float(np.mean((numbers - numbers.mean()) ** 3) / (numbers.std() ** 3 or 1.0))
        # Counts start at 0 or 1, take the next values too, and thin out upwards.
        if whole and low <= 1 and distinct[:3].max() <= 3 and (has_exposure or skewness > 0.5):
            return Choice("poisson", "looks like counts")
        if low == 0 and (has_exposure or np.mean(y == 0) >= 0.5):
            return Choice("tweedie", "holds amounts and zeros")
        if has_exposure and whole:
            return Choice("poisson", "holds whole numbers, with an exposure")
        if low > 0 and (has_exposure or skewness > _LONG_TAIL):
            return Choice("gamma", "holds positive amounts" + ("" if has_exposure else " with a long tail"))
    if whole and distinct[-1] - low + 1 == len(distinct) <= _MOST_CODES:
        return Choice("squared_error", "holds numbers (if they name classes, use softmax)")
    return Choice("squared_error", "holds numbers")
