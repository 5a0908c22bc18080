"""The whole method, from rows to a refined model."""

from dataclasses import dataclass, replace

import numpy as np

from tablewright.algebra.derivation import derive
from tablewright.algebra.lowering import lower_sum
from tablewright.algebra.unknown_inputs import with_rule_of
from tablewright.data.objectives import Objective, with_exposure
from tablewright.data.observations import observations
from tablewright.data.samples import Sample as Rows
from tablewright.directrs.balance import imbalance
from tablewright.directrs.base import Base
from tablewright.directrs.geometry import Geometry, Replay
from tablewright.directrs.ridge import Correction, Ridge
from tablewright.directrs.sample import Sample, Standardised
from tablewright.directrs.step import Check, optimism_of
from tablewright.fitting.totals import shift_to_total, shifted, with_class_weights
from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import Feature, NumericFeature, bin_rows, reference_of
from tablewright_runtime.grids import leaf_groups
from tablewright_runtime.limits import check_limit
from tablewright_runtime.model import Model
from tablewright_runtime.record import ClassLabel, ReferenceRows, TrainingRows
from tablewright_runtime.tables import Channel, TableSum, TreeTable
from tablewright_runtime.trees import Tree

_FOLDS = 5  # of which one is held out
_ROWS_KEPT = 10_000
_SMALL, _SMALL_PASSES = 500, 6  # so few cells cannot overfit, and on related features they settle slowly
_MOST_SLOPES_IN_A_LEAF = 256  # each leaf solves a system of this size


@dataclass(frozen=True, eq=False)
class Fit:
    base: Base
    model: Model
    geometry: Geometry
    corrections: list[Correction]  # before the step, over the features of the base's ensemble
    step: float
    checking_rows: int
    kept: Rows  # some of the training rows, for the analyses
    imbalance: tuple[float, float] | None


def fit(
    base: Base, objective: Objective, training: Rows, validation: Rows | None, alpha: float, slopes: str, seed: int
) -> Fit:
    ensemble, record = base.ensemble, base.outline.record
    given, training = training, observations(training, objective, seed)[0]
    parts = [with_class_weights(part, record, given.y) for part in (training, validation) if part is not None]
    parts = [replace(part, weights=part.weights * objective.exposure_weights(part.exposure)) for part in parts]
    rows = training.rows if validation is None else np.concatenate([part.rows for part in parts])
    weights = np.zeros(len(rows))
    weights[: len(training)] = parts[0].weights / parts[0].weights.mean()
    offsets = np.concatenate([with_exposure(np.zeros(len(part)), part.exposure)[:, 0] for part in parts])
    has_slopes = {ensemble.features[column].name for _, column in (base.fitted.sums.slopes if base.fitted else ())}
    if has_slopes and (slopes == "global" or len(ensemble.intercept) > 1):
        raise TablewrightError(
            f"The base has slopes already, on {listed(sorted(has_slopes))}. DirectRS can add to those only for one "
            "score, and not with slopes='global'."
        )
    bins, offsets = bin_rows(ensemble.features, rows), offsets + base.slope_terms(rows)
    sample = Sample(objective, bins, np.concatenate([part.y for part in parts]), weights, offsets)

    replay = Replay.of(ensemble, sample)
    raw = replay.raw
    stored = [member.gains for member in base.grown.members if member.gains is not None]
    gains = stored if len(stored) == len(base.grown.members) else replay.gains
    geometry = Geometry.of([member.table.tree for member in base.grown.members], gains, len(ensemble.features))
    scale = Standardised.of(ensemble.features, rows, bins, weights, {*record.monotone, *has_slopes})
    ridge = Ridge(
        sample, scale, geometry, alpha, _SMALL_PASSES if base.of_cells and ensemble.sums.cells <= _SMALL else 1
    )
    usable = np.isin(np.arange(len(ensemble.features)), list(scale.clips)) & (geometry.metric.diagonal() > 0)

    if slopes == "global":
        model, corrections = _surrogate(base, ridge, raw, usable)
        step, n_checking = 1.0, 0
    else:
        monotone = set(map(base.outline.position, record.monotone))
        by_hand = [{base.outline.position(b.feature) for b in cell.bands} for cell in record.overrides if cell.bands]
        used = [set(member.table.tree.columns) for member in ensemble.members]
        free = [
            n for n, columns in enumerate(used) if not columns & monotone and not any(map(columns.issuperset, by_hand))
        ]
        tables = [ensemble.members[number].table for number in free]
        if slopes == "all":
            _check_all_slopes(base, tables, np.flatnonzero(usable).tolist())
        widths = (len(table.columns) if slopes == "path" else usable.sum() for table in tables)
        check_limit(
            "numbers in the tables", sum(t.values.size * (1 + 2 * int(w)) for t, w in zip(tables, widths, strict=True))
        )
        corrections = [Correction.zero(table, usable, slopes == "path") for table in tables]
        luck = [replay.luck[number] for number in free]
        if validation is None:
            step, n_checking = _fit_holding_out(ridge, corrections, raw, luck, training, seed)
        else:
            step, n_checking = _fit_with_validation(ridge, corrections, raw, luck, parts[1]), len(validation)
        if step:
            folded = [correction.folded(scale, step) for correction in corrections]
            model = base.plus(folded, _with_clips(ensemble.features, scale))
            if base.fitted and model.link != "identity":
                model = shifted(model, shift_to_total(model, with_class_weights(training, record, given.y)))
        else:
            model = base.model

    if base.fitted and model is not base.fitted:
        model = with_rule_of(base.fitted, model) if model.reference else model
        refitted = {model.features[column].name for correction in corrections for column in correction.tree.columns}
        trends = {name: trend for name, trend in record.trends.items() if name not in refitted}
        model = replace(model, record=model.record.replace(trends=trends))
    if not base.fitted or not model.reference:
        reference = reference_of(model.features, bins[:, : len(training)], training.amounts)
        counts = ReferenceRows.of(len(given), given.amounts)
        model = replace(model, reference=reference, record=model.record.replace(reference_rows=counts))
    if not base.fitted or TrainingRows.of(given.rows) in model.record.training_rows:
        model = model.profiled(training.rows, training.amounts, training.as_rates().y)
    settings: dict[str, ClassLabel] = {"directrs_slopes": slopes, "directrs_ridge_alpha": alpha, "directrs_step": step}
    if slopes == "global":
        model = derive(model, base.model, "DirectRS", settings, fitted_on=given.rows, approximation=True)
    elif base.fitted:
        model = derive(model, base.fitted, "DirectRS", settings, fitted_on=given.rows, lowering=model.record.lowering)
    else:  # another library's trees are no model of ours, so there is no parent
        noted = {"settings": model.record.settings | settings, "training_rows": (TrainingRows.of(given.rows),)}
        model = replace(model, record=model.record.replace(step="DirectRS", **noted))
    kept = training.take(np.random.default_rng(seed).permutation(len(training))[:_ROWS_KEPT])
    return Fit(base, model, geometry, corrections, step, n_checking, kept, imbalance(sample, raw))


def _fit_holding_out(
    ridge: Ridge, corrections: list[Correction], raw: Floats, luck: list[Floats], training: Rows, seed: int
) -> tuple[float, int]:
    """One sweep without the held-out rows, which choose the step, and then one with them."""
    sample, rng = ridge.sample, np.random.default_rng(seed)
    if training.groups is None:
        held = np.sort(rng.permutation(len(training))[: len(training) // _FOLDS])
    else:
        held = np.sort(training.folds(_FOLDS, False, rng)[0])
    weights = sample.weights.copy()
    weights[held] = 0.0
    refined = ridge.sweep(corrections, weights, raw)
    check = Check(sample, held, sample.weights[held], None if training.groups is None else training.groups[held])
    step = check.best_step(raw, refined, optimism_of(corrections, luck, sample))
    if step:
        ridge.sweep(corrections, sample.weights, refined)
    return step, len(held)


def _fit_with_validation(
    ridge: Ridge, corrections: list[Correction], raw: Floats, luck: list[Floats], validation: Rows
) -> float:
    sample = ridge.sample
    refined = ridge.sweep(corrections, sample.weights, ridge.sweep(corrections, sample.weights, raw))
    fitted, others = np.split(np.arange(raw.shape[1]), [-len(validation)])
    check = Check(sample, others, validation.weights)
    # Users also split X_val off after training the base, so it has to show that it is new.
    new = check.new_to_the_base(raw, Check(sample, fitted, sample.weights[fitted]))
    return check.best_step(raw, refined, 0.0 if new else optimism_of(corrections, luck, sample))


def _surrogate(base: Base, ridge: Ridge, raw: Floats, usable: Mask) -> tuple[Model, list[Correction]]:
    """Ridge is linear in its target, so one fit to the sum of the trees is the sum of the fits to each."""
    sample, corrections = ridge.sample, []
    means = np.average(raw, axis=1, weights=sample.weights)
    one_leaf = TreeTable(Tree.of([], [], [], []), (Channel(0),), np.zeros((1, 1)))
    for output, target in enumerate(raw - means[:, None]):
        to_scores = replace(sample, objective=Objective("squared_error"), y=target, offsets=np.zeros(len(target)))
        line = Correction.zero(one_leaf, usable, on_path_only=False)
        replace(ridge, sample=to_scores).sweep([line], sample.weights, np.zeros((1, len(target))))
        corrections.append(replace(line, outputs=(output,)))
    features = _with_clips(base.ensemble.features, ridge.scale)
    lines = TableSum(means, tuple(line.folded(ridge.scale, 1.0) for line in corrections))
    sums, _ = lower_sum(features, lines, base.budget)
    return replace(base.outline, features=features, sums=sums), corrections


def _with_clips(features: tuple[Feature, ...], scale: Standardised) -> tuple[Feature, ...]:
    return tuple(
        replace(feature, clip=scale.clips[column], usual_range=None)
        if isinstance(feature, NumericFeature) and column in scale.clips
        else feature
        for column, feature in enumerate(features)
    )


def _check_all_slopes(base: Base, tables: list[TreeTable], sloped: list[int]) -> None:
    record, names = base.outline.record, base.outline.feature_names
    if len(sloped) > _MOST_SLOPES_IN_A_LEAF:
        raise TablewrightError(
            f"slopes='all' takes at most {_MOST_SLOPES_IN_A_LEAF} numeric features, and the trees use "
            f"{len(sloped):,}. Use slopes='path'."
        )
    most = record.max_interaction_order or len(names)
    allowed = None if record.allowed_interactions is None else list(map(set, record.allowed_interactions))
    if allowed is None and most >= len(names):
        return
    for path in sorted({path for table in tables for path in leaf_groups(table.tree) if path}):
        for column in sorted(set(sloped).difference(path)):
            mixed = [names[c] for c in (*path, column)]
            if len(mixed) > most or (allowed is not None and not any(members.issuperset(mixed) for members in allowed)):
                raise TablewrightError(
                    f"slopes='all' would let {listed(mixed)} interact, against the base's constraints. "
                    "Use slopes='path'."
                )
