"""Pieces of SQL that are the same in every dialect."""

import re
from collections.abc import Sequence

MAX_CASE_NESTING = 10  # SQL Server's limit. SQLite's parser holds only a few more.
NEW_TERM = "\n      + "
_LAST_CONSTANT = re.compile(r" ([-+]) (\d+)$")
_OPERAND = re.compile(r"'(?:[^']|'')*'|\[[^\]]*\]|\b\d[\d.]*(?:e[-+]?\d+)?|\b[a-z_]\w*")  # keywords are upper case
_FLAT_KEYS = 12
_MAX_ARGUMENTS = 100


def balanced_sum(terms: Sequence[str], flat: int, separator: str = NEW_TERM) -> str:
    """Engines limit the depth of an expression, and some plan a long chain in quadratic time."""
    while len(terms) > flat:
        groups = (terms[start : start + flat] for start in range(0, len(terms), flat))
        terms = [f"({separator.join(group)})" if len(group) > 1 else group[0] for group in groups]
    return separator.join(terms)


def count_operands(expression: str) -> int:
    """Its identifiers and constants."""
    return len(_OPERAND.findall(expression))


def call_on_all(function: str, arguments: Sequence[str]) -> str:
    """An associative function, such as GREATEST, of any number of arguments."""
    while len(arguments) > 1:
        groups = (arguments[start : start + _MAX_ARGUMENTS] for start in range(0, len(arguments), _MAX_ARGUMENTS))
        arguments = [f"{function}({', '.join(group)})" if len(group) > 1 else group[0] for group in groups]
    return arguments[0]


def bisect(subject: str, bounds: Sequence[str], results: Sequence[str], room: int = MAX_CASE_NESTING - 2) -> str:
    """`results[i]` where `bounds[i - 1] <= subject < bounds[i]`, by a binary search in `room` levels of CASE."""

    def between(start: int, stop: int, room: int) -> str:
        arms = []
        while stop - start > 1:
            middle = start + min((stop - start) // 2, 2 ** (room - 1) if room < 3 else 4 ** (room - 1))
            arms.append(f"WHEN {subject} < {bounds[middle - 1]} THEN {between(start, middle, room - 1)} ")
            start = middle
        return f"CASE {''.join(arms)}ELSE {results[start]} END" if arms else results[start]

    return between(0, len(results), room)


def match(subject: str, keys: Sequence[str], results: Sequence[str], *, ordered: bool, by_value: bool) -> str:
    """The result of the key that equals `subject`, or NULL. Keys that the engine orders as given are searched."""

    def flat(start: int, stop: int) -> str:
        test = "" if by_value else f"{subject} = "
        arms = (f"WHEN {test}{k} THEN {r} " for k, r in zip(keys[start:stop], results[start:stop], strict=True))
        return f"CASE {subject + ' ' if by_value else ''}{''.join(arms)}END"

    size = _FLAT_KEYS if ordered else len(keys)
    groups = [flat(start, start + size) for start in range(0, len(keys), size)]
    return bisect(subject, keys[size::size], groups, MAX_CASE_NESTING - 3)


def plus(expression: str, amount: int) -> str:
    """Merges with a constant that ends the expression, since each operator takes time to plan."""
    if found := _LAST_CONSTANT.search(expression, max(0, len(expression) - 24)):
        expression, amount = expression[: found.start()], amount + int(found[1] + found[2])
    return f"{expression} {'+' if amount > 0 else '-'} {abs(amount)}" if amount else expression
