"""Looks up a list of numbers by position: in an array literal, in a named list, or in a real table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import bisect, plus
from tablewright_runtime.tables import Channel, Table

# The values of tables; whole numbers that lead from a bin to a cell; the bounds of bins. Then two
# kinds of record, which are never stored.
Role: TypeAlias = Literal["cells", "levels", "cuts", "buckets", "words"]
Lookup: TypeAlias = Callable[[str], str]
TableNames: TypeAlias = Callable[[Role], str]
Origin: TypeAlias = tuple[str, Table, Channel]  # the output, the table and the channel that a list of cells holds

_LARGEST_INT32 = 2**31 - 1
_ENTRIES_ON_A_LINE = 64
_LONG_LIST = 400  # numbers. Past this, splitting the text is quicker than parsing it as a list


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
        self._named: dict[Role, dict[tuple[str, str], str]] = {}  # the name of each list, by its cast and its text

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
            return self._named_list(role, self.type_of(role), list(map(repr, values.tolist())))
        array, listed = (
            dialect.array,
            ",".join(map(str, values.tolist())) if whole else dialect.list_of(values.tolist()),
        )
        assert array
        kind = "bigint" if whole and np.abs(values).max() > _LARGEST_INT32 else self.type_of(role)
        return lambda index: array.format(values=listed, index=index, type=kind)

    def records(self, role: Role, fields: Sequence[NDArray[Any]]) -> Lookup:
        """Like `lookup`, for a record with a double from each list. A field costs far less than a lookup."""
        kinds = ", ".join(f"f{number} {self.dialect.double_type}" for number in range(1, len(fields) + 1))
        entries = zip(*(map(repr, values.tolist()) for values in fields), strict=True)
        return self._named_list(role, f"STRUCT({kinds})", [f"({','.join(entry)})" for entry in entries])

    def type_of(self, role: Role) -> str:
        return self.dialect.integer_type if role == "levels" else self.dialect.double_type

    def step_name(self, role: Role) -> str:
        return f"{self._prefix}{role}_list"

    def list_queries(self) -> dict[Role, str]:
        """For each role whose lists the steps read by name, the query of one row that holds them."""
        if self.stored and (template := self.dialect.stored_pool):
            return {role: template.format(name=f"_{role}", table=self.stored(role)) for role in self.pools}
        queries = {}
        for role, lists in self._named.items():
            casts = ",\n    ".join(f"{cast.format(f'text{name}')} AS {name}" for (cast, _), name in lists.items())
            texts = ",\n".join(f"'{text}'" for _, text in lists)
            names = ", ".join(f"text{name}" for name in lists.values())
            queries[role] = f"SELECT\n    {casts}\n  FROM (VALUES (\n{texts}\n  )) AS given({names})"
        return queries

    def _named_list(self, role: Role, kind: str, entries: Sequence[str]) -> Lookup:
        starts = range(0, len(entries), _ENTRIES_ON_A_LINE)
        text = ",\n".join(",".join(entries[start : start + _ENTRIES_ON_A_LINE]) for start in starts)
        if len(entries) > _LONG_LIST and kind == self.type_of(role):
            cast = f"CAST(string_split({{}}, ',') AS {kind}[])"
        else:
            cast, text = f"CAST({{}} AS {kind}[])", f"[{text}]"
        lists = self._named.setdefault(role, {})
        name = lists.setdefault((cast, text), f"_{role}{len(lists) + 1}")
        return lambda index: f"{name}[{index}]"
