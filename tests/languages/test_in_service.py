"""The examples of a JVM service and a web page, and MLflow."""

import html
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest

import tablewright as tw
from browser import dom_of
from synthetic_models import random_model, random_rows

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def as_form(row):
    return urlencode({name: "" if value is None else value for name, value in row.items()})


def test_the_jvm_service_scores_forms_on_many_threads(card, loans, tmp_path):
    tw.export(card, tmp_path / "Card.java", outputs=["points", "reasons"])
    sources = ["Card.java", EXAMPLES / "jvm_service" / "Service.java"]
    subprocess.run(["javac", "--release", "11", "-Xlint:all", "-Werror", "-d", ".", *sources], cwd=tmp_path, check=True)
    rows = loans.X.slice(0, 60)

    def post(form):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", "/score", form.encode())
        with connection.getresponse() as reply:
            assert reply.headers["Model-Hash"] == card.hash
            return reply.status, reply.read().decode()

    with subprocess.Popen(["java", "Service", "0"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as service:
        try:
            port = int(service.stdout.readline().split()[-1])
            forms = list(map(as_form, rows.to_pylist()))
            with ThreadPoolExecutor(4) as pool:
                replies = list(pool.map(post, forms))
            mistakes = post("age=41"), post(f"{forms[0]}&income=41f")
        finally:
            service.kill()
    due = zip(card.points(rows), card.reasons(rows), strict=True)
    assert replies == [(200, "\n".join([str(points), *filter(None, reasons)])) for points, reasons in due]
    assert mistakes == (
        (400, 'The row has no "income". Give null for a missing value.'),
        (400, '"income" takes a number, not "41f".'),
    )


def test_the_web_page_scores_in_chromium(card, loans, tmp_path):
    site = shutil.copytree(EXAMPLES / "web_page", tmp_path / "site")
    tw.export(card, site / "card.js", outputs=["points", "reasons"])
    row = loans.X.slice(0, 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = dom_of(f"http://127.0.0.1:{server.server_port}/?{as_form(row.to_pylist()[0])}", tmp_path)
        finally:
            server.shutdown()
    assert float(re.search('<output id="points">(.*?)<', page)[1]) == card.points(row)[0]
    assert list(map(html.unescape, re.findall("<li>(.*?)</li>", page))) == [*filter(None, card.reasons(row)[0])] != []
    assert card.hash[:12] in page


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setattr(sys, "path", sys.path[:])  # loading a model adds its code
    import mlflow

    return mlflow


def test_a_card_logs_to_mlflow_and_loads_back(mlflow, card, loans, tmp_path):
    with mlflow.start_run():
        logged = tw.log_mlflow(card, outputs=["prediction", "points", "reasons"])
    loaded, rows = mlflow.pyfunc.load_model(logged.model_uri), loans.X.to_pandas().iloc[200:100:-1]
    results = loaded.predict(rows)
    assert results.index.equals(rows.index)
    assert np.array_equal(results["prediction"], card.predict(rows))
    assert np.array_equal(results["points"], card.points(rows))
    assert results.filter(like="reason_").to_numpy().tolist() == card.reasons(rows).tolist()
    assert loaded.metadata.metadata["model_hash"] == loaded.get_raw_model().hash == card.hash
    (code,) = (tmp_path / "store").rglob("tablewright_runtime")
    assert (code / "pyfunc.py").exists() and not list((tmp_path / "store").rglob("*.pkl"))


def test_the_command_logs_a_rate_with_its_exposure(mlflow, cli, tmp_path):
    model = random_model(0, "log")
    model.save(tmp_path / "rate.json")
    done = cli("log-mlflow", tmp_path / "rate.json", "--exposure", "years", "--register-as", "rate")
    assert done.code == 0 and "models:/" in done.out
    loaded, rows = mlflow.pyfunc.load_model("models:/rate/1"), pd.DataFrame(random_rows(model.features, 20))
    assert np.array_equal(loaded.predict(rows.assign(years=0.5))["prediction"], model.predict(rows, exposure=0.5))
    with pytest.raises(tw.TablewrightError, match="no column 'years'"):
        loaded.predict(rows)
