"""The section on a scorecard's points and reasons."""

from collections.abc import Sequence

import numpy as np

from tablewright.rating.band_text import Boundary, interval_texts
from tablewright.review.reporting.measures import Outcomes, quantile_edges
from tablewright.review.reporting.page import Block, Cell, Section, Table, Text, percent
from tablewright.review.reporting.populations import Population
from tablewright_runtime.arrays import Floats
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS
from tablewright_runtime.summary import card_lines

_MOST_RANKED = 200_000  # rows whose reasons are counted


def scorecard_section(model: Model, populations: Sequence[Population]) -> Section | None:
    if model.card is None:
        return None
    scale = model.card.scale
    blocks: list[Block] = [Text(line) for line in card_lines(model.card)]
    finding = f"{scale.base_points:g} points at {scale.base_odds:g} to 1, PDO {scale.pdo:g}; bad is {scale.bad_class!r}"
    if populations:
        population = populations[-1]
        points = model.evaluate(model.output("points"), population.sample.rows)
        blocks.append(_by_points(population, points, scale.bad_is_positive))
        declined = np.ones(len(points), bool) if scale.cutoff is None else points < scale.cutoff
        if scale.cutoff is not None:
            share = percent(np.average(declined, weights=population.sample.weights))
            finding += f"; {share} of {population.name.lower()} fall below {scale.cutoff:g}"
        if model.card.reasons:
            whose = "rows; the card has no cut-off" if scale.cutoff is None else "rows below the cut-off"
            blocks.append(_reasons(population, np.flatnonzero(declined), model.card.reasons.texts, whose))
    elif model.card.reasons:
        blocks.append(Table(["Reasons that can be given"], [[text] for text in model.card.reasons.texts]))
        blocks.append(Text("How often each is given is not measured: that needs data."))
    return Section("scorecard", "Scorecard", blocks, findings=[("Scorecard", Cell(finding))])


def _by_points(population: Population, points: Floats, bad_is_positive: bool) -> Section:
    edges = quantile_edges(np.floor(points), population.sample.amounts, 10)
    groups = Outcomes.of(population).by(np.searchsorted(edges, points, "right").astype(np.int32), len(edges) + 1)
    names = interval_texts(list(map(Boundary, edges.tolist())))
    columns = {"Share": groups.shares, "Cumulative": np.cumsum(groups.shares)}
    for name, rates in (("Expected", groups.expected), ("Actual", groups.actual))[: 1 + population.has_target]:
        columns[f"{name} bad rate"] = rates if bad_is_positive else 1 - rates
    rows = [[name, *map(percent, figures)] for name, *figures in zip(names, *columns.values(), strict=True)]
    return Section("by-points", "By points", [Table(["Points", *columns], rows)], population.name)


def _reasons(population: Population, chosen: np.typing.NDArray[np.intp], texts: Sequence[str], whose: str) -> Section:
    model, about = population.model, f"Among the {len(chosen):,} {whose}."
    if len(chosen) < FEWEST_ROWS:
        return Section(
            "reasons", "Reasons", [Text(f"Under {FEWEST_ROWS} rows fall below the cut-off.")], population.name
        )
    if len(chosen) > _MOST_RANKED:
        chosen = np.random.default_rng(0).choice(chosen, _MOST_RANKED, replace=False)
        about += f" A random {_MOST_RANKED:,} of them are counted."
    given, weights = (
        model.evaluate(model.output("reasons"), population.sample.rows[chosen]),
        population.sample.weights[chosen],
    )
    place_of = {text: place for place, text in enumerate([*texts, None])}
    places = np.array([place_of[text] for text in given.ravel().tolist()]).reshape(given.shape)
    cells, shares = [], np.zeros(0)
    for own in (places[:, :1], places):
        counts, totals = (np.bincount(own.ravel(), w, len(place_of)) for w in (None, weights.repeat(own.shape[1])))
        shares = np.where(counts >= FEWEST_ROWS, totals / weights.sum(), 0.0)[:-1]
        cells.append([percent(share) if share else f"< {FEWEST_ROWS} rows" for share in shares])
    rows: list[list[str | Cell]] = [
        [texts[place], cells[0][place], Cell(cells[1][place], bar=shares[place])]
        for place in np.argsort(-shares, kind="stable").tolist()
    ]
    table = Table(["Reason", "Given first", "Given at all"], rows)
    return Section("reasons", "Reason frequencies", [Text(about), table], population.name)
