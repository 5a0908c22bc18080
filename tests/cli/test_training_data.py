import numpy as np
import pandas as pd
import pytest

import tablewright as tw


@pytest.fixture
def months(tmp_path, monkeypatch):
    """Twelve rows for each of 150 synthetic customers."""
    monkeypatch.chdir(tmp_path)
    rng, customer = np.random.default_rng(0), np.arange(150).repeat(12)
    risk = rng.normal(size=150)
    bad = np.where(risk + rng.normal(size=150) > 0.5, "yes", "no")
    return pd.DataFrame(
        {"risk": risk[customer].round(3), "month": np.arange(1800) % 12, "bad": bad[customer]}
    ), customer


@pytest.mark.parametrize(
    ("column", "options"),
    [("customer_id", ()), ("customer_id", ("--drop", "customer_id")), ("who", ("--group-by", "who"))],
)
def test_an_id_that_repeats_is_held_out_whole(cli, months, column, options):
    rows, customer = months
    rows.assign(**{column: customer}).to_csv("rows.csv", index=False)
    result = cli("fit", "rows.csv", "--target", "bad", "-o", "model.json", "-j", 1, *options)
    expected = tw.TableClassifier(n_jobs=1).fit(rows.drop(columns="bad"), rows.bad, groups=customer).model_
    np.testing.assert_array_equal(tw.load("model.json").predict(rows), expected.predict(rows))
    assert "Actual over expected on the training rows: 1.000." in result.out
    assert ("'customer_id' are held out together" in result.err) == (column == "customer_id")
