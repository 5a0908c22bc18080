"""A sound file in a format that is not read is named, and never called damaged."""

import gzip
import json
import pickle
import zipfile

import joblib
import pytest

import source_cases as cases
import tablewright as tw
from source_cases import NUMERIC


def booster():
    return cases.xgboost(data=NUMERIC).source.get_booster()


def mojo(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.ini", "[info]")


def from_catboost(kind):
    return lambda path: cases.cat().source.save_model(str(path), format=kind)


@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda path: booster().dump_model(path), "XGBoost's dump_model"),
        (lambda path: booster().dump_model(path, dump_format="json"), "XGBoost's dump_model"),
        (lambda path: path.write_text(json.dumps(booster().get_dump(dump_format="json"))), "XGBoost's dump_model"),
        (lambda path: path.write_text(booster().get_dump(dump_format="json")[0]), "XGBoost's get_dump"),
        (lambda path: path.write_text(booster().save_config()), "save_config"),
        (lambda path: path.write_bytes(gzip.compress(booster().save_raw())), "compressed"),
        (lambda path: path.write_text(booster().save_raw("json").decode(), "utf-16"), "UTF-16"),
        (lambda path: joblib.dump(booster(), path, compress=3), "joblib"),
        (lambda path: path.write_bytes(pickle.dumps(booster(), protocol=0)), "pickle"),
        (lambda path: cases.FROM_LIGHTGBM(cases.lightgbm(data=NUMERIC).source).serialize(path), "treelite checkpoint"),
        (lambda path: tw.export_onnx(tw.compile(booster()), path.with_suffix(".onnx")), "is ONNX"),
        (from_catboost("onnx"), "ONNX"),
        (from_catboost("coreml"), "Core ML"),
        (from_catboost("pmml"), "PMML"),
        (from_catboost("python"), "source code"),
        (from_catboost("cpp"), "source code"),
        (mojo, "H2O MOJO"),
        (lambda path: path.write_bytes(b"X\n\0\0\0\3\0\4\3\1"), "R object"),
        (lambda path: NUMERIC.to_parquet(path), "file of data"),
        (lambda path: NUMERIC.to_csv(path), "no format"),
        (lambda path: NUMERIC.to_json(path), "no format"),
    ],
)
def test_another_format_is_named(write, named, tmp_path):
    write(tmp_path / "model")
    with pytest.raises(tw.TablewrightError, match=named) as refusal:
        tw.compile(min(tmp_path.iterdir()))
    assert "damaged" not in str(refusal.value)
