"""Models and tables as lines for the screen."""

import math
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from typer import echo

from tablewright.display.text_tables import aligned

if TYPE_CHECKING:
    import pyarrow as pa

    import tablewright as tw

_LONGEST_BAND = 60  # letters, on the screen


def band_lines(model: "tw.Model", table: "pa.Table") -> str:
    """The result of `tw.bands` for the screen, with relativities under a log link."""
    columns, is_whole = table.to_pydict(), bool(model.card and model.card.whole_points)
    base, points = float(table.schema.metadata[b"base"]), ".0f" if is_whole else ".1f"
    heading = f"Base value {base:.4f}, on the {model.link} scale"
    if model.link == "log":
        heading = f"Base rate {math.exp(base):.5g}"
        for name in ("value", "low", "high"):
            columns[name] = [None if value is None else math.exp(min(value, 700)) for value in columns[name]]
        columns = {"relativity" if name == "value" else name: values for name, values in columns.items()}
    if model.card:
        heading += f"; starting points {float(table.schema.metadata[b'base_points']):{points}}"
    columns["table"] = [name if name != before else "" for before, name in pairwise([None, *columns["table"]])]
    columns["band"] = [f"{text[: _LONGEST_BAND - 3]}..." if text[_LONGEST_BAND:] else text for text in columns["band"]]
    formats = {name: ".5g" for name in columns if name.startswith(("slope", "pivot"))}
    formats |= {"rows": ",", "share": ".1%", "events": ",.0f", "points": points}
    return "\n".join([f"{heading}.", "", *aligned(columns, formats, "z.3f")])


def save_and_summarise(model: "tw.Model", output: Path) -> None:
    model.save(output)
    echo(f"{model.summary()}\n\nWrote {output}.")
