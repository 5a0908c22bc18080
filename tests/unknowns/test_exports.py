"""The count of unknown inputs, and refusal, in C and ONNX. `tests/sql` has the databases."""

import ctypes
import subprocess

import numpy as np
import onnxruntime
import pytest

import tablewright as tw
from synthetic_models import assert_agree
from unknown_cases import mixed_rows, with_rule

ROWS, COUNTS = mixed_rows()
EVERY_OUTPUT = ["unknowns", "prediction", "raw", "contributions", "points", "reasons"]


def exported(model, target, folder, **options):
    if target == "c":
        return tw.export_c(model, folder, **options)
    tw.export_onnx(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


@pytest.mark.parametrize("target", ["c", "onnx"])
@pytest.mark.parametrize("rule", ["worst", "refuse"])
def test_every_output_of_a_card_verifies(tmp_path, rule, target):
    card = tw.scorecard(with_rule(rule, n_trees=1, depth=3)[1], integer=True)
    result = tw.verify(card, exported(card, target, tmp_path, outputs=EVERY_OUTPUT), ROWS, max_probes=300)
    assert result.passed, str(result)


@pytest.mark.parametrize("target", ["c", "onnx"])
@pytest.mark.parametrize(("link", "n_outputs", "exposure"), [("log", 1, "years"), ("softmax", 3, None)])
def test_a_refusing_prediction_verifies(tmp_path, target, link, n_outputs, exposure):
    model = with_rule("refuse", link=link, n_outputs=n_outputs, n_trees=1)[1]
    result = tw.verify(model, exported(model, target, tmp_path, exposure=exposure), ROWS, max_probes=300)
    assert result.passed, str(result)


def test_c_gives_a_status_and_still_scores_the_other_rows(tmp_path):
    plain, model = with_rule("refuse")
    source = tw.export_c(model, tmp_path, outputs=["prediction", "unknowns"])
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source, "-o", tmp_path / "model.so", "-lm"], check=True)
    library = ctypes.CDLL(str(tmp_path / "model.so"))

    def call(function, rows):
        rows, out = np.ascontiguousarray(rows), np.empty(len(rows))
        return function(
            ctypes.c_void_p(rows.ctypes.data), ctypes.c_size_t(len(rows)), ctypes.c_void_p(out.ctypes.data)
        ), out

    status, found = call(library.model_predict_batch, model.encode(ROWS))
    assert status == 3 and np.array_equal(np.isnan(found), COUNTS > 0)
    assert_agree(found[COUNTS == 0], plain.predict(ROWS)[COUNTS == 0])
    assert call(library.model_predict_batch, model.encode(ROWS)[COUNTS == 0])[0] == 0
    status, found = call(library.model_unknowns_batch, model.encode(ROWS))
    assert status == 0 and found.tolist() == COUNTS.tolist()


def test_onnx_gives_nan(tmp_path):
    model = with_rule("refuse")[1]
    path = exported(model, "onnx", tmp_path, inputs="matrix", outputs=["prediction", "unknowns"])
    found, counts = onnxruntime.InferenceSession(path).run(None, {"features": np.ascontiguousarray(model.encode(ROWS))})
    assert counts.tolist() == COUNTS.tolist() and np.array_equal(np.isnan(found), COUNTS > 0)


@pytest.mark.parametrize(
    ("right", "wrong"), [("= NAN;", "= 0;"), ("status = 3;", ""), ("1 / (1 + bounded_exp", "1 / (2 + bounded_exp")]
)
def test_verify_notices_a_wrong_refusal_and_still_checks_results(tmp_path, right, wrong):
    model = with_rule("refuse", n_trees=0)[1]
    source = tw.export_c(model, tmp_path)
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    assert tw.verify(model, source, max_probes=100).status == "failed"
