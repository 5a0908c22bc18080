"""Every shape of model and output, with awkward names and labels, as cases for `row_targets.disagreements`."""

from dataclasses import replace
from functools import cache

import numpy as np

import tablewright as tw
from synthetic_models import random_model
from tablewright_runtime.features import NO_CLIP, NumericFeature, TextFeature
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum, TreeTable
from tablewright_runtime.trees import Tree
from unknown_cases import with_rule

CARD_OUTPUTS = ["unknowns", "prediction", "raw", "contributions", "points", "reasons", "grade"]
GRADES = {"A 'top'": 520, "B </script>": 480, "Ç": None}
ONE_CODE = dict.fromkeys(random_model(0).feature_names, " <The> one\nreason ")
NAMES = ["__proto__", "a\\u000ab */ \"'''", "<!-- </script> & ]]>", "{{ x }} ${y} `z`", "Größe\t😀", " two\r\nlines "]
LABELS = ("constructor", "__proto__", "\\u0022", "a\r\nb", "\u2028", "😀", " ", "NaN", "1", "1.0", "]]>", '"""', "é")


def one_way(model):
    """A grid on each of the features that a random model uses."""
    rng = np.random.default_rng(0)
    axes = [Axis(c, np.arange(f.n_bins, dtype=np.int32) * 7 // max(7, f.n_bins)) for c, f in enumerate(model.features)]
    axes = [Axis(axis.column, np.unique(axis.levels, return_inverse=True)[1].astype(np.int32)) for axis in axes]
    grids = tuple(GridTable((axis,), (Channel(0),), rng.normal(0, 0.3, (axis.size, 1))) for axis in axes[:6])
    return replace(model, sums=TableSum(model.sums.intercept, grids))


def awkward(**shape):
    model = random_model(3, "log", **shape)
    features = [replace(f, name=name) for f, name in zip(model.features, [*NAMES, "unused"], strict=True)]
    aliases = (("n/a", None), ("É", "é"))
    features[3] = TextFeature(NAMES[3], LABELS[-10:], aliases=aliases)
    features[5] = TextFeature(NAMES[5], LABELS[:2])
    features[2] = replace(features[2], aliases=((-9.5, -9.0), (999.0, None)))
    features[4] = replace(features[4], specials=(0.0, 20.0, 30.0))
    return replace(model, features=tuple(features))


@cache
def cases():
    small = {"n_grids": 3, "n_trees": 2, "depth": 3}
    found = {
        link: (random_model(seed, link, **small), {})
        for seed, link in enumerate(["identity", "logit", "softplus", "signed_square", "step"])
    }
    sloped = random_model(2, "log", 2, slopes=True)
    unclipped = random_model(4, slopes=True, **small)
    plain = random_model(5)
    leaf = TreeTable(Tree.of([], [], [], []), (Channel(0),), np.array([[0.5]]))
    found |= {
        "softmax": (random_model(1, "softmax", 3, **small), {"outputs": ["prediction", "raw", "contributions"]}),
        "slopes and exposure": (sloped, {"exposure": "years", "outputs": ["raw", "prediction"]}),
        "contributions of slopes": (unclipped, {"outputs": "contributions"}),
        "a feature as the exposure": (random_model(0, "log", **small), {"exposure": "age"}),
        "many small trees": (random_model(6, n_grids=20, n_trees=150, depth=3), {}),
        "many trees of three classes": (random_model(7, "softmax", 3, n_trees=120, depth=4), {}),
        "deep trees": (random_model(8, n_trees=3, depth=10), {}),
        "a constant": (replace(plain, sums=TableSum(np.array([1.5]), ())), {}),
        "a lone leaf": (replace(plain, sums=TableSum(np.array([1.5]), (leaf,))), {}),
        "awkward names": (awkward(), {"outputs": ["prediction", "contributions"], "exposure": "*/ \\u000a\n--"}),
        "awkward names in a large model": (awkward(n_trees=250), {}),
        "refusal of three classes": (with_rule("refuse", link="softmax", n_outputs=3, **small)[1], {}),
    }
    line = GridTable((Axis(0, np.zeros(2, np.int32)),), (Channel(0, "slope", 0),), np.array([[0.25]]))
    linear = replace(plain, features=(NumericFeature("x", clip=NO_CLIP),), reference=None)
    found["an unclipped slope"] = replace(linear, sums=TableSum(np.array([1.0]), (line,))), {}
    for rule in ("worst", "refuse"):
        ruled = with_rule(rule, **small)[1]
        for name, model in {"card": ruled, "one-way card": one_way(ruled)}.items():
            card = tw.scorecard(model, integer=rule == "refuse", grades=GRADES)
            found[f"{name}, {rule}"] = card, {"outputs": CARD_OUTPUTS}
    lone = tw.scorecard(one_way(random_model(9, "logit")), reason_codes=ONE_CODE)
    found["one reason"] = lone, {"outputs": "reasons"}
    mixed = tw.scorecard(random_model(9, "logit", **small), reason_codes=ONE_CODE, min_shortfall=3)
    found["one reason, with interactions"] = mixed, {"outputs": "reasons"}
    found["a card with slopes"] = tw.scorecard(random_model(9, "logit", slopes=True, **small)), {"outputs": "reasons"}
    return {name: (model, None, options) for name, (model, options) in found.items()}
