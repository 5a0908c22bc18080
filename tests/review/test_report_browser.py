"""The report in headless Chromium."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xgboost

import tablewright as tw
from browser import dom_of
from report_pages import Page, report_of

NAMES = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }} $x$ & </svg>", "a long name " * 9]
# The report's policy forbids scripts, so the page is measured in a copy without it.
MEASURE = """<script>onload = () => {
  const charts = [...document.querySelectorAll("svg")];
  const escapes = (text, box) => {
    const own = text.getBoundingClientRect();
    return own.left < box.left - 2 || own.right > box.right + 2 || own.top < box.top - 2 || own.bottom > box.bottom + 2;
  };
  document.title = JSON.stringify({
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    narrowest: Math.min(...charts.map(chart => chart.getBoundingClientRect().width)),
    empty: charts.filter(chart => !chart.querySelector("image, .solid, .dots")).length,
    clipped: charts.flatMap(chart => [...chart.querySelectorAll("text")]
      .filter(text => escapes(text, chart.getBoundingClientRect())).map(text => text.textContent)),
    fetched: performance.getEntriesByType("resource").length,
    deadLinks: [...document.links].filter(link => !document.getElementById(link.hash.slice(1))).length,
  });
}</script>"""


def rendered(folder, html, width=1200):
    (folder / "page.html").write_text(html, encoding="utf-8")
    return dom_of((folder / "page.html").as_uri(), folder, width)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {name: rng.normal(0, 1e6, 1500) for name in NAMES[:2]} | {n: rng.choice(NAMES, 1500) for n in NAMES[2:]}
    )
    risk = X[NAMES[0]] * (X[NAMES[2]] == NAMES[0]) + X[NAMES[1]] * (X[NAMES[3]] == NAMES[1])
    y = np.where(risk + rng.normal(0, 2e5, 1500) > 0, *NAMES[:2])
    model = tw.TableClassifier(n_jobs=1, n_estimators=30).fit(X, y).model_
    card = tw.scorecard(model, X, bad_class=NAMES[0], reason_codes={NAMES[0]: NAMES[1]})
    return report_of(tmp_path_factory.mktemp("report"), card, X, y, title=NAMES[0])


def test_users_text_stays_text(tmp_path, page):
    shown = Page(rendered(tmp_path, page.html))
    assert not {"script", "img", "link", "iframe"} & set(shown.tags)
    assert not [name for name, _ in shown.attributes if name.startswith("on") or name == "src"]
    assert all(value.startswith(("#", "data:image/png")) for name, value in shown.attributes if name == "href")
    assert set(NAMES) <= set(shown.table("importance")) & set(shown.table("feature-2"))
    assert shown.captions == page.captions


@pytest.mark.parametrize("width", [1200, 500])
def test_the_page_is_whole_and_fits(tmp_path, page, width):
    html = re.sub('<meta http-equiv="Content-Security-Policy".*', "", page.html).replace("</body>", MEASURE + "</body>")
    found = json.loads(re.search("<title>(.*)</title>", rendered(tmp_path, html, width))[1])
    assert found.pop("narrowest") > 300
    assert found == {"overflow": 0, "empty": 0, "clipped": [], "fetched": 0, "deadLinks": 0}


def test_a_deep_import_of_100_features_stays_small_and_says_what_is_not_drawn(tmp_path):
    X = np.random.default_rng(0).normal(size=(2000, 100))
    y = X.sum(axis=1) + 4 * X[:, 0] * X[:, 1] * X[:, 2]
    model = tw.compile(xgboost.XGBRegressor(n_estimators=20, max_bin=64, n_jobs=1).fit(X, y), X)
    page = report_of(tmp_path, model, X, y)
    assert page.captions.count("Effect") == 100 and len(page.html.encode()) < 5_000_000
    assert "The charts leave out" in page.texts["interactions"]
