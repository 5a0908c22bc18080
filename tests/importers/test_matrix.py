"""Every case against its library's own predict, and then on every target."""

from functools import cache

import pytest

import tablewright as tw
from row_targets import ROW_TARGETS, disagreements, with_awkward_rows
from source_cases import CASES


@cache
def imported(name):
    return CASES[name]().check()


@pytest.fixture(scope="module", params=CASES)
def checked(request):
    return request.param, *imported(request.param)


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


@pytest.mark.any_release
@pytest.mark.parametrize("target", ROW_TARGETS)
def test_every_case_agrees_on_one_start_of_the_engine(target, tmp_path):
    cases = {name: (imported(name)[0], with_awkward_rows(*imported(name)), {}) for name in CASES}
    assert disagreements(target, cases, tmp_path) == {}
