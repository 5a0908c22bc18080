"""Every export says which class the prediction is about."""

import csv
import subprocess
from dataclasses import replace

import onnx
import openpyxl
import pytest

import tablewright as tw
from synthetic_models import random_model
from tablewright_runtime.record import Record
from tablewright_runtime.summary import prediction_meaning

AWKWARD = '=Pay\u00e9 */ "??/" \\ {{ x }}\nDROP TABLE data; --'


def classifier(classes, link="logit", objective="logistic"):
    model = random_model(0, link, len(classes) if len(classes) > 2 else 1, n_grids=1, n_trees=0)
    return replace(model, record=Record(objective=objective, source="synthetic", classes=classes))


@pytest.mark.parametrize(
    ("arguments", "meaning"),
    [
        ([("bad", "good")], "The probability of class 'good', against 'bad'"),
        ([()], "The probability of class 1, against 0"),
        ([(0, 1), "identity", "gini"], "The probability of class 1, against 0"),
        ([(0, 1), "identity", "binary:logitraw"], "The score of class 1, against 0"),
        ([("no", "yes"), "step", "binary:hinge"], "1 for class 'yes', and 0 for 'no'"),
        ([("a", "b", "c"), "softmax"], "The probability of each class, in the order 'a', 'b', 'c'"),
        ([(), "log", "poisson"], None),
    ],
)
def test_the_meaning_follows_the_link(arguments, meaning):
    assert prediction_meaning(classifier(*arguments)) == meaning


def test_every_export_names_the_class_and_its_text_stays_text(tmp_path, cli):
    model = classifier(("Defaulted", AWKWARD))
    said = f"The probability of class {AWKWARD!r}, against 'Defaulted'"

    texts = [tw.export_sql(model), *tw.export_sql_tables(model)]
    assert all(f"\n-- Prediction: {said}.\n" in text for text in [*texts, tw.export_sql_check(model)])
    for text in [*texts, tw.export_sql(model, form="dbt")]:
        (tmp_path / "model.sql").write_bytes(text.encode())
        assert tw.verify(model, tmp_path / "model.sql", max_probes=0).passed

    tw.export_onnx(model, tmp_path / "model.onnx")
    assert {entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props}["prediction"] == said

    book = openpyxl.load_workbook(tw.export_workbook(model, tmp_path / "plan.xlsx"))
    assert ("Prediction", said) in [row[:2] for row in book["Summary"].values]
    assert f"{said}:" in [row[0] for row in book["Calculator"].values]

    tw.export_csv(model, tmp_path / "tables")
    with (tmp_path / "tables" / "prediction.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file))[1] == [said, "logit", "Defaulted", f"'{AWKWARD}"]  # no formula

    model.save(tmp_path / "model.json")
    (tmp_path / "rows.csv").write_text(",".join(model.feature_names) + "\n1,1,1,a,10,no,1\n")
    assert said in cli("score", tmp_path / "model.json", tmp_path / "rows.csv").err

    tw.export_c(model, tmp_path)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\n'
        'int main(void) { const char *all[] = MODEL_CLASSES; printf("%s|%s", all[0], MODEL_POSITIVE_CLASS); }\n'
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"]).decode() == f"Defaulted|{AWKWARD}"
