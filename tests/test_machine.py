"""Full disks, signals, and engines that run out of room."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import duckdb
import numpy as np
import pytest

import tablewright as tw
from tablewright.targets.onnx import exporting as onnx_exporting
from tablewright.verification.sql_engines import IN_PROCESS
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

BINS = 300
MODEL = tw.Model(
    (NumericFeature("x", np.arange(BINS - 2.0)),),
    TableSum(
        np.zeros(1),
        (GridTable((Axis(0, np.arange(BINS, dtype=np.int32)),), (Channel(0),), np.sqrt(np.arange(BINS))[:, None]),),
    ),
    "identity",
    Record(objective="squared_error", source="a test"),
    reference=(np.full(BINS, 1 / BINS),),
)
TOOL = [sys.executable, "-B", "-m", "tablewright"]
ENDLESS = "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n)"


@pytest.fixture
def folder(tmp_path):
    MODEL.save(tmp_path / "model.json")
    (tmp_path / "rows.csv").write_text("x\n1\n2\n")
    (tmp_path / "scratch").mkdir()
    return tmp_path


def run(folder, *arguments, **options):
    environment = os.environ | {"TMPDIR": str(folder / "scratch")}
    return subprocess.run(
        [*TOOL, *arguments], cwd=folder, env=environment, stderr=subprocess.PIPE, text=True, **options
    )


def test_a_full_standard_output_is_named(folder):
    with Path("/dev/full").open("w") as full:
        ended = run(folder, "score", "model.json", "rows.csv", stdout=full)
    assert ended.returncode == 1 and "Traceback" not in ended.stderr and "Exception" not in ended.stderr
    assert ended.stderr.splitlines()[-1].startswith("Error: Cannot write to standard output: No space left")


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("workbook export model.json -o out/rates.xlsx", "scratch"),
        ("build rows.csv --model model.json -o out", "out/model.json"),
    ],
)
def test_a_full_disk_gives_one_line_with_the_place_and_leaves_nothing(command, place, folder):
    ended = run(folder, *command.split(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)))
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and f"{place}: File too large" in line
    assert not [*folder.glob("out/*"), *folder.glob("scratch/*")]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_build_quietly_and_leaves_nothing(number, folder):
    (folder / "cc").write_text(f"#!/bin/sh\nkill -{number.name[3:]} $PPID\nexec sleep 60\n")
    (folder / "cc").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", str(folder / "cc"))
        command = ("build", "rows.csv", "--model", "model.json", "-o", "out")
        ended = run(folder, *command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert (ended.returncode, ended.stderr) == (128 + number, "")
    assert not (folder / "out").exists() and not list(folder.glob("scratch/*"))


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_ctrl_c_is_heard_during_a_query_and_stops_it(dialect, monkeypatch, tmp_path):
    (tmp_path / "model.sql").write_text(tw.export_sql(MODEL, dialect))
    fetch, threads = IN_PROCESS[dialect].fetch, []

    def endless(session, _):
        threads.append(threading.current_thread())
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        return fetch(session, f"SELECT {ENDLESS}")

    monkeypatch.setattr(IN_PROCESS[dialect], "fetch", endless)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        tw.verify(MODEL, tmp_path / "model.sql")
    signal.signal(signal.SIGINT, earlier)
    threads[0].join(30)
    assert not threads[0].is_alive()


def statuses(folder):
    return {name: record["status"] for name, record in json.loads((folder / "verification.json").read_text()).items()}


def test_engines_that_run_out_of_memory_cost_build_nothing_else(monkeypatch, tmp_path):
    connect = duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda config: connect(config=config | {"memory_limit": "100KB"}))
    monkeypatch.setenv("CC", "sh -c 'kill -KILL $$'")
    result = tw.build(MODEL, tmp_path)
    assert statuses(tmp_path) == {"model.c": "not run", "model.onnx": "passed", "model.sql": "not run"}
    assert "ONNX agrees with the model" in str(result) and "Out of Memory" in str(result)


def test_a_temporary_folder_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    result = tw.build(MODEL, tmp_path / "out", outputs=["raw"])
    assert statuses(tmp_path / "out")["model.c"] == "not run" and f"{tmp_path / 'gone'}: No such" in str(result)


def test_an_artifact_past_its_limit_is_left_out_and_so_is_an_earlier_one(monkeypatch, tmp_path):
    (tmp_path / "model.onnx").write_text("of an earlier model")
    monkeypatch.setattr(onnx_exporting, "_MOST_BYTES", 10)
    result = tw.build(MODEL, tmp_path)
    assert statuses(tmp_path) == {"model.c": "passed", "model.onnx": "left out", "model.sql": "passed"}
    assert "model.onnx was left out. The tables take" in str(result)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(result.files) and "model.onnx" not in result.files
