"""Every case against its library's own predict, and then on every target."""

import pytest

import tablewright as tw
from source_cases import CASES


@pytest.fixture(scope="module", params=CASES)
def checked(request):
    return request.param, *CASES[request.param]().check()


def test_the_import_is_checked_on_generated_rows(checked):
    _, model, _ = checked
    assert model.record.settings["import_check_rows"] > 0


@pytest.mark.any_release
def test_every_target_predicts_as_the_library_does(checked, tmp_path):
    name, model, rows = checked
    model.save(tmp_path / "model.json")
    tw.export_c(model, tmp_path)
    tw.export_onnx(model, tmp_path / "model.onnx")
    tw.export(model, tmp_path / "fast.sql", dialect="sqlite" if len(name) % 2 else "duckdb", style="fast")
    plain = [tw.export(model, tmp_path / "plain.sql", dialect="sqlite").name] if model.sums.cells <= 500 else []
    for artifact in ("model.c", "model.onnx", "fast.sql", *plain):
        result = tw.verify(model, tmp_path / artifact, data=rows, max_probes=200)
        assert result.passed, str(result)
