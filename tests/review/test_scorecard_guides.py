"""Follows the two guides from start to end, with the step that needs a database."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import psycopg
import pytest

import tablewright as tw
from sql_servers import postgres_server

ROOT = Path(__file__).parents[2]


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)

    def run(page):
        names, printed = {}, []
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
            if language == "python":
                exec(code, names)
            for line in re.findall(r"^tablewright (.*)", code, re.MULTILINE):
                result = cli(*shlex.split(line))
                assert result.code == 0, f"{line}\n{result.out}{result.err}"
                printed.append(result.out)
        return names, "".join(printed)

    return run


def test_the_credit_guide(follow, monkeypatch):
    with postgres_server() as url:
        monkeypatch.setenv("TABLEWRIGHT_CONNECTION", url)
        names, printed = follow("credit-guide.md")
        with psycopg.connect(url) as database:
            database.execute(
                "CREATE TABLE applicants (id text, age int, income numeric, loan_amount numeric, utilisation numeric, "
                'missed_payments int, months_on_book int, home text, purpose text, region text, "default" int)'
            )
            with database.cursor().copy("COPY applicants FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(Path("held_out.csv").read_bytes())
            scored = sorted(database.execute(Path("card.sql").read_bytes()).fetchall())
            assert database.execute(Path("check.sql").read_bytes()).fetchall() == []
    card, applicants = names["card"], names["applicants"]
    assert [row[1] for row in scored] == card.points(applicants).tolist()
    assert [list(row[2:]) for row in scored] == card.reasons(applicants).tolist()
    decisions = list(csv.reader(Path("decisions.csv").read_text().splitlines()))[1:]
    assert [(key, float(points), *(own or None for own in rest)) for key, points, *rest in decisions] == scored
    assert names["declined"].any() and card.reasons(applicants)[names["declined"], 0].all()
    assert "R05: No credit file" in {row[2] for row in scored}
    assert "Bad class: 1" in printed and "Rounding flips" in printed
    assert json.loads(Path("verified.json").read_text())["status"] == "passed"


def test_the_pricing_guide(follow):
    _, printed = follow("pricing-guide.md")
    files = ("indicated", "frequency", "severity", "refitted", "renewal", "premium", "incumbent")
    indicated, frequency, severity, refitted, renewal, premium, incumbent = (tw.load(f"{name}.json") for name in files)
    assert [table.features for table in indicated.tables if len(table.features) > 1] == [("driver_age", "power")]
    assert severity.feature_names == ["vehicle_age", "power"]
    assert len(tw.diff(indicated, frequency).cells) == 1
    assert printed.count(" passed") == 2

    later = tw.read_table("fixtures/motor_next_year.csv")
    measures = tw.evaluate(
        premium, later, target="losses", exposure="exposure", baseline=incumbent
    ).measures.to_pylist()
    [gain] = [row for row in measures if row["measure"] == "gini_difference"]
    assert gain["value"] == pytest.approx(0.13, abs=0.015) and gain["low"] > 0.05
    assert re.search(r"Alert: For area city, actual over expected is 1\.3", printed)

    changed = tw.diff(frequency, refitted).cells.to_pylist()
    assert not [cell for cell in changed if cell["table"] == "bonus_malus" or cell["band"].startswith("up to 20")]
    assert [cell["change"] for cell in changed if cell["band"].startswith("city")] == [pytest.approx(0.3, abs=0.08)]
    written = renewal.predict(later, exposure=later["exposure"]).sum()
    assert sum(later["losses"].to_pylist()) / written == pytest.approx(0.7)
