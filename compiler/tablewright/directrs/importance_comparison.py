"""Importance by the ANOVA view, beside importance by DirectRS."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.stats import rankdata, spearmanr

from tablewright.algebra.anova import anova
from tablewright.directrs.estimator import DirectRS
from tablewright.display.analysis import Analysis, bars_of, ranked, shares_of
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceComparison(Analysis):
    pairs: pa.Table  # as `table`, for the pairs that have a term
    rank_correlation: float  # Spearman's, over the features; NaN if either side ranks them all alike
    pair_rank_correlation: float


def compare_importance(directrs: DirectRS, data: Any = None, mode: str = "contrib_rms") -> ImportanceComparison:
    """Features by ANOVA importance and by `importance_global(mode)`; pairs by their term and by their entry in S'.

    ANOVA shares are of standard deviations, so that both sides are in the units of the raw score.

    Args:
        directrs: A fitted DirectRS.
        data: The rows to measure on. By default, its training rows.
        mode: "slope", "slope2", "contrib_abs" or "contrib_rms".
    """
    if not isinstance(directrs, DirectRS):
        raise TablewrightError(
            f"compare_importance takes a fitted DirectRS, not {type(directrs).__name__}. "
            "For a model alone, use tw.anova(model).importance()."
        )
    by_directrs = directrs.importance_global(mode, X=data).table.sort_by("feature")
    model = directrs.model_
    view = anova(model, data)
    by_view = view.importance().table.sort_by("feature")
    power = 1.0 if mode == "slope2" else 0.5
    sizes = by_view["importance"].to_numpy() ** power, by_directrs["importance"].to_numpy()
    features, correlation = _side_by_side("feature", by_view["feature"].to_pylist(), *sizes)

    terms = [term for term in view.term_importance().table.to_pylist() if term["order"] == 2]
    entries = np.array([directrs.stretch_[tuple(map(model.position, term["features"]))] for term in terms])
    deviations = np.sqrt([term["variance"] for term in terms])
    pairs, pair_correlation = _side_by_side("pair", [term["term"] for term in terms], deviations, np.abs(entries))
    plots = {
        kind: partial(bars_of, table, f"Importance of {kind}", "Share", "anova", "directrs", stacked=False)
        for kind, table in (("features", features), ("pairs", pairs))
    }
    return ImportanceComparison(features, plots, pairs, correlation, pair_correlation)


def _side_by_side(kind: str, labels: list[str], by_view: Floats, by_directrs: Floats) -> tuple[pa.Table, float]:
    sides = {"anova": by_view, "directrs": by_directrs}
    columns: dict[str, object] = {kind: pa.array(labels, pa.string())}
    columns |= {side: shares_of(sizes) for side, sizes in sides.items()}
    columns |= {f"{side}_rank": rankdata(-sizes, "min").astype(np.int64) for side, sizes in sides.items()}
    both_rank = all(len(np.unique(sizes)) > 1 for sizes in sides.values())
    return ranked(columns, by_view), float(spearmanr(by_view, by_directrs).statistic) if both_rank else np.nan
