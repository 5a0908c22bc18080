"""Saved models: of several releases, without their library, and as editors and tools pass them on."""

import json
import subprocess
import sys
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import pytest

import tablewright as tw
from source_cases import CASES, CODED, TEXT, XGBOOST

SOURCES = Path(__file__).parents[2] / "fixtures" / "sources"
OLD_FILES = sorted(path for path in SOURCES.glob("xgboost-*/*") if path.name != "expected.json")


def compile_old(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    rows = pd.DataFrame(expected["rows"], columns=expected["columns"])
    labels = {"town": expected["towns"]} if path.stem == "categories" else None
    model = tw.compile(path, labels=labels)
    wanted = np.array(expected["predictions"][path.stem])
    np.testing.assert_allclose(model.predict(rows), wanted[:, 1] if path.stem == "categories" else wanted, 1e-5, 1e-6)
    return model.record.settings["import_check"]


def test_files_of_several_xgboost_releases_are_kept():
    assert len({path.parent for path in OLD_FILES}) >= 3


@pytest.mark.parametrize("path", OLD_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.any_release
def test_a_file_predicts_as_the_release_that_wrote_it(path, without_libraries):
    assert compile_old(path).startswith("not run")


@pytest.mark.parametrize("name", ["1.7.6/categories.json", "1.7.6/classes.ubj", "2.1.4/dart.json"])
def test_the_installed_release_agrees_on_old_files(name):
    assert compile_old(SOURCES / f"xgboost-{name}") == "passed"


@pytest.mark.parametrize(
    ("name", "readable"),
    [
        ("2.1.4/vectors.ubj", XGBOOST < (3, 2)),
        ("3.2.0/vectors.ubj", XGBOOST >= (3, 2)),
        ("2.0.3/dart.json", XGBOOST > (2, 1)),
    ],
)
def test_a_sound_file_that_the_installed_release_cannot_read_is_compiled_unchecked(name, readable):
    assert ("passed" if readable else "cannot score") in compile_old(SOURCES / f"xgboost-{name}")


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("xgboost wrapper stops early", "json"),
        ("xgboost booster uses all rounds", "ubj"),
        ("xgboost offset", "json"),
        ("lightgbm ordered category", "txt"),
        ("catboost combined counters", "cbm"),
        ("catboost counters", "json"),
        ("catboost Lossguide", "json"),
    ],
)
def test_a_file_predicts_as_its_object(name, suffix, tmp_path):
    case = CASES[name]()
    model = tw.compile(case.save(tmp_path / f"model.{suffix}"), case.data, **case.options)
    assert model.record.settings["import_check"] == "passed"
    rows = case.awkward_rows(model)
    np.testing.assert_allclose(model.predict(rows), case.expected(rows), case.bound, case.bound)


@pytest.mark.any_release
def test_files_need_no_library_and_no_pandas(tmp_path):
    cases = {"x.ubj": CASES["xgboost exact, pruned"](), "l.txt": CASES["lightgbm"]()}
    paths = [str(case.save(tmp_path / name)) for name, case in cases.items()]
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['xgboost', 'lightgbm', 'catboost', 'pandas', 'polars']))\n"
        "import tablewright as tw\n"
        "for path in sys.argv[1:]: tw.compile(path).save(path + '.json')"
    )
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
    for path, case in zip(paths, cases.values(), strict=True):
        model = tw.load(f"{path}.json")
        found = model.predict(case.data.set_axis(model.feature_names, axis=1))
        np.testing.assert_allclose(found, case.expected(case.data), case.bound, case.bound)


def test_catboost_json_with_a_pool_needs_no_library_and_no_data(tmp_path, request):
    case = CASES["catboost counters"]()
    case.source.save_model(tmp_path / "c.json", format="json", pool=catboost.Pool(TEXT, cat_features=["town", "plan"]))
    case.source.save_model(tmp_path / "c.cbm")
    expected = case.expected(TEXT)
    request.getfixturevalue("without_libraries")
    np.testing.assert_allclose(tw.compile(tmp_path / "c.json").predict(TEXT), expected, 1e-12)
    with pytest.raises(tw.TablewrightError, match=r"tablewright\[catboost\]"):
        tw.compile(tmp_path / "c.cbm")


@pytest.mark.parametrize("name", ["lightgbm non-ASCII labels", "xgboost hist"])
def test_windows_line_ends_and_a_byte_order_mark_change_nothing(name, tmp_path):
    case = CASES[name]()
    path = case.save(tmp_path / "model.json")
    text = path.read_text("utf-8") if "lightgbm" in name else json.dumps(json.loads(path.read_text()), indent=1)
    path.write_text(text, "utf-8-sig", newline="\r\n")
    np.testing.assert_allclose(tw.compile(path, case.data).predict(case.data), case.expected(case.data), 1e-5, 1e-5)


def test_missing_restores_what_an_xgboost_file_drops(tmp_path):
    case = CASES["xgboost missing=-999"]()
    model = tw.compile(case.save(tmp_path / "model.json"), missing=-999)
    rows = pd.concat([CODED, CODED.replace(-999, -999.00001)])
    np.testing.assert_allclose(model.predict(rows), case.expected(rows), 1e-5, 1e-5)
