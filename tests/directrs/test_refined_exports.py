import pytest

import tablewright as tw
from directrs_cases import case


@pytest.mark.parametrize(("objective", "slopes"), [("logistic", "path"), ("softmax", "all"), ("poisson", "global")])
def test_every_target_scores_and_explains_the_refined_model(objective, slopes, tmp_path):
    X, y, base = case(objective)
    model, outputs = tw.DirectRS(base, slopes=slopes).fit(X, y).model_, ["prediction", "raw", "contributions"]
    assert model.sums.slopes
    tw.export_c(model, tmp_path, outputs=outputs)
    tw.export_onnx(model, tmp_path / "model.onnx", outputs=outputs)
    (tmp_path / "model.sql").write_text(tw.export_sql(model, "duckdb", outputs=outputs, style="fast"))
    for name in ("model.c", "model.onnx", "model.sql"):
        outcome = tw.verify(model, tmp_path / name, data=X[:200])
        assert outcome.passed, str(outcome)
