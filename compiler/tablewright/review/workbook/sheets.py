"""Reads the rows of a workbook's tables. Every refusal names a cell."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import openpyxl
from openpyxl.utils import get_column_letter, quote_sheetname
from openpyxl.worksheet.cell_range import CellRange

from tablewright.rating.listing import Listing
from tablewright.rating.plan import REFUSED, Units
from tablewright.rating.spelling import BadCell, Labels, is_blank, number_in
from tablewright.review.workbook.original import (
    BASE_HEADINGS,
    HIDDEN_SHEET,
    POINTS_HEADINGS,
    POINTS_SHEET,
    SUMMARY_SHEET,
    Original,
)
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.files import PathLike

_MOST_UNPACKED_BYTES = 2**30
_HEAD_ROWS, _MOST_COLUMNS = 50, 256  # within which headings are looked for
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_TOTAL = re.compile(r"\s*(grand total|totals?|sum|all|overall|(weighted )?(average|mean)):?\s*\Z", re.IGNORECASE)


class Row(NamedTuple):
    number: int
    bands: tuple[Any, ...]
    indicated: Any
    selected: float
    refused: bool = False  # the cell says so, and `selected` is the indicated value
    typed_at: str | None = None  # the cell of points that gave `selected`


class PointsLine(NamedTuple):
    number: int
    table: Any
    band: Any
    typed: Any


@dataclass(frozen=True, eq=False)
class Page:
    path: PathLike
    title: str
    columns: Sequence[int]  # from 0: those of the bands, then the indicated and the selected value
    rows: list[Row]

    def cell(self, row_number: int, position: int = -1) -> str:
        return f"{quote_sheetname(self.title)}!{get_column_letter(self.columns[position] + 1)}{row_number}"

    def edited_cell(self, row: Row) -> str:
        return row.typed_at or self.cell(row.number)

    def refusal(self, row_number: int, position: int, complaint: object) -> TablewrightError:
        return TablewrightError(f"{self.path}: {self.cell(row_number, position)} {complaint}")


class Book:
    def __init__(self, path: PathLike, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._results = self._load(data_only=True)
        self._titles: list[str] = [sheet.title for sheet in self._results.worksheets]
        self._heads: dict[str, list[tuple[Any, ...]]] = {}

    def original(self) -> Original:
        if HIDDEN_SHEET not in self._titles:
            raise TablewrightError(
                f"{self._path} lacks the hidden sheet {HIDDEN_SHEET!r} that holds its model. Edit a file that "
                "export_workbook wrote, and keep all its sheets."
            )
        return Original.read((row[0] for row in self.rows(HIDDEN_SHEET)), self._path)

    def rows(self, title: str) -> Iterator[tuple[Any, ...]]:
        sheet = self._results[title]
        sheet.reset_dimensions()  # some programs record too small a range
        yield from sheet.iter_rows(max_col=_MOST_COLUMNS, values_only=True)

    def base(self, units: Units) -> Page:
        title = self._title(SUMMARY_SHEET, set(BASE_HEADINGS).issubset, self._titles)
        heading: tuple[Any, ...] = ()
        for number, row in enumerate(self.rows(title), 1):
            if units.base in row and heading:
                return self._page(title, self._columns(title, heading, BASE_HEADINGS), [(number, row)], units)
            heading = row if BASE_HEADINGS[-1] in row else heading
        raise TablewrightError(
            f"{self._path}: sheet {title!r} has no row {units.base!r} under {BASE_HEADINGS[-1]!r}. Put it back."
        )

    def points(self) -> tuple[Page, list[PointsLine]] | None:
        """None if the sheet was deleted."""
        is_heading = set(POINTS_HEADINGS).issubset
        if POINTS_SHEET not in self._titles and not self._holding(is_heading, self._titles):
            return None
        title = self._title(POINTS_SHEET, is_heading, self._titles)
        rows = enumerate(self.rows(title), 1)
        heading = next((row for number, row in rows if is_heading(row) or number > _HEAD_ROWS), ())
        columns = self._columns(title, heading, POINTS_HEADINGS)
        lines = (PointsLine(number, *(row[column] for column in columns)) for number, row in rows)
        kept = [
            line
            for line in lines
            if not is_blank(line.band) or not (is_blank(line.typed) or _TOTAL.match(str(line.table)))
        ]
        self._refuse_merged_cells(title, columns[-1:], {line.number for line in kept})
        return Page(self._path, title, columns, []), kept

    def tables(self, titles: Sequence[str], tables: Sequence[Listing], units: Units) -> list[Page]:
        """A sheet that was renamed is known by its headings."""
        others = [title for title in self._titles if title not in titles]
        pages = []
        for title, table in zip(titles, tables, strict=True):
            is_heading = partial(_is_heading_of, table, units)
            pages.append(self._table(self._title(title, is_heading, others), table, units))
            if title in self._titles and (copies := self._holding(is_heading, others)):
                warnings.warn(f"Sheet {copies[0]!r} looks like a copy. Only {title!r} is read.", stacklevel=3)
            others = [other for other in others if other != pages[-1].title]
        return pages

    def _title(self, exported: str, is_mark: Callable[[tuple[Any, ...]], bool], others: Sequence[str]) -> str:
        found = [exported] if exported in self._titles else self._holding(is_mark, others)
        if len(found) != 1:
            remedy = f"Give that name to the one of {listed(found)} that counts." if found else "Put it back."
            raise TablewrightError(f"{self._path} has no sheet {exported!r}. {remedy}")
        return found[0]

    def _holding(self, is_mark: Callable[[tuple[Any, ...]], bool], titles: Sequence[str]) -> list[str]:
        for title in titles:
            if title not in self._heads:
                self._heads[title] = list(islice(self.rows(title), _HEAD_ROWS))
        return [title for title in titles if any(map(is_mark, self._heads[title]))]

    def _table(self, title: str, table: Listing, units: Units) -> Page:
        """Rows may be in any order, and the user may have added titles, notes, totals or columns of working."""
        rows = enumerate(self.rows(title), 1)
        heading = next((row for number, row in rows if units.selected in row or number > _HEAD_ROWS), ())
        columns = self._columns(title, heading, [*table.headers, units.indicated, units.selected])
        filled = [(number, row) for number, row in rows if not _is_remark([row[c] for c in columns], table)]
        if not filled:
            raise TablewrightError(f"{self._path}: sheet {title!r} has no rows. Put them back.")
        self._refuse_merged_cells(title, [*columns[:-2], columns[-1]], {number for number, _ in filled})
        return self._page(title, columns, filled, units)

    def _columns(self, title: str, heading: tuple[Any, ...], wanted: Sequence[str]) -> list[int]:
        for name in wanted[::-1]:
            if heading.count(name) != 1:
                problem = "two columns" if name in heading else "no column"
                raise TablewrightError(f"{self._path}: sheet {title!r} has {problem} {name!r}. It needs exactly one.")
        return [heading.index(name) for name in wanted]

    def _refuse_merged_cells(self, title: str, columns: Sequence[int], numbers: set[int]) -> None:
        """LibreOffice keeps the values that merged cells hide. openpyxl's quick reader does not list the merges."""
        with self._results[title]._get_source() as source:
            merges = _MERGE.findall(source.read())
        for cells in (CellRange(merge.decode()) for merge in merges):
            hidden = (cell for cell in product(numbers, columns) if cell != (cells.min_row, cells.min_col - 1))
            if any(cells.min_row <= r <= cells.max_row and cells.min_col <= c + 1 <= cells.max_col for r, c in hidden):
                raise TablewrightError(
                    f"{self._path}: {quote_sheetname(title)}!{cells} are merged cells. Unmerge them, and fill in each. "
                    "To merge bands, widen one row and delete the others."
                )

    def _page(self, title: str, columns: list[int], rows: list[tuple[int, tuple[Any, ...]]], units: Units) -> Page:
        page = Page(self._path, title, columns, [])
        for number, row in rows:
            *bands, indicated, selected = (row[column] for column in columns)
            if selected is None and self._load(data_only=False)[title].cell(number, columns[-1] + 1).data_type == "f":
                raise page.refusal(number, -1, "is a formula with no result. Save the file in a spreadsheet program.")
            refused = str(selected).strip().casefold() == REFUSED and not is_blank(indicated)
            try:
                value = number_in(indicated if refused else selected)
            except BadCell as error:
                raise page.refusal(number, -1, error) from None
            if units.multiply and value <= 0:
                raise page.refusal(number, -1, f"is {value:g}, but a relativity or a rate must be above 0. Correct it.")
            page.rows.append(Row(number, tuple(bands), indicated, value, refused))
        return page

    def _load(self, data_only: bool) -> Any:
        file = self._stack.enter_context(Path(self._path).open("rb"))  # noqa: SIM115
        if sum(part.file_size for part in ZipFile(file).infolist()) > _MOST_UNPACKED_BYTES:
            raise TablewrightError(f"{self._path} unpacks to over 1 GB. Remove the sheets that were added to it.")
        return self._stack.enter_context(closing(openpyxl.load_workbook(file, read_only=True, data_only=data_only)))


def _is_heading_of(table: Listing, units: Units, row: tuple[Any, ...]) -> bool:
    """An interaction's headings include those of its features' own tables."""
    return units.selected in row and {s.headers[-1] for s in table.spellings}.intersection(row) == {
        table.spellings[column].headers[-1] for column in table.source.columns
    }


def _is_remark(cells: Sequence[Any], table: Listing) -> bool:
    """A blank row, a note or a total. Were it meant as a band, that band is refused as a gap."""
    *bands, _, selected = cells
    match [(position, cell) for position, cell in enumerate(bands) if not is_blank(cell)]:
        case []:
            return is_blank(selected)
        case [(position, str(text))]:
            spelling = table.spellings[table.source.columns[0]]
            is_band = text.strip() in spelling.names if isinstance(spelling, Labels) else position == 2
            return not is_band and (is_blank(selected) or bool(_TOTAL.match(text)))
    return False


@contextmanager
def opened(path: PathLike) -> Iterator[Book]:
    try:
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            yield Book(path, stack)
    except OSError as error:
        raise TablewrightError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except (BadZipFile, KeyError, SyntaxError, ZlibError):
        raise TablewrightError(
            f"{path} is not a whole xlsx workbook: it is of another kind, damaged or locked by a password. "
            "Save it as .xlsx."
        ) from None
