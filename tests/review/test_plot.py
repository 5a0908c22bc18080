import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tablewright as tw
from synthetic_models import random_model, random_rows
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

ROWS = {"x": np.repeat([0.0, 1.0, -9.0], [40, 20, 20]), "price": ["$1_$", "b"] * 40}


def model_of(link):
    features = (NumericFeature("x", np.array([0.5]), (-9.0,)), TextFeature("price", ("$1_$", "b")))
    axes = (Axis(0, np.array([0, 2, 0, 1], np.int32)), Axis(1, np.array([0, 0, 1, 0], np.int32)))
    grid = GridTable(axes, (Channel(0),), np.array([[0.0], [0], [0], [2], [3], [3]]))
    return tw.Model(features, TableSum(np.zeros(1), (grid,)), link, Record(objective="", source=""))


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize(("link", "unit", "scale"), [("logit", "Log odds", np.asarray), ("log", "Relativity", np.exp)])
def test_a_curve_is_the_centred_effect_over_its_support(link, unit, scale):
    (axes,) = tw.plot(model_of(link), "x", ROWS).axes
    _, steps, dots = axes.lines
    np.testing.assert_allclose(steps.get_ydata(), scale([-1, -1, 0, 0]), atol=1e-12)
    np.testing.assert_allclose(dots.get_ydata(), scale([-1, 2]))
    assert (texts(axes.get_xticklabels()), axes.get_ylabel()) == (["missing", "code -9", "0.5"], unit)
    heights = np.array([bar.get_height() for bar in axes.patches])
    np.testing.assert_allclose(heights / heights.sum(), [0, 0.25, 0.5, 0.25])


def test_a_heat_map_is_red_where_the_pair_adds():
    figure = tw.plot(model_of("identity"), ["x", "price"], ROWS)
    (axes,) = figure.axes
    assert texts(axes.get_xticklabels()) == ["code -9", "0.5"]
    assert texts(axes.get_yticklabels()) == ["$1_$", "b"]
    colours = axes.images[0].get_array()
    assert np.sign(colours[..., 0] - colours[..., 2]).tolist() == [[1, 1, -1], [-1, -1, 1]]
    figure.savefig(io.BytesIO())  # the label is not read as mathematics


def test_any_features_of_any_model_can_be_drawn():
    model = random_model(3, "softmax", 3, slopes=True)
    for names in ("unused", "branch", ["age", "region"], ["age", "months", "select"]):
        assert tw.plot(model, names, random_rows(model.features, 300))._repr_png_().startswith(b"\x89PNG")
    assert texts(tw.plot(model, "age").legends[0].texts)[:3] == list(model.output_labels)
    assert tw.plot(model, ["age", "region"], label="class 2").axes[0].get_title("left").endswith("class 2")


def test_mistakes_are_named():
    with pytest.raises(tw.TablewrightError, match="Did you mean 'price'"):
        tw.plot(model_of("log"), "prise")
    with pytest.raises(tw.TablewrightError, match="has one"):
        tw.plot(model_of("log"), "x", label=1)
    with pytest.raises(tw.TablewrightError, match="0 features"):
        tw.plot(model_of("log"), [])
    with pytest.raises(tw.TablewrightError, match=r"one list: \['x', 'price'\]"):
        tw.plot(model_of("log"), "x", "price")


@pytest.mark.parametrize("names", [np.array(["x", "price"]), pd.Index(["x", "price"]), ROWS.keys()])
def test_names_come_in_any_collection(names):
    assert tw.plot(model_of("log"), names, ROWS).axes[0].get_title("left") == "x \N{MULTIPLICATION SIGN} price"


def test_features_that_do_not_interact_get_no_scale():
    model = model_of("identity")
    alone = replace(model, sums=TableSum(np.zeros(1), ()))
    assert texts(tw.plot(alone, ["x", "price"], ROWS).legends[0].texts) == [
        "No interaction between these bands",
        "Support",
    ]


def test_classes_are_found_by_value_and_their_dots_stand_apart():
    model = random_model(3, "softmax", 3)
    model = replace(model, record=Record(objective="", source="", classes=(0.0, 1.0, 2.0)))
    assert texts(tw.plot(model, "age", label=2).legends[0].texts)[0] == "2.0"
    dots = [line.get_xdata()[0] for line in tw.plot(model, "region").axes[0].lines if line.get_marker() == "o"]
    assert len(set(dots)) == 3


def test_a_plan_is_drawn_in_its_filed_bands_and_names_no_rare_label():
    levels = np.array([1, 0, 1, 0, 1, 1], np.int32)
    table = GridTable((Axis(0, levels),), (Channel(0),), np.array([[-0.2], [0.2]]))
    record = Record(objective="", source="", filed=True)
    plan = tw.Model((TextFeature("area", tuple("abcd")),), TableSum(np.zeros(1), (table,)), "log", record)
    (axes,) = tw.plot(plan, "area", {"area": np.repeat(list("abcd"), [20, 30, 40, 2])}).axes
    assert texts(axes.get_xticklabels()) == ["(missing)", "a | c", "b +1", "(unseen)"]
    np.testing.assert_allclose(axes.lines[-1].get_ydata(), np.exp([0.2, -0.2, 0.2, 0.2]))


def test_the_legend_of_a_heat_map_gives_its_least_and_greatest_cells():
    rows = {"x": ROWS["x"].repeat(2), "price": ["$1_$", "b", "b", "b"] * 40}
    legend = tw.plot(model_of("identity"), ["x", "price"], rows).legends[0]
    assert texts(legend.texts)[:2] == ["Effect -1.125", "Effect 0.375"]
