import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import PartialDependenceDisplay
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tablewright import TableClassifier, TableRegressor

matplotlib.use("Agg")


@parametrize_with_checks([TableRegressor(n_jobs=1), TableClassifier(n_jobs=1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=600), "b": rng.normal(size=600), "kind": rng.choice(list("xyz"), 600)})
    return X, X.a * X.b + 2 * (X.kind == "x") + rng.normal(0, 0.2, 600)


def test_works_in_a_pipeline_under_cross_validation(frame):
    X, y = frame
    pipeline = make_pipeline(StandardScaler(), TableClassifier(n_jobs=1))
    assert cross_val_score(pipeline, X[["a", "b"]], X.a * X.b > 0, cv=3).min() > 0.9
    assert cross_val_score(TableRegressor(n_jobs=1), X, y, cv=3).min() > 0.8


def test_grid_search_finds_that_the_pair_matters(frame):
    search = GridSearchCV(TableRegressor(n_jobs=1), {"max_interaction_order": [1, 2]}, cv=2).fit(*frame)
    assert search.best_params_ == {"max_interaction_order": 2}


def test_partial_dependence_shows_the_planted_label(frame):
    X, y = frame
    fitted = TableRegressor(n_jobs=1).fit(X, y)
    display = PartialDependenceDisplay.from_estimator(fitted, X, ["kind", "a"], categorical_features=["kind"])
    x, *others = display.pd_results[0].average[0]
    assert x - np.mean(others) == pytest.approx(2, abs=0.2)
    matplotlib.pyplot.close("all")


def test_survives_a_copy_between_processes(frame):
    fitted = TableRegressor(n_jobs=1, n_estimators=40).fit(*frame)
    assert pickle.loads(pickle.dumps(fitted)).model_.hash == fitted.model_.hash


def test_has_about_twenty_parameters():
    assert len(TableRegressor().get_params()) <= 26
