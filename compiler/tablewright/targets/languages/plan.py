"""The plan: a model's features and sums, as calls of the few classes that every language's template defines."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tablewright.algebra.grid_trees import boxes_of
from tablewright.rating.spelling import spelling_of
from tablewright.targets.languages.bitvectors import RuledOut, split_off_bitvectors
from tablewright.targets.languages.notation import rewrites_of
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature, TextFeature
from tablewright_runtime.outputs import Output, with_refusal
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, value_channels

_READABLE_NUMBERS = 1000  # a sum with no more has a line for each cell, with its band in words


class Call(NamedTuple):
    """An argument is a number, a truth value, a text, an array of numbers, `Cells` or `Items`."""

    kind: str
    arguments: dict[str, Any]
    remark: str = ""


class Items(NamedTuple):
    kind: str  # the type that they share
    items: Sequence[Call | str]


class Cells(NamedTuple):
    values: Floats  # [cells, channels]
    remarks: Sequence[str]


def texts(items: Sequence[str]) -> Items:
    return Items("String", items)


class Plan:
    """Only the features that the outputs read are in it, numbered anew."""

    def __init__(self, features: Sequence[Feature], outputs: Sequence[Output]) -> None:
        self._features = features
        self._first_users = {output.sums: output for output in reversed(with_refusal(outputs))}
        tables = [table for sums in self._first_users for table in sums.tables]
        read = {column for table in tables for column in (*table.columns, *(c.column for c in table.channels))}
        self._position = {column: position for position, column in enumerate(sorted(read - {-1}))}
        self.inputs = [features[column] for column in self._position]
        self.numbers = sum(table.values.size for table in tables)

    @property
    def features(self) -> Items:
        return Items("Feature", [_feature(feature, position) for position, feature in enumerate(self.inputs)])

    @property
    def sums(self) -> dict[str, Call]:
        return {self.name_of(output): self._sum(output) for output in reversed(self._first_users.values())}

    def name_of(self, output: Output) -> str:
        """Of its sum, which other outputs may share."""
        return self._first_users[output.sums].name

    def _sum(self, output: Output) -> Call:
        """Its totals are the outputs and then, for each slope term, the slope and the offset."""
        sums, channels, slopes = output.sums, list(value_channels(output.sums.n_outputs)), []
        for entry, column in sums.slopes:
            feature = self._features[column]
            assert isinstance(feature, NumericFeature) and feature.clip
            low, high, centre = map(float, (*feature.clip, feature.centre))
            term = {"column": self._position[column], "output": entry, "total": len(channels)}
            slopes.append(Call("Slope", term | {"low": low, "high": high, "centre": centre}, feature.name))
            channels += [Channel(entry, "slope", column), Channel(entry, "offset", column)]
        totals = {channel: position for position, channel in enumerate(channels)}
        if sum(table.values.size for table in sums.tables) <= _READABLE_NUMBERS:
            tables = [self._annotated(table, totals, output) for table in sums.tables]
        else:
            groups, rest = split_off_bitvectors(self._features, sums.tables)
            tables = [*(self._bitvector(group, totals) for group in groups), *(self._table(t, totals) for t in rest)]
        arguments = {"start": _start(sums), "tables": Items("Table", tables), "slopes": Items("Slope", slopes)}
        return Call("Sum", arguments)

    def _table(self, table: Table, totals: dict[Channel, int]) -> Call:
        content = {"adds_to": np.array([totals[channel] for channel in table.channels]), "cells": table.values.ravel()}
        if isinstance(table, GridTable):
            width = len(table.channels)
            axes = [
                Call("Axis", {"column": self._position[axis.column], "steps": axis.levels * stride * width})
                for axis, stride in zip(table.axes, table.strides, strict=True)
            ]
            return Call("Grid", {"axes": Items("Axis", axes)} | content)
        tree = table.tree
        columns = np.array([self._position[column] for column in tree.column.tolist()], np.int32)
        splits = {"left": tree.left, "right": tree.right, "edge_start": tree.edge_start, "edges": tree.edges}
        return Call("Tree", {"columns": columns} | splits | content)

    def _annotated(self, table: Table, totals: dict[Channel, int], output: Output) -> Call:
        spellings = {column: spelling_of(self._features[column]) for column in table.columns}

        @cache
        def words(column: int, inside: bytes) -> str:
            last = len(inside) - 1  # a listing names the labels, then missing, then unseen
            band = spellings[column].words([n for n in (*range(1, last), MISSING_BIN, last) if inside[n]])
            return band if len(table.columns) == 1 else f"{self._features[column].name}: {band}"

        def meaning(channel: Channel) -> str:
            name = output.ranking.texts[channel.output] if output.ranking else output.columns[channel.output]
            name = f"shortfall of {name}" if output.ranking else name if output.shape else self.name_of(output)
            return name if channel.part == "value" else f"{channel.part} in {self._features[channel.column].name}"

        boxes = dict(boxes_of(table, self._features))
        remarks = ["; ".join(words(c, bins.tobytes()) for c, bins in boxes[n].items()) for n in range(table.cells)]
        title = " x ".join(self._features[column].name for column in table.columns)
        if len(totals) > 1:
            title += f": {', '.join(map(meaning, table.channels))}"
        kind, arguments, _ = self._table(table, totals)
        return Call(kind, arguments | {"cells": Cells(table.values, remarks)}, title)

    def _bitvector(self, group: RuledOut, totals: dict[Channel, int]) -> Call:
        flips = [
            Call("Flips", {"column": self._position[column], "counts": counts, "bits": bits})
            for column, (counts, bits) in group.flips.items()
        ]
        arguments = {"flips": Items("Flips", flips), "adds_to": totals[group.channel], "cells": group.values}
        return Call("Bitvector", arguments)


def _start(sums: TableSum) -> Floats:
    return np.concatenate([sums.intercept, np.zeros(2 * len(sums.slopes))])


def _feature(feature: Feature, position: int) -> Call:
    arguments: dict[str, Any] = {"name": feature.name}
    if isinstance(feature, TextFeature):
        bins = feature.bin(np.array(list(feature.codes.values())))
        return Call("Text", arguments | {"labels": texts(list(feature.codes)), "bins": bins}, f"column {position}")
    arguments |= {"cuts": feature.cuts.astype(np.float64), "codes": feature.points}
    arguments |= {"code_bins": feature.bin(feature.points), "rewrites": texts(rewrites_of(feature.notation))}
    return Call("Numeric", arguments, f"column {position}")
