"""Files that belong together, when their writing fails or crashes at any renaming."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tablewright as tw
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.files import write_together
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

NAMES = ("first", "second", "third")
RENAME = Path.replace


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name[0] != "."}


def write_set(folder, text, names=NAMES):
    write_together({folder / name: text for name in names})


def fail_renames(monkeypatch, folder, failing, error, after=False):
    """Renamings into or out of the folder are numbered from 0."""
    numbers = itertools.count()

    def rename(source, target):
        fails = folder in (source.parent, Path(target).parent) and next(numbers) in failing
        if after or not fails:
            RENAME(source, target)
        if fails:
            raise error

    monkeypatch.setattr(Path, "replace", rename)


@pytest.mark.parametrize("step", range(5))
@pytest.mark.parametrize(
    ("error", "after", "raised"),
    [(PermissionError(13, "Busy"), False, tw.TablewrightError), (KeyboardInterrupt(), True, KeyboardInterrupt)],
)
def test_a_failure_puts_everything_back(tmp_path, monkeypatch, step, error, after, raised):
    write_set(tmp_path, "old", ("first", "third", "notes"))
    fail_renames(monkeypatch, tmp_path, [step], error, after)
    with pytest.raises(raised):
        write_set(tmp_path, "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        ("first", "third", "notes"), "old"
    )


@pytest.mark.parametrize("step", range(1, 6))
def test_a_crash_loses_nothing_mixes_nothing_and_is_noticed(tmp_path, monkeypatch, step):
    write_set(tmp_path, "old")
    fail_renames(monkeypatch, tmp_path, range(step, 99), OSError(5, "Gone"))  # so nothing can be undone either
    with pytest.raises(tw.TablewrightError, match=r"first\.earlier back"):
        write_set(tmp_path, "new")
    monkeypatch.undo()
    left = contents(tmp_path)
    assert "first" not in left and len(set(left.values())) <= 1
    assert left | contents(tmp_path / "first.earlier") == dict.fromkeys(NAMES, b"old")
    with pytest.raises(tw.TablewrightError, match="cut short"):
        write_set(tmp_path, "newer")
    assert contents(tmp_path) == left


def model_of(value):
    grid = GridTable((Axis(0, np.array([0, 0, 1], np.int32)),), (Channel(0),), np.array([[0.0], [value]]))
    features, record = (NumericFeature("x", np.array([0.5])),), Record(objective="", source="")
    return tw.Model(features, TableSum(np.array([value]), (grid,)), "identity", record)


@pytest.mark.parametrize("write", [tw.build, tw.export_c, tw.export_csv])
def test_every_export_of_several_files_is_all_or_nothing(tmp_path, monkeypatch, write):
    monkeypatch.setenv("CC", "no-compiler")
    old, new = (replace(model_of(value), reference=(np.array([0, 0.5, 0.5]),)) for value in (1.0, 2.0))
    write(old, tmp_path)
    n_files = len(contents(tmp_path))
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    fail_renames(monkeypatch, tmp_path, [2 * n_files - 1], PermissionError(13, "Busy"))
    with pytest.raises(tw.TablewrightError, match="Busy"):
        write(new, tmp_path)
    assert contents(tmp_path) == before and len(list(tmp_path.iterdir())) == len(before)
    write(new, tmp_path)
    assert contents(tmp_path).keys() == before.keys() == {path.name for path in tmp_path.iterdir()}
    assert contents(tmp_path) != before and contents(tmp_path)["notes.txt"] == b"mine"


def test_build_notices_a_crash_before_it_trains(cli, tmp_path):
    (tmp_path / "model.json.earlier").mkdir()
    (tmp_path / "data.csv").write_text("never read")
    assert "cut short" in cli("build", tmp_path / "data.csv", "--target", "y", "-o", tmp_path).err
