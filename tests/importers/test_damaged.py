"""A damaged or oversized file gets a short error, whether or not its library is there to crash on it."""

import json
import pickle
import re

import catboost
import numpy as np
import pytest

import tablewright as tw
from source_cases import CASES, CODES, TEXT, XGBOOST, xgboost
from tablewright_runtime.limits import LIMITS
from tablewright_runtime.validation import validate


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    cases = {"l.txt": "lightgbm", "c.cbm": "catboost"}
    on_codes = {"data": CODES, "feature_types": [*"qcc"]}  # which need no labels, on any release
    xgboost(booster="dart", rate_drop=0.5, **on_codes).save(folder / "x.json")
    xgboost(max_cat_to_onehot=1, **{} if XGBOOST >= (3, 1) else on_codes).save(folder / "x.ubj")
    for name, case in cases.items():
        CASES[case]().save(folder / name)
    pool = catboost.Pool(TEXT, cat_features=["town", "plan"])
    CASES["catboost counters"]().source.save_model(str(folder / "c.json"), format="json", pool=pool)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def refusal(content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(tw.TablewrightError) as caught:
        tw.compile(tmp_path / "model")
    assert "\n" not in str(caught.value) and len(str(caught.value)) < 600
    return str(caught.value)


@pytest.mark.parametrize("name", ["x.json", "x.ubj", "l.txt", "c.json"])
@pytest.mark.any_release
def test_a_truncated_file_is_refused(name, files, without_libraries, tmp_path):
    content = files[name].rstrip()
    ends = {*np.linspace(0, len(content) - 1, 40).astype(int), *range(len(content) - 100, len(content), 3)}
    if name == "l.txt":  # without exactly its last line, it is a whole file of the command-line program
        ends = {end for end in ends if not content[:end].rstrip().endswith(b"end of parameters")}
        ends.add(content.index(b"feature_importances"))
    for end in ends:
        assert "damaged" in refusal(content[:end], tmp_path)


@pytest.mark.parametrize("name", ["x.json", "x.ubj", "l.txt", "c.json"])
@pytest.mark.any_release
def test_a_changed_number_or_byte_gives_an_error_or_a_sound_model(name, files, without_libraries, tmp_path):
    rng, content, refused = np.random.default_rng(0), files[name], 0
    numbers = list(re.finditer(rb"-?\d[\d.E-]*", content.partition(b"parameters:")[0]))
    wrong = [b"-1", b"0", b"1", b"-7", b"99", b"2147483648", b"1e400", b"9" * 30, b"NaN", b"", b"[]", b"null", b'"x"']
    for _ in range(150):
        if name == "x.ubj":
            at = rng.integers(len(content))
            damaged = content[:at] + bytes([rng.choice([0, 1, 127, 255])]) + content[at + 1 :]
        else:
            number = numbers[rng.integers(len(numbers))]
            damaged = content[: number.start()] + wrong[rng.integers(len(wrong))] + content[number.end() :]
        (tmp_path / "model").write_bytes(damaged)
        try:
            validate(tw.compile(tmp_path / "model"))
        except tw.TablewrightError:
            refused += 1
    assert refused > 10


def with_first_tree(content, **fields):
    document = json.loads(content)
    booster = document["learner"]["gradient_booster"]
    tree = booster.get("gbtree", booster)["model"]["trees"][0]
    for name, change in fields.items():
        tree[name] = change(tree[name])
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("left_children", lambda own: [own[0], 0, *own[2:]], "cycle"),
        ("right_children", lambda own: [1, *own[1:]], "shared node"),
        ("right_children", lambda own: [10**6, *own[1:]], "child out of range"),
        ("split_indices", lambda own: [70, *own[1:]], "feature that it lacks"),
        ("default_left", lambda own: own[:-1], "unlike lengths"),
        ("split_conditions", lambda own: [*own[:-1], float("nan")], "leaf value is not finite"),
        ("parents", lambda own: own[:2], "xgboost (refuses|crashes on) it"),
    ],
)
def test_an_inconsistent_xgboost_tree_is_named(field, change, cause, files, tmp_path):
    assert re.search(cause, refusal(with_first_tree(files["x.json"], **{field: change}), tmp_path))


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "cause"),
    [
        ("x.json", rb'"version":\[\d', b'"version":[9', "Upgrade"),
        ("l.txt", rb"left_child=-?\d+", b"left_child=0", "cycle"),
        ("l.txt", rb"split_feature=\d+", b"split_feature=99", "feature that it lacks"),
        ("l.txt", rb"num_leaves=\d+", b"num_leaves=2000000000", "unlike lengths"),
        ("l.txt", rb"max_feature_idx=\d+", b"max_feature_idx=2000000000", "limit"),
        ("x.json", rb'"num_target":"1"', b'"num_target":"2000000000"', "limit"),
        ("c.cbm", rb"(?s)(?<=CBM1....).{400}", b"\xff" * 400, "catboost (refuses|crashes on) it"),
    ],
)
@pytest.mark.any_release
def test_a_wrong_header_or_index_is_named(name, pattern, replacement, cause, files, tmp_path):
    assert re.search(cause, refusal(re.sub(pattern, replacement, files[name], count=1), tmp_path))


@pytest.mark.parametrize("quantity", ["bytes in a model file", "trees", "features", "levels in a tree", "cells"])
@pytest.mark.parametrize("name", ["x.ubj", "l.txt", "c.json"])
def test_each_limit_applies_to_each_format(name, quantity, files, without_libraries, monkeypatch, tmp_path):
    monkeypatch.setitem(LIMITS, quantity, 1)
    assert f"limit is 1 {quantity}" in refusal(files[name], tmp_path)


@pytest.mark.parametrize("quantity", ["trees", "features"])
@pytest.mark.parametrize("name", ["x.json", "x.ubj", "l.txt", "c.json"])
def test_too_many_trees_or_features_are_refused_before_the_file_is_parsed(name, quantity, files, monkeypatch, tmp_path):
    monkeypatch.setitem(LIMITS, quantity, 1)
    assert f"limit is 1 {quantity}" in refusal(files[name] + b"\xff no parser takes this", tmp_path)


def test_other_files_are_told_apart(tmp_path):
    assert "pickle" in refusal(pickle.dumps({}), tmp_path)
    assert "save_model" in refusal(b"a,b\n1,2\n", tmp_path)
    assert "dump_model" in refusal(json.dumps(CASES["lightgbm"]().source.booster_.dump_model()).encode(), tmp_path)
    assert "damaged" in refusal(b'{"learner":' + b"[" * 100_000, tmp_path)
    for path, cause in ((tmp_path, "not a file"), (tmp_path / "absent.json", "Check the path")):
        with pytest.raises(tw.TablewrightError, match=cause):
            tw.compile(path)
