"""A table as lines of plain text."""

from collections.abc import Mapping, Sequence
from typing import Any


def aligned(columns: Mapping[str, Sequence[Any]], formats: Mapping[str, str], usual: str = ".4g") -> list[str]:
    """Numbers stand to the right, in their column's format or else the usual one. A column of None is left out."""
    padded = []
    for name, values in columns.items():
        if known := [value for value in values or [name] if value is not None]:
            spec = formats.get(name, usual if isinstance(known[0], float) else "")
            texts = [name, *("" if value is None else " ".join(format(value, spec).splitlines()) for value in values)]
            pad, width = str.rjust if isinstance(known[0], int | float) else str.ljust, max(map(len, texts))
            padded.append([pad(text, width) for text in texts])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def shortened(label: str, longest: int = 44) -> str:
    line = " ".join(label.split())
    return line if len(line) <= longest else line[: longest - 1] + "…"
