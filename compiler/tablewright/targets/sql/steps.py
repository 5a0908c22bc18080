"""A query as named steps, each of which adds columns to the one before.

Generated columns are named like `_b3` or `points_age`, so a step carries on just those that later steps mention.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tablewright.targets.sql.arrays import Arrays, Role
from tablewright.targets.sql.dialect import TooLarge
from tablewright.targets.sql.expressions import count_operands

_GENERATED_COLUMN = re.compile(r"\b(?:_[a-z]\d+|[a-z]+_\w+)\b")
_POOL_NOTES: dict[Role, str] = {
    "cells": "The values of the tables.",
    "levels": "Whole numbers that lead from a value to its bin, and from bins to a cell.",
    "cuts": "The bounds of the bins.",
    "buckets": "For each bucket of a feature's values: its lowest bin, and the cuts inside it.",
    "words": "For each bin of a feature: what it adds to each word of positions.",
}


@dataclass
class Step:
    name: str
    note: str
    columns: dict[str, str] = field(default_factory=dict)
    inlinable: bool = False  # the planner may copy its expressions to where they are used
    fenced: bool = False  # the planner must not
    texts: set[str] = field(default_factory=set)  # the columns that hold no numbers


class Block(NamedTuple):
    """One entry of the WITH clause."""

    name: str
    note: str
    query: str
    columns: Mapping[str, str] = {}  # those that it adds
    texts: Collection[str] = ()


def _divided(step: Step, most_operands: int) -> Iterator[Step]:
    """As several steps with short select lists, which the planner must not merge again."""
    columns: dict[str, str] = {}
    total = 0
    for name, text in step.columns.items():
        operands = count_operands(text) + 1
        if columns and total + operands > most_operands:
            yield replace(step, columns=columns, fenced=True)
            columns, total = {}, 0
        columns[name], total = text, total + operands
    yield replace(step, columns=columns, fenced=True)


def chain(
    steps: Sequence[Step], source: str, wanted: Sequence[str], arrays: Arrays, prefix: str, view: bool
) -> list[Block]:
    """The steps as queries. The first reads `source`, and the last one gives the columns in `wanted`."""
    dialect, steps = arrays.dialect, [step for step in steps if step.columns]
    if dialect.max_operands:
        room = dialect.max_operands - dialect.max_columns  # for the columns that a step carries on
        steps = [replace(steps[0], fenced=True), *(part for step in steps[1:] for part in _divided(step, room))]
    pools = arrays.list_queries()
    needed, selected = Counter(wanted), []
    for position in reversed(range(len(steps))):
        step, earlier = steps[position], dict.fromkeys(name for before in steps[:position] for name in before.columns)
        added = {name: text for name, text in step.columns.items() if name in needed}
        reused = step.fenced or (not step.inlinable and any(needed[name] > 1 for name in added))
        needed = Counter({name: count for name, count in needed.items() if name not in added and name in earlier})
        selected.append((step, [name for name in earlier if name in needed], added, reused))
        needed.update(name for text in added.values() for name in _GENERATED_COLUMN.findall(text))

    blocks = [Block(arrays.step_name(role), _POOL_NOTES[role], query) for role, query in pools.items()]
    origin, names = f"{source} AS src", Counter[str]()
    for step, carried, added, reused in reversed(selected):
        if not added and step is not steps[0]:
            continue
        if added and not step.texts and step is not steps[0] and step is not steps[-1]:
            added[next(iter(added))] += dialect.step_addend
        lines = [", ".join(carried)] * bool(carried) + [f"{text} AS {name}" for name, text in added.items()]
        fence = dialect.fence if reused else ""
        if fence and view and dialect.view_fence_column:
            lines, fence = [*lines, dialect.view_fence_column], ""
        listed = ",\n    ".join(lines or ["1 AS one"])
        reads_lists = "{step}" not in dialect.pool_entry and step is not steps[0]  # the source may have an `n_cells`
        joined = [arrays.step_name(role) for role in pools if reads_lists and f"_{role}" in listed]
        query = f"SELECT\n    {listed}\n  FROM {' CROSS JOIN '.join([origin, *joined])}"
        if pools and step is steps[0]:
            query += dialect.estimate_padding
        names[step.name] += 1
        origin = prefix + step.name + (f"_{names[step.name]}" if names[step.name] > 1 else "")
        blocks.append(Block(origin, step.note, f"{query}\n  {fence}" if fence else query, added, step.texts))
        for count, most, kind in (
            (len(carried) + len(added) + 1, dialect.max_columns, "columns"),
            (count_operands(query) if dialect.max_operands else 0, dialect.max_operands, "identifiers and constants"),
        ):
            if most and count > most:
                raise TooLarge(f"needs {count:,} {kind} in one step, and {dialect.title} allows {most:,}")
    return blocks
