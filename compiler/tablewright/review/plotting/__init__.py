"""Draws a feature's effect, or an interaction, as the report does."""

from collections.abc import Iterable
from typing import Any

from tablewright.algebra.derivation import as_model
from tablewright.data.intake import optional_sample
from tablewright.display.drawing import Plot
from tablewright.review.plotting.figures import as_figure
from tablewright.review.plotting.outlook import Outlook
from tablewright.review.plotting.terms import MOST_FEATURES_DRAWN, curve_chart, curve_of, heat_map
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import bin_rows


def plot(
    model: Any,
    feature: str | Iterable[str],
    data: Any = None,
    target: Any = None,
    exposure: Any = None,
    *,
    sample_weight: Any = None,
    label: object = None,
) -> Plot:
    """A matplotlib figure: the curve of one feature, or the heat map of the interaction of several.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        feature: A name, or two for their interaction.
        data: Rows to show as the support. By default, the model's reference.
        target: With the next two, a value for each row or the name of a column. It adds 95% intervals to a curve.
        exposure: For a model of a rate.
        sample_weight: The weight of each row.
        label: With several classes, the one to draw. By default, those that the feature moves most.
    """
    model = as_model(model)
    is_several = isinstance(feature, Iterable) and not isinstance(feature, str)
    names = list(dict.fromkeys(map(str, feature))) if is_several else [str(feature)]
    if isinstance(data, str) and data in model.feature_names:
        raise TablewrightError(f"Name the features of an interaction in one list: {[*names, data]}.")
    if not 1 <= len(names) <= MOST_FEATURES_DRAWN:
        raise TablewrightError(f"A plot cannot show {len(names)} features. Name 1 to {MOST_FEATURES_DRAWN}.")
    if label is not None and model.sums.n_outputs == 1:
        raise TablewrightError("label= chooses among the scores of several classes, and this has one. Leave it out.")
    label = next((known for known in model.record.classes if known == label), label)  # 2 is the class 2.0
    if label is not None and str(label) not in model.output_labels:
        raise TablewrightError(f"The model has no score for {label!r}. {suggest(str(label), model.output_labels)}")
    output = None if label is None else model.output_labels.index(str(label))
    rows = optional_sample(model, data, target, sample_weight, exposure)
    outlook = Outlook(model, rows, None if target is None else rows)
    term = outlook.view.term(*names)
    if len(names) == 1:
        return as_figure(curve_chart(outlook, curve_of(outlook, term, None if output is None else [output]), names[0]))
    bins = None if rows is None else bin_rows(outlook.model.features, rows.rows)
    return as_figure(heat_map(outlook, term, bins, output))
