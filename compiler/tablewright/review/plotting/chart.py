"""A chart as plain marks in the coordinates of its data, which matplotlib or the report's SVG then paints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from matplotlib.ticker import MaxNLocator

from tablewright.display.drawing import BLUE, GREY, ORANGE
from tablewright_runtime.arrays import Floats

SERIES_COLOURS = (BLUE, ORANGE, "#3a9a5c", "#8a5cb8", "#c9484f", "#7a6248")
PALE, LIGHT_BLUE = "#d3d9e0", "#cfe0f4"


class Ruler(NamedTuple):
    label: str
    low: float
    high: float
    ticks: list[tuple[float, str]]
    grid: bool = False
    slanted: bool = False

    @classmethod
    def spanning(cls, label: str, values: Floats, number_format: str = ",.8g") -> Self:
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        margin = 0.05 * (high - low if high - low > 1e-6 * abs(high) else abs(high) or 1.0)
        low, high = low - margin, high + margin
        places = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high)).tolist()
        return cls(
            label, low, high, [(at, format(at + 0.0, number_format)) for at in places if low <= at <= high], True
        )


class Line(NamedTuple):
    x: Floats
    y: Floats  # NaN leaves a gap
    colour: str
    name: str = ""
    style: Literal["solid", "dashed", "dots"] = "solid"


class Boxes(NamedTuple):
    left: Floats
    right: Floats
    bottom: Floats
    top: Floats
    colour: str
    name: str = ""


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    x: Ruler
    y: Ruler
    lines: Sequence[Line] = ()
    boxes: Sequence[Boxes] = ()
    colours: Floats | None = None  # [rows, columns, RGB] of unit cells, from the origin up
    swatches: dict[str, str] = field(default_factory=dict)  # what those colours mean

    @property
    def legend(self) -> dict[str, str]:
        marks: list[Line | Boxes] = [*self.lines, *self.boxes]
        return self.swatches | {mark.name: mark.colour for mark in marks if mark.name}

    @property
    def tallness(self) -> float:
        """Against a chart of lines."""
        return 1.0 if self.colours is None else float(np.clip(len(self.y.ticks) / 13, 0.8, 2.4))


def guide(x: Sequence[float], y: Sequence[float]) -> Line:
    return Line(np.array(x, float), np.array(y, float), GREY, style="dashed")
