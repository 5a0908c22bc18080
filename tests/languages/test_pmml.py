"""PMML against its schema and on a second evaluator, and a card's own reason codes."""

import zipfile
from dataclasses import replace

import numpy as np
import pypmml
import pytest
from lxml import etree

import tablewright as tw
from row_cases import cases
from row_targets import disagreements
from synthetic_models import random_model
from tablewright.algebra.probes import probe_columns
from tablewright.targets.answered_rows import with_answered_rows
from tablewright.verification.row_runners import jpmml_jars
from tablewright_runtime.features import TextFeature

OUTPUTS = {"outputs": ["points", "reasons"]}


@pytest.fixture(scope="module")
def schema():
    jar = min(jar for jar in jpmml_jars() if jar.name.startswith("pmml-model-"))
    return etree.XMLSchema(etree.fromstring(zipfile.ZipFile(jar).read("pmml.xsd")))


@pytest.fixture(scope="module")
def cards(card, ruled, loans):
    """Under the baseline of the best band, whole points tie and fall short by nothing all the time."""
    ranged = {("income", "< 29500"): "Low income"}
    return {
        "shared codes": card,
        "real points": tw.scorecard(ruled, data=loans.X),
        "ties": tw.scorecard(ruled, data=loans.X, integer=True, baseline="max"),
        "a least shortfall": tw.scorecard(ruled, data=loans.X, integer=True, min_shortfall=5),
        "a code for a range": tw.scorecard(ruled, data=loans.X, integer=True, reason_codes=ranged),
    }


def test_a_card_is_a_scorecard_with_reason_codes(cards, loans, schema, tmp_path):
    assert (
        disagreements("pmml", {name: (card, loans.X[:1500], OUTPUTS) for name, card in cards.items()}, tmp_path) == {}
    )
    for path, card in zip(sorted(tmp_path.glob("*.pmml")), cards.values(), strict=True):
        schema.assertValid(document := etree.parse(path))
        scorecard = document.find("{*}Scorecard")
        assert scorecard.get("useReasonCodes") == "true" and scorecard.find("{*}LocalTransformations") is None
        assert [part.get("name") for part in scorecard.iter("{*}Characteristic")] == card.feature_names
        assert {part.get("reasonCode") for part in scorecard.iter("{*}Attribute")} <= set(card.output("reasons").texts)


def test_every_shape_is_valid_and_pypmml_agrees(cards, schema, tmp_path):
    every = {name: (card, None, OUTPUTS) for name, card in cards.items()} | cases()
    for name, (model, _, options) in every.items():
        path = tw.export(model, tmp_path / "model.pmml", **options)
        schema.assertValid(etree.parse(path))
        if options.get("exposure") in model.feature_names:
            continue
        columns = with_answered_rows(model, probe_columns(model.checked_features))
        columns = {feature: values[:6] for feature, values in columns.items()}
        exposure = {options["exposure"]: 1.0} if "exposure" in options else {}
        rows = [{f: v.item(n) for f, v in columns.items() if v.item(n) is not None} | exposure for n in range(6)]
        results = list(map(dict, map(pypmml.Model.fromFile(str(path)).predict, rows)))
        for output in model.outputs(options.get("outputs", "prediction")):
            due = model.evaluate(output, model.encode(columns)).reshape(6, -1)
            found = np.array([[result[column] for column in output.columns] for result in results], due.dtype)
            agree = found == due if output.is_text else np.isclose(found, due, 1e-12, 1e-12, equal_nan=True)
            assert agree.all(), (name, output.name)


@pytest.mark.parametrize(
    ("feature", "complaint"),
    [
        (TextFeature("select", ("", "yes")), "'select' has the empty string as a label"),
        (TextFeature("select", ("no\x01", "yes")), "control character"),
        (TextFeature("prediction", ("no", "yes")), "'prediction' is not one"),
    ],
)
def test_what_pmml_cannot_say_is_refused_by_name(tmp_path, feature, complaint):
    model = random_model(0)
    model = replace(model, features=(*model.features[:5], feature, model.features[6]))
    with pytest.raises(tw.TablewrightError, match=complaint):
        tw.export(model, tmp_path / "model.pmml")
    assert not list(tmp_path.iterdir())
