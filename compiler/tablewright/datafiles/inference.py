"""Whether a column that no model describes holds numbers or labels."""

import pyarrow as pa
import pyarrow.compute as pc

from tablewright.datafiles.cells import Cells, note
from tablewright.datafiles.numbers import NumberReader, is_number

_CODE = r"^(0\d+|\d{17,})$"  # leading zeros, or more digits than a double keeps
_AMOUNT = r"^[-+(]?(\p{Sc} ?|[a-z]{3} )?-?\d[\d.,' \x{a0}\x{202f}]*[^\d]{0,12}$"
_MOST_CODES = 30  # of uneven length
_MOST_BANDS = 12  # "36 months" and "60 months" are labels, but a column of such values is numbers with a unit


def holds_numbers(cells: Cells, reader: NumberReader) -> bool:
    """Refuses a column that is mostly numbers but not wholly, since either reading of it could be wrong."""
    text = reader.written(cells)
    distinct = text.unique().drop_null()
    n_stored = 0 if cells.stored is None else len(cells.stored) - cells.stored.null_count
    if _holds_codes(cells):
        return False
    words = distinct.filter(pc.invert(is_number(distinct)))
    if not len(words):
        if cells.typed and len(distinct) > _MOST_BANDS:
            note(f"{cells.name!r} is stored as text, so its numbers are labels. --numeric {cells.name!r} changes that.")
        return not cells.typed
    stray = pc.is_in(text, words)
    n_values = len(text) - text.null_count + n_stored
    if 2 * stray.true_count < n_values or 2 * len(words) < len(distinct) + min(n_stored, _MOST_BANDS):
        raise cells.refusal(
            stray,
            "but the column is mostly numbers. Correct it, name it with --missing if it means that there is no "
            f"value, or pass --text {cells.name!r} if the column holds labels.",
        )
    if len(words) > _MOST_BANDS and 10 * _count_matches(words, _AMOUNT) > 9 * len(words):
        raise cells.refusal(
            stray,
            f"a number with a unit or sign. Leave only the number, or pass --text {cells.name!r} if these are labels.",
        )
    return False


def _holds_codes(cells: Cells) -> bool:
    """Whether the column has digits that reading them as numbers would change."""
    typed = pc.utf8_trim_whitespace(cells.values)
    distinct = typed.unique().drop_null()
    n_codes = _count_matches(distinct, _CODE)
    if not n_codes or _count_matches(distinct, r"^-?\d*[.,]\d+$"):
        return False
    digits = distinct.filter(pc.utf8_is_digit(distinct))
    if len(pc.utf8_length(digits).unique()) == 1 or 2 * (len(digits) - n_codes) <= len(distinct):
        return True
    if len(digits) > _MOST_CODES:
        raise cells.refusal(
            pc.match_substring_regex(typed, _CODE),
            f"a code among what look like amounts. Say which they are, with --text or --numeric {cells.name!r}.",
        )
    note(f"{cells.name!r} has leading zeros, so its numbers are labels. --numeric {cells.name!r} changes that.")
    return True


def _count_matches(text: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(text, pattern).true_count)
