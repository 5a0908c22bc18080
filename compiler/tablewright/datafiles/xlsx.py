"""Excel workbooks, as the text of each cell and the numbers that are stored as numbers."""

import datetime
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import openpyxl
import pyarrow as pa

from tablewright.datafiles.cells import Batch
from tablewright.datafiles.header import HEAD_ROWS, count_filled, count_known, find_header
from tablewright_runtime.errors import TablewrightError, listed, suggest

_CELLS_PER_BATCH = 2**16
# What unpacking and parsing a broken workbook can raise.
_DAMAGE = (BadZipFile, ZlibError, EOFError, RuntimeError, SyntaxError, LookupError, TypeError, ValueError)


class Workbook:
    typed = False

    def __init__(self, path: Path, expected: Collection[str], sheet: str | None) -> None:
        self._path, self.share_read = path, 0.0
        with opened_workbook(self._path, data_only=True) as book:
            if sheet is not None and sheet not in book.sheetnames:
                raise TablewrightError(f"{path} has no sheet {sheet!r}. {suggest(sheet, book.sheetnames)}")
            pages = [page for page in book.worksheets if page.title == sheet or (not sheet and _is_shown(page))]
            lengths = {page.title: page.max_row or 1 for page in pages}
            heads = {page.title: [list(map(_text, row)) for row in islice(_rows(page), HEAD_ROWS)] for page in pages}
        self._sheet = self._chosen_sheet(heads, expected)
        self._length = lengths[self._sheet]
        self._header_row = find_header(heads[self._sheet], expected, str(path)) + 1
        head = heads[self._sheet]
        width = max(
            position for row in head for position, text in enumerate(row, 1) if text
        )  # less cells of only style
        self.header = (head[self._header_row - 1] + [""] * width)[:width]

    def batches(self) -> Iterator[Batch]:
        rows, rows_above = islice(self._calculated_rows(), self._header_row, None), self._header_row
        yield self._batch([], rows_above)
        while block := list(islice(rows, _CELLS_PER_BATCH // len(self.header))):
            self.share_read = min(1.0, (rows_above + len(block)) / self._length)
            yield self._batch(block, rows_above)
            rows_above += len(block)

    def _chosen_sheet(self, heads: dict[str, list[list[str]]], expected: Collection[str]) -> str:
        fitness = {
            title: max(((count_known(row, expected), min(2, count_filled(row))) for row in head), default=(0, 0))
            for title, head in heads.items()
        }
        best = [title for title in heads if fitness[title] == max(fitness.values())]
        if len(best) != 1:
            raise TablewrightError(f"The data of {self._path} could be on {listed(best)}. Choose one with --sheet.")
        return best[0]

    def _calculated_rows(self) -> Iterator[tuple[Any, ...]]:
        """Rows of cells. A formula with no saved result would read as empty, so formulas are read too."""
        with ExitStack() as stack:
            book, results = stack.enter_context(opened_workbook(self._path, data_only=False)), None
            for number, row in enumerate(_rows(book[self._sheet]), 1):
                if results is None and any(cell.data_type == "f" for cell in row):
                    calculated = stack.enter_context(opened_workbook(self._path, data_only=True))
                    results = islice(_rows(calculated[self._sheet]), number - 1, None)
                shown = row if results is None else next(results)
                for cell, result in zip(row, shown, strict=True):
                    if cell.data_type == "f" and result.value is None and result.data_type == "n":
                        raise TablewrightError(
                            f"{self._path}: the formula in {cell.coordinate} has no saved result. "
                            "Open the workbook in a spreadsheet program and save it."
                        )
                yield shown

    def _batch(self, block: list[tuple[Any, ...]], rows_above: int) -> Batch:
        texts, numbers = {}, {}
        for position in range(len(self.header)):
            cells = [row[position] if position < len(row) else None for row in block]
            texts[str(position)] = pa.array([_text(cell) or None for cell in cells], pa.string())
            numbers[str(position)] = pa.array(map(_number, cells), pa.float64())
        return Batch(pa.table(texts), np.arange(len(block)) + rows_above + 1, pa.table(numbers))


@contextmanager
def opened_workbook(path: Path, *, data_only: bool) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(path, read_only=True, data_only=data_only)
        with closing(book):
            yield book
    except TablewrightError:
        raise
    except _DAMAGE:
        raise TablewrightError(
            f"{path} is not a whole xlsx workbook: it is empty, damaged or locked by a password. Save it again."
        ) from None


def _is_shown(page: Any) -> bool:
    return bool(page.sheet_state == "visible")


def _rows(page: Any) -> Iterator[tuple[Any, ...]]:
    page.reset_dimensions()  # some programs record too small a range, which would cut the data short
    yield from page.iter_rows()


def _number(cell: Any) -> float | None:
    return float(cell.value) if cell is not None and type(cell.value) in (int, float) else None


def _text(cell: Any) -> str:
    if cell is None or (value := cell.value) is None:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float) and cell.number_format.endswith("%"):
        return f"{value * 100:.15g}%"
    if type(value) in (int, float) and float(value).is_integer() and abs(value) < 1e21:
        # The format 000000 is how a spreadsheet shows a numeric id with its zeros.
        return str(int(value)).zfill(0 if cell.number_format.strip("0") else len(cell.number_format))
    return str(value)
