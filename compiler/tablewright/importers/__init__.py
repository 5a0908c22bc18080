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


def read_ensemble(
    source: Any,
    data: Any = None,
    max_table_cells: int = DEFAULT_MAX_TABLE_CELLS,
    *,
    link: Link | None = None,
    trained_with: Literal["offset", "weight"] | None = None,
    labels: Mapping[str, Sequence[Label]] | None = None,
    missing: float | None = None,
    rounds: Literal["best", "all"] | None = None,
    monotone_constraints: Any = None,
    interaction_constraints: Any = None,
    allowed_interactions: Any = None,
) -> Ensemble:
    """The trees of a model or of a model file, with their gains and covers. See `tablewright.compile`."""
    check_budget(max_table_cells)
    _check_choice("link", link, get_args(Link))
    _check_choice("trained_with", trained_with, ("offset", "weight"))
    _check_choice("rounds", rounds, ("best", "all"))
    if missing is not None and not isinstance(missing, Real):
        raise TablewrightError(
            f"missing={missing!r} is not a number. Give the value that stood for missing in training."
        )
    lists = _label_lists({} if labels is None else labels)
    constraints = {
        "monotone_constraints": monotone_constraints,
        "interaction_constraints": interaction_constraints,
        "allowed_interactions": allowed_interactions,
    }
    return import_ensemble(
        source, Hints(data, lists, link, trained_with, missing, rounds, max_table_cells, constraints)
    )


def _label_lists(labels: Any) -> dict[str, tuple[Label, ...]]:
    listing = isinstance(labels, Mapping) and all(isinstance(own, Iterable) for own in labels.values())
    if not listing or any(isinstance(own, str | set) for own in labels.values()):
        raise TablewrightError(
            "labels= maps a feature to a list, in the order of its codes: {'region': ['north', 'south']}."
        )
    return {name: plain(own) for name, own in labels.items()}


def _check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise TablewrightError(f"{option}={value!r} is not known. {suggest(str(value), choices)}")
