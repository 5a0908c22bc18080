import datetime
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from synthetic_models import random_model
from tablewright.datafiles import DataNote, read_labelled
from tablewright_runtime.errors import TablewrightError

FIXTURES = Path(__file__).parents[2] / "fixtures"
N = 200
RNG = np.random.default_rng(0)


def saved(tmp_path, **columns):
    table = pa.table({"x": np.arange(N) % 7 * 1.5, **columns, "y": np.arange(N) % 2})
    pq.write_table(table, path := tmp_path / "data.parquet")
    return path


def test_the_motor_portfolio_is_split_into_its_roles():
    with pytest.warns(DataNote, match="Left out 'policy_id'"):
        rows = read_labelled(FIXTURES / "motor_policies.csv", "Claims", exposure="exposure", drop=["fuel"])
    assert rows.X.column_names == ["driver_age", "vehicle_age", "power", "bonus_malus", "area"]
    assert (rows.y.dtype, rows.exposure.max(), rows.sample_weight) == (np.int64, 1, None)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(N) * 7 + 1000),
        ("n", RNG.permutation(N)),
        ("IDpol", RNG.integers(10**9, size=N)),
        ("customerId", RNG.integers(60, size=N)),
        ("account number", RNG.integers(10**9, size=N)),
        ("name", [f"person {number}" for number in range(N)]),
        ("opened", ["01/02/2024", "13/02/2024"] * (N // 2)),
    ],
)
def test_ids_and_dates_are_left_out_aloud_unless_kept(tmp_path, name, values):
    path = saved(tmp_path, **{name: values})
    with pytest.warns(DataNote, match=f"Left out '{name}'"):
        assert read_labelled(path, "y").X.column_names == ["x"]
    assert read_labelled(path, "y", keep=[name]).X.column_names == ["x", name]
    assert read_labelled(path, "y", features=[name.upper()]).X.column_names == [name]


def test_empty_and_temporal_columns_are_left_out(tmp_path):
    path = saved(tmp_path, blank=[None] * N, day=[datetime.date(2024, 1, 1)] * N)
    with pytest.warns(DataNote, match="Left out '(blank|day)'"):
        assert read_labelled(path, "y").X.column_names == ["x"]


@pytest.mark.filterwarnings("error")
def test_amounts_and_codes_are_not_taken_for_ids(tmp_path):
    columns = {"paid": RNG.integers(10**9, size=N), "branch_id": RNG.integers(5, size=N), "mach_number": RNG.random(N)}
    assert read_labelled(saved(tmp_path, **columns), "y").X.column_names == ["x", *columns]


def test_a_declared_missing_code_applies_to_stored_numbers(tmp_path):
    rows = read_labelled(saved(tmp_path, age=[-999, 30] * (N // 2)), "y", missing=["-999"])
    assert rows.X["age"].to_pylist()[:2] == [None, 30]


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        ("x,y\n1,0\n2,NA\n", {}, "row 3: 'y' holds 'NA', but every row needs a target"),
        ("x,y,w\n1,0,1\n2,1,-1\n", {"weight": "w"}, "row 3: 'w' holds '-1', but it must be a number of 0 or more"),
        ("x,y,e\n1,0,1\n2,1,\n", {"exposure": "e"}, "row 3: 'e' holds nothing"),
        ("x,y\n1,0\n", {"features": ["x", "y"]}, "is the target, so it cannot be a feature"),
        ("x,y\n1,0\n", {"drop": ["x"]}, "no column to learn from"),
        ("x,yy\n1,0\n", {}, "no column 'y'. Did you mean 'yy'"),
    ],
)
def test_faulty_roles_are_refused(tmp_path, text, roles, message):
    (path := tmp_path / "data.csv").write_text(text)
    with pytest.raises(TablewrightError, match=message):
        read_labelled(path, "y", **roles)


@pytest.mark.filterwarnings("ignore::tablewright.datafiles.DataNote")
def test_a_target_is_read_as_the_models_classes(tmp_path):
    model = random_model(0, "logit")
    model = replace(model, record=type(model.record)(objective="logistic", source="test", classes=("01", "bad")))
    header = ",".join([*model.feature_names, "y"])
    (path := tmp_path / "data.csv").write_text(f"{header}\n1,1,1,a,10,no,1,BAD\n1,1,1,a,10,no,1,01\n")
    assert read_labelled(path, "y", model=model).y.tolist() == ["bad", "01"]
