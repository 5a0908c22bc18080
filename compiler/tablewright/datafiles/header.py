"""Finding the row of column names, and a column in it."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from tablewright_runtime.errors import TablewrightError

HEAD_ROWS = 100  # the header must be among this many rows at the top


def name_key(name: str) -> str:
    """Equal for names that differ only in case, or in how their words are joined."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def count_known(row: Sequence[str], expected: Collection[str]) -> int:
    return len(set(map(name_key, row)).intersection(map(name_key, expected)))


def count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(head: Sequence[Sequence[str]], expected: Collection[str], origin: str) -> int:
    """The position of the header among the top rows. Titles and export details above it are narrow."""
    widest = max(map(count_filled, head), default=0)
    if not widest:
        raise TablewrightError(f"{origin} is empty. It needs a row of column names, then the data.")
    wanted = len(set(map(name_key, expected)))
    wide = [position for position, row in enumerate(head) if 2 * count_filled(row) > widest]
    # A header is narrow if most of the columns have no name, so narrow rows count when they have every name.
    complete = (position for position in (*wide, *range(len(head))) if count_known(head[position], expected) == wanted)
    if (position := next(complete, None)) is None:
        position = max(wide, key=lambda position: count_known(head[position], expected))
    numbers = [cell for cell in head[position] if re.fullmatch(r"\s*-?\d*[.,]?\d+\s*", cell)]
    if 2 * len(numbers) > count_filled(head[position]) and not count_known(head[position], expected):
        raise TablewrightError(
            f"{origin}, row {position + 1}: found numbers such as {numbers[0]!r} where the column names should be. "
            "Add a header row."
        )
    return position


def match_columns(names: Sequence[str], header: Sequence[str], origin: str) -> dict[str, int]:
    """The position of each name that the header has. An exact match comes before a loose one."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    wanted = set(names)
    for position, title in enumerate(header):
        if title in wanted or title.strip() in wanted:
            exact.setdefault(title if title in wanted else title.strip(), []).append(position)
        elif title.strip():
            loose.setdefault(name_key(title), []).append(position)
    positions = {}
    for name in dict.fromkeys(names):
        # Popped, so that one column never stands for two names.
        found = exact.get(name) or loose.pop(name_key(name), [])
        if len(found) > 1:
            raise TablewrightError(
                f"Columns {found[0] + 1} and {found[1] + 1} of {origin} could both be {name!r}. Rename or remove one."
            )
        if found:
            positions[name] = found[0]
    return positions
