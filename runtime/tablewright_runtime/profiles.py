"""How the reference rows were spread where the model's bins cannot tell: over its score, and along its slopes."""

import hashlib
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.parts import ModelParts
from tablewright_runtime.record import FEWEST_ROWS, Profile, Spread

RawScores: TypeAlias = Callable[[Floats], Floats]  # of encoded rows, as [N, K]
_BANDS, _PROBES = 10, 24
_MOST_CHANGE = 0.1  # of the score's spread; beyond it, the tables are no longer those that were profiled


def profile_of(model: ModelParts, score: RawScores, rows: Floats, weights: Floats, outcomes: Floats | None) -> Profile:
    slopes = {}
    for column in sorted({column for _, column in model.sums.slopes}):
        feature, values = model.features[column], rows[:, column]
        if isinstance(feature, NumericFeature):
            plain = feature.bin(values) >= feature.first_interval
            slopes[feature.name] = _spread(values[plain], weights[plain])
    effective_rows = round(1 / float(np.sum((weights / weights.sum()) ** 2)))
    if model.sums.n_outputs > 1:
        return Profile(effective_rows, slopes)
    raw, dispersion = score(rows)[:, 0], None
    if outcomes is not None and model.link == "log":
        means = INVERSE_LINKS["log"](raw)
        scales = weights / (weights @ means)
        ratio = np.sum((scales * (outcomes - means)) ** 2) / np.sum((scales * means) ** 2)
        dispersion = float(f"{ratio:.4g}") if np.isfinite(ratio) else None
    probes = tuple(float(f"{value:.10g}") for value in score(_probe_rows(model))[:, 0])
    return Profile(effective_rows, slopes, _spread(raw, weights), probes, dispersion)


def score_spread(model: ModelParts, score: RawScores) -> Spread | None:
    """That of the raw score. It follows a change of level, such as a calibration, and is lost with larger changes."""
    profile = model.record.profile
    if profile is None or profile.score is None or model.reference is None or model.sums.n_outputs > 1:
        return None
    changes = score(_probe_rows(model))[:, 0] - profile.probes
    if not changes.std() <= _MOST_CHANGE * np.std(profile.probes) + 1e-9:
        return None
    return Spread(tuple(np.add(profile.score.edges, np.median(changes)).tolist()), profile.score.shares)


def _probe_rows(model: ModelParts) -> Floats:
    """A few synthetic rows, which stay the same while the reference does."""
    rows = np.empty((_PROBES, len(model.features)))
    for column, (feature, shares) in enumerate(zip(model.features, model.require_reference(), strict=True)):
        places = np.frombuffer(hashlib.shake_128(feature.name.encode()).digest(4 * _PROBES), "<u4") / 2**32
        rows[:, column] = feature.examples()[np.searchsorted(np.cumsum(shares)[:-1], places, "right")]
        if isinstance(feature, NumericFeature) and feature.span:
            is_plain = feature.bin(rows[:, column]) >= feature.first_interval
            rows[is_plain, column] = (feature.span[0] * (1 - places) + feature.span[1] * places)[is_plain]
    return rows


def _spread(values: Floats, weights: Floats) -> Spread:
    """In about tenths, none of under ten rows. An edge lies well between two values, so it is no row's own."""
    order = np.argsort(values)
    values, running = values[order], np.cumsum(weights[order])
    if not len(values) or not running[-1]:
        return Spread((), (1.0,))
    wanted = values[np.searchsorted(running, np.arange(1, _BANDS) / _BANDS * running[-1] * (1 + 1e-12), "right")]
    starts, edges = [0], []
    for start in np.searchsorted(values, wanted).tolist():
        if starts[-1] + FEWEST_ROWS <= start <= len(values) - FEWEST_ROWS:
            low, high = values[start - 1 : start + 1].tolist()
            if np.isfinite(gap := high - low):
                starts.append(start)
                edges.append(round(low + gap / 2, int(np.ceil(-np.log10(gap))) + 1))
    shares = np.diff(np.append(0, running)[[*starts, len(values)]]) / running[-1]
    return Spread(tuple(edges), tuple(float(f"{share:.9g}") for share in shares))
