"""Batches of results, written as CSV, TSV or Parquet."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from tablewright.datafiles.cells import any_of, note
from tablewright.datafiles.numbers import is_number
from tablewright.datafiles.reader import OTHER_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import PathLike, replacing

_FORMULA = r"^\s*([=@]|[-+]\s*\S)"


@contextmanager
def table_writer(path: PathLike | None, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yields a function that appends rows. The file appears only if the block succeeds; None is standard output."""
    if path is None:
        yield _delimited_writer(sys.stdout.buffer, schema, ",")
        return
    suffix = Path(path).suffix.lower()
    if suffix in (*WORKBOOK_SUFFIXES, *OTHER_SUFFIXES, ".gz"):
        raise TablewrightError(f"Cannot write {suffix} files such as {path}. End the name in .csv, .tsv or .parquet.")
    with replacing(path) as scratch, scratch.open("wb") as file:
        if suffix in PARQUET_SUFFIXES:
            import pyarrow.parquet as pq

            with pq.ParquetWriter(file, schema) as writer:
                yield writer.write_table
        else:
            yield _delimited_writer(file, schema, "\t" if suffix == ".tsv" else ",")


def _delimited_writer(file: BinaryIO, schema: pa.Schema, separator: str) -> Callable[[pa.Table], None]:
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(_inert(pa.array(schema.names)).to_pylist())
    file.write(header.getvalue().encode())

    def render(table: pa.Table, quoting: str) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        options = arrow_csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        arrow_csv.write_csv(table, sink, options)
        return sink.getvalue()

    def write(table: pa.Table) -> None:
        table = pa.Table.from_arrays(list(map(_inert, table.columns)), schema=schema)
        # Arrow quotes all text or none, and refuses the second where a value needs quotes.
        try:
            file.write(render(table, "none"))
        except pa.ArrowInvalid:
            file.write(render(table, "needed"))

    return write


def _inert(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Puts an apostrophe before text that a spreadsheet would run as a formula. Signed numbers stay as they are."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    suspects = column.filter(pc.match_substring_regex(column, _FORMULA)).unique()
    is_formula = pc.invert(is_number(pc.utf8_rtrim(pc.utf8_lower(pc.utf8_trim_whitespace(suspects)), "%")))
    if not any_of(is_formula):
        return column
    note("Text that a spreadsheet would run as a formula was written after a '. Parquet keeps it unchanged.")
    return pc.if_else(pc.is_in(column, suspects.filter(is_formula)), pc.utf8_replace_slice(column, 0, 0, "'"), column)
