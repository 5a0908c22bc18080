"""`tw.export` chooses the target by the suffix."""

import ctypes
import subprocess
from inspect import signature

import pytest

import tablewright as tw
from synthetic_models import random_model
from tablewright.targets.registry import TARGETS

MODEL = random_model(0, "log", n_grids=2, n_trees=1, depth=2)


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_is_written_by_its_suffix_and_verifies(tmp_path, name):
    suffixes = TARGETS[name].suffixes
    path = tw.export(MODEL, tmp_path / f"Tariff{suffixes[-1]}", outputs=["prediction", "raw"], exposure="years")
    assert sorted(file.name for file in tmp_path.iterdir()) == sorted(f"Tariff{suffix}" for suffix in suffixes)
    result = tw.verify(MODEL, path, max_probes=50)
    assert result.passed, str(result)
    assert (result.target, result.outputs, len(result.file_hashes)) == (name, ("prediction", "raw"), len(suffixes))


def test_an_unknown_suffix_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(tw.TablewrightError, match=r"End it in \.c, \.onnx"):
        tw.export(MODEL, tmp_path / "model.txt")


@pytest.mark.parametrize("name", TARGETS)
def test_an_option_of_another_target_or_of_none_is_refused_by_name(tmp_path, name):
    path = tmp_path / f"Tariff{TARGETS[name].suffixes[0]}"
    option, owner = ("dialect", "SQL") if name == "onnx" else ("inputs", "ONNX")
    with pytest.raises(tw.TablewrightError, match=f"{option}= is not an option.*It is for {owner}"):
        tw.export(MODEL, path, **{option: "matrix"})
    with pytest.raises(tw.TablewrightError, match="Did you mean 'outputs'"):
        tw.export(MODEL, path, output="raw")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["c", "onnx", "sql"])
def test_export_takes_every_option_of_a_targets_own_function(name):
    parameters = set(signature(getattr(tw, f"export_{name}")).parameters) - {"model", "path", "folder", "prefix"}
    assert parameters == {"outputs", "exposure", *TARGETS[name].options}


def test_c_gives_its_hash_at_run_time(tmp_path):
    source = tw.export(MODEL, tmp_path / "tariff.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "tariff.so", "-lm"], check=True)
    model_hash = ctypes.CDLL(str(tmp_path / "tariff.so")).tariff_model_hash
    model_hash.restype = ctypes.c_char_p
    assert model_hash().decode() == MODEL.hash
