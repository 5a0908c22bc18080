"""A model as it is drawn: its ANOVA view, the rows behind each bin, and the unit of an effect."""

from contextlib import suppress
from functools import cached_property

import numpy as np
from matplotlib.ticker import MaxNLocator

from tablewright.algebra.anova import Term, anova
from tablewright.data.binning import first_ordered
from tablewright.data.samples import Sample
from tablewright.fitting.cells import totals_by
from tablewright.rating.filing import Filing
from tablewright.rating.intervals import Interval, intervals_of
from tablewright.rating.listing import Listing
from tablewright.review.banding import Support
from tablewright.review.scorecards.reason_codes import with_cuts
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, TextFeature, bin_rows, reference_of
from tablewright_runtime.grids import level_shares
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS

_SLOPE_STEPS = 32
_FEW_LABELS = 32


class Outlook:
    """`rows`, if given, are the reference rows. A model with neither them nor a counted reference weighs bins alike.

    `judged` are rows with a target, which give the intervals.
    """

    def __init__(self, model: Model, rows: Sample | None = None, judged: Sample | None = None) -> None:
        self._source, self._judged = model, judged
        counted = model.reference and model.record.reference_rows
        self.has_support = rows is not None or bool(counted)
        finer = _cut_along_slopes(model)
        shown = features = finer.features
        if rows is not None:
            bins = bin_rows(features, rows.rows)
            reference = reference_of(features, bins, rows.amounts)
            counts = [totals_by(of_row, None, f.n_bins) for f, of_row in zip(features, bins, strict=True)]
        elif finer.reference and counted:
            reference = finer.reference
            counts = [np.round(shares * counted.worth, 6) for shares in reference]
        else:
            reference = tuple(np.full(feature.n_bins, 1 / feature.n_bins) for feature in features)
            counts = [np.full(f.n_bins, FEWEST_ROWS * float(first_ordered(f) <= _FEW_LABELS)) for f in features]
            shown = tuple(map(_with_labels_hidden, features))
        self.model = Model(features, finer.sums, model.link, model.record, reference)
        self.view = anova(self.model)
        self.supports = list(map(Support, shown, reference, counts))
        self.unit = {"log": "Relativity", "logit": "Log odds", "identity": "Effect"}.get(model.link, "Raw score")
        self._factor = 1.0
        if model.card:
            self.unit, self._factor = "Points", model.card.scale.slope

    def as_listed(self, term: Term) -> Term:
        """The table that `tw.bands` and the workbook show for these features, or else the term itself."""
        if (table := self._listed(term)) is None:
            return term
        assert self._filing
        values = self._filing.points(table) / self._factor if self._source.card else table.values
        shares = tuple(level_shares(axis, self.model.require_reference()) for axis in table.grid.axes)
        return Term(
            term.features, table.grid.axes, shares, values[table.row_of_cell].reshape(*table.grid.shape, 1), True
        )

    def interval(self, term: Term) -> Interval | None:
        """For each level of `as_listed(term)`, on the link scale."""
        return None if (table := self._listed(term)) is None else self._intervals.get(table)

    def _listed(self, term: Term) -> Listing | None:
        tables = self._filing.tables if self._filing else []
        found = [table for table in tables if tuple(table.names) == term.features]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _filing(self) -> Filing | None:
        """None where the view shows the same numbers, and where the model cannot be listed."""
        model = self._source
        if not model.sums.slopes and (model.record.filed or self._judged or (model.card and model.card.whole_points)):
            with suppress(TablewrightError):
                filing = Filing(model, fallback=self.model.reference)
                return filing if filing.tables else None
        return None

    @cached_property
    def _intervals(self) -> dict[Listing, Interval]:
        return intervals_of(self._filing, self._judged) if self._filing and self._judged else {}

    def in_unit(self, effects: Floats) -> Floats:
        return np.exp(np.clip(effects, -50, 50)) if self.unit == "Relativity" else self._factor * effects


def _cut_along_slopes(model: Model) -> Model:
    """The view reads a slope at one point in each bin, so a sloped feature needs bins enough to show it."""
    cuts = {}
    for _, column in model.sums.slopes:
        if isinstance(feature := model.features[column], NumericFeature) and (span := feature.span):
            cuts[column] = [cut for cut in MaxNLocator(_SLOPE_STEPS).tick_values(*span) if span[0] < cut < span[1]]
    return with_cuts(model, cuts, None)


def _with_labels_hidden(feature: Feature) -> Feature:
    """Where nothing tells which labels are rare, each is shown by its position."""
    if first_ordered(feature) < feature.n_bins:
        return feature
    return TextFeature(f"{feature.name} (labels hidden)", tuple(f"#{code}" for code in range(feature.n_bins - 2)))
