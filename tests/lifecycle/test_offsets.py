"""Every engine learns what an offset leaves over, and an offset model ships with the result."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tablewright as tw
from synthetic_models import assert_agree
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

LINKS = {"poisson": "log", "gamma": "log", "tweedie": "log", "logistic": "logit", "squared_error": "identity"}
WAYS = [{"engine": "native"}, {"engine": "xgboost"}, {"engine": "lightgbm"}, {"rules": "tariff"}]
GIVEN = np.array([-1.5, -0.5, 0.5])


def scale(link, **record):
    table = GridTable((Axis(0, np.array([0, 0, 1, 2], np.int32)),), (Channel(0),), GIVEN[:, None])
    features = (NumericFeature("level", np.array([1.0, 2.0]), unknown_bins=(0,)),)
    return Model(features, TableSum(np.zeros(1), (table,)), link, Record(objective="", source="test", **record))


def book(objective, true_scale=GIVEN, n_rows=6000):
    """Town drivers have higher levels, so a fit that ignored the offset would triple the effect of town."""
    rng = np.random.default_rng(0)
    town = rng.integers(0, 2, n_rows)
    X = pd.DataFrame({"area": np.where(town, "town", "rural"), "level": town + rng.integers(0, 2, n_rows)})
    raw = 0.3 + 0.5 * town + true_scale[X["level"]]
    draw = {
        "poisson": lambda: rng.poisson(np.exp(raw)),
        "gamma": lambda: rng.gamma(2, np.exp(raw) / 2),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(np.exp(raw)), 0.5),
        "logistic": lambda: rng.binomial(1, expit(raw)),
        "squared_error": lambda: rng.normal(raw),
    }
    return X, draw[objective]()


def estimator(objective, **options):
    kind = tw.TableClassifier if objective == "logistic" else tw.TableRegressor
    return kind(objective=objective, max_interaction_order=1, n_jobs=1, **options)


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("objective", LINKS)
def test_numbers_are_left_out_of_the_result(objective, way):
    X, y = book(objective)
    model = estimator(objective, **way).fit(X[["area"]], y, offset=GIVEN[X["level"]]).model_
    assert model.predict_raw({"area": ["rural", "town"]}) == pytest.approx([0.3, 0.8], abs=0.09)


@pytest.mark.parametrize("way", [WAYS[0], WAYS[3]], ids=str)
@pytest.mark.parametrize("frozen", [[], ["level"]], ids=str)
def test_a_model_is_part_of_the_result(way, frozen):
    (X, y), given = book("poisson", 1.5 * GIVEN), scale("log")
    exposure = np.full(len(y), 0.5)
    fitted = estimator("poisson", unknown="refuse", **way)
    fitted.fit(
        X, y, exposure=exposure, offset=given, frozen=frozen, eval_set=None if frozen else (X, y, None, exposure)
    )
    steps = np.diff(fitted.model_.predict_raw({"area": ["town"] * 3, "level": [0, 1, 2]}))
    assert steps == (pytest.approx([1, 1], abs=1e-12) if frozen else pytest.approx([1.5, 1.5], abs=0.25))
    assert fitted.predict(X, exposure).sum() == pytest.approx(y.sum())
    assert fitted.model_.record.parents == (given.hash,)
    assert_agree(fitted.model_.reference[0][1:3], X["area"].value_counts(normalize=True).sort_index().to_numpy())


def test_a_constraint_that_the_offset_goes_against_is_not_claimed():
    X, y = book("squared_error", n_rows=500)
    rising = estimator("squared_error", monotone_constraints={"level": 1}).fit(X, y, offset=scale("identity"))
    assert rising.model_.record.monotone == {"level": 1}
    with pytest.warns(match="goes against the constraint on 'level'"):
        falling = estimator("squared_error", monotone_constraints={"level": -1}).fit(X, y, offset=scale("identity"))
    assert falling.model_.record.monotone == {}


def test_an_offset_that_cannot_serve_is_refused():
    X, y = book("poisson", n_rows=50)
    X.loc[3, "level"] = np.nan
    for options, message in (
        ({"offset": scale("logit")}, "same link"),
        ({"offset": scale("log", unknown="refuse")}, "refuses 1 of the rows, the first being row 3"),
        ({"offset": scale("log"), "frozen": ["levle"]}, "Did you mean 'level'"),
        ({"offset": np.full(50, 300.0)}, "Pass logarithms"),
        ({"offset": np.zeros(50), "eval_set": (X, y)}, "eval_set has no offsets"),
        ({"offset": np.zeros(49)}, "each of the 50 rows"),
        ({"offset": "level"}, "names a feature"),
        ({"frozen": ["level"]}, "Pass that as offset="),
    ):
        with pytest.raises(tw.TablewrightError, match=message):
            estimator("poisson").fit(X, y, **options)


def test_the_command_takes_a_column_or_a_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = book("logistic")
    X.assign(outcome=np.where(y, "bad", "good"), given=GIVEN[X["level"]]).to_csv("book.csv", index=False)
    scale("logit", classes=("good", "bad")).save("scale.json")
    fit = ("fit", "book.csv", "--target", "outcome", "--positive", "bad", "--rules", "scorecard")
    assert cli(*fit, "--drop", "level", "--offset", "given", "-o", "part.json").code == 0
    assert cli(*fit, "--drop", "given", "--offset", "scale.json", "--frozen", "level", "-o", "whole.json").code == 0
    part, whole = tw.load("part.json"), tw.load("whole.json")
    assert part.feature_names == ["area"]
    np.testing.assert_allclose(whole.predict_raw(X), part.predict_raw(X) + GIVEN[X["level"]], atol=0.01)
