"""The three analyses that read the stretch matrix S'."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tablewright.directrs.geometry import Geometry
from tablewright.display.analysis import Analysis, bars_of, ranked, shares_of
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError

if TYPE_CHECKING:
    from tablewright.display.drawing import Plot

_SMALLEST_EIGENVALUE = 1e-3  # as a share of the largest; keeps log S' finite when S' is singular
_LONGEST_WALK = 32


@dataclass(frozen=True, eq=False, repr=False)
class StretchAnalysis(Analysis):
    stretch: Floats  # S', in model order
    eigenvalues: Floats  # largest first
    effective_dimension: float  # (sum of eigenvalues)^2 / sum of their squares: from 1 to the number of features


@dataclass(frozen=True, eq=False, repr=False)
class InteractionTraces(Analysis):
    adjacency: Floats  # A, in model order
    walks: Floats  # [K, p, p]: A^1 to A^K


def stretch_analysis(geometry: Geometry, names: list[str]) -> StretchAnalysis:
    eigenvalues, activity = geometry.spectrum[0], geometry.stretch.diagonal().clip(0)
    dimension = float(eigenvalues.sum() ** 2 / np.square(eigenvalues).sum())
    columns = {"feature": names, "activity": activity, "path_gain_share": shares_of(geometry.metric.diagonal())}
    table = ranked(columns, activity)
    plots = {
        "eigenvalue_spectrum": partial(_eigenvalue_plot, eigenvalues, dimension),
        "feature_activity": partial(bars_of, table, "Feature activity", "Diagonal entry of S'", "activity"),
    }
    return StretchAnalysis(table, plots, geometry.stretch, eigenvalues, dimension)


def interaction_traces(geometry: Geometry, names: list[str], longest: int, gamma: float) -> InteractionTraces:
    if not isinstance(longest, Integral) or not 1 <= int(longest) <= _LONGEST_WALK:
        raise TablewrightError(f"K={longest!r} is not a walk length. Use a whole number from 1 to {_LONGEST_WALK}.")
    if not isinstance(gamma, Real) or not 0 < float(gamma) <= 1:
        raise TablewrightError(f"gamma={gamma!r} is not a damping factor. Use a number above 0 and at most 1.")
    eigenvalues = geometry.spectrum[0]
    adjacency = np.abs(geometry.function_of_stretch(np.log(eigenvalues.clip(_SMALLEST_EIGENVALUE * eigenvalues[0]))))
    np.fill_diagonal(adjacency, 0.0)
    walks = [adjacency]
    while len(walks) < longest:
        walks.append(walks[-1] @ adjacency)
    orders = np.arange(1, longest + 1)
    energy = float(gamma) ** orders * np.square(walks).sum(axis=(1, 2))
    traces = np.trace(walks, axis1=1, axis2=2)
    table = pa.table({"order": orders, "energy": energy, "share": shares_of(energy), "trace": traces})
    plots = {
        "adjacency": partial(_matrix_plot, "Interaction adjacency", "|log S'| off the diagonal", names, adjacency),
        "spectrum": partial(_energy_plot, energy, gamma),
    }
    return InteractionTraces(table, plots, adjacency, np.array(walks))


def off_diagonal_analysis(geometry: Geometry, names: list[str], top_k: int) -> Analysis:
    if not isinstance(top_k, Integral) or top_k < 1:
        raise TablewrightError(f"top_k={top_k!r} is not a number of pairs. Use a whole number, 1 or more.")
    stretch = geometry.stretch
    first, second = np.triu_indices(len(names), 1)
    top = np.argsort(-np.abs(stretch[first, second]), kind="stable")[:top_k]
    first, second = first[top], second[top]
    pairs = [(names[one], names[other]) for one, other in zip(first, second, strict=True)]
    table = pa.table(
        {
            "pair": pa.array([" x ".join(pair) for pair in pairs], pa.string()),
            "features": pa.array(pairs, pa.list_(pa.string())),
            "stretch": stretch[first, second],
        }
    )
    off_diagonal = stretch - np.diag(stretch.diagonal())
    plots = {
        "bars": partial(bars_of, table, "Pairs that share paths", "Entry of S'", "stretch"),
        "matrix": partial(_matrix_plot, "S' off its diagonal", "Entry of S'", names, off_diagonal),
    }
    return Analysis(table, plots)


def _matrix_plot(title: str, measure: str, names: list[str], matrix: Floats) -> "Plot":
    from tablewright.display.drawing import matrix_chart

    return matrix_chart(title, measure, names, matrix)


def _eigenvalue_plot(eigenvalues: Floats, dimension: float) -> "Plot":
    from tablewright.display.drawing import ORANGE, column_chart

    with column_chart("Spectrum of S'", "Rank", "Eigenvalue", eigenvalues) as (figure, axes):
        label = f"Effective dimension: {dimension:.1f} of {len(eigenvalues)}"
        axes.axvline(dimension, color=ORANGE, linestyle="--", label=label)
        figure.legend(loc="outside lower center")
    return figure


def _energy_plot(energy: Floats, gamma: float) -> "Plot":
    from tablewright.display.drawing import column_chart

    measure = f"Energy, damped by {gamma:g} a step"
    with column_chart("Interaction energy by order", "Length of the walk, k", measure, energy) as (figure, _):
        return figure
