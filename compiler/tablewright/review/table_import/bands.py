"""What a band means, from the way that it is written."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from tablewright.rating.spelling import CODE, HIGHEST, LOWEST, MISSING, UNSEEN
from tablewright.review.table_import.numbers import decimal_of, number_pattern, plainly
from tablewright.review.table_import.sheets import Cell

_MISSING = re.compile(r"\(?(missing( values?)?|blank|null|nan|empty|no (information|data|value))\)?")
_MAYBE_MISSING = re.compile(r"n/?a|unknown|not (known|given|available)")  # of a text feature, these are labels
_OTHERS = re.compile(r"\(?((all |any |everything )?(others?|else)|otherwise|rest|unseen)\)?")
_ENDLESS = r"[-+]?inf(?:inity)?|low(?:est)?|high(?:est)?|min|max"
_UNIT = r"(?: ?(?:years?|yrs?|months?|days?|km|miles|kw|hp|cc))?"
# Each with its ends: "[" and "]" hold their number, "(" and ")" do not, "~" is a plain range's, and " " is open.
_FORMS = {
    r"\[ ?N ?[,;] ?N ?[)\[]": "[)",
    r"\[ ?N ?[,;] ?N ?\]": "[]",
    r"[(\]] ?N ?[,;] ?N ?\]": "(]",
    r"[(\]] ?N ?[,;] ?N ?[)\[]": "()",
    r"N ?<= ?X ?< ?N|(?:>= ?|from )?N ?(?:-|to|and|&) ?(?:<|under|below|less than) ?N|N ?-< ?N": "[)",
    r"N ?< ?X ?<= ?N|(?:>|over|above) ?N ?(?:-|to|and|&) ?(?:<=)? ?N": "(]",
    r"(?:>|over|above) ?N,? (?:and )?up to N": "(]",
    r"N ?<= ?X ?<= ?N|>= ?N ?(?:-|to|and|&) ?<= ?N": "[]",
    r"N ?< ?X ?< ?N|> ?N ?(?:-|to|and|&) ?< ?N": "()",
    r"(?:from |between )?N ?(?:-|to|through|\.\.+) ?N|between N and N": "~~",
    r"(?:X ?)?< ?N|(?:under|below|less than|fewer than) N": " )",
    r"(?:X ?)?<= ?N|(?:up to and including|at most) N|N (?:or|and|&) (?:less|fewer|under|below|younger)": " ]",
    r"up to N": " ~",
    r"(?:X ?)?> ?N|(?:over|above|more than|greater than) N": "( ",
    r"(?:X ?)?>= ?N|at least N|N ?<= ?X": "[ ",
    r"N ?\+|N (?:or|and|&) (?:more|over|above|up|older|higher)|N plus|from N": "~ ",
    r"=? ?N": "==",
}


class End(NamedTuple):
    number: Decimal  # with its last digit as it was written
    bracket: str
    is_percentage: bool = False


class Span(NamedTuple):
    low: End | None
    high: End | None

    @property
    def is_point(self) -> bool:
        return self.low is not None and self.low.bracket == "="


@dataclass(eq=False)
class Band:
    cell: Cell
    spans: list[Span] = field(default_factory=list)
    codes: list[float] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    missing: bool = False
    others: bool = False


@cache
def _patterns(mark: str) -> list[tuple[re.Pattern[str], str]]:
    number = rf"({number_pattern(mark)}|{_ENDLESS}){_UNIT}"
    written = {form.replace("N", number).replace("X", r"[^\W\d][\w ]*?"): ends for form, ends in _FORMS.items()}
    return [(re.compile(f"(?:{form}){_UNIT}"), ends) for form, ends in written.items()]


def span_in(text: str, mark: str) -> Span | None:
    if (text := plainly(text)) in ("any number", "any", "all"):
        return Span(None, None)
    for pattern, brackets in _patterns(mark) if re.search(r"\d|inf", text) else ():
        if found := pattern.fullmatch(text):
            numbers = [number for number in found.groups() if number]
            low, high = (
                None
                if bracket == " " or re.fullmatch(_ENDLESS, number)
                else End(decimal_of(number, mark), bracket, "%" in text)
                for number, bracket in zip((numbers[0], numbers[-1]), brackets, strict=True)
            )
            return None if brackets == "==" and low is None else Span(low, high)
    return None


def numeric_band(cells: Sequence[Cell], mark: str) -> Band | None:
    """None if it is not made of numbers, ranges and the word for missing."""
    if len(cells) == 3:
        return _exported_band(cells, mark)
    band = Band(cells[0])
    texts = [cell.text.replace(".", mark) if cell.is_stored_number else cell.text for cell in cells]
    text = texts[0] if len(cells) == 1 else _joined(*texts)
    if (span := span_in(text, mark)) is not None:
        band.spans.append(span)
        return band
    for part in re.split(
        r"%,%|,? or (?!more|less|over|under|above|below)|[;|]|,(?![^\[(]*[\])])", plainly(text).strip("{}")
    ):
        if _MISSING.fullmatch(part := part.strip()) or _MAYBE_MISSING.fullmatch(part):
            band.missing = True
        elif _OTHERS.fullmatch(part):
            band.others = True
        elif (span := span_in(number := re.sub(r"^(special|code|special code):? ", "", part), mark)) is None:
            return None
        elif number != part and span.low and span.is_point:
            band.codes.append(float(span.low.number))
        else:
            band.spans.append(span)
    return band


def _joined(start: str, stop: str) -> str:
    if start == stop or (not stop and not re.search(r"\d", start)):
        return start
    return f"{start or 'lowest'} to {stop or 'highest'}"


def _exported_band(cells: Sequence[Cell], mark: str) -> Band:
    """From, to and which ends count, as `export_csv` writes them."""
    rule = "".join(plainly(cells[2].text).split())
    if rule == MISSING:
        return Band(cells[2], missing=True)
    found = re.fullmatch(r"from(<=?)x(<=?)to(,?ormissing)?", rule)
    if not found and rule != CODE:
        raise cells[2].refusal(f"is not a kind of band. Write 'from <= x < to', '{CODE}' or '{MISSING}'.")
    numbers = []
    for cell, endless in zip(cells, (LOWEST, HIGHEST), strict=False):
        text = repr(cell.value).replace(".", mark) if cell.is_stored_number else plainly(cell.text)
        if not (found and text == endless) and not re.fullmatch(number_pattern(mark), text):
            raise cell.refusal(f"is not a number. Type one, or {endless!r}.")
        numbers.append(None if text == endless else decimal_of(text, mark))
    if not found:
        return Band(cells[0], codes=[float(numbers[0] or 0)])
    brackets = ("[" if found[1] == "<=" else "(", "]" if found[2] == "<=" else ")")
    low, high = (None if n is None else End(n, bracket) for n, bracket in zip(numbers, brackets, strict=True))
    return Band(cells[0], [Span(low, high)], missing=bool(found[3]))


def label_band(cell: Cell, known: Collection[str], is_exported: bool) -> Band:
    """A text that the data has, which are `known`, is one label whatever it holds."""
    band = Band(cell)
    if is_exported:
        text = cell.value if isinstance(cell.value, str) else cell.text
        for label in (
            [text]
            if text in known
            else re.split(" [\u2502-\u257f] " if re.search(" [\u2502-\u257f] ", text) else r" \| ", text)
        ):
            band.missing |= label == f"({MISSING})"
            band.others |= label == UNSEEN
            band.labels += [label] * (label not in (f"({MISSING})", UNSEEN))
        return band
    for label in [cell.text] if cell.text in known else _listed(cell.text):
        word = plainly(label)
        band.missing |= bool(_MISSING.fullmatch(word))
        band.others |= bool(_OTHERS.fullmatch(word))
        if label in known or not (_MISSING.fullmatch(word) or _OTHERS.fullmatch(word)):
            band.labels.append(label)
    return band


def _listed(text: str) -> list[str]:
    if printed := re.fullmatch(r"(?s)(?:<\w+>\s*)?(\[.*?\])\s*(?:Length|Categories)\b.*", text):  # an array of pandas
        text = printed[1]
    inner = text[1:-1] if text[0] + text[-1] in ("[]", "{}") else text
    if re.fullmatch(r"""\s*(('[^']*'|"[^"]*")[\s,;]*)+""", inner):
        return [quoted[1:-1] for quoted in re.findall(r"""'[^']*'|"[^"]*\"""", inner)]
    separator = next((mark for mark in ("%,%", "|", ";", "\n") if mark in inner), ",")
    parts = re.split(rf"{re.escape(separator)}|,? or (?=missing$)", inner, flags=re.IGNORECASE)
    return [re.sub(r"^or ", "", part.strip()) for part in parts if part.strip()]
