import copy
import json
import math
import pickle
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from sql_servers import postgres_server
from synthetic_models import assert_agree, naive_sums, random_model, random_rows
from tablewright.monotone import check_sum
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

FACTOR = 20 / math.log(2)
CODES = {
    "age": ("R1", 'It\'s "young" -- */ \\'),
    "net income": ("R2", "Income zu niedrig für den Betrag"),
    "region": "R2",
    ("months", -9): ("R7", "No file"),
    ("net income", None): "R7",
    ("select", "yes"): "Chose yes",
}


def grid(features, columns, points):
    """A table that gives these points, with a level for each bin."""
    axes = tuple(Axis(c, np.arange(features[c].n_bins, dtype=np.int32)) for c in columns)
    return GridTable(axes, (Channel(0),), -np.array(points, float).reshape(-1, 1) / FACTOR)


def model_of(features, *tables, **record):
    sums = TableSum(np.array([-math.log(50)]), tuple(grid(features, *table) for table in tables))
    return Model(features, sums, "logit", Record(objective="logistic", source="test", **record))


@pytest.fixture
def small():
    """600 points plus these, by bin. Missing comes first."""
    features = (
        NumericFeature("income", np.array([10.0])),
        NumericFeature("months", np.array([12.0]), (-9.0,)),
        TextFeature("home", ("own", "rent")),
    )
    return model_of(features, ([0], [-5, -10, 10]), ([1], [0, -30, -8, 8]), ([2], [0, 6, -6, 0]))


# 624, 576, 586 and 592 points.
ROWS = {"income": [20, 5, 20, 5], "months": [24, 3, -9, 24], "home": ["own", "rent", "own", "rent"]}


def test_the_usual_scale(small):
    card = tw.scorecard(small, ROWS)
    assert (round(card.card.scale.factor, 4), round(card.card.scale.offset, 4)) == (28.8539, 487.1229)
    assert_agree(card.points(ROWS), np.array([624.0, 576, 586, 592]))
    assert np.array_equal(card.predict(ROWS), small.predict(ROWS))
    assert "Bad class: 1" in card.summary()


@pytest.mark.parametrize("slopes", [False, True])
@pytest.mark.parametrize("bad_class", [0, 1, "0", None])
def test_points_double_the_odds_of_good(slopes, bad_class):
    model = random_model(1, "logit", slopes=slopes)
    rows = random_rows(model.features, 200)
    raw = naive_sums(model.features, model.sums, rows)[:, 0] * (-1 if str(bad_class) == "0" else 1)
    card = tw.scorecard(model, rows, pdo=40, base_points=500, base_odds=20, bad_class=bad_class)
    assert_agree(card.points(rows), 500 + 40 * np.log2(np.exp(-raw) / 20))


def test_an_unstated_bad_class_with_a_name_is_announced(small):
    named = replace(small, record=msgspec.structs.replace(small.record, classes=("bad", "good")))
    with pytest.warns(UserWarning, match="Taking 'good' as the bad class"):
        assumed = tw.scorecard(named, ROWS)
    assert assumed.points(ROWS).argmax() == tw.scorecard(named, ROWS, bad_class="bad").points(ROWS).argmin()


@pytest.mark.parametrize(
    ("options", "levels", "expected"),
    [
        ({}, [0, -5.5, 0], [[], ["income", "home", "months"], ["months"], ["income", "home"]]),
        (
            {"baseline": "max"},
            [10, 8, 6],
            [[], ["income", "months", "home"], ["months"], ["income", "home"]],
        ),
        (
            {"baseline": "cutoff", "cutoff": 580, "window": 15},
            [0, -11, 0],
            [[], ["income", "home"], ["months"], ["income", "home"]],
        ),
        ({"sample_weight": [0, 1, 0, 0]}, [-10, -8, -6], [[], [], ["months"], []]),
    ],
)
def test_baselines_worked_by_hand(small, options, levels, expected):
    card = tw.scorecard(small.with_reference(ROWS), ROWS, **options)
    assert card.reasons(ROWS).tolist() == [own + [None] * (4 - len(own)) for own in expected]
    found = list(card.card.reasons.baseline.points.values())
    np.testing.assert_allclose(found, np.subtract(levels, [0, -5.5, 0]), atol=2.0**-19)


def test_shared_codes_add_up_and_special_bins_have_their_own(small):
    codes = {"months": ("M", "Short history"), ("months", -9): ("M", "No file"), "income": "C", "home": ("C", "Means")}
    card = tw.scorecard(small, ROWS, baseline="max", reason_codes=codes, n_reasons=2)
    expected = [[None, None], ["C: Means", "M: Short history"], ["M: No file", None], ["C: Means", None]]
    assert card.reasons(ROWS).tolist() == expected


def test_ties_go_by_declared_order():
    features = tuple(NumericFeature(name, np.array([0.5])) for name in "abc")
    model = model_of(features, ([0], [0, 0.1, 7.4]), ([1], [0, -3.3, 4]), ([2], [0, 1.1, 8.4]))
    rows = np.array([[0, 0, 0], [1, 1, 1], [1, 0, 1], [0, 0, 1], [1, 0, 0]])
    for integer in (True, False):
        card = tw.scorecard(model, rows, baseline="max", integer=integer, reason_codes={"c": "C", "a": "A"})
        assert card.reasons(rows)[0].tolist() == ["C", "A", "b", None]


def in_best_band(model, rows):
    """By feature that has no slope: whether each row has its main effect of most points."""
    view, bins, found = tw.anova(replace(model, sums=without_slopes(model.sums))), model.encode(rows).T, {}
    used = {name for table in model.tables for name in table.features}
    for column, feature in enumerate(model.features):
        term = view.term(feature.name)
        points = -FACTOR * term.values[term.axes[0].levels, 0]
        held = points[model.reference[column] > 0]
        if (0, column) not in model.sums.slopes:
            is_best = (points >= held.max() - 1e-9) & (np.ptp(held) > 1e-9)
            found[feature.name] = is_best[feature.bin(bins[column])] | (feature.name not in used)
    return found


def without_slopes(sums):
    tables = [replace(t, values=t.values * [c.part == "value" for c in t.channels]) for t in sums.tables]
    return TableSum(sums.intercept, tuple(tables))


@pytest.mark.filterwarnings("ignore:Both low and high")
@given(st.integers(0, 1000), st.booleans(), st.sampled_from(["mean", "cutoff", "max"]))
def test_reasons_follow_the_contributions(seed, slopes, baseline):
    model = random_model(seed, "logit", slopes=slopes, n_grids=4, n_trees=2, depth=3)
    rows = random_rows(model.features, 60, seed)
    points = tw.scorecard(model, n_reasons=0).points(rows)
    cutoff = float(np.median(points))
    card = tw.scorecard(model, rows, baseline=baseline, cutoff=cutoff, reason_codes=CODES)
    shares = -FACTOR * model.contributions(rows).values
    near = shares[(points >= cutoff) & (points <= cutoff + 20)]
    levels = shares.max(axis=0) if baseline == "max" else (shares if baseline == "mean" else near).mean(axis=0)
    rows_at_best = in_best_band(model, rows)
    income = "R2: Income zu niedrig für den Betrag"
    for row, found in enumerate(card.reasons(rows)):
        texts = dict(zip(model.feature_names, model.feature_names, strict=True))
        texts |= {"age": ": ".join(CODES["age"]), "region": income}
        texts["net income"] = "R7: No file" if np.isnan(rows["net income"][row]) else income
        texts["months"] = "R7: No file" if rows["months"][row] == -9 else "months"
        texts["select"] = "Chose yes" if rows["select"][row] == "yes" else "select"
        totals = dict.fromkeys(texts.values(), 0.0)
        for text, shortfall in zip(texts.values(), levels - shares[row], strict=True):
            totals[text] += shortfall
        for text in totals:
            giving = [name for name in texts if texts[name] == text]
            possible = {"R7: No file": ["months", "net income"], income: ["net income", "region"]}.get(text, giving)
            if all(name in rows_at_best for name in possible) and all(rows_at_best[name][row] for name in giving):
                totals[text] = 0.0
        best = sorted([*totals.values(), 0, 0, 0, 0], reverse=True)[:4]
        np.testing.assert_allclose([totals.get(text, 0) for text in found], best, atol=1e-4)


@given(st.integers(0, 1000))
def test_rounding_reports_its_drift_and_flips(seed):
    model = random_model(seed, "logit")
    rows = random_rows(model.features, 300, seed)
    real = tw.scorecard(model, n_reasons=0).points(rows)
    cutoff = round(np.median(real))
    card = tw.scorecard(model, rows, integer=True, cutoff=cutoff, n_reasons=0)
    whole, rounding = card.points(rows), card.card.rounding
    assert np.array_equal(whole, np.rint(whole))
    assert np.array_equal(whole, naive_sums(model.features, card.card.whole_points, rows)[:, 0])
    assert rounding.largest_drift == pytest.approx(np.abs(whole - real).max())
    assert rounding.largest_drift <= rounding.bound + 1e-9 <= (len(model.tables) + 1) / 2
    assert rounding.newly_accepted == ((real < cutoff) & (whole >= cutoff)).sum()
    assert rounding.newly_declined == ((real >= cutoff) & (whole < cutoff)).sum()


@given(st.integers(0, 1000))
def test_rounding_keeps_a_monotone_sum_of_tables_that_are_not(seed):
    rng = np.random.default_rng(seed)
    features = (NumericFeature("x", np.arange(8.0)), NumericFeature("y", np.arange(2.0)), NumericFeature("z"))
    noise, other = rng.normal(size=(2, 10, 1)) * 5
    rising = [np.cumsum(rng.random((10, size)) * 0.2, axis=0) for size in (4, 2)]
    tables = ([0], -noise - other), ([0, 1], rising[0] + noise), ([0, 2], rising[1] + other)
    card = tw.scorecard(model_of(features, *tables, monotone={"x": -1}), integer=True, n_reasons=0)
    assert check_sum(features, card.card.whole_points, 0, 1).proved
    for y in (np.nan, -1, 0, 1):
        rows = {"x": np.arange(-1.0, 8), "y": [y] * 9, "z": [0] * 9}
        assert (np.diff(card.points(rows)) >= 0).all()


def test_rounding_that_cannot_be_proved_monotone_needs_a_lift():
    features = (NumericFeature("x", np.array([0.0])),)
    model = model_of(features, ([0], [0, 5, 1]), monotone={"x": -1})
    with pytest.raises(tw.TablewrightError, match=r"does not keep the points monotone.*lift=\['x'\]"):
        tw.scorecard(model, integer=True, n_reasons=0)
    assert "need not be monotone in x" in tw.scorecard(model, integer=True, n_reasons=0, lift="x").summary()


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as url:
        yield url


@pytest.mark.parametrize(
    ("slopes", "options"),
    [(False, {"integer": True, "baseline": "max"}), (False, {"n_reasons": 12}), (True, {"baseline": "max"})],
)
def test_every_target_gives_the_same_points_and_reasons(tmp_path, postgres, slopes, options):
    model = random_model(3, "logit", slopes=slopes, n_grids=5, n_trees=1, depth=3)
    rows, outputs = random_rows(model.features, 300), ["points", "reasons"]
    card = tw.scorecard(model, rows, reason_codes=CODES, **options)
    artifacts = {tw.export_c(card, tmp_path, outputs=outputs): None, tmp_path / "card.onnx": None}
    tw.export_onnx(card, tmp_path / "card.onnx", outputs=outputs)
    for dialect in ("duckdb", "sqlite", "postgres"):
        for style in ("fast", None):
            path = tmp_path / f"{dialect}_{style}.sql"
            options = {"style": style} if style else {}
            path.write_bytes(tw.export_sql(card, dialect, "applicants", outputs=outputs, **options).encode())
            artifacts[path] = postgres if dialect == "postgres" else None
    for path, connection in artifacts.items():
        result = tw.verify(card, path, rows, connection=connection, max_probes=1500)
        assert result.passed, str(result)
        assert slopes or result.max_error == 0


def test_a_wide_integer_card_does_not_overflow_postgresql(tmp_path, postgres):
    """Positions take 8 bits each. In the fourth, each feature's part is under 2**31, and their sum is not."""
    rng = np.random.default_rng(0)
    features = tuple(NumericFeature(f"x{n}", np.arange((3, 7, 9)[n % 3] - 2.0)) for n in range(23))
    sets = [range(first, first + 3) for first in (*range(0, 21, 3), 20)]
    tables = [(own, rng.normal(0, 9, math.prod(features[c].n_bins for c in own))) for own in sets]
    rows = {feature.name: rng.uniform(-1, 12, 200) for feature in features}
    card, path = tw.scorecard(model_of(features, *tables), rows, integer=True), tmp_path / "card.sql"
    path.write_bytes(
        tw.export_sql(card, "postgres", "applicants", outputs=["points", "reasons"], style="fast").encode()
    )
    result = tw.verify(card, path, rows, connection=postgres, max_probes=500)
    assert result.passed and result.max_error == 0, str(result)


@pytest.mark.parametrize("options", [{}, {"integer": True, "cutoff": 480, "baseline": "cutoff"}, {"n_reasons": 0}])
def test_a_card_survives_saving_and_copying(tmp_path, options):
    model = random_model(4, "logit")
    rows = random_rows(model.features, 200)
    card = tw.scorecard(model, rows, reason_codes=CODES, **options)
    card.save(tmp_path / "card.json")
    for other in (tw.load(tmp_path / "card.json"), copy.deepcopy(card), pickle.loads(pickle.dumps(card))):
        assert other.hash == card.hash != model.hash
        assert other.summary() == card.summary()
        assert np.array_equal(other.points(rows), card.points(rows))
        assert not card.card.reasons or np.array_equal(other.reasons(rows), card.reasons(rows))


def test_a_derived_model_has_no_stale_points(small):
    card = tw.scorecard(small, ROWS)
    for derived in (card.with_reference(ROWS), replace(card, sums=TableSum(np.zeros(1), ()))):
        assert derived.card is None
        with pytest.raises(tw.TablewrightError, match="Only a scorecard has reasons"):
            derived.reasons(ROWS)
    with pytest.raises(tw.TablewrightError, match="would drop its points"):
        tw.compile(card, ROWS)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda card: card["reasons"]["texts"].pop(), "do not each have a shortfall"),
        (lambda card: card["reasons"].update(count=10**9), "number of its reasons"),
        (lambda card: card["reasons"]["shortfalls"]["tables"][0]["channels"][0].update(output=7), "does not exist"),
        (lambda card: card["whole_points"].update(intercept=[0.5]), "hold a fraction"),
        (lambda card: card["scale"].update(bad_class=0), "bad class"),
        (lambda card: card["scale"].update(factor=-1), "scale of points"),
        (lambda card: card.pop("rounding"), "part of an integer card"),
    ],
)
def test_a_damaged_card_is_refused(small, tmp_path, damage, message):
    tw.scorecard(small, ROWS, integer=True).save(path := tmp_path / "card.json")
    content = json.loads(path.read_text())
    damage(content["card"])
    path.write_text(json.dumps(content))
    with pytest.raises(tw.TablewrightError, match=message):
        tw.load(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": random_model(0, "log")}, "binary logit model"),
        ({"model": random_model(0, "logit", slopes=True), "data": None, "integer": True}, "has no slopes"),
        ({"model": 3}, "takes a compiled model"),
        ({"pdo": 0}, "pdo cannot be 0"),
        ({"base_odds": math.nan}, "base_odds cannot be"),
        ({"bad_class": "yes"}, "no class 'yes'"),
        ({"baseline": "maen"}, "Did you mean 'mean'"),
        ({"baseline": "cutoff"}, "Pass cutoff="),
        ({"baseline": "cutoff", "cutoff": 900}, "they run from 576 to 624"),
        ({"baseline": "max", "data": None}, "taken from applicants"),
        ({"data": None}, "needs reference rows"),
        ({"window": 5}, "for the cutoff baseline"),
        ({"n_reasons": 2.5}, "n_reasons cannot be"),
        ({"integer": True, "lift": ["income"]}, "no monotone constraint on 'income'"),
        ({"reason_codes": {"incme": "A"}}, "Did you mean 'income'"),
        ({"reason_codes": {"income": ""}}, "Give a text"),
        ({"reason_codes": {("months", -8): "A"}}, "no bin of its own for -8"),
        ({"reason_codes": {"income": ("A", "Low"), "home": ("A", "Rents")}}, "Give it one wording"),
    ],
)
def test_bad_arguments_are_refused(small, options, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.scorecard(**{"model": small, "data": ROWS} | options)


def test_a_file_of_codes_may_have_notes_and_unfinished_rows(small, tmp_path):
    (path := tmp_path / "codes.csv").write_text("feature,value,code,wording,owner\nincome,,R1,Low,Risk\nhome,,,,Risk\n")
    assert tw.scorecard(small, ROWS, reason_codes=path).card.reasons.texts == ("R1: Low", "months", "home")
    path.write_text("feature,value,code,text\nincome,,R1,Low\n")
    with pytest.raises(tw.TablewrightError, match="has a column 'text'"):
        tw.scorecard(small, ROWS, reason_codes=path)


def test_a_probability_given_as_the_cutoff_is_pointed_out(small):
    with pytest.warns(UserWarning, match="decides every row alike: their points run from 576 to 624"):
        tw.scorecard(small, ROWS, cutoff=0.2)


def test_the_command_reads_codes_as_a_spreadsheet_saves_them(small, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small.save("model.json")
    (tmp_path / "rows.csv").write_text("income,months,home\n20,24,own\n5,3,rent\n20,-9,own\n5,24,rent\n")
    codes = (
        "\ufeffFeature;Value;Code;Wording\r\nincome;;01;Low, too low\r\nmonths;-9;NA;No file\r\nhome;;01;\r\n;;;\r\n"
    )
    (tmp_path / "codes.csv").write_bytes(codes.encode())
    options = "--data rows.csv --integer --cutoff 590 --reason-codes codes.csv --n-reasons 1 -o card.json"
    result = cli("scorecard", "model.json", *options.split())
    assert result.code == 0, result.err
    assert "Bad class: 1" in result.out and "flips 0 decisions" in result.out
    scores = cli("score", "card.json", "rows.csv", "--outputs", "points,reasons").out.replace('"', "").splitlines()
    assert scores == ["points,reason_1", "624,", "576,01: Low, too low", "586,NA: No file", "592,01: Low, too low"]
    assert "is an input" in cli("scorecard", "model.json", "-o", "model.json").err
