"""The chart in `docs/performance.md`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tablewright.display.drawing import canvas

_DOCS = Path(__file__).parents[1] / "docs"


def speed_chart(file_name: str, ratios: dict[str, list[float]], series: Sequence[str]) -> str:
    """Writes the image beside the page, and gives its name."""
    height = 0.8 / len(series)
    with canvas("Times faster than the fastest peer") as (figure, axes):
        for number, label in enumerate(series):
            places = np.arange(len(ratios)) + (number - (len(series) - 1) / 2) * height
            bars = axes.barh(places, [own[number] for own in ratios.values()], height, label=label)
            axes.bar_label(bars, fmt="%.1fx", padding=3, fontsize=8)
        axes.set_yticks(range(len(ratios)), ratios)
        axes.invert_yaxis()
        axes.legend(title="trees x depth")
        figure.savefig(_DOCS / file_name, dpi=100)
    return file_name
