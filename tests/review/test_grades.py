"""A card's rating grades, in Python and in every export."""

import json

import numpy as np
import pytest

import tablewright as tw
from synthetic_models import random_model, random_rows
from tablewright.targets.registry import TARGETS

MODEL = random_model(3, "logit", n_grids=4, n_trees=1, depth=2)
ROWS = random_rows(MODEL.features, 400)
AWKWARD = ("A'1 */ ??/", 'B "é" \\', "C")


def card_with_rows_at_the_limits(**options):
    points = np.sort(tw.scorecard(MODEL, ROWS, n_reasons=0, **options).points(ROWS))
    high, low = np.nanquantile(points, [0.7, 0.3], method="lower")
    grades = dict(zip(AWKWARD, (high, low, None), strict=True))
    return tw.scorecard(MODEL, ROWS, n_reasons=0, grades=grades, **options), high, low


def test_a_row_at_a_limit_gets_the_better_grade():
    card, high, low = card_with_rows_at_the_limits(integer=True)
    expected = [AWKWARD[0 if points >= high else 1 if points >= low else 2] for points in card.points(ROWS)]
    assert card.grade(ROWS).tolist() == expected
    assert set(expected) == set(AWKWARD)


@pytest.mark.parametrize("bad_class", [0, 1])
def test_a_master_scale_bounds_the_probability_of_bad(bad_class):
    bad = MODEL.predict(ROWS) if bad_class else 1 - MODEL.predict(ROWS)
    low, high = np.quantile(bad, [0.3, 0.7]) + 1e-9
    card = tw.scorecard(MODEL, bad_class=bad_class, n_reasons=0, grades={3: 1, 1: low, 2: high})
    assert card.grade(ROWS).tolist() == ["1" if p <= low else "2" if p <= high else "3" for p in bad]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("outputs", [["grade"], ["points", "grade"]], ids="+".join)
def test_every_export_gives_the_grade(tmp_path, target, outputs):
    refusing = {"unknown": "refuse"} if "points" in outputs else {}
    with pytest.warns(match="refuses") if refusing else np.errstate():
        card, _, _ = card_with_rows_at_the_limits(integer=True, **refusing)
    assert (None in card.grade(ROWS).tolist()) == bool(refusing)
    path = tw.export(card, tmp_path / f"Card{TARGETS[target].suffixes[0]}", outputs=outputs)
    result = tw.verify(card, path, ROWS, max_probes=100)
    assert result.passed, str(result)


@pytest.mark.parametrize(
    ("grades", "message"),
    [
        (["A", "B"], "not a dict"),
        ({"A": 600, "B": 500}, "worse than 'B' would have no grade"),
        ({"A": 600, "B": 600, "C": None}, "same limit"),
        ({"A": "high", "B": None}, "cannot have 'A'"),
        ({"A": np.nan, "B": None}, "cannot have 'A'"),
    ],
)
def test_an_unclear_scale_is_refused(grades, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.scorecard(MODEL, grades=grades)


def test_the_command_saves_grades_and_a_damaged_scale_is_refused(cli, tmp_path):
    MODEL.save(tmp_path / "model.json")
    grades = ("--grade", "A=500", "--grade", "B=480", "--grade", "C=")
    cli("scorecard", tmp_path / "model.json", *grades, "-o", path := tmp_path / "card.json")
    assert "Grades, in points: A from 500, B from 480, C below." in tw.load(path).summary()
    saved = json.loads(path.read_text())
    saved["card"]["scale"]["grades"][1][1] = 501
    path.write_text(json.dumps(saved))
    with pytest.raises(tw.TablewrightError, match="grades"):
        tw.load(path)
