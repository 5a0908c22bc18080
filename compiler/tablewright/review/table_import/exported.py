"""What a folder from `export_csv` holds beside its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from tablewright.algebra.valid_ranges import with_ranges
from tablewright.rating.spelling import Intervals
from tablewright.review.table_import.headings import folded
from tablewright.review.table_import.sheets import Cell, Sheet, sheets_in
from tablewright.review.table_import.tabulating import KeptTable, value_in
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import NO_CLIP, Feature, NumericFeature
from tablewright_runtime.grids import add_grids
from tablewright_runtime.links import Link
from tablewright_runtime.model import Model
from tablewright_runtime.notation import Notation
from tablewright_runtime.record import ClassLabel
from tablewright_runtime.tables import Channel, GridTable, TableSum


@dataclass(frozen=True)
class Export:
    folder: Path
    encoding: str

    @property
    def is_there(self) -> bool:
        sheet = self._sheet("tables")
        return bool(sheet and sheet.rows and [folded(cell.text) for cell in sheet.filled(0)][:2] == ["table", "file"])

    def rows(self, name: str) -> list[list[Cell]]:
        """Those below the headings. A file that is absent has none."""
        if (sheet := self._sheet(name)) is None:
            return []
        rows = [row for row in range(1, len(sheet.rows)) if sheet.filled(row)]
        return [[sheet.cell(row, column) for column in range(max(len(sheet.rows[0]), 8))] for row in rows]

    def table_files(self) -> list[Path]:
        return [self.folder / Path(row[1].text).name for row in self.rows("tables")[1:]]

    def base(self) -> Cell:
        if not (rows := self.rows("tables")):
            raise TablewrightError(f"{self.folder / 'tables.csv'} has no base. Export the tables again.")
        return rows[0][2]

    def prediction(self) -> tuple[Link | None, tuple[ClassLabel, ...]]:
        for _, link, *classes in self.rows("prediction"):
            if link.text not in get_args(Link):
                raise link.refusal(f"is not a link. {suggest(link.text, get_args(Link))}")
            return link.value, tuple(_class(cell.text) for cell in classes if cell.text)
        return None, ()

    def scale(self, mark: str) -> dict[str, Any]:
        """The arguments of `tw.scorecard`."""
        stated: dict[str, Any] = {}
        for setting, value, *_ in self.rows("scale"):
            if (name := folded(setting.text).replace(" ", "_")).startswith("grade_"):
                least = value_in(value, mark) if value.text else None
                stated.setdefault("grades", {})[setting.text.partition(" ")[2]] = least
            elif name in ("pdo", "base_points", "base_odds", "cutoff", "bad_class"):
                stated[name] = value.text if name == "bad_class" else value_in(value, mark)
        return stated

    def points(self, tables: Sequence[KeptTable], mark: str) -> TableSum | None:
        """Its rows are those of the tables, in their order."""
        if not (rows := self.rows("points")):
            return None
        sizes = [1, *(len(table.entries) for table in tables)]
        if len(rows) != sum(sizes):
            raise out_of_step(self.folder)
        start, *by_table = np.split(np.array([value_in(row[2], mark, 0.0) for row in rows]), np.cumsum(sizes)[:-1])
        return TableSum(start, tuple(table.grid(points) for table, points in zip(tables, by_table, strict=True)))

    def completed(self, model: Model, kept: Sequence[KeptTable], mark: str) -> Model:
        """With its valid ranges, spellings and slopes."""
        ranges = {row[0].text: _ends(row[1:3], mark) for row in self.rows("valid_ranges")}
        features, grids = list(with_ranges(model.features, ranges)), [t for t in model.sums.tables if t.kind == "grid"]
        spellings = {name.text: (aliases, notation) for name, aliases, notation, *_ in self.rows("spellings")}
        features = [_spelt(f, *spellings[f.name]) if f.name in spellings else f for f in features]
        slopes = self.rows("slopes")
        rows = {
            key: (number, row)
            for number, table in enumerate(kept if slopes else ())
            for key, row in _named_rows(model, table)
        }
        for table, _, band, name, per_unit, pivot, least, greatest, *_ in slopes:
            feature = features[column := model.position(name.text)]
            if (table.text, band.text) not in rows or not isinstance(feature, NumericFeature):
                raise band.refusal(f"is not a band of the table {table.text!r}. Export the tables again.")
            (number, row), (low, high) = rows[table.text, band.text], _ends((least, greatest), mark)
            clip = (NO_CLIP[0] if low is None else low, NO_CLIP[1] if high is None else high)
            features[column] = feature = replace(feature, clip=clip)
            numbers = value_in(per_unit, mark) * np.array([value_in(pivot, mark) - feature.centre, 1.0])
            channels, axes = (Channel(0, "offset", column), Channel(0, "slope", column)), kept[number].axes
            grids[number] = add_grids(
                [grids[number], GridTable(axes, channels, np.outer(kept[number].owners == row, numbers))], axes
            )
        return replace(model, features=tuple(features), sums=TableSum(model.sums.intercept, tuple(grids)))

    def _sheet(self, name: str) -> Sheet | None:
        path = self.folder / f"{name}.csv"
        return sheets_in(path, self.encoding)[0] if path.is_file() else None


def _spelt(feature: Feature, aliases: Cell, notation: Cell) -> Feature:
    if not isinstance(feature, NumericFeature):
        return replace(feature, aliases=_decoded(aliases, tuple[tuple[str, str | None], ...]))
    pairs = _decoded(aliases, tuple[tuple[float | str, float | str | None], ...])  # labels may come back as numbers
    pairs = [(alias, code) for alias, code in pairs if isinstance(alias, float) and alias not in feature.specials]
    kept = tuple((alias, code) for alias, code in pairs if code in (None, *feature.specials))
    return replace(feature, aliases=kept, notation=_decoded(notation, Notation | None))


def _decoded(cell: Cell, kind: Any) -> Any:
    try:
        return msgspec.json.decode(cell.text, type=kind)
    except msgspec.DecodeError:
        raise cell.refusal("does not suit its feature. Export the tables again, or remove this row.") from None


def _named_rows(model: Model, table: KeptTable) -> Iterator[tuple[tuple[str, str], int]]:
    """Each row by the name of its table and its band in words, which are of whole numbers or not."""
    features = [model.features[axis.column] for axis in table.axes]
    corners = np.unravel_index(np.unique(table.owners, return_index=True)[1], [axis.size for axis in table.axes])
    owners = table.owners.reshape([axis.size for axis in table.axes])
    for row, (entry, *corner) in enumerate(zip(table.entries, *corners, strict=True)):
        ways = []
        for place, (feature, axis) in enumerate(zip(features, table.axes, strict=True)):
            cells = entry.bands[entry.features.index(feature.name) if feature.name in entry.features else place]
            if len(cells) == 1 or not isinstance(feature, NumericFeature):
                ways.append([cells[0].text])
                continue
            line = owners[(*corner[:place], slice(None), *corner[place + 1 :])]
            bins = np.flatnonzero(line[axis.levels] == row).tolist()
            ways.append([Intervals(replace(feature, whole=whole), True).words(bins) for whole in (False, True)])
        yield from (((" x ".join(f.name for f in features), " ; ".join(words)), row) for words in product(*ways))


def out_of_step(folder: Path) -> TablewrightError:
    return TablewrightError(
        f"{folder / 'points.csv'} does not agree with the tables beside it. Import that file alone if the points "
        "count, or remove it if the tables do."
    )


def _ends(cells: Sequence[Cell], mark: str) -> tuple[float | None, float | None]:
    low, high = (value_in(cell, mark) if cell.text else None for cell in cells)
    return low, high


def _class(text: str) -> ClassLabel:
    return int(text) if text.isdecimal() and text == str(int(text)) else {"True": True, "False": False}.get(text, text)
