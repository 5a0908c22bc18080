"""Looks up a list of numbers by position: in an array literal, in a pool of all lists, or in a real table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import bisect, plus
from tablewright_runtime.tables import Channel, Table

# The values of tables; whole numbers that lead from a bin to a cell; the bounds of bins.
Role: TypeAlias = Literal["cells", "levels", "cuts"]
Lookup: TypeAlias = Callable[[str], str]
Origin: TypeAlias = tuple[str, Table, Channel]  # the output, the table and the channel that a list of cells holds

_LARGEST_INT32 = 2**31 - 1
_NUMBERS_ON_A_LINE = 64


@dataclass
class Pool:
    """All the lists of one role, end to end."""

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


class Arrays:
    def __init__(self, dialect: Dialect, prefix: str, stored: Callable[[Role], str] | None = None) -> None:
        """`stored` names the real table of each role. `prefix` starts the name of each step."""
        self.dialect, self.stored, self._prefix = dialect, stored, prefix
        self.pools: dict[Role, Pool] = {}
        self.available = bool(stored or dialect.array or dialect.pool)
        self._pooled = bool(dialect.stored_pool if stored else dialect.pool)

    def lookup(self, role: Role, values: NDArray[Any], origin: Origin | None = None) -> Lookup:
        """A function from the SQL of a position, counted from 1, to the SQL of that entry."""
        dialect, whole = self.dialect, role == "levels"
        values = np.ascontiguousarray(values, np.int64 if whole else np.float64)
        starts = np.flatnonzero(values[1:] != values[:-1]) + 1
        if not self.available or (not len(starts) and not (self.stored and origin)):
            runs = [str(value) if whole else dialect.double(value) for value in values[[0, *starts]].tolist()]
            return lambda index: bisect(index, [str(start + 1) for start in starts], runs)
        if self.stored or self._pooled:
            before = self.pools.setdefault(role, Pool()).add(values, origin if self.stored else None)
            if self._pooled:
                names = {"name": f"_{role}", "step": self.step_name(role), "type": self.type_of(role)}
                return lambda index: dialect.pool_entry.format(index=plus(index, before), **names)
            assert self.stored and dialect.stored_entry
            entry, span = dialect.stored_entry, {"first": before + 1, "last": before + len(values)}
            table = self.stored(role)
            return lambda index: entry.format(table=table, index=index, **span)
        array, listed = dialect.array, self._listed(values.tolist(), whole)
        assert array
        kind = "bigint" if whole and values.max() > _LARGEST_INT32 else self.type_of(role)
        return lambda index: array.format(values=listed, index=index, type=kind)

    def type_of(self, role: Role) -> str:
        return self.dialect.integer_type if role == "levels" else self.dialect.double_type

    def step_name(self, role: Role) -> str:
        return f"{self._prefix}{role}_list"

    def pool_queries(self) -> dict[Role, str]:
        """For each pool that the query reads as a list, the query of one row that holds it."""
        template = self.dialect.stored_pool if self.stored else self.dialect.pool
        if template is None:
            return {}
        if self.stored:
            return {role: template.format(name=f"_{role}", table=self.stored(role)) for role in self.pools}
        return {
            role: template.format(name=f"_{role}", type=self.type_of(role), values=self._lines(role, pool))
            for role, pool in self.pools.items()
        }

    def _lines(self, role: Role, pool: Pool) -> str:
        return ",\n".join(
            self._listed(values[start : start + _NUMBERS_ON_A_LINE].tolist(), role == "levels")
            for values in pool.lists
            for start in range(0, len(values), _NUMBERS_ON_A_LINE)
        )

    def _listed(self, values: Sequence[Any], whole: bool) -> str:
        if whole:
            return ",".join(map(str, values))
        return self.dialect.list_of(values)
