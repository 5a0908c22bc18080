"""Tables from a model that is linear in the columns of a design matrix, which its own library builds."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tablewright.algebra.coarsening import coarsest
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import MISSING_BIN, NO_CLIP, Feature, NumericFeature, TextFeature
from tablewright_runtime.grids import add_grids, common_axes
from tablewright_runtime.limits import check_limit
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum, value_channels
from tablewright_runtime.unknowns import unseen_label_bin

_VALUES_AT_ONCE = 2**22
_INSIDE = 0.375  # of an interval: away from its ends, and from whole numbers, which may be special codes
_LONGEST_RUN = 2.0**30  # over which a slope is measured


class Term(NamedTuple):
    """Some columns of the design. They are constant in each cell of their features' bins, or linear in one of them."""

    columns: tuple[int, ...]  # features, in increasing order
    positions: Sequence[int]  # in the design
    sloped: int | None = None


@dataclass(frozen=True, eq=False)
class Design:
    features: Sequence[Feature]
    terms: Sequence[Term]
    matrix: Callable[[Floats], Any]  # for encoded rows that the library takes; dense or sparse
    coefficients: Floats  # [columns of the design, outputs]
    intercept: Floats
    predict: Callable[[Floats], Any]  # raises, or gives NaN, for encoded rows that the library refuses
    may_refuse_intervals: bool = False


def tabulate(design: Design) -> tuple[tuple[Feature, ...], TableSum, Floats]:
    """The features, with the bins that the library refuses marked unknown; the tables; and a row that it takes."""
    examples = [inner_examples(feature) for feature in design.features]
    ordinary = _ordinary_row(design, examples)
    refused = [_refused_bins(design, ordinary, column, values) for column, values in enumerate(examples)]
    for values, bins, stand_in in zip(examples, refused, ordinary, strict=True):
        values[list(bins)] = stand_in
    sloped = {term.sloped for term in design.terms}
    features = [
        replace(f, clip=NO_CLIP) if column in sloped and isinstance(f, NumericFeature) else f
        for column, f in enumerate(design.features)
    ]
    if any(refused):
        features = [replace(feature, unknown_bins=bins) for feature, bins in zip(features, refused, strict=True)]

    meshes = [_mesh(term, features, examples) for term in design.terms]
    by_columns = defaultdict(list)
    for term, mesh, entries in zip(design.terms, meshes, _entries(design, ordinary, meshes), strict=True):
        by_columns[term.columns].append(_grid(term, features, mesh, entries, design.coefficients))
    tables = [
        add_grids(grids, reduce(common_axes, (grid.axes for grid in grids)))
        for _, grids in sorted(by_columns.items(), key=lambda item: (len(item[0]), item[0]))
    ]
    return tuple(features), TableSum(design.intercept, tuple(t for t in tables if t.values.any())), ordinary


def coarsest_grid(columns: Sequence[int], channels: tuple[Channel, ...], cube: Floats) -> GridTable:
    """From values [*bins of each feature, channels]. Bins whose cells are all equal share a level."""
    axes = tuple(
        Axis(column, np.arange(size, dtype=np.int32)) for column, size in zip(columns, cube.shape, strict=False)
    )
    return coarsest(GridTable(axes, channels, cube.reshape(-1, len(channels)) + 0.0))


def inner_examples(feature: Feature) -> Floats:
    """An encoded value from each bin, well inside it."""
    values = feature.examples()
    if isinstance(feature, NumericFeature):
        for number, (low, high) in enumerate(_intervals(feature), feature.first_interval):
            if math.isfinite(high - low):
                inside = low + (high - low) * _INSIDE
            else:
                end = next((end for end in (low, high) if math.isfinite(end)), 0.0)
                inside = end + _INSIDE * max(1.0, abs(end) / 1024) * (1 if high == math.inf else -1)
            values[number] = inside if inside not in feature.specials else (inside + min(high, inside + 0.1)) / 2
    return values


def _intervals(feature: NumericFeature) -> list[tuple[float, float]]:
    cuts = feature.cuts.tolist()
    return list(zip([-math.inf, *cuts], [*cuts, math.inf], strict=True))


def _complaint(design: Design, row: Floats) -> str | None:
    """Why the library does not take a row. Each has its own kinds of error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = np.asarray(design.predict(row[None]), np.float64)
    except Exception as error:
        return str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return None if result.size and not np.isnan(result).any() else "it predicts NaN"


def _ordinary_row(design: Design, examples: Sequence[Floats]) -> Floats:
    """A first label of each feature that has labels, and an inner interval of any other."""
    for place in (0.5, 0.3, 0.7, 0.1, 0.9):
        bins = [
            f.first_interval + int(place * (len(f.cuts) + 1)) if isinstance(f, NumericFeature) and not f.specials else 1
            for f in design.features
        ]
        row = np.array([values[number] for values, number in zip(examples, bins, strict=True)])
        if (complaint := _complaint(design, row)) is None:
            return row
    raise TablewrightError(
        f"The model cannot score a row of its own labels and plain numbers: {complaint}. "
        "Check that it predicts from a data frame of its raw columns."
    )


def _refused_bins(design: Design, ordinary: Floats, column: int, examples: Floats) -> tuple[int, ...]:
    feature, doubtful = design.features[column], {MISSING_BIN}
    if (unseen := unseen_label_bin(feature)) is not None:
        doubtful.add(unseen)
    if design.may_refuse_intervals and not isinstance(feature, TextFeature) and len(feature.cuts):
        doubtful.update(range(feature.first_interval, feature.n_bins))
    here = np.arange(len(ordinary)) == column
    return tuple(n for n in sorted(doubtful) if _complaint(design, np.where(here, examples[n], ordinary)))


def _mesh(term: Term, features: Sequence[Feature], examples: Sequence[Floats]) -> Floats:
    """[points, the term's features]: a point in each cell and then, for a slope, a second one in each."""
    check_limit("cells", math.prod(features[column].n_bins for column in term.columns))
    ends = [{}] if term.sloped is None else [{term.sloped: end} for end in _runs(features, examples, term.sloped)]
    grids = (np.meshgrid(*(end.get(c, examples[c]) for c in term.columns), indexing="ij") for end in ends)
    return np.concatenate([np.stack(grid, axis=-1).reshape(-1, len(term.columns)) for grid in grids])


def _runs(features: Sequence[Feature], examples: Sequence[Floats], column: int) -> tuple[Floats, Floats]:
    """Two values in each interval. One is near zero and the other a power of two away, so that no digit is lost."""
    feature, near, far = features[column], examples[column].copy(), examples[column].copy()
    assert isinstance(feature, NumericFeature)
    for number, (low, high) in enumerate(_intervals(feature), feature.first_interval):
        if number not in (feature.unknown_bins or ()):
            if low < 0 < high and 0 not in feature.specials:
                near[number] = 0.0
            room = max(high - near[number], low - near[number], key=abs)
            run = math.ldexp(1.0, math.frexp(min(abs(room) / 4, _LONGEST_RUN))[1])
            far[number] = near[number] + math.copysign(run, room)
            far[number] = far[number] if low <= far[number] < high else near[number]
    return near, far


def _entries(design: Design, ordinary: Floats, meshes: Sequence[Floats]) -> list[Floats]:
    """Each term's columns of the design at its points. Terms share the calls, and a call takes bounded memory."""
    if not meshes:
        return []
    starts = np.cumsum([0, *map(len, meshes)])
    entries = [np.empty((len(mesh), len(term.positions))) for term, mesh in zip(design.terms, meshes, strict=True)]
    step = max(1, _VALUES_AT_ONCE // max(len(ordinary), len(design.coefficients)))
    for first in range(0, starts[-1], step):
        rows = np.tile(ordinary, (min(step, starts[-1] - first), 1))
        shares = [
            (number, slice(low - first, high - first), slice(low - starts[number], high - starts[number]))
            for number in range(len(meshes))
            if (low := max(first, starts[number])) < (high := min(first + step, starts[number + 1]))
        ]
        for number, in_call, in_mesh in shares:
            rows[in_call, list(design.terms[number].columns)] = meshes[number][in_mesh]
        with warnings.catch_warnings(action="ignore"):
            matrix = design.matrix(rows)
        matrix = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)
        for number, in_call, in_mesh in shares:
            entries[number][in_mesh] = matrix[in_call, list(design.terms[number].positions)]
    return entries


def _grid(term: Term, features: Sequence[Feature], mesh: Floats, entries: Floats, coefficients: Floats) -> GridTable:
    weights, shape = coefficients[list(term.positions)], [features[column].n_bins for column in term.columns]
    channels = value_channels(weights.shape[1])
    if term.sloped is None:
        return coarsest_grid(term.columns, channels, (entries @ weights).reshape(*shape, -1))
    (near, far), (at_near, at_far) = np.split(mesh[:, [term.columns.index(term.sloped)]], 2), np.split(entries, 2)
    has_run = np.abs(far - near) > 0
    slopes = np.divide(at_far - at_near, far - near, out=np.zeros_like(at_near), where=has_run)
    at_zero = at_near - slopes * np.where(has_run, near, 0.0)
    channels += tuple(Channel(channel.output, "slope", term.sloped) for channel in channels)
    return coarsest_grid(term.columns, channels, np.hstack([at_zero @ weights, slopes @ weights]).reshape(*shape, -1))
