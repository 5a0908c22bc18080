"""`tw.screen`: what each candidate feature is worth alone, before any model is fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tablewright.data.binning import choose_bins, read_features
from tablewright.data.inputs import class_target, numeric_target, plain_column, plain_columns, training_columns
from tablewright.data.intake import values_of
from tablewright.data.objective_choice import choose_objective
from tablewright.data.objectives import Objective
from tablewright.data.observations import observations
from tablewright.data.outliers import without_coded_targets
from tablewright.data.samples import Sample
from tablewright.review.screening.correlates import closest_correlates
from tablewright.review.screening.special_codes import suspected_codes
from tablewright.review.screening.strength import Contrast
from tablewright_runtime.arrays import Ints
from tablewright_runtime.columns import column_of
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature
from tablewright_runtime.record import FEWEST_ROWS

_BANDS = 10
_TEXT, _NUMBER = pa.string(), pa.float64()
_SCHEMA = pa.schema(
    {
        "feature": _TEXT,
        "information_value": _NUMBER,
        "by_chance": _NUMBER,
        "gini": _NUMBER,
        "blanks": _NUMBER,
        "special_codes": pa.list_(_NUMBER),
        "closest_correlate": _TEXT,
        "correlation": _NUMBER,
        "leakage": _TEXT,
    }
)


def screen(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    exposure: Any = None,
    *,
    special_values: Any = None,
    categorical_features: Any = None,
) -> pa.Table:
    """A row for each feature, from the most information value down.

    The columns are `feature`, `information_value`, `by_chance` (what noise in as many bands would get), `gini`,
    `blanks` (a share), `special_codes` (suspected ones), `closest_correlate`, `correlation` and `leakage` (its signs in
    words, or null).

    Args:
        X: The candidate features.
        y: Two classes, counts or numbers. This and the next two are values, or the name of a column of X.
        sample_weight: The weight of each row.
        exposure: For counts or amounts.
        special_values: Codes that are known already, as the estimators take them.
        categorical_features: Columns whose numbers name categories.
    """
    roles = [part for part in (y, sample_weight, exposure) if isinstance(part, str)]
    y, sample_weight, exposure = (values_of(part, X) for part in (y, sample_weight, exposure))
    columns = training_columns(X)
    if roles:
        columns = training_columns({name: part for name, part in plain_columns(columns).items() if name not in roles})
    features, rows, _ = read_features(columns, special_values, None, categorical_features)
    sample, objective = _sample(rows, y, sample_weight, exposure)
    codes = [suspected_codes(feature, values) for feature, values in zip(features, sample.rows.T, strict=True)]
    features = tuple(
        replace(feature, specials=tuple(sorted({*feature.specials, *found})))
        if isinstance(feature, NumericFeature)
        else feature
        for feature, found in zip(features, codes, strict=True)
    )
    features, binned = choose_bins(features, replace(sample, weights=sample.amounts), set(), _BANDS, pools=False)
    bands = [_bands(feature, feature.bin(values)) for feature, values in zip(features, binned.rows.T, strict=True)]
    contrast, listed = Contrast(sample, objective), []
    correlates = closest_correlates(features, binned.rows, bands)
    for feature, values, of_row, found, closest in zip(features, binned.rows.T, bands, codes, correlates, strict=True):
        strength = contrast.strength(of_row)
        blanks = float(np.average(np.isnan(values), weights=sample.amounts))
        leakage = "; ".join(contrast.signs_of_leakage(feature, values, of_row, strength)) or None
        listed.append(
            dict(zip(_SCHEMA.names, [feature.name, *strength, blanks, found, *closest, leakage], strict=True))
        )
    return pa.Table.from_pylist(listed, _SCHEMA).sort_by([("information_value", "descending")])


def _sample(rows: Any, y: Any, weights: Any, exposure: Any) -> tuple[Sample, Objective]:
    if y is None:
        raise TablewrightError("Screening needs the target of each row. Pass y (--target).")
    outcomes = plain_column(column_of(y, "y"))
    if outcomes.dtype == object:
        target = class_target(y, weights)
    else:
        Objective("squared_error").check_targets(outcomes)
        name = choose_objective(outcomes, exposure is not None).objective
        target = class_target(y, weights) if name == "logistic" else numeric_target(y, Objective(name))
    if target.objective.name == "softmax":
        raise TablewrightError("The target has more than two classes. Screen one class against the rest.")
    sample = without_coded_targets(Sample.checked(rows, target.y, weights, exposure, target.objective))
    sample, origins = observations(sample, target.objective, 0)
    return sample.take(np.argsort(origins, kind="stable")), target.objective  # in their order, which may show a leak


def _bands(feature: Feature, bins: Ints) -> Ints:
    """Rare labels share a band."""
    if isinstance(feature, NumericFeature) and not feature.nominal:
        return bins
    is_rare = (np.bincount(bins)[bins] < FEWEST_ROWS) & (bins != MISSING_BIN)
    return np.where(is_rare, feature.n_bins - 1, bins).astype(np.int32)
