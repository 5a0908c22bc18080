"""Lists that are cast from text, in a step of one row.

Planning takes time for each expression and each byte, so lists of one type share a text and a cast.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from tablewright.targets.sql.dialect import Dialect
from tablewright_runtime.arrays import Floats

_ENTRIES_ON_A_LINE = 64
_DOUBLE_BITS = 53


class NamedLists:
    """A list has the shape [entries], or [entries, fields] if it holds records."""

    def __init__(self, dialect: Dialect, stem: str, number_type: str) -> None:
        self._dialect, self._stem, self._number_type = dialect, stem, number_type
        self._names: dict[tuple[tuple[int, ...], bytes], str] = {}
        self._by_fields: dict[tuple[int, ...], dict[str, Floats]] = defaultdict(dict)

    def name_of(self, values: Floats) -> str:
        name = self._names.setdefault((values.shape, values.tobytes()), f"{self._stem}{len(self._names) + 1}")
        self._by_fields[values.shape[1:]][name] = values
        return name

    def query(self) -> str:
        picks, casts, texts = [], [], {}
        for number, (fields, lists) in enumerate(self._by_fields.items(), 1):
            cast, parts = self._records(lists.values(), *fields) if fields else self._numbers(list(lists.values()))
            picks += [f"lists{number}[{position}] AS {name}" for position, name in enumerate(lists, 1)]
            casts.append(f"[{cast} FOR part IN string_split(text{number}, '|')] AS lists{number}")
            texts[f"text{number}"] = "'" + "|\n".join(parts) + "'"
        picked, cast, given = ",\n    ".join(picks), ",\n      ".join(casts), ",\n".join(texts.values())
        source = f"(VALUES (\n{given}\n    )) AS given({', '.join(texts)})"
        return f"SELECT\n    {picked}\n  FROM (\n    SELECT\n      {cast}\n    FROM {source}\n  ) AS parsed"

    def _records(self, lists: Iterable[Floats], n_fields: int) -> tuple[str, list[str]]:
        kinds = ", ".join(f"f{number} {self._number_type}" for number in range(1, n_fields + 1))
        entries = ([f"({','.join(map(_digits, record))})" for record in records.tolist()] for records in lists)
        return f"CAST(part AS STRUCT({kinds})[])", [f"[{_lines(texts)}]" for texts in entries]

    def _numbers(self, lists: Sequence[Floats]) -> tuple[str, list[str]]:
        cast, unit = f"CAST(string_split(part, ',') AS {self._number_type}[])", _unit_of(np.concatenate(lists))
        if unit < 1:
            cast = f"[units * {self._dialect.double(unit)} FOR units IN {cast}]"
            lists = [values / unit for values in lists]
        return cast, [_lines(list(map(_digits, values.tolist()))) for values in lists]


def _unit_of(values: Floats) -> float:
    """A power of two in which the values are all whole numbers, which take a third less text, or else 1."""
    fractions, exponents = np.frexp(values[values != 0])
    mantissas = np.ldexp(fractions, _DOUBLE_BITS).astype(np.int64)
    unit = float(np.ldexp((mantissas & -mantissas).astype(np.float64), exponents - _DOUBLE_BITS).min(initial=1))
    return unit if np.abs(values).max() < unit * 2**_DOUBLE_BITS else 1.0


def _digits(value: float) -> str:
    return repr(value).removesuffix(".0")


def _lines(entries: Sequence[str]) -> str:
    starts = range(0, len(entries), _ENTRIES_ON_A_LINE)
    return ",\n".join(",".join(entries[start : start + _ENTRIES_ON_A_LINE]) for start in starts)
