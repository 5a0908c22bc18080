"""Creates an exported function under a scratch name, calls it on each row, and leaves nothing behind."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.sql.signature import Signature
from tablewright.verification.sql_session import Session
from tablewright_runtime.errors import TablewrightError, listed

ROW_NUMBER = "tw_row"


def argument_columns(signature: Signature, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    columns = {f"a{number}": inputs[argument.input] for number, argument in enumerate(signature.arguments)}
    return columns | {ROW_NUMBER: np.arange(len(next(iter(inputs.values()))), dtype=np.float64)}


def calling_query(signature: Signature, function: str, table: str) -> str:
    """On a table of `argument_columns`."""
    call = f"{function}({', '.join(f'a{number}' for number in range(len(signature.arguments)))})"
    dialect, order = signature.request.dialect.name, f"ORDER BY src.{ROW_NUMBER}"
    if dialect == "postgres":
        return f"SELECT found.* FROM {table} AS src, LATERAL {call} AS found {order}"
    if dialect == "duckdb" and len(signature.results) > 1:
        return f"SELECT found.* FROM (SELECT {ROW_NUMBER}, {call} AS found FROM {table}) AS src {order}"
    return f"SELECT {call} AS found FROM {table} AS src {order}"


def results_of(signature: Signature, names: Sequence[str], found: Sequence[Any]) -> tuple[list[str], Sequence[Any]]:
    """As a query would give them."""
    due = list(signature.results)
    if len(due) == 1:
        return due, found
    if signature.request.dialect.name in ("postgres", "duckdb"):
        return list(names), found
    try:
        objects = list(map(json.loads, found[0]))
        return due, [[result[name] for result in objects] for name in due]
    except (ValueError, TypeError, KeyError):
        raise TablewrightError(f"It does not give JSON with {listed(due)}.") from None


def check_hash(given: object, due: str) -> None:
    if given != due:
        raise TablewrightError(f"It gives {str(given)[:64]!r} as its model's hash, which is not that of its header.")


def call_function(
    session: Session, signature: Signature, text: str, table: str, model_hash: str
) -> tuple[list[str], Sequence[Any]]:
    """`text` is the script that creates the function and, except on MySQL, the one that gives its hash."""
    request = signature.request
    start = "CREATE MACRO " if request.dialect.name == "duckdb" else "CREATE FUNCTION "
    due = [signature.name] if request.dialect.name == "mysql" else [signature.name, f"{signature.name}_hash"]
    header, *statements = text.replace("\r\n", "\n").split(f"\n{start}")
    if len(statements) != len(due) or any(line.strip() and line[:2] != "--" for line in header.split("\n")):
        raise TablewrightError("It has other statements than its header implies. Export it again.")
    created = []
    for name, statement in zip(due, statements, strict=True):
        if not statement.startswith(real := request.table(name) + "("):
            raise TablewrightError(f"It does not create {request.table(name)}, as its header implies. Export it again.")
        created.append(session.create_function(start, "(" + statement.removeprefix(real).rstrip().removesuffix(";")))
    session.forbid_writes()
    asking = f"SELECT {created[-1]}()"
    if request.dialect.name == "mysql":
        asking = f"SELECT routine_comment FROM information_schema.routines WHERE routine_name = '{created[0]}'"
    check_hash(session.fetch(asking)[1][0][0], model_hash)
    return results_of(signature, *session.fetch(calling_query(signature, created[0], table)))
