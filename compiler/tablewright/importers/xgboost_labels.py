"""The labels behind XGBoost's category codes. Files hold them since 3.1, at first garbled unless ASCII."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from tablewright.importers.source import Hints, Label
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.validation import require

_WHOLE_SINCE = [3, 4]


def category_labels(
    model: dict[str, Any], names: Sequence[str], nominal: Sequence[int], named: bool, version: list[int], hints: Hints
) -> dict[int, list[Label]]:
    """By input. One that is left out takes the codes themselves."""
    stored = model.get("cats", {}).get("enc") or [{"values": ()}] * len(names)
    found = {}
    for position in nominal:
        name, entry = names[position], stored[position]
        if len(entry.get("offsets", ())) > 1:
            found[position] = _text_labels(entry, name, position, version >= _WHOLE_SINCE, hints)
        elif len(entry["values"]):
            found[position] = [int(label) for label in entry["values"]]
        elif (labels := hints.ordered_labels(name, position)) is not None:
            found[position] = labels
        elif not _takes_codes(hints.observed(name, position), named, hints):
            raise _ask_for_labels(f"This XGBoost model does not hold the labels of {name!r}", name)
    return found


def _takes_codes(observed: list[Label] | None, named: bool, hints: Hints) -> bool:
    """A model with names was probably trained on a frame, whose numbers may be labels rather than codes."""
    if observed is None:
        return not named
    if any(isinstance(value, str) for value in observed):
        return False
    from_array = not named or (hints.columns is not None and hints.columns.names is None)
    return from_array or observed == list(range(len(observed)))


def _text_labels(entry: dict[str, Any], name: str, position: int, whole: bool, hints: Hints) -> list[Label]:
    content = np.asarray(entry["values"], np.int64).astype(np.uint8).tobytes()
    offsets = [int(offset) for offset in entry["offsets"]]
    require(offsets == sorted(offsets) and offsets[0] == 0 and offsets[-1] == len(content), "its labels are cut short")
    pieces = [content[start:end] for start, end in pairwise(offsets)]
    if content.isascii():
        return [piece.decode() for piece in pieces]
    # From pandas the offsets count characters, not bytes, so the text is cut in the wrong places and loses its end.
    # What is left is enough to recognise the right list, but not to rebuild it.
    observed = hints.observed(name, position) or []
    for candidate in (hints.ordered_labels(name, position) or [], observed):
        texts = list(map(str, candidate))
        if list(map(len, texts)) == list(map(len, pieces)) and "".join(texts).encode().startswith(content):
            return [*texts]
    if whole:  # asked only now, since a later release saves an earlier one's labels as it finds them
        with suppress(UnicodeDecodeError):
            return [piece.decode() for piece in pieces]
    known = {str(label).encode() for label in (*observed, *hints.labels.get(name, ()))}
    if all(piece in known for piece in pieces):  # from Arrow or polars they are whole
        return [piece.decode() for piece in pieces]
    raise _ask_for_labels(f"XGBoost garbles labels that are not ASCII, and has done so for {name!r}", name)


def _ask_for_labels(cause: str, name: str) -> TablewrightError:
    return TablewrightError(
        f"{cause}. Pass data= with the category dtype of training, or labels={{{name!r}: [...]}} in the order of "
        "their codes."
    )
