"""Paints a chart with matplotlib."""

from typing import Any

from matplotlib.patches import Patch

from tablewright.display.drawing import Plot, canvas
from tablewright.display.text_tables import shortened
from tablewright.review.plotting.chart import Chart

_STYLES = {"solid": "-", "dashed": "--", "dots": "o"}


def as_figure(chart: Chart) -> Plot:
    with canvas(shortened(chart.title, 70), height=2.0 + 2.4 * chart.tallness) as (figure, axes):
        if chart.colours is not None:
            rows, columns, _ = chart.colours.shape
            axes.imshow(chart.colours, origin="lower", extent=(0, columns, 0, rows), aspect="auto")
        for boxes in chart.boxes:
            widths, heights = boxes.right - boxes.left, boxes.top - boxes.bottom
            axes.bar(boxes.left, heights, widths, boxes.bottom, align="edge", color=boxes.colour)
        for line in chart.lines:
            width = 0.8 if line.style == "dashed" else 1.8
            axes.plot(line.x, line.y, _STYLES[line.style], color=line.colour, linewidth=width, markersize=4.5)
        for axis, ruler in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
            slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if ruler.slanted else {}
            axis.set_ticks([at for at, _ in ruler.ticks], [text for _, text in ruler.ticks], **slant)
            axis.set_label_text(shortened(ruler.label, 70))
            axis.grid(ruler.grid)
        axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
        patches = [Patch(color=colour) for colour in chart.legend.values()]
        figure.legend(patches, list(chart.legend), loc="outside lower center", ncols=3)
    return figure
