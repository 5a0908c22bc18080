"""The rules under which a committee signs a model, and what they ask of each feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from tablewright_runtime.errors import TablewrightError, suggest

TRENDS = ("auto", "rising", "falling", "peak", "valley", "free")
DIRECTIONS = {"rising": 1, "falling": -1}
OTHER_FEATURES = "*"
BY_FEATURE = ("max_bands", "min_band_share", "min_band_events", "trends")
_LEAST = {"max_features": 1, "max_bands": 1, "min_band_events": 0, "max_interactions": 0, "max_cells": 2, "zones": 2}


class BandRules(NamedTuple):
    """The rules of one feature."""

    max_bands: int | None
    min_band_share: float | None
    min_band_events: int | None
    trends: str


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Hard limits on the finished tables. The defaults are those of "scorecard", and None lifts a limit.

    The limits on bands, and `trends`, may be dicts by feature, in which "*" stands for all other features.

    Args:
        max_features: The most features in the model.
        max_bands: The most bands of a feature, beside missing and special ones.
        min_band_share: The least share of the weight or exposure in a band.
        min_band_events: The least bads and goods, or claims, in a band.
        max_interactions: The most two-way tables.
        max_cells: The most rows in all tables together.
        trends: The shape of a number's one-way table: "auto", "rising", "falling", "peak", "valley" or "free".
        zones: For a map, its two coordinates and the most zones, as in `{("long", "lat"): 30}`.
    """

    max_features: int | None = 12
    max_bands: int | Mapping[Any, int | None] | None = 8
    min_band_share: float | Mapping[Any, float | None] | None = 0.05
    min_band_events: int | Mapping[Any, int | None] | None = 30
    max_interactions: int | None = 0
    max_cells: int | None = None
    trends: str | Mapping[Any, str] | None = "auto"
    zones: Mapping[tuple[Any, Any], int] | None = None

    def __post_init__(self) -> None:
        for rule in (field.name for field in fields(self)):
            given = getattr(self, rule)
            by_key = isinstance(given, Mapping) and rule in (*BY_FEATURE, "zones")
            if rule == "zones" and given is not None and not (by_key and all(map(_is_pair, given))):
                raise TablewrightError(f"zones={given!r} is not valid. Write it as {{('long', 'lat'): 30}}.")
            for key, value in given.items() if by_key else [(None, given)]:
                _check(rule, value, f" for {key!r}" if by_key else "")

    @staticmethod
    def of(rules: Any, **changes: Any) -> "Rules":
        """A preset, or other rules, with some limits changed.

        Args:
            rules: "scorecard", "tariff" or a `Rules`.
            changes: New limits. A dict by feature leaves the other features as they were.
        """
        if not isinstance(rules, Rules):
            if not isinstance(rules, str) or rules.strip().lower() not in PRESETS:
                raise TablewrightError(
                    f"rules={rules!r} is neither a preset nor a Rules. {suggest(str(rules), PRESETS)}"
                )
            rules = PRESETS[rules.strip().lower()]
        for rule, change in changes.items():
            if rule in BY_FEATURE and isinstance(change, Mapping):
                before = getattr(rules, rule)
                changes[rule] = {**(before if isinstance(before, Mapping) else {OTHER_FEATURES: before}), **change}
        changed: Rules = replace(rules, **changes)
        return changed

    def of_feature(self, name: str) -> BandRules:
        """Features that a dict leaves out have its "*", or else the default."""
        limits = []
        for rule in BY_FEATURE:
            given = getattr(self, rule)
            by_feature = isinstance(given, Mapping)
            limits.append(given.get(name, given.get(OTHER_FEATURES, getattr(Rules, rule))) if by_feature else given)
        return BandRules(*limits[:3], limits[3] or "free")  # type: ignore[call-arg]

    def for_record(self) -> dict[str, str | int | float]:
        limits = {f"rules.{field.name}": getattr(self, field.name) for field in fields(self)}
        return {k: v if isinstance(v, int | float) else str(v) for k, v in limits.items() if v is not None}

    def names(self, rule: str, feature: str) -> bool:
        """Whether the rule was given for this feature in particular."""
        return isinstance(given := getattr(self, rule), Mapping) and feature in given

    def renamed(self, name_of: Any) -> "Rules":
        """With each feature, which may be given by position, as `name_of(feature, rule)` names it."""
        changes: dict[str, Any] = {
            rule: {key if key == OTHER_FEATURES else name_of(key, rule): value for key, value in given.items()}
            for rule in BY_FEATURE
            if isinstance(given := getattr(self, rule), Mapping)
        }
        zones = {(name_of(x, "zones"), name_of(y, "zones")): most for (x, y), most in (self.zones or {}).items()}
        return replace(self, zones=zones or None, **changes)


def check_one_score(n_outputs: int) -> None:
    if n_outputs > 1:
        raise TablewrightError(
            f"rules= makes a card or a plan with one score, and this model has {n_outputs} classes or outputs. "
            "Fit one class against the rest, or leave rules out."
        )


def _is_pair(key: Any) -> bool:
    return isinstance(key, Sequence) and not isinstance(key, str) and len(key) == 2 and key[0] != key[1]


def _check(rule: str, value: Any, where: str) -> None:
    if value is None and not (rule == "zones" and where):
        return
    if rule == "trends":
        if value not in TRENDS:
            raise TablewrightError(f"The trend {value!r}{where} is not known. {suggest(str(value), TRENDS)}")
    elif rule == "min_band_share":
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1:
            raise TablewrightError(f"{rule}={value!r}{where} is not valid. Use a share below 1, such as 0.05 for 5%.")
    elif isinstance(value, bool) or not isinstance(value, Integral) or int(value) < _LEAST[rule]:
        raise TablewrightError(f"{rule}={value!r}{where} is not valid. Use a whole number of {_LEAST[rule]} or more.")


PRESETS = {
    "scorecard": Rules(),
    "tariff": Rules(max_features=None, max_bands=20, min_band_share=0.01, max_interactions=4, max_cells=200),
}
