"""The tables that plain SQL lists, with a line for each band."""

from collections.abc import Sequence
from contextlib import suppress
from math import frexp, ldexp
from typing import NamedTuple

import numpy as np

from tablewright.rating.filing import Filing
from tablewright.rating.listing import Listing
from tablewright.rating.purifying import as_grids, purified
from tablewright.rating.spelling import spelling_of
from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output, with_refusal
from tablewright_runtime.tables import Channel, Table, TableSum, TreeTable

_FILED_ROWS = 2_000  # or twice the model's cells. As grids, a few trees can have far more rows than leaves
_LABELS_IN_A_LINE = 200  # letters


class Line(NamedTuple):
    bins: dict[int, Mask]  # by column
    words: str


class PlainTable(NamedTuple):
    columns: Sequence[int]
    lines: list[Line]
    channels: Sequence[Channel]
    values: Floats  # [lines, channels]


class PlainSum(NamedTuple):
    features: Sequence[Feature]  # whose bins the lines name
    intercept: Sequence[float]
    tables: list[PlainTable]


def plain_sums(model: Model, outputs: Sequence[Output]) -> dict[TableSum, PlainSum]:
    """By the sums of `outputs`, which may be those of the model with range bins.

    The score and the points have the lines of `tw.bands`. Other sums, and a model that it refuses, are as stored.
    """
    plain = {}
    for output in with_refusal(outputs):
        if output.sums in plain:
            continue
        if output.name in ("prediction", "raw", "points", "grade"):
            with suppress(TablewrightError):
                plain[output.sums] = _as_filed(model, as_points=output.name in ("points", "grade"))
                continue
        features = model.checked_features if output.name == "unknowns" else model.features
        sums = model.output(output.name).tabulated.sums
        plain[output.sums] = PlainSum(features, sums.intercept.tolist(), _as_stored(features, sums.tables))
    return plain


def _as_stored(features: Sequence[Feature], tables: Sequence[Table]) -> list[PlainTable]:
    """A line for each combination of a grid's bands, and for each leaf of a tree."""
    spellings, listed = [spelling_of(feature) for feature in features], []
    for table in tables:
        if isinstance(table, TreeTable):
            boxes = dict(sorted(table.tree.boxes(features), key=lambda pair: pair[0]))
            lines = [Line(box, "") for box in boxes.values()]
            listed.append(PlainTable(table.columns, lines, table.channels, table.values[list(boxes)]))
        else:
            listing = Listing(table, features, spellings, _LABELS_IN_A_LINE)
            listed.append(PlainTable(table.columns, _lines(listing), listing.grid.channels, listing.numbers))
    return listed


def _as_filed(model: Model, as_points: bool) -> PlainSum:
    filing = Filing(model, most_rows=max(_FILED_ROWS, 2 * model.sums.cells))
    base, factor = (filing.base_points, filing.points_per_unit) if as_points else (filing.base, 1.0)
    values = [filing.points(table) if as_points else table.values for table in filing.tables]
    scored = model.output("points" if as_points else "raw").sums
    if not (as_points and model.card and model.card.whole_points):
        base, values = _to_the_last_bit(filing, scored) or (base, values)
    read = {column for table in scored.tables for column in table.columns}
    tables = [
        PlainTable(table.columns, _lines(table), [Channel(0)], numbers[:, None])
        for table, numbers in zip(filing.tables, values, strict=True)
        if read.issuperset(table.columns)  # or else its whole points are all 0
    ]
    slopes = _as_stored(model.features, filing.sums.tables[len(values) :])
    return PlainSum(model.features, [base], [*tables, *(t._replace(values=factor * t.values) for t in slopes)])


def _to_the_last_bit(filing: Filing, scored: TableSum) -> tuple[float, list[Floats]] | None:
    """The filed numbers, changed in their last digits so that they add up to the same bits as the scored ones.

    Otherwise a row that lies just on a cut-off could fall on its other side, and large numbers would not cancel.
    """
    model, intercept, tables = filing.model, scored.intercept, scored.tables
    if scored.slopes or len({table.columns for table in filing.tables}) < len(filing.tables):
        return None
    if not model.record.filed:
        largest = abs(intercept[0]) + sum(np.abs(table.values).max() for table in tables)
        quantum = ldexp(1.0, max(frexp(largest * (1 + 2.0**-20))[1] - 53, -1000))  # that of `with_exact_sums`
        intercept, grids = purified(*as_grids(model.features, scored, 0), filing.shares, quantum)
        tables = tuple(grids)
    if not {table.columns for table in tables} <= {table.columns for table in filing.tables}:
        return None
    values = []
    for listing in filing.tables:
        bins = np.zeros((len(model.features), len(listing)), np.int32)
        bins[list(listing.columns)] = np.transpose([[band.bins[0] for band in row] for row in listing.rows])
        parts = (table.values[table.locate(bins), 0] for table in tables if table.columns == listing.columns)
        values.append(sum(parts, np.zeros(len(listing))))
    return float(intercept[0]), values


def _lines(listing: Listing) -> list[Line]:
    lines = []
    for row, bands in enumerate(listing.rows):
        bins = {column: np.zeros(listing.features[column].n_bins, np.bool_) for column in listing.columns}
        for column, band in zip(listing.columns, bands, strict=True):
            bins[column][band.bins] = True
        lines.append(Line(bins, listing.words(row)))
    return lines
