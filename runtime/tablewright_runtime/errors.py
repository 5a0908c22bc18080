"""The error that users catch."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class TablewrightError(ValueError):
    """Something is wrong with the user's input. The message names the cause and the remedy."""


class TooLargeToExport(TablewrightError):
    """The model passes a limit of one target's engine, and may still fit the others."""


def require_known(kind: str, name: object, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise TablewrightError(f"There is no {kind} {name!r}. {suggest(str(name), known)}")


def checked_choice(option: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise TablewrightError(f"{option}={value!r} is not known. {suggest(str(value), known)}")
    return str(value)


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
