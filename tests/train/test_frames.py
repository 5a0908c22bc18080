"""Frames as people have them."""

import numpy as np
import pandas as pd
import pytest

import tablewright as tw
from tablewright.cli.values import special_codes

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)))
Y = 2 * X[0] - X[2]


def fitted(X, **options):
    return tw.TableRegressor(n_jobs=1, n_estimators=20, **options).fit(X, Y)


@pytest.mark.parametrize(
    ("trained_on", "scored_on"), [([2, 0, 1], [0, 1, 2]), ([0, 1, 2], [2, 0, 1]), ([2, 0], [0, 1, 2])]
)
def test_columns_named_by_integers_are_found_by_name(trained_on, scored_on):
    estimator = fitted(X[trained_on])
    np.testing.assert_array_equal(estimator.predict(X[scored_on]), estimator.predict(X[trained_on].to_numpy()))
    with pytest.raises(tw.TablewrightError, match=r"no column '?0"):
        estimator.predict(X.set_axis([1, 2, 3], axis=1))


def test_a_model_fitted_on_an_array_goes_by_position():
    estimator = fitted(rows := X[[2, 0, 1]].to_numpy())
    np.testing.assert_array_equal(estimator.predict(X[[2, 0, 1]]), estimator.predict(rows))


def test_constraints_take_an_integer_as_a_name_where_columns_are_so_named():
    assert fitted(X[[2, 0, 1]], monotone_constraints={0: 1}).model_.record.monotone == {"0": 1}
    assert fitted(X[[2, 0, 1]], monotone_constraints=[-1, 0, 0]).model_.record.monotone == {"2": -1}
    with pytest.raises(tw.TablewrightError, match="'1', which is not a feature"):
        fitted(X[[2, 0]], monotone_constraints={1: 1})


def test_bands_bytes_records_and_a_single_row():
    frame = pd.DataFrame({"band": pd.cut(X[0], 3), "kind": [b"a", pd.NaT] * 100, "x": X[2]})
    estimator = fitted(frame)
    expected = estimator.predict(frame)
    assert (len(estimator.model_.features[0].labels), estimator.model_.features[1].labels) == (3, ("a",))
    records = [{name: value for name, value in row.items() if value is not pd.NaT} for row in frame.to_dict("records")]
    np.testing.assert_array_equal(estimator.predict(records), expected)
    np.testing.assert_array_equal(estimator.predict(frame.iloc[4]), expected[4:5])


def test_special_codes_for_every_numeric_column():
    frame = pd.DataFrame({"a": X[0], "b": X[1], "text": "x", "branch": 7})
    codes = special_codes(["-9,-8", "b=99"])
    features = fitted(frame, special_values=codes, categorical_features=["branch"]).model_.features
    assert [getattr(f, "specials", None) for f in features] == [(-9, -8), (-9, -8, 99), None, (7,)]
