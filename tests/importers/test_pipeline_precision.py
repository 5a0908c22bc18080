"""Scalers compute in the type of their input, and the last bit decides rows that lie on a threshold."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

import tablewright as tw
from source_cases import HGB

RNG = np.random.default_rng(0)
WIDE = pd.DataFrame(
    {"age": RNG.integers(18, 80, 900), "share": RNG.beta(2, 5, 900).round(3), "owner": RNG.integers(2, size=900)}
).astype(np.float64)
NARROW = WIDE.astype(np.float32)
TARGET = np.sin(WIDE.age) + np.sin(90 * WIDE.share) + WIDE.owner


def boosting():
    return xgb.XGBRegressor(n_estimators=15, n_jobs=1)


def assert_compiles_right(pipeline, rows, data):
    model = tw.compile(pipeline.fit(rows, TARGET), data)
    np.testing.assert_allclose(model.predict(rows), pipeline.predict(rows), 1e-5, 1e-5)


@pytest.mark.parametrize("rows", [WIDE, NARROW], ids=["float64", "float32"])
@pytest.mark.parametrize("steps", [(SimpleImputer, StandardScaler), (MinMaxScaler,), (MaxAbsScaler,), (RobustScaler,)])
def test_without_data_the_steps_tell_their_precision(steps, rows):
    assert_compiles_right(make_pipeline(*(step() for step in steps), boosting()), rows, None)


@pytest.mark.parametrize("final", [boosting, lambda: HGB(max_iter=15)])
def test_a_standard_scaler_that_may_have_seen_float32_needs_data(final):
    pipeline = make_pipeline(StandardScaler(), final())
    assert_compiles_right(pipeline, WIDE, None)
    assert_compiles_right(pipeline, NARROW, NARROW)
    with pytest.raises(tw.TablewrightError, match="float32 or float64"):
        tw.compile(pipeline)


@pytest.mark.parametrize(
    "types",
    [
        {"share": "float32"},
        {"share": "float32", "age": "int64", "owner": "bool"},
        {"share": "float32", "age": "int8", "owner": "bool"},
        {"share": "float32", "age": "int16", "owner": "float32"},
        {"age": "int8", "owner": "uint8"},
    ],
    ids=str,
)
def test_columns_of_mixed_types_are_scaled_as_the_library_scales_them(types):
    rows = WIDE.astype(types)
    assert_compiles_right(make_pipeline(StandardScaler(), boosting()), rows, rows)
    some = make_column_transformer((StandardScaler(), ["age", "owner"]), remainder="passthrough")
    assert_compiles_right(make_pipeline(some, HGB(max_iter=15)), rows, rows)


def test_an_unnamed_pipeline_takes_the_types_of_the_data_by_position():
    rows = NARROW.set_axis(range(3), axis=1)
    assert_compiles_right(make_pipeline(StandardScaler(), boosting()), rows, rows)
