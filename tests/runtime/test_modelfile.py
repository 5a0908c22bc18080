import hashlib
import json
import os
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import random_model, random_rows
from tablewright_runtime.tables import TableSum


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.json"
    random_model(0, "softmax", 3, slopes=True, n_grids=2, n_trees=2, depth=3).save(path)
    return path


@given(seed=st.integers(0, 10_000), n_outputs=st.sampled_from([1, 3]), slopes=st.booleans())
def test_a_saved_model_opens_bit_for_bit(tmp_path, seed, n_outputs, slopes):
    model = random_model(seed, "logit", n_outputs, slopes)
    model.save(tmp_path / "model.json")
    opened = tw.load(tmp_path / "model.json")
    rows = random_rows(model.features, 50)
    assert np.array_equal(opened.predict(rows), model.predict(rows))
    assert opened.record == model.record
    assert opened.hash == model.hash == hashlib.sha256((tmp_path / "model.json").read_bytes()).hexdigest()


def test_one_edited_cell_changes_one_line(tmp_path):
    model = random_model(1)
    first, *rest = model.sums.tables
    values = first.values.copy()
    values[0] += 1
    edited = replace(model, sums=TableSum(model.sums.intercept, (replace(first, values=values), *rest)))
    model.save(tmp_path / "a.json"), edited.save(tmp_path / "b.json")
    lines = zip(*((tmp_path / name).read_bytes().splitlines() for name in ("a.json", "b.json")), strict=True)
    assert sum(before != after for before, after in lines) == 1


def test_a_file_saved_again_by_a_windows_editor_is_the_same_model(saved, tmp_path):
    (tmp_path / "model.json").write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n"))
    assert tw.load(tmp_path / "model.json").hash == tw.load(saved).hash


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.update(version=99), "Upgrade Tablewright"),
        (lambda m: m.pop("format"), "compile it first"),
        (lambda m: m["tables"][-1]["left"].__setitem__(1, 0), "not a tree"),
        (lambda m: m["tables"][-1]["edges"].__setitem__(-1, 10**6), "out of range"),
        (lambda m: [channel["cells"].append(channel["cells"][0]) for channel in m["tables"][0]["channels"]], "cells"),
        (lambda m: m["features"][0]["cuts"].reverse(), "cuts of 'age'"),
        (lambda m: m["intercept"].pop(), "output"),
    ],
)
def test_an_inconsistent_file_is_refused_by_cause(saved, tmp_path, damage, message):
    content = json.loads(saved.read_text())
    damage(content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(tw.TablewrightError, match=message):
        tw.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"format": "tablewright-model", "vers', b"\x80\x04\x95", b"[" * 10**5]
)
def test_other_bytes_are_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(tw.TablewrightError, match="not a Tablewright model"):
        tw.load(tmp_path / "model.json")


def test_a_huge_file_is_refused_unread(tmp_path):
    (tmp_path / "model.json").touch()
    os.truncate(tmp_path / "model.json", 2**31)
    with pytest.raises(tw.TablewrightError, match="The limit is"):
        tw.load(tmp_path / "model.json")


@settings(max_examples=600)
@given(st.data())
def test_fuzzed_files_are_refused_or_score(saved, tmp_path, data):
    content = node = json.loads(saved.read_text())
    key = data.draw(st.sampled_from([*content, "tables", "tables", "tables", "tables", "features"]))
    while isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 7)):
        node = node[key]
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    junk = data.draw(
        st.sampled_from(["delete", None, -1, 0, 1, 2, 7, 2**31 - 1, -(2**31), 1e9, "age", "", [], [[]], {}])
    )
    if junk == "delete":
        del node[key]
    else:
        node[key] = junk
    (tmp_path / "model.json").write_text(json.dumps(content))
    try:
        model = tw.load(tmp_path / "model.json")
    except tw.TablewrightError as error:
        assert "model.json" in str(error)
    else:
        assert np.isfinite(model.predict_raw(random_rows(model.features, 40))).all()


def test_a_failed_save_keeps_the_old_file(tmp_path):
    model = random_model(2)
    model.save(tmp_path / "model.json")
    with pytest.raises(tw.TablewrightError, match="not saved"):
        replace(model, sums=TableSum(np.array([np.nan]), ())).save(tmp_path / "model.json")
    assert tw.load(tmp_path / "model.json").hash == model.hash
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
