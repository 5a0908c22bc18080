"""Files that an earlier release saved open whole and score the same. Never regenerate one to make this pass."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import tablewright as tw
from synthetic_models import assert_agree, naive_sums

FOLDER = Path(__file__).parents[2] / "fixtures" / "models"
EXPORTS = FOLDER / "exported-by-0.1.0"  # from log_link_with_exposure.json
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
def test_it_is_saved_as_it_was_until_it_changes(name, tmp_path):
    model, expected = saved(name)
    pickle.loads(pickle.dumps(model)).save(tmp_path / "same.json")
    assert (tmp_path / "same.json").read_bytes() == (FOLDER / f"{name}.json").read_bytes()
    model.with_card(model.card).save(tmp_path / "derived.json")
    assert json.loads((tmp_path / "derived.json").read_text())["version"] == 2
    assert np.array_equal(tw.load(tmp_path / "derived.json").predict(expected["rows"]), model.predict(expected["rows"]))


def test_windows_line_ends_do_not_change_its_hash(tmp_path):
    (tmp_path / "model.json").write_bytes(
        b"\xef\xbb\xbf" + (FOLDER / "grids.json").read_bytes().replace(b"\n", b"\r\n")
    )
    assert tw.load(tmp_path / "model.json").hash == saved("grids")[1]["hash"]


@pytest.mark.parametrize("name", ["tariff.c", "tariff.onnx", "tariff.sql"])
def test_what_the_first_release_exported_still_verifies(name):
    result = tw.verify(saved("log_link_with_exposure")[0], EXPORTS / name)
    assert result.status == "passed", result


def test_a_workbook_of_the_first_release_still_imports():
    assert tw.import_workbook(EXPORTS / "tariff.xlsx").hash == saved("log_link_with_exposure")[1]["hash"]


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
