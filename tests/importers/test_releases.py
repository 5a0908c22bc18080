"""Files of early releases, of the newest, and of ones that are newer than any tested."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb

import source_cases as cases
import tablewright as tw
from source_cases import CASES, NUMERIC, UMLAUTS, XGBOOST
from tablewright.importers import catboost_models, lightgbm_models, xgboost_models

ROOT = Path(__file__).parents[2]
EARLY = ROOT / "fixtures" / "sources" / "early"
EARLY_FILES = [
    pytest.param(path, marks=() if path.stem == "classes" else pytest.mark.any_release)
    for path in sorted(EARLY.glob("*/*"))
    if path.name != "expected.json"
]


def as_written_by(release, case, path, change=lambda learner: None):
    document = json.loads(case.save(path).read_text())
    change(document["learner"])
    path.write_text(json.dumps(document | {"version": release}))
    return path


@pytest.mark.parametrize("path", EARLY_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_early_file_scores_as_the_release_that_wrote_it(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    model = tw.compile(path)
    assert model.record.settings["import_check"] == "passed" or path.suffix == ".json"
    np.testing.assert_allclose(model.predict_raw(np.array(expected["rows"])), expected["raw"][path.stem], 1e-5, 1e-6)


@pytest.mark.parametrize(
    "name", ["xgboost-0.90/classes.bin", "lightgbm-2.1.0/classes.txt", "lightgbm-2.0.10/classes.txt"]
)
def test_an_early_file_that_is_cut_short_is_damaged(name, tmp_path):
    content = (EARLY / name).read_bytes()
    (tmp_path / "model").write_bytes(content[: content.find(b"Tree=3")] if b"Tree=3" in content else content[:-200])
    with pytest.raises(tw.TablewrightError, match="damaged"):
        tw.compile(tmp_path / "model")


def test_the_binary_format_takes_the_options_of_the_later_ones(tmp_path):
    path, rows = EARLY / "xgboost-0.90" / "counts.bin", np.array([[0.5, np.nan, 1], [-1, 2, 4]])
    whole = tw.compile(path).predict(rows)
    model = tw.compile(path, missing=-9, trained_with="offset")
    np.testing.assert_allclose(model.predict(np.nan_to_num(rows, nan=-9)), whole / 0.5, 1e-6)
    note = b"".join(struct.pack("<Q", len(text)) + text for text in (b"best_iteration", b"0"))
    (tmp_path / "stopped.bin").write_bytes(path.read_bytes() + note)
    assert tw.compile(tmp_path / "stopped.bin", rounds="best").record.lowering.trees == 1


def test_a_checkpoint_with_its_training_settings_is_read(tmp_path):
    case = cases.xgboost(data=NUMERIC)
    (tmp_path / "checkpoint").write_bytes(case.source.get_booster().__getstate__()["handle"])
    model = tw.compile(tmp_path / "checkpoint")
    assert model.record.settings["import_check"] == "passed"
    np.testing.assert_allclose(model.predict(NUMERIC), case.expected(NUMERIC), 1e-5, 1e-5)


@pytest.mark.parametrize("objective", ["reg:quantileerror", "reg:expectileerror"])
@pytest.mark.parametrize("link", [None, "identity"])
def test_outputs_that_xgboost_puts_in_order_are_refused(objective, link, tmp_path):
    case = cases.xgboost(data=NUMERIC, objective="reg:quantileerror", quantile_alpha=[0.4, 0.6])
    path = as_written_by(
        [3, 4, 1], case, tmp_path / "m.json", lambda learner: learner["objective"].update(name=objective)
    )
    with pytest.raises(tw.TablewrightError, match="Train a model for each"):
        tw.compile(path, link=link)


def test_quantiles_of_an_earlier_release_stay_unsorted(tmp_path):
    case = cases.xgboost(data=NUMERIC, objective="reg:quantileerror", quantile_alpha=[0.49, 0.5, 0.51])
    unsorted = case.source.predict(NUMERIC, output_margin=True)
    assert (np.diff(unsorted) < 0).any()
    model = tw.compile(as_written_by([*min(XGBOOST, (3, 3)), 0], case, tmp_path / "m.json"))
    np.testing.assert_allclose(model.predict(NUMERIC), unsorted, 1e-5, 1e-5)


@pytest.mark.parametrize("release", [[3, 2, 0], [3, 4, 1]])
def test_labels_that_are_not_ascii_are_trusted_once_xgboost_saves_them_whole(release, without_libraries, tmp_path):
    labels = list(UMLAUTS.town.cat.categories)
    ends = np.cumsum([len(label.encode() if release > [3, 4] else label) for label in labels]).tolist()
    entry = {"offsets": [0, *ends], "values": np.frombuffer("".join(labels).encode(), np.int8)[: ends[-1]].tolist()}
    case = cases.xgboost(data=UMLAUTS[["town"]])
    path = as_written_by(
        release,
        case,
        tmp_path / "m.json",
        lambda learner: learner["gradient_booster"]["model"].update(cats={"enc": [entry]}),
    )
    if release < [3, 4]:
        for stated in (None, {"town": [*"abcde"]}):
            with pytest.raises(tw.TablewrightError, match="not ASCII"):
                tw.compile(path, labels=stated)
    model = tw.compile(path, labels=None if release > [3, 4] else {"town": labels})
    np.testing.assert_allclose(model.predict(case.data), case.expected(case.data), 1e-5, 1e-5)


NEWER = [
    ("xgboost exact, pruned", "m.json", rb'"version":\[\d+,\d+', b'"version":[3,99'),
    ("xgboost exact, pruned", "m.ubj", rb"(?s)(?<=version\[#L.{8}i).", b"\x09"),
    ("lightgbm no NaN in training", "m.txt", rb"version=v\d", b"version=v9"),
    ("catboost", "m.json", rb"/v1\.2\.", b"/v1.9."),
]


@pytest.mark.parametrize(("name", "file", "stated", "newer"), NEWER)
def test_a_file_of_an_untested_release_is_refused_unless_it_is_checked(name, file, stated, newer, request, tmp_path):
    path = CASES[name]().save(tmp_path / file)
    path.write_bytes(re.sub(stated, newer, path.read_bytes()))
    if not name.startswith("xgboost"):
        assert tw.compile(path).record.settings["import_check"] == "passed"
        request.getfixturevalue("without_libraries")
    with pytest.raises(tw.TablewrightError, match=r"newer than any.*Upgrade Tablewright, or install"):
        tw.compile(path)


def test_an_untested_xgboost_checks_its_own_files(monkeypatch, tmp_path):
    monkeypatch.setattr(xgboost_models, "NEWEST_TESTED", (1, 0))
    assert tw.compile(cases.xgboost(data=NUMERIC).save(tmp_path / "m.ubj")).record.settings["import_check"] == "passed"


def test_a_new_layout_is_not_called_damage(tmp_path):
    path = as_written_by(
        [9, 0, 0], cases.xgboost(data=NUMERIC), tmp_path / "m.json", lambda learner: learner.pop("objective")
    )
    with pytest.raises(tw.TablewrightError, match=r"xgboost 9\.0.*cannot be read.*Upgrade"):
        tw.compile(path)


def test_a_link_stated_for_an_objective_that_is_new_to_us_is_checked(monkeypatch):
    monkeypatch.delitem(xgboost_models._LINKS, "reg:gamma")
    source = xgb.XGBRegressor(objective="reg:gamma", n_estimators=2, base_score=1.0).fit(
        NUMERIC, cases.TARGETS["positive"]
    )
    assert tw.compile(source, link="log").record.settings["import_check"] == "passed"
    with pytest.raises(tw.TablewrightError, match="link does not give"):
        tw.compile(source, link="identity")


def test_a_library_that_does_not_start_is_blamed_and_not_the_file(monkeypatch, tmp_path):
    path = CASES["lightgbm"]().save(tmp_path / "m.txt")
    (tmp_path / "lightgbm.py").write_text("raise ValueError('built for another NumPy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(tw.TablewrightError, match="installed lightgbm cannot run here: built for another NumPy"):
        tw.compile(path)


@pytest.mark.parametrize(
    ("package", "reader"),
    [("xgboost-cpu", xgboost_models), ("lightgbm", lightgbm_models), ("catboost", catboost_models)],
)
def test_the_newest_tested_release_is_the_one_that_ci_pins(package, reader):
    pinned = re.search(rf"^{package}==(.+)", (ROOT / ".ci" / "newest.txt").read_text(), re.MULTILINE)[1]
    assert f"{pinned}.".startswith("".join(f"{part}." for part in reader.NEWEST_TESTED))
