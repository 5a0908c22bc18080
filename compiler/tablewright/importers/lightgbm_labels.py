"""The names and labels of a LightGBM model, which its text holds only in part."""

import json
from collections.abc import Iterable, Sequence

from tablewright.importers.source import Hints, Label
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.validation import require


def restored_names(stored: list[str], hints: Hints) -> list[str]:
    """LightGBM writes spaces as underscores."""
    if stored == Hints().names(len(stored), "Column_"):
        return hints.names(len(stored), "Column_")
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys([*((hints.columns and hints.columns.names) or ()), *hints.labels]):
        spellings.setdefault(name.replace(" ", "_"), []).append(name)
    for name in stored:
        if len(spellings.get(name, ())) > 1:
            raise TablewrightError(
                f"LightGBM's feature {name!r} could be any of the columns {listed(spellings[name])}. Drop the others."
            )
    return [spellings.get(name, [name])[0] for name in stored]


def category_labels(
    footer: str, names: Sequence[str], infos: Sequence[str], nominal: frozenset[int], hints: Hints
) -> dict[int, list[Label]]:
    """The labels of each input that has any. The model lists them for each category column, but not whose they are."""
    _, found, last_line = footer.rpartition("\npandas_categorical:")
    # Only the Python package writes that line.
    lists = json.loads(last_line) or [] if found else []
    require(all(isinstance(listed, list) for listed in lists), "its labels are not lists")
    if not lists:
        return hints.stated_labels(names)

    declared = [position for position, name in enumerate(names) if hints.ordered_labels(name, position) is not None]
    observed = (
        [hints.observed(name, position) for position, name in enumerate(names)] if len(declared) != len(lists) else []
    )

    def fits(position: int, labels: list[Label]) -> bool:
        if observed and (seen := observed[position]) and isinstance(seen[0], str):
            return not set(seen).isdisjoint(map(str, labels)) and _holds_codes(infos[position], len(labels))
        if observed and (seen := observed[position]) and set(seen).isdisjoint(_numbers(labels)):
            return False
        return _holds_codes(infos[position], len(labels))

    # An ordered category column is split as a number, so the categorical inputs may be only some of the owners.
    for owners in (declared, sorted(nominal), sorted({*nominal, *declared})):
        if len(owners) == len(lists) and all(map(fits, owners, lists)):
            return dict(zip(owners, lists, strict=True))

    def first_fits(positions: Iterable[int], wanted: Iterable[list[Label]]) -> list[int]:
        remaining = iter(positions)
        return [next((position for position in remaining if fits(position, labels)), -1) for labels in wanted]

    earliest, latest = first_fits(range(len(names)), lists), first_fits(reversed(range(len(names))), lists[::-1])
    if earliest != latest[::-1] or -1 in earliest:
        raise TablewrightError(
            "This LightGBM model does not say which of its features its lists of labels belong to. "
            "Pass data= with the category dtypes of training, or name each category column in labels=."
        )
    return dict(zip(earliest, lists, strict=True))


def _holds_codes(info: str, n_labels: int) -> bool:
    """Whether an input's training values, `[low:high]` or `code:code:...`, could be positions in a list."""
    values = [] if info == "none" else [float(part) for part in info.strip("[]").split(":")]
    return all(value.is_integer() and -1 <= value < n_labels for value in values)


def _numbers(labels: list[Label]) -> set[float]:
    """Text labels count too, since a reader may have taken them for numbers."""
    return {float(label) for label in labels if not isinstance(label, str) or label.isdecimal()}
