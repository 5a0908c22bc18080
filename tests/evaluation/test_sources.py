"""Files, kinds of `by` column, and the command."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import polars
import pytest

import tablewright as tw
from evaluation_cases import loan_model, loans
from tablewright.review.evaluation import sources
from tablewright.review.evaluation.tally import Plan

MONTHS = ["all", *(f"2024-{month:02}" for month in range(1, 13))]


@pytest.fixture(scope="module")
def book():
    rows = loans(6000, 1)
    return rows.assign(old=loan_model(features=("age", "home")).predict(rows), bad=rows["bad"].mask(rows.index < 500))


def assert_same(found, expected, tolerance=1e-9):
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(found.tables[name].to_pandas(), table.to_pandas(), rtol=tolerance, atol=tolerance)
    assert found.alerts == expected.alerts


@pytest.mark.parametrize("by", ["date", "sex", "balance"])
def test_a_file_in_many_batches_gives_the_figures_of_its_rows(tmp_path, monkeypatch, book, by):
    monkeypatch.setattr(sources, "_BATCH_ROWS", 1000)
    monkeypatch.setattr("tablewright.datafiles.parquet._CELLS_PER_BATCH", 1)
    options = {"target": "bad", "sample_weight": "weight", "by": by, "baseline": "old"}
    book.to_parquet(tmp_path / "book.parquet")
    typed = book.assign(
        date=book["date"].dt.strftime("%d.%m.%Y"), sex=book["sex"].mask(book.index < 99, book["sex"].str.upper())
    )
    typed.rename(columns=str.upper).to_csv(tmp_path / "book.csv", sep=";", decimal=",", index=False)
    for name in ("book.parquet", "book.csv"):
        assert_same(tw.evaluate(loan_model(), tmp_path / name, **options), tw.evaluate(loan_model(), book, **options))


def test_memory_does_not_grow_with_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_BATCH_ROWS", 1)
    monkeypatch.setattr(Plan, "most_cells", 2**13)
    monkeypatch.setattr("tablewright.datafiles.parquet._CELLS_PER_BATCH", 2**16)
    peaks = []
    for n_rows in (30_000, 150_000):
        (book := loans(n_rows, 2)).to_parquet(tmp_path / "book.parquet")
        tracemalloc.start()
        result = tw.evaluate(loan_model(), tmp_path / "book.parquet", "bad", by="date", baseline="balance")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    monkeypatch.undo()
    exact = tw.evaluate(loan_model(), book, "bad", baseline="balance")
    assert result.get("gini_difference") == pytest.approx(exact.get("gini_difference"), abs=2e-4)


def test_dates_as_people_write_them(book):
    dates, model = book["date"], loan_model()
    forms = ("%Y-%m", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d%b%Y", "%b-%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S")
    forms += ("%YM%m", "%m/%y", "%A, %d %B %Y", "%Y%m%d%H%M%S")
    columns = [dates.dt.strftime(form) for form in forms] + [
        dates.dt.strftime(f).astype(int) for f in ("%Y%m", "%Y%m%d")
    ]
    columns += [
        dates.dt.date,
        dates.to_numpy(),
        dates.to_numpy().astype("datetime64[M]"),
        dates.dt.to_period("M"),
        dates.dt.tz_localize("Asia/Tokyo"),
    ]
    for column in [*columns, polars.from_pandas(dates), dates.astype("category"), dates.tolist()]:
        result = tw.evaluate(model, book, by=column)
        assert result.groups == MONTHS and result.get("rows", "2024-03").value == (dates.dt.month == 3).sum()
    assert tw.evaluate(model, book, by=dates.dt.to_period("Q")).groups[1] == "2024-Q1"
    text, numbers = dates.dt.strftime("%Y-%m-%d"), dates.dt.strftime("%Y%m").astype(int)
    for column, blank in ((dates, None), (text, "N/A"), (text, "9999-12-31"), (numbers, 0), (numbers, -99)):
        assert tw.evaluate(model, book, by=column.mask(book.index < 10, blank)).groups == [*MONTHS, "missing"]
    for form, second in (("%b", "Feb"), ("%B", "February"), ("%G-W%V", "2024-W02")):
        result = tw.evaluate(model, book, by=dates.dt.strftime(form))
        assert result.context.by_period and result.groups[2] == second
    with pytest.raises(tw.TablewrightError, match="day or the month first"):
        tw.evaluate(model, book, by=dates.dt.strftime("01/%m/%Y"))


@pytest.mark.parametrize("form", ["%m.%Y", "%Y.%m", "%b %d, %Y", "%b %d %Y %H:%M"])
def test_dates_in_a_file_that_could_pass_for_amounts(tmp_path, book, form):
    book.assign(date=book["date"].dt.strftime(form)).to_csv(tmp_path / "book.csv", index=False)
    assert tw.evaluate(loan_model(), tmp_path / "book.csv", by="date").groups == MONTHS


def test_other_columns(book):
    def groups(column):
        return tw.evaluate(loan_model(), book, by=column).groups[1:]

    assert groups(book["date"].dt.month) == list(map(str, range(1, 13)))
    assert groups(book["age"] > 40) == ["False", "True"]
    assert len(groups("age")) == 10 and groups(np.where(book["age"] > 40, "all", "rest")) == ["rest", "'all'"]
    assert groups(pd.cut(book["age"], [0, 9, 40, 100])) == ["(9, 40]", "(40, 100]"]
    assert groups([f"customer {row}" for row in range(len(book))]) == ["other"]


def test_the_command_saves_its_figures_and_can_fail_on_an_alert(tmp_path, cli, book):
    loan_model().save(model := tmp_path / "model.json")
    book.to_csv(healthy := tmp_path / "healthy.csv", index=False)
    book.assign(arrears=book["arrears"].mask(book.index % 7 == 0, -99)).to_csv(
        failing := tmp_path / "failing.csv", index=False
    )
    options = ("--target", "bad", "--by", "date", "--fail-on-alert")
    done = cli("evaluate", model, healthy, *options, "--baseline", model, "-o", tmp_path / "figures")
    assert done.code == 0 and "No alerts." in done.out
    assert pd.read_csv(tmp_path / "figures" / "measures.csv")["group"].unique().tolist() == MONTHS
    done = cli("evaluate", model, failing, *options, "-o", tmp_path / "out.json", "--report", tmp_path / "out.html")
    saved = json.loads((tmp_path / "out.json").read_text())
    assert done.code == 4 and saved["alerts"][0] in done.out and "the code -99" in (tmp_path / "out.html").read_text()
    assert saved["measures"] == tw.evaluate(model, failing, "bad", by="date").measures.to_pylist()
    assert cli("evaluate", model, failing).code == 0
    assert (
        cli("evaluate", model, failing, *options, "--threshold", "psi=off", "--threshold", "unknown_share=0.5").code
        == 0
    )
    assert "an input" in cli("evaluate", model, healthy, "-o", healthy).err
