"""The error that users catch."""

from collections.abc import Iterable
from difflib import get_close_matches


class TablewrightError(ValueError):
    """Something is wrong with the user's input. The message names the cause and the remedy."""


class TooLargeToExport(TablewrightError):
    """The model passes a limit of one target's engine, and may still fit the others."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the nearest known one, or lists a few."""
    by_folded = {choice.strip().casefold(): choice for choice in known}
    if near := get_close_matches(name.strip().casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    return f"Choose from {listed(by_folded.values())}."


def listed(items: Iterable[object], most: int = 8) -> str:
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
