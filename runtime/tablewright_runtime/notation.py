"""How a column's numbers were written as text in training, so that scoring can read the same text alike."""

import re
from collections.abc import Iterable
from typing import Literal

import msgspec
import numpy as np


class Notation(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    unit: str = ""  # dropped, so that 12.5% is 12.5
    decimal: Literal[".", ","] = "."
    separators: str = ""  # each of these characters may stand between digits
    words: tuple[tuple[str, float | None], ...] = ()  # such as TRUE and NA, with None for missing

    def number(self, text: str) -> float:
        """NaN for missing. Raises ValueError for text that is no number in this notation."""
        text = text.strip()
        for word, meaning in (*self.words, ("", None)):
            if text == word:
                return np.nan if meaning is None else meaning
        text = text.replace(self.unit, "").strip().replace("\u2212", "-")
        if self.unit and text[:1] + text[-1:] == "()":
            text = f"-{text[1:-1].strip()}"
        for separator in self.separators:
            # A point or comma that does not set off thousands is left, so that 0.48 never becomes 48.
            if separator not in ".," or re.fullmatch(
                rf"-? ?[1-9]\d{{0,2}}([{separator}]\d\d\d?)*(?<=\d{{3}})(\D\d*)?", text
            ):
                text = text.replace(separator, "")
        return float(text.replace(self.decimal, "."))


def single_precision_twins(codes: Iterable[float]) -> dict[float, list[float]]:
    """The codes that a float32 column cannot hold, by the number that it holds in their place."""
    twins: dict[float, list[float]] = {}
    for code in codes:
        with np.errstate(over="ignore"):
            twin = float(np.float32(code))
        if twin != code and 0 < abs(twin) < np.inf:
            twins.setdefault(twin, []).append(code)
    return twins
