"""Compares an import with the library that it came from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tablewright.algebra.ensemble import Ensemble
from tablewright.algebra.probes import probe_columns
from tablewright.importers.inputs import Wiring
from tablewright.importers.source import Source
from tablewright_runtime.arrays import Floats
from tablewright_runtime.encoding import encode
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, bin_rows
from tablewright_runtime.links import INVERSE_LINKS, Link
from tablewright_runtime.record import ClassLabel, Record

_FLOAT32_BOUND, _FLOAT64_BOUND = 1e-5, 1e-12
_LINK_BOUND = 1e-4  # LightGBM's text keeps six digits of its sigmoid factor
_EXTREME = 1e30
# Rows are sampled down to these amounts of work, so that the check grows with the model and not as its square.
_TREE_WALKS = 2_000_000
_INPUT_VALUES = 10_000_000
_FEWEST_ROWS, _MOST_DATA_ROWS, _MOST_PROBES = 500, 2_000, 10_000


def check_parity(ensemble: Ensemble, source: Source, wiring: Wiring, data: Floats | None) -> dict[str, ClassLabel]:
    """Raises if a raw score or the link differs by more than rounding. Returns what to note in the record."""
    if source.score is None:
        return {"import_check": "not run: the source library is not installed"}
    affordable = max(_FEWEST_ROWS, min(_TREE_WALKS // (1 + len(ensemble.members)), _INPUT_VALUES // len(source.names)))
    most = min(affordable, _MOST_PROBES)
    # Each cut gives three probes.
    probed = [
        replace(f, cuts=sample(f.cuts, most // 3)) if isinstance(f, NumericFeature) else f for f in ensemble.features
    ]
    rows = sample(encode(ensemble.features, probe_columns(probed)), most + _FEWEST_ROWS)
    if source.refuses_extremes:  # among many features, nearly every row has one
        rows = np.concatenate(
            [np.where(np.abs(rows) < _EXTREME, rows, 0.0), np.where(np.abs(rows) >= _EXTREME, 0.0, rows)]
        )
    if data is not None:
        rows = np.concatenate([sample(data, min(affordable, _MOST_DATA_ROWS)), rows])

    raw, predictions = (np.asarray(scores, np.float64) for scores in source.score(wiring.feed(rows)))
    theirs = raw.reshape(len(rows), -1)
    if ensemble.link == source.link and predictions.size:
        check_link(
            ensemble.link, ensemble.record, theirs[: len(predictions)], predictions.reshape(len(predictions), -1)
        )
    taken = ~np.isnan(theirs).all(axis=1)
    if not taken.any():
        return {"import_check": "not run: the installed release of the library cannot score this model"}
    rows, theirs = rows[taken], theirs[taken]
    ours, travelled = _sums(ensemble, rows)
    return agreement(ensemble.features, source.record, rows, ours, theirs, travelled, source.sums_in_float32)


def agreement(
    features: Sequence[Feature],
    record: Record,
    rows: Floats,
    ours: Floats,
    theirs: Floats,
    travelled: Floats,
    in_float32: bool,
) -> dict[str, ClassLabel]:
    """Of raw scores. `travelled` is the sum of the sizes of the running totals that led to them."""
    bound, rounding = (_FLOAT32_BOUND, 2.0**-23) if in_float32 else (_FLOAT64_BOUND, 2.0**-52)
    difference = np.abs(ours - theirs)
    # Each addition of the library's rounds its running total, which may be far larger than the result.
    excess = difference - bound * (1 + np.abs(theirs)) - rounding * travelled
    if not (excess <= 0).all():
        row, output = np.unravel_index(np.argmax(excess), excess.shape)
        shown = ", ".join(f"{f.name}={value!r}" for f, value in zip(features[:8], rows[row].tolist(), strict=False))
        raise TablewrightError(
            f"The import gives a raw score of {ours[row, output]:.9g} where {record.source} gives "
            f"{theirs[row, output]:.9g} (encoded row: {shown}), so it is refused. If the model is sound, report this."
        )
    return {
        "import_check": "passed",
        "import_check_rows": len(rows),
        "import_check_difference": float((difference / (1 + np.abs(theirs))).max(initial=0.0)),
    }


def check_link(link: Link, record: Record, raw: Floats, theirs: Floats) -> None:
    """Our link on the library's raw scores, against its own predictions where those have not overflowed."""
    ours = INVERSE_LINKS[link](raw)
    if ours.shape != theirs.shape or (np.abs(ours - theirs) > _LINK_BOUND * (1 + np.abs(theirs))).any():
        raise TablewrightError(
            f"The {link} link does not give {record.source}'s predictions for the objective "
            f"{record.objective!r}, so the import is refused. "
            "Correct link= if you gave one, or upgrade Tablewright."
        )


def sample(items: Floats, most: int) -> Floats:
    return items if len(items) <= most else items[np.linspace(0, len(items) - 1, most).astype(np.intp)]


def _sums(ensemble: Ensemble, rows: Floats) -> tuple[Floats, Floats]:
    """Raw scores, and the sum of the sizes of the running totals that led to them."""
    bins = bin_rows(ensemble.features, rows)
    totals = np.repeat(ensemble.intercept[:, None], len(rows), axis=1)
    travelled = np.abs(totals)
    for table in (member.table for member in ensemble.members):
        outputs = slice(table.channels[0].output, table.channels[-1].output + 1)
        totals[outputs] += table.values.take(table.locate(bins), axis=0).T
        travelled[outputs] += np.abs(totals[outputs])
    return totals.T, travelled.T
