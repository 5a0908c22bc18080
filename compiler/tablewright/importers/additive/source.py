"""What the reader of an additive model finds, and how that becomes a checked `Model`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tablewright.algebra.ensemble import Ensemble, Member
from tablewright.algebra.grid_trees import as_tree
from tablewright.algebra.probes import probe_columns
from tablewright.importers.constraints import with_constraints
from tablewright.importers.native import Scores
from tablewright.importers.parity import agreement, check_link, sample
from tablewright.importers.source import Hints, chosen_link
from tablewright_runtime.arrays import Floats
from tablewright_runtime.card import Card
from tablewright_runtime.encoding import encode
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NO_CLIP, Feature, NumericFeature, bin_rows
from tablewright_runtime.links import Link
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import GridTable, TableSum
from tablewright_runtime.unknowns import unknown_mask
from tablewright_runtime.validation import require, validate

_EXTREME = 1e30  # most of these libraries refuse infinities, and some compute in float32
_MOST_ROWS, _FEWEST_ROWS, _INPUT_VALUES = 2_000, 300, 2_000_000


@dataclass(frozen=True, eq=False)
class AdditiveSource:
    features: tuple[Feature, ...]  # their `unknown_bins`, if any, are those that the library refuses
    sums: TableSum
    link: Link | None
    record: Record
    score: Callable[[Floats], Scores]  # the library's raw scores and predictions, for encoded rows that it takes
    ordinary_row: Floats  # one that it takes
    sums_in_float32: bool = False
    card: Card | None = None


def assemble(source: AdditiveSource, hints: Hints) -> Model:
    names = Counter(feature.name for feature in source.features)
    require(names, "it has no features")
    if repeated := [name for name, count in names.items() if count > 1]:
        raise TablewrightError(f"The model has two features named {repeated[0]!r}. Train it with distinct names.")
    if hints.labels:
        raise TablewrightError("This model keeps its own labels. Leave out labels=.")
    link = chosen_link(source.link, source.record, source.sums.n_outputs, hints)
    record = source.record
    if any(feature.unknown_bins for feature in source.features):
        record = record.replace(unknown="refuse", refuses_as_source=True)
    if hints.trained_with is not None:
        how = None if hints.trained_with == "none" else hints.trained_with
        record = record.replace(takes_exposure=hints.takes_exposure, trained_with=how)
    model = Model(source.features, source.sums, link, record)
    validate(model)
    rows = None if hints.data is None else model.encode(hints.data)
    if rows is not None:
        if not len(rows):
            raise TablewrightError("The data has no rows. Pass some, or leave it out.")
        model = model.with_encoded_reference(rows, None)

    checked = rows_to_check(model, source.ordinary_row, rows)
    raw, predictions = (np.asarray(part, np.float64) for part in source.score(checked))
    theirs = raw.reshape(len(checked), -1)
    if link == source.link:
        check_link(link, record, theirs, predictions.reshape(len(checked), -1))
    ours, travelled = _plain_sums(model, checked)
    found = agreement(model.features, record, checked, ours, theirs, travelled, source.sums_in_float32)
    record = model.record.replace(settings=record.settings | record.loss_settings() | found)
    if hints.constraints:
        members = tuple(Member(as_tree(table)) for table in model.sums.tables if isinstance(table, GridTable))
        trees = Ensemble(model.features, model.sums.intercept, members, link, record)
        record = with_constraints(trees, hints.constraints).record
    return replace(model, record=record).with_card(source.card)


def rows_to_check(model: Model, ordinary_row: Floats, data: Floats | None) -> Floats:
    """Rows of the data, and probes, with an ordinary value in place of each that the library does not take."""
    most = max(_FEWEST_ROWS, min(_MOST_ROWS, _INPUT_VALUES // len(model.features)))
    rows = sample(encode(model.features, probe_columns(model.features)), 2 * most)
    rows = np.array(rows if data is None else np.concatenate([sample(data, most), rows]))
    for column, (feature, bins) in enumerate(zip(model.features, bin_rows(model.features, rows), strict=True)):
        rows[unknown_mask(feature)[bins] | (np.abs(rows[:, column]) > _EXTREME), column] = ordinary_row[column]
    return rows


def _plain_sums(model: Model, rows: Floats) -> tuple[Floats, Floats]:
    """Raw scores, and a bound on the running totals of any order of adding them up."""
    features: Sequence[Feature] = model.features
    bins, totals = bin_rows(features, rows), np.tile(model.sums.intercept, (len(rows), 1))
    sizes = np.abs(totals)
    for table in model.sums.tables:
        for channel, cells in zip(table.channels, table.values[table.locate(bins)].T, strict=True):
            if channel.part != "value":
                feature = features[channel.column]
                assert isinstance(feature, NumericFeature)
                factor = -1.0 if channel.part == "offset" else rows[:, channel.column].clip(*NO_CLIP) - feature.centre
                cells = np.where(bins[channel.column] >= feature.first_interval, cells * factor, 0.0)
            totals[:, channel.output] += cells
            sizes[:, channel.output] += np.abs(cells)
    return totals, sizes * (2 + len(model.sums.tables))
