"""The plain style: it scores as the model does, and its lines are those of the card."""

import re
from dataclasses import replace

import numpy as np
import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from sql_engines_under_test import Engine, only_on, without_spark
from synthetic_models import assert_agree, random_model, random_rows
from tablewright.targets.sql import DIALECTS
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

MODEL = random_model(7, "logit", n_grids=1, n_trees=1, depth=2)
ROWS = random_rows(MODEL.features, 300)
GRADES = {"A": 520.0, "B": 490.0, "C": None}
EVERY_OUTPUT = ["prediction", "raw", "contributions", "points", "reasons", "grade", "unknowns"]
LINE = re.compile(r"^ +(?:WHEN .* THEN|ELSE) +(\S+)  -- (.*)$", re.MULTILINE)


def one_table_each(cuts, values, link="identity", intercept=0.0):
    features = tuple(NumericFeature(f"x{n}", np.array(cuts, float)) for n in range(len(values)))
    levels = np.arange(features[0].n_bins, dtype=np.int32)
    tables = tuple(GridTable((Axis(n, levels),), (Channel(0),), np.array([v]).T) for n, v in enumerate(values))
    reference = tuple(np.full(len(levels), 1 / len(levels)) for _ in features)
    return replace(
        MODEL, features=features, sums=TableSum(np.array([intercept]), tables), link=link, reference=reference
    )


@pytest.fixture(scope="module")
def card():
    return tw.scorecard(MODEL, data=ROWS, n_reasons=2, grades=GRADES)


def test_every_output(engine, card):
    outputs = ["points", "reasons"] if engine.name == "spark" else EVERY_OUTPUT
    engine.assert_verifies(card, tw.export_sql(card, engine.name, keys="id", outputs=outputs, style="plain"))


@without_spark
def test_classes_and_slopes_in_a_view_and_in_the_self_check(engine):
    model = random_model(1, "softmax", 2, slopes=True, n_grids=2, n_trees=1, depth=2)
    engine.assert_verifies(model, tw.export_sql(model, engine.name, form="view", style="plain"))
    with engine.session() as session:
        assert not len(session.fetch(tw.export_sql_check(model, engine.name, style="plain"))[1][0])


@given(st.integers(0, 10**6), st.sampled_from(["duckdb", "sqlite"]), st.integers(1, 2), st.booleans())
def test_random_models(tmp_path_factory, seed, name, n_outputs, slopes):
    model = random_model(seed, n_outputs=n_outputs, slopes=slopes, n_grids=2, n_trees=2, depth=1 + seed % 3)
    Engine(name, None, tmp_path_factory.mktemp("sql")).assert_raw_is_right(model, 100, style="plain")


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize(("output", "column"), [("raw", "value"), ("points", "points")])
def test_each_line_is_a_row_of_the_bands(name, output, column):
    rng = np.random.default_rng(0)
    rows = {"age": rng.integers(18, 80, 3000), "home": rng.choice(["rent", "own", "other"], 3000)}
    bad = rng.random(3000) < 0.5 - rows["age"] / 200 + 0.1 * (rows["home"] == "rent")
    card = tw.scorecard(tw.TableClassifier(rules="scorecard").fit(rows, bad), data=rows, integer=True)
    text, bands = tw.export_sql(card, name, outputs=output), tw.bands(card, rows).to_pylist()
    lines = [(float(number.split("::")[0].strip("'")), words) for number, words in LINE.findall(text)]
    due = [(pytest.approx(row[column], abs=1e-14), row["band"]) for row in bands if row["table"] in rows]
    assert lines == due and len(due) > 6
    assert re.findall(rf"\n    END.* AS {column}_(\w+)", text) == ["age", "home"]


@pytest.mark.parametrize(
    ("name", "read"), [("bigquery", "bigquery"), ("snowflake", "snowflake"), ("sqlserver", "tsql")]
)
def test_dialects_that_are_not_run_parse(name, read, card):
    query = sqlglot.parse_one(tw.export_sql(card, name, outputs=["points", "reasons", "grade"], style="plain"), read)
    assert query.named_selects == ["points", "reason_1", "reason_2", "grade"]


@pytest.mark.parametrize(("cells", "style"), [(500, "plain"), (501, "fast")])
def test_it_is_the_default_up_to_500_cells(cells, style):
    model = one_table_each(range(cells - 2), [np.arange(cells, dtype=float)])
    assert tw.export_sql(model) == tw.export_sql(model, style=style)
    assert tw.export_sql_check(model) == tw.export_sql_check(model, style=style)


@without_spark
def test_cuts_are_short_and_still_exact(engine):
    cuts = [-1e300, -5e-324, 0.0, 0.1, 0.35, np.nextafter(2.5, 3), 40.7001, 1234567.891, 1e22]
    model = one_table_each(cuts, [np.arange(len(cuts) + 2.0)])
    text = tw.export_sql(model, engine.name)
    assert "x_x0 >= 0.35 AND x_x0 <= 2.5 " in text
    engine.assert_verifies(model, text)


@only_on("sqlite")
@pytest.mark.parametrize(("link", "scale"), [("identity", 1e7), ("step", 0.1)])
def test_centred_numbers_still_cancel_to_the_last_bit(engine, link, scale):
    values = scale * np.array([1.1, 0.7, -0.3, 2.9])
    model = one_table_each([0, 1], [values, -values], link)
    text, rows = tw.export_sql(model, "sqlite"), random_rows(model.features, 100)
    assert engine.run(model, text, rows)["prediction"].tolist() == model.predict(rows).tolist()
    listed = [float(number) for number, _ in LINE.findall(text)]
    assert_agree(np.array(listed[:4]), values[[1, 2, 3, 0]] - values.mean())


@only_on("sqlite")
def test_a_feature_whose_points_all_round_to_zero_needs_no_column(engine):
    card = tw.scorecard(one_table_each([0], [[0.0, 1.0, 2.0], [0.0, 1e-4, 2e-4]], "logit"), integer=True)
    text = tw.export_sql(card, "sqlite", outputs="points")
    assert "x1" not in text
    engine.assert_verifies(card, text)


@only_on("sqlite")
def test_slopes_in_one_way_tables_stand_beside_the_filed_values(engine):
    model = one_table_each([0, 1], [[0.5, 0.1, 0.2, 0.4]], "logit")
    (table,), slopes = model.sums.tables, [0.0, 0.3, -0.2, 0.1]
    table = replace(table, channels=(Channel(0), Channel(0, "slope", 0)), values=np.c_[table.values, slopes])
    features = (replace(model.features[0], clip=(-2.0, 3.0)),)
    card = tw.scorecard(replace(model, features=features, sums=replace(model.sums, tables=(table,))))
    text = tw.export_sql(card, "sqlite", outputs=["prediction", "points", "reasons"])
    assert "AS points_slope_of_x0" in text
    engine.assert_verifies(card, text)


def test_a_style_that_does_not_exist_or_fit_is_named():
    with pytest.raises(tw.TablewrightError, match="Did you mean 'plain'"):
        tw.export_sql(MODEL, style="plan")
    with pytest.raises(tw.TablewrightError, match="fits with style='fast'"):
        tw.export_sql(one_table_each(range(3000), [np.sin(np.arange(3002))]), "clickhouse", style="plain")
