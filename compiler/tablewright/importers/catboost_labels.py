"""The labels of CatBoost's category features. A model holds only their hashes, so they come from the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tablewright.importers import native
from tablewright.importers.source import Hints, Label
from tablewright_runtime.errors import TablewrightError

_MULTIPLIER = np.uint64(0x4906BA494954CB65)
_EMPTY_SLOT = 2**64 - 1


@dataclass(frozen=True, eq=False)
class Categories:
    name: str
    position: int  # among all inputs
    labels: list[Label]
    texts: list[str]  # as the library hashes them
    hashes: NDArray[np.int64]  # signed 32-bit

    def require_all(self, n_absent: int) -> None:
        """A label that the model knows and we do not would be scored as unseen."""
        if n_absent:
            raise TablewrightError(
                f"CatBoost keeps only hashes of the labels of {self.name!r}, and {n_absent} of its entries match "
                f"none that were given. Pass the training rows as data=, or labels={{{self.name!r}: [...]}}."
            )


def mixed(key: ArrayLike, part: ArrayLike) -> NDArray[np.uint64]:
    """The key of a table of counts, extended by one more hash or bit."""
    return _MULTIPLIER * (np.asarray(key, np.uint64) + _MULTIPLIER * np.asarray(part, np.int64).view(np.uint64))


def counts_by_key(table: dict[str, Any]) -> tuple[NDArray[np.uint64], NDArray[np.float64]]:
    """Sorted keys, and the row of counts of each."""
    entries = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
    keys, first = np.unique(np.array([int(key) for key in entries[:, 0]], np.uint64), return_index=True)
    real = keys != _EMPTY_SLOT
    return keys[real], entries[first[real], 1:].astype(np.float64)


def signed(hashes: ArrayLike) -> NDArray[np.int64]:
    return np.asarray(hashes, np.int64).astype(np.int32).astype(np.int64)


def category_columns(document: dict[str, Any], names: Sequence[str], hints: Hints) -> dict[int, Categories]:
    """By the index among category features."""
    info = document["features_info"]
    saved = {str(entry["value"]): int(entry["hash"]) for entry in info.get("cat_features_hash", ())}
    given: dict[int, list[Label]] = {}
    for feature in info.get("categorical_features", ()):
        name = names[position := feature["flat_feature_index"]]
        labels = [*hints.labels.get(name, ()), *(hints.observed(name, position) or ())]
        given[feature["feature_index"]] = list({str(label): label for label in labels}.values())
    unhashed = {_text(label) for stated in given.values() for label in stated} - saved.keys()
    # The empty label reaches us as a missing value, so it is looked for unasked.
    hashes = _hashes(unhashed and unhashed | {""}) | saved
    candidates = {text: hashes[text] for text in (*saved, "") if text in hashes}

    found = {}
    for feature in info.get("categorical_features", ()):
        index, position = feature["feature_index"], feature["flat_feature_index"]
        by_text: dict[str, Label] = {text: text for text in _known_among(candidates, feature, document)}
        if given[index] and not isinstance(given[index][0], str):
            by_text = {text: int(text) if text.removeprefix("-").isdecimal() else text for text in by_text}
        by_text |= {_text(label): label for label in given[index]}
        texts = sorted(by_text)
        label_hashes = signed([hashes[text] for text in texts])
        found[index] = Categories(names[position], position, [by_text[text] for text in texts], texts, label_hashes)
    return found


def _text(label: Label) -> str:
    return str(int(label) if isinstance(label, bool) else label)


def _hashes(texts: set[str]) -> dict[str, int]:
    if texts and find_spec("catboost") is None:
        raise TablewrightError(
            "Matching labels to a CatBoost model needs the library: install tablewright[catboost], or save the "
            "model as JSON with pool= and leave out data=."
        )
    return native.catboost_hashes(sorted(texts)) if texts else {}


def _known_among(saved: dict[str, int], feature: dict[str, Any], document: dict[str, Any]) -> list[str]:
    """A file that was saved with a pool lists the labels of all features together."""
    if not saved:
        return []
    hashes = signed(list(saved.values()))
    known = np.isin(hashes, signed(feature.get("values", [])))
    alone = [{"cat_feature_index": feature["feature_index"], "combination_element": "cat_feature_value"}]
    for identifier in {
        counter["identifier"] for counter in document["features_info"].get("ctrs", ()) if counter["elements"] == alone
    }:
        known |= np.isin(mixed(0, hashes), counts_by_key(document["ctr_data"][identifier])[0], kind="sort")
    return [text for text, is_known in zip(saved, known, strict=True) if is_known]
