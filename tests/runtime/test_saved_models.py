"""Files that an earlier release saved open whole and score the same. Never regenerate one to make this pass."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import tablewright as tw
from synthetic_models import assert_agree, naive_sums

FOLDER = Path(__file__).parents[2] / "fixtures" / "models"
KINDS = {
    "grids": lambda model: {(table.kind, len(table.features)) for table in model.tables} >= {("grid", 2)},
    "tree_tables": lambda model: any(table.kind == "tree" for table in model.tables),
    "multiclass": lambda model: model.link == "softmax" and len(model.record.classes) == 3,
    "log_link_with_exposure": lambda model: model.link == "log" and model.record.takes_exposure,
    "slopes": lambda model: any(own.part == "slope" for table in model.sums.tables for own in table.channels),
    "real_scorecard": lambda model: model.card.reasons and model.card.whole_points is None,
    "integer_scorecard": lambda model: model.card.reasons and model.card.whole_points,
}


def saved(name):
    return tw.load(FOLDER / f"{name}.json"), json.loads((FOLDER / f"{name}.expected.json").read_text())


def test_every_saved_model_is_tested():
    assert {path.name.partition(".")[0] for path in FOLDER.glob("*.json")} == set(KINDS)


@pytest.mark.parametrize("name", KINDS)
def test_it_opens_whole_and_keeps_the_hash_that_its_exports_record(name):
    model, expected = saved(name)
    assert KINDS[name](model)
    assert hashlib.sha256((FOLDER / f"{name}.json").read_bytes()).hexdigest() == expected["hash"] == model.hash


@pytest.mark.parametrize("name", KINDS)
def test_it_scores_the_same(name):
    model, expected = saved(name)
    rows = expected["rows"]
    assert_agree(model.predict(rows), np.array(expected["prediction"]))
    assert_agree(model.predict_raw(rows), np.array(expected["raw"]))
    parts = model.contributions(rows)
    assert_agree(np.asarray(parts.base), np.array(expected["base"]))
    assert_agree(parts.values, np.array(expected["contributions"]))
    if "exposure" in expected:
        assert_agree(model.predict(rows, exposure=expected["exposure"]), np.array(expected["exposed"]))
    if "points" in expected:
        assert_agree(model.points(rows), np.array(expected["points"]))
        assert model.reasons(rows).tolist() == expected["reasons"]


@pytest.mark.parametrize("name", KINDS)
def test_the_expected_scores_are_the_sums_of_the_saved_cells(name):
    model, expected = saved(name)
    rows = {name: [np.nan if value is None else value for value in own] for name, own in expected["rows"].items()}
    for feature in model.features:
        if hasattr(feature, "labels"):
            rows[feature.name] = expected["rows"][feature.name]
    assert_agree(naive_sums(model.features, model.sums, rows).squeeze(), np.array(expected["raw"]))
