"""Whether a column that no model describes holds numbers or labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablewright.datafiles.cells import Cells, note
from tablewright.datafiles.numbers import NumberReader, is_number
from tablewright.datafiles.units import MOST_BANDS, are_lettered_codes

_CODE = r"^(0\d+|\d{17,})$"  # leading zeros, or more digits than a double keeps
_AMOUNT = r"^[-+(]?(\p{Sc} ?|[a-z]{3} )?-?\d[\d.,' \x{a0}\x{202f}]*[^\d]{0,12}$"
_MOST_CODES = 30  # more whole numbers than this may well be amounts
_HISTOGRAM_BARS = 24
_SPARSE = 10  # a range this many times wider than the count of its values is mostly gaps


def holds_numbers(cells: Cells, reader: NumberReader) -> bool:
    """Refuses a column that is mostly numbers but not wholly, since either reading of it could be wrong."""
    text = reader.written(cells)
    distinct = text.unique().drop_null()
    n_stored = 0 if cells.stored is None else len(cells.stored) - cells.stored.null_count
    words = distinct.filter(pc.invert(is_number(distinct)))
    if cells.in_frame and len(distinct) <= MOST_BANDS and len(words):
        return False
    if _holds_codes(cells) or are_lettered_codes(distinct):
        return False
    if not len(words):
        return not cells.typed or bool(reader.unit(cells.name)) or _are_amounts(cells, text, distinct)
    stray = pc.is_in(text, words)
    n_values = len(text) - text.null_count + n_stored
    as_labels = f"pass --text {cells.name!r} if the column holds labels."
    unit = reader.unit(cells.name)
    if unit and len(distinct) <= MOST_BANDS:  # such as $250, $500 and "over $500"
        return False
    if unit or 2 * stray.true_count < n_values or 2 * len(words) < len(distinct) + min(n_stored, MOST_BANDS):
        raise cells.refusal(
            stray,
            "but the column is mostly numbers.",
            f"Correct it, name it with --missing if it means that there is no value, or {as_labels}",
        )
    if len(words) > MOST_BANDS and 10 * _count_matches(words, _AMOUNT) > 9 * len(words):
        raise cells.refusal(stray, "but its rows differ in unit.", f"Leave only the numbers, or {as_labels}")
    return False


def _are_amounts(cells: Cells, text: pa.Array, distinct: pa.Array) -> bool:
    """Whether numbers that are stored as text are amounts. Codes are whole, recur, and have one length or few gaps."""
    if len(distinct) <= MOST_BANDS:
        return False
    if pc.all(pc.ascii_is_decimal(distinct)).as_py():
        n_values = len(cells.values) - cells.values.null_count
        one_length = len(pc.utf8_length(distinct).unique()) == 1
        ends = pc.min_max(distinct.cast(pa.float64())).as_py()
        few_gaps = ends["max"] - ends["min"] < _SPARSE * len(distinct)
        are_ids = one_length and len(distinct) == n_values and not cells.in_frame
        recur = 2 * len(distinct) <= n_values
        if are_ids or len(distinct) <= _MOST_CODES or (recur and (one_length or few_gaps) and not _is_humped(text)):
            remedy = "Convert it if they are amounts" if cells.in_frame else f"--numeric {cells.name!r} changes that"
            note(f"{cells.name!r} is stored as text, so its numbers are labels. {remedy}.")
            return False
    remedy = "categorical_features" if cells.in_frame else f"--text {cells.name!r}"
    note(f"{cells.name!r} holds amounts stored as text, and was read as numbers. {remedy} changes that.")
    return True


def _is_humped(digits: pa.Array) -> bool:
    """Whether neighbouring numbers are about as common, and thin out at an end, as ages and scores do and codes do not.

    Codes that are numbered from the commonest down have their peak at the very start.
    """
    numbers = digits.drop_null().cast(pa.float64()).to_numpy()
    steps, (low, high) = np.diff(np.unique(numbers)), np.quantile(numbers, [0.01, 0.99], method="nearest")
    width = steps.min() * max((high - low) // (_HISTOGRAM_BARS * steps.min()), 1)
    roots = np.sqrt(np.bincount(((numbers[(low <= numbers) & (numbers <= high)] - low) // width).astype(np.intp))[:-1])
    if len(roots) < MOST_BANDS or np.mean(steps == steps.min()) < 0.5:
        return False
    roughness = np.mean(np.diff(roots) ** 2)  # over the variance it is von Neumann's ratio, which is 2 with no order
    return bool(roughness < 0.6 * roots.var() and roots.argmax() > 0)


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
            "a code among what look like amounts.",
            f"Say which they are, with --text or --numeric {cells.name!r}.",
        )
    if not cells.typed:
        note(f"{cells.name!r} has leading zeros, so its numbers are labels. --numeric {cells.name!r} changes that.")
    return True


def _count_matches(text: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(text, pattern).true_count)
