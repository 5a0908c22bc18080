"""Numbers that training read from text such as 12.5%, 1.234,5 or NA, as `Notation.number` reads them."""

from tablewright.targets.sql.dialect import Dialect
from tablewright_runtime.notation import Notation


def plain_digits(text: str, notation: Notation, dialect: Dialect) -> str:
    """Trimmed `text` as the engine's cast takes it. Anything else is left for the cast to refuse."""
    literal = dialect.string

    def replaced(subject: str, old: str, new: str = "") -> str:
        return f"REPLACE({subject}, {literal(old)}, {literal(new)})"

    def like(subject: str, pattern: str) -> str:
        return f"{subject} LIKE {literal(pattern)}"

    digits, thousands = replaced(text, "\N{MINUS SIGN}", "-"), "," if notation.decimal == "." else "."
    if notation.unit:
        digits = replaced(replaced(replaced(digits, notation.unit), "(", "-"), ")")
    for separator in notation.separators.replace(thousands, ""):
        digits = replaced(digits, separator)
    if thousands in notation.separators:
        head = f"SUBSTRING({replaced(digits, '-')}, 1, 4)"
        last_group = f"{like(digits, f'%{thousands}___')} OR {like(digits, f'%{thousands}___{notation.decimal}%')}"
        is_grouped = f"{like(head, f'%{thousands}%')} AND NOT ({like(head, '0%')}) AND ({last_group})"
        digits = f"CASE WHEN {is_grouped} THEN {replaced(digits, thousands)} ELSE {digits} END"
    if notation.decimal != ".":
        digits = replaced(digits, notation.decimal, ".")
    arms = (
        f"WHEN {literal(word)} THEN {'NULL' if meaning is None else literal(repr(meaning))} "
        for word, meaning in (dict(notation.words) | {"": None}).items()
    )
    return f"CASE {text} {''.join(arms)}ELSE {digits} END"
