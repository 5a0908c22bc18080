"""Options that set the rules of a card or a plan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.values import assignments, split_names
from tablewright_runtime.errors import TablewrightError


def _by_column(option: str, help: str, value: str = "N") -> Any:
    return Option(option, metavar=f"[COLUMN=]{value}", help=f"{help} For all features, or for the one named.")


@dataclass(frozen=True)
class Ruling:
    """Each limit changes the preset. "none" lifts it."""

    rules: Annotated[
        str | None, Option(metavar="PRESET", help="scorecard or tariff: a few small tables, with trends and sizes.")
    ] = None
    max_features: Annotated[str | None, Option(metavar="N", help="With --rules: the most features.")] = None
    max_bands: Annotated[list[str] | None, _by_column("--max-bands", "With --rules: the most bands.")] = None
    min_band_share: Annotated[
        list[str] | None, _by_column("--min-band-share", "With --rules: a band's least share, as 0.05 or 5%.", "X")
    ] = None
    min_band_events: Annotated[
        list[str] | None, _by_column("--min-band-events", "With --rules: a band's least bads and goods, or claims.")
    ] = None
    max_interactions: Annotated[str | None, Option(metavar="N", help="With --rules: the most two-way tables.")] = None
    max_cells: Annotated[str | None, Option(metavar="N", help="The most rows in all tables together.")] = None
    trends: Annotated[
        list[str] | None, _by_column("--trend", "With --rules: auto, rising, falling, peak, valley or free.", "SHAPE")
    ] = None
    zones: Annotated[
        list[str] | None, Option(metavar="X,Y=N", help="With --rules: two coordinates, as one table of up to N zones.")
    ] = None
    ordered: Annotated[
        list[str] | None, Option(metavar="COLUMN=A,B,C", help="The labels of a column, lowest first.")
    ] = None

    def rule_options(self) -> dict[str, Any]:
        """`rules` and `ordered`, where given."""
        zones = assignments("--zones", self.zones, int, "long,lat=30") or {}
        changes = {
            **_limit("max_features", self.max_features and [self.max_features], int, "12"),
            **_limit("max_bands", self.max_bands, int, "8"),
            **_limit("min_band_share", self.min_band_share, _share, "0.05"),
            **_limit("min_band_events", self.min_band_events, int, "30"),
            **_limit("max_interactions", self.max_interactions and [self.max_interactions], int, "4"),
            **_limit("max_cells", self.max_cells and [self.max_cells], int, "200"),
            **_limit("trends", self.trends, str, "age=valley"),
            **({"zones": {tuple(split_names([pair])): most for pair, most in zones.items()}} if zones else {}),
        }
        if changes and self.rules is None:
            raise TablewrightError(
                f"{_option(min(changes))} changes a preset. Add --rules scorecard or --rules tariff."
            )
        return given(
            rules=self.rules and tw.Rules.of(self.rules, **changes),
            ordered=assignments("--ordered", self.ordered, lambda labels: split_names([labels]), "area=A,B,C"),
        )


def _limit(rule: str, values: list[str] | Any, parse: Callable[[str], Any], example: str) -> dict[str, Any]:
    def parsed(text: str) -> Any:
        return None if text.strip().lower() == "none" else parse(text.strip().lower())

    named = [value if "=" in value or value.lstrip().startswith("{") else f"*={value}" for value in values or ()]
    if not (by_column := assignments(_option(rule), named, parsed, example)):
        return {}
    return {rule: by_column["*"] if by_column.keys() == {"*"} else by_column}


def _option(rule: str) -> str:
    return "--" + rule.replace("_", "-").replace("trends", "trend")


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)
