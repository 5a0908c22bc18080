"""Tables, and sums of tables: the one shape that scores, contributions, points and reasons all take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.trees import Tree


class Channel(NamedTuple):
    """What one of a cell's numbers adds to. With `A`, `W` and `O` each summed over all tables,

        output = intercept + A + sum over columns j of (W_j * (clip(x_j) - centre_j) - O_j)

    where the term of j is 0 when x_j is missing or special.
    """

    output: int
    part: Literal["value", "slope", "offset"] = "value"  # A, W or O
    column: int = -1  # j, for a slope or an offset


def value_channels(n_outputs: int) -> tuple[Channel, ...]:
    return tuple(Channel(output) for output in range(n_outputs))


@dataclass(frozen=True, eq=False)
class Axis:
    """A coarsening of one feature's bins into levels 0, 1, ..., each of which holds a bin or more."""

    column: int
    levels: Ints  # the level of each bin

    @cached_property
    def size(self) -> int:
        return self.levels.item(self.levels.argmax()) + 1  # several times quicker than max on a short array


@dataclass(frozen=True, eq=False)
class GridTable:
    kind: ClassVar[Literal["grid"]] = "grid"
    axes: tuple[Axis, ...]  # one or more, in increasing order of column
    channels: tuple[Channel, ...]  # distinct; a channel that is left out is zero
    values: Floats  # [cells, channels], with the last axis changing fastest

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(axis.column for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def strides(self) -> tuple[int, ...]:
        shape = self.shape
        return tuple(prod(shape[position + 1 :]) for position in range(len(shape)))

    @property
    def cells(self) -> int:
        return len(self.values)

    @property
    def cube(self) -> Floats:
        """The values as [*shape, channels]."""
        return self.values.reshape(*self.shape, len(self.channels))

    def locate(self, bins: Ints) -> Ints:
        """The cell of each row, given bins [F, N]."""
        cells = np.zeros(bins.shape[1], np.int32)
        for axis, stride in zip(self.axes, self.strides, strict=True):
            cells += (axis.levels * stride)[bins[axis.column]]
        return cells


@dataclass(frozen=True, eq=False)
class TreeTable:
    kind: ClassVar[Literal["tree"]] = "tree"
    tree: Tree
    channels: tuple[Channel, ...]  # distinct; a channel that is left out is zero
    values: Floats  # [leaves, channels]

    @property
    def columns(self) -> tuple[int, ...]:
        return self.tree.columns

    @property
    def cells(self) -> int:
        return len(self.values)

    def locate(self, bins: Ints) -> Ints:
        """The cell of each row, given bins [F, N]."""
        return self.tree.locate(bins)


Table: TypeAlias = GridTable | TreeTable


def by_channel(table: Table) -> dict[Channel, Floats]:
    return dict(zip(table.channels, table.values.T, strict=True))


def with_cells(table: Table, cells: Mapping[Channel, Floats]) -> Table:
    """The same shape with other numbers, in sorted channels."""
    channels = tuple(sorted(cells))
    return replace(table, channels=channels, values=np.column_stack([cells[channel] for channel in channels]))


def only_channels(table: Table, names: Mapping[Channel, Channel]) -> Table | None:
    """The table with just these channels, under their new names. None if it has none of them."""
    kept = [place for place, channel in enumerate(table.channels) if channel in names]
    channels = tuple(names[table.channels[place]] for place in kept)
    return replace(table, channels=channels, values=table.values[:, kept]) if kept else None


def with_part(table: Table, constant: bool) -> Table | None:
    """Its values alone, or else its slopes and offsets."""
    return only_channels(table, {c: c for c in table.channels if (c.part == "value") == constant})


@dataclass(frozen=True, eq=False)
class TableSum:
    """An intercept plus one cell from each table. `Channel` gives the formula."""

    intercept: Floats  # [outputs]
    tables: tuple[Table, ...]

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @property
    def cells(self) -> int:
        return sum(table.cells for table in self.tables)

    @cached_property
    def slopes(self) -> tuple[tuple[int, int], ...]:
        """Each (output, column) that has a slope term."""
        channels = {channel for table in self.tables for channel in table.channels}
        return tuple(sorted({(c.output, c.column) for c in channels if c.part != "value"}))

    def constants_at(self, bins: Ints) -> Floats:
        """[N, outputs] from bins [F, N], table by table. The sum must have no slopes."""
        totals = np.repeat(self.intercept[:, None], bins.shape[1], axis=1)
        for table in self.tables:
            cells = table.locate(bins)
            for channel, values in by_channel(table).items():
                totals[channel.output] += values.take(cells)
        return np.ascontiguousarray(totals.T)
