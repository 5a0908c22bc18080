"""`tw.diff`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace as replace_fields

from tablewright.algebra.derivation import as_model
from tablewright.data.intake import optional_sample, values_of
from tablewright.display.text_tables import aligned
from tablewright.review.difference.cells import SCHEMA, changed_cells
from tablewright_runtime.arrays import Floats
from tablewright_runtime.encoding import per_row_amounts
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.features import MISSING_BIN
from tablewright_runtime.model import Model

PERCENTILES = (0, 1, 5, 25, 50, 75, 95, 99, 100)


@dataclass(frozen=True, eq=False)
class Effect:
    """On the rows of the data. With several classes, a row's change is that of its class that moves most."""

    changes: Floats  # of each row's prediction: a fraction under a log link, and otherwise a difference
    rows_changed: int
    old_total: Floats  # [K]: predictions times weight and exposure, added up
    new_total: Floats
    spread: dict[int, float]  # the change at each percentile of the rows
    movers: pa.Table
    flips: tuple[int, int] | None  # for two scorecards with cut-offs: rows newly accepted, and newly declined
    points: Floats | None = None  # for two scorecards: each row's new points less its old
    refused: tuple[int, int] = (0, 0)  # rows with no result in the old model, and in the new. They count as unchanged


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    old: Model
    new: Model
    cells: pa.Table  # table, band, old, new, change, exposure
    not_compared: str | None  # why `cells` is empty, if the models cannot be set side by side
    effect: Effect | None
    top: int

    def __repr__(self) -> str:
        lines = [f"Old: {self.old.hash}", f"New: {self.new.hash}"]
        if self.old.hash in self.new.record.parents:
            lines.append("The new model was derived from the old.")
        for name, way in self.old.record.monotone.items():
            if self.new.record.monotone.get(name) != way:
                lines.append(f"The monotone constraint on {name!r} is gone.")
        lines += _unknown_lines(self.old, self.new)
        if self.old.card and self.new.card and self.old.card.scale != self.new.card.scale:
            lines.append("The scorecards differ in their scale or cut-off.")
        return "\n".join([*lines, "", *self._cell_lines(), *(self._effect_lines(self.effect) if self.effect else ())])

    def _cell_lines(self) -> list[str]:
        if self.not_compared:
            return [f"Cells were not compared. {self.not_compared}"]
        if not (count := len(self.cells)):
            return ["No cell changed."]
        changes = np.abs(self.cells["change"].to_numpy())
        weights = np.nan_to_num(self.cells["exposure"].to_numpy(), nan=1.0)
        shown = self.cells.take(np.sort(np.lexsort((-changes, -changes * weights))[: self.top]))
        title = f"{count:,} {'cell' if count == 1 else 'cells'} changed"
        title += ":" if len(shown) == count else f". The {len(shown)} that matter most:"
        return [title, *self._aligned(shown if self.effect else shown.drop_columns("exposure"))]

    def _effect_lines(self, effect: Effect) -> list[str]:
        lines = ["", f"The predictions of {effect.rows_changed:,} of {len(effect.changes):,} rows change."]
        if any(effect.refused):
            old, new = effect.refused
            lines.append(f"The old model refuses {old:,} rows and the new {new:,}. The figures leave them out.")
        labels = [f" of {label}" for label in self.old.output_labels] if len(effect.old_total) > 1 else [""]
        for label, before, after in zip(labels, effect.old_total, effect.new_total, strict=True):
            share = f" ({after / before - 1:+.2%})" if before > 0 else ""
            lines.append(f"Total prediction{label}: {before:,.2f} to {after:,.2f}{share}.")
        if effect.points is not None:
            count, low, high = np.count_nonzero(effect.points), effect.points.min(), effect.points.max()
            lines.append(f"Points change in {count:,} rows" + (f", by {low:+.4g} to {high:+.4g}." if count else "."))
        if effect.flips:
            lines.append(f"Decisions: {effect.flips[0]:,} newly accepted and {effect.flips[1]:,} newly declined.")
        if effect.rows_changed:
            names = {0: "least", 50: "median", 100: "most"}
            spread = {names.get(rank, f"{rank}%"): [float(change)] for rank, change in effect.spread.items()}
            lines += [
                "",
                "Change per row:",
                *self._aligned(pa.table(spread), self._change_format),
                "",
                "Largest movers:",
            ]
            lines += self._aligned(effect.movers)
        return lines

    @property
    def _change_format(self) -> str:
        return "+.2%" if self.old.link == self.new.link == "log" else "+.4g"

    def _aligned(self, table: pa.Table, usual: str = ".12g") -> list[str]:
        formats = {"old": ".5g", "new": ".5g", "change": self._change_format, "exposure": ",.1f"}
        return [f"  {line}" for line in aligned(table.to_pydict(), formats, usual)]


def diff(
    old: Any,
    new: Any,
    data: Any = None,
    *,
    exposure: Any = None,
    sample_weight: Any = None,
    keys: str | Sequence[str] = (),
    top: int = 10,
) -> Difference:
    """The cells that changed and, with `data`, the total effect, the spread per row and the largest movers.

    Args:
        old: A model, a fitted estimator of ours, or the path of a model file.
        new: Likewise.
        data: Rows on which to compare the predictions.
        exposure: A value for each row of `data`, or the name of one of its columns. It weighs the totals.
        sample_weight: Likewise.
        keys: Columns of `data` that identify the movers.
        top: How many movers are kept, and how many cells are printed.
    """
    old, new, keys = as_model(old), as_model(new), [keys] if isinstance(keys, str) else keys
    if old.output_labels != new.output_labels or len({model.record.classes for model in (old, new)} - {()}) > 1:
        found = " and ".join(str(list(model.record.classes or model.output_labels)) for model in (old, new))
        raise TablewrightError(f"The models predict different things: {found}. Compare two of the same target.")
    if not isinstance(top, Integral) or top < 1:
        raise TablewrightError(f"top cannot be {top!r}. Give a whole number from 1.")
    if keys and data is None:
        raise TablewrightError("Keys are columns of the data. Pass data= (--data) too.")
    effect = amounts = None
    answering = replace(old, record=replace_fields(old.record, unknown=None))
    if optional_sample(answering, data, None, sample_weight, exposure) is not None:
        if exposure is not None:
            new.require_exposure()
        before, after = (model.predict(data).reshape(-1, model.sums.n_outputs) for model in (old, new))
        amounts = np.ones(len(before))
        for name, given in {"sample_weight": sample_weight, "exposure": exposure}.items():
            amounts *= 1.0 if given is None else per_row_amounts(values_of(given, data), len(amounts), name)
        effect = _effect(before, after, amounts, old.link == new.link == "log", top)
        movers, rows = effect.movers, effect.movers["row"].to_numpy()
        for position, key in enumerate(keys, 1):
            movers = movers.add_column(position, key, pa.array(values_of(key, data)[rows]))
        effect = _with_points(replace(effect, movers=movers), old, new, data)
    try:
        return Difference(old, new, changed_cells(old, new, data, amounts), None, effect, top)
    except TablewrightError as error:
        return Difference(old, new, SCHEMA.empty_table(), None if old.hash == new.hash else str(error), effect, top)


def _effect(before: Floats, after: Floats, amounts: Floats, relative: bool, top: int) -> Effect:
    refused = np.isnan(before[:, 0]), np.isnan(after[:, 0])
    answered = ~(refused[0] | refused[1])
    before, after = (np.where(answered[:, None], scores, 1.0) for scores in (before, after))
    amounts = amounts * answered
    moves = after / before - 1 if relative else after - before
    moves[np.abs(moves) <= AGREEMENT * (1 + (0 if relative else np.abs(before)))] = 0
    at = np.arange(len(moves)), np.abs(moves).argmax(axis=1)
    changes = moves[at]
    # Many rows share a change. Among them, those that move the total most come first.
    sizes = np.abs(changes).astype(np.float32), np.abs(after - before)[at] * amounts
    rows = np.lexsort((-sizes[1], -sizes[0]))[: min(top, np.count_nonzero(changes))]
    movers = pa.table({"row": rows, "old": before[at][rows], "new": after[at][rows], "change": changes[rows]})
    percentiles = np.percentile(changes[answered] if answered.any() else changes, PERCENTILES, method="nearest")
    spread, totals = dict(zip(PERCENTILES, percentiles.tolist(), strict=True)), (amounts @ before, amounts @ after)
    counts = int(refused[0].sum()), int(refused[1].sum())
    return Effect(changes, int(np.count_nonzero(changes)), *totals, spread, movers, None, refused=counts)


def _unknown_lines(old: Model, new: Model) -> list[str]:
    lines, before = [], {feature.name: feature for feature in old.features}
    if old.record.unknown != new.record.unknown:
        was, now = (repr(rule) if rule else "none" for rule in (old.record.unknown, new.record.unknown))
        lines.append(f"The rule for inputs that training never saw was {was}, and is {now}.")
    for feature in new.features if old.record.unknown and new.record.unknown else ():
        if (earlier := before.get(feature.name)) is None:
            continue
        spans = [getattr(side, "valid_range", None) or "open" for side in (earlier, feature)]
        if spans[0] != spans[1]:
            lines.append(f"The valid range of {feature.name!r} was {spans[0]}, and is {spans[1]}.")
        blank = [MISSING_BIN in (side.unknown_bins or ()) for side in (earlier, feature)]
        if blank[0] != blank[1]:
            lines.append(f"A blank {feature.name!r} is {'now' if blank[1] else 'no longer'} unknown.")
    return lines


def _with_points(effect: Effect, old: Model, new: Model, data: Any) -> Effect:
    """Rounding and scale move points and decisions, even where no prediction moves."""
    if not old.card or not new.card:
        return effect
    before, after = old.points(data), new.points(data)
    moves = np.where(np.abs(after - before) > AGREEMENT * (1 + np.abs(before)), after - before, 0.0)
    if old.card.scale.cutoff is None or new.card.scale.cutoff is None:
        return replace(effect, points=moves)
    answered = ~np.isnan(after - before)
    was, now = before[answered] >= old.card.scale.cutoff, after[answered] >= new.card.scale.cutoff
    return replace(effect, points=moves, flips=(int((now & ~was).sum()), int((was & ~now).sum())))
