"""What the generated files accept and refuse, how they read, and that `verify` notices a changed one."""

import json
import math
import re
import subprocess
from dataclasses import replace
from decimal import Decimal
from runpy import run_path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from row_targets import LANGUAGES, ROW_TARGETS, disagreements, runner_of
from synthetic_models import assert_agree, naive_sums, random_model, random_rows
from tablewright.verification.artifacts import find_artifact
from tablewright.verification.batches import Job
from tablewright_runtime.features import NO_CLIP, NumericFeature, TextFeature
from tablewright_runtime.notation import Notation
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

ROW = {"age": 41, "paid": 1250, "town": "b"}


def small(labels=("a", "b")):
    features = (
        NumericFeature("age", np.array([30.0, 50.0])),
        NumericFeature("paid", np.array([100.0]), notation=Notation(decimal=",", separators=".")),
        TextFeature("town", labels),
        NumericFeature("unused"),
    )
    grids = tuple(
        GridTable(
            (Axis(c, np.arange(f.n_bins, dtype=np.int32)),), (Channel(0),), np.arange(f.n_bins)[:, None] * 10.0**c
        )
        for c, f in enumerate(features[:3])
    )
    return replace(random_model(0), features=features, sums=TableSum(np.array([0.125]), grids), reference=None)


# A change to the row, and the result or the words of the error.
CHANGES = [
    ({}, 222.125),
    ({"age": " 4.1e1 ", "extra": "ignored"}, 222.125),
    ({"age": True}, 221.125),
    ({"age": None, "paid": " ", "town": ""}, 0.125),
    ({"town": "B"}, 322.125),
    ({"age": "0x29"}, "age. takes a number"),
    ({"paid": "1.250"}, 222.125),
    ({"paid": "1,250"}, 212.125),
    ({"paid": "0.48"}, "paid. takes a number"),
    ({"town": 2}, "town. takes a label as text"),
]


def test_python_reads_raw_values_and_names_mistakes(tmp_path):
    module = run_path(str(tw.export(small(), tmp_path / "model.py")))
    assert module["INPUTS"] == list(ROW)
    for change, due in [*CHANGES, ({"age": Decimal(41)}, 222.125), ({"age": np.float32(41), "town": math.nan}, 22.125)]:
        if isinstance(due, float):
            assert module["predict"](ROW | change) == due
        else:
            with pytest.raises(ValueError, match=due):
                module["predict"](ROW | change)
    with pytest.raises(ValueError, match="no 'age'"):
        module["predict"]({"Age": 41, "paid": 0, "town": "a"})


def test_javascript_reads_raw_values_and_names_mistakes(tmp_path):
    tw.export(small(), tmp_path / "model.js").rename(tmp_path / "model.mjs")
    rows = [*(ROW | change for change, _ in CHANGES), {"Age": 41}]
    script = f"""import {{ predict }} from "./model.mjs";
        const tried = (row) => {{ try {{ return predict(row); }} catch (error) {{ return error.message; }} }};
        console.log(JSON.stringify([...{json.dumps(rows)}, {{ age: undefined }}].map(tried)));"""
    found = json.loads(subprocess.check_output(["node", "--input-type=module", "-e", script], cwd=tmp_path))
    for result, due in zip(found, [*(due for _, due in CHANGES), 'no "age"', 'no "age"'], strict=True):
        assert result == due if isinstance(due, float) else re.search(due, result)


@pytest.mark.parametrize("target", LANGUAGES)
def test_numbers_are_read_in_the_notation_of_training(tmp_path, target):
    written = {
        Notation(unit="$", separators=",", words=(("N/A", None),)): ["$1,250.5", "($950)", " -$12,34,567", "N/A", "7"],
        Notation(unit="€", decimal=",", separators="\u00a0."): ["1.250 €", "1\u00a0250,5\u00a0€", "\u22123€", "", "0"],
        Notation(unit="%", words=((".", None), ("TRUE", 1.0))): ["12.5%", "-3 %", ".", "TRUE", ".5%"],
    }
    features = tuple(NumericFeature(f"x{n}", notation=notation, clip=NO_CLIP) for n, notation in enumerate(written))
    slopes = tuple(
        GridTable((Axis(n, np.zeros(2, np.int32)),), (Channel(0, "slope", n),), np.array([[n + 1.0]])) for n in range(3)
    )
    model = replace(small(), features=features, sums=TableSum(np.zeros(1), slopes))
    path = tw.export(model, tmp_path / f"Model.{target}")
    columns = {f"x{n}": np.array(texts, object) for n, texts in enumerate(written.values())}
    found = runner_of(target).run(Job(model, path, find_artifact(path).manifest, columns, None))
    assert np.ravel(found["prediction"]).tolist() == [3788.0, 1542.0, -1234573.0, 3.0, 8.5]


@pytest.mark.parametrize("target", LANGUAGES)
def test_an_exposure_that_is_a_feature_is_read_in_its_notation(tmp_path, target):
    feature = NumericFeature("insured", notation=Notation(decimal=",", separators=".", words=(("WAHR", 1.0),)))
    model = replace(random_model(0, "log"), features=(feature,), sums=TableSum(np.zeros(1), ()), reference=None)
    path = tw.export(model, tmp_path / f"Model.{target}", exposure="insured")
    columns = {"insured": np.array(["250.000", "0,5", "WAHR"], object)}
    found = runner_of(target).run(Job(model, path, find_artifact(path).manifest, columns, None))
    assert np.ravel(found["prediction"]).tolist() == [250_000, 0.5, 1]


@pytest.mark.parametrize("exposure", [-1.0, math.inf, None])
def test_a_bad_exposure_is_refused(tmp_path, exposure):
    model = replace(small(), link="log", record=random_model(0, "log").record)
    predict = run_path(str(tw.export(model, tmp_path / "model.py", exposure="years")))["predict"]
    with pytest.raises(ValueError, match="finite and not negative"):
        predict(ROW | {"years": exposure})


def test_typescript_checks_calls_against_the_declarations(card, loans, tmp_path):
    tw.export(card, tmp_path / "card.js", outputs=["points", "reasons", "contributions"])
    row = {name: loans.X[name][0].as_py() for name in card.feature_names}
    (tmp_path / "use.ts").write_text(f"""import {{ Row, points, reasons, modelHash }} from "./card";
        const row: Row = {json.dumps(row)};
        const results: [number, (string | null)[], string] = [points(row), reasons(row), modelHash()];
        // @ts-expect-error
        points({{ ...row, home: 3 }});
        // @ts-expect-error
        points({{ age: 41 }});""")
    subprocess.run(["tsc", "--strict", "--noEmit", "--lib", "es5", "use.ts"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("target", LANGUAGES)
def test_a_card_has_a_line_for_each_band_with_its_points(card, loans, tmp_path, target):
    text = tw.export(card, tmp_path / f"Card.{target}", outputs="points").read_text("ascii")
    lines = {(float(points), band) for points, band in re.findall(r"(?m)^ +(-?\d+\.0), +(?:#|//) (.*)$", text)}
    bands = tw.bands(card, loans.X, target=loans.y).to_pylist()
    assert len(bands) > 40
    for band in bands:
        assert any(points == band["points"] and band["band"].split(", or ")[0] in words for points, words in lines), (
            band
        )


@given(seed=st.integers(0, 10**6), n_trees=st.sampled_from([2, 200]), slopes=st.booleans(), n_outputs=st.integers(1, 2))
def test_python_agrees_with_the_naive_evaluator(tmp_path_factory, seed, n_trees, slopes, n_outputs):
    model = random_model(seed, n_outputs=n_outputs, slopes=slopes, n_trees=n_trees, depth=3)
    raw = run_path(str(tw.export(model, tmp_path_factory.mktemp("drawn") / "model.py", outputs="raw")))["raw"]
    rows = random_rows(model.features, 5, seed)
    found = [raw(dict(zip(rows, values, strict=True))) for values in zip(*rows.values(), strict=True)]
    assert_agree(np.reshape(found, (5, -1)), naive_sums(model.features, model.sums, rows))


def test_java_compiles_past_the_limits_of_a_method_a_class_and_a_string(tmp_path):
    rng = np.random.default_rng(0)
    model = small(tuple(f"label {number}" for number in range(35_000)))
    pairs = (Axis(0, np.arange(4, dtype=np.int32)), Axis(1, np.arange(3, dtype=np.int32)))
    grids = [GridTable(pairs, (Channel(0), Channel(1)), rng.normal(size=(12, 2))) for _ in range(1500)]
    model = replace(model, sums=TableSum(np.zeros(2), (*model.sums.tables, *grids)))
    case = model, random_rows(model.features, 50), {"package": "com.example.pricing"}
    assert disagreements("java", {"large": case}, tmp_path) == {}


@pytest.mark.parametrize("target", ROW_TARGETS)
def test_a_file_with_one_wrong_cell_fails(tmp_path, target):
    path = tw.export(small(), tmp_path / f"Model.{target}")
    assert path.read_text().count("200.0") == 1
    path.write_text(path.read_text().replace("200.0", "200.000001"))
    result = tw.verify(small(), path)
    assert result.status == "failed" and result.worst_row.inputs["town"] == "b"


@pytest.mark.parametrize("target", ROW_TARGETS)
def test_a_file_that_is_cut_short_fails_with_the_engines_complaint(tmp_path, target):
    path = tw.export(small(), tmp_path / f"Model.{target}")
    path.write_text(path.read_text().partition("200.0")[0])
    result = tw.verify(small(), path)
    assert result.status == "failed" and re.search("does not run: .*(SyntaxError|error:|SAXParse)", result.problem)


def test_a_file_that_gives_another_hash_fails(tmp_path):
    path = tw.export(small(), tmp_path / "model.py")
    path.write_text(path.read_text().replace(f'return "{small().hash}"', 'return "other"'))
    assert "hash that it gives" in tw.verify(small(), path).problem


@pytest.mark.parametrize("target", ["js", "java", "pmml"])
def test_without_its_engine_a_file_is_not_run(tmp_path, monkeypatch, target):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert tw.verify(small(), tw.export(small(), tmp_path / f"Model.{target}")).status == "not run"


@pytest.mark.parametrize("name", ["my-model", "class", "Map", "Grid", "Part3", "2024"])
def test_a_name_that_java_cannot_have_is_refused(tmp_path, name):
    with pytest.raises(tw.TablewrightError, match="cannot be called"):
        tw.export(small(), tmp_path / f"{name}.java")


def test_an_export_replaces_an_earlier_one_but_never_a_program(tmp_path, cli):
    small().save(tmp_path / "model.json")
    for _ in range(2):
        assert cli("export", tmp_path / "model.json", "-o", tmp_path / "Tariff.java", "--package", "a.b").code == 0
    assert "\npackage a.b;\n" in (tmp_path / "Tariff.java").read_text()
    (tmp_path / "train.py").write_text("print('mine')")
    assert "is not an export" in cli("export", tmp_path / "model.json", "-o", tmp_path / "train.py").err
    assert (tmp_path / "train.py").read_text() == "print('mine')"
