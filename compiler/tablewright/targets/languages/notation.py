"""Numbers that training read from text such as 12.5%, 1.234,5 or NA, as rewrites that make them plain digits."""

import re

from tablewright_runtime.notation import Notation

_GAP = "[\\s\u00a0\u2009\u202f]*"
_NO_NUMBER = "?"


def rewrites_of(notation: Notation | None) -> list[str]:
    """Regular expressions that Python, JavaScript and Java read alike, each followed by what replaces its matches."""
    if notation is None:
        return []
    steps = [(f"^{_GAP}|{_GAP}$", "")]
    for word, meaning in notation.words:  # its number passes through the later steps, so it is in the notation too
        steps.append((f"^{re.escape(word)}$", "" if meaning is None else repr(meaning).replace(".", notation.decimal)))
    steps.append(("\N{MINUS SIGN}", "-"))
    if notation.unit:
        steps += [(r"^\D+$", _NO_NUMBER), (_GAP + re.escape(notation.unit) + _GAP, "")]
        steps += [(r"^[^(].*\)$", _NO_NUMBER), (rf"^\({_GAP}(?=.*\)$)", "-"), (rf"{_GAP}\)$", "")]
    for separator in notation.separators:
        if separator in ".,":  # one that does not set off thousands is refused, so that 0.48 never becomes 48
            grouped = rf"[-+]? ?[1-9]\d{{0,2}}([{separator}]\d\d\d?)*(?<=\d{{3}})([^\d{separator}]\d*)?"
            steps.append((f"^(?!{grouped}$).*[{separator}].*", _NO_NUMBER))
        steps.append((re.escape(separator), ""))
    if notation.decimal != ".":
        steps.append((notation.decimal, "."))
    return [part for step in steps for part in step]
