"""A card or a plan from any model: bands chosen on its scores, with values from the real targets if there are any."""

from dataclasses import replace
from typing import Any

from tablewright.algebra.unknown_inputs import with_unknown_rule
from tablewright.algebra.valid_ranges import ranges_of, training_ranges
from tablewright.data.binning import small_bins, with_whole_numbers
from tablewright.data.constraints import resolve_constraints
from tablewright.data.label_order import Ranks, in_order
from tablewright.data.objectives import has_known_loss, objective_of, with_exposure
from tablewright.data.rules import Rules, check_one_score
from tablewright.data.samples import Sample
from tablewright.fitting.classing import fit_under_rules
from tablewright.fitting.preparation import learned_and_totalled, observed
from tablewright.fitting.totals import raw_scores, shift_to_total, shifted
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.model import Model
from tablewright_runtime.record import UnknownRule


def under_rules(parent: Model, sample: Sample, has_target: bool, rules: Rules, ordered: Any, max_order: int) -> Model:
    """The parent's constraints still hold. The model has its features, which `ordered` may have encoded afresh."""
    check_one_score(parent.sums.n_outputs)
    if not has_known_loss(parent):
        raise TablewrightError(f"rules= needs a loss, and none is known for the {parent.link} link. Leave rules out.")
    objective, record = objective_of(parent), parent.record
    if has_target:
        sample = observed(sample, objective, 0)
    means = INVERSE_LINKS[parent.link](with_exposure(raw_scores(parent, sample.rows), sample.exposure))[:, 0]
    afresh = with_whole_numbers([_afresh(feature) for feature in parent.features], sample.rows)
    features, rows, orders = in_order(afresh, sample.rows, ordered)
    sample, ranks = replace(sample, rows=rows, y=sample.y if has_target else means), Ranks(features, orders)
    constraints = resolve_constraints(
        ranks.features,
        allowed_interactions=record.allowed_interactions,
        monotone_constraints=record.monotone,
        max_interaction_order=min(max_order, record.max_interaction_order or max_order),
    )
    learned = totalled = sample
    if has_target:
        learned, totalled = learned_and_totalled(sample, small_bins(features, rows), objective, record)
    unknown: UnknownRule = "refuse" if record.unknown == "refuse" else "worst"
    ranked = replace(learned, rows=ranks.of_rows(rows))
    options: dict[str, Any] = {"unknown": unknown, "teacher": means, "has_targets": has_target}
    simple = fit_under_rules(rules, ranks.features, ranked, objective, constraints, record, **options)
    stated = ranges_of(parent.features)
    simple = with_unknown_rule(ranks.labelled_model(simple, sample), unknown, training_ranges(features, rows) | stated)
    return shifted(simple, shift_to_total(simple, totalled))


def _afresh(feature: Feature) -> Feature:
    """What these rows lack is unknown to the card, whatever its parent saw."""
    feature = replace(feature, unknown_bins=None)
    return replace(feature, clip=None, valid_range=None) if isinstance(feature, NumericFeature) else feature
