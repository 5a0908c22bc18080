"""What a file holds before it is understood, whatever its format."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tablewright_runtime.errors import TablewrightError

_REMEDY_IN_A_FRAME = "Convert the column to numbers, or name it in categorical_features if it holds labels."


class ReadOptions(TypedDict, total=False):
    """Answers to what a file can leave open."""

    decimal: str | None  # "." or ","
    encoding: str | None  # of a text file, by Python's name for it. UTF-8 by default
    missing: Sequence[str] | None  # the spellings of a missing value, in place of the usual ones
    sheet: str | None
    text: Sequence[str]  # columns that hold labels, whatever they look like
    numeric: Sequence[str]  # columns that hold numbers, whatever they look like


class DataNote(UserWarning):
    """Something that the reader did to the data, and that its owner should know."""


def note(message: str) -> None:
    warnings.warn(message, DataNote, stacklevel=1)  # from one place, so that Python shows each text once


@dataclass(frozen=True, eq=False)
class Batch:
    values: pa.Table  # text as typed with null for an empty cell, or Parquet's own types
    rows: NDArray[np.int64]  # the number of each row in the file, from 1
    stored: pa.Table | None = None  # a workbook's numeric cells, with null for the others

    def filter(self, keep: NDArray[np.bool_]) -> "Batch":
        stored = None if self.stored is None else self.stored.filter(keep)
        return Batch(self.values.filter(keep), self.rows[keep], stored)

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        stored = [batch.stored for batch in batches if batch.stored is not None]
        return Batch(
            pa.concat_tables(batch.values for batch in batches),
            np.concatenate([batch.rows for batch in batches]),
            pa.concat_tables(stored) if stored else None,
        )


class Source(Protocol):
    header: list[str]
    typed: bool  # the file declares its types, so that its text is meant as it stands
    share_read: float

    def batches(self) -> Iterator[Batch]:
        """At least one batch, which may have no rows."""


@dataclass(frozen=True, eq=False)
class Cells:
    """One column of a batch."""

    origin: str
    name: str
    values: pa.Array
    rows: NDArray[np.int64]
    stored: pa.Array | None
    typed: bool
    in_frame: bool = False  # given to an estimator, which has none of the reader's options

    @property
    def is_text(self) -> bool:
        return bool(self.values.type in (pa.string(), pa.large_string()))

    def refusal(self, faulty: pa.Array, complaint: str, remedy: str = "") -> TablewrightError:
        """An error about the first cell for which `faulty` is true. A `remedy` names the reader's options."""
        if remedy:
            complaint += f" {_REMEDY_IN_A_FRAME if self.in_frame else remedy}"
        position = pc.indices_nonzero(faulty)[0].as_py()
        value = self.values[position].as_py()
        shown = "nothing" if value is None else repr(value[:60] if isinstance(value, str) else value)
        return TablewrightError(f"{self.origin}, row {self.rows[position]}: {self.name!r} holds {shown}, {complaint}")


class Faults:
    """Gathers the refusal of each column, so that one run names them all."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except TablewrightError as error:
            self._messages.append(str(error))

    def raise_any(self) -> None:
        if self._messages:
            raise TablewrightError("\n".join(self._messages))


def any_of(mask: pa.Array) -> bool:
    return bool(pc.any(mask).as_py())


def blanked(values: pa.Array, mask: Any) -> pa.Array:
    """The values, with null where the mask is true."""
    return pc.if_else(mask, pa.nulls(len(values), values.type), values)
