"""The section on how far rows have moved from the reference."""

from typing import NamedTuple

import numpy as np

from tablewright.review.evaluation import Evaluation
from tablewright.review.reporting.page import Block, Cell, Section, Table, Text, count, counted, fixed, percent
from tablewright.review.reporting.populations import Population

_MODERATE, _LARGE = 0.1, 0.25
_MOST_OPEN, _MOST_PERIODS, _MOST_IN_DETAIL = 15, 12, 3


class Shift(NamedTuple):
    psi: float
    feature: str | None  # None for the score
    group: str


def largest_shifts(figures: Evaluation) -> list[Shift]:
    """Of the score and of each feature, over all rows and in any period, from the largest down."""
    groups = figures.groups if figures.context.by_period else ["all"]
    shifts = [Shift(figures.get("psi", group).value, None, group) for group in groups]
    shifts += [
        Shift(row["psi"], row["feature"], row["group"]) for row in figures.rows("drift") if row["group"] in groups
    ]
    largest: dict[str | None, Shift] = {}
    for shift in sorted((shift for shift in shifts if shift.psi >= 0), key=lambda shift: -shift.psi):
        largest.setdefault(shift.feature, shift)
    return list(largest.values())


def stability_section(population: Population | None) -> Section:
    if population is None or not (shifts := largest_shifts(figures := population.figures)):
        needs = Text("Not measured: that needs rows other than the reference rows.")
        return Section("stability", "Stability", [needs], findings=[("Stability", Cell("Not measured", "plain"))])
    periods = figures.groups[1:][-_MOST_PERIODS:] if figures.context.by_period else []
    drift = {(row["feature"], row["group"]): row for row in figures.rows("drift")}
    unit, last = "points" if population.model.card else "shift", (periods or ["all"])[-1]
    rows: list[list[str | Cell]] = []
    for _, feature, _ in sorted(shifts, key=lambda shift: shift.feature is not None):
        row: list[str | Cell] = ["The score" if feature is None else feature]
        for group in (*periods, "all"):
            psi = (
                figures.get("psi", group).value
                if feature is None
                else drift.get((feature, group), {}).get("psi", np.nan)
            )
            row.append(psi_cell(figures, feature, group, psi))
        latest = drift.get((feature, last), {})
        rows.append(
            [
                *row,
                fixed(1 if unit == "points" else 3, "+")(latest.get(unit, np.nan)),
                percent(latest.get("unknown_share", np.nan)),
            ]
        )
    when = f", {last}" * bool(periods)
    header = [
        "PSI of",
        *periods,
        "All rows",
        f"Shift in {'points' if unit == 'points' else 'raw score'}{when}",
        f"Unknown{when}",
    ]
    method = (
        f"The population stability index (PSI) against the reference. By custom, {_MODERATE} is a moderate shift and "
        f"{_LARGE} a large one; a figure is marked if it raised an alert. A feature's shift is what its "
        "move adds to the mean score."
    )
    for part in (part for part, basis in figures.context.compared_with.items() if basis == "all rows"):
        method += f" The model records no reference for its {part}, so there each group is compared with all rows."
    if figures.context.compared_with.get("score") == "estimated reference":
        method += (
            " The model does not record the spread of its score, so that PSI is an estimate from the features' "
            "shifts, which sees only a move of the mean."
        )
    blocks: list[Block] = [Text(method), Table(header, rows[:_MOST_OPEN])]
    if rest := rows[_MOST_OPEN:]:
        blocks.append(Table(header, rest, folded=counted(len(rest), "steadier feature"), prints=True))
    moved = [shift for shift in shifts if figures.is_flagged("psi", shift.group, feature=shift.feature)]
    blocks += [_by_band(figures, place, shift) for place, shift in enumerate(moved[:_MOST_IN_DETAIL])]
    features = [shift for shift in shifts if shift.feature is not None]
    text = "; ".join(
        [f"PSI {shift.psi:.3f} for the score" for shift in shifts if shift.feature is None]
        + [f"at most {shift.psi:.3f} for a feature ({shift.feature})" for shift in features[:1]]
    )
    finding = Cell(text[0].upper() + text[1:], ("bad" if moved[0].psi >= _LARGE else "caution") if moved else None)
    return Section("stability", "Stability", blocks, population.name, findings=[("Stability", finding)])


def psi_cell(figures: Evaluation, feature: str | None, group: str, psi: float) -> Cell:
    is_marked = figures.is_flagged("psi", group, feature=feature)
    return Cell(fixed(3)(psi), ("bad" if psi >= _LARGE else "caution") if is_marked else None)


def _by_band(figures: Evaluation, place: int, shift: Shift) -> Section:
    rows = [
        [
            band["band"],
            percent(band["reference_share"]),
            percent(band["share"]),
            count(band["rows"]),
            fixed(3)(band["psi"]),
        ]
        for band in figures.rows("drift_bands", group=shift.group, feature=shift.feature)
    ]
    table = Table(["Band", "Share of the reference", "Share now", "Rows", "Part of the PSI"], rows)
    title = "The score, from the lowest prediction" if shift.feature is None else shift.feature
    return Section(f"shift-{place}", title, [table], "All rows" if shift.group == "all" else shift.group)
