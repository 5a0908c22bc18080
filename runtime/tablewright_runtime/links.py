"""From the raw score to the response scale."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from tablewright_runtime.arrays import Floats

Link: TypeAlias = Literal["identity", "logit", "log", "softmax", "softplus", "signed_square", "step"]

# Some databases raise an error when exp overflows or underflows, so every target clamps its argument alike.
EXP_LIMIT = 700.0


def _exp(raw: Floats) -> Floats:
    if isinstance(raw, float) and -EXP_LIMIT < raw < EXP_LIMIT:  # on one number, NumPy's clamp costs more than scoring
        return np.exp(raw)
    return np.exp(np.maximum(np.minimum(raw, EXP_LIMIT), -EXP_LIMIT))


def _softmax(raw: Floats) -> Floats:
    odds = _exp(raw - raw.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


# Each takes raw scores [N, K], or with one output a single NumPy number.
INVERSE_LINKS: dict[Link, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "logit": lambda raw: 1.0 / (1.0 + _exp(-raw)),
    "log": _exp,
    "softmax": _softmax,
    "softplus": lambda raw: np.maximum(raw, 0.0) + np.log1p(_exp(-np.abs(raw))),
    "signed_square": lambda raw: raw * np.abs(raw),
    "step": lambda raw: (raw > 0.0).astype(np.float64),
}
