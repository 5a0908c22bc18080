"""The parts that a report is made of. All of their text is escaped when the template fills in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

from tablewright.review.plotting.svg import Svg
from tablewright_runtime.record import FEWEST_ROWS

Tone = Literal["good", "caution", "bad", "plain", "aside"]
NO_FIGURE = "\N{EN DASH}"


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone | None = None
    link: str | None = None  # an anchor in the page
    bar: float | None = None  # from 0 to 1
    aside: str = ""  # in small print, such as an interval


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str
    tone: Tone | None = None


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    header: Sequence[str]  # empty for a list of names and values
    rows: Sequence[Sequence[str | Cell]]
    text_columns: int = 1  # the rest hold numbers
    folded: str = ""  # the table opens from this line
    prints: bool = False  # though it is folded


@dataclass(frozen=True)
class Tables:
    """Small ones, in columns."""

    kind: ClassVar[str] = "tables"
    tables: Sequence[Table]


@dataclass(frozen=True)
class Picture:
    title: str
    address: str


@dataclass(frozen=True)
class Charts:
    kind: ClassVar[str] = "charts"
    charts: Sequence[Svg | Picture]
    beside: Table | None = None


@dataclass(frozen=True)
class Section:
    kind: ClassVar[str] = "section"
    anchor: str
    title: str
    blocks: Sequence["Block"]
    aside: str = ""
    findings: list[tuple[str, Cell]] = field(default_factory=list)  # for the summary on the first screen


Block: TypeAlias = Text | Table | Tables | Charts | Section


def number(value: float, digits: int = 4) -> str:
    if value != value:
        return NO_FIGURE
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:#.{digits}g}"


def fixed(places: int, sign: str = "", kind: str = "f") -> Callable[[float], str]:
    return lambda value: NO_FIGURE if value != value else f"{value:{sign}z,.{places}{kind}}"


def count(rows: float) -> str:
    return f"< {FEWEST_ROWS}" if rows != rows or 0 < rows < FEWEST_ROWS else f"{rows:,.0f}"


def ranged(estimate: Sequence[float], shown: Callable[[float], str], tone: Tone | None = None) -> Cell:
    value, low, high = estimate
    return Cell(shown(value), tone, aside="" if value != value or low != low else f"{shown(low)} to {shown(high)}")


def percent(share: float, absent: str = NO_FIGURE) -> str:
    return absent if share != share else "< 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
