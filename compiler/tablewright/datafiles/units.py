"""Numbers with a unit: 12.5%, $1,200, 950 EUR, 18 kg."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

MOST_BANDS = 12  # "36 months" and "60 months" are labels, but a column of such values is numbers with a unit
_GAP = r"[ \x{a0}\x{202f}]*"
_SIGN = r"[-+(\x{2212}]?"
_DIGITS = r"[.,]?\d(?:[\d.,' \x{2019}\x{a0}\x{2009}\x{202f}]*\d)?"
_BEFORE = r"[A-Z]{0,3}\p{Sc}|[A-Z]{3} "
_AFTER = r"[%\p{Sc}\p{L}][\p{L}\p{Sc}/ ]{0,11}"
_WITH_UNIT = rf"^{_SIGN}(?P<before>{_BEFORE})?{_GAP}{_SIGN}{_DIGITS}{_GAP}(?P<after>{_AFTER})?\)?$"
_MAY_HAVE_UNIT = r"^[^A-Za-z]|^[A-Z]{1,3}[^A-Za-z\d]"  # how all that the last pattern matches begin
_ONE_LETTER_UNITS = frozenset("dghklmstvwxy")
_MOST_UNITS = 4  # of one quantity in one column


def unit_of(text: pa.Array) -> str:
    """The unit that most of these values have, or "" if they are plain numbers or labels."""
    distinct = text.unique().drop_null()
    # The full pattern takes milliseconds to compile, and most columns of labels have nothing that it could match.
    if not pc.match_substring_regex(distinct, _MAY_HAVE_UNIT).true_count or are_lettered_codes(distinct):
        return ""
    parts = pc.extract_regex(distinct, _WITH_UNIT).drop_null()
    found = pc.binary_join_element_wise(*parts.flatten(), pa.scalar("", distinct.type)).value_counts().to_pylist()
    counts = Counter({entry["values"].strip(): entry["counts"] for entry in found if entry["values"]})
    for unit, count in counts.most_common(1):
        is_symbol = pc.match_substring_regex(unit, r"[%\p{Sc}]").as_py()
        if 2 * count >= len(distinct) and (is_symbol or count > MOST_BANDS):
            return str(unit)
    return ""


def are_lettered_codes(distinct: pa.Array) -> bool:
    """Whether most values are like 2276a or 1012 AB, with letters that are no unit or too many to be units."""
    found = pc.extract_regex(distinct, r"^\d+ ?(?P<letters>[A-Za-z]{1,2})$").drop_null()
    endings = Counter(pc.utf8_lower(found.field(0)).to_pylist())
    n_no_unit = sum(n for ending, n in endings.items() if len(ending) == 1 and ending not in _ONE_LETTER_UNITS)
    return 2 * len(found) > len(distinct) and (4 * n_no_unit > len(found) or len(endings) > _MOST_UNITS)


def without_unit(text: pa.Array, unit: str) -> pa.Array:
    """Brackets around an amount make it negative, as accountants write it."""
    mark = rf"{_GAP}\Q{unit}\E{_GAP}"
    bare = pc.replace_substring_regex(text, rf"^({_SIGN}){mark}|{mark}(\)?)$", r"\1\2", max_replacements=1)
    return pc.replace_substring_regex(bare, r"^\((.*)\)$", r"-\1")


def is_dollars_or_pounds(unit: str) -> bool:
    return bool(re.fullmatch(r"(US)?\$|£|USD|GBP", unit))
