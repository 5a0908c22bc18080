"""From the names that users give to the names that a database stores."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from tablewright.targets.sql.dialect import Dialect
from tablewright_runtime.errors import TablewrightError

_NEXT = ",\n    "
_QUOTED = re.compile(r'"(.+)"', re.DOTALL)
_NEEDS_NO_QUOTES = {"upper": re.compile(r"[A-Za-z_][A-Za-z0-9_$]*"), "lower": re.compile(r"[^\W\d][\w$]*")}


def unquoted(name: str, dialect: Dialect) -> str:
    """Where an engine folds the case of names, double quotes around one say that it is exact."""
    dialect.quote(name)
    return found[1] if dialect.folds_to and (found := _QUOTED.fullmatch(name)) else name


def folded(name: str, dialect: Dialect) -> str:
    """The name that `CREATE TABLE` stores when it is given this one."""
    if dialect.folds_to and _NEEDS_NO_QUOTES[dialect.folds_to].fullmatch(name):
        return (name.encode().upper() if dialect.folds_to == "upper" else name.encode().lower()).decode()  # only ASCII
    return unquoted(name, dialect)


def stored_name(name: str, dialect: Dialect) -> str:
    """Of a table or a schema that the query reads."""
    return folded(name, dialect) if dialect.folds_to == "upper" else unquoted(name, dialect)


def column_spellings(names: Iterable[str], dialect: Dialect) -> dict[str, list[str]]:
    """For each name, those that its column may have in the source, in order of preference."""
    ordinary = {name: folded(name, dialect) for name in names}
    sharing = Counter(ordinary.values())
    spellings = {}
    for name, usual in ordinary.items():
        exact = unquoted(name, dialect)
        if sharing[usual] > 1:  # only a table with quoted names can hold them all
            usual = exact
        both = [exact, usual] if dialect.folds_to == "lower" else [usual]
        spellings[name] = [_legal(spelling, dialect) for spelling in dict.fromkeys(both)]
    return spellings


def result_name(name: str, dialect: Dialect) -> str:
    """A name that a view can hold. A digest keeps long ones apart."""
    name, most = _legal(name, dialect), dialect.column_length
    if most is None or len(name) <= most:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{name[: most - len(digest) - 1]}_{digest}"


def check_distinct(stored: Iterable[tuple[str, str]], dialect: Dialect, kind: str, remedy: str) -> None:
    """`stored` pairs each name that the user knows with its column."""
    seen: dict[bytes, str] = {}
    for name, column in stored:
        key = (column.lower() if dialect.names_ignore_case else column).encode()[: dialect.name_bytes]
        if key in seen:
            raise TablewrightError(
                f"{dialect.title} would take the {kind} {seen[key]!r} and {name!r} for the same column. {remedy}"
            )
        seen[key] = name


def in_either_case(table: str, spellings: Mapping[str, list[str]], dialect: Dialect) -> str:
    """A query of the table, with each column under its first spelling, whichever of two it has.

    A bare name belongs to the innermost scope that has it, so outer scopes hold what to use in its absence. The planner
    flattens them all, and keeps the failing cast only for a column that is absent in both spellings.
    """
    quote, absent, fallbacks, picked = dialect.quote, [], [], {}
    for exact, *others in spellings.values():
        picked[exact] = quote(exact) if others else f"src.{quote(exact)}"
        for lower in others:
            problem = dialect.string(f"the source has no column {exact} or {lower}")
            absent.append(f"{problem}::text::integer AS {quote(lower)}")
            fallbacks.append(f"{quote(lower)} AS {quote(exact)}")
    return (
        f"SELECT found.* FROM (SELECT\n    {_NEXT.join(absent)}\n  ) AS absent, LATERAL (SELECT picked.*\n"
        f"  FROM {table} AS src,\n"
        f"  LATERAL (SELECT\n    {_NEXT.join(fallbacks)}\n  ) AS lower_case,\n"
        f"  LATERAL (SELECT {', '.join(picked.values())} FROM (SELECT src.*) AS as_written) AS picked) AS found"
    )


def _legal(name: str, dialect: Dialect) -> str:
    return re.sub(dialect.not_in_columns, "_", name) if dialect.not_in_columns else name
