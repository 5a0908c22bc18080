"""Looks up a list of numbers by position: in an array literal, in a named list, or in a real table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import bisect, plus
from tablewright.targets.sql.named_lists import NamedLists
from tablewright_runtime.tables import Channel, Table

# The values of tables; whole numbers that lead from a bin to a cell; the bounds of bins. Then two
# kinds of record, which are never stored.
Role: TypeAlias = Literal["cells", "levels", "cuts", "buckets", "words"]
Lookup: TypeAlias = Callable[[str], str]
TableNames: TypeAlias = Callable[[Role], str]
Origin: TypeAlias = tuple[str, Table, Channel]  # the output, the table and the channel that a list of cells holds

_LARGEST_INT32 = 2**31 - 1


@dataclass
class Pool:
    """The lists of one role, end to end in a real table."""

    lists: list[NDArray[Any]] = field(default_factory=list)
    origins: list[Origin | None] = field(default_factory=list)
    size: int = 0
    starts: dict[bytes, int] = field(default_factory=dict)

    def add(self, values: NDArray[Any], origin: Origin | None) -> int:
        """The number of entries before these. Equal lists are held once, unless they belong to a table."""
        if origin is not None or (key := values.tobytes()) not in self.starts:
            self.starts[key := values.tobytes()] = self.size
            self.lists.append(values)
            self.origins.append(origin)
            self.size += len(values)
        return self.starts[key]


def field_of(record: str, position: int) -> str:
    return f"{record}.f{position + 1}"


class Arrays:
    def __init__(self, dialect: Dialect, prefix: str, stored: TableNames | None = None) -> None:
        """`stored` names the real table of each role. `prefix` starts the name of each step."""
        self.dialect, self.stored, self._prefix = dialect, stored, prefix
        self.pools: dict[Role, Pool] = {}
        self.available = bool(stored or dialect.has_arrays)
        self.has_records = dialect.names_lists and not stored
        self._named: dict[Role, NamedLists] = {}

    def lookup(self, role: Role, values: NDArray[Any], origin: Origin | None = None) -> Lookup:
        """A function from the SQL of a position, counted from 1, to the SQL of that entry."""
        dialect, whole = self.dialect, role == "levels"
        values = np.ascontiguousarray(values, np.int64 if whole else np.float64)
        starts = np.flatnonzero(values[1:] != values[:-1]) + 1
        if not self.available or (not len(starts) and not (self.stored and origin)):
            runs = [str(value) if whole else dialect.double(value) for value in values[[0, *starts]].tolist()]
            return lambda index: bisect(index, [str(start + 1) for start in starts], runs)
        if self.stored:
            before = self.pools.setdefault(role, Pool()).add(values, origin)
            if dialect.stored_pool:
                names = {"name": f"_{role}", "step": self.step_name(role), "type": self.type_of(role)}
                return lambda index: dialect.pool_entry.format(index=plus(index, before), **names)
            assert dialect.stored_entry
            entry, span = dialect.stored_entry, {"first": before + 1, "last": before + len(values)}
            table = self.stored(role)
            return lambda index: entry.format(table=table, index=index, **span)
        if dialect.names_lists:
            return self._named_list(role, values)
        array = dialect.array
        listed = ",".join(map(str, values.tolist())) if whole else dialect.list_of(values.tolist())
        assert array
        kind = "bigint" if whole and np.abs(values).max() > _LARGEST_INT32 else self.type_of(role)
        return lambda index: array.format(values=listed, index=index, type=kind)

    def records(self, role: Role, fields: Sequence[NDArray[Any]]) -> Lookup:
        """Like `lookup`, for a record with a double from each list. A field costs far less than a lookup."""
        return self._named_list(role, np.column_stack(fields).astype(np.float64))

    def type_of(self, role: Role) -> str:
        return self.dialect.integer_type if role == "levels" else self.dialect.double_type

    def step_name(self, role: Role) -> str:
        return f"{self._prefix}{role}_list"

    def list_queries(self) -> dict[Role, str]:
        """For each role whose lists the steps read by name, the query of one row that holds them."""
        if self.stored and (template := self.dialect.stored_pool):
            return {
                role: template.format(name=f"_{role}", table=self.stored(role), size=pool.size)
                for role, pool in self.pools.items()
            }
        return {role: lists.query() for role, lists in self._named.items()}

    def _named_list(self, role: Role, values: NDArray[Any]) -> Lookup:
        lists = self._named.setdefault(role, NamedLists(self.dialect, f"_{role}", self.type_of(role)))
        name = lists.name_of(values)
        return lambda index: f"{name}[{index}]"
