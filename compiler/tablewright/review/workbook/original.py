"""The hidden sheet. Cells keep only 15 digits, so a workbook carries the exact model that it was made from."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import msgspec

from tablewright.datafiles.xlsx import opened_workbook
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import PathLike
from tablewright_runtime.limits import LIMITS
from tablewright_runtime.model import Model
from tablewright_runtime.modelfile import parse
from tablewright_runtime.saving import serialise

PointsRow: TypeAlias = tuple[str, str, float | str]
SUMMARY_SHEET, POINTS_SHEET, HIDDEN_SHEET = "Summary", "Points", "Tablewright"
POINTS_HEADINGS = ("Table", "Band", "Points")
BASE_HEADINGS = ("Indicated", "Selected")
_CHUNK = 30_000  # a cell holds 32,767 characters


def is_exported_workbook(path: Path) -> bool:
    if path.suffix.lower() != ".xlsx" or not path.is_file():
        return False
    with opened_workbook(path, data_only=True) as book:
        return HIDDEN_SHEET in book.sheetnames


class _Packed(msgspec.Struct, forbid_unknown_fields=True):
    model: msgspec.Raw
    shown: msgspec.Raw
    sheets: list[str]
    points: list[PointsRow] = []
    exposures: list[list[float]] = []


@dataclass(frozen=True, eq=False)
class Original:
    model: Model
    shown: Model  # the same function, with a table for each sheet and then those of any slopes
    sheets: list[str]
    points: list[PointsRow]  # the rows of that sheet
    exposures: list[list[float]]  # of each row of each table, if the export had data

    def texts(self) -> list[str]:
        packed = _Packed(
            msgspec.Raw(serialise(self.model)),
            msgspec.Raw(serialise(self.shown)),
            self.sheets,
            self.points,
            self.exposures,
        )
        text = base64.b64encode(zlib.compress(msgspec.json.encode(packed))).decode()
        return [text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK)]

    @classmethod
    def read(cls, texts: Iterable[Any], path: PathLike) -> Self:
        damaged = TablewrightError(
            f"The hidden sheet {HIDDEN_SHEET!r} of {path} was changed. Export the workbook again and copy the edits in."
        )
        try:
            compressed, stream = base64.b64decode("".join(str(text or "") for text in texts)), zlib.decompressobj()
            packed = msgspec.json.decode(stream.decompress(compressed, LIMITS["bytes in a model file"]), type=_Packed)
        except (ValueError, zlib.error, msgspec.DecodeError):
            raise damaged from None
        model, shown = (parse(bytes(content), path) for content in (packed.model, packed.shown))
        if not stream.eof or sum(len(table.channels) == 1 for table in shown.sums.tables) != len(packed.sheets):
            raise damaged
        return cls(model, shown, packed.sheets, packed.points, packed.exposures)
