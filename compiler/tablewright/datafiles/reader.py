"""A data file's columns as numbers and labels, whole or batch by batch."""

import re
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tablewright.datafiles.cells import Batch, Cells, Faults, ReadOptions, Source, note
from tablewright.datafiles.delimited import DelimitedFile
from tablewright.datafiles.header import match_columns
from tablewright.datafiles.inference import holds_numbers
from tablewright.datafiles.labels import LabelMatcher, read_labels
from tablewright.datafiles.numbers import NumberReader, is_number_type
from tablewright.datafiles.spellings import Spellings
from tablewright.display.progress import progress
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.files import PathLike
from tablewright_runtime.notation import Notation

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".json", ".jsonl", ".feather", ".sas7bdat", ".dta", ".pkl", ".zip")
_PROGRESS_STEPS = 1000
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totaal|totale|sum|summe|gesamt):?", re.IGNORECASE)


def read_table(
    path: PathLike, features: Sequence[Feature] = (), columns: Sequence[str] = (), **options: Unpack[ReadOptions]
) -> pa.Table:
    """Reads a CSV, TSV, Parquet or xlsx file.

    Args:
        path: The file.
        features: A model's `features`, to give under its names, types and labels.
        columns: Further columns, whose types are inferred. With neither, every column is given.
        **options: Answers to what a file can leave open: `decimal`, `encoding`, `missing`, `sheet`, `text`, `numeric`.
    """
    file = DataFile(path, features, columns, **options)
    return file.convert(file.read(), columns if features or columns else file.names)


class DataFile:
    """`features` and `columns` are what the file must have. They also help to find its header."""

    def __init__(
        self,
        path: PathLike,
        features: Sequence[Feature] = (),
        columns: Sequence[str] = (),
        **options: Unpack[ReadOptions],
    ) -> None:
        self.path, self._features, self._missing = Path(path), features, options.get("missing")
        notations = {f.name: f.notation or Notation() for f in features if isinstance(f, NumericFeature)}
        self._numbers = NumberReader(options.get("decimal"), self._missing, notations)
        self._matchers = {f.name: LabelMatcher(f, self._missing) for f in features if isinstance(f, TextFeature)}
        needed = [*(feature.name for feature in features), *columns]
        with self._reading():
            self.source = _open(self.path, needed, options)
        self._positions = self.find(needed)
        self._text = {*self.find(options.get("text", ())).values()}
        self._numeric = {*self.find(options.get("numeric", ())).values()}

    @property
    def names(self) -> list[str]:
        """The columns that have a name."""
        return [name for name in map(self._title, range(len(self.source.header))) if name.strip()]

    def titles(self, names: Sequence[str]) -> list[str]:
        """These columns, as the file spells them."""
        return list(map(self._title, self.find(names).values()))

    def has(self, name: str) -> bool:
        return bool(match_columns([name], self.source.header, str(self.path)))

    def find(self, names: Sequence[str]) -> dict[str, int]:
        """The position of each of these columns."""
        positions = match_columns(names, self.source.header, str(self.path))
        if absent := [name for name in dict.fromkeys(names) if name not in positions]:
            taken = {self.source.header[position].strip() for position in positions.values()}
            spare = [name for name in self.names if name.strip() not in taken]
            hint = suggest(absent[0], spare) if spare else "Add it."
            if all(self.has(part) for part in absent[0].split(",")) and "," in absent[0]:
                hint = "Name the columns one at a time, repeating the option."
            raise TablewrightError(f"{self.path} has no column {listed(absent)}. {hint}")
        return positions

    @contextmanager
    def batches(self, activity: str = "Reading") -> Iterator[Iterator[Batch]]:
        """The rows in order, less empty ones, with a progress bar. The first batch has no rows and gives the types."""
        with progress(f"{activity} data", _PROGRESS_STEPS) as advance, closing(self._batches(advance)) as batches:
            yield batches

    def _batches(self, advance: Callable[[int], None]) -> Generator[Batch, None, None]:
        n_empty, last, steps_shown = 0, None, 0
        with self._reading():
            for batch in self.source.batches():
                if not self.source.typed and (empty := _empty_rows(batch.values)).any():
                    batch, n_empty = batch.filter(~empty), n_empty + int(empty.sum())
                if len(self.source.header) == 1:
                    self._check_no_gap(batch.rows if last is None else np.append(last.rows[-1], batch.rows))
                last = batch if len(batch.rows) else last
                yield batch
                advance((steps := int(self.source.share_read * _PROGRESS_STEPS)) - steps_shown)
                steps_shown = steps
        if last is not None and not self.source.typed:
            self._check_no_total(last)
        if n_empty:
            note(f"Skipped {n_empty:,} empty {'row' if n_empty == 1 else 'rows'} in {self.path}.")

    def read(self) -> Batch:
        """All rows at once."""
        with self.batches() as batches:
            whole = Batch.joined(list(batches))
        if not len(whole.rows):
            raise TablewrightError(f"{self.path} has column names but no rows. Add the data.")
        return whole

    def cells(self, batch: Batch, names: Sequence[str]) -> list[Cells]:
        """These columns as the file has them."""
        positions = self._positions_of(names)
        return [
            Cells(
                str(self.path),
                name,
                _whole(batch.values.column(positions[name])),
                batch.rows,
                None if batch.stored is None else _whole(batch.stored.column(positions[name])),
                self.source.typed,
            )
            for name in names
        ]

    def convert(self, batch: Batch, inferred: Sequence[str] = (), amounts: Sequence[str] = ()) -> pa.Table:
        """The features, then columns whose types are to be inferred, then columns known to be numbers."""
        numeric = {feature.name for feature in self._features if isinstance(feature, NumericFeature)}.union(amounts)
        names = list(dict.fromkeys([*(feature.name for feature in self._features), *inferred, *amounts]))
        arrays, spellings, numbers, faults = {}, dict[str, Spellings](), [], Faults()
        for cells in self.cells(batch, names):
            name, position = cells.name, self._positions[cells.name]
            with faults.gathering():
                if name in self._matchers:
                    arrays[name] = self._matchers[name].read(cells)
                elif name in numeric or position in self._numeric:
                    numbers.append(cells)
                elif position in self._text or (cells.is_text and not holds_numbers(cells, self._numbers)):
                    arrays[name], spellings[name] = read_labels(cells, self._missing, declared=position in self._text)
                elif cells.is_text or is_number_type(cells.values.type):
                    numbers.append(cells)
                else:
                    arrays[name] = cells.values
        with faults.gathering():
            arrays.update(zip((cells.name for cells in numbers), self._numbers.read(numbers), strict=True))
        faults.raise_any()
        spellings |= {cells.name: self._numbers.spellings(cells) for cells in numbers if cells.name not in numeric}
        metadata = {name: found.as_metadata() for name, found in spellings.items()}
        schema = pa.schema(pa.field(name, arrays[name].type, metadata=metadata.get(name)) for name in names)
        return pa.Table.from_arrays([arrays[name] for name in names], schema=schema)

    def labels_as_written(self, batch: Batch) -> pa.Table:
        """The text features that the file holds as text, with nothing mended."""
        return pa.table({cells.name: cells.values for cells in self.cells(batch, [*self._matchers]) if cells.is_text})

    def amounts(self, batch: Batch, converted: pa.Table, name: str) -> Floats:
        """A column of weights or exposures, which `convert` has read."""
        amounts = np.asarray(converted[name], np.float64)
        if self._numbers.unit(name) == "%":
            raise TablewrightError(
                f"{name!r} of {self.path} holds percentages. Write it as plain numbers: 0.5 for 50%."
            )
        if (wrong := ~(np.isfinite(amounts) & (amounts >= 0))).any():
            [cells] = self.cells(batch, [name])
            raise cells.refusal(pa.array(wrong), "but it must be a number of 0 or more. Correct it, or remove the row.")
        return amounts

    def _title(self, position: int) -> str:
        title = self.source.header[position]
        return title if self.source.typed else title.strip()

    def _positions_of(self, names: Sequence[str]) -> dict[str, int]:
        if new := [name for name in names if name not in self._positions]:
            self._positions |= self.find(new)
        return self._positions

    def _check_no_gap(self, rows: NDArray[np.int64]) -> None:
        """With one column there is no key, so skipping a missing value would shift the scores below it."""
        if (gaps := np.diff(rows) > 1).any():
            raise TablewrightError(
                f"{self.path}, row {rows[gaps.argmax()] + 1}: an empty row in a file of one column could be a missing "
                "value. Write NA there, or remove the row."
            )

    def _check_no_total(self, batch: Batch) -> None:
        columns = batch.values.columns
        column = next((column for column in columns if (column[-1].as_py() or "").strip()), columns[0])
        label = column[-1].as_py()
        if _TOTAL.fullmatch(label.strip()) and len(column) > 1 and column.to_pylist().count(label) == 1:
            known = any(label in feature.codes for feature in self._features if isinstance(feature, TextFeature))
            if not known:
                raise TablewrightError(
                    f"{self.path}, row {batch.rows[-1]}: {label!r} starts a row of totals. Remove it."
                )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError, pa.ArrowException) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise TablewrightError(f"Cannot read {self.path}: {reason}. Check the file, or save it again.") from None


def _open(path: Path, expected: Collection[str], options: ReadOptions) -> Source:
    suffix = path.suffix.lower()
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise TablewrightError(f"{path} {problem}. Give the path of one CSV, TSV, Parquet or xlsx file.")
    if suffix in OTHER_SUFFIXES:
        raise TablewrightError(f"Cannot read {suffix} files such as {path}. Save it as CSV, TSV, Parquet or xlsx.")
    if suffix in PARQUET_SUFFIXES:
        from tablewright.datafiles.parquet import ParquetFile

        return ParquetFile(path)
    if suffix in WORKBOOK_SUFFIXES:
        from tablewright.datafiles.xlsx import Workbook

        return Workbook(path, expected, options.get("sheet"))
    return DelimitedFile(path, expected, options.get("encoding") or "utf-8")


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])


def _empty_rows(table: pa.Table) -> NDArray[np.bool_]:
    if table.num_columns == 1:
        return np.asarray(_whole(table.column(0)).is_null())
    empty = np.ones(len(table), np.bool_)
    for column in table.columns:
        if not empty.any():
            break
        filled = pc.utf8_length(pc.utf8_trim_whitespace(_whole(column)))
        empty[np.asarray(pc.indices_nonzero(filled), np.intp)] = False
    return empty
