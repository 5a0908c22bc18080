"""Rows in memory, in a file or on Spark. Each kind can add up a summary of its batches."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablewright.datafiles.cells import Batch, ReadOptions, any_of
from tablewright.datafiles.inference import holds_numbers
from tablewright.datafiles.labels import DATE, LabelMatcher, is_missing
from tablewright.datafiles.numbers import NumberReader
from tablewright.datafiles.reader import DataFile
from tablewright.review.evaluation.periods import TIME_OF_DAY, look_like_dates
from tablewright.review.evaluation.sums import Cells, Sums, added
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Columns
from tablewright_runtime.errors import TablewrightError, listed, suggest
from tablewright_runtime.features import TextFeature
from tablewright_runtime.model import Model

_BATCH_ROWS, _BATCH_CELLS = 2**17, 2**22  # enough to dwarf the cost of adding a batch's sums to the rest


class Roles(NamedTuple):
    """Each is None, the name of a column, or a value for each row."""

    target: Any = None
    sample_weight: Any = None
    exposure: Any = None
    by: Any = None
    baseline: Any = None

    @property
    def names(self) -> list[str]:
        return [name for name in self if isinstance(name, str)]


@dataclass(frozen=True, eq=False)
class Part:
    """A batch of rows, with the values of each role."""

    X: Any
    roles: Roles
    baseline_X: Any = None  # the same rows, as a baseline model reads them
    raw: Floats | None = None  # [N, K] scores that stand for the model's, from fits that did not see these rows
    is_scattered: bool = False  # among partitions, so that a cell's rows may not meet
    given_rows: Floats | None = None  # how many of the user's rows each stands for, where equal ones were merged


class Source(Protocol):
    typed: bool  # its text is meant as it stands

    def add_up(self, summarise: Callable[[Part], Sums], *, features: bool = True) -> Sums: ...


def source_of(data: Any, roles: Roles, model: Model, baseline: Model | None, options: ReadOptions) -> Source:
    is_file = isinstance(data, str | os.PathLike)
    if options and not is_file:
        raise TablewrightError(f"{listed(options)} tells how to read a file, and the data is not one. Leave it out.")
    if not is_file and not hasattr(type(data), "mapInArrow"):
        return InMemory(data, roles)
    for role, given in roles._asdict().items():
        if not isinstance(given, str | None):
            raise TablewrightError(f"With a file or a Spark frame, {role} is the name of a column. Pass its name.")
    return InFile(data, roles, model, baseline, options) if is_file else OnSpark(data, roles, model, baseline)


class InMemory:
    typed = True

    def __init__(self, data: Any, roles: Roles, raw: Floats | None = None, given_rows: Floats | None = None) -> None:
        data = data.collect() if type(data).__name__ == "LazyFrame" else data
        columns = Columns(data)
        if absent := [name for name in roles.names if name not in (columns.names or [])]:
            raise TablewrightError(f"The data has no column {absent[0]!r}. {suggest(absent[0], columns.names or [])}")
        if not columns.n_rows:
            raise TablewrightError("The data has no rows. Pass some.")
        values = Roles(*(columns.as_given(given) if isinstance(given, str) else given for given in roles))
        for role, given in values._asdict().items():
            if hasattr(given, "__len__") and len(given) != columns.n_rows:
                raise TablewrightError(
                    f"{role} has {len(given):,} values for {columns.n_rows:,} rows. Give one for each row."
                )
        self._part = Part(data, values, data, raw, given_rows=given_rows)

    def add_up(self, summarise: Callable[[Part], Sums], *, features: bool = True) -> Sums:
        return summarise(self._part)


class InFile:
    def __init__(self, path: Any, roles: Roles, model: Model, baseline: Model | None, options: ReadOptions) -> None:
        self._roles, self._options = roles, options
        self._file = DataFile(path, model.features, roles.names, **options)
        self._roles_file = DataFile(path, (), [*model.feature_names, *roles.names], **options)
        self._baseline_file = baseline and DataFile(path, baseline.features, roles.names, **options)
        self.typed = self._file.source.typed
        classes = tuple(label for label in model.record.classes if isinstance(label, str))
        self._classes = LabelMatcher(TextFeature(roles.target, classes), None) if classes and roles.target else None
        self._by_holds_numbers: bool | None = None

    def add_up(self, summarise: Callable[[Part], Sums], *, features: bool = True) -> Sums:
        with self._file.batches("Evaluating") as batches:
            joined = map(Batch.joined, _gathered(batches, lambda batch: batch.values.shape))
            sums = added(summarise(self._part(batch, features)) for batch in joined)
        if not sums:
            raise TablewrightError(f"{self._file.path} has column names but no rows. Add the data.")
        return sums

    def _part(self, batch: Batch, features: bool) -> Part:
        roles, file = self._roles, self._roles_file
        numeric = Roles(
            None if self._classes else roles.target, roles.sample_weight, roles.exposure, None, roles.baseline
        )
        table = file.convert(batch, amounts=numeric.names)
        target, baseline = (None if name is None else table[name] for name in (numeric.target, roles.baseline))
        if self._classes:
            target = self._classes.read(*file.cells(batch, [roles.target]))
        weights, exposure = (
            None if name is None else file.amounts(batch, table, name) for name in (roles.sample_weight, roles.exposure)
        )
        part = Part(None, Roles(target, weights, exposure, roles.by and self._by(batch), baseline))
        if not features:
            return part
        return replace(
            part, X=self._file.convert(batch), baseline_X=self._baseline_file and self._baseline_file.convert(batch)
        )

    def _by(self, batch: Batch) -> Any:
        name, missing = self._roles.by, self._options.get("missing")
        [cells] = self._roles_file.cells(batch, [name])
        if self.typed:
            return cells.values
        if self._by_holds_numbers is None:  # the first batch decides for all
            reader = NumberReader(self._options.get("decimal"), missing, {})
            texts = cells.values.unique().drop_null()
            has_dates = any_of(pc.match_substring_regex(texts, DATE)) or look_like_dates(
                ["" if text.isdigit() else re.sub(TIME_OF_DAY, "", text) for text in texts.to_pylist()]
            )
            self._by_holds_numbers = len(texts) > 0 and not has_dates and holds_numbers(cells, reader)
        if self._by_holds_numbers:
            return self._roles_file.convert(batch, amounts=[name])[name]
        coded = cells.values.dictionary_encode()
        labels = [None if is_missing(label, missing) else label for label in coded.dictionary.to_pylist()]
        return pa.array(labels, pa.string()).take(coded.indices)


class OnSpark:
    """Each partition adds up its own rows, and only sums reach the driver."""

    typed = True

    def __init__(self, frame: Any, roles: Roles, model: Model, baseline: Model | None) -> None:
        self._frame, self._roles = frame, roles
        self._features = [*model.feature_names, *(baseline.feature_names if baseline else ())]
        if absent := [name for name in (*self._features, *roles.names) if name not in frame.columns]:
            raise TablewrightError(f"The DataFrame has no column {listed(absent)}. {suggest(absent[0], frame.columns)}")

    def add_up(self, summarise: Callable[[Part], Sums], *, features: bool = True) -> Sums:
        roles = self._roles
        names = list(dict.fromkeys([*roles.names, *(self._features if features else ())]))

        def parts(batches: Iterator[pa.RecordBatch]) -> Iterator[Part]:
            for gathered in _gathered(batches, lambda batch: batch.shape):
                table = pa.Table.from_batches(gathered).rename_columns(names)
                yield Part(
                    table, Roles(*(None if name is None else table[name] for name in roles)), table, is_scattered=True
                )

        def add_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            try:
                sums, error = added(map(summarise, parts(batches))), None
            except TablewrightError as refusal:  # or it would come back as the trace of a failed job
                sums, error = {}, str(refusal)
            yield pa.record_batch([pa.array([_packed(sums, error)], pa.binary())], ["sums"])

        # By position, since `mapInArrow` fails on a name with a dot.
        numbered = self._frame.toDF(*(f"c{place}" for place in range(len(self._frame.columns))))
        chosen = numbered.select(*(f"c{self._frame.columns.index(name)}" for name in names))
        # The checkpoint runs the partitions side by side. The driver then takes their sums one at a time.
        partitions = chosen.mapInArrow(add_partition, "sums binary").localCheckpoint()
        sums = added(_unpacked(bytes(row.sums)) for row in partitions.toLocalIterator())
        if not sums:
            raise TablewrightError("The DataFrame has no rows. Pass some.")
        return sums


def _gathered(batches: Iterable[Any], shape_of: Callable[[Any], Sequence[int]]) -> Iterator[list[Any]]:
    held, n_rows = [], 0
    for batch in batches:
        rows, columns = shape_of(batch)
        held.append(batch)
        if (n_rows := n_rows + rows) >= min(_BATCH_ROWS, _BATCH_CELLS // columns):
            yield held
            held, n_rows = [], 0
    if n_rows:
        yield held


def _packed(sums: Sums, error: str | None) -> bytes:
    def saved(array: Any) -> msgspec.msgpack.Ext:
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        return msgspec.msgpack.Ext(0, buffer.getvalue())

    return msgspec.msgpack.encode([sums, error], enc_hook=saved)


def _unpacked(packed: bytes) -> Sums:
    sums, error = msgspec.msgpack.decode(packed, ext_hook=lambda _, data: np.load(io.BytesIO(data), allow_pickle=False))
    if error:
        raise TablewrightError(error)
    return {name: Cells(**value) if isinstance(value, dict) else value for name, value in sums.items()}
