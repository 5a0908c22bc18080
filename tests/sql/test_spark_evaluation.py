import pandas as pd
import pytest

import tablewright as tw
from evaluation_cases import loan_model, loans


def test_a_spark_frame_gives_the_figures_of_its_rows(spark):
    book = loans(5000, 1).rename(columns={"weight": "sample.weight"})
    card, old = tw.scorecard(loan_model(), book, integer=True, cutoff=530), loan_model(features=("age", "home"))
    frame = spark.createDataFrame(book.assign(date=book["date"].dt.date)).repartition(3)
    options = {"target": "bad", "sample_weight": "sample.weight", "by": "date", "baseline": old}
    found, expected = (tw.evaluate(card, rows, **options) for rows in (frame, book))
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(found.tables[name].to_pandas(), table.to_pandas(), rtol=1e-9, atol=1e-9)
    with pytest.raises(tw.TablewrightError, match="not a class"):
        tw.evaluate(card, frame, "age")
