"""Labels as people type them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.datafiles.cells import Cells, note
from tablewright.datafiles.spellings import Spellings
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import TextFeature

MISSING_LABELS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ](\d\d|\d{4}))([ T]\d\d?:\d\d.*)?$"
_SPACES = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]")  # with those that have no width
_EXAMPLES_KEPT = 3


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, spaces, quotes around them, a final full stop or Unicode form."""
    key = _SPACES.sub("", unicodedata.normalize("NFKC", label).casefold())
    return (key[1:-1] if key[:1] == key[-1:] == '"' else key).rstrip(".\0") or label


def is_missing(label: str, missing: Sequence[str] | None) -> bool:
    spellings = MISSING_LABELS if missing is None else map(str.lower, missing)
    return label.strip().lower() in ("", *spellings)


def read_labels(cells: Cells, missing: Sequence[str] | None, *, declared: bool) -> tuple[pa.Array, Spellings]:
    """Labels for which there is no model yet. Spellings of one label are refused, unless `declared` as text."""
    text = _as_text(cells)
    labels = text.unique().drop_null().to_pylist()
    if cells.typed:
        meant = {label: None if missing and is_missing(label, missing) else label or None for label in labels}
    else:
        first: dict[str, str] = {}  # an accent may be part of its letter or follow it, and looks the same either way
        meant = {
            label: None
            if is_missing(label, missing)
            else first.setdefault(unicodedata.normalize("NFC", label.strip()), label.strip())
            for label in labels
        }
    kept = {label for label in meant.values() if label}
    if missing is None and meant.get("NA", "") is None and kept and all(map(re.compile("[A-Z]{2,5}").fullmatch, kept)):
        raise cells.refusal(
            pc.equal(text, "NA"),
            f"which could be missing or a code like {min(kept)!r}. Pass --missing NA, or --missing '' to keep it.",
        )
    if words := [label for label in labels if label.strip() and meant[label] is None]:
        note(f"In {cells.name!r}, {listed(words, _EXAMPLES_KEPT)} was read as missing. --missing changes that.")
    result = _translated(text, meant.get)
    if not declared and 2 * len(kept) <= len(text):  # names and other ids are no categories
        _check_spellings(cells, result)
    return result, Spellings(
        labels=tuple((text, meant[text]) for text in sorted(meant) if text not in ("", meant[text]))
    )


class LabelMatcher:
    """Reads a column as the labels that a model knows, batch after batch."""

    def __init__(self, feature: TextFeature, missing: Sequence[str] | None) -> None:
        self._feature, self._missing = feature, missing
        self._by_key: dict[str, list[str]] = {}
        self._aliases = dict(feature.aliases)
        for label in feature.labels:
            self._by_key.setdefault(label_key(label), []).append(label)
        self._date_forms = {_form(label) for label in feature.labels if re.match(DATE, label)}
        self._respelled: set[str] = set()

    def read(self, cells: Cells) -> pa.Array:
        text = _as_text(cells)

        def meant(label: str) -> str | None:
            try:
                return self._match(label, (self._missing or ()) if cells.typed else self._missing)
            except TablewrightError as complaint:
                raise cells.refusal(pc.equal(text, label), str(complaint)) from None

        return _translated(text, meant)

    def _match(self, label: str, missing: Sequence[str] | None) -> str | None:
        if label in self._feature.codes:
            return self._aliases.get(label, label)
        trimmed = label.strip()
        candidates = self._by_key.get(label_key(label))
        candidates = [trimmed] if trimmed in (candidates or ()) else candidates
        if not candidates and is_missing(label, missing):
            self._note(label, "missing")
            return None
        with suppress(ValueError):  # a spreadsheet turns 007 into 7, and a loader 7 into 7.0 and yes into true
            value = float({"true": "1", "false": "0"}.get(trimmed.lower(), label))
            candidates = candidates or self._feature.labels_by_value.get(value)
        if not candidates:
            if self._date_forms and re.match(DATE, trimmed) and _form(trimmed) not in self._date_forms:
                raise TablewrightError(
                    f"a date written unlike the model's {self._feature.labels[0]!r}. Write it alike."
                )
            return label
        if len(candidates) > 1:
            raise TablewrightError(f"which could be any of the labels {listed(candidates)}. Write it as one of them.")
        self._note(label, repr(candidates[0]))
        return self._aliases.get(candidates[0], candidates[0])

    def _note(self, label: str, meaning: str) -> None:
        if label not in self._respelled and len(self._respelled) < _EXAMPLES_KEPT:
            self._respelled.add(label)
            note(f"In {self._feature.name!r}, {label!r} was read as {meaning}. Exports do not know that spelling.")


def _as_text(cells: Cells) -> pa.Array:
    try:
        return cells.values if cells.is_text else cells.values.cast(pa.string())
    except pa.ArrowException:
        raise TablewrightError(
            f"{cells.name!r} of {cells.origin} holds {cells.values.type}, not labels. Convert it."
        ) from None


def _translated(text: pa.Array, meaning: Callable[[str], str | None]) -> pa.Array:
    encoded = text.dictionary_encode()
    typed = encoded.dictionary.to_pylist()
    meant = list(map(meaning, typed))
    return text if meant == typed else pa.array(meant, text.type).take(encoded.indices)


def _check_spellings(cells: Cells, labels: pa.Array) -> None:
    counts = Counter({entry["values"]: entry["counts"] for entry in labels.drop_null().value_counts().to_pylist()})
    commonest: dict[str, str] = {}
    for label, _ in counts.most_common():
        if (usual := commonest.setdefault(label_key(label), label)) != label:
            raise cells.refusal(
                pc.equal(labels, label),
                f"but other rows hold {usual!r}. Write them alike, or pass --text {cells.name!r} to keep them apart.",
            )


def _form(date: str) -> str:
    return re.sub(r"\d", "0", date)
