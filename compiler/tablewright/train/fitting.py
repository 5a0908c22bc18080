"""The steps that every engine shares, from a user's columns to a Job."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tablewright.algebra.ensemble import Ensemble, Member
from tablewright.algebra.grid_trees import as_tree
from tablewright.algebra.rebinning import drop_unused_features
from tablewright.algebra.unknown_inputs import checked_rule, with_unknown_rule
from tablewright.algebra.valid_ranges import stated_ranges, training_ranges
from tablewright.data.arguments import whole_number
from tablewright.data.binning import MAX_BINS, choose_bins, read_features, small_bins
from tablewright.data.constraints import checked_tables, resolve_constraints
from tablewright.data.inputs import Target, rows_for
from tablewright.data.intake import parts_of
from tablewright.data.label_order import Ranks, in_order, recoded
from tablewright.data.observations import are_grouped
from tablewright.data.outliers import capped
from tablewright.data.rules import Rules, check_one_score
from tablewright.data.samples import Sample
from tablewright.fitting.classing import fit_under_rules
from tablewright.fitting.preparation import learned_and_totalled, observed
from tablewright.fitting.totals import raw_scores, shift_to_total, with_class_weights
from tablewright.rating.filing import as_filed
from tablewright.train.job import Fitted, Job
from tablewright.train.label_screening import uninformative, with_many_labels
from tablewright.train.native import fit_native
from tablewright.train.offsets import Offset, absorbed, checked_offsets
from tablewright.train.outside import fit_outside
from tablewright.train.recording import training_record
from tablewright.train.settings import Settings
from tablewright_runtime.columns import Columns
from tablewright_runtime.encoding import encode
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, reference_of
from tablewright_runtime.record import ReferenceRows, TrainingRows

DEFAULT_MAX_BIN = 256


def fit_model(
    parameters: Mapping[str, Any],
    columns: Columns,
    target: Target,
    sample_weight: Any,
    exposure: Any,
    eval_set: Any,
    groups: Any,
    offset: Offset,
) -> Fitted:
    settings, objective = Settings.of(parameters), target.objective
    classes = () if target.classes is None else tuple(target.classes.tolist())
    max_bin = whole_number("max_bin", settings.engine_params.get("max_bin", DEFAULT_MAX_BIN), 2, MAX_BINS)
    features, rows, user_cut = read_features(
        columns, parameters["special_values"], parameters["cut_points"], parameters["categorical_features"]
    )
    features, rows, orders = in_order(features, rows, parameters["ordered"])
    ranks, user_cut = Ranks(features, orders), user_cut - orders.keys()
    constraints = resolve_constraints(
        ranks.features,
        interaction_constraints=parameters["interaction_constraints"],
        allowed_interactions=parameters["allowed_interactions"],
        monotone_constraints=parameters["monotone_constraints"],
        max_interaction_order=settings.max_interaction_order,
        max_depth=settings.max_depth,
        multiclass=objective.name == "softmax",
    )
    if settings.rules:
        check_one_score(len(classes) if objective.name == "softmax" else 1)
    rule = checked_rule(settings.unknown, len(classes) if objective.name == "softmax" else 1)
    sample = Sample.checked(rows, target.y, sample_weight, exposure, objective, groups, offset.numbers)
    sample = checked_offsets(sample, objective)
    ranges = training_ranges(features, sample.rows) | stated_ranges(features, parameters["valid_ranges"])
    if groups is not None and sample.n_independent < 2:
        raise TablewrightError("groups has one id for all the rows, so none can be held out. Leave it out.")
    given, given_features = sample, features
    sample = observed(sample, objective, settings.seed)
    sample = replace(sample, rows=ranks.of_rows(sample.rows))
    features, sample = choose_bins(ranks.features, sample, user_cut, max_bin, pools=settings.rules is None)
    validation = None
    if eval_set is not None:
        labelled = ranks.labelled_features(features)
        validation = _validation(eval_set, labelled, columns, target, exposure is not None, offset)
        validation = replace(validation, rows=ranks.of_rows(validation.rows))
    validation = validation.as_rates() if validation and sample.exposure is None else validation
    counted = sample if len(sample) > len(given) and are_grouped(given, given.y) else given
    counts = ReferenceRows(len(given), ReferenceRows.of(len(counted), counted.amounts).worth)
    record = training_record(objective, classes, constraints, settings, exposure is not None, counts)
    bins = small_bins(features, sample.rows)
    reference = reference_of(features, bins.astype(np.int32), sample.amounts)
    job = Job(features, user_cut, sample, bins, validation, objective, constraints, settings, record, reference)
    if offset.frozen:
        job = _without(job, {column for column, feature in enumerate(features) if feature.name in offset.frozen})
    fitted, sample = _balanced_fit(job), replace(sample, rows=ranks.labelled_rows(sample.rows))
    fitted = fitted.labelled(ranks, sample)
    model = with_unknown_rule(fitted.model, rule, ranges)
    shipped = drop_unused_features(model) if drops_features(settings.rules, columns) else model
    seen = TrainingRows.of(recoded(given_features, shipped.features, given.rows))
    model = replace(model, record=model.record.replace(training_rows=(seen,)))
    fitted = replace(fitted, model=as_filed(model, is_pure=True) if settings.rules else model)
    if rule == "worst" and objective.link != "identity":  # rows with a pooled label have moved
        fitted = fitted.shifted(shift_to_total(fitted.model, sample, settings.threads))
    model = checked_tables(fitted.model, constraints)
    return replace(fitted, model=model.profiled(sample.rows, sample.amounts, sample.as_rates().y))


def drops_features(rules: Any, columns: Columns) -> bool:
    """A card or a plan takes only the features that it uses. An array's are found by their positions, so they stay."""
    return rules is not None and columns.names is not None


def _balanced_fit(job: Job) -> Fitted:
    link, sample, validation = job.objective.link, job.sample, job.validation
    learned, totalled = learned_and_totalled(sample, job.bins, job.objective, job.record)
    if learned is not sample:
        noted = job.record.settings | {"capped_targets": int((learned.y != sample.y).sum())}
        job = replace(job, record=job.record.replace(settings=noted))
    if validation and not job.record.classes:
        validation = capped(validation, small_bins(job.features, validation.rows))[0]
    fitted = (_ruled_fit if job.settings.rules else _screened_fit)(replace(job, sample=learned, validation=validation))
    if link == "identity" and totalled is sample:
        return fitted
    weighted = with_class_weights(totalled, job.record, sample.y)
    return fitted.shifted(shift_to_total(fitted.model, weighted, job.settings.threads))


def _ruled_fit(job: Job) -> Fitted:
    """No tree is grown, so the ensemble is the tables written as trees."""
    rules, unknown = Rules.of(job.settings.rules), job.settings.unknown
    model = fit_under_rules(
        rules, job.features, job.sample, job.objective, job.constraints, job.record, unknown=unknown, fixed=job.user_cut
    )
    members = tuple(Member(as_tree(table) if table.kind == "grid" else table) for table in model.sums.tables)
    ensemble = Ensemble(model.features, model.sums.intercept, members, model.link, model.record, model.reference)
    return Fitted(model, ensemble, 1)


def _screened_fit(job: Job) -> Fitted:
    """Leaves out a feature of many labels that tells nothing of the target, nor of what the others leave."""
    sample, objective = absorbed(job.sample, job.objective), job.objective
    job = replace(job, sample=sample, validation=job.validation and absorbed(job.validation, objective))
    engine = fit_native if job.settings.engine == "native" else fit_outside
    if not (suspects := with_many_labels(job.features)):
        return engine(job)
    constant = np.tile(objective.best_constant(sample.y, sample.weights, sample.exposure), (len(sample), 1))
    suspects = uninformative(suspects, job.bins, sample, constant, objective)
    fitted = engine(_without(job, suspects))
    raw = raw_scores(fitted.model, sample.rows, job.settings.threads)
    confirmed = uninformative(suspects, job.bins, sample, raw, objective)
    return fitted if confirmed == suspects else engine(_without(job, confirmed))


def _without(job: Job, columns: set[int]) -> Job:
    """Every row gets the first row's value of these features, so no tree can split on them."""
    rows, bins, hidden = job.sample.rows.copy(order="F"), job.bins.copy(), sorted(columns)
    rows[:, hidden], bins[hidden] = rows[0, hidden], bins[hidden, :1]
    return replace(job, sample=replace(job.sample, rows=rows), bins=bins)


def _validation(
    eval_set: Any, features: tuple[Feature, ...], columns: Columns, target: Target, has_exposure: bool, offset: Offset
) -> Sample:
    parts = eval_set[0] if isinstance(eval_set, list) and len(eval_set) == 1 else eval_set
    X, y, weights, exposure = parts_of(tuple(parts) if isinstance(parts, list) else parts, "eval_set")
    if y is None:
        raise TablewrightError("eval_set has no target. Use (X, y), or (X, y, sample_weight, exposure).")
    if has_exposure != (exposure is not None):
        raise TablewrightError(
            "Only one of the training rows and eval_set has an exposure. Give both one: "
            "eval_set=(X, y, None, exposure)."
        )
    rows = encode(
        features, rows_for(X, [f.name for f in features], columns.names is not None, "eval_set", columns.numbered)
    )
    y, offsets = target.of_other_rows(y), offset.of_other_rows(X)
    sample = Sample.checked(np.asarray(rows), y, weights, exposure, target.objective, None, offsets)
    return checked_offsets(sample, target.objective)
