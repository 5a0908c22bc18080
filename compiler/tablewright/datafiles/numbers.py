"""Numbers as people write them: either decimal mark, thousands separators, a unit, words for missing."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.datafiles.cells import Cells, Faults, any_of, blanked, note
from tablewright.datafiles.labels import MISSING_LABELS
from tablewright.datafiles.spellings import Spellings
from tablewright.datafiles.units import is_dollars_or_pounds, unit_of, without_unit
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.notation import Notation, single_precision_twins

# A dash is not among these, since accountants write it for zero.
_MISSING_NUMBERS = (*MISSING_LABELS, "none", "?", ".")
_TRUTH = {"true": 1.0, "false": 0.0}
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
    that the file's other columns agree on. A column in `known` has the unit and the words of that notation, and
    any other has the unit that its values show.
    """

    def __init__(
        self, decimal: str | None, missing: Sequence[str] | None, known: Mapping[str, Notation] | None = None
    ) -> None:
        if decimal not in (None, *_OTHER_MARK):
            raise TablewrightError(f"{decimal!r} is not a decimal mark. Use '.' or ','.")
        self._decimal, self._missing = decimal, missing
        self._missing_codes = [float(word) for word in missing or () if re.fullmatch(r"-?\d+(\.\d+)?", word)]
        self._marks: dict[str, str] = {}
        self._known = known or {}
        self._units = {name: notation.unit for name, notation in self._known.items()}
        self._interpreted: set[str] = set()

    def read(self, columns: Sequence[Cells]) -> list[pa.Array]:
        numbers, faults = {}, Faults()
        for cells in columns:
            with faults.gathering():
                numbers[cells] = self._read_plain(cells)
        texts = {cells: self.written(cells) for cells, done in numbers.items() if done is None}
        for cells, text in texts.items():
            self._learn_mark(cells.name, text)
        for cells, text in texts.items():
            with faults.gathering():
                numbers[cells] = self._read_written(cells, text)
                self._check_unit(cells, numbers[cells])
        faults.raise_any()
        self._interpreted.update(cells.name for cells in texts)
        return [self._without_missing(numbers[cells]) for cells in columns]

    def written(self, cells: Cells) -> pa.Array:
        """The text to be read as numbers: trimmed, in lower case, without its unit, and null where there is none."""
        text = self._filled(cells)
        if cells.name not in self._units:
            self._units[cells.name] = unit_of(text)
        if unit := self._units[cells.name]:
            text = without_unit(text, unit)
        return pc.utf8_lower(text)

    def unit(self, name: str) -> str:
        return self._units.get(name, "")

    def spellings(self, cells: Cells) -> Spellings:
        """How a column that has been read writes its numbers."""
        codes = tuple(sorted({*self._missing_codes}))
        if cells.name not in self._interpreted:
            return Spellings(missing_codes=codes)
        typed = pc.utf8_trim_whitespace(cells.values).unique().drop_null()
        lower = pc.utf8_lower(typed)
        is_word = pc.is_in(lower, pa.array([*self._missing_words(cells.name), *_TRUTH], lower.type))
        words = {word: _TRUTH.get(word.lower()) for word in typed.filter(is_word).to_pylist()}
        others, mark = typed.filter(pc.invert(is_word)), self._mark_of(cells.name) or "."
        separators = "".join(c for c in _SPACERS + _OTHER_MARK[mark] if any_of(pc.match_substring(others, c)))
        unit = self.unit(cells.name)
        notation = Notation(
            unit=unit, decimal="," if mark == "," else ".", separators=separators, words=tuple(sorted(words.items()))
        )
        if unit:
            example = others.filter(pc.match_substring(others, unit))[0].as_py()
            note(f"{cells.name!r} was read as numbers in {unit}: {example!r} is {notation.number(example):.15g}.")
        return Spellings(missing_codes=codes, notation=None if notation == Notation() else notation)

    def _missing_words(self, name: str) -> list[str]:
        trained = [word for word, meaning in self._known.get(name, Notation()).words if meaning is None]
        return ["", *map(str.lower, (*(_MISSING_NUMBERS if self._missing is None else self._missing), *trained))]

    def _filled(self, cells: Cells) -> pa.Array:
        """Trimmed, and null where missing or stored as a number."""
        text = pc.utf8_trim_whitespace(cells.values)
        text = blanked(text, pc.is_in(pc.utf8_lower(text), pa.array(self._missing_words(cells.name), text.type)))
        return text if cells.stored is None else blanked(text, self._is_stored(cells))

    def _is_stored(self, cells: Cells) -> pa.Array:
        """A workbook stores 12.5% as 0.125, so in a column of percentages such a cell is read as it is shown."""
        assert cells.stored is not None
        if self.unit(cells.name) != "%":
            return cells.stored.is_valid()
        return pc.and_not(cells.stored.is_valid(), pc.ends_with(cells.values, "%").fill_null(False))

    def _check_unit(self, cells: Cells, numbers: pa.Array) -> None:
        if not (unit := self.unit(cells.name)):
            return
        has_unit = pc.match_substring(cells.values, unit)
        if any_of(bare := pc.and_not(pc.not_equal(numbers, 0), has_unit)):
            if not any_of(has_unit):
                note(f"{cells.name!r} had the unit {unit} in training, so its bare numbers were read as in {unit}.")
            elif unit == "%" or cells.stored is None:  # a workbook shows a currency as a format
                raise cells.refusal(bare, f"but other rows have the unit {unit}. Write them alike.")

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
            agreed = set(self._marks.values())
            if len(agreed) != 1 and is_dollars_or_pounds(self.unit(cells.name)):
                agreed = set() if any_of(pc.match_substring(text, ".")) else {"."}
            if len(agreed) != 1:
                raise cells.refusal(
                    unclear,
                    "where the mark could be a decimal mark or a thousands separator.",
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
                f"but the decimal mark in use is {mark!r}." if clash else "which is not a number.",
                "Write all numbers alike, or set --decimal."
                if clash
                else "Correct it, or name it with --missing if it means that there is no value.",
            )
        plain = pc.replace_substring_regex(encoded.dictionary, f"[{_OTHER_MARK[mark]}{_SPACERS}+]", "")
        for written, meant in ((",", "."), ("\u2212", "-"), ("true", "1"), ("false", "0")):
            plain = pc.replace_substring(plain, written, meant)
        numbers = plain.cast(pa.float64()).take(encoded.indices)
        return numbers if cells.stored is None else pc.coalesce(numbers, cells.stored)

    def _without_missing(self, numbers: pa.Array) -> pa.Array:
        if codes := self._missing_codes:
            codes = [*codes, *single_precision_twins(codes)] if numbers.type == pa.float32() else codes
            numbers = blanked(numbers, pc.is_in(numbers.cast(pa.float64(), safe=False), pa.array(codes)))
        is_nan = pa.types.is_floating(numbers.type) and any_of(pc.is_nan(numbers))
        return blanked(numbers, pc.is_nan(numbers)) if is_nan else numbers


def is_number(text: pa.Array) -> pa.Array:
    """Whether each text from `NumberReader.written` is a number under either decimal mark."""
    return pc.match_substring_regex(text, "|".join(_PATTERNS.values()))


def is_number_type(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)
