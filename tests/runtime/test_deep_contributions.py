"""Trees that are explained at scoring time give what their tables would, in Python and in every export."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, random_model, random_rows
from tablewright.review.scorecards import shortfalls
from tablewright_runtime import contributions, model_outputs
from tablewright_runtime.tables import TableSum


@pytest.fixture
def all_deep(monkeypatch):
    monkeypatch.setattr(model_outputs, "by_feature", lambda *parts: contributions.by_feature(*parts, 0))
    monkeypatch.setattr(shortfalls, "_STORED_NUMBERS", 0)


@given(st.integers(0, 10_000), st.sampled_from([1, 3]), st.sampled_from([3, 500]))
def test_a_walk_gives_the_values_of_the_tables(seed, n_outputs, n_reference_rows):
    model = random_model(seed, n_outputs=n_outputs, slopes=True, depth=7)
    model = model.with_reference(random_rows(model.features, n_reference_rows, seed))
    rows = random_rows(model.features, 70)
    sums, base, deep = contributions.by_feature(model.sums, model.features, model.reference, 0)
    walked = model.evaluate(replace(model.output("contributions"), sums=sums, deep=deep), model.encode(rows))
    assert_agree(walked, model.contributions(rows).values)
    assert_agree(base.squeeze(), np.asarray(model.contributions(rows).base))


@pytest.mark.parametrize("name", ["model.c", "model.onnx", "model.sql"])
def test_exports_verify_even_on_large_amounts(all_deep, tmp_path, name):
    model = random_model(3, n_outputs=3, depth=6)
    tables = tuple(replace(table, values=table.values * 1e6) for table in model.sums.tables)
    model = replace(model, sums=TableSum(model.sums.intercept, tables))
    assert model.output("contributions").deep
    result = tw.verify(model, tw.export(model, tmp_path / name, outputs=["contributions"]), max_probes=300)
    assert result.status == "passed", result


def test_only_a_target_of_look_ups_refuses_what_is_too_large_for_tables(all_deep, monkeypatch, tmp_path):
    monkeypatch.setattr(contributions, "MOST_NUMBERS", 0)
    model = random_model(3, depth=7)
    with pytest.raises(tw.TablewrightError, match="too large to write as tables"):
        tw.export_sql(model, outputs=["contributions"])
    assert tw.export_c(model, tmp_path, outputs=["contributions"]).exists()
    extension = tw.export(model, tmp_path / "scorer", outputs=["contributions"], dialect="sqlite", form="extension")
    assert tw.verify(model, extension, max_probes=100).status == "passed"


@pytest.fixture(scope="module")
def applicants():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6)).round(1)
    X[rng.random(X.shape) < 0.05] = np.nan
    known = np.nan_to_num(X)
    y = rng.random(len(X)) < 1 / (1 + np.exp(-known[:, 0] - known[:, 1] * known[:, 2]))
    source = lightgbm.LGBMClassifier(n_estimators=6, num_leaves=16, n_jobs=1, verbose=-1).fit(X, y.astype(int))
    return tw.compile(source, X), X


@pytest.mark.parametrize("baseline", ["mean", "max"])
def test_a_card_gives_the_same_reasons_without_storing_them(applicants, monkeypatch, tmp_path, baseline):
    model, X = applicants
    options = {"baseline": baseline, "reason_codes": {("Column_0", None): "No history"}, "unknown": "refuse"}
    stored = tw.scorecard(model, X, **options)
    monkeypatch.setattr(shortfalls, "_STORED_NUMBERS", 0)
    tw.scorecard(model, X, **options).save(tmp_path / "card.json")
    card = tw.load(tmp_path / "card.json")
    assert card.output("reasons").deep and not stored.output("reasons").deep
    assert "No history" in card.reasons(X) and (card.reasons(X) == stored.reasons(X)).all()
    for name in ("card.c", "card.onnx"):
        result = tw.verify(card, tw.export(card, tmp_path / name, outputs=["reasons"]), X[:300], max_probes=300)
        assert result.status == "passed", result
