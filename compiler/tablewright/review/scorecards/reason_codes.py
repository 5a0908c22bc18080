"""The user's codes and wording, as the reason that each bin of each feature gives."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tablewright_runtime.arrays import Ints
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.features import MISSING_BIN, Feature, TextFeature
from tablewright_runtime.model import Model

ReasonCodes: TypeAlias = Mapping[Any, Any] | str | PathLike[str]
_FILE_COLUMNS = ("feature", "value", "code", "wording")


class Coding(NamedTuple):
    texts: tuple[str, ...]  # in declared order
    of_bin: list[Ints]  # for each feature, the position of each bin's text


class _Entry(NamedTuple):
    column: int
    bin: int | None  # None for all that have no entry of their own
    code: str
    wording: str


def coding_of(model: Model, reason_codes: ReasonCodes | None) -> Coding:
    """A feature that has no code gives its name."""
    if isinstance(reason_codes, str | PathLike):
        pairs = list(_read(reason_codes))
    elif isinstance(reason_codes, Mapping | None):
        pairs = list((reason_codes or {}).items())
    else:
        raise TablewrightError("reason_codes must be a dict by feature, or the path of a file. See its help.")
    entries: dict[tuple[int, int | None], _Entry] = {}
    for key, reason in pairs:
        entry = _entry(model, key, reason)
        if entries.setdefault(entry[:2], entry) != entry:
            raise TablewrightError(f"The reason codes give {key!r} two reasons. Keep one.")
    for column, name in enumerate(model.feature_names):
        entries.setdefault((column, None), _Entry(column, None, name or f"feature {column}", ""))

    by_code = defaultdict(list)
    for entry in entries.values():
        by_code[entry.code].append(entry)
    texts = {entry: _text(entry, by_code[entry.code]) for entry in entries.values()}
    position = {text: place for place, text in enumerate(dict.fromkeys(texts.values()))}
    of_bin = [np.zeros(feature.n_bins, np.int32) for feature in model.features]
    for entry in sorted(texts, key=lambda entry: entry.bin is not None):
        of_bin[entry.column][slice(None) if entry.bin is None else entry.bin] = position[texts[entry]]
    return Coding(tuple(position), of_bin)


def _text(entry: _Entry, sharing: list[_Entry]) -> str:
    wordings = list(dict.fromkeys(other.wording for other in sharing if other.wording))
    if len(wordings) > 1 and len({other.column for other in sharing}) > 1:
        raise TablewrightError(
            f"Features that share the code {entry.code!r} are added up, but it is worded as {listed(wordings)}. "
            "Give it one wording, or use two codes."
        )
    return f"{entry.code}: {entry.wording or wordings[0]}" if wordings else entry.code


def _entry(model: Model, key: Any, reason: Any) -> _Entry:
    one_bin = isinstance(key, tuple) and len(key) == 2
    column = model.position(str(key[0] if one_bin else key))
    parts = list(reason) if isinstance(reason, tuple | list) else [reason, ""]
    texts = [str(part).strip() for part in parts if isinstance(part, str | int | np.integer)]
    if len(parts) != 2 or len(texts) != 2 or not any(texts):
        raise TablewrightError(f"The reason for {key!r} cannot be {reason!r}. Give a text, or a (code, wording) pair.")
    code, wording = texts if texts[0] else texts[::-1]
    return _Entry(column, _bin(model.features[column], key[1]) if one_bin else None, code, wording)


def _bin(feature: Feature, value: Any) -> int:
    own = feature.labels if isinstance(feature, TextFeature) else feature.specials
    if value in own:
        return 1 + own.index(value)
    if value is None or str(value).strip().casefold() in ("missing", "nan"):
        return MISSING_BIN
    for place, known in enumerate(own):
        if not isinstance(known, str) and str(value).strip() in (f"{known:.15g}", str(known)):
            return 1 + place
    raise TablewrightError(
        f"{feature.name!r} has no bin of its own for {value!r}, so that can have no reason of its own. "
        f"Choose from {listed([*own, 'missing'])}, or fit the model with it as a special code."
    )


def _read(path: str | PathLike[str]) -> Iterator[tuple[Any, tuple[str, str]]]:
    from tablewright.datafiles.reader import DataFile

    file = DataFile(path, (), ["feature"])
    titles = {name.casefold(): name for name in file.names}
    unknown = [name for folded, name in titles.items() if folded not in _FILE_COLUMNS]
    if unknown and not titles.keys() >= set(_FILE_COLUMNS):  # it may be one of them, misnamed
        raise TablewrightError(f"{path} has a column {unknown[0]!r}. {suggest(unknown[0], _FILE_COLUMNS)}")
    found = {cells.name.casefold(): cells.values.to_pylist() for cells in file.cells(file.read(), file.names)}
    for row in range(len(found["feature"])):
        own = (found[name][row] if name in found else None for name in _FILE_COLUMNS)
        feature, value, code, wording = ("" if cell is None else str(cell).strip() for cell in own)
        if code or wording:
            yield (feature, value) if value else feature, (code, wording)
