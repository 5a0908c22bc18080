"""Every case against its library's own predict, and then on every target."""

import pytest

import tablewright as tw
from source_cases import CASES


@pytest.mark.parametrize("name", CASES)
def test_every_target_predicts_as_the_library_does(name, tmp_path):
    model, rows = CASES[name]().check()
    model.save(tmp_path / "model.json")
    tw.export_c(model, tmp_path)
    tw.export_onnx(model, tmp_path / "model.onnx")
    (tmp_path / "model.sql").write_text(tw.export_sql(model, "sqlite" if len(name) % 2 else "duckdb"), "utf-8")
    for artifact in ("model.c", "model.onnx", "model.sql"):
        result = tw.verify(model, tmp_path / artifact, data=rows, max_probes=200)
        assert result.passed, str(result)
