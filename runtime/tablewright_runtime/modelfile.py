"""Reads and writes the model file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.card import Card, Reasons
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.file_schema import (
    FORMAT,
    VERSION,
    AxisEntry,
    CardEntry,
    ChannelEntry,
    GridEntry,
    Header,
    ModelEntry,
    NumericEntry,
    ReasonsEntry,
    SumEntry,
    TextEntry,
    TreeEntry,
)
from tablewright_runtime.files import PathLike, write_atomically
from tablewright_runtime.limits import check_limit
from tablewright_runtime.migration import migrated
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Axis, Channel, GridTable, Table, TableSum, TreeTable
from tablewright_runtime.trees import Tree
from tablewright_runtime.validation import Inconsistent, require, validate


def save(model: Model, path: PathLike) -> None:
    try:
        validate(model)
    except Inconsistent as error:
        raise TablewrightError(f"The model was not saved, since it could not be opened again: {error}.") from None
    content = serialise(model)
    check_limit("bytes in a model file", len(content))
    write_atomically(path, content)


def model_hash(model: Model) -> str:
    return hashlib.sha256(serialise(model)).hexdigest()


def load(path: PathLike) -> Model:
    """Opens a file that `Model.save` wrote. All of it is checked, and nothing in it is executed."""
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


def serialise(model: Model) -> bytes:
    """The content of the model's file."""
    if model.older_file is not None:
        return _lay_out(msgspec.json.decode(model.older_file), b"\n") + b"\n"
    names = model.feature_names
    shares = model.reference or [None] * len(names)
    entry = ModelEntry(
        format=FORMAT,
        version=VERSION,
        link=model.link,
        record=model.record,
        features=[_feature_entry(feature, own) for feature, own in zip(model.features, shares, strict=True)],
        intercept=model.sums.intercept.tolist(),
        tables=[_table_entry(table, names) for table in model.sums.tables],
        card=None if model.card is None else _card_entry(model.card, names),
    )
    return _lay_out(msgspec.to_builtins(entry), b"\n") + b"\n"


def _lay_out(value: Any, newline: bytes) -> bytes:
    """JSON with each flat list on one line, so that a diff shows the table row that changed."""
    inner = newline + b" "
    if isinstance(value, dict) and value:
        items = [msgspec.json.encode(key) + b": " + _lay_out(item, inner) for key, item in value.items()]
        return b"{" + inner + (b"," + inner).join(items) + newline + b"}"
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict | list | tuple):
        return b"[" + inner + (b"," + inner).join(_lay_out(item, inner) for item in value) + newline + b"]"
    return msgspec.json.encode(value)


def _card_entry(card: Card, names: Sequence[str]) -> CardEntry:
    def sum_entry(sums: TableSum) -> SumEntry:
        return SumEntry(sums.intercept.tolist(), [_table_entry(table, names) for table in sums.tables])

    entry = CardEntry(card.scale, card.rounding, None if card.whole_points is None else sum_entry(card.whole_points))
    if own := card.reasons:
        entry.reasons = ReasonsEntry(own.count, own.texts, own.baseline, sum_entry(own.shortfalls), own.codes)
    return entry


def _feature_entry(feature: Feature, shares: Floats | None) -> NumericEntry | TextEntry:
    reference = None if shares is None else shares.tolist()
    unknown = feature.unknown_bins and tuple(map(int, feature.unknown_bins))
    if isinstance(feature, TextFeature):
        return TextEntry(feature.name, tuple(map(str, feature.labels)), reference, unknown, feature.aliases)
    clip = feature.clip and (float(feature.clip[0]), float(feature.clip[1]))
    specials = tuple(map(float, feature.specials))
    cuts, nominal = feature.cuts.tolist(), bool(feature.nominal)
    return NumericEntry(
        feature.name,
        cuts,
        specials,
        nominal,
        clip,
        reference,
        unknown,
        feature.valid_range,
        feature.aliases,
        feature.notation,
        feature.usual_range,
    )


def _table_entry(table: Table, names: Sequence[str]) -> GridEntry | TreeEntry:
    line = table.shape[-1] if isinstance(table, GridTable) else table.cells
    channels = [
        ChannelEntry(
            output=int(output),
            part=part,
            feature=None if part == "value" else names[column],
            cells=values.reshape(-1, line).tolist(),
        )
        for (output, part, column), values in zip(table.channels, table.values.T, strict=True)
    ]
    features = [names[column] for column in table.columns]
    if isinstance(table, GridTable):
        starts = [np.flatnonzero(np.diff(axis.levels, prepend=-1)) for axis in table.axes]
        axes = [AxisEntry(own.tolist(), a.levels[own].tolist()) for a, own in zip(table.axes, starts, strict=True)]
        return GridEntry(features, axes, channels)
    tree = table.tree
    return TreeEntry(
        features=features,
        split_feature=np.searchsorted(tree.columns, tree.column).tolist(),
        left=tree.left.tolist(),
        right=tree.right.tolist(),
        edge_start=tree.edge_start.tolist(),
        edges=tree.edges.tolist(),
        channels=channels,
    )


def _model_of(entry: ModelEntry) -> Model:
    check_limit("features", len(entry.features))
    features = tuple(map(_feature_of, entry.features))
    shares = tuple(np.array(own.reference) for own in entry.features if own.reference is not None)
    positions = {feature.name: position for position, feature in enumerate(features)}

    def sum_of(own: ModelEntry | SumEntry) -> TableSum:
        return TableSum(np.array(own.intercept), tuple(_table_of(table, features, positions) for table in own.tables))

    model = Model(features, sum_of(entry), entry.link, entry.record, shares or None)
    if (card := entry.card) is None:
        return model
    own = card.reasons
    reasons = None if own is None else Reasons(own.count, own.texts, sum_of(own.shortfalls), own.baseline, own.codes)
    whole_points = None if card.whole_points is None else sum_of(card.whole_points)
    return model.with_card(Card(card.scale, reasons, whole_points, card.rounding))


def _feature_of(entry: NumericEntry | TextEntry) -> Feature:
    if isinstance(entry, TextEntry):
        return TextFeature(entry.name, entry.labels, entry.unknown_bins, entry.aliases)
    cuts, unknown = np.array(entry.cuts), entry.unknown_bins
    return NumericFeature(
        entry.name,
        cuts,
        entry.specials,
        entry.nominal,
        entry.clip,
        unknown,
        entry.valid_range,
        entry.aliases,
        entry.notation,
        entry.usual_range,
    )


def _table_of(entry: GridEntry | TreeEntry, features: Sequence[Feature], positions: dict[str, int]) -> Table:
    named = [*entry.features, *(own.feature for own in entry.channels if own.part != "value")]
    require(all(name in positions for name in named), "a table names a feature that the model lacks")
    shapes = {(len(own.cells), len(line)) for own in entry.channels for line in own.cells or [[]]}
    require(len(shapes) == 1, "the lines of a table differ in length")
    channels = tuple(
        Channel(own.output) if own.part == "value" else Channel(own.output, own.part, positions[str(own.feature)])
        for own in entry.channels
    )
    values = np.stack([np.array(own.cells).ravel() for own in entry.channels], axis=1)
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
