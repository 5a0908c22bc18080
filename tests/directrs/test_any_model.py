"""DirectRS on models that are only tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import tablewright as tw
from synthetic_models import assert_agree
from tablewright_runtime.overrides import Band, Override
from tablewright_runtime.validation import validate

RULES = tw.Rules(max_bands=4, max_interactions=1)


def rows(seed, n_rows=4000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(-2, 2, n_rows), "b": rng.uniform(-2, 2, n_rows), "idle": 0.0})
    return X, 2 * X.a + X.b**2 + 0.5 * X.a * X.b + rng.normal(0, 0.3, n_rows)


def error(model):
    X, y = rows(1)
    return np.mean((model.predict(X) - y) ** 2)


@pytest.fixture(scope="module")
def small():
    return tw.TableRegressor(rules=RULES).fit(*rows(0))


def test_an_estimator_its_model_and_its_file_gain_alike_and_keep_their_bands(small, tmp_path):
    base, (X, y) = small.model_, rows(0)
    base.save(tmp_path / "small.json")
    refiner, *others = (tw.DirectRS(given).fit(X, y) for given in (small, base, tmp_path / "small.json"))
    validate(refined := refiner.model_)
    assert error(refined) < 0.4 * error(base)
    assert [other.model_.hash for other in others] == [refined.hash] * 2
    assert [table.features for table in refined.tables] == [table.features for table in base.tables]
    assert [len(feature.cuts) for feature in refined.features] == [len(feature.cuts) for feature in base.features]
    assert (refined.record.parents, refined.record.trends) == ((base.hash,), {})
    assert refiner.stretch_.shape == (2, 2)
    assert tw.verify(refined, tw.export(refined, tmp_path / "refined.sql"), X, max_probes=100).passed


def test_a_table_with_a_cell_set_by_hand_is_left_alone(small):
    typed = Override(bands=(Band(feature="a", intervals=((None, 0.0),)),), change=0.1)
    base = replace(small.model_, record=small.model_.record.replace(overrides=(typed,)))
    refined = tw.DirectRS(base).fit(*rows(0)).model_
    assert {column for _, column in refined.sums.slopes} == {base.position("b")}
    assert_agree(refined.sums.tables[0].values, base.sums.tables[0].values)


def test_slopes_that_a_base_has_are_kept():
    X, y = rows(0)
    line = tw.compile(LinearRegression().fit(X[["a"]], y), X[["a"]])
    base = tw.TableRegressor(rules=tw.Rules(max_bands=4)).fit(X, y, offset=line, frozen="a").model_
    refined = tw.DirectRS(base).fit(X, y).model_
    assert error(refined) < 0.9 * error(base)
    far = {"a": [0.0, 1000.0], "b": [0.0, 0.0]}
    assert_agree(np.diff(refined.predict(far)), np.diff(line.predict(far)))
    with pytest.warns(match="the step is 0"):
        assert_agree(
            tw.DirectRS(LinearRegression().fit(X, y)).fit(X, y).model_.predict(X),
            LinearRegression().fit(X, y).predict(X),
        )


def test_the_summary_of_a_refined_approximation_tells_its_step(small):
    X, y = rows(0)
    simple = tw.simplify(small, X, max_order=1, max_cells=6)
    assert simple.record.approximation
    summary = tw.DirectRS(simple).fit(X, y).summary()
    assert "step" in summary and "surrogate" not in summary
