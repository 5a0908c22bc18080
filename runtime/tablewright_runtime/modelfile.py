"""Reads the model file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tablewright_runtime.card import Card, Reasons
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.file_schema import (
    FORMAT,
    VERSION,
    AxisEntry,
    GridEntry,
    Header,
    ModelEntry,
    NumericEntry,
    SumEntry,
    TextEntry,
    TreeEntry,
)
from tablewright_runtime.files import PathLike
from tablewright_runtime.limits import check_limit
from tablewright_runtime.migration import migrated
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Axis, Channel, GridTable, Table, TableSum, TreeTable
from tablewright_runtime.trees import Tree
from tablewright_runtime.validation import Inconsistent, require, validate


def load(path: PathLike) -> Model:
    """Opens a file that `Model.save` wrote. All of it is checked, and nothing in it is executed.

    Args:
        path: The model file, of this release or an earlier one.
    """
    try:
        check_limit("bytes in a model file", Path(path).stat().st_size)
        return parse(Path(path).read_bytes(), path)
    except OSError as error:
        raise TablewrightError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse(content: bytes, path: PathLike) -> Model:
    """The model in a file's content. Errors name `path`."""
    try:
        text = content.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=Header)
        _check_header(header, path)
        if header.version == VERSION:
            model = _model_of(msgspec.json.decode(text, type=ModelEntry))
        else:
            model = _model_of(msgspec.convert(migrated(msgspec.json.decode(text)), ModelEntry))
            vars(model)["older_file"] = text
        validate(model)
    except (msgspec.DecodeError, UnicodeError, RecursionError, Inconsistent) as error:
        raise TablewrightError(
            f"{path} is damaged or is not a Tablewright model: {error}. Restore it, or compile the source again."
        ) from None
    return model


def _check_header(header: Header, path: PathLike) -> None:
    if header.format != FORMAT:
        raise TablewrightError(f"{path} is not a Tablewright model. If another library saved it, compile it first.")
    if header.version > VERSION:
        raise TablewrightError(
            f"{path} has format version {header.version}, and this release reads up to {VERSION}. Upgrade Tablewright."
        )
    require(header.version >= 1, "it has no format version")


def _model_of(entry: ModelEntry) -> Model:
    check_limit("features", len(entry.features))
    features = tuple(map(_feature_of, entry.features))
    shares = tuple(np.array(feature.reference) for feature in entry.features if feature.reference is not None)
    positions = {feature.name: position for position, feature in enumerate(features)}

    def sum_of(sum_entry: ModelEntry | SumEntry) -> TableSum:
        return TableSum(
            np.array(sum_entry.intercept), tuple(_table_of(table, features, positions) for table in sum_entry.tables)
        )

    model = Model(features, sum_of(entry), entry.link, entry.record, shares or None)
    if (card := entry.card) is None:
        return model
    reasons = None
    if stored := card.reasons:
        stated: dict[str, Any] = {**msgspec.structs.asdict(stored), "shortfalls": sum_of(stored.shortfalls)}
        reasons = Reasons(**stated)
    whole_points = None if card.whole_points is None else sum_of(card.whole_points)
    return model.with_card(Card(card.scale, reasons, whole_points, card.rounding))


def _feature_of(entry: NumericEntry | TextEntry) -> Feature:
    stated = {name: value for name, value in msgspec.structs.asdict(entry).items() if name != "reference"}
    if isinstance(entry, TextEntry):
        return TextFeature(**stated)
    stated["cuts"] = np.array(entry.cuts)
    return NumericFeature(**stated)


def _table_of(entry: GridEntry | TreeEntry, features: Sequence[Feature], positions: dict[str, int]) -> Table:
    named = [*entry.features, *(channel.feature for channel in entry.channels if channel.part != "value")]
    require(all(name in positions for name in named), "a table names a feature that the model lacks")
    shapes = {(len(channel.cells), len(line)) for channel in entry.channels for line in channel.cells or [[]]}
    require(len(shapes) == 1, "the lines of a table differ in length")
    channels = tuple(
        Channel(channel.output)
        if channel.part == "value"
        else Channel(channel.output, channel.part, positions[str(channel.feature)])
        for channel in entry.channels
    )
    values = np.stack([np.array(channel.cells).ravel() for channel in entry.channels], axis=1)
    columns = [positions[name] for name in entry.features]
    if isinstance(entry, GridEntry):
        require(len(entry.axes) == len(columns), "a grid does not have one axis for each feature")
        axes = (_axis_of(axis, column, features[column]) for axis, column in zip(entry.axes, columns, strict=True))
        return GridTable(tuple(axes), channels, values)
    require(max(entry.split_feature, default=-1) < len(columns), "a split tests a feature that its table lacks")
    column = np.array(columns, np.int32)[entry.split_feature]
    structure = (np.array(part, np.int32) for part in (entry.left, entry.right, entry.edge_start, entry.edges))
    return TreeTable(Tree(column, *structure), channels, values)


def _axis_of(entry: AxisEntry, column: int, feature: Feature) -> Axis:
    runs = np.diff([*entry.starts, feature.n_bins])
    covers = entry.starts[:1] == [0] and len(entry.levels) == len(runs) and bool((runs > 0).all())
    require(covers, f"an axis does not cover the bins of {feature.name!r} in order")
    return Axis(column, np.repeat(np.array(entry.levels, np.int32), runs))
