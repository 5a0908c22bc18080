"""Without data, neither the report nor a plot names a label that few rows hold."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text

import tablewright as tw
from report_pages import report_of
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.record import Record, ReferenceRows
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

N_ROWS = 3000
RARE = np.arange(N_ROWS) < 3
X = pd.DataFrame(
    {
        "employer": np.where(RARE, "Jane", np.resize(["north", "south"], N_ROWS)),
        "branch": np.where(RARE, 987654, np.resize([111222, 111222, 333444], N_ROWS)),
    }
)
HEAVY = np.where(RARE, 300, 1)


def bare_model():
    features = (
        TextFeature("employer", ("Jane", "north", "south")),
        NumericFeature("branch", specials=(111222.0, 333444.0, 987654.0), nominal=True),
    )
    axes = tuple(Axis(column, np.arange(5, dtype=np.int32)) for column in range(2))
    grid = GridTable(axes, (Channel(0),), np.random.default_rng(0).normal(size=(25, 1)))
    record = Record(objective="", source="")
    return tw.Model(features, TableSum(np.zeros(1), (grid,)), "identity", record)


def shown(model, folder, *data):
    """The words of the report, and those of every plot."""
    figures = [tw.plot(model, names, *data) for names in (*X, list(X))]
    words = " ".join(text.get_text() for figure in figures for text in figure.findobj(Text))
    return " ".join(report_of(folder, model, *data).texts.values()), words


def test_with_no_reference_labels_are_numbered_until_data_is_given(tmp_path):
    for words in shown(bare_model(), tmp_path):
        assert "#2" in words and "employer (labels hidden)" in words
        assert not any(label in words for label in ("Jane", "north", "987654", "111222"))
    for words in shown(bare_model(), tmp_path, X):
        assert "north" in words and "111222" in words and "Jane" not in words and "987654" not in words


@pytest.mark.parametrize(
    "reference",
    [(X,), (X[:100],), (X, HEAVY), (X, HEAVY * np.linspace(0.5, 1, N_ROWS)), (X[:200], np.where(RARE, 4, 1)[:200])],
    ids=["all rows", "a part", "whole weights", "any weights", "few rows with weights"],
)
def test_a_reference_names_only_labels_of_ten_rows(tmp_path, reference):
    bare_model().with_reference(*reference).save(tmp_path / "model.json")
    for words in shown(tw.load(tmp_path / "model.json"), tmp_path):
        assert "north" in words and "111222" in words and "Jane" not in words and "987654" not in words


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1e6), min_size=2, max_size=40).filter(lambda own: min(own) < max(own)))
def test_no_nine_rows_are_worth_ten(weights):
    worth = ReferenceRows.of(len(weights), np.array(weights)).worth
    assert worth >= 1 and sum(sorted(weights)[-9:]) / sum(weights) * worth < 10


def test_an_unweighted_reference_forgets_the_weights_of_the_last():
    weighted = bare_model().with_reference(X, HEAVY)
    assert weighted.with_reference(X).hash == bare_model().with_reference(X).hash


def test_a_model_trained_or_simplified_with_weights_names_no_rare_label(tmp_path):
    y = np.where(RARE, 5.0, X.employer == "north")
    trained = tw.TableRegressor(n_jobs=1, categorical_features=["branch"]).fit(X, y, sample_weight=HEAVY).model_
    for model in (trained, tw.simplify(trained, data=X, sample_weight=HEAVY)):
        for words in shown(model, tmp_path):
            assert "north" in words and "Jane" not in words and "987654" not in words


def test_a_sum_does_not_lend_one_part_the_rows_of_another(tmp_path):
    rows, few = pd.DataFrame({"x": np.arange(N_ROWS) % 2}), bare_model().with_reference(X[:100])
    grid = GridTable((Axis(0, np.arange(3, dtype=np.int32)),), (Channel(0),), np.arange(3.0)[:, None])
    many = tw.Model((NumericFeature("x", np.array([0.5])),), TableSum(np.zeros(1), (grid,)), "identity", few.record)
    for words in shown(tw.combine([many.with_reference(rows), few]), tmp_path):
        assert "north" in words and "Jane" not in words and "987654" not in words
