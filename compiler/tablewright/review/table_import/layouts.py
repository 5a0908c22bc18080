"""Finds the tables on a sheet: one long list, a block for each feature, or a matrix of two."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import NamedTuple

from tablewright.review.table_import import headings as words
from tablewright.review.table_import.headings import Kind, folded
from tablewright.review.table_import.numbers import is_number
from tablewright.review.table_import.sheets import Cell, Sheet

_CORNER = re.compile(r"\s*\\\s*| / | x | \u00d7 ")
_FEWEST_ROWS_OF_A_TABLE = 3


class Entry(NamedTuple):
    """A row of a table."""

    features: tuple[str, ...]
    bands: tuple[tuple[Cell, ...], ...]  # for each feature: one cell; from and to; or from, to and which ends count
    value: Cell


@dataclass(eq=False)
class Contents:
    entries: list[Entry] = field(default_factory=list)
    bases: list[Cell] = field(default_factory=list)
    kinds: dict[Kind, Cell] = field(default_factory=dict)  # with a heading that says so
    unread: list[Cell] = field(default_factory=list)  # rows with numbers, outside every table


class _Head(NamedTuple):
    row: int
    columns: range
    value: Cell | None  # None for a matrix


class _Key(NamedTuple):
    name: str | int  # of the feature, or the column that holds it
    columns: tuple[int, ...]
    labels: int | None = None  # a column for the rows that have no from and no to


def read_sheet(sheet: Sheet, contents: Contents) -> None:
    heads = [head for row in range(len(sheet.rows)) for head in _heads(sheet, row)]
    taken: set[int] = set()
    for head in heads:
        below = (h.row for h in heads if h.row > head.row and set(h.columns) & set(head.columns))
        rows = _body(sheet, head, next(below, None))
        taken.update([head.row, *rows])
        if head.value is None:
            contents.entries += _matrix(sheet, head, rows)
        else:
            contents.kinds.setdefault(words.kind_of(head.value.text), head.value)
            _list(sheet, head, head.value.column, rows, contents)
    _outside(sheet, [row for row in range(len(sheet.rows)) if row not in taken], contents)


def _heads(sheet: Sheet, row: int) -> Iterator[_Head]:
    """Tables side by side have an empty column between them."""
    filled = sheet.filled(row)
    waiting: list[Cell] = []
    for _, run in groupby(enumerate(filled), lambda item: item[1].column - item[0]):
        cells = [*waiting, *(cell for _, cell in run)]
        columns, waiting = range(cells[0].column, cells[-1].column + 1), []
        # A first heading such as Score or Factor is of bands, unless another column names the features.
        is_long = len(cells) > 2 and any(words.VARIABLE.fullmatch(folded(cell.text)) for cell in cells[1:])
        ranked = sorted((rank, cell.column) for cell in cells[not is_long :] if (rank := words.value_rank(cell.text)))
        if ranked and not any(map(is_number, cells)):
            if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
                raise sheet.cell(row, ranked[1][1]).refusal("is a second column of values. Keep one, or rename it.")
            yield _Head(row, columns, sheet.cell(row, ranked[0][1]))
        elif _is_matrix(sheet, cells):
            yield _Head(row, columns, None)
        elif words.VARIABLE.fullmatch(folded(cells[0].text)):
            waiting = cells


def _is_matrix(sheet: Sheet, cells: Sequence[Cell]) -> bool:
    corner = cells[0]
    if len(cells) < 3 or len(_CORNER.split(corner.text)) != 2 or corner.row + 1 == len(sheet.rows):
        return False
    above = sheet.filled(corner.row - 1, range(corner.column, cells[-1].column + 1)) if corner.row else []
    return len(above) < 2 and is_number(sheet.cell(corner.row + 1, corner.column + 1))


def _body(sheet: Sheet, head: _Head, next_head: int | None) -> list[int]:
    """Without the notes below a table, which stand apart from it, or the title of the next."""
    filled = {row: sheet.filled(row, head.columns) for row in range(head.row + 1, next_head or len(sheet.rows))}
    rows = [row for row, cells in filled.items() if cells and not _is_total(sheet, head, cells[0])]
    rows = [row for row in rows if not all(set(cell.text) <= set("-=_") for cell in filled[row])]
    last = max((row for row in rows if len(filled[row]) > 1), default=head.row)
    end = next((row for row in range(last + 1, next_head or len(sheet.rows)) if not filled[row]), None)
    if end is None:
        end = len(sheet.rows) if next_head is None else max(last + 1, next_head - 1)
    return [row for row in rows if row < end]


def _is_total(sheet: Sheet, head: _Head, first: Cell) -> bool:
    """Under our own heading for labels, it is one of them."""
    is_label = sheet.cell(head.row, first.column).text.endswith(" level")
    return not is_label and bool(words.TOTAL.fullmatch(folded(first.text)))


def _matrix(sheet: Sheet, head: _Head, rows: Sequence[int]) -> Iterator[Entry]:
    corner, *tops = (sheet.cell(head.row, column) for column in head.columns)
    names = tuple(_CORNER.split(corner.text))
    for row in rows:
        side = sheet.cell(row, corner.column)
        tops = [top for top in tops if not words.TOTAL.fullmatch(folded(top.text))]
        yield from (Entry(names, ((side,), (top,)), sheet.cell(row, top.column)) for top in tops)


def _list(sheet: Sheet, head: _Head, value_column: int, rows: Sequence[int], contents: Contents) -> None:
    titles = [cell for cell in sheet.filled(head.row, head.columns) if cell.column != value_column]
    keys = _long_keys(titles) or _block_keys(sheet, head, [cell for cell in titles if cell.column < value_column], rows)
    above: dict[int, Cell] = {}

    def carried(row: int, column: int) -> Cell:
        """A name that spans several rows is written once."""
        if (cell := sheet.cell(row, column)).text:
            above[column] = cell
        return above.get(column, cell)

    for row in rows:
        value, first = sheet.cell(row, value_column), sheet.filled(row, head.columns)[0]
        if isinstance(keys[0].name, int) and sheet.cell(row, keys[0].name).text:
            first = sheet.cell(row, keys[0].name)
        if words.SCALE.fullmatch(folded(first.text)) and len(sheet.filled(row, head.columns)) == 2:
            raise first.refusal(
                "states the scale inside a table. Remove it, and give pdo=, base_points= and base_odds=."
            )
        if _is_base(first, keys[0]):
            # Under a table of several columns, its number may stand right beside it.
            contents.bases.append(
                beside if (beside := sheet.cell(row, first.column + 1)).text and not value.text else value
            )
            above.clear()
            continue
        names, bands = [], []
        for place, key in enumerate(keys):
            cells = tuple(sheet.cell(row, column) for column in key.columns)
            if key.labels is not None and not any(cell.text for cell in cells):
                cells = (sheet.cell(row, key.labels),)
            if isinstance(key.name, int) and place and not sheet.cell(row, key.name).text and not cells[0].text:
                continue
            if isinstance(key.name, str) and place < len(keys) - 1 and len(cells) == 1:
                cells = (carried(row, key.columns[0]),)
            if not (name := key.name if isinstance(key.name, str) else carried(row, key.name).text):
                raise sheet.cell(row, int(key.name)).refusal("is blank. Name the feature.")
            names.append(name)
            bands.append(cells)
        is_section = isinstance(keys[0].name, int) and not value.text and not any(cell.text for cell in bands[0])
        if not is_section:
            contents.entries.append(_split(Entry(tuple(names), tuple(bands), value)))


def _is_base(first: Cell, key: _Key) -> bool:
    """Among a feature's bands, "Base" and "Basic" are labels like any other."""
    if not words.BASE.fullmatch(text := folded(first.text)):
        return False
    return first.column == key.name or text not in ("base", "basic", "starting", "initial", "constant")


def _split(entry: Entry) -> Entry:
    """A two-way table in a long list, as `age x region` with `< 25 ; north`."""
    (cell, *_), names = entry.bands[0], entry.features[0].split(" x ")
    if len(entry.features) == 1 and len(parts := cell.text.split(" ; ")) == len(names) > 1:
        return Entry(tuple(names), tuple((cell._replace(value=part),) for part in parts), entry.value)
    return entry


def _long_keys(titles: Sequence[Cell]) -> list[_Key]:
    """For a table with a column that names the feature."""
    variables = [cell for cell in titles if words.VARIABLE.fullmatch(folded(cell.text))]
    if not variables and folded(titles[0].text) == "attribute":
        variables = [titles[0]]
    keys = []
    for variable, following in zip_longest(variables, variables[1:]):
        rest = [c for c in titles if c.column > variable.column and (not following or c.column < following.column)]
        rest += [cell for cell in titles if cell.column < variable.column and len(variables) == 1 and _is_band(cell)]
        rest = [cell for cell in rest if not words.EXPERIENCE.fullmatch(folded(cell.text))]
        found = [[c.column for c in rest if p.fullmatch(folded(c.text))] for p in (words.FROM, words.TO, words.BAND)]
        starts, ends, bands = found
        if starts and ends:
            keys.append(_Key(variable.column, (starts[0], ends[0]), *bands[:1]))
        elif bands or (rest and not keys):
            keys.append(_Key(variable.column, (bands[0] if bands else rest[0].column,)))
    return keys


def _is_band(title: Cell) -> bool:
    return bool(words.BAND.fullmatch(folded(title.text)))


def _block_keys(sheet: Sheet, head: _Head, titles: list[Cell], rows: Sequence[int]) -> list[_Key]:
    """The first columns, up to those that tell its rows apart."""
    keys: list[_Key] = []
    titles = [cell for cell in titles if not words.EXPERIENCE.fullmatch(folded(cell.text))] or titles
    while titles:
        first, *rest = (folded(cell.text) for cell in titles[:3])
        if (
            rest
            and (start := words.FROM.fullmatch(first))
            and (end := words.TO.fullmatch(rest[0]))
            and start[1] == end[1]
        ):
            width = 3 if start[1] and rest[1:] == [f"{start[1]} band"] else 2
            name = words.FROM_SUFFIX.sub("", titles[0].text)
        else:
            width, name = 1, "" if words.NAMELESS_BAND.fullmatch(first) else words.BAND_SUFFIX.sub("", titles[0].text)
        keys.append(_Key(name or _title(sheet, head), tuple(cell.column for cell in titles[:width])))
        titles = titles[width:]
        seen = [tuple(sheet.cell(row, column).text for key in keys for column in key.columns) for row in rows]
        is_ours = titles and folded(titles[0].text).endswith((" level", " from"))
        if len(set(seen)) == len(seen) and all(map(any, seen)) and not is_ours:
            break
    return keys


def _title(sheet: Sheet, head: _Head) -> str:
    """The text just above a table, or else the name of its sheet or file."""
    for row in range(head.row - 1, max(head.row - 3, -1), -1):
        if len(cells := sheet.filled(row, head.columns)) == 1:
            return cells[0].text.removesuffix(":")
    return sheet.name


def _outside(sheet: Sheet, rows: Sequence[int], contents: Contents) -> None:
    numbered = [cells for row in rows if len(cells := sheet.filled(row)) > 1 and any(map(is_number, cells[1:]))]
    states_scale = any(words.SCALE.fullmatch(folded(cells[0].text)) for cells in numbered)
    unread = []
    for name, *cells in numbered:
        if not words.BASE.fullmatch(folded(name.text)):
            unread.append(name)
        elif states_scale and folded(name.text) in ("base points", "base score"):
            raise name.refusal(
                "may be where every score starts, or the score at the base odds. Call it 'Starting points' if it is "
                "added. Otherwise remove it, and give it as base_points= (--base-points)."
            )
        else:
            contents.bases.append(next(filter(is_number, cells)))
    for first, last in zip(unread, unread[_FEWEST_ROWS_OF_A_TABLE - 1 :], strict=False):
        if last.row - first.row < _FEWEST_ROWS_OF_A_TABLE:
            raise first.refusal(
                "starts a table with no heading that is known. Head its values 'Points', 'Relativity' or "
                "'Coefficient', or remove it."
            )
    contents.unread += unread
