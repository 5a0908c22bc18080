"""The section that lists a card's or a plan's tables, with the very numbers that are filed."""

import numpy as np

from tablewright.data.binning import first_ordered
from tablewright.rating.filing import Filing
from tablewright.rating.listing import Listing
from tablewright.rating.plan import Plan, refused_rows
from tablewright.review.evaluation.bandings import discreet_words, small_filing
from tablewright.review.plotting.outlook import Outlook
from tablewright.review.reporting.page import (
    NO_FIGURE,
    Block,
    Cell,
    Section,
    Table,
    Tables,
    Text,
    fixed,
    number,
    percent,
)
from tablewright.review.reporting.populations import Population
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS

_MOST_ROWS, _MOST_ACROSS = 600, 8


def listed_filing(model: Model) -> Filing | None:
    """The tables that the report lists row by row, if it does."""
    filing = small_filing(model) if model.card or model.record.filed or model.link == "log" else None
    return filing if filing and sum(map(len, filing.tables)) <= _MOST_ROWS else None


def deployed_section(
    model: Model, filing: Filing | None, outlook: Outlook, reference: Population | None
) -> Section | None:
    """For a card, a filed model or a plan of rates. Shares are of the reference."""
    title = "The card" if model.card else "The rating plan" if model.link == "log" else "The tables"
    if filing is None:
        too_large = "Its tables are too many to list here. The workbook holds them, and simplify with rules makes few."
        return Section("deployed", title, [Text(too_large)]) if model.card or model.record.filed else None
    plan = Plan(filing, None, None, {})
    if model.card:
        start = f"Start from {filing.base_points:.{0 if model.card.whole_points else 1}f} points, and add"
    else:
        start = f"Start from {number(plan.base, 5)}, and {'multiply by' if plan.units.multiply else 'add'}"
    scale = " The sum is the log odds." * (model.link == "logit" and not model.card)
    blocks: list[Block] = [Text(f"{start} one row of each table.{scale} Shares are of the reference.")]
    listed = {table: _table(plan, table, outlook, reference) for table in filing.tables}
    blocks.append(Tables([shown for table, shown in listed.items() if len(table.columns) == 1]))
    for place, (table, shown) in enumerate(listed.items()):
        if len(table.columns) > 1:
            blocks.append(Section(f"deployed-{place}", table.name, [_crossed(table, shown)], shown.header[-1]))
    if filing.slopes:
        header, *slopes = plan.slopes()
        sloped = ((slope.table, row) for slope in filing.slopes for row in np.flatnonzero(slope.per_unit).tolist())
        rows = [
            [table.name, " ; ".join(_words(plan, table, row, outlook)), str(feature)]
            + [NO_FIGURE if value is None else f"{value:.6g}" for value in figures]
            for (table, row), (_, _, _, feature, *figures) in zip(sloped, slopes, strict=True)
        ]
        titles = [str(name) for name in header if name != "Row"]
        blocks += [
            Text("Each slope adds its value per unit, times the distance from its pivot."),
            Table(titles, rows, 3),
        ]
    n_rows = sum(map(len, filing.tables))
    finding = Cell(f"{n_rows:,} rows in {len(filing.tables):,} table{'s' * (len(filing.tables) > 1)}")
    return Section("deployed", title, blocks, findings=[(title, finding)])


def _table(plan: Plan, table: Listing, outlook: Outlook, reference: Population | None) -> Table:
    model, filing = plan.model, plan.filing
    if model.card:
        unit, values, shown = "Points", filing.points(table), fixed(0 if model.card.whole_points else 1)
    else:
        unit, values, shown = "Relativity" if plan.units.multiply else "Value", plan.values(table), number
    counts, shares = np.full((2, len(table)), np.nan)
    if reference and reference.sample:
        places, amounts = table.locate(reference.bins), reference.sample.amounts
        counts, shares = (np.bincount(places, part, len(table)) for part in (None, amounts / amounts.sum()))
    elif model.reference and model.record.reference_rows and len(table.columns) == 1:
        shares = table.shares(model.reference)
        counts = shares * model.record.reference_rows.worth + 1e-6
    refused, rows = refused_rows(model, table), []
    for row in range(len(table)):
        words = _words(plan, table, row, outlook)
        share = f"< {FEWEST_ROWS} rows" if shares[row] > 0 and counts[row] < FEWEST_ROWS else percent(shares[row])
        rows.append([*words, share, "refused" if row in refused else shown(values[row])])
    return Table([*table.names, "Share", unit], rows, len(table.columns))


def _crossed(table: Listing, listed: Table) -> Table:
    """A grid of two features with the shorter one across, if that fits the page. Shares go in small print."""
    if table.source.kind != "grid" or len(table.columns) > 2 or min(table.grid.shape) > _MOST_ACROSS:
        return listed
    down, across = (0, 1) if table.grid.shape[0] >= table.grid.shape[1] else (1, 0)
    places = np.arange(len(table)).reshape(table.grid.shape).transpose(down, across)
    lines = [[listed.rows[place] for place in line] for line in places.tolist()]
    rows = [[line[0][down], *(Cell(str(value), aside=str(share)) for *_, share, value in line)] for line in lines]
    return Table([f"{table.names[down]}, by {table.names[across]}", *(str(row[across]) for row in lines[0])], rows)


def _words(plan: Plan, table: Listing, row: int, outlook: Outlook) -> list[str]:
    """Without the labels of too few rows."""
    features = plan.model.features
    return [
        discreet_words(plan.filing, column, band.bins, outlook.supports[column].counts * outlook.has_support)
        if first_ordered(features[column]) == features[column].n_bins
        else band.words
        for column, band in zip(table.columns, table.rows[row], strict=True)
    ]
