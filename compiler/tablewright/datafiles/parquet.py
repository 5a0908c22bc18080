"""Parquet files, in their own types."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.datafiles.cells import Batch

_CELLS_PER_BATCH = 2**19


class ParquetFile:
    typed = True

    def __init__(self, path: Path) -> None:
        self._path, self.share_read = path, 0.0
        self._schema = pq.read_schema(path)
        self.header: list[str] = self._schema.names

    def batches(self) -> Iterator[Batch]:
        yield _batch(pa.Table.from_batches([], self._schema), 0)
        with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=2**16, page_checksum_verification=True) as file:
            rows_above = 0
            for block in file.iter_batches(max(1024, _CELLS_PER_BATCH // len(self.header)), use_threads=False):
                block.validate(full=True)  # Arrow does not check text as it reads
                self.share_read = (rows_above + len(block)) / file.metadata.num_rows
                yield _batch(pa.Table.from_batches([block]), rows_above)
                rows_above += len(block)


def _batch(table: pa.Table, rows_above: int) -> Batch:
    plain = pa.Table.from_arrays(list(map(_plain, table.columns)), list(map(str, range(table.num_columns))))
    return Batch(plain, np.arange(len(table)) + rows_above + 1)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if str(column.type) == "extension<arrow.uuid>":
        return pa.chunked_array([[value and str(value) for value in column.to_pylist()]], pa.string())
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    return column.cast(pa.string()) if column.type in (pa.string_view(), pa.null()) else column
