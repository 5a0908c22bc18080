"""The look that every plot shares. Figures are made without pyplot, so they need no display and leak nothing."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tablewright.display.text_tables import shortened
from tablewright_runtime.arrays import Floats

BLUE, ORANGE, GREY, INK = "#2f6db0", "#dd7a2b", "#9aa3ad", "#22272e"
DIVERGING = "RdBu_r"
MOST_BARS = 20

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "font.size": 9,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "text.color": INK,
    "text.parse_math": False,  # a dollar sign in a user's label stays a dollar sign
    "text.usetex": False,
}


class Plot(Figure):
    """A matplotlib figure that a notebook shows whether or not pyplot was ever imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@contextmanager
def canvas(title: str, width: float = 7.0, height: float = 4.0) -> Iterator[tuple[Plot, Axes]]:
    """A figure with one pair of axes. Draw inside the block, where the style applies."""
    with matplotlib.rc_context(_STYLE):
        figure = Plot(figsize=(width, height), dpi=110, layout="constrained")
        axes = figure.add_subplot(title=title)
        yield figure, axes


def height_for(n_bars: int) -> float:
    return 1.4 + 0.27 * max(n_bars, 3)


def label_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Names the rows of a horizontal chart, from the top down."""
    axes.set_yticks(range(len(labels)), [shortened(label) for label in labels])
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def bar_chart(
    title: str, measure: str, labels: Sequence[str], series: Mapping[str, Floats], *, stacked: bool = True
) -> Plot:
    """Horizontal bars for the first `MOST_BARS` labels, with up to three series."""
    shown = min(len(labels), MOST_BARS)
    if shown < len(labels):
        title += f" (top {shown} of {len(labels):,})"
    with canvas(title, height=height_for(shown)) as (figure, axes):
        start = np.zeros(shown)
        thickness = 0.72 if stacked else 0.72 / len(series)
        for number, ((name, values), colour) in enumerate(zip(series.items(), (BLUE, ORANGE, GREY), strict=False)):
            shift = 0 if stacked else (number - (len(series) - 1) / 2) * thickness
            bars = axes.barh(np.arange(shown) + shift, values[:shown], thickness, start, color=colour, label=name)
            if stacked:
                start = start + values[:shown]
            if number:
                for bar in bars:
                    bar.sticky_edges.x.clear()  # or the longest stack touches the frame
        label_rows(axes, labels[:shown])
        axes.set_xlabel(measure)
        if not shown:
            axes.text(0.5, 0.5, "None", ha="center", transform=axes.transAxes)
        elif len(series) > 1:
            figure.legend(loc="outside lower center", ncols=len(series))
    return figure


@contextmanager
def column_chart(title: str, position: str, measure: str, heights: Floats) -> Iterator[tuple[Plot, Axes]]:
    """Upright bars at 1, 2, ..."""
    with canvas(title, height=3.6) as (figure, axes):
        axes.bar(np.arange(1, len(heights) + 1), heights, color=BLUE)
        axes.set(xlabel=position, ylabel=measure, xlim=(0.4, len(heights) + 0.6))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(axis="y")
        yield figure, axes


def matrix_chart(title: str, measure: str, labels: Sequence[str], matrix: Floats) -> Plot:
    """A heat map of features against features, white at zero. It keeps the `MOST_BARS` strongest."""
    kept = np.sort(np.argsort(-np.abs(matrix).sum(axis=1), kind="stable")[:MOST_BARS])
    if len(kept) < len(labels):
        title += f" (top {len(kept)} of {len(labels):,})"
    names = [shortened(labels[position]) for position in kept]
    side = 3.0 + 0.2 * len(kept) + 0.05 * max(map(len, names))
    with canvas(title, side + 1, side) as (figure, axes):
        reach = np.abs(matrix).max() or 1.0
        colours, lowest = (DIVERGING, -reach) if matrix.min() < 0 else ("Blues", 0.0)
        image = axes.imshow(matrix[np.ix_(kept, kept)], cmap=colours, vmin=lowest, vmax=reach)
        axes.set_xticks(range(len(kept)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(kept)), names)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(True)
        figure.colorbar(image, label=measure, shrink=0.8)
    return figure
