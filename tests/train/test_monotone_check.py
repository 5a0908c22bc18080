import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthetic_models import random_axis, random_model, random_tree
from tablewright import monotone
from tablewright.fitting.isotonic import make_monotone
from tablewright.monotone import check_monotone, check_sum
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum, TreeTable

FEATURES = (
    NumericFeature("x", np.arange(4.0), specials=(-9.0,)),
    NumericFeature("z", np.arange(3.0)),
    TextFeature("t", ("a", "b")),
)


def grid(columns_and_levels, values):
    axes = tuple(Axis(column, np.array(levels, np.int32)) for column, levels in columns_and_levels)
    return GridTable(axes, (Channel(0),), np.array(values, float).reshape(-1, 1))


def model_of(*tables):
    record = Record(objective="squared_error", source="synthetic", monotone={"x": 1})
    return Model(FEATURES, TableSum(np.zeros(1), tables), "identity", record)


def worst_step(model):
    """By scoring every combination of bins."""
    values = [[-1.0, 0.0, 1.0, 2.0, 3.0], [np.nan, -1.0, 0.0, 1.0, 2.0], [np.nan, 0.0, 1.0, -1.0]]
    return np.diff(model.predict_raw(np.array([*itertools.product(*values)])).reshape(5, -1), axis=0).min()


@given(st.integers(0, 10**6), st.sampled_from([-1e-6, 1e-6]))
def test_agrees_with_brute_force_on_the_edge(seed, margin):
    rng = np.random.default_rng(seed)
    tables = []
    for columns in ([0, 1], [0, 2], [0, 1, 2], [0, 1]):
        axes = tuple(random_axis(rng, FEATURES, column) for column in columns)
        tables.append(GridTable(axes, (Channel(0),), rng.normal(size=(np.prod([a.size for a in axes]), 1))))
        tree = random_tree(rng, FEATURES, 3)
        tables.append(TreeTable(tree, (Channel(0),), rng.normal(size=(tree.n_leaves, 1))))
    slope = margin - worst_step(model_of(*tables))
    model = model_of(*tables, grid([(0, range(7))], slope * np.arange(7)))
    (verdict,) = check_monotone(model)
    assert verdict.status == ("proved" if margin > 0 else "broken")
    if margin < 0:
        lower, higher = verdict.rows
        assert lower[0] < higher[0]
        np.testing.assert_array_equal(lower[1:], higher[1:])
        assert np.diff(model.predict_raw(verdict.rows))[0] < 0


CANCELLING = (
    grid([(0, [0, 0, 0, 0, 1, 1, 1]), (1, [0, 0, 0, 1, 1])], [0, 0, -1, 1]),
    grid([(0, [0, 0, 0, 0, 1, 1, 1]), (1, [0, 0, 1, 2, 2])], [0, 0, 0, 1, 1, -1]),
)


def test_proves_a_sum_whose_tables_each_fall():
    assert check_monotone(model_of(*CANCELLING))[0].proved


def test_says_when_it_cannot_decide(monkeypatch):
    monkeypatch.setattr(monotone, "_EFFORT", 0)
    (verdict,) = check_monotone(model_of(*CANCELLING))
    assert verdict.status == "undecided"
    assert "could not be decided" in str(verdict)


def test_missing_and_special_bins_are_exempt():
    model = model_of(grid([(0, range(7))], [50, 40, 0, 1, 1, 2, 3]))
    assert check_monotone(model)[0].proved
    assert check_monotone(model, {"x": -1})[0].status == "broken"


def test_names_the_rows_that_break_it():
    (verdict,) = check_monotone(model_of(grid([(0, [0, 0, 0, 0, 0, 1, 1]), (2, [0, 0, 1, 0])], [0, 0, 1, -1])))
    assert str(verdict).endswith("it does from 1 to 2 where t is 'b'.")


def test_an_interval_that_holds_only_a_special_code_is_skipped():
    feature = NumericFeature("x", np.array([1.0, np.nextafter(1.0, 2)]), specials=(1.0,))
    sums = TableSum(np.zeros(1), (grid([(0, range(5))], [0, 0, 1, -7, 2]),))
    assert check_sum([feature], sums, 0, 1).proved


def test_a_slope_is_never_called_proved():
    model = random_model(0, slopes=True)
    _, column = model.sums.slopes[0]
    sloped = replace(model, record=Record(objective="", source="", monotone={model.feature_names[column]: 1}))
    assert check_monotone(sloped)[0].status == "undecided"


@given(st.integers(0, 10**6), st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=4))
def test_projection_is_exactly_monotone_and_keeps_what_is(seed, directions):
    rng = np.random.default_rng(seed)
    shape, firsts = rng.integers(2, 6, len(directions)), rng.integers(0, 2, len(directions))
    values, weights = rng.normal(size=shape.prod()), rng.lognormal(size=shape.prod())
    layout = [np.array(part, np.int32) for part in (shape, directions, firsts)]
    make_monotone(values, weights, *layout)
    for axis, direction in enumerate(directions):
        ordered = np.moveaxis(values.reshape(shape), axis, 0)[firsts[axis] :]
        assert (direction * np.diff(ordered, axis=0) >= 0).all()
    again = values.copy()
    make_monotone(again, weights, *layout)
    assert again.tolist() == values.tolist()


def test_projection_along_one_axis_is_isotonic_regression():
    from sklearn.isotonic import isotonic_regression

    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=50), rng.lognormal(size=50)
    expected = isotonic_regression(values, sample_weight=weights, increasing=False)
    make_monotone(values, weights, *(np.array([part], np.int32) for part in (50, -1, 0)))
    assert values == pytest.approx(expected, abs=1e-12)
