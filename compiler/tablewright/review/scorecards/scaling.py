"""`tw.scorecard`."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, get_args

from msgspec.structs import replace

from tablewright.algebra.derivation import as_model
from tablewright.algebra.rebinning import rebin
from tablewright.algebra.unknown_inputs import as_asked
from tablewright.algebra.valid_ranges import Range
from tablewright.data.intake import optional_sample, values_of
from tablewright.rating.filing import within_max_cells
from tablewright.review.arguments import lifted_constraints
from tablewright.review.scorecards.best_bands import warn_of_two_sided_codes
from tablewright.review.scorecards.grades import with_grades
from tablewright.review.scorecards.keeping import as_card_of, kept_coding
from tablewright.review.scorecards.reason_codes import ReasonCodes, coding_of, stated_codes, with_range_ends
from tablewright.review.scorecards.rounding import round_points, with_drift
from tablewright.review.scorecards.shortfalls import reasons_of
from tablewright_runtime.card import MOST_REASONS, Baseline, BaselineKind, Card, Rounding, Scale
from tablewright_runtime.errors import TablewrightError, listed, require_known
from tablewright_runtime.model import Model
from tablewright_runtime.record import UnknownRule

_MOST_POINTS = 1e6  # keeps sums of shortfalls exact


def scorecard(
    model: Any,
    data: Any = None,
    pdo: float | None = None,
    base_points: float | None = None,
    base_odds: float | None = None,
    *,
    bad_class: Any = None,
    integer: bool | None = None,
    cutoff: float | None = None,
    grades: Mapping[Any, float | None] | None = None,
    baseline: BaselineKind | None = None,
    window: float | None = None,
    reason_codes: ReasonCodes | None = None,
    n_reasons: int | None = None,
    min_shortfall: float | None = None,
    strict: bool = False,
    sample_weight: Any = None,
    lift: str | Sequence[str] = (),
    unknown: UnknownRule | None = None,
    valid_ranges: Mapping[str, Range] | None = None,
) -> Model:
    """The model, with `points` and `reasons` as further outputs. Its `summary()` states the scale and the rounding.

    A model that is a card already keeps all that is not stated again. On a new scale, its cut-off and its grades stay
    at their odds.

    Args:
        model: A binary logit model, or a fitted estimator that holds one.
        data: Applicants. They give the baseline and the measured drift, and the reference if the model has none.
        pdo: The points that double the odds of good to bad; 20 by default.
        base_points: The score at `base_odds`; 600 by default.
        base_odds: The odds of good to bad at `base_points`; 50 by default.
        bad_class: By default the positive class, whose probability the model predicts.
        integer: Rounds each cell to whole points.
        cutoff: The least points that are accepted.
        grades: Rating grades by name, each with its least points or its highest probability of bad; None for the worst.
        baseline: What a feature's points fall short of: their "mean", their mean just above the "cutoff", or "max".
        window: How far above the cut-off that baseline reaches. By default, `pdo`.
        reason_codes: A text or a (code, wording) pair for a feature, or for (feature, value), where the value is a
            special code, a label, None or a range such as "< 500"; or their file.
        n_reasons: The reasons for each row; 4 by default. With 0 the card has only points.
        min_shortfall: The least points by which a feature must fall short to be a reason.
        strict: Refuses a card in which a feature, or a part of one, has no code.
        sample_weight: A weight for each row of `data`, or the name of one of its columns.
        lift: Monotone features in which whole points need not be monotone.
        unknown: "worst", "average" or "refuse", for inputs that training never saw. By default "worst", unless the
            model refuses them or is an import, which keeps its own way.
        valid_ranges: The least and greatest valid number of some features, in place of those that the model has.
    """
    model = as_model(model)
    parent, old = model, model.card
    scale = with_grades(_scale(model, pdo, base_points, base_odds, bad_class, cutoff), grades)
    kept = _kept_baseline(old, scale)
    keeps_baseline = data is None and baseline is None and window is None and (cutoff is None or kept.kind != "cutoff")
    basis = kept if old and old.reasons and keeps_baseline else None
    baseline = baseline or kept.kind
    window = kept.window if window is None and baseline == kept.kind else window
    min_shortfall = kept.min_shortfall if min_shortfall is None else min_shortfall
    if n_reasons is None:
        can_have_none = old and model.reference is None and data is None and reason_codes is None
        n_reasons = old.reasons.count if old and old.reasons else 0 if can_have_none else 4
    if integer is None:
        integer = bool(old and old.rounding)
    if integer and old and old.rounding:
        lift = lift or old.rounding.lifted
    _check_reason_options(n_reasons, baseline, scale.cutoff, window, basis or data)
    if lift and not integer:
        raise TablewrightError("Only rounding can break a constraint, so lift is for an integer card. Leave it out.")
    min_shortfall = _number("min_shortfall", min_shortfall, 0)
    stated, lifted = stated_codes(model, reason_codes), lifted_constraints(model, lift)
    if model.reference is None and optional_sample(model, data, weights=sample_weight):
        model = model.with_reference(data, values_of(sample_weight, data))
    rows = None if data is None or unknown is None else model.encode(data)
    rule = _usual_rule(model) if unknown is None and not old else unknown
    model = within_max_cells(model, as_asked(model, rule, valid_ranges, rows, low_is_risky=not scale.bad_is_positive))
    applicants = optional_sample(model, data, weights=sample_weight)
    model = with_range_ends(model, stated, applicants)
    keeps_codes = old and old.reasons and reason_codes is None and not strict
    coding = kept_coding(parent, model) if keeps_codes else coding_of(model, stated, strict)

    whole_points = rounding = reasons = None
    earlier = parent if old and old.rounding and _same_points(old.scale, scale) else None
    if integer and earlier and rule is None:
        assert old and old.whole_points and old.rounding
        whole_points = rebin(old.whole_points, parent.features, model.features)
        rounding = with_drift(model, scale, whole_points, Rounding(bound=old.rounding.bound, lifted=lifted), applicants)
    elif integer:
        whole_points, rounding = round_points(model, scale, lifted, applicants, earlier)
    if n_reasons:
        if baseline == "cutoff":
            window = scale.pdo if window is None else float(window)
        points_only = model.with_card(Card(scale, None, whole_points, rounding))
        asked = replace(basis or Baseline(kind=baseline, rows=0), window=window, min_shortfall=min_shortfall)
        reasons = reasons_of(points_only, coding, int(n_reasons), asked, applicants)
        if stated:
            warn_of_two_sided_codes(points_only, coding)
    card = as_card_of(parent, model).with_card(Card(scale, reasons, whole_points, rounding))
    if applicants and scale.cutoff is not None:
        points = card.evaluate(card.output("points"), applicants.rows)
        if not points.min() < scale.cutoff <= points.max():
            warnings.warn(
                f"The cut-off of {scale.cutoff:g} decides every row alike: their points run from {points.min():.0f} "
                f"to {points.max():.0f}.",
                stacklevel=2,
            )
    return card


def _same_points(old: Scale, new: Scale) -> bool:
    return (old.factor, old.offset, old.bad_is_positive) == (new.factor, new.offset, new.bad_is_positive)


def _kept_baseline(old: Card | None, scale: Scale) -> Baseline:
    """That of the earlier card, in the points of the new scale."""
    if not old or not old.reasons or old.scale.bad_is_positive != scale.bad_is_positive:
        return Baseline(kind="mean", rows=0)
    kept, ratio = old.reasons.baseline, scale.pdo / old.scale.pdo
    points = {name: level * ratio for name, level in kept.points.items()}
    window = kept.window and kept.window * ratio
    return replace(kept, points=points, window=window, min_shortfall=kept.min_shortfall * ratio)


def _with_limits_of(old: Scale, scale: Scale) -> Scale:
    """The earlier cut-off and grades, at the same odds."""

    def moved(points: float | None) -> float | None:
        if points is None or _same_points(old, scale):
            return points
        return round(scale.offset + (points - old.offset) * scale.factor / old.factor, 9)

    cutoff = moved(old.cutoff) if scale.cutoff is None else scale.cutoff
    return replace(scale, cutoff=cutoff, grades=tuple((name, moved(least)) for name, least in old.grades))


def _usual_rule(model: Model) -> UnknownRule | None:
    """Leaving a field blank must never help an applicant."""
    record = model.record
    takes_worst = record.unknown == "worst" or (record.trained and record.unknown != "refuse")
    return "worst" if takes_worst and model.reference else None


def _scale(model: Model, pdo: Any, base_points: Any, base_odds: Any, bad_class: Any, cutoff: Any) -> Scale:
    if model.link != "logit" or model.sums.n_outputs != 1:
        found = f"{model.sums.n_outputs} outputs" if model.sums.n_outputs > 1 else f"the {model.link} link"
        raise TablewrightError(
            f"A scorecard needs a binary logit model, and this has {found}. Fit a classifier of two classes."
        )
    old = model.card and model.card.scale
    usual = (old.pdo, old.base_points, old.base_odds) if old else (20, 600, 50)
    pdo, base_points, base_odds = (
        u if x is None else x for x, u in zip((pdo, base_points, base_odds), usual, strict=True)
    )
    bad_class = old.bad_class if old and bad_class is None else bad_class
    pdo, base_points = _number("pdo", pdo, 1e-3), _number("base_points", base_points)
    base_odds, classes = _number("base_odds", base_odds, 1e-6), model.record.classes or (0, 1)
    if bad_class is None and classes != (0, 1):
        warnings.warn(
            f"Taking {classes[1]!r} as the bad class, and {classes[0]!r} as the good. "
            "bad_class= (--bad-class) states it.",
            stacklevel=3,
        )
    matches = [bad_class == label or str(bad_class) == str(label) for label in classes]
    if bad_class is not None and not any(matches):
        raise TablewrightError(f"The model has no class {bad_class!r}. Choose the bad class from {listed(classes)}.")
    bad_is_positive, factor = bad_class is None or bool(matches[1]), pdo / math.log(2)
    scale = Scale(
        pdo=pdo,
        base_points=base_points,
        base_odds=base_odds,
        factor=factor,
        offset=base_points - factor * math.log(base_odds),
        bad_class=classes[bad_is_positive],
        bad_is_positive=bad_is_positive,
        cutoff=None if cutoff is None else _number("cutoff", cutoff),
    )
    return _with_limits_of(old, scale) if old and old.bad_is_positive == bad_is_positive else scale


def _check_reason_options(n_reasons: Any, baseline: str, cutoff: float | None, window: Any, data: Any) -> None:
    if not isinstance(n_reasons, Integral) or not 0 <= int(n_reasons) <= MOST_REASONS:
        raise TablewrightError(f"n_reasons cannot be {n_reasons!r}. Give a whole number from 0 to {MOST_REASONS}.")
    require_known("baseline", baseline, get_args(BaselineKind))
    if baseline != "mean" and data is None:
        raise TablewrightError(f"The {baseline} baseline is taken from applicants. Pass them as data= (--data).")
    if baseline == "cutoff" and cutoff is None:
        raise TablewrightError("The cutoff baseline needs the least points that are accepted. Pass cutoff= (--cutoff).")
    if window is not None:
        _number("window", window, 0)
        if baseline != "cutoff":
            raise TablewrightError("A window is for the cutoff baseline. Choose that baseline, or leave it out.")


def _number(name: str, value: Any, lowest: float = -_MOST_POINTS) -> float:
    if not isinstance(value, Real) or not lowest <= float(value) <= _MOST_POINTS:
        raise TablewrightError(f"{name} cannot be {value!r}. Give a number from {lowest:g} to {_MOST_POINTS:,.0f}.")
    return float(value)
