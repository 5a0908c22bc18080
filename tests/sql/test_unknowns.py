"""The count of unknown inputs, and NULL for a refused row."""

import numpy as np
import pytest
import sqlglot

import tablewright as tw
from sql_engines_under_test import only_on, without_spark
from synthetic_models import assert_agree
from unknown_cases import mixed_rows, with_rule

pytestmark = pytest.mark.usefixtures("each_style")

ROWS, COUNTS = mixed_rows()
PLAIN, MODEL = with_rule("refuse", n_grids=3, n_trees=1, depth=2)


def test_unknown_inputs_are_counted_and_refused(engine):
    found = engine.run(MODEL, tw.export_sql(MODEL, engine.name, keys="id", outputs=["prediction", "unknowns"]), ROWS)
    assert found["unknowns"].tolist() == COUNTS.tolist()
    assert np.array_equal(np.isnan(found["prediction"]), COUNTS > 0)
    assert_agree(found["prediction"][COUNTS == 0], PLAIN.predict(ROWS)[COUNTS == 0])


@without_spark
def test_every_output_of_a_refusing_card_verifies(engine):
    card, outputs = tw.scorecard(MODEL, n_reasons=2), ["raw", "contributions", "points", "reasons"]
    engine.assert_verifies(card, tw.export_sql(card, engine.name, keys="id", outputs=outputs))
    with engine.session() as session:
        assert len(session.fetch(tw.export_sql_check(card, engine.name, outputs=["points", "reasons"]))[1][0]) == 0


@only_on("duckdb", "sqlite")
def test_stored_tables_and_exposure_refuse_too(engine):
    model = with_rule("refuse", link="log", n_grids=3, n_trees=0)[1]
    for text in tw.export_sql_tables(model, engine.name, keys="id", exposure="years"):
        engine.assert_verifies(model, text)


@pytest.mark.parametrize(
    ("dialect", "parser"), [("bigquery", "bigquery"), ("snowflake", "snowflake"), ("sqlserver", "tsql")]
)
def test_the_warehouses_parse_it(dialect, parser):
    query = sqlglot.parse_one(tw.export_sql(MODEL, dialect, outputs=["prediction", "unknowns"]), parser)
    assert [name.lower() for name in query.named_selects] == ["prediction", "unknowns"]
