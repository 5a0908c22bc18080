"""CSV files and worksheets as cells that know where they are."""

import csv
import datetime
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from openpyxl.utils import get_column_letter, quote_sheetname

from tablewright.datafiles.delimited import likeliest_separator
from tablewright.datafiles.xlsx import opened_workbook
from tablewright_runtime.errors import TablewrightError

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
_MOST_BYTES = 2**26
_ESCAPED = re.compile(r"'(?=\s*[-+=@]|[\t\r'])")  # what keeps a spreadsheet from running a text


class Cell(NamedTuple):
    value: Any  # text, a number, a date or None
    origin: str
    row: int  # from 0
    column: int

    @property
    def text(self) -> str:
        return "" if self.value is None else f"{self.value:.15g}" if self.is_stored_number else str(self.value).strip()

    @property
    def is_stored_number(self) -> bool:
        return type(self.value) in (int, float)

    @property
    def address(self) -> str:
        return f"{self.origin}{get_column_letter(self.column + 1)}{self.row + 1}"

    def refusal(self, complaint: str) -> TablewrightError:
        if isinstance(self.value, datetime.date):
            complaint = (
                "is a date, which a spreadsheet makes of a band like 1-2. Format the cell as text, and retype it."
            )
        return TablewrightError(
            f"{self.address} ({self.text[:60]!r}) {complaint}" if self.text else f"{self.address} {complaint}"
        )


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str  # of the worksheet, or of the file without its suffix
    origin: str  # what stands before a cell's address
    rows: list[list[Any]]
    separator: str | None = None

    def cell(self, row: int, column: int) -> Cell:
        return Cell(self.rows[row][column] if column < len(self.rows[row]) else None, self.origin, row, column)

    def filled(self, row: int, columns: range | None = None) -> list[Cell]:
        return [cell for column in columns or range(len(self.rows[row])) if (cell := self.cell(row, column)).text]


def sheets_in(path: Path, encoding: str) -> list[Sheet]:
    """Hidden worksheets are left out."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise TablewrightError(f"{path} is over {_MOST_BYTES >> 20} MB. Give just the tables, without any data.")
        if path.suffix.lower() not in SUFFIXES:
            raise TablewrightError(f"{path} is not a CSV file, an xlsx workbook or a folder. Save it as one.")
        return _worksheets(path) if path.suffix.lower().startswith(".xls") else [_delimited(path, encoding)]
    except OSError as error:
        raise TablewrightError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


def _delimited(path: Path, encoding: str) -> Sheet:
    try:
        text = path.read_bytes().decode(encoding).removeprefix("\ufeff")
        if "\0" in text:
            raise UnicodeError
        separator = likeliest_separator(text)
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t"))
    except (UnicodeError, LookupError, csv.Error):
        raise TablewrightError(
            f"{path} is not {encoding.upper()} text. Name its encoding with encoding= (--encoding), such as cp1252 or "
            "utf-16, or save it as UTF-8 (in Excel, the type 'CSV UTF-8')."
        ) from None
    rows = [[cell[1:] if _ESCAPED.match(cell) else cell for cell in row] for row in rows]
    return Sheet(path.stem, f"{path}: cell ", rows, separator)


def _worksheets(path: Path) -> list[Sheet]:
    sheets = []
    with opened_workbook(path, data_only=True) as book:
        for page in book.worksheets:
            if page.sheet_state == "visible":
                page.reset_dimensions()  # some programs record too small a range
                rows = [list(row) for row in page.iter_rows(values_only=True)]
                sheets.append(Sheet(page.title, f"{path}: {quote_sheetname(page.title)}!", rows))
    return sheets
