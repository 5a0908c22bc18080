import io
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import logm

import tablewright as tw
from directrs_cases import boosted, case
from synthetic_models import assert_agree, random_model
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

PLANTED = {("x0", "x1"), ("x2", "x3")}


@cache
def planted():
    """Depth-2 trees on two planted pairs, two features that act alone and one that does nothing."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(4000, 7)), columns=[f"x{column}" for column in range(7)])
    y = 4 * X.x0 * X.x1 + 2 * (X.x2 > 0.5) * X.x3 + np.sin(6 * X.x4) / 2 + X.x5 + rng.normal(0, 0.1, len(X))
    return X, tw.DirectRS(boosted(X, y, n_estimators=120)).fit(X, y)


@cache
def refined(objective):
    X, y, base = case(objective)
    return X, tw.DirectRS(base).fit(X, y)


def by_feature(analysis, column):
    return dict(zip(analysis.table["feature"].to_pylist(), analysis.table[column].to_pylist(), strict=True))


def test_the_view_and_the_stretch_both_find_the_planted_pairs():
    _, refiner = planted()
    terms = [term for term in tw.anova(refiner.model_).term_importance().table.to_pylist() if term["order"] == 2]
    assert {tuple(term["features"]) for term in terms[:2]} == PLANTED
    assert set(map(tuple, refiner.get_off_diagonal_analysis(top_k=2).table["features"].to_pylist())) == PLANTED
    adjacency = np.triu(refiner.geometric_interaction_traces().adjacency)
    assert {divmod(place, 7) for place in np.argsort(-adjacency, axis=None)[:2]} == {(0, 1), (2, 3)}
    comparison = tw.compare_importance(refiner)
    assert comparison.rank_correlation > 0.9 and comparison.table["feature"][-1].as_py() == "x6"
    assert set(comparison.pairs["directrs_rank"].to_pylist()[:2]) == {1, 2}


def test_the_stretch_has_the_stated_scale_and_dimension():
    analysis = planted()[1].get_global_stretch_analysis()
    stretch = analysis.stretch
    assert np.trace(stretch @ stretch) == pytest.approx(7)
    assert analysis.eigenvalues == pytest.approx(np.linalg.eigvalsh(stretch)[::-1], abs=1e-9)
    assert analysis.effective_dimension == pytest.approx(np.trace(stretch) ** 2 / 7)
    assert by_feature(analysis, "activity")["x3"] == stretch[3, 3]


def test_traces_follow_their_definition_and_stay_finite_when_a_feature_is_unused():
    _, refiner = refined("squared_error")
    used = np.flatnonzero(refiner.stretch_.diagonal() > 1e-9)
    assert len(used) < 5
    expected = np.zeros((5, 5))
    expected[np.ix_(used, used)] = np.abs(logm(refiner.stretch_[np.ix_(used, used)])) * (1 - np.eye(len(used)))
    traces = refiner.geometric_interaction_traces(K=3, gamma=0.25)
    np.testing.assert_allclose(traces.adjacency, expected, atol=1e-9)
    energy = [0.25**k * np.linalg.norm(np.linalg.matrix_power(expected, k)) ** 2 for k in (1, 2, 3)]
    assert traces.table["energy"].to_pylist() == pytest.approx(energy)


@pytest.mark.parametrize("objective", ["logistic", "softmax"])
def test_local_explanations_add_up_to_the_raw_score(objective):
    X, refiner = refined(objective)
    explanation, raw = refiner.explain_local(X[:30]), refiner.model_.predict_raw(X[:30])
    assert_agree(explanation.base + explanation.values.sum(axis=1), raw)
    table = explanation.table.to_pandas()
    assert_agree((table["base"] + table.filter(like="contribution_").sum(axis=1)).to_numpy(), raw.ravel())
    bars = explanation.plot(row=7, label=2 if objective == "softmax" else None).axes[0].patches
    expected = explanation.values[7].reshape(5, -1)[:, -1]
    assert sorted(bar.get_width() for bar in bars) == pytest.approx(sorted(expected))


def test_importance_modes_follow_their_definitions():
    X, refiner = refined("squared_error")
    model = refiner.model_
    values = model.contributions(X).values[:, 0]
    clipped = X["a"].clip(*model.features[0].clip)
    inside = X[clipped == X["a"]]
    slopes = (model.predict(inside.assign(a=inside["a"] + 1e-9)) - model.predict(inside)) / 1e-9
    slopes = slopes[np.abs(slopes) < 100] * clipped.std(ddof=0) / refiner.step_  # but for rows that cross a cut
    for mode, rows, expected in [
        ("contrib_abs", None, np.abs(values).mean()),
        ("contrib_rms", None, np.sqrt(np.square(values).mean())),
        ("slope", inside, np.abs(slopes).mean()),
        ("slope2", inside, np.square(slopes).mean()),
    ]:
        assert by_feature(refiner.importance_global(mode, X=rows), "importance")["a"] == pytest.approx(expected, 0.01)
    assert by_feature(refiner.importance_global(), "importance")["kind"] == 0


def test_variance_is_split_into_main_effects_and_interaction():
    X, refiner = planted()
    split = refiner.importance_main_interaction(X)
    assert split.main_share + split.interaction_share == pytest.approx(1)
    assert split.variance == pytest.approx(refiner.model_.predict(X).var())
    assert split.interaction_share == pytest.approx((16 / 144 + 1 / 12) / split.variance, abs=0.04)
    interaction = by_feature(split, "interaction")
    assert set(sorted(interaction, key=interaction.get)[-4:]) == {"x0", "x1", "x2", "x3"}


def test_an_additive_model_of_related_features_shows_no_interaction():
    X, y, _ = case()
    X = X.assign(idle=X["a"] + 0.3 * X["idle"])
    split = tw.DirectRS(boosted(X, y, max_depth=1, n_estimators=40)).fit(X, y).importance_main_interaction(X)
    assert 0 <= split.interaction_share < 0.005
    assert sum(split.table["eta_squared"].to_pylist()) > 1.2


@pytest.mark.parametrize(("objective", "slopes", "width"), [("softmax", "all", 5), ("gamma", "global", 1)])
def test_every_plot_draws_with_the_names_as_given(objective, slopes, width):
    X, y, _ = case(objective)
    X = X.iloc[:, :width]
    refiner = tw.DirectRS(boosted(X, y, objective, n_estimators=3), slopes=slopes).fit(X, y)
    names = {"feature_names": ["$\\frac{ cost$", "<b>", "two\nlines", "long " * 30, "_kind"][:width]}
    view = tw.anova(refiner.model_)
    analyses = [
        refiner.get_global_stretch_analysis(**names),
        refiner.explain_local(X[:2], **names),
        refiner.importance_global(**names),
        refiner.importance_main_interaction(X, **names),
        refiner.geometric_interaction_traces(**names),
        refiner.get_off_diagonal_analysis(**names),
        tw.compare_importance(refiner),
        view.importance(),
        view.term_importance(),
    ]
    for analysis in analyses:
        assert analysis.table.column_names[0] in repr(analysis)
        for kind in analysis.kinds:
            analysis.plot(kind).savefig(io.BytesIO(), dpi=30)
    assert "$\\frac{ cost$" in [label.get_text() for label in analyses[2].plot().axes[0].get_yticklabels()]


def holds(condition, row):
    """Reads a printed condition on numeric features."""

    def one(text):
        name, _, bands = text.partition(": ")
        return any(inside(row[name], band) for band in bands.split(", or ") if band != "missing")

    def inside(x, band):
        if ends := re.fullmatch(r"([\[(])(.+), (.+)([\])])", band):
            return eval(f"{ends[2]} {'<=' if ends[1] == '[' else '<'} {x} {'<=' if ends[4] == ']' else '<'} {ends[3]}")
        return band == "any number" or eval(f"{x} {band}")

    return all(map(one, condition.split("; ")))


def test_the_printed_formula_gives_the_contribution():
    X, refiner = planted()
    model = refiner.model_
    text = tw.formula(model, "x2", max_rows=None)
    low, high = map(float, re.search(r"clipped to \[(.+), (.+)\]", text).groups())
    lines = re.findall(r"^  (\S.*?) +(\S+) +(\S+) +(\S+)$", text.partition("Exactly")[2], re.MULTILINE)
    for (_, row), expected in zip(X[:4].iterrows(), model.contributions(X[:4]).values[:, 2], strict=True):
        row = row.to_dict()
        a, w, o = np.sum([list(map(float, numbers)) for condition, *numbers in lines if holds(condition, row)], axis=0)
        assert a + w * np.clip(row["x2"], low, high) - o == pytest.approx(expected, abs=1e-5)
    assert len(tw.formula(model, "x2").splitlines()) < 150


def test_a_formula_keeps_its_precision_far_from_zero():
    start = 1_700_000_123.0
    features = (NumericFeature("time", clip=(start, start + 3600)),)
    channels = (Channel(0, "slope", 0), Channel(0, "offset", 0))
    table = GridTable((Axis(0, np.zeros(2, np.int32)),), channels, np.array([[1 / 2345, 0.1]]))
    sums, reference = TableSum(np.zeros(1), (table,)), (np.array([0.0, 1.0]),)
    text = tw.formula(replace(random_model(0), features=features, sums=sums, reference=reference), "time")
    a, w, o = map(float, text.split()[-3:])
    assert "[1700000123, 1700003723]" in text
    assert a + w * start - o == pytest.approx(-1800 / 2345 - 0.1, abs=1e-5)


@pytest.mark.parametrize("slopes", [False, True])
def test_every_feature_of_any_model_has_a_formula(slopes):
    model = random_model(1, "softmax", 3, slopes)
    texts = {name: tw.formula(model, name, max_rows=None) for name in model.feature_names}
    assert texts["unused"].startswith("contribution(unused, class class 0) = 0")
    assert ("W * x" in texts["months"]) == slopes and "W * x" not in texts["region"]
    assert "Zürich" in texts["region"] and "-9" in texts["months"] and "unseen" in texts["branch"]


def test_bad_requests_name_their_cause():
    X, refiner = refined("softmax")
    for call, message in [
        (lambda: refiner.importance_global("slopes"), "Did you mean 'slope'"),
        (lambda: refiner.importance_global(feature_names=["a"]), "5 distinct names"),
        (lambda: refiner.explain_local(X[:0]), "no rows"),
        (lambda: refiner.explain_local(X[:2]).plot(row=2), "no row 2"),
        (lambda: refiner.explain_local(X[:2]).plot(label=9), "no score for 9"),
        (lambda: refiner.geometric_interaction_traces(K=0), "K=0"),
        (lambda: refiner.geometric_interaction_traces(gamma=2), "gamma=2"),
        (lambda: refiner.get_off_diagonal_analysis(top_k=0), "top_k=0"),
        (lambda: tw.compare_importance(refiner.model_), "fitted DirectRS"),
        (lambda: tw.formula(refiner.model_, "knid"), "Did you mean 'kind'"),
        (lambda: tw.formula(X, "a"), "compiled model"),
        (lambda: tw.formula(replace(refiner.model_, reference=None), "a"), "reference"),
    ]:
        with pytest.raises(tw.TablewrightError, match=message):
            call()


def test_a_printed_cut_puts_its_own_number_in_the_right_band():
    cuts = np.array([np.nextafter(1, 2), 2.59 * (1 - 9e-8), 123456789.5])
    table = GridTable((Axis(0, np.arange(5, dtype=np.int32)),), (Channel(0),), np.arange(5.0)[:, None])
    features, reference = (NumericFeature("x", cuts),), (np.full(5, 0.2),)
    model = replace(random_model(0), features=features, sums=TableSum(np.zeros(1), (table,)), reference=reference)
    rows = [line.strip().rsplit(maxsplit=1) for line in tw.formula(model, "x").splitlines()[-4:]]
    assert rows == [
        ["x: <= 1", "-1"],
        ["x: (1, 2.59)", "0"],
        ["x: [2.59, 123456789.5)", "1"],
        ["x: >= 123456789.5", "2"],
    ]
