"""The sections on importance, on each feature and on the interactions."""

from collections.abc import Sequence

import numpy as np

from tablewright.algebra.anova import Term
from tablewright.algebra.anova.bands import bin_distances
from tablewright.data.binning import first_ordered
from tablewright.fitting.totals import raw_scores
from tablewright.review.plotting.outlook import Outlook
from tablewright.review.plotting.svg import Svg
from tablewright.review.plotting.terms import (
    MOST_FEATURES_DRAWN,
    Curve,
    curve_chart,
    curve_of,
    heat_map,
)
from tablewright.review.reporting.page import Block, Cell, Charts, Section, Table, Text, counted, number, percent
from tablewright.review.reporting.performance import calibration_test
from tablewright.review.reporting.plots import outcome_chart
from tablewright.review.reporting.populations import Population
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, NumericFeature, bin_rows
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS

# These keep the file under 5 MB.
_MOST_CURVES, _MOST_MAPS, _MOST_MAPS_OF_TREES = 150, 300, 24
# And these keep it quick, where trees give nearly every pair of features a term.
_MOST_MEASURED, _FEWEST_MEASURED, _MOST_WORK = 4000, 200, 100_000_000
_RANKING_CELLS, _DRAWING_CELLS = 1024, 2**16
_MOST_OPEN = 20
_CHECKING_ROWS = 10_000


class Effects:
    def __init__(
        self, source: Model, outlook: Outlook, reference: Population | None, judged: Population | None
    ) -> None:
        self._outlook, self._reference, self._judged = outlook, reference, judged
        self._model, model, view = source, outlook.model, outlook.view
        self._mains = [view.term(name) for name in model.feature_names]
        self._main = np.array([term.variance for term in self._mains])
        self._grids = {table.features for table in model.tables if table.kind == "grid"}
        self._tree_cells = sum(table.cells for table in model.tables if table.kind == "tree")
        variances = {names: view.term(*names, max_cells=_RANKING_CELLS).variance for names in self._sets_to_measure()}
        self._shared = np.zeros(len(self._main))
        for names, variance in variances.items():
            self._shared[[model.position(name) for name in names]] += variance / len(names)
        self._total = float(self._main.sum() + self._shared.sum()) or 1.0
        self._interactions = sorted(
            ((names, variance) for names, variance in variances.items() if variance > 1e-20 * self._total),
            key=lambda item: -item[1],
        )
        used = {column for table in model.sums.tables for column in table.columns} | {c for _, c in model.sums.slopes}
        self._ranked = [c for c in np.argsort(-self._main - self._shared, kind="stable").tolist() if c in used]

    def _sets_to_measure(self) -> list[tuple[str, ...]]:
        """Every pair and every grid's features or, of too many, those whose features are strongest alone."""
        higher = sorted(names for names in self._grids if 2 < len(names) <= MOST_FEATURES_DRAWN)
        alone = dict(zip(self._model.feature_names, self._main.tolist(), strict=True))
        sets = [*self._outlook.view.feature_sets(2), *higher]
        sets.sort(key=lambda names: (names not in self._grids, -min(alone[name] for name in names)))
        return sets[: int(np.clip(_MOST_WORK // (self._tree_cells + 1), _FEWEST_MEASURED, _MOST_MEASURED))]

    def _sets_to_draw(self) -> list[tuple[str, ...]]:
        """The strongest, but every grid if there is room."""
        ranked = [names for names, _ in self._interactions]
        if self._tree_cells:
            return ranked[:_MOST_MAPS_OF_TREES]
        first = self._grids if len(self._grids.intersection(ranked)) <= _MOST_MAPS else set()
        kept = set(sorted(ranked, key=lambda names: names not in first)[:_MOST_MAPS])
        return [names for names in ranked if names in kept]

    def importance_section(self) -> Section:
        names, importance = self._outlook.model.feature_names, (self._main + self._shared) / self._total
        rows: list[list[str | Cell]] = [
            [
                Cell(names[column], link=f"feature-{column}" if rank < _MOST_CURVES else None),
                self._shape(self._mains[column]),
                percent(self._main[column] / self._total),
                percent(self._shared[column] / self._total),
                Cell(percent(importance[column]), bar=importance[column] / (importance.max() or 1.0)),
            ]
            for rank, column in enumerate(self._ranked)
        ]
        header = [
            "Feature",
            "Main effect" + " on points" * bool(self._model.card),
            "Alone",
            "In interactions",
            "Importance",
        ]
        blocks: list[Block] = [
            Text(
                "Each feature's share of the variance of the raw score, with the features drawn independently from "
                "the reference. An interaction is shared equally among its features."
                + " Interactions of three features or more inside trees are not counted."
                * bool(self._tree_cells)
            ),
            Table(header, rows[:_MOST_OPEN], 2),
        ]
        if not self._outlook.has_support:
            warning = (
                "There is no reference and no data, so every bin weighs the same. Read the shares with care. "
                "Any label could be rare, so labels are numbered and not named."
            )
            blocks.insert(1, Text(warning, "caution"))
        if rest := rows[_MOST_OPEN:]:
            blocks.append(Table(header, rest, 2, counted(len(rest), "weaker feature")))
        if unused := sorted(set(range(len(names))).difference(self._ranked)):
            blocks.append(Text(f"In no table: {', '.join(names[column] for column in unused)}."))
        leaders = ", ".join(f"{names[column]} ({importance[column]:.0%})" for column in self._ranked[:3])
        return Section("importance", "Importance", blocks, findings=[("Main drivers", Cell(leaders or "None"))])

    def features_section(self) -> Section:
        outlook = self._outlook
        neutral = {"Relativity": "is a multiplier with a geometric mean of 1"}.get(outlook.unit, "averages 0")
        blocks: list[Block] = [
            Text(
                f"Each curve is all that a feature does by itself, from every table that holds it. It {neutral} over "
                "the reference. Bands are drawn equally wide and include their lower edge, which is rounded if long. "
                "Thin bands and rare labels "
                f"are pooled until they hold {FEWEST_ROWS} rows; a pale box then gives the range of effects inside."
            )
        ]
        if self._judged:
            chance = "Were the model right, the actual mean of a band would fall within its pale box 19 times in 20."
            blocks.append(Text(f"Beside each curve is the outcome by band. {chance}"))
        for column in self._ranked[:_MOST_CURVES]:
            curve = curve_of(outlook, self._mains[column])
            charts = [curve_chart(outlook, curve, "Effect")]
            feature, tests = self._model.features[column], []
            if self._judged:
                charts.append(outcome_chart(self._judged, feature.name, first_ordered(feature) < feature.n_bins))
                tests = calibration_test(self._judged.figures, by="band", feature=feature.name)
            share = percent((self._main[column] + self._shared[column]) / self._total)
            parts: list[Block] = [Charts([Svg(chart) for chart in charts]), *tests, self._band_table(curve)]
            blocks.append(
                Section(f"feature-{column}", outlook.model.feature_names[column], parts, f"Importance {share}")
            )
        if rest := len(self._ranked[_MOST_CURVES:]):
            blocks.append(Text(f"Not drawn: {counted(rest, 'weaker feature')}. tw.plot draws any of them.", "caution"))
        return Section("features", "Features", blocks)

    def interactions_section(self) -> Section:
        if not self._interactions and all(len(table.features) < 2 for table in self._outlook.model.tables):
            blocks: list[Block] = [Text("The model has none: its raw score is a constant plus the effects above.")]
            return Section("interactions", "Interactions", blocks, findings=[("Interactions", Cell("None"))])
        outlook = self._outlook
        terms = [outlook.view.term(*names, max_cells=_DRAWING_CELLS) for names in self._sets_to_draw()]
        bins = self._bins(self._reference) if self._reference else None
        charts = [Svg(heat_map(outlook, term, bins), percent(term.variance / self._total)) for term in terms]
        blocks = [
            Text(
                "Each map is what its features add together, beyond what any fewer of them do. White adds nothing, and "
                "each map has its own scale. The figure beside a title is its share of the variance."
            )
        ]
        text = (
            f"{counted(len(terms), 'map')} with {percent(sum(t.variance for t in terms) / self._total)} of the variance"
        )
        finding = Cell(text)
        if (missed := self._share_not_drawn(terms)) > 0.0005:
            finding = Cell(f"{text}; {percent(missed)} is in no chart", "caution" if missed > 0.05 else None)
            rest = (
                f"The charts leave out {percent(missed)} of the variance of the raw score: it lies in weaker pairs and "
                "in interactions of more features. The shares in this report are of the terms that were measured. "
                "The command simplify makes a model that can be drawn whole."
            )
            blocks.append(Text(rest, "caution"))
        return Section("interactions", "Interactions", [*blocks, Charts(charts)], findings=[("Interactions", finding)])

    def _bins(self, population: Population) -> Ints:
        if self._outlook.model.sums.slopes and population.sample:
            return bin_rows(self._outlook.model.features, population.sample.rows)
        return population.bins

    def _band_table(self, curve: Curve) -> Table:
        outlook, banding = self._outlook, curve.banding
        labels = [outlook.model.output_labels[output] for output in curve.outputs]
        columns = {name: [number(mean) for mean in means] for name, means in zip(labels, curve.means.T, strict=True)}
        header = ["Band", *(labels if outlook.model.sums.n_outputs > 1 else [outlook.unit])]
        cells = [banding.names, *columns.values()]
        if outlook.has_support:
            header.append("Share")
            cells.append([percent(share) if share else f"< {FEWEST_ROWS} rows" for share in banding.shares])
        return Table(header, list(zip(*cells, strict=True)), folded=f"The {counted(len(banding), 'band')} in figures")

    def _shape(self, term: Term) -> str:
        (axis,) = term.axes
        feature = self._outlook.model.features[axis.column]
        if (first := first_ordered(feature)) == feature.n_bins:
            return "by label"
        if term.values.shape[-1] > 1:
            return "by class"
        steps = np.diff(self._outlook.in_unit(term.values[axis.levels[first:], 0]))
        rises, falls = ((sign * steps > 1e-9 * np.abs(term.values).max()).any() for sign in (1, -1))
        return "rises and falls" if rises and falls else "rises" if rises else "falls" if falls else "flat"

    def _share_not_drawn(self, terms: Sequence[Term]) -> float:
        """Measured on synthetic rows, with each feature drawn independently from the reference."""
        model, rng = self._outlook.model, np.random.default_rng(0)
        bins = np.array(
            [rng.choice(len(shares), _CHECKING_ROWS, p=shares) for shares in model.require_reference()], np.int32
        )
        rows = np.column_stack([_middles(feature)[drawn] for feature, drawn in zip(model.features, bins, strict=True)])
        raw = raw_scores(self._model, rows)
        rest = raw.copy()
        for table in (term.table for term in (*(self._mains[c] for c in self._ranked[:_MOST_CURVES]), *terms)):
            rest -= table.values[table.locate(bins)]
        return float(rest.var(axis=0).sum() / (raw.var(axis=0).sum() or 1.0))


def _middles(feature: Feature) -> Floats:
    """A value from each bin: where the view reads its slope, if it has one."""
    values = feature.examples()
    if isinstance(feature, NumericFeature) and feature.span:
        middles = bin_distances(feature, None) + feature.centre
        values = np.where(feature.bin(middles) == np.arange(feature.n_bins), middles, values)
    return values
