"""Reads the rows of a workbook's tables. Every refusal names a cell."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import openpyxl
from openpyxl.utils import get_column_letter, quote_sheetname

from tablewright.review.rating.bands import BadCell, is_blank, number_in
from tablewright.review.rating.plan import Units
from tablewright.review.workbook.original import HIDDEN_SHEET, SUMMARY_SHEET, Original
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import PathLike

_MOST_UNPACKED_BYTES = 2**30
_HEAD_ROWS, _MOST_COLUMNS = 50, 256  # within which headings are looked for


class Row(NamedTuple):
    number: int
    bands: tuple[Any, ...]
    indicated: Any
    selected: float


@dataclass(frozen=True, eq=False)
class Page:
    path: PathLike
    title: str
    columns: Sequence[int]  # from 0: those of the bands, then the indicated and the selected value
    rows: list[Row]

    def cell(self, row_number: int, position: int = -1) -> str:
        return f"{quote_sheetname(self.title)}!{get_column_letter(self.columns[position] + 1)}{row_number}"

    def refusal(self, row_number: int, position: int, complaint: object) -> TablewrightError:
        return TablewrightError(f"{self.path}: {self.cell(row_number, position)} {complaint}")


class Book:
    def __init__(self, path: PathLike, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._results = self._load(data_only=True)

    def original(self) -> Original:
        if HIDDEN_SHEET not in self._results.sheetnames:
            raise TablewrightError(
                f"{self._path} lacks the hidden sheet {HIDDEN_SHEET!r} that holds its model. Edit a file that "
                "export_workbook wrote, and keep all its sheets."
            )
        return Original.read((row[0] for row in self.rows(HIDDEN_SHEET)), self._path)

    def rows(self, title: str) -> Iterator[tuple[Any, ...]]:
        if title not in self._results.sheetnames:
            raise TablewrightError(f"{self._path} has no sheet {title!r}. Put it back under that name.")
        sheet = self._results[title]
        sheet.reset_dimensions()  # some programs record too small a range
        yield from sheet.iter_rows(max_col=_MOST_COLUMNS, values_only=True)

    def base(self, units: Units) -> Page:
        for number, row in enumerate(self.rows(SUMMARY_SHEET), 1):
            if units.base in row[:-2]:
                first = row.index(units.base)
                return self._page(SUMMARY_SHEET, [first + 1, first + 2], [(number, row)], units)
        raise TablewrightError(f"{self._path}: sheet {SUMMARY_SHEET!r} has no row {units.base!r}. Put it back.")

    def table(self, title: str, headers: Sequence[str], units: Units) -> Page:
        """Rows may be in any order, and the user may have added titles above them or columns of working."""
        wanted, rows = [*headers, units.indicated, units.selected], enumerate(self.rows(title), 1)
        heading = next((row for number, row in rows if units.selected in row or number > _HEAD_ROWS), ())
        for name in wanted[::-1]:
            if heading.count(name) != 1:
                problem = "two columns" if name in heading else "no column"
                raise TablewrightError(f"{self._path}: sheet {title!r} has {problem} {name!r}. It needs exactly one.")
        columns = [heading.index(name) for name in wanted]
        read = [*columns[:-2], columns[-1]]
        filled = [(number, row) for number, row in rows if not all(is_blank(row[column]) for column in read)]
        if not filled:
            raise TablewrightError(f"{self._path}: sheet {title!r} has no rows. Put them back.")
        return self._page(title, columns, filled, units)

    def _page(self, title: str, columns: list[int], rows: list[tuple[int, tuple[Any, ...]]], units: Units) -> Page:
        page = Page(self._path, title, columns, [])
        for number, row in rows:
            *bands, indicated, selected = (row[column] for column in columns)
            if selected is None and self._load(data_only=False)[title].cell(number, columns[-1] + 1).data_type == "f":
                raise page.refusal(number, -1, "is a formula with no result. Save the file in a spreadsheet program.")
            try:
                value = number_in(selected)
            except BadCell as error:
                raise page.refusal(number, -1, error) from None
            if units.multiply and value <= 0:
                raise page.refusal(number, -1, f"is {value:g}, but a relativity or a rate must be above 0. Correct it.")
            page.rows.append(Row(number, tuple(bands), indicated, value))
        return page

    def _load(self, data_only: bool) -> Any:
        file = self._stack.enter_context(Path(self._path).open("rb"))  # noqa: SIM115
        if sum(part.file_size for part in ZipFile(file).infolist()) > _MOST_UNPACKED_BYTES:
            raise TablewrightError(f"{self._path} unpacks to over 1 GB. Remove the sheets that were added to it.")
        return self._stack.enter_context(closing(openpyxl.load_workbook(file, read_only=True, data_only=data_only)))


@contextmanager
def opened(path: PathLike) -> Iterator[Book]:
    try:
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            yield Book(path, stack)
    except OSError as error:
        raise TablewrightError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except (BadZipFile, KeyError, ParseError, ZlibError):
        raise TablewrightError(
            f"{path} is not a whole xlsx workbook: it is of another kind, damaged or locked by a password. "
            "Save it as .xlsx."
        ) from None
