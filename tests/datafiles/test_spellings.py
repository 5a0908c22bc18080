"""What the reader accepted in training scores alike in `score`, `predict` and every export."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import tablewright as tw
from tablewright.cli import app
from tablewright.datafiles import DataNote
from tablewright_runtime.encoding import encode
from tablewright_runtime.notation import Notation

pytestmark = pytest.mark.filterwarnings("ignore::tablewright.datafiles.DataNote")

N = 900
RNG = np.random.default_rng(0)
# For each column: the spellings of its three meanings, the last of which is missing.
SPELLINGS = {
    "term": ([" 36 months", "36 months "], [" 60 months"], ["N/A", " ", "null"]),
    "town": (["Z\u00fcrich", "Zu\u0308rich"], ["Bern"], ["NaN"]),
    "branch": ([" 007", "007"], ["012"], ["NA"]),
    "flag": (["TRUE", "true"], ["False"], ["?"]),
    "rate": (["7.25%", " 7.5 %"], ["19.5%"], ["NA"]),
    "income": (["$1,200.50", "($950)"], ["$67,349"], ["n/a"]),
}
MEANINGS = RNG.integers(3, size=(len(SPELLINGS), N))
RAW = pd.DataFrame(
    {name: [RNG.choice(SPELLINGS[name][m]) for m in row] for name, row in zip(SPELLINGS, MEANINGS, strict=True)}
)
Y = MEANINGS.sum(axis=0) * 1.0


def fitted(X, y, **options):
    return tw.TableRegressor(n_jobs=1, max_interaction_order=1, **options).fit(X, y)


def assert_exports_agree(model, data, folder):
    for style in ("plain", "fast"):
        tw.export(model, folder / f"{style}.sql", style=style)
    tw.export_onnx(model, folder / "model.onnx")
    tw.export_c(model, folder)
    for name in ("model.c", "model.onnx", "plain.sql", "fast.sql"):
        result = tw.verify(model, folder / name, data, max_probes=100)
        assert result.passed, str(result)


def test_every_spelling_of_training_scores_as_it_trained(tmp_path):
    RAW.assign(y=Y).to_csv(path := tmp_path / "book.csv", index=False)
    rows = tw.read_labelled(path, "y")
    fitted(rows.X, rows.y).model_.save(tmp_path / "model.json")
    model = tw.load(tmp_path / "model.json")
    expected = model.predict(rows.X)
    assert model.features[0].labels == ("36 months", "60 months")
    assert np.abs(expected - Y).mean() < 0.3
    np.testing.assert_array_equal(model.predict(RAW), expected)
    tw.score_file(model, path, tmp_path / "scores.parquet")
    np.testing.assert_array_equal(pq.read_table(tmp_path / "scores.parquet")["prediction"], expected)
    assert_exports_agree(model, RAW, tmp_path)


@pytest.mark.parametrize(("typed", "meant"), [("rent", "rent"), (" rent", "rent"), ("RENT", "rent"), ("NA", None)])
def test_verify_fails_on_a_spelling_that_score_mends_and_the_export_does_not(tmp_path, typed, meant):
    model = fitted({"home": ["own", "rent", None] * 40}, [1.0, 3.0, 8.0] * 40).model_
    model.save(saved := tmp_path / "model.json")
    (sql := tmp_path / "model.sql").write_text(tw.export_sql(model, "duckdb"))
    (path := tmp_path / "new.csv").write_text(f"id,home\n1,own\n2,{typed}\n")
    tw.score_file(model, path, tmp_path / "scores.parquet")
    scores = pq.read_table(tmp_path / "scores.parquet")["prediction"]
    np.testing.assert_array_equal(scores, model.predict({"home": ["own", meant]}))
    result = CliRunner().invoke(app, ["verify", str(saved), str(sql), "--data", str(path)])
    assert result.exit_code == (typed != meant), result.output
    assert typed == meant or repr(typed) in result.stdout


def test_the_model_remembers_what_was_declared_missing(tmp_path):
    age = np.resize([20.0, 40.0, 60.0, -999.9], N)
    y = np.resize([1.0, 2.0, 3.0, 9.0], N)
    frame = pd.DataFrame({"age": age, "job": np.resize(["a", "b", "refused"], N), "y": y})
    frame.to_csv(path := tmp_path / "book.csv", index=False)
    rows = tw.read_labelled(path, "y", missing=["-999.9", "refused"])
    model = fitted(rows.X, rows.y).model_
    for raw in (frame, frame.astype({"age": "float32"})):
        np.testing.assert_array_equal(model.predict(raw), model.predict(rows.X))
    assert model.predict(frame)[3] == pytest.approx(9, abs=0.2)
    assert_exports_agree(model, frame, tmp_path)


def test_the_spellings_of_a_pooled_label_are_not_kept(tmp_path):
    names = [f" shop {number % 40}" for number in range(N - 1)] + [" Ada Lovelace"]
    pd.DataFrame({"shop": names, "y": Y}).to_csv(path := tmp_path / "book.csv", index=False)
    rows = tw.read_labelled(path, "y")
    fitted(rows.X, rows.y, n_estimators=2).model_.save(tmp_path / "model.json")
    assert "Lovelace" not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("trained_as", ["float32", "float64"])
def test_a_special_code_matches_in_either_precision(trained_as, tmp_path):
    x = np.where(np.arange(N) % 4 == 0, -999.9, np.arange(N) % 7)
    frame = pd.DataFrame({"x": x, "kind": "a"})
    options = {"special_values": [-999.9], "monotone_constraints": {"x": 1}}
    model = fitted(frame.astype({"x": trained_as}), np.where(x < 0, 20, x), **options).model_
    single = frame.astype({"x": "float32"})
    np.testing.assert_array_equal(model.predict(single), model.predict(frame))
    assert (model.features[0].specials, model.predict(frame)[0]) == ((-999.9,), pytest.approx(20, abs=0.3))
    assert_exports_agree(model, single, tmp_path)


def test_what_float32_makes_of_a_code_is_never_guessed():
    amounts = np.resize([0.1, 1e8, 99_999_999], 90)
    assert fitted({"x": amounts}, Y[:90], special_values={"*": [99_999_999]}).model_.features[0].aliases == ()
    with pytest.raises(tw.TablewrightError, match="'x' holds float32, in which the codes"):
        fitted({"x": amounts.astype(np.float32)}, Y[:90], special_values=[99_999_998, 99_999_999])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12.5%", "-3 %", "0"], [12.5, -3, 0]),
        (["$67,349", "-$950", "$-5", "($1,200)"], [67349, -950, -5, -1200]),
        (["1.234,50 €", "7 €"], [1234.5, 7]),
        (["CHF 1'200", "CHF 30"], [1200, 30]),
        ([f"{number} kg" for number in range(20)], list(range(20))),
    ],
)
def test_a_column_with_one_unit_is_read_as_numbers_and_says_how(tmp_path, cells, numbers):
    repeated = cells + [f"CHF {number}" for number in range(20) if "CHF" in cells[0]]
    pd.DataFrame({"n": 1, "x": repeated}).to_csv(path := tmp_path / "book.csv", index=False)
    with pytest.warns(DataNote, match="'x' was read as numbers in"):
        rows = tw.read_labelled(path, features=["x"])
    assert rows.X["x"].to_pylist()[: len(cells)] == numbers
    assert encode(rows.outline().features, {"x": cells})[:, 0].tolist() == numbers


def test_one_run_names_every_bad_column(tmp_path):
    (path := tmp_path / "book.csv").write_text("a,b,c,d\n1,5%,$1,1\n2,6%,$2,2\nlots,0.07,€3,3\n")
    with pytest.raises(tw.TablewrightError, match=r"(?s)'a' holds 'lots'.*'b' holds '0.07'.*'c' holds '€3'"):
        tw.read_table(path, numeric=["c"])


def test_a_workbook_gives_a_percentage_as_the_model_learnt_it(tmp_path):
    (path := tmp_path / "book.csv").write_text("n,rate\n1,12.5%\n2,7%\n")
    features = tw.read_labelled(path).outline().features
    book = openpyxl.Workbook()
    for row in (["n", "rate"], [1, 0.07]):
        book.active.append(row)
    book.active["B2"].number_format = "0.0%"
    book.save(tmp_path / "book.xlsx")
    assert tw.read_table(tmp_path / "book.xlsx", features)["rate"].to_pylist() == [7]
    assert tw.read_table(tmp_path / "book.xlsx")["rate"].to_pylist() == [0.07]


@pytest.mark.parametrize("form", ["{:.2f}", "${:,.2f}", "{:.0f}"])
def test_amounts_held_as_text_in_a_frame_train_as_numbers(form):
    amounts = np.arange(300) * 37.0
    text = pd.DataFrame({"x": [*map(form.format, amounts[:-1]), "N/A"]})
    as_numbers = fitted({"x": [*amounts[:-1], None]}, amounts).predict({"x": [*amounts[:-1], None]})
    np.testing.assert_array_equal(fitted(text, amounts).predict(text), as_numbers)


@pytest.mark.parametrize(("mean", "spread"), [(680, 50), (45, 9), (5000, 300)])
def test_scores_and_ages_held_as_text_train_as_numbers(mean, spread):
    numbers = np.random.default_rng(0).normal(mean, spread, 3000).astype(int)
    with pytest.warns(DataNote, match="was read as numbers"):
        found = fitted({"x": numbers.astype(str)}, numbers).predict({"x": numbers.astype(str)})
    np.testing.assert_array_equal(found, fitted({"x": numbers}, numbers).predict({"x": numbers}))


def test_codes_held_as_text_in_a_frame_stay_labels():
    def labels(values, **options):
        return (
            fitted(pd.DataFrame({"x": values}), np.arange(len(values)), n_estimators=1, **options)
            .model_.features[0]
            .labels
        )

    scores = [str(number) for number in range(500, 600)] * 2
    assert len(labels([f"{number:03d}" for number in range(100)] * 2)) == 100
    assert labels(["1", "2", "3+"] * 30) == ("1", "2", "3+")
    with pytest.warns(DataNote, match="'x' is stored as text, so its numbers are labels"):
        assert len(labels(scores)) == 100
    for endings in ("a", "abc", [" AB", " CD", " EF", " GH", " JK"]):
        assert len(labels([f"{2200 + number}{endings[number % len(endings)]}" for number in range(100)] * 2)) == 100
    fractions = [f"{number / 4}" for number in range(100)] * 2
    assert len(labels(fractions, categorical_features=["x"])) == len(labels(pd.Categorical(fractions))) == 100
    with pytest.raises(tw.TablewrightError, match=r"'x' holds 'lots'.* categorical_features"):
        labels([*fractions, "lots"])


@given(st.floats(-1e9, 1e9), st.sampled_from(["{:.2f}", "{:,.2f}", "{:,.0f}"]))
def test_a_notation_reads_back_what_was_written_in_it(number, form):
    text, meant = form.format(number), float(form.replace(",", "").format(number))
    assert Notation(unit="$", separators=",").number(f"${text}") == meant
    assert Notation(decimal=",", separators=".").number(text.translate(str.maketrans(".,", ",."))) == meant


def test_a_failed_page_checksum_is_refused(tmp_path):
    path = tmp_path / "book.parquet"
    pq.write_table(pa.table({"x": [f"row {n}" for n in range(9)]}), path, write_page_checksum=True, compression="none")
    path.write_bytes(path.read_bytes().replace(b"row 4", b"row 5"))
    with pytest.raises(tw.TablewrightError, match="checksum"):
        tw.read_table(path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_an_encoding_goes_to_the_reader(tmp_path, encoding):
    (path := tmp_path / "book.csv").write_text("Größe;town\n1;Zürich\n", encoding)
    assert tw.read_table(path, encoding=encoding).to_pydict() == {"Größe": [1], "town": ["Zürich"]}
    with pytest.raises(tw.TablewrightError, match="no text encoding 'ansi-x'"):
        tw.read_table(path, encoding="ansi-x")
