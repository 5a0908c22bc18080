"""Interaction and monotone constraints: one meaning, its translation for each engine, and the checks after a fit."""

import ast
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tablewright.algebra.ensemble import Ensemble
from tablewright.monotone import check_sum
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.grids import leaf_groups
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Table, TreeTable


@dataclass(frozen=True)
class Constraints:
    """Features go by position."""

    names: tuple[str, ...]
    max_order: int
    max_depth: int
    # Each path fits inside one of these sets, and a feature in none stands alone. None allows any.
    allowed: tuple[frozenset[int], ...] | None
    monotone: Mapping[int, int]

    def permits(self, columns: Collection[int]) -> bool:
        if len(columns) <= 1:
            return True
        inside = self.allowed is None or any(members.issuperset(columns) for members in self.allowed)
        return inside and len(columns) <= self.max_order

    def forbidden_mix(self, tables: Iterable[Table]) -> str | None:
        """The names on the first grid or path that may not be together."""
        for table in (table for table in tables if not self.permits(table.columns)):
            for columns in leaf_groups(table.tree) if isinstance(table, TreeTable) else [table.columns]:
                if not self.permits(columns):
                    return listed(self.names[column] for column in columns)
        return None

    def for_record(self) -> dict[str, Any]:
        """The `monotone` and `allowed_interactions` of a Record."""
        sets = tuple(tuple(self.names[column] for column in sorted(members)) for members in self.allowed or ())
        monotone = {self.names[column]: direction for column, direction in sorted(self.monotone.items())}
        return {"monotone": monotone, "allowed_interactions": None if self.allowed is None else sets}


def resolve_constraints(
    features: Sequence[Feature],
    *,
    interaction_constraints: Any = None,
    allowed_interactions: Any = None,
    monotone_constraints: Any = None,
    max_interaction_order: int = 3,
    max_depth: int = 3,
    multiclass: bool = False,
) -> Constraints:
    """Reads the constraints as users give them. Of the features it needs only the names and the kinds."""
    names = tuple(feature.name for feature in features)
    allowed = None
    if interaction_constraints is not None:
        allowed = _open_groups(_sets(interaction_constraints, names, "interaction_constraints"), names)
    if allowed_interactions is not None:
        stated = _sets(allowed_interactions, names, "allowed_interactions")
        allowed = stated if allowed is None else [first & second for first in allowed for second in stated]
    if max_interaction_order == 1:
        allowed = []
    monotone = _directions(monotone_constraints, features)
    if monotone and multiclass:
        raise TablewrightError(
            "monotone_constraints has no meaning with more than two classes. Leave it out, or fit one class "
            "against the rest."
        )
    sets = None if allowed is None else tuple(dict.fromkeys(members for members in allowed if len(members) > 1))
    return Constraints(names, max_interaction_order, max_depth, sets, monotone)


def position_of(feature: Any, names: Sequence[str], parameter: str) -> int:
    """A feature by name or by index. Where columns are named by integers, an integer is a name."""
    is_integer = isinstance(feature, Integral) and not isinstance(feature, bool)
    if is_integer and (str(feature) in names or all(map(str.isdecimal, names))):
        feature = str(feature)
    elif is_integer:
        if not 0 <= int(feature) < len(names):
            raise TablewrightError(f"{parameter} has the index {feature}. Use 0 to {len(names) - 1}, or a name.")
        return int(feature)
    if not isinstance(feature, str) or feature not in names:
        raise TablewrightError(f"{parameter} names {feature!r}, which is not a feature. {suggest(str(feature), names)}")
    return names.index(feature)


def xgboost_parameters(constraints: Constraints, owners: Sequence[int] | None = None) -> dict[str, Any]:
    """The parameters that make XGBoost obey. `owners` is the feature behind each column, if they are not the same."""
    depth, groups, directions = _for_engines(constraints, owners)
    parameters: dict[str, Any] = {"max_depth": depth}
    if groups is not None:
        parameters["interaction_constraints"] = str(groups)
    if any(directions):
        parameters["monotone_constraints"] = f"({','.join(map(str, directions))})"
    return parameters


def lightgbm_parameters(constraints: Constraints, owners: Sequence[int] | None = None) -> dict[str, Any]:
    depth, groups, directions = _for_engines(constraints, owners)
    parameters: dict[str, Any] = {"max_depth": depth}
    if groups is not None:
        parameters["interaction_constraints"] = groups
    if any(directions):
        parameters["monotone_constraints"] = directions
    return parameters


def check_trees(ensemble: Ensemble, constraints: Constraints) -> None:
    """Refuses trees that break a constraint, whatever the engine was told."""
    remedy = "Remove the engine_params that override it, or use engine='native'."
    for number, member in enumerate(ensemble.members):
        tree = member.table.tree
        if tree.depth > constraints.max_depth:
            raise TablewrightError(f"Tree {number} has depth {tree.depth}, past max_depth. {remedy}")
        if mixed := constraints.forbidden_mix([member.table]):
            raise TablewrightError(f"A path of tree {number} mixes {mixed}, against the constraints. {remedy}")
    for column, direction in constraints.monotone.items():
        if not (verdict := check_sum(ensemble.features, ensemble.sums, column, direction)).proved:
            raise TablewrightError(f"The trees do not keep a monotone constraint. {verdict} {remedy}")


def checked_tables(model: Model, constraints: Constraints) -> Model:
    """The last step of every fit: the tables themselves must keep the constraints, however they were made."""
    remedy = "Remove any setting that overrides it; if there is none, please report this."
    if mixed := constraints.forbidden_mix(model.sums.tables):
        raise TablewrightError(f"A table mixes {mixed}, against a constraint. {remedy}")
    for column, direction in constraints.monotone.items():
        if (verdict := check_sum(model.features, model.sums, column, direction)).status == "broken":
            raise TablewrightError(f"The tables do not keep a monotone constraint. {verdict} {remedy}")
    return model


def _for_engines(
    constraints: Constraints, owners: Sequence[int] | None
) -> tuple[int, list[list[int]] | None, list[int]]:
    """Depth, groups and directions. Every column is in a group, since engines disagree on those that are not."""
    columns: dict[int, list[int]] = {}
    for column, owner in enumerate(range(len(constraints.names)) if owners is None else owners):
        columns.setdefault(owner, []).append(column)
    directions = [0] * sum(map(len, columns.values()))
    for owner, direction in constraints.monotone.items():
        directions[columns[owner][0]] = direction
    if constraints.allowed is None:
        return min(constraints.max_depth, constraints.max_order), None, directions
    alone = sorted(set(columns).difference(*constraints.allowed))
    sets: list[Iterable[int]] = [*constraints.allowed, *([owner] for owner in alone)]
    groups = [sorted(column for owner in members for column in columns[owner]) for members in sets]
    sets_cap_the_order = all(len(members) <= constraints.max_order for members in constraints.allowed)
    depth = constraints.max_depth if sets_cap_the_order else min(constraints.max_depth, constraints.max_order)
    return depth, groups, directions


def _sets(given: Any, names: Sequence[str], parameter: str) -> list[frozenset[int]]:
    groups = _literal(given)
    if not _is_list(groups) or not all(map(_is_list, groups)):
        raise TablewrightError(
            f"{parameter}={given!r} is not a list of groups. Write it as [['age', 'income'], ['region']], "
            "or as [[0, 1], [2]]."
        )
    return [frozenset(position_of(feature, names, parameter) for feature in group) for group in groups]


def _open_groups(groups: list[frozenset[int]], names: Sequence[str]) -> list[frozenset[int]] | None:
    """Each group with the features that are in none."""
    grouped: set[int] = set()
    for group in groups:
        if twice := grouped & group:
            raise TablewrightError(
                f"{names[min(twice)]!r} is in two groups of interaction_constraints, which must not overlap. "
                "For sets that overlap, use allowed_interactions."
            )
        grouped |= group
    free = frozenset(range(len(names))) - grouped
    return [group | free for group in groups] or None


def _directions(given: Any, features: Sequence[Feature]) -> dict[int, int]:
    wanted = {} if given is None else _literal(given)
    names, directions = [feature.name for feature in features], {}
    if _is_list(wanted) and len(wanted) == len(features):
        wanted = dict(zip(names, wanted, strict=True))
    if not isinstance(wanted, Mapping):
        raise TablewrightError(
            f"monotone_constraints={given!r} is not valid. Use a dict such as {{'income': -1}}, or one of "
            f"1, -1 and 0 for each of the {len(features)} features."
        )
    for key, direction in wanted.items():
        column = position_of(key, names, "monotone_constraints")
        feature = features[column]
        if direction not in (-1, 0, 1):
            raise TablewrightError(
                f"monotone_constraints gives {feature.name!r} the direction {direction!r}. Use 1 for rising, "
                "-1 for falling or 0 for free."
            )
        if direction and (not isinstance(feature, NumericFeature) or feature.nominal):
            raise TablewrightError(
                f"{feature.name!r} holds categories, which have no order, so it cannot be monotone. "
                "Recode it as numbers, or take it out of monotone_constraints."
            )
        if direction:
            directions[column] = int(direction)
    return directions


def _literal(given: Any) -> Any:
    try:
        return ast.literal_eval(given.strip() or "[]") if isinstance(given, str) else given
    except (ValueError, SyntaxError):
        return given


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | range | np.ndarray)
