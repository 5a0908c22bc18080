import csv
import datetime
import uuid
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import pytest

from synthetic_models import AWKWARD_LABELS, random_model
from tablewright.datafiles import DataNote, delimited, score_file
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.record import Record

N = 3000
MODEL = replace(random_model(3, "log"), record=Record(objective="poisson", source="test", takes_exposure=True))


@pytest.fixture
def book(tmp_path, monkeypatch):
    """Rows, saved as a CSV file that takes many batches."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**14)
    rng = np.random.default_rng(0)
    table = pa.table(
        {
            "id": [f"{number:05d}" for number in rng.permutation(N)],
            "remark": rng.choice(["NA", " 1.50 ", "a,b"], N, p=[0.5, 0.499, 0.001]),
            "age": pa.array(rng.normal(40, 15, N), mask=rng.random(N) < 0.1),
            "net income": rng.lognormal(10, 2, N),
            "months": rng.integers(-9, 40, N),
            "region": rng.choice([*AWKWARD_LABELS, "Mars"], N),
            "branch": rng.choice([10, 20, 30, 40], N),
            "select": rng.choice(["no", "yes"], N),
            "unused": np.zeros(N),
            "years": rng.random(N),
        }
    )
    arrow_csv.write_csv(table, tmp_path / "book.csv")
    return table, tmp_path / "book.csv"


def read_back(path, separator=","):
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize(("name", "separator"), [("scores.csv", ","), ("scores.tsv", "\t")])
def test_scores_are_exact_and_in_order_and_keys_are_as_typed(book, tmp_path, name, separator):
    table, path = book
    scored = score_file(MODEL, path, tmp_path / name, outputs=["prediction", "raw"], exposure="years")
    found = read_back(tmp_path / name, separator)
    assert list(found) == ["id", "remark", "years", "prediction", "raw"]
    assert (found["id"], found["remark"]) == (table["id"].to_pylist(), table["remark"].to_pylist())
    assert list(map(float, found["prediction"])) == MODEL.predict(table, exposure=table["years"]).tolist()
    assert list(map(float, found["raw"])) == MODEL.predict_raw(table).tolist()
    new_region, new_branch = np.asarray(table["region"]) == "Mars", np.asarray(table["branch"]) == 40
    assert (scored.rows, scored.rows_with_unseen) == (N, (new_region | new_branch).sum())
    assert scored.unseen_by_feature == {"region": new_region.sum(), "branch": new_branch.sum()}
    assert "such as 'Mars'" in str(scored)


def test_parquet_to_parquet_with_several_classes(book, tmp_path):
    table, model = book[0], random_model(4, "softmax", n_outputs=3)
    pq.write_table(table.append_column("tags", pa.array([[1]] * N)), tmp_path / "book.parquet")
    score_file(model, tmp_path / "book.parquet", tmp_path / "scores.parquet", keys=["months", "id"])
    found = pq.read_table(tmp_path / "scores.parquet")
    assert found.select(["months", "id"]) == table.select(["months", "id"])
    assert np.array_equal(np.column_stack(found.columns[2:]), model.predict(table))


def test_keys_of_parquets_own_types_become_text_in_csv(book, tmp_path):
    key = uuid.UUID(int=7)
    extras = {"uuid": pa.array([key.bytes], pa.uuid()), "day": [datetime.date(2024, 2, 1)], "big": [2**62 + 1]}
    row = book[0].select(MODEL.feature_names)[:1].to_pydict() | {"months": [2**62 + 1], "blob": [b"\xff"]}
    pq.write_table(pa.table(row | extras), tmp_path / "book.parquet")
    score_file(MODEL, tmp_path / "book.parquet", tmp_path / "scores.csv")
    assert (tmp_path / "scores.csv").read_text().startswith(f"uuid,day,big,prediction\n{key},2024-02-01,{2**62 + 1},")


def test_a_fault_in_the_last_row_leaves_the_earlier_scores(book, tmp_path):
    _, path = book
    with path.open("a") as file:
        file.write("x,x,old,1,1,a,10,no,0,1\n")
    (output := tmp_path / "scores.csv").write_text("earlier")
    with pytest.raises(TablewrightError, match=f"row {N + 2}: 'age' holds 'old'"):
        score_file(MODEL, path, output)
    assert output.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {path, output}


def test_no_rows_give_a_header_and_an_old_prediction_is_replaced(tmp_path):
    (path := tmp_path / "none.csv").write_text(",".join(["id", "prediction", *MODEL.feature_names]) + "\n")
    assert score_file(MODEL, path, tmp_path / "scores.csv").rows == 0
    assert (tmp_path / "scores.csv").read_text() == "id,prediction\n"
    with pytest.raises(TablewrightError, match="'prediction' is also the name of a result"):
        score_file(MODEL, path, tmp_path / "scores.csv", keys=["prediction"])


def test_the_data_is_never_overwritten_under_any_name(book, tmp_path):
    _, path = book
    (link := tmp_path / "link.csv").symlink_to(path)
    with pytest.raises(TablewrightError, match="would be lost"):
        score_file(MODEL, path, link)


def test_a_row_past_the_limit_is_refused(book):
    _, path = book
    with path.open("a") as file:
        file.write("x" * 2**16 + ",x,1,1,1,a,10,no,0,1\n")
    with pytest.raises(TablewrightError, match="longer than the limit"):
        score_file(MODEL, path, path.with_name("scores.csv"))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_text_that_a_spreadsheet_would_run_is_marked_as_text_in_csv_only(book, tmp_path, kind):
    formulas, others = (
        ["=1+1", " =A1", "@home", "+1-555-0100", "-A12", '=T("a,b")'],
        ["-1,5", "+4E-2", "-3%", "-", "a=b"],
    )
    table = book[0].select(MODEL.feature_names)[:11].append_column("=key", pa.array(formulas + others, kind))
    pq.write_table(table, tmp_path / "book.parquet")
    with pytest.warns(DataNote, match="would run as a formula"):
        score_file(MODEL, tmp_path / "book.parquet", tmp_path / "scores.csv")
    assert read_back(tmp_path / "scores.csv")["'=key"] == [f"'{text}" for text in formulas] + others
    score_file(MODEL, tmp_path / "book.parquet", tmp_path / "scores.parquet")
    assert pq.read_table(tmp_path / "scores.parquet")["=key"].to_pylist() == formulas + others
