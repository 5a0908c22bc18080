import hashlib
import json
import re
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper

import tablewright as tw
from synthetic_models import random_model, random_rows
from tablewright.verification import onnx_runner, verifying

KINDS = ("c", "onnx", "sql")


def export(kind, model, folder, **options):
    path = folder / f"model.{kind}"
    if kind == "c":
        tw.export_c(model, folder, **options)
    elif kind == "onnx":
        tw.export_onnx(model, path, **options)
    else:
        path.write_text(tw.export_sql(model, dialect="duckdb", source="data", style="fast", **options))
    return path


def forged(kind, model, other, folder):
    """An export of `other` that claims to be one of `model`."""
    path = export(kind, other, folder)
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes().replace(other.hash.encode(), model.hash.encode()))
    return path


def with_cell_changed(model, number, cell):
    tables = list(model.sums.tables)
    values = tables[number].values.copy()
    values[cell, 0] += 1e-9
    tables[number] = replace(tables[number], values=values)
    return replace(model, sums=replace(model.sums, tables=tuple(tables)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_artifact_passes_on_every_output(tmp_path, kind):
    model = random_model(0, "log", slopes=True, depth=3)
    path = export(kind, model, tmp_path, outputs=["prediction", "raw", "contributions"], exposure="years")
    result = tw.verify(model, path, pd.DataFrame(random_rows(model.features, 50)), max_probes=4000)
    assert result.passed and result, str(result)
    assert (result.data_rows, result.disagreeing_rows) == (50, 0)
    assert "passed" in str(result)
    record = json.loads(result.to_json())
    assert record["model_hash"] == model.hash
    assert record["file_hashes"][path.name] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert len(record["versions"]) > 3


@pytest.mark.parametrize("kind", KINDS)
def test_one_changed_leaf_fails_and_the_worst_row_is_in_it(tmp_path, kind):
    model = random_model(1, depth=6)
    table = model.sums.tables[-1]
    rarest = min(
        (share, leaf)
        for leaf, box in table.tree.boxes(model.features)
        if (share := np.prod([mask.mean() for mask in box.values()]))
    )[1]
    other = with_cell_changed(model, -1, rarest)
    result = tw.verify(model, forged(kind, model, other, tmp_path))
    assert result.status == "failed" and not result
    row = {name: [value] for name, value in result.worst_row.inputs.items()}
    assert other.predict(row) - model.predict(row) == pytest.approx(1e-9, rel=1e-3)
    assert "Worst row" in str(result) and "net income=" in str(result)


def test_a_change_to_any_stored_number_of_one_onnx_route_fails(tmp_path):
    model = random_model(2, n_grids=2, n_trees=0)
    path = export("onnx", model, tmp_path, inputs="matrix")
    original = path.read_bytes()

    def stored(proto):
        routes = {attribute.name: attribute.g for attribute in proto.graph.node[-1].attribute}
        walker = [node for node in routes["then_branch"].node if node.op_type == "TreeEnsemble"][-1]
        body = next(node for node in routes["else_branch"].node if node.op_type == "Loop").attribute[0].g
        cells = [node for node in body.node if node.op_type == "GatherElements"][-1].input[0]
        return [
            next(attribute.t for attribute in walker.attribute if attribute.name == "leaf_weights"),
            next(tensor for tensor in (*body.initializer, *proto.graph.initializer) if tensor.name == cells),
        ]

    for route in (0, 1):
        used = np.flatnonzero(numpy_helper.to_array(stored(onnx.load_from_string(original))[route]))
        for position in np.random.default_rng(0).choice(used, 12):
            tensor = stored(proto := onnx.load_from_string(original))[route]
            values = numpy_helper.to_array(tensor).copy()
            values.flat[position] += 1e-9
            tensor.raw_data = values.tobytes()
            onnx.save(proto, path)
            assert tw.verify(model, path).disagreeing_rows > 0


@pytest.mark.parametrize("kind", KINDS)
def test_an_artifact_that_does_not_run_fails(tmp_path, kind):
    model = random_model(3)
    path = export(kind, model, tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    result = tw.verify(model, path)
    assert result.status == "failed" and result.problem in str(result)


@pytest.mark.parametrize("kind", KINDS)
def test_an_artifact_of_another_model_fails(tmp_path, kind):
    result = tw.verify(random_model(4), export(kind, random_model(5), tmp_path))
    assert not result.passed and "another model" in str(result)


@pytest.mark.parametrize("kind", KINDS)
def test_an_artifact_of_an_earlier_version_shows_its_worst_row(tmp_path, kind):
    model = random_model(4)
    earlier = replace(model, sums=replace(model.sums, intercept=model.sums.intercept + 0.5))
    result = tw.verify(model, export(kind, earlier, tmp_path), max_probes=100)
    assert result.status == "failed" and "another model" in str(result) and "Worst row" in str(result)
    assert result.worst_row.actual - result.worst_row.expected == pytest.approx(0.5)


def test_another_models_artifact_fails_even_if_it_scores_alike(tmp_path):
    model = random_model(4)
    other = model.with_reference(random_rows(model.features, 5))
    result = tw.verify(model, export("onnx", other, tmp_path), max_probes=100)
    assert (result.status, result.disagreeing_rows) == ("failed", 0)


def test_c_is_found_by_its_header_or_folder_and_is_not_run_without_a_compiler(tmp_path, monkeypatch):
    model = random_model(6)
    export("c", model, tmp_path)
    for name in (tmp_path, tmp_path / "model.h"):
        result = tw.verify(model, name)
        assert result.passed and set(result.file_hashes) == {"model.c", "model.h"}
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    result = tw.verify(model, tmp_path)
    assert (result.status, result.passed) == ("not run", False)
    assert "was not run" in str(result)
    tw.export_c(model, tmp_path, prefix="second")
    with pytest.raises(tw.TablewrightError, match="several"):
        tw.verify(model, tmp_path)


@pytest.mark.parametrize("wrong", [123.0, np.nan, "error"])
def test_a_fault_on_a_users_row_is_located_but_not_recorded(tmp_path, monkeypatch, wrong):
    model = random_model(7)
    path, data = export("onnx", model, tmp_path), random_rows(model.features, 3000)
    data["region"][2500] = "Private Lane"
    real_run, sizes = onnx_runner.run, []

    def faulty_run(job):
        results, is_hit = real_run(job), job.columns["region"] == "Private Lane"
        sizes.append(len(is_hit))
        if is_hit.any() and wrong == "error":
            raise tw.TablewrightError("It cannot read 'Private Lane'.")
        results["prediction"][is_hit] = 0 if wrong == "error" else wrong
        return results

    monkeypatch.setattr(onnx_runner, "run", faulty_run)
    monkeypatch.setattr(verifying, "_NUMBERS_IN_A_BATCH", 8000)
    result = tw.verify(model, path, data)
    assert not result.passed and max(sizes) == 1000
    if wrong != "error":
        assert (result.worst_row.source, result.worst_row.index, result.disagreeing_rows) == ("data", 2500, 1)
    result.save(tmp_path / "record.json")
    assert json.loads(saved := (tmp_path / "record.json").read_text(), parse_constant=pytest.fail)["passed"] is False
    assert "Private Lane" not in saved
    assert "Private Lane" in str(result) and "Private Lane" in result.to_json(include_data=True)


def test_data_may_be_an_encoded_matrix_and_exposure_may_be_a_feature(tmp_path):
    model = random_model(8, "log")
    rows = model.encode(random_rows(model.features, 40))
    rows[:, 0] = 2.0
    result = tw.verify(model, export("onnx", model, tmp_path, exposure="age"), rows)
    assert result.passed and result.data_rows == 40


def test_bad_arguments_are_errors_and_not_verdicts(tmp_path):
    model = random_model(9, "log")
    path = export("onnx", model, tmp_path, exposure="years")
    (tmp_path / "plain.sql").write_text("SELECT 1")
    for arguments, options, message in [
        ((model, tmp_path / "absent.onnx"), {}, "Cannot read"),
        ((model, tmp_path / "plain.sql"), {}, "no readable Tablewright manifest"),
        ((model, tmp_path), {}, "no exported C files"),
        ((42, path), {}, "takes a compiled model"),
        ((model, path, {"age": [1.0]}), {}, "no column 'net income'"),
        ((model, path, random_rows(model.features, 1) | {"years": [-1.0]}), {}, "years is -1.0"),
        ((model, path), {"max_probes": -1}, "max_probes=-1"),
    ]:
        with pytest.raises(tw.TablewrightError, match=re.escape(message)):
            tw.verify(*arguments, **options)
