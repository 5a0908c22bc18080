"""Numbers in the cells of a table, under either decimal mark."""

import re
from decimal import Decimal
from functools import cache

from tablewright.review.table_import.sheets import Cell

_SPACERS = " '\u2019\u00a0\u2009\u202f"
_CURRENCY = "$£€¥"
_MULTIPLES = {"k": 3, "m": 6}


@cache
def number_pattern(mark: str) -> str:
    """With no group of its own. It takes thousands separators, a currency sign, k, m and %."""
    spacer = f"[{',' if mark == '.' else '.'}{_SPACERS}]"
    digits = rf"(?:[1-9]\d{{0,2}}(?:{spacer}\d{{3}})+|\d+)(?:[{mark}]\d+)?|[{mark}]\d+"
    return rf"[-+]?[{_CURRENCY}]? ?-?(?:{digits})(?:e[-+]?\d{{1,3}})?(?:[km]\b| ?[%{_CURRENCY}])?"


def plainly(text: str) -> str:
    """In lower case, with one kind of space, dash and sign."""
    for odd, usual in (("[\u2010-\u2015\u2212]", "-"), ("≤|=<", "<="), ("≥|=>", ">="), ("∞", "inf"), (r"\s+", " ")):
        text = re.sub(odd, usual, text)
    return text.casefold().strip()


def decimal_of(text: str, mark: str) -> Decimal:
    """Of a text that matches the pattern. It keeps the place of its last digit, and a percentage is its number."""
    digits = Decimal(re.sub(rf"[^-+\de{mark}]", "", text).replace(",", "."))
    places = _MULTIPLES.get(text[-1], 0)
    return (digits * 10**places).quantize(1) if places else digits


def number_in(cell: Cell, mark: str) -> float | None:
    if cell.is_stored_number:
        return float(cell.value)
    text = re.sub(r"^\((.*)\)$", r"-\1", plainly(cell.text))  # as accountants write a negative
    if not re.fullmatch(number_pattern(mark), text):
        return None
    return float(decimal_of(text, mark) / (100 if text.endswith("%") else 1))


def is_number(cell: Cell) -> bool:
    return any(number_in(cell, mark) is not None for mark in ".,")
