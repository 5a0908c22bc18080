"""The JSON shape of a model file. `docs/model-file.md` describes it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from tablewright_runtime.card import Baseline, Rounding, Scale
from tablewright_runtime.links import Link
from tablewright_runtime.notation import Notation
from tablewright_runtime.record import Record

FORMAT = "tablewright-model"
VERSION = 2

Index = Annotated[int, Meta(ge=0, lt=2**31)]
Child = Annotated[int, Meta(ge=-(2**31), lt=2**31)]


class Header(Struct):
    format: str = ""
    version: int = 0


class _Entry(Struct, forbid_unknown_fields=True, omit_defaults=True, tag_field="kind"):
    pass


class NumericEntry(_Entry, tag="numeric"):
    name: str
    cuts: list[float]
    specials: tuple[float, ...] = ()
    nominal: bool = False
    clip: tuple[float, float] | None = None
    reference: list[float] | None = None
    unknown_bins: tuple[Index, ...] | None = None
    valid_range: tuple[float | None, float | None] | None = None
    aliases: tuple[tuple[float, float | None], ...] = ()
    notation: Notation | None = None
    usual_range: tuple[float, float] | None = None
    whole: bool = False


class TextEntry(_Entry, tag="text"):
    name: str
    labels: tuple[str, ...]
    reference: list[float] | None = None
    unknown_bins: tuple[Index, ...] | None = None
    aliases: tuple[tuple[str, str | None], ...] = ()


class AxisEntry(Struct, forbid_unknown_fields=True):
    starts: list[Index]  # the first bin of each run of bins that share a level
    levels: list[Index]


class ChannelEntry(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    output: Index
    part: Literal["value", "slope", "offset"]
    feature: str | None = None
    cells: list[list[float]]  # a line for each run along the last axis


class GridEntry(_Entry, tag="grid"):
    features: list[str]
    axes: list[AxisEntry]
    channels: list[ChannelEntry]


class TreeEntry(_Entry, tag="tree"):
    features: list[str]
    split_feature: list[Index]  # positions in `features`
    left: list[Child]
    right: list[Child]
    edge_start: list[Index]
    edges: list[Index]
    channels: list[ChannelEntry]


class SumEntry(Struct, forbid_unknown_fields=True):
    intercept: list[float]
    tables: list[GridEntry | TreeEntry]


class ReasonsEntry(Struct, forbid_unknown_fields=True):
    count: int
    texts: tuple[str, ...]
    baseline: Baseline
    shortfalls: SumEntry
    codes: dict[str, tuple[Index, ...]] = {}
    deep: bool = False


class CardEntry(Struct, forbid_unknown_fields=True, omit_defaults=True):
    scale: Scale
    rounding: Rounding | None = None
    whole_points: SumEntry | None = None
    reasons: ReasonsEntry | None = None


class ModelEntry(Struct, forbid_unknown_fields=True, omit_defaults=True):
    format: str
    version: int
    link: Link
    record: Record
    features: list[NumericEntry | TextEntry]
    intercept: list[float]
    tables: list[GridEntry | TreeEntry]
    card: CardEntry | None = None
