"""Reads the models of other libraries as ensembles."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, get_args

from tablewright.ensemble import Ensemble
from tablewright.importers.reading import import_ensemble
from tablewright.importers.source import Hints, Label, plain
from tablewright.lower import DEFAULT_MAX_TABLE_CELLS, check_budget
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.links import Link

__all__ = ["read_ensemble"]


_CHOICES = {"link": get_args(Link), "trained_with": ("offset", "weight"), "rounds": ("best", "all")}
_CONSTRAINTS = ("monotone_constraints", "interaction_constraints", "allowed_interactions")
_OPTIONS = (*_CHOICES, "labels", "missing", *_CONSTRAINTS)


def read_ensemble(
    source: Any, data: Any = None, max_table_cells: int = DEFAULT_MAX_TABLE_CELLS, **options: Any
) -> Ensemble:
    """The trees of a model or of a model file, with their gains and covers. The options are `tablewright.compile`'s."""
    check_budget(max_table_cells)
    options = {name: value for name, value in options.items() if value is not None}
    for name, value in options.items():
        if name not in _OPTIONS:
            raise TablewrightError(f"There is no option {name!r}. {suggest(name, _OPTIONS)}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise TablewrightError(f"{name}={value!r} is not known. {suggest(str(value), _CHOICES[name])}")
    if not isinstance(missing := options.get("missing", 0), Real):
        raise TablewrightError(
            f"missing={missing!r} is not a number. Give the value that stood for missing in training."
        )
    labels = _label_lists(options.pop("labels", {}))
    constraints = {name: options.pop(name, None) for name in _CONSTRAINTS}
    return import_ensemble(
        source, Hints(data, labels, max_table_cells=max_table_cells, constraints=constraints, **options)
    )


def _label_lists(labels: Any) -> dict[str, tuple[Label, ...]]:
    listing = isinstance(labels, Mapping) and all(isinstance(own, Iterable) for own in labels.values())
    if not listing or any(isinstance(own, str | set) for own in labels.values()):
        raise TablewrightError(
            "labels= maps a feature to a list, in the order of its codes: {'region': ['north', 'south']}."
        )
    return {name: plain(own) for name, own in labels.items()}
