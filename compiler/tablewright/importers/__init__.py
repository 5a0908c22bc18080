"""Reads the models of other libraries as ensembles, or as tables."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from numbers import Real
from typing import Any, get_args

from tablewright.algebra.ensemble import Ensemble
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS, check_budget, lower
from tablewright.importers.additive.reading import import_additive
from tablewright.importers.reading import has_only_trees, import_ensemble, is_own_file
from tablewright.importers.source import Hints, Label, plain
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, checked_choice
from tablewright_runtime.links import Link
from tablewright_runtime.model import Model

__all__ = ["has_only_trees", "is_own_file", "read_ensemble", "read_model"]
_CHOICES = {"link": get_args(Link), "trained_with": ("offset", "weight", "none"), "rounds": ("best", "all")}


def read_ensemble(
    source: Any, data: Any = None, max_table_cells: int = DEFAULT_MAX_TABLE_CELLS, **options: Any
) -> Ensemble:
    """The trees of a model or of a model file, with their gains and covers. Takes the options of `tw.compile`."""
    return import_ensemble(source, _hints(data, max_table_cells, options))


def read_model(
    source: Any, data: Any = None, max_table_cells: int = DEFAULT_MAX_TABLE_CELLS, **options: Any
) -> tuple[Model, Floats | None]:
    """Any model of another library as tables, and `data` encoded. What were tables already may be past the budget."""
    hints = _hints(data, max_table_cells, options)
    if has_only_trees(source):
        ensemble = import_ensemble(source, hints)
        return lower(ensemble, max_table_cells), ensemble.rows
    model = import_additive(source, hints, _read)
    return model, None if data is None else model.encode(data)


def _read(source: Any, hints: Hints) -> Model:
    if has_only_trees(source):
        return lower(import_ensemble(source, hints), hints.max_table_cells)
    return import_additive(source, hints, _read)


def _hints(data: Any, max_table_cells: int, options: Mapping[str, Any]) -> Hints:
    check_budget(max_table_cells)
    stated = {name: value for name, value in options.items() if value is not None}
    for_readers = {part.name: stated.pop(part.name) for part in fields(Hints) if part.name in stated}
    hints = Hints(data, max_table_cells=max_table_cells, constraints=stated, **for_readers)
    for option in sorted(_CHOICES.keys() & for_readers):
        checked_choice(option, for_readers[option], _CHOICES[option])
    if hints.missing is not None and not isinstance(hints.missing, Real):
        raise TablewrightError(
            f"missing={hints.missing!r} is not a number. Give the value that stood for missing in training."
        )
    return replace(hints, labels=_label_lists(hints.labels))


def _label_lists(labels: Any) -> dict[str, tuple[Label, ...]]:
    listing = isinstance(labels, Mapping) and all(isinstance(listed, Iterable) for listed in labels.values())
    if not listing or any(isinstance(listed, str | set) for listed in labels.values()):
        raise TablewrightError(
            "labels= maps a feature to a list, in the order of its codes: {'region': ['north', 'south']}."
        )
    return {name: plain(listed) for name, listed in labels.items()}
