"""What a session on any SQL engine can do."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tablewright.targets.sql.dialect import Dialect


class Session(ABC):
    dialect: Dialect
    version: str
    errors: tuple[type[Exception], ...]

    @abstractmethod
    def fetch(self, query: str) -> tuple[list[str], Sequence[Any]]:
        """The names of the result's columns, and the values of each."""

    @abstractmethod
    def execute(self, statement: str) -> None: ...

    @abstractmethod
    def _fill(self, name: str, rows: pa.Table) -> None: ...

    def scratch_name(self) -> str:
        return f"tw_{secrets.token_hex(8)}"

    def create(self, statement: str) -> None:
        """Runs a CREATE TABLE so that the table ends with the session."""
        self.execute(statement.replace("CREATE TABLE", "CREATE TEMPORARY TABLE", 1))

    def create_function(self, start: str, definition: str) -> str:
        """Runs `start`, a new name and `definition`, so that the function ends with the session. Gives the name."""
        self.execute(f"{start}{(name := self.scratch_name())}{definition}")
        return name

    def load(self, rows: pa.Table) -> str:
        """Gives the name of a new table of these doubles and texts."""
        self._fill(name := self.scratch_name(), rows)
        return name

    def rereadable(self, table: str) -> str:
        """What stands for a scratch lookup table in a query that reads it many times."""
        return table

    def forbid_writes(self) -> None:  # noqa: B027
        """From here on, on a server."""

    def interrupt(self) -> None:  # noqa: B027
        """Asks an engine in this process, from another thread, to give up its query."""

    def _create_like(self, name: str, rows: pa.Table, end: str = "") -> None:
        dialect = self.dialect
        kinds = (dialect.text_type if field.type == pa.string() else dialect.double_type for field in rows.schema)
        columns = (f"{dialect.quote(column)} {kind}" for column, kind in zip(rows.column_names, kinds, strict=True))
        self.create(f"CREATE TABLE {name} ({', '.join(columns)}){end}")


class CursorSession(Session):
    """A driver with Python's database interface."""

    cursor: Any

    def execute(self, statement: str) -> None:
        self.cursor.execute(statement)

    def fetch(self, query: str) -> tuple[list[str], Sequence[Any]]:
        self.execute(query)
        names = [column[0] for column in self.cursor.description]
        return names, list(zip(*self.cursor.fetchall(), strict=True)) or [()] * len(names)
