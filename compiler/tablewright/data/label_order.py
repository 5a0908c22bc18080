"""Labels that the user has put in order. They are fitted as the numbers 0, 1, 2 and then given their names back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tablewright.algebra.slices import with_bins_from
from tablewright.data.constraints import position_of
from tablewright.data.samples import Sample
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import UNSEEN_CODE, Feature, NumericFeature, TextFeature, bin_rows, reference_of
from tablewright_runtime.model import Model

Orders: TypeAlias = Mapping[int, Sequence[str | float]]  # by column


def in_order(features: Sequence[Feature], rows: Floats, ordered: Any) -> tuple[tuple[Feature, ...], Floats, Orders]:
    """The features with their labels as the user's `ordered` lists them, the rows encoded for those, and the orders."""
    if not isinstance(ordered, Mapping | None):
        raise TablewrightError(f"ordered={ordered!r} is not valid. Use a dict such as {{'area': ['A', 'B', 'C']}}.")
    reordered, orders = list(features), {}
    for key, given in (ordered or {}).items():
        column = position_of(key, [feature.name for feature in features], "ordered")
        feature, values = features[column], rows[:, column]
        if np.isnan(values).all():  # with no label in it, the column was read as numbers
            continue
        order = orders[column] = _labels_listed(feature, given)
        present = np.unique(values[~np.isnan(values)]).tolist()
        if isinstance(feature, TextFeature):
            present = [feature.labels[int(code)] for code in present if code >= 0]
            labels = tuple(str(label) for label in order if label in feature.codes)
            reordered[column] = replace(feature, labels=labels)
        else:
            reordered[column] = replace(feature, nominal=True, cuts=np.empty(0), specials=tuple(present))
        if absent := [label for label in present if label not in order]:
            raise TablewrightError(
                f"ordered does not list {listed(absent)}, which {feature.name!r} holds. Give each label its place."
            )
    return tuple(reordered), recoded(features, reordered, rows) if orders else rows, orders


def recoded(old: Sequence[Feature], new: Sequence[Feature], rows: Floats) -> Floats:
    """Rows encoded for the `old` features, as the `new` ones of the same names encode them."""
    columns, position = [], {feature.name: column for column, feature in enumerate(old)}
    for feature in new:
        before, values = old[position[feature.name]], rows[:, position[feature.name]]
        if isinstance(before, TextFeature) and isinstance(feature, TextFeature) and before.labels != feature.labels:
            codes = [np.nan, *(feature.codes.get(label, UNSEEN_CODE) for label in before.labels), UNSEEN_CODE]
            values = np.array(codes)[before.bin(values)]
        columns.append(values)
    return np.array(columns).T


def _labels_listed(feature: Feature, given: Any) -> list[Any]:
    try:
        labels = [] if isinstance(given, str | set | Mapping) else [*given]
        if isinstance(feature, TextFeature):
            aliases = dict(feature.aliases)
            labels = [aliases.get(str(label), str(label)) for label in labels]
        else:
            labels = [float(label) for label in labels]
    except (TypeError, ValueError):
        labels = []
    if not labels or len(set(labels)) < len(labels):
        raise TablewrightError(
            f"ordered gives {feature.name!r} the labels {given!r:.60}. List each of its values once, lowest first."
        )
    return labels


class RankFeature(NumericFeature):
    """Stands for ordered labels during a fit. Unlike a number, it will have a bin for those that it has never seen."""


class Ranks:
    """Goes between features with ordered labels and `features`, in which those are numbers."""

    def __init__(self, labelled: Sequence[Feature], orders: Orders) -> None:
        self._labelled, self._of_bin, features = labelled, {}, list(labelled)
        for column, order in orders.items():
            feature = labelled[column]
            rank_of = {label: float(rank) for rank, label in enumerate(order)}
            labels = feature.labels if isinstance(feature, TextFeature) else feature.specials
            self._of_bin[column] = np.array([np.nan, *(rank_of[label] for label in labels), np.nan])
            features[column] = RankFeature(feature.name, np.unique(self._of_bin[column][1:-1])[1:])
        self.features = tuple(features)

    def of_rows(self, rows: Floats) -> Floats:
        ranked = rows.copy(order="F") if self._of_bin else rows
        for column, ranks in self._of_bin.items():
            ranked[:, column] = ranks[self._labelled[column].bin(rows[:, column])]
        return ranked

    def labelled_rows(self, ranked: Floats) -> Floats:
        rows = ranked.copy(order="F") if self._of_bin else ranked
        for column, ranks in self._of_bin.items():
            by_rank = np.argsort(ranks)
            bins = by_rank[np.searchsorted(ranks[by_rank], ranked[:, column])]
            rows[:, column] = np.where(np.isnan(ranked[:, column]), np.nan, self._labelled[column].examples()[bins])
        return rows

    def labelled_features(self, fitted: Sequence[Feature]) -> tuple[Feature, ...]:
        return tuple(self._labelled[c] if c in self._of_bin else feature for c, feature in enumerate(fitted))

    def labelled_table(self, table: Any, fitted: Sequence[Feature]) -> Any:
        """A table over the `fitted` features, as one of the same kind over `labelled_features`."""
        for column in self._of_bin.keys() & table.columns:
            table = with_bins_from(table, column, fitted[column].bin(self._of_bin[column]))
        return table

    def labelled_model(self, model: Model, sample: Sample) -> Model:
        """`sample` has labelled rows. A direction along labels is recorded as a trend."""
        if not self._of_bin:
            return model
        features, names = self.labelled_features(model.features), {model.features[c].name for c in self._of_bin}
        sums = replace(model.sums, tables=tuple(self.labelled_table(t, model.features) for t in model.sums.tables))
        monotone, trends = dict(model.record.monotone), dict(model.record.trends)
        for name in sorted(names & monotone.keys()):
            trends[name] = "rising" if monotone.pop(name) > 0 else "falling"
        reference = reference_of(features, bin_rows(features, sample.rows), sample.amounts)
        return Model(features, sums, model.link, model.record.replace(monotone=monotone, trends=trends), reference)
