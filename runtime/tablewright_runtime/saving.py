"""Writes the model file."""

import hashlib
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.card import Card
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, TextFeature
from tablewright_runtime.file_schema import (
    FORMAT,
    VERSION,
    AxisEntry,
    CardEntry,
    ChannelEntry,
    GridEntry,
    ModelEntry,
    NumericEntry,
    ReasonsEntry,
    SumEntry,
    TextEntry,
    TreeEntry,
)
from tablewright_runtime.files import PathLike, write_atomically
from tablewright_runtime.limits import check_limit
from tablewright_runtime.parts import ModelParts
from tablewright_runtime.tables import GridTable, Table, TableSum
from tablewright_runtime.validation import Inconsistent, validate


def save(model: ModelParts, path: PathLike) -> None:
    try:
        validate(model)
    except Inconsistent as error:
        raise TablewrightError(f"The model was not saved, since it could not be opened again: {error}.") from None
    content = serialise(model)
    check_limit("bytes in a model file", len(content))
    write_atomically(path, content)


def model_hash(model: ModelParts) -> str:
    return hashlib.sha256(serialise(model)).hexdigest()


def serialise(model: ModelParts) -> bytes:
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
        features=[
            _feature_entry(feature, feature_shares)
            for feature, feature_shares in zip(model.features, shares, strict=True)
        ],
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
    if reasons := card.reasons:
        entry.reasons = ReasonsEntry(
            reasons.count, reasons.texts, reasons.baseline, sum_entry(reasons.shortfalls), reasons.codes, reasons.deep
        )
    return entry


def _feature_entry(feature: Feature, shares: Floats | None) -> NumericEntry | TextEntry:
    """An entry has the fields of its feature, by name. Those that may hold NumPy's types get Python's."""
    stated = {part.name: getattr(feature, part.name) for part in fields(feature)}
    stated["reference"] = None if shares is None else shares.tolist()
    stated["unknown_bins"] = feature.unknown_bins and tuple(map(int, feature.unknown_bins))
    if isinstance(feature, TextFeature):
        stated["labels"] = tuple(map(str, feature.labels))
        return TextEntry(**stated)
    stated |= {"cuts": feature.cuts.tolist(), "specials": tuple(map(float, feature.specials))}
    stated |= {"nominal": bool(feature.nominal), "clip": feature.clip and tuple(map(float, feature.clip))}
    return NumericEntry(**stated)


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
        axes = [
            AxisEntry(first_bins.tolist(), a.levels[first_bins].tolist())
            for a, first_bins in zip(table.axes, starts, strict=True)
        ]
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
