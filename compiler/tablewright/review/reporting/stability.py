"""The section on how far each set of rows has moved from the reference."""

from collections.abc import Sequence

import numpy as np

from tablewright.review.plotting.banding import Support, banding_of, totals_by
from tablewright.review.reporting.measures import quantile_edges
from tablewright.review.reporting.page import Block, Cell, Section, Table, Text, counted
from tablewright.review.reporting.populations import Population
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import reference_of
from tablewright_runtime.model import Model

_BANDS = 10
_MODERATE, _LARGE = 0.1, 0.25
_LEAST_SHARE = 1e-4  # stands in for an empty band
_MOST_OPEN = 15


def stability_index(expected: Floats, actual: Floats) -> float:
    expected, actual = (np.maximum(shares / shares.sum(), _LEAST_SHARE) for shares in (expected, actual))
    return float((actual - expected) @ np.log(actual / expected))


def stability_section(model: Model, populations: Sequence[Population], base: Population | None) -> Section:
    """`base` is the set that gives the reference, if one does."""
    others = [population for population in populations if population is not base]
    if not others:
        needs = Text("Not measured: that needs rows other than the reference rows.")
        return Section(
            "stability", "Population stability", [needs], findings=[("Stability", Cell("Not measured", "plain"))]
        )
    reference = model.reference or reference_of(model.features, populations[0].bins, populations[0].sample.amounts)
    indices = np.zeros((len(model.features), len(others)))
    for column, (feature, shares) in enumerate(zip(model.features, reference, strict=True)):
        # No band is named here, so a label needs only 1% of the reference to count by itself.
        banding = banding_of(Support(feature, shares, 1000 * shares), _BANDS, every_bin=True)
        for place, other in enumerate(others):
            own = totals_by(other.bins[column], other.sample.amounts, feature.n_bins)
            indices[column, place] = stability_index(banding.totals(shares), banding.totals(own))
    worst = indices.max(axis=1)
    order = np.argsort(-worst, kind="stable")
    rows: list[list[str | Cell]] = [[model.feature_names[c], *map(_cell, indices[c])] for c in order]
    header = ["Feature", *(other.name for other in others)]
    blocks: list[Block] = [
        Text(
            f"The population stability index (PSI) against the reference, over about {_BANDS} bands of the model's "
            f"own bins. By custom, {_MODERATE} is a moderate shift and {_LARGE} a large one. Chance alone gives about "
            f"{(_BANDS - 1) / min(len(other.sample) for other in others):.3f} on this many rows."
        )
    ]
    of_score = [_of_scores(base, own) for own in others] if base and model.sums.n_outputs == 1 else []
    if of_score:
        blocks.append(Table(["", *header[1:]], [["The score", *map(_cell, of_score)]]))
    blocks.append(Table(header, rows[:_MOST_OPEN]))
    if rest := rows[_MOST_OPEN:]:
        blocks.append(Table(header, rest, folded=counted(len(rest), "steadier feature")))
    shifted = int((worst >= _MODERATE).sum())
    text = f"Largest PSI {worst.max():.3f}; {counted(shifted, 'feature')} at {_MODERATE} or more"
    text += f"; {max(of_score):.3f} for the score" if of_score else ""
    finding = Cell(text, _cell(max([worst.max(), *of_score])).tone or "good")
    return Section("stability", "Population stability", blocks, findings=[("Stability", finding)])


def _of_scores(base: Population, other: Population) -> float:
    edges = quantile_edges(base.raw[:, 0], base.sample.amounts, _BANDS)
    expected, actual = (
        totals_by(np.digitize(own.raw[:, 0], edges).astype(np.int32), own.sample.amounts, len(edges) + 1)
        for own in (base, other)
    )
    return stability_index(expected, actual)


def _cell(index: float) -> Cell:
    return Cell(f"{index:.3f}", "bad" if index >= _LARGE else "caution" if index >= _MODERATE else None)
