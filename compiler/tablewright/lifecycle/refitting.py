"""`tw.refit`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tablewright.algebra.derivation import as_model, derive
from tablewright.algebra.unknown_inputs import with_unknown_rule
from tablewright.data.intake import sample_for
from tablewright.data.objectives import Objective, with_exposure
from tablewright.data.observations import observations
from tablewright.data.outliers import capped, without_coded_targets
from tablewright.data.samples import Sample
from tablewright.fitting.likelihood import Likelihood
from tablewright.fitting.refitting import refitted
from tablewright.fitting.refitting.changes import Rows
from tablewright.fitting.refitting.classes import refitted_by_class
from tablewright.fitting.totals import raw_scores, shift_to_total, shifted
from tablewright.monotone import check_monotone
from tablewright.rating.filing import filed_if_one_way
from tablewright.review.scorecards.keeping import with_card_of
from tablewright_runtime.arrays import Ints, Mask
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import Reference, bin_rows, reference_of
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Table

_FULL_CREDIBILITY = 271  # claims, or their worth in other outcomes: a total is then within 10% nine times in ten
_RUNAWAY = 10.0  # a change on the link scale that only a band with no events gets


def refit(
    model: Any,
    X: Any,
    y: Any,
    frozen: str | Sequence[str | Sequence[str]] = (),
    exposure: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    groups: Any = None,
    penalty: float = 1.0,
) -> Model:
    """The model with its values estimated again on new rows. It keeps its bands, directions and hand-set cells.

    Args:
        model: A model, a fitted estimator or a path. A card stays a card, on the same scale.
        X: The new rows. They become the reference.
        y: Their target. This and the next four may also name a column of X.
        frozen: Features whose tables all keep their values. A list of names in place of one freezes just that table.
        exposure: For a model of a rate.
        sample_weight: The weight of each row.
        offset: Numbers on the link scale that are added to the score while it is fitted.
        groups: An id for each row. Rows that share one are not counted as independent evidence.
        penalty: Multiplies the pull toward the old values, which is estimated from the rows. With 0 there is none.
    """
    original = as_model(model)
    parent = filed_if_one_way(original) if frozen or original.record.overrides else original
    objective, frozen_tables = _objective(parent), _frozen_tables(parent, frozen)
    if not isinstance(penalty, Real) or not 0 <= float(penalty) < math.inf:
        raise TablewrightError(f"penalty cannot be {penalty!r}. Give 0 for none, or a multiple of the usual one.")
    if y is None:
        raise TablewrightError("A refit needs the target of each row. Pass y (--target).")
    given = sample_for(parent, X, y, sample_weight, exposure, groups=groups, offset=offset)
    _check_outcomes(parent, given, penalty)
    sample = without_coded_targets(given)
    sample = observations(sample, objective, 0)[0] if penalty else sample  # only a prior asks how many rows there are
    bins = bin_rows(parent.features, sample.rows)
    learned, totalled = capped(sample, bins) if penalty and parent.link in ("log", "identity") else (sample, sample)
    shares = reference_of(parent.features, bins, sample.amounts)
    rows = Rows(sample.rows, bins, sample.amounts, shares)
    if not (known := _known_rows(parent, bins, shares)).all():
        learned, bins = learned.take(np.flatnonzero(known)), np.ascontiguousarray(bins[:, known])
        rows = Rows(learned.rows, bins, learned.amounts, reference_of(parent.features, bins, learned.amounts))

    new, credibility = _estimated(parent, rows, Likelihood.of(objective, learned), frozen_tables, float(penalty))
    new = _under_the_rule(new, frozen_tables)
    if penalty or parent.record.overrides:
        wanted = _blended(parent, totalled if parent.link == "identity" else sample, credibility)
        new = shifted(new, shift_to_total(new, wanted))
    if broken := [verdict for verdict in check_monotone(new) if verdict.status == "broken"]:
        name = broken[0].feature
        raise TablewrightError(f"These rows are too few to keep {name!r} monotone. Raise the penalty, or freeze it.")
    rates = sample.as_rates()
    new = new.with_encoded_reference(rates.rows, rates.weights, rates.y, shares)
    return with_card_of(original, _recorded(original, new, given, frozen_tables, penalty, credibility), given)


def _check_outcomes(model: Model, sample: Sample, penalty: float) -> None:
    if model.link == "softmax" and (sample.offset is not None or not penalty):
        raise TablewrightError("A model of several classes is refitted with a penalty, and takes no offset.")
    if model.link == "softmax" and len(np.unique(sample.y)) < model.sums.n_outputs:
        raise TablewrightError("A class has no rows, so its values cannot be estimated. Pass more rows.")
    if model.link != "identity" and (not sample.y.any() or (model.link == "logit" and sample.y.min() == 1)):
        raise TablewrightError("The rows all have the same outcome, so no value can be estimated. Pass more rows.")


def _estimated(
    model: Model, rows: Rows, likelihood: Likelihood, frozen: Sequence[Table], penalty: float
) -> tuple[Model, float]:
    """The model with its new values, and the credibility of the rows' total."""
    raw = raw_scores(model, rows.encoded)
    if model.link == "softmax":
        return refitted_by_class(model, rows, likelihood, raw, frozen, penalty), 1.0
    likelihood = replace(likelihood, offset=likelihood.offset + raw[:, 0])
    new = refitted(model, rows, likelihood, frozen, penalty)
    if penalty:
        return new, _credibility_of_level(likelihood)
    changes = (b.values[:, 0] - a.values[:, 0] for a, b in zip(model.sums.tables, new.sums.tables, strict=False))
    if model.link != "identity" and any(np.ptp(change) > _RUNAWAY for change in changes):
        warnings.warn("Some bands have no events, so their values run off. Use a penalty above 0.", stacklevel=3)
    return new, 1.0


def _objective(model: Model) -> Objective:
    if model.record.classes and model.link not in ("logit", "softmax"):
        raise TablewrightError(
            f"A classifier is refitted on the log odds, and this has the {model.link} link. Fit a new model."
        )
    return Objective.of(model)


def _frozen_tables(model: Model, frozen: str | Sequence[str | Sequence[str]] | None) -> list[Table]:
    found: list[Table] = []
    for entry in [frozen] if isinstance(frozen, str) else frozen or ():
        is_table = isinstance(entry, list | tuple)
        columns = {model.position(str(name)) for name in (entry if is_table else [entry])}
        if is_table:
            if not (tables := [table for table in model.sums.tables if columns == set(table.columns)]):
                raise TablewrightError(f"The model has no table on just {listed(entry)}. Freeze a feature instead.")
        else:
            tables = [t for t in model.sums.tables if columns & {*t.columns, *(c.column for c in t.channels)}]
        found += tables
    return list(dict.fromkeys(found))


def _known_rows(model: Model, bins: Ints, shares: Reference) -> Mask:
    """An input that is scored by a rule says nothing of the bands that the rule borrows from."""
    known = np.ones(bins.shape[1], np.bool_)
    names: list[str] = []
    for column, feature in enumerate(model.features if model.record.unknown and model.reference else ()):
        unseen = np.isin(np.arange(feature.n_bins), feature.unknown_bins or ())
        unseen &= model.require_reference()[column] == 0  # the rest are pooled labels, which have a value
        if shares[column][unseen].any() and any(column in table.columns for table in model.sums.tables):
            known, names = known & ~unseen[bins[column]], [*names, feature.name]
    count = f"{(~known).sum():,} of {len(known):,} rows have a blank, code or label of {listed(names)} that has no band"
    if known.mean() < 0.5:
        raise TablewrightError(f"{count}. A refit keeps the bands: spell them as training did, or fit a new model.")
    if names:
        warnings.warn(f"{count}. They count only toward the total.", stacklevel=3)
    return known


def _credibility_of_level(likelihood: Likelihood) -> float:
    """The square-root rule of limited fluctuation, or more for a gap that is well past two standard errors."""
    residual, information = (float(part.sum()) for part in likelihood.derivatives(np.zeros(len(likelihood.y))))
    by_size = math.sqrt(information * likelihood.unit**2 / _FULL_CREDIBILITY)
    return min(1.0, max(by_size, 1 - 4 * information / max(residual**2, information)))


def _blended(model: Model, sample: Sample, credibility: float) -> Sample:
    """With targets that lie between the outcomes and the model's predictions."""
    if credibility == 1:
        return sample
    raw = raw_scores(model, sample.rows)[:, 0] + (0.0 if sample.offset is None else sample.offset)
    expected = INVERSE_LINKS[model.link](with_exposure(raw, sample.exposure))[:, 0]
    return replace(sample, y=credibility * sample.y + (1 - credibility) * expected)


def _under_the_rule(model: Model, frozen: Sequence[Table]) -> Model:
    """Unknown inputs follow the new values, in the features that have only new values."""
    if model.record.unknown not in ("average", "worst") or model.reference is None:
        return model
    held = {column for table in frozen for column in table.columns}
    moving = {column for table in model.sums.tables if table not in frozen for column in table.columns}
    features = (replace(f, unknown_bins=()) if c in held - moving else f for c, f in enumerate(model.features))
    ruled = with_unknown_rule(
        replace(model, features=tuple(features)), model.record.unknown, low_is_risky=model.record.low_is_risky
    )
    return replace(model, sums=ruled.sums)


def _recorded(
    parent: Model, model: Model, sample: Sample, frozen: Sequence[Table], penalty: float, credibility: float
) -> Model:
    overrides = tuple(cell for cell in model.record.overrides if cell.bands)
    note = f"Its values were estimated again on {len(sample):,} rows{'' if penalty else ', with no penalty'}."
    if credibility < 1:
        note += f" So few give their total a credibility of {credibility:.0%}; calibrate would follow it wholly."
    if names := dict.fromkeys(" x ".join(parent.features[c].name for c in table.columns) for table in frozen):
        note += f" Frozen tables: {listed(names)}."
    if n_held := sum(not cell.merged for cell in overrides):
        note += f" Cells kept as they were set by hand: {n_held:,}."
    if len(overrides) < len(parent.record.overrides):
        note += " The base, which was set by hand, follows the new rows."
    trained_with = parent.record.trained_with if sample.exposure is None else "offset"
    fields = {"overrides": overrides, "class_weight": 1.0, "trained_with": trained_with}
    return derive(model, parent, "refit", {"penalty": float(penalty)}, fitted_on=sample.rows, note=note, **fields)
