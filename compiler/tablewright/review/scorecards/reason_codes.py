"""The user's codes and wording, as the reason that each bin of each feature gives."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tablewright.algebra.rebinning import rebin
from tablewright.data.samples import Sample
from tablewright.rating.band_text import Boundary, interval_in
from tablewright.rating.spelling import spelling_of
from tablewright_runtime.arrays import Ints
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature, TextFeature
from tablewright_runtime.model import Model

ReasonCodes: TypeAlias = Mapping[Any, Any] | str | PathLike[str]
Stated: TypeAlias = list[tuple[Any, Any]]  # keys and their reasons
_FILE_COLUMNS = ("feature", "value", "code", "wording")


class Coding(NamedTuple):
    texts: tuple[str, ...]  # in declared order
    of_bin: list[Ints]  # for each feature, the position of each bin's text


class _Entry(NamedTuple):
    column: int
    bins: range | None  # None for all that have no entry of their own
    code: str
    wording: str


def stated_codes(model: Model, reason_codes: ReasonCodes | None) -> Stated:
    """A filed model has dropped the features that it does not use, so a list for all candidates may name others."""
    if isinstance(reason_codes, str | PathLike):
        pairs = list(_read(reason_codes))
    elif isinstance(reason_codes, Mapping | None):
        pairs = list((reason_codes or {}).items())
    else:
        raise TablewrightError("reason_codes must be a dict by feature, or the path of a file. See its help.")
    absent = {_name(key) for key, _ in pairs}.difference(model.feature_names) if model.record.filed else set()
    if absent:
        warnings.warn(f"Passed over the reason codes of {listed(sorted(absent))}, which the card lacks.", stacklevel=3)
    return [(key, reason) for key, reason in pairs if _name(key) not in absent]


def with_range_ends(model: Model, stated: Stated, applicants: Sample | None) -> Model:
    """The same function, with a cut at each end of a range that has a code."""
    cuts: dict[int, list[float]] = defaultdict(list)
    for key, _ in stated:
        column = model.position(_name(key))
        if _has_value(key) and (ends := _range_of(model.features[column], key[1])):
            cuts[column] += filter(math.isfinite, ends)
    return with_cuts(model, cuts, applicants)


def with_cuts(model: Model, cuts: Mapping[int, Sequence[float]], applicants: Sample | None) -> Model:
    """The reference of a bin that is cut is divided as the applicants are, or else evenly."""
    features, reference = list(model.features), list(model.reference or ())
    for column, added in cuts.items():
        if isinstance(old := features[column], NumericFeature) and not np.isin(added, old.cuts).all():
            features[column] = new = old.with_cuts(np.union1d(old.cuts, added))
            parts, parents = np.full(new.n_bins, 1e-100), new.bins_in(old)
            if applicants:
                parts += np.bincount(new.bin(applicants.rows[:, column]), applicants.weights, new.n_bins)
            if reference:
                reference[column] = reference[column][parents] * (parts / np.bincount(parents, parts)[parents])
    if tuple(features) == model.features:
        return model
    sums = rebin(model.sums, model.features, features)
    return replace(model, features=tuple(features), sums=sums, reference=tuple(reference) or None)


def coding_of(model: Model, stated: Stated, strict: bool = False) -> Coding:
    """A feature that has no code gives its name, unless `strict`. The model has the cuts of `with_range_ends`."""
    entries: list[_Entry] = []
    owners = [np.full(feature.n_bins + 1, -1) for feature in model.features]  # the last is for the whole feature
    for key, reason in stated:
        entry = _entry(model, key, reason)
        places = [-1] if entry.bins is None else list(entry.bins)
        if any(entries[other][2:] != entry[2:] for other in set(owners[entry.column][places].tolist()) - {-1}):
            raise TablewrightError(f"The reason codes give {key!r} two reasons. Keep one, or narrow a range.")
        owners[entry.column][places] = len(entries)
        entries.append(entry)
    if strict:
        _refuse_uncoded(model, owners)
    for column, name in enumerate(model.feature_names):
        if owners[column][-1] < 0 and (owners[column][:-1] < 0).any():
            owners[column][-1] = len(entries)
            entries.append(_Entry(column, None, name or f"feature {column}", ""))

    by_code = defaultdict(list)
    for entry in entries:
        by_code[entry.code].append(entry)
    texts = [_text(entry, by_code[entry.code]) for entry in entries]
    position = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    of_entry = np.array([position[text] for text in texts], np.int32)
    return Coding(tuple(position), [of_entry[np.where(found[:-1] < 0, found[-1], found[:-1])] for found in owners])


def _refuse_uncoded(model: Model, owners: Sequence[Any]) -> None:
    """A feature in no table is never a reason, nor is an input that the model refuses."""
    used = {column for table in model.sums.tables for column in table.columns} | {c for _, c in model.sums.slopes}
    gaps = []
    for column in sorted(used):
        feature, lacking = model.features[column], (owners[column][:-1] < 0) & (owners[column][-1] < 0)
        is_partly_coded = not lacking.all()
        lacking[list(feature.unknown_bins or ()) if model.record.unknown == "refuse" else []] = False
        if lacking.any():
            bands = spelling_of(feature, exact=True).words(np.flatnonzero(lacking).tolist())
            gaps.append(repr(feature.name) + f" where it is {bands[:80]}" * is_partly_coded)
    if gaps:
        raise TablewrightError(
            f"There is no reason code for {'; '.join(gaps)}. Add each, or leave out strict (--strict)."
        )


def _text(entry: _Entry, sharing: list[_Entry]) -> str:
    wordings = list(dict.fromkeys(other.wording for other in sharing if other.wording))
    if len(wordings) > 1 and len({other.column for other in sharing}) > 1:
        raise TablewrightError(
            f"Features that share the code {entry.code!r} are added up, but it is worded as {listed(wordings)}. "
            "Give it one wording, or use two codes."
        )
    return f"{entry.code}: {entry.wording or wordings[0]}" if wordings else entry.code


def _has_value(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) == 2


def _name(key: Any) -> str:
    return str(key[0] if _has_value(key) else key)


def _entry(model: Model, key: Any, reason: Any) -> _Entry:
    column = model.position(_name(key))
    parts = list(reason) if isinstance(reason, tuple | list) else [reason, ""]
    texts = [str(part).strip() for part in parts if isinstance(part, str | int | np.integer)]
    if len(parts) != 2 or len(texts) != 2 or not any(texts):
        raise TablewrightError(f"The reason for {key!r} cannot be {reason!r}. Give a text, or a (code, wording) pair.")
    code, wording = texts if texts[0] else texts[::-1]
    return _Entry(column, _bins(model.features[column], key[1]) if _has_value(key) else None, code, wording)


def _bins(feature: Feature, value: Any) -> range:
    if isinstance(feature, NumericFeature) and (ends := _range_of(feature, value)):
        start, stop = np.searchsorted([-np.inf, *feature.cuts, np.inf], ends) + feature.first_interval
        return range(start, stop)
    named = feature.labels if isinstance(feature, TextFeature) else feature.specials
    if value in named:
        return range(1 + named.index(value), 2 + named.index(value))
    if value is None or str(value).strip().casefold() in ("missing", "nan"):
        return range(MISSING_BIN, MISSING_BIN + 1)
    for place, known in enumerate(named):
        if not isinstance(known, str) and str(value).strip().removeprefix("code ") in (f"{known:.15g}", str(known)):
            return range(1 + place, 2 + place)
    ranges = "" if isinstance(feature, TextFeature) or feature.nominal else " or a range such as '< 500' or '3 to 5',"
    raise TablewrightError(
        f"{feature.name!r} has no bin of its own for {value!r}, so that can have no reason of its own. "
        f"Choose from {listed([*named, 'missing'])},{ranges} or fit the model with it as a special code."
    )


def _range_of(feature: Feature, value: Any) -> tuple[float, float] | None:
    """As `start <= x < stop`. An end that is worded as one of the feature's cuts is that cut."""
    if not isinstance(feature, NumericFeature) or feature.nominal:
        return None
    if isinstance(value, tuple) and len(value) == 2:
        value = f"[{'-inf' if value[0] is None else value[0]}, {'inf' if value[1] is None else value[1]})"
    least = feature.valid_range[0] if feature.valid_range else None
    if feature.whole and re.fullmatch(r"\s*-?\d+\s*", str(value)) and int(value) not in feature.specials:
        # Below the valid range, it is more likely a special code that the model lacks.
        value = f"{value} to {value}" if least is None or least <= int(value) else value
    if (ends := interval_in(str(value))) is None:
        return None

    def key(end: Boundary) -> Any:
        return math.ceil(end.cut) if feature.whole else end

    cut_at = {key(Boundary.of(cut)): cut for cut in feature.cuts.tolist()}
    start, stop = (
        endless if end is None else cut_at.get(key(end), float(key(end)) if feature.whole else end.cut)
        for end, endless in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if not start < stop:
        raise TablewrightError(f"The range {value} of {feature.name!r} is empty. Put its lower end first.")
    # The first band also holds whatever lies below the valid range, though its words do not say so.
    return -math.inf if least is not None and start <= least < feature.cuts.min(initial=math.inf) else start, stop


def _read(path: str | PathLike[str]) -> Iterator[tuple[Any, tuple[str, str]]]:
    from tablewright.datafiles.reader import DataFile

    file = DataFile(path, (), ["feature"])
    titles = {name.casefold(): name for name in file.names}
    unknown = [name for folded, name in titles.items() if folded not in _FILE_COLUMNS]
    if unknown and not titles.keys() >= set(_FILE_COLUMNS):  # it may be one of them, misnamed
        raise TablewrightError(f"{path} has a column {unknown[0]!r}. {suggest(unknown[0], _FILE_COLUMNS)}")
    found = {cells.name.casefold(): cells.values.to_pylist() for cells in file.cells(file.read(), file.names)}
    for row in range(len(found["feature"])):
        line = (found[name][row] if name in found else None for name in _FILE_COLUMNS)
        feature, value, code, wording = ("" if cell is None else str(cell).strip() for cell in line)
        if code or wording:
            yield (feature, value) if value else feature, (code, wording)
