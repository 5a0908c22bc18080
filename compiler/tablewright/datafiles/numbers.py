"""Numbers as people write them: either decimal mark, thousands separators, words for missing."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.datafiles.cells import Cells, any_of, blanked
from tablewright.datafiles.labels import MISSING_LABELS
from tablewright_runtime.errors import TablewrightError

# A dash is not among these, since accountants write it for zero.
_MISSING_NUMBERS = (*MISSING_LABELS, "none", "?", ".")
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\u2019\u00a0\u2009\u202f"


def _pattern(mark: str) -> str:
    spacer = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
    grouped = rf"[1-9]\d{{0,2}}({spacer}\d{{3}})+|[1-9]\d?({spacer}\d\d)+{spacer}\d{{3}}"  # 1,234,567 or 12,34,567
    digits = rf"(\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+"
    return rf"^([+\-\x{{2212}}]?(({digits})(e[+-]?\d+)?|inf|infinity)|true|false)$"


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}


class NumberReader:
    """Reads the numeric columns of one file, batch after batch.

    1.234 and 1,234 are read by the decimal mark that their column shows in other values, or else by the one
    that the file's other columns agree on.
    """

    def __init__(self, decimal: str | None, missing: Sequence[str] | None) -> None:
        if decimal not in (None, *_OTHER_MARK):
            raise TablewrightError(f"{decimal!r} is not a decimal mark. Use '.' or ','.")
        self._decimal, self._missing = decimal, missing
        self._missing_codes = [float(word) for word in missing or () if re.fullmatch(r"-?\d+(\.\d+)?", word)]
        self._marks: dict[str, str] = {}

    def read(self, columns: Sequence[Cells]) -> list[pa.Array]:
        quick = [self._read_plain(cells) for cells in columns]
        texts = {cells: self.written(cells) for cells, done in zip(columns, quick, strict=True) if done is None}
        for cells, text in texts.items():
            self._learn_mark(cells.name, text)
        return [
            self._without_missing(self._read_written(cells, texts[cells]) if done is None else done)
            for cells, done in zip(columns, quick, strict=True)
        ]

    def written(self, cells: Cells) -> pa.Array:
        """The text to be read as numbers: trimmed, in lower case, and null where missing or stored as a number."""
        text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.values))
        spellings = _MISSING_NUMBERS if self._missing is None else map(str.lower, self._missing)
        text = blanked(text, pc.is_in(text, pa.array(["", *spellings], text.type)))
        return text if cells.stored is None else blanked(text, cells.stored.is_valid())

    def _read_plain(self, cells: Cells) -> pa.Array | None:
        """The numbers, if they need no interpretation."""
        kind = cells.values.type
        if pa.types.is_decimal(kind):
            return cells.values.cast(pa.string()).cast(pa.float64())  # the direct cast is not correctly rounded
        if is_number_type(kind):
            return cells.values
        if not cells.is_text:
            raise TablewrightError(f"{cells.name!r} of {cells.origin} holds {kind}, not numbers. Convert it.")
        if cells.stored is not None:
            return None
        if self._mark_of(cells.name) != "." and any_of(pc.match_substring(cells.values, ".")):
            return None
        try:
            return cells.values.cast(pa.float64())
        except pa.ArrowInvalid:
            return None

    def _mark_of(self, name: str) -> str | None:
        return self._decimal or self._marks.get(name)

    def _learn_mark(self, name: str, text: pa.Array) -> None:
        if self._mark_of(name) is None:
            distinct = text.unique()
            point, comma = (pc.match_substring_regex(distinct, pattern) for pattern in _PATTERNS.values())
            only_point, only_comma = pc.and_not(point, comma).true_count, pc.and_not(comma, point).true_count
            if only_point or only_comma:
                self._marks[name] = "." if only_point >= only_comma else ","

    def _read_written(self, cells: Cells, text: pa.Array) -> pa.Array:
        mark = self._mark_of(cells.name)
        if mark is None and any_of(unclear := pc.and_(pc.match_substring_regex(text, "[.,]"), is_number(text))):
            if len(agreed := set(self._marks.values())) != 1:
                raise cells.refusal(
                    unclear,
                    "where the mark could be a decimal mark or a thousands separator. "
                    "Say which the file uses for decimals, with --decimal . or --decimal ,",
                )
            mark = self._marks[cells.name] = agreed.pop()
        mark = mark or "."
        encoded = text.dictionary_encode()
        wrong = pc.invert(pc.match_substring_regex(encoded.dictionary, _PATTERNS[mark]))
        if any_of(wrong):
            clash = pc.all(is_number(encoded.dictionary.filter(wrong))).as_py()
            raise cells.refusal(
                wrong.take(encoded.indices),
                f"but the decimal mark in use is {mark!r}. Write all numbers alike, or set --decimal."
                if clash
                else "which is not a number. Correct it, or name it with --missing if it means that there is no value.",
            )
        plain = pc.replace_substring_regex(encoded.dictionary, f"[{_OTHER_MARK[mark]}{_SPACERS}+]", "")
        for written, meant in ((",", "."), ("\u2212", "-"), ("true", "1"), ("false", "0")):
            plain = pc.replace_substring(plain, written, meant)
        numbers = plain.cast(pa.float64()).take(encoded.indices)
        return numbers if cells.stored is None else pc.coalesce(cells.stored, numbers)

    def _without_missing(self, numbers: pa.Array) -> pa.Array:
        if self._missing_codes:
            numbers = blanked(numbers, pc.is_in(numbers.cast(pa.float64(), safe=False), pa.array(self._missing_codes)))
        is_nan = pa.types.is_floating(numbers.type) and any_of(pc.is_nan(numbers))
        return blanked(numbers, pc.is_nan(numbers)) if is_nan else numbers


def is_number(text: pa.Array) -> pa.Array:
    """Whether each text from `NumberReader.written` is a number under either decimal mark."""
    return pc.match_substring_regex(text, "|".join(_PATTERNS.values()))


def is_number_type(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)
