"""CSV and TSV files, as text."""

import codecs
import csv
import io
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from tablewright.datafiles.cells import Batch
from tablewright.datafiles.header import HEAD_ROWS, count_filled, find_header
from tablewright_runtime.errors import TablewrightError

BLOCK_BYTES = 2**20  # read at a time, and so the limit on the length of a row
_SEPARATORS = "\t;|,"  # a tie goes to the earlier one, since commas also occur inside values


class DelimitedFile:
    typed = False

    def __init__(self, path: Path, expected: Collection[str], encoding: str) -> None:
        self._path, self._encoding, self.share_read = path, encoding, 0.0
        self._blank_lines: list[int] = []
        self._ragged_row: arrow_csv.InvalidRow | None = None
        text = self._top_text()
        heads = {separator: _top_rows(text, separator) for separator in _SEPARATORS}
        self._separator = max(heads, key=lambda separator: _regularity([row for row, _ in heads[separator]]))
        rows = [row for row, _ in heads[self._separator]]
        position = find_header(rows, expected, str(path))
        self.header, self._lines_above = heads[self._separator][position]
        # Some programs end only the header, or only the other rows, with a separator.
        first = next(filter(count_filled, rows[position + 1 :]), self.header)
        if not count_filled(self.header[len(first) :] + first[len(self.header) :]):
            self.header = (self.header + [""] * len(first))[: len(first)]
        self._has_rows = first is not rows[position] or len(rows) == HEAD_ROWS

    def batches(self) -> Iterator[Batch]:
        schema = pa.schema((str(position), pa.string()) for position in range(len(self.header)))
        yield Batch(pa.Table.from_batches([], schema), np.empty(0, np.int64))
        if not self._has_rows:
            return
        last_row = self._lines_above
        try:
            with self._as_utf8() as path, self._open(path, schema) as reader:
                size = path.stat().st_size
                for count, block in enumerate(filter(len, reader), 1):
                    self._check_closed_quote(block, last_row)
                    skipped = [line for line in self._blank_lines if line > last_row]
                    span = np.arange(last_row + 1, last_row + 1 + len(block) + len(skipped))
                    rows = span[~np.isin(span, skipped)][: len(block)] if skipped else span
                    last_row, self.share_read = rows[-1], min(1.0, count * BLOCK_BYTES / size)
                    yield Batch(pa.Table.from_batches([block]), rows)
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._explained(error) from None

    def _top_text(self) -> str:
        try:
            with self._text() as file:
                return file.read(BLOCK_BYTES).removeprefix("\ufeff")
        except UnicodeError as error:
            raise self._explained(error) from None
        except LookupError:
            raise TablewrightError(f"There is no encoding {self._encoding!r}. Try utf-8, cp1252 or utf-16.") from None

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self._path), self._encoding, newline="")

    @contextmanager
    def _as_utf8(self) -> Iterator[Path]:
        """Arrow could convert as it reads, but on a thread that calls Python and can hang the exit after an error."""
        if codecs.lookup(self._encoding).name == "utf-8":
            yield self._path
            return
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "data.csv")
            with self._text() as text, path.open("w", encoding="utf-8", newline="") as copy:
                shutil.copyfileobj(text, copy)
            yield path

    def _open(self, path: Path, schema: pa.Schema) -> arrow_csv.CSVStreamingReader:
        return arrow_csv.open_csv(
            path,
            arrow_csv.ReadOptions(
                use_threads=False,  # rows are numbered only on one thread
                block_size=BLOCK_BYTES,
                skip_rows=self._lines_above,
                column_names=schema.names,
            ),
            arrow_csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._on_ragged_row,
            ),
            arrow_csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
        )

    def _on_ragged_row(self, row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(self._separator, "").strip():
            self._ragged_row = row
            return "error"
        self._blank_lines.append(row.number)
        return "skip"

    def _check_closed_quote(self, block: pa.RecordBatch, rows_above: int) -> None:
        """A quote left open in the last column would take in the rest of the file as one value."""
        lines = (block.columns[-1][-1].as_py() or "").splitlines()
        if len(lines) > 1 and all(line.count(self._separator) >= block.num_columns - 1 for line in lines[1:] if line):
            raise TablewrightError(
                f"{self._path}, row {rows_above + len(block)}: the quote before {lines[0][:60]!r} takes in the rows "
                "below it. Close or remove it."
            )

    def _explained(self, error: Exception) -> TablewrightError:
        if row := self._ragged_row:
            return TablewrightError(
                f"{self._path}, row {row.number}: expected {row.expected_columns} values but found "
                f"{row.actual_columns}, in {row.text[:60]!r}. Complete or remove the row, and quote any value that "
                f"holds {self._separator!r}."
            )
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            return TablewrightError(
                f"{self._path} is not {self._encoding} text. Save it as UTF-8 CSV, or name its encoding with "
                "--encoding (Excel on Windows writes cp1252 or utf-16)."
            )
        if "straddl" in str(error):
            return TablewrightError(
                f"{self._path} has a row longer than the limit of {BLOCK_BYTES:,} bytes. "
                "Look for a quote that is not closed, or use Parquet."
            )
        return TablewrightError(f"Cannot read {self._path} as CSV: {error}. Save it again.")


def _top_rows(text: str, separator: str) -> list[tuple[list[str], int]]:
    """Each row, with the line that it ends on."""
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]


def _regularity(rows: list[list[str]]) -> int:
    """How many rows share the commonest number of fields. The right separator also splits the header."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
