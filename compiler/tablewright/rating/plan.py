"""A rating plan: a base rate and tables of relativities, with the experience in each cell."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tablewright.algebra.derivation import as_model
from tablewright.data.intake import optional_sample
from tablewright.data.samples import Sample
from tablewright.rating.filing import Filing
from tablewright.rating.intervals import Interval, intervals_of
from tablewright.rating.listing import Listing
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import NO_CLIP, NumericFeature, bin_rows, reference_of
from tablewright_runtime.model import Model

LOW, HIGH = "95% low", "95% high"
REFUSED = "refused"
EXPOSURE, ACTUAL, EXPECTED, RATIO, SHARE = "Exposure", "Actual", "Expected", "Actual / expected", "Share of exposure"


@dataclass(frozen=True)
class Units:
    """Under a log link, tables show relativities that multiply. Otherwise they show values that add up."""

    multiply: bool

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model.link == "log")

    @property
    def base(self) -> str:
        return "Base rate" if self.multiply else "Base value"

    @property
    def indicated(self) -> str:
        return "Indicated relativity" if self.multiply else "Indicated value"

    @property
    def selected(self) -> str:
        return self.indicated.replace("Indicated", "Selected")

    def shown(self, raw: Floats) -> Floats:
        return np.exp(raw) if self.multiply else raw + 0.0

    def raw(self, shown: Floats) -> Floats:
        return np.log(shown) if self.multiply else shown


@dataclass(frozen=True, eq=False)
class Plan:
    filing: Filing
    sample: Sample | None
    bins: Ints | None  # of the sample, [F, N]
    totals: dict[str, Floats]  # each row's exposure, actual and expected, as far as they are known

    @classmethod
    def of(cls, given: Any, data: Any, target: Any, weights: Any, exposure: Any, exact: bool, most_rows: int) -> Self:
        filing = Filing(model := as_model(given), exact, None, most_rows)
        if (sample := optional_sample(model, data, target, weights, exposure)) is None:
            return cls(filing, None, None, {})
        totals = {EXPOSURE: sample.amounts} | ({} if target is None else {ACTUAL: sample.weights * sample.y})
        totals[EXPECTED] = sample.amounts * model.evaluate(model.output("prediction"), sample.rows)
        bins = bin_rows(model.features, sample.rows)
        return cls(replace(filing, fallback=reference_of(model.features, bins, sample.amounts)), sample, bins, totals)

    @property
    def model(self) -> Model:
        return self.filing.model

    @property
    def tables(self) -> list[Listing]:
        return self.filing.tables

    @property
    def units(self) -> Units:
        return Units.of(self.model)

    @property
    def base(self) -> float:
        return float(self.units.shown(np.array(self.filing.base)))

    @cached_property
    def intervals(self) -> dict[Listing, Interval]:
        """On the link scale. Empty without a target."""
        return intervals_of(self.filing, self.sample) if self.sample and ACTUAL in self.totals else {}

    def experience(self, table: Listing) -> dict[str, Floats]:
        """Columns by heading. A ratio with no exposure is NaN."""
        if self.bins is None:
            return {SHARE: table.shares(self.model.reference)} if self.model.reference and not table.columns[1:] else {}
        rows = table.locate(self.bins)
        columns = {
            name: np.bincount(rows, amounts, len(table)).astype(np.float64) for name, amounts in self.totals.items()
        }
        if ACTUAL in columns:
            unknown = np.full(len(table), np.nan)
            columns[RATIO] = np.divide(columns[ACTUAL], columns[EXPECTED], out=unknown, where=columns[EXPECTED] != 0)
        return columns

    def limits(self, table: Listing) -> dict[str, Floats]:
        """Columns by heading: the ends of each value's interval."""
        ends = zip((LOW, HIGH), self.intervals.get(table, ()), strict=False)
        return {name: self.units.shown(np.minimum(end, 700) if self.units.multiply else end) for name, end in ends}

    def values(self, table: Listing) -> Floats:
        return self.units.shown(table.values)

    def selected(self, table: Listing) -> list[float | str]:
        """The values, with a word in place of each that the model refuses to give."""
        refused = refused_rows(self.model, table)
        return [REFUSED if row in refused else value for row, value in enumerate(self.values(table).tolist())]

    def points(self) -> Iterator[tuple[str, str, float | str]]:
        """A scorecard's table, band and points, which add up to its score."""
        yield "Starting points", "", self.filing.base_points
        for table in self.tables:
            refused = refused_rows(self.model, table)
            for row, points in enumerate(self.filing.points(table).tolist()):
                yield table.name, table.words(row), REFUSED if row in refused else points

    def slopes(self) -> Iterator[list[str | float | None]]:
        """Headings, then a row for each slope that is not zero. x is held between the least and the greatest."""
        points = ["Points per unit"] if self.model.card else []
        yield ["Table", "Row", "Band", "Feature", "Slope per unit", "Pivot", "Least", "Greatest", *points]
        for table, column, per_unit, pivot in self.filing.slopes:
            name, ends = self.model.features[column].name, self.clip_of(column)
            for row in np.flatnonzero(per_unit).tolist():
                slope = float(per_unit[row])
                in_points = [slope * self.filing.points_per_unit] if points else []
                yield [table.name, row + 1, table.words(row), name, slope, float(pivot[row]), *ends, *in_points]

    def clip_of(self, column: int) -> tuple[float | None, float | None]:
        feature = self.model.features[column]
        assert isinstance(feature, NumericFeature) and feature.clip
        return (None, None) if feature.clip == NO_CLIP else feature.clip


def refused_rows(model: Model, table: Listing) -> set[int]:
    """Every feature of an interaction has a one-way table, and that one refuses for both."""
    return set() if table.columns[1:] or model.record.unknown != "refuse" else set(table.unknown_rows())
