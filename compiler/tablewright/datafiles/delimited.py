"""CSV and TSV files, as text."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from tablewright.datafiles.cells import Batch
from tablewright.datafiles.header import HEAD_ROWS, count_filled, count_known, find_header
from tablewright.datafiles.numbers import is_number
from tablewright_runtime.errors import TablewrightError

BLOCK_BYTES = 2**20  # read at a time, and so the limit on the length of a row
_SEPARATORS = "\t;|,"  # a tie goes to the earlier one, since commas also occur inside values
_FEWEST_TO_TELL = 4  # with fewer columns, the commas in an address could pass for a row's


class DelimitedFile:
    typed = False

    def __init__(self, path: Path, expected: Collection[str], encoding: str) -> None:
        self._path, self._encoding, self.share_read = path, encoding, 0.0
        self._blank_lines: list[int] = []
        self._ragged_row: arrow_csv.InvalidRow | None = None
        text = self._top_text()
        self._separator = likeliest_separator(text)
        if self._separator == "," and _is_one_column([row for row, _ in _top_rows(text, ",")], expected):
            self._separator = "\t"
        head = _top_rows(text, self._separator)
        rows = [row for row, _ in head]
        position = find_header(rows, expected, str(path))
        self.header, self._lines_above = head[position]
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
            with self._open(schema) as reader:
                size = self._path.stat().st_size
                for count, block in enumerate(filter(len, reader), 1):
                    skipped = [line for line in self._blank_lines if line > last_row]
                    span = np.arange(last_row + 1, last_row + 1 + len(block) + len(skipped))
                    rows = span[~np.isin(span, skipped)][: len(block)] if skipped else span
                    self._check_closed_quotes(block, rows)
                    last_row, self.share_read = rows[-1], min(1.0, count * BLOCK_BYTES / size)
                    yield Batch(pa.Table.from_batches([block]), rows)
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._explained(error) from None

    def _top_text(self) -> str:
        try:
            with io.TextIOWrapper(pa.input_stream(self._path), self._encoding, newline="") as file:
                return file.read(BLOCK_BYTES).removeprefix("\ufeff")
        except LookupError:
            raise TablewrightError(
                f"There is no text encoding {self._encoding!r}. Use a name such as cp1252, latin-1 or utf-16."
            ) from None
        except UnicodeError as error:
            raise self._explained(error) from None

    def _open(self, schema: pa.Schema) -> arrow_csv.CSVStreamingReader:
        return arrow_csv.open_csv(
            self._path,
            arrow_csv.ReadOptions(
                use_threads=False,  # rows are numbered only on one thread
                block_size=BLOCK_BYTES,
                skip_rows=self._lines_above,
                column_names=schema.names,
                encoding=self._encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._on_ragged_row,
            ),
            arrow_csv.ConvertOptions(
                column_types=schema,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=len(schema) > 1,  # "" alone on a line is a missing value, not an empty row
            ),
        )

    def _on_ragged_row(self, row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(self._separator, "").strip():
            self._ragged_row = row
            return "error"
        self._blank_lines.append(row.number)
        return "skip"

    def _check_closed_quotes(self, block: pa.RecordBatch, rows: NDArray[np.int64]) -> None:
        """A quote left open takes in the rows below it as one value, up to the next quote or the end of the file."""
        last = block.num_columns - 1
        for position, column in enumerate(block.columns):
            text = column.buffers()[2].to_pybytes()
            if b"\n" not in text and b"\r" not in text:
                continue
            for at in pc.indices_nonzero(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
                first, *below = column[at].as_py().splitlines()
                counts = [line.count(self._separator) for line in (first, *filter(None, below))]
                if position == last and at == len(block) - 1:
                    is_open = min(counts[1:], default=-1) >= last
                else:
                    as_rows = [last - position, *[last] * (len(counts) - 2), position]
                    is_open = block.num_columns >= _FEWEST_TO_TELL and counts == as_rows
                if is_open:
                    raise TablewrightError(
                        f"{self._path}, row {rows[at]}: the quote before {first[:60]!r} takes in the rows below it. "
                        "Close or remove it."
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
                f"{self._path} is not {self._encoding.upper()} text. Name its encoding with --encoding, such as cp1252 "
                "or utf-16, or save it as UTF-8 (in Excel, the type 'CSV UTF-8')."
            )
        if "straddl" in str(error):
            return TablewrightError(
                f"{self._path} has a row longer than the limit of {BLOCK_BYTES:,} bytes. "
                "Look for a quote that is not closed, or use Parquet."
            )
        return TablewrightError(f"Cannot read {self._path} as CSV: {error}. Save it again.")


def likeliest_separator(text: str) -> str:
    return max(_SEPARATORS, key=lambda separator: _regularity([row for row, _ in _top_rows(text, separator)]))


def _top_rows(text: str, separator: str) -> list[tuple[list[str], int]]:
    """Each row, with the line that it ends on."""
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]


def _is_one_column(rows: list[list[str]], expected: Collection[str]) -> bool:
    """Whether the commas belong to the values, under a header that is a single name."""
    filled = [row for row in rows if count_filled(row)]
    if len(set(expected)) == 1:
        named = [row for row in filled if count_known(row, expected)]
        return bool(named) and all(len(row) == 1 for row in named)
    values = pa.array([",".join(row).strip() for row in filled[1:] if len(row) > 1], pa.string())
    return not expected and len(filled[0] if filled else ()) == 1 and bool(pc.all(is_number(values)).as_py())


def _regularity(rows: list[list[str]]) -> int:
    """How many rows share the commonest number of fields. The right separator also splits the header."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
