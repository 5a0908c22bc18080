"""Lookup tables as real database tables."""

import hashlib
from collections.abc import Iterator
from functools import cached_property

from tablewright import __version__
from tablewright.rating.cell_words import CellWords
from tablewright.targets.sql.arrays import Origin, Pool, Role
from tablewright.targets.sql.query import Query
from tablewright.targets.sql.request import Request, checked_name
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.tables import Table

_ROWS_IN_AN_INSERT = 1000  # SQL Server's limit
_BYTES_IN_AN_INSERT = 200_000
_LONGEST_NAME = 40
_LONGEST_TEXT, _MOST_LABELS = 960, 12  # of a description, and of one feature in it


class StoredTables:
    """Names hold a digest of the contents, so a query can never read the tables of another model."""

    def __init__(self, request: Request, name: str) -> None:
        self.request, self.name = request, checked_name(name)
        if len(name.encode()) > _LONGEST_NAME:
            raise TablewrightError(f"name={name!r} is too long for a table. Use at most {_LONGEST_NAME} bytes.")
        contents = [__version__, request.model.hash, request.dialect.name, *(o.name for o in request.outputs)]
        self._digest = hashlib.sha256(" ".join(contents).encode()).hexdigest()[:8]

    def table_name(self, role: Role) -> str:
        return self.request.table(f"{self.name}_{self._digest}_{role}")

    @cached_property
    def query(self) -> Query:
        return self.request.query(self.request.source_table, stored=self.table_name)

    def script(self) -> list[str]:
        """The statements. Where CREATE TABLE cannot be rolled back, a transaction holds only the rows."""
        dialect, pools = self.request.dialect, self.query.arrays.pools
        creates = [self._create(role) for role in pools]
        inserts = [statement for role, pool in pools.items() for statement in self._inserts(role, pool)]
        if dialect.transaction is None:
            return creates + inserts
        begin, commit = dialect.transaction
        before = [begin, *creates] if dialect.creates_in_transaction else [*creates, begin]
        return [*before, *inserts, commit]

    def _create(self, role: Role) -> str:
        dialect = self.request.dialect
        columns = [f"pos {dialect.integer_type} NOT NULL", f"val {self.query.arrays.type_of(role)} NOT NULL"]
        if role == "cells":
            text = dialect.text_type
            columns += [f"table_no {dialect.integer_type}", f"adds_to {text}", f"features {text}", f"band {text}"]
        return f"CREATE TABLE {self.table_name(role)} ({', '.join(columns)}{dialect.table_columns_end}"

    def _inserts(self, role: Role, pool: Pool) -> Iterator[str]:
        start = f"INSERT INTO {self.table_name(role)} VALUES\n"
        batch, size = [], 0
        for position, row in enumerate(self._rows(role, pool), 1):
            batch.append(f"({position}, {row})")
            size += len(batch[-1].encode()) + 2
            if len(batch) == _ROWS_IN_AN_INSERT or size > _BYTES_IN_AN_INSERT or position == pool.size:
                yield start + ",\n".join(batch)
                batch, size = [], 0

    def _rows(self, role: Role, pool: Pool) -> Iterator[str]:
        dialect = self.request.dialect
        numbers: dict[Table, int] = {}
        words = CellWords(self.request.model.features, _MOST_LABELS)
        for values, origin in zip(pool.lists, pool.origins, strict=True):
            literals = map(str if role == "levels" else dialect.double, values.tolist())
            if origin is None:
                yield from literals
                continue
            features, table = self.request.model.features, origin[1]
            names = _shortened(", ".join(features[column].name for column in table.columns), _LONGEST_TEXT)
            number = numbers.setdefault(table, len(numbers) + 1)
            about = f"{number}, {self._text(self._target(origin))}, {self._text(names)}"
            for literal, band in zip(literals, words.of(table), strict=True):
                yield f"{literal}, {about}, {self._text(_shortened(band, _LONGEST_TEXT))}"

    def _text(self, text: str) -> str:
        """Descriptions are for reading only, so they hold no character that would need a function call."""
        plain = "".join(c if c.isprintable() and c not in "\\$" else " " for c in text)
        return self.request.dialect.string(plain.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}"))

    def _target(self, origin: Origin) -> str:
        name, _, channel = origin
        output = self.request.model.output(name)
        target = f"{name} {channel.output + 1}" if output.ranking else output.columns[channel.output]
        if channel.part == "value":
            return target
        return f"{target}: {channel.part} of {self.request.model.features[channel.column].name}"


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
