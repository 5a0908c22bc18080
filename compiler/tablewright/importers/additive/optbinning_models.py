"""optbinning's `Scorecard`: its probability, and its points as a card."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import optbinning

from tablewright.importers.additive.columns import LibraryColumn, category_column, frame_of
from tablewright.importers.additive.design import Design, Term, coarsest_grid, inner_examples, tabulate
from tablewright.importers.additive.source import AdditiveSource, rows_to_check
from tablewright.importers.source import Hints, plain, unfitted
from tablewright_runtime.arrays import Floats
from tablewright_runtime.card import Card, Rounding, Scale
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature, bin_rows
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import TableSum, value_channels
from tablewright_runtime.unknowns import unseen_label_bin
from tablewright_runtime.validation import require


def from_object(card: Any, hints: Hints) -> AdditiveSource:
    if not isinstance(card, optbinning.Scorecard):
        raise TablewrightError(f"optbinning's {type(card).__name__} cannot be compiled. Pass a fitted Scorecard.")
    if getattr(card, "estimator_", None) is None:
        raise unfitted(card)
    process, estimator = card.binning_process_, card.estimator_
    columns = [_column(str(name), process.get_binned_variable(name)) for name in process.get_support(names=True)]
    classes = plain(getattr(estimator, "classes_", ()))

    def table(rows: Floats) -> Any:
        return frame_of(columns, rows).reindex(columns=process.variable_names)

    def matrix(rows: Floats) -> Any:
        return card._transform(table(rows), None, card._metric_special, card._metric_missing)

    def score(rows: Floats) -> tuple[Any, Any]:
        if not classes:
            return (card.predict(table(rows)),) * 2
        return card.decision_function(table(rows)), card.predict_proba(table(rows))[:, 1]

    coefficients = np.array(estimator.coef_, np.float64).reshape(-1, 1)
    intercept = np.array(estimator.intercept_, np.float64).reshape(1)
    terms = [Term((column,), [column]) for column in range(len(columns))]
    features, sums, ordinary = tabulate(
        Design([c.feature for c in columns], terms, matrix, coefficients, intercept, matrix)
    )
    objective = "logistic" if classes else "squared_error"
    record = Record(objective=objective, source=f"optbinning {optbinning.__version__}, Scorecard", classes=classes)
    source = AdditiveSource(features, sums, "logit" if classes else "identity", record, score, ordinary)
    if not classes or card.scaling_method is None:
        return source
    return replace(source, card=_card(card, source, table))


def _column(name: str, binning: Any) -> LibraryColumn:
    stated = binning.special_codes
    groups = [] if stated is None else stated.values() if isinstance(stated, dict) else [stated]
    codes = [code for group in groups for code in (group if isinstance(group, list | np.ndarray) else [group])]
    if binning.dtype == "numerical":
        specials = tuple(sorted({float(code) for code in codes if not isinstance(code, str) and math.isfinite(code)}))
        return LibraryColumn(NumericFeature(name, np.unique(binning.splits) + 0.0, specials))
    labels = [label for group in binning.splits for label in group]
    # The codes of a whole process are also given to its text columns, where numbers never match.
    is_text = any(isinstance(label, str) for label in labels)
    return category_column(name, list(dict.fromkeys([*labels, *(c for c in codes if isinstance(c, str) == is_text)])))


def _card(card: Any, source: AdditiveSource, table: Any) -> Card:
    scale = _scale(card, source.sums, source.record)
    real = scale.points_of(source.sums)
    whole, rounding = _whole_points(card, source, real, table) if card.rounding else (None, None)
    rows = rows_to_check(Model(source.features, source.sums, "logit", source.record), source.ordinary_row, None)
    # The library's points for a new label are those of its missing bin, against its own probability, which ours follow.
    for column, feature in enumerate(source.features):
        rows[feature.bin(rows[:, column]) == unseen_label_bin(feature), column] = source.ordinary_row[column]
    bins, points = bin_rows(source.features, rows), whole or real
    ours = points.constants_at(bins)[:, 0]
    require(
        np.allclose(ours, card.score(table(rows)), rtol=1e-9, atol=1e-9), "its points do not follow its probability"
    )
    return Card(scale, None, whole, rounding)


def _scale(card: Any, sums: TableSum, record: Record) -> Scale:
    """Both of the library's methods give points that are linear in the raw score."""
    stated, sense = card.scaling_method_params, -1 if card.reverse_scorecard else 1
    if card.scaling_method == "pdo_odds":
        factor, odds = stated["pdo"] / math.log(2), stated["odds"]
        slope = -sense * factor
        offset = stated["scorecard_points"] - factor * math.log(odds) + (sense - 1) * factor * sums.intercept[0]
    else:
        lowest = sums.intercept[0] + sum(grid.values.min() for grid in sums.tables)
        highest = sums.intercept[0] + sum(grid.values.max() for grid in sums.tables)
        slope, odds = sense * (stated["min"] - stated["max"]) / (highest - lowest), 1.0
        factor, offset = abs(slope), stated["max" if sense == 1 else "min"] - slope * lowest
    return Scale(
        pdo=float(stated.get("pdo", factor * math.log(2))),
        base_points=float(round(offset + factor * math.log(odds), 9)),
        base_odds=float(odds),
        factor=float(factor),
        offset=float(offset),
        bad_class=record.classes[bool(slope < 0)],
        bad_is_positive=bool(slope < 0),
    )


def _whole_points(card: Any, source: AdditiveSource, real: TableSum, table: Any) -> tuple[TableSum, Rounding]:
    listing, grids = card.table(), []
    intercept = np.array([float(np.ravel(card.intercept_)[0])])
    lowest = highest = intercept[0] - real.intercept[0]
    for column, feature in enumerate(source.features):
        rows = np.tile(source.ordinary_row, (feature.n_bins, 1))
        rows[:, column] = inner_examples(feature)
        bands = card._transform(table(rows), "indices", "empirical", "empirical")[feature.name].to_numpy(int)
        points = listing.loc[listing["Variable"] == feature.name, "Points"].to_numpy(float)[bands]
        exact = sum(
            (g.values[g.locate(bin_rows(source.features, rows)), 0] for g in real.tables if g.columns == (column,)),
            np.zeros(len(points)),
        )
        if (unseen := unseen_label_bin(feature)) is not None:
            points[unseen] = np.rint(exact[unseen] + np.mean((points - exact)[:unseen]))
        lowest, highest = lowest + (points - exact).min(), highest + (points - exact).max()
        grids.append(coarsest_grid([column], value_channels(1), points[:, None]))
    return TableSum(intercept, tuple(grids)), Rounding(bound=float(max(highest, -lowest)))
