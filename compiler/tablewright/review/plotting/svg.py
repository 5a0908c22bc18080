"""Lays a chart out in pixels for the report's template. A report has hundreds, and matplotlib is too slow for that."""

import base64
import io
from typing import NamedTuple

import numpy as np
from matplotlib.image import imsave

from tablewright.display.text_tables import shortened
from tablewright.review.plotting.chart import Boxes, Chart, Line, Ruler
from tablewright_runtime.arrays import Floats

_WIDTH, _PLOT_HEIGHT, _TOP, _RIGHT = 500, 190, 8, 14
_LETTER = 6.0  # the usual width of one


class Stroke(NamedTuple):
    path: str
    colour: str
    style: str  # of a line, or "filled"


class Svg:
    def __init__(self, chart: Chart, aside: str = "") -> None:
        self.aside = aside
        self.chart, self.width, self.top, self.right = chart, _WIDTH, _TOP, _WIDTH - _RIGHT
        self.left = round(max(30 + _longest(chart.y), 0.6 * _longest(chart.x) * chart.x.slanted))
        self.bottom = _TOP + round(_PLOT_HEIGHT * chart.tallness)
        self.height = self.bottom + 38 + round(0.66 * _longest(chart.x) * chart.x.slanted)
        self.x_label, self.y_label = shortened(chart.x.label, 60), shortened(chart.y.label, self.bottom // 7)
        self.x_ticks = [(self._across(np.array([at]))[0], text) for at, text in chart.x.ticks]
        self.y_ticks = [(self._down(np.array([at]))[0], text) for at, text in chart.y.ticks]
        self.strokes = [*map(self._filled, chart.boxes), *map(self._stroked, chart.lines)]

    @property
    def picture(self) -> dict[str, object] | None:
        """The attributes of the image that holds a heat map, a pixel to a cell."""
        if self.chart.colours is None:
            return None
        rows, columns, _ = self.chart.colours.shape
        (left, right), (top, bottom) = self._across(np.array([0, columns])), self._down(np.array([rows, 0]))
        png = io.BytesIO()
        imsave(png, self.chart.colours, format="png", origin="lower", metadata={"Software": None})  # type: ignore[dict-item]
        size = {"width": round(right - left, 1), "height": round(bottom - top, 1)}
        return {"x": left, "y": top, **size, "href": data_address("image/png", png.getvalue())}

    def _across(self, x: Floats) -> list[float]:
        return _pixels(x, self.chart.x, self.left, self.right)

    def _down(self, y: Floats) -> list[float]:
        return _pixels(y, self.chart.y, self.bottom, self.top)

    def _filled(self, boxes: Boxes) -> Stroke:
        sides = (self._across(boxes.left), self._down(boxes.bottom), self._across(boxes.right), self._down(boxes.top))
        corners = zip(*sides, strict=True)
        path = "".join(f"M{x0:g} {y0:g}H{x1:g}V{y1:g}H{x0:g}z" for x0, y0, x1, y1 in corners if abs(y1 - y0) > 0)
        return Stroke(path, boxes.colour, "filled")

    def _stroked(self, line: Line) -> Stroke:
        steps, joined = [], False
        for x, y in zip(self._across(line.x), self._down(line.y), strict=True):
            if y == y:
                steps.append(f"M{x:g} {y:g}h0" if line.style == "dots" else f"{'L' if joined else 'M'}{x:g} {y:g}")
            joined = y == y
        return Stroke("".join(steps), line.colour, line.style)


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _pixels(values: Floats, ruler: Ruler, start: float, end: float) -> list[float]:
    pixels: list[float] = np.round(start + (values - ruler.low) / (ruler.high - ruler.low) * (end - start), 1).tolist()
    return pixels


def _longest(ruler: Ruler) -> float:
    return _LETTER * max((len(text) for _, text in ruler.ticks), default=0)
