"""The parts that a report is made of. All of their text is escaped when the template fills in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

from tablewright.review.plotting.svg import Svg

Tone = Literal["good", "caution", "bad", "plain"]
NO_FIGURE = "\N{EN DASH}"


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone | None = None
    link: str | None = None  # an anchor in the page
    bar: float | None = None  # from 0 to 1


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


@dataclass(frozen=True)
class Picture:
    title: str
    address: str


@dataclass(frozen=True)
class Charts:
    kind: ClassVar[str] = "charts"
    charts: Sequence[Svg | Picture]


@dataclass(frozen=True)
class Section:
    kind: ClassVar[str] = "section"
    anchor: str
    title: str
    blocks: Sequence["Block"]
    aside: str = ""
    findings: list[tuple[str, Cell]] = field(default_factory=list)  # for the summary on the first screen


Block: TypeAlias = Text | Table | Charts | Section


def number(value: float, digits: int = 4) -> str:
    if value != value:
        return NO_FIGURE
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:#.{digits}g}"


def percent(share: float) -> str:
    return NO_FIGURE if share != share else "< 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
