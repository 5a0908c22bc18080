from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, random_model, random_rows
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

BOOK = {"id": list("abcd"), "age": [20, 27, 50, 50], "area": ["city", "city", "town", "city"], "years": [1, 2, 4, 1]}


def additive(*parts):
    """Each part is a feature and the relativity of each of its bins."""
    tables = tuple(
        GridTable((Axis(column, np.arange(len(own), dtype=np.int32)),), (Channel(0),), np.log(own)[:, None])
        for column, (_, own) in enumerate(parts)
    )
    record = Record(objective="poisson", source="test", takes_exposure=True)
    return Model(tuple(feature for feature, _ in parts), TableSum(np.log([0.1]), tables), "log", record)


def test_models_with_other_bands_labels_and_feature_order():
    old = additive((NumericFeature("age", np.array([25.0])), [1, 2, 1]), (TextFeature("area", ("town",)), [1, 1, 1]))
    new = additive(
        (TextFeature("area", ("city", "town")), [1, 1.1, 1, 1]), (NumericFeature("age", np.array([30.0])), [1, 2, 1])
    )
    found = tw.diff(old, new, BOOK, exposure="years", keys="id", top=2)
    cells = [list(row.values()) for row in found.cells.to_pylist()]
    assert cells[0] == pytest.approx(["age", "[25, 30)", 1, 2, 1, 2])
    assert cells[1:] == [pytest.approx(["area", "city", 1, 1.1, 0.1, 4])]
    effect = found.effect
    assert_agree(effect.changes, np.array([0.1, 1.2, 0, 0.1]))
    assert (effect.old_total[0], effect.new_total[0], effect.rows_changed) == pytest.approx((0.9, 1.17, 3))
    assert (effect.spread[0], effect.spread[100]) == pytest.approx((0, 1.2))
    assert effect.movers["id"].to_pylist() == ["b", "a"]
    assert "0.90 to 1.17 (+30.00%)" in str(found)


@given(st.integers(0, 1000), st.sampled_from([("log", 1), ("identity", 1), ("softmax", 3)]))
def test_a_changed_cell_is_found(seed, kind):
    old = random_model(seed, *kind, n_grids=3, n_trees=1, depth=2)
    first, *rest = old.sums.tables
    values = first.values.copy()
    values[seed % first.cells, 0] += 0.25
    new = replace(old, sums=TableSum(old.sums.intercept, (replace(first, values=values), *rest)))
    rows = random_rows(old.features, 200)
    found = tw.diff(old, new, rows)
    assert len(found.cells) and not found.not_compared
    moved = np.abs(new.predict_raw(rows) - old.predict_raw(rows)).reshape(200, -1).max(axis=1) > 0.1
    assert np.array_equal(found.effect.changes != 0, moved)
    assert_agree(found.effect.new_total, new.predict(rows).reshape(200, -1).sum(axis=0))
    assert "No cell changed" in str(tw.diff(old, old, rows))


def test_models_that_are_not_tables_still_show_their_effect():
    old, new = (random_model(seed, slopes=True) for seed in (0, 1))
    found = tw.diff(old, new, random_rows(old.features, 50))
    assert "slopes" in found.not_compared and "50 of 50 rows change" in str(found)
    assert "No cell changed" in str(tw.diff(old, old))


def test_scorecards_show_the_decisions_that_change():
    model = random_model(0, "logit", n_trees=0)
    rows = random_rows(model.features, 200)
    points = np.sort(tw.scorecard(model, n_reasons=0).points(rows))
    old, new = (tw.scorecard(model, cutoff=points[place], n_reasons=0) for place in (100, 107))
    assert tw.diff(old, new, rows).effect.flips == (0, 7)


def test_a_new_scale_moves_points_but_no_prediction():
    model = random_model(0, "logit", n_trees=0)
    old, new = (tw.scorecard(model, base_points=points, n_reasons=0) for points in (600, 615))
    found = tw.diff(old, new, random_rows(model.features, 20))
    assert found.effect.rows_changed == 0 and "Points change in 20 rows, by +15 to +15." in str(found)


def test_bad_arguments_are_refused():
    model = random_model(0, "log", n_trees=0)
    rows = random_rows(model.features, 5)
    for arguments, options, message in [
        ((random_model(0, "softmax", 3),), {}, "predict different things"),
        ((model,), {"exposure": "years"}, "Pass data="),
        ((model, rows), {"keys": ["ages"]}, "Did you mean 'age'"),
        ((model, rows), {"top": 0}, "top cannot be 0"),
    ]:
        with pytest.raises(tw.TablewrightError, match=message):
            tw.diff(model, *arguments, **options)
