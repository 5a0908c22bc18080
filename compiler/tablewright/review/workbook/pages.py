"""Writes sheets row by row. Text is always text: only a `Formula` is calculated."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font, NamedStyle, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.properties import PageSetupProperties

from tablewright.rating.spelling import writable

_YELLOW, _NAVY = PatternFill("solid", fgColor="FFF9DB"), PatternFill("solid", fgColor="1F3A5F")
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"font": Font(name="Calibri", bold=True, size=14)},
    "heading": {
        "font": Font(name="Calibri", bold=True, color="FFFFFF"),
        "fill": _NAVY,
        "alignment": Alignment(wrap_text=True, horizontal="center", vertical="center"),
    },
    "label": {"number_format": "@", "alignment": Alignment(horizontal="left", indent=1)},
    "edge": {"alignment": Alignment(horizontal="right")},
    "amount": {"number_format": "#,##0.0"},
    "share": {"number_format": "0.0%"},
    "factor": {"number_format": "0.000"},
    "selected": {"number_format": "0.000", "fill": _YELLOW},
    "input": {"fill": _YELLOW},
    "label input": {"number_format": "@", "fill": _YELLOW, "alignment": Alignment(horizontal="right")},
    "result": {"font": Font(name="Calibri", bold=True)},
}


class Formula(NamedTuple):
    text: str


class Styled(NamedTuple):
    value: Any
    style: str


def add_styles(book: Any) -> None:
    for name, parts in _STYLES.items():
        book.add_named_style(NamedStyle(f"Tablewright {name}", **{"font": Font(name="Calibri", size=11)} | parts))


def new_sheet(book: Any, title: str, repeats_heading: bool = False) -> Any:
    """It prints one page wide, under its name."""
    sheet = book.create_sheet(title)
    sheet.sheet_properties.pageSetUpPr = PageSetupProperties(fitToPage=True)
    sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0
    sheet.oddHeader.center.text = "&A"
    if repeats_heading:
        sheet.freeze_panes, sheet.print_title_rows = "A2", "1:1"
    return sheet


def headings(texts: Iterable[str]) -> list[Styled]:
    return [Styled(text, "heading") for text in texts]


def write_rows(sheet: Any, widths: Sequence[float], rows: Iterable[Sequence[Any]]) -> None:
    for number, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    for row in rows:
        sheet.append([_cell(sheet, entry) for entry in row])


def _cell(sheet: Any, entry: Any) -> Any:
    value, style = entry if isinstance(entry, Styled) else (entry, None)
    if isinstance(value, Formula):
        cell = WriteOnlyCell(sheet, f"={value.text}")
    elif isinstance(value, str) and value:
        cell = WriteOnlyCell(sheet, writable(value))
        cell.data_type = "s"
    else:
        cell = WriteOnlyCell(sheet, None if value in (None, "") or math.isnan(value) else value)
    if style:
        cell.style = f"Tablewright {style}"
    return cell
