"""Carries a card's scale and reason codes over to a model that was derived from it."""

from dataclasses import replace

import numpy as np

from tablewright.data.samples import Sample
from tablewright.review.scorecards.reason_codes import Coding, with_cuts
from tablewright.review.scorecards.rounding import round_points
from tablewright.review.scorecards.shortfalls import reasons_of
from tablewright_runtime.arrays import Ints
from tablewright_runtime.card import Card, Reasons
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.tables import GridTable


def with_card_of(parent: Model, model: Model, applicants: Sample | None = None) -> Model:
    """`model` with the scale and the codes of the parent's card, if it has one, and with points and reasons anew.

    The applicants give the baseline. Without them, each feature's lies as far from its mean as it did.
    """
    if (card := parent.card) is None:
        return model
    scale, whole_points, rounding, reasons = card.scale, None, None, None
    model = with_cuts(model, _range_ends(parent, model), applicants)
    if card.rounding is not None:
        lifted = tuple(name for name in card.rounding.lifted if name in model.feature_names)
        whole_points, rounding = round_points(model, scale, lifted, applicants, parent)
    if card.reasons is not None:
        points_only, coding = model.with_card(Card(scale, None, whole_points, rounding)), kept_coding(parent, model)
        reasons = reasons_of(points_only, coding, card.reasons.count, card.reasons.baseline, applicants)
    return model.with_card(Card(scale, reasons, whole_points, rounding))


def as_card_of(parent: Model, model: Model) -> Model:
    """Records the parent. Nothing is fitted again, so the parent's settings and note still describe the tables."""
    record, note = parent.record, parent.record.note
    if record.parents and record.step != "scorecard":
        way = "approximates" if record.approximation else "descends from"
        note = f"It {way} model {' and '.join(record.parents)}. {note or ''}".strip()
    return replace(model, record=model.record.replace(step="scorecard", parents=(parent.hash,), note=note))


def with_history_of(model: Model, card: Model) -> Model:
    """For a card that is made in one go with its model, which is never saved and so is no parent to look up."""
    history = {field: getattr(model.record, field) for field in ("step", "parents", "note")}
    return replace(card, record=card.record.replace(**history)).with_card(card.card)


def kept_coding(parent: Model, model: Model) -> Coding:
    """The reasons of the parent's card, for the bins of `model`. A new feature gives its name."""
    assert parent.card and parent.card.reasons
    reasons, of_bin = parent.card.reasons, []
    texts = list(reasons.texts)
    for feature in model.features:
        if feature.name not in parent.feature_names:
            texts += [feature.name] * (feature.name not in texts)
            of_bin.append(np.full(feature.n_bins, texts.index(feature.name), np.int32))
            continue
        column = parent.position(feature.name)
        *fixed, usual = reasons.codes.get(feature.name) or _from_shortfalls(parent, reasons, column).tolist()
        by_value = dict(zip(_fixed_values(parent.features[column]), fixed, strict=False))
        codes = [by_value.get(value, usual) for value in _fixed_values(feature)]
        if isinstance(old := parent.features[column], NumericFeature) and isinstance(feature, NumericFeature):
            in_parent = old.first_interval + np.searchsorted(old.cuts, [-np.inf, *feature.cuts], "right")
            codes += [fixed[number] if number < len(fixed) else usual for number in in_parent.tolist()]
        of_bin.append(np.array(codes + [usual] * (feature.n_bins - len(codes)), np.int32))
    return Coding(tuple(texts), of_bin)


def _range_ends(parent: Model, model: Model) -> dict[int, list[float]]:
    """By column of `model`, the cuts at which the parent's reason changes."""
    codes = parent.card.reasons.codes if parent.card and parent.card.reasons else {}
    return {
        model.position(old.name): old.cuts[
            np.flatnonzero(np.diff(codes.get(old.name, ())[old.first_interval :]))
        ].tolist()
        for old in parent.features
        if isinstance(old, NumericFeature) and old.name in model.feature_names
    }


def _fixed_values(feature: Feature) -> list[str | float | None]:
    return [None, *(feature.labels if isinstance(feature, TextFeature) else feature.specials)]


def _from_shortfalls(card: Model, reasons: Reasons, column: int) -> Ints:
    """A file of version 1 does not list the codes, but a feature's one-way tables add only to its own reasons."""
    feature = card.features[column]
    codes = np.full(feature.n_bins, -1, np.int32)
    for table in reasons.shortfalls.tables:
        if isinstance(table, GridTable) and table.columns == (column,):
            sizes = np.abs(table.values)[table.axes[0].levels]
            outputs = np.array([channel.output for channel in table.channels])
            codes = np.where(sizes.any(axis=1), outputs[sizes.argmax(axis=1)], codes)
    if len(found := codes[codes >= 0]):
        return np.where(codes < 0, found[-1], codes)
    if feature.name not in reasons.texts and any(column in table.columns for table in card.sums.tables):
        raise TablewrightError(
            f"The card's file does not say which reason code {feature.name!r} has. "
            "Make the card again with tw.scorecard (tablewright scorecard) and its reason codes."
        )
    return np.full_like(codes, reasons.texts.index(feature.name) if feature.name in reasons.texts else 0)
