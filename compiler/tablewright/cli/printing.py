"""Tables as lines for the screen."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

    import tablewright as tw

_LONGEST_BAND = 60  # letters, on the screen


def band_lines(model: "tw.Model", table: "pa.Table") -> str:
    """The result of `tw.bands` for the screen, with relativities under a log link."""
    import pyarrow as pa
    import pyarrow.compute as pc

    base, is_whole = float(table.schema.metadata[b"base"]), bool(model.card and model.card.whole_points)
    heading = f"Base value {base:.4f}, on the {model.link} scale"
    if model.link == "log":
        heading = f"Base rate {pc.exp(base).as_py():.5g}"
        for name in ("value", "low", "high"):
            title = "relativity" if name == "value" else name
            table = table.set_column(table.column_names.index(name), title, pc.exp(table[name]))
    if model.card:
        heading += f"; starting points {float(table.schema.metadata[b'base_points']):.{0 if is_whole else 1}f}"
    names, words = table["table"].to_pylist(), table["band"].to_pylist()
    firsts = [name if name != before else "" for name, before in zip(names, [None, *names], strict=False)]
    words = [text if len(text) <= _LONGEST_BAND else f"{text[: _LONGEST_BAND - 3]}..." for text in words]
    table = table.set_column(0, "table", pa.array(firsts, pa.string())).set_column(
        1, "band", pa.array(words, pa.string())
    )
    formats = {"rows": ",", "share": ".1%", "events": ",.0f", "points": ".0f" if is_whole else ".1f"}
    return f"{heading}.\n\n{aligned(table, formats | dict.fromkeys(('slope', 'pivot'), '.5g'))}"


def aligned(table: "pa.Table", formats: Mapping[str, str]) -> str:
    """Without the columns that are empty. Numbers have three decimals unless `formats` says otherwise."""
    columns = []
    for name, values in table.to_pydict().items():
        if known := [value for value in values if value is not None]:
            is_text = isinstance(known[0], str)
            spec = "" if is_text else formats.get(name, "z.3f")
            texts = [name, *("" if value is None else " ".join(format(value, spec).splitlines()) for value in values)]
            width = max(map(len, texts))
            columns.append([text.ljust(width) if is_text else text.rjust(width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
