"""Runs exported SQL on a real engine, and compares it with the naive evaluator."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import tablewright as tw
from synthetic_models import assert_agree, naive_sums, random_rows
from tablewright.targets.manifest import Manifest
from tablewright.targets.sql import DIALECTS
from tablewright.verification import sql_runner
from tablewright.verification.batches import Job
from tablewright.verification.sql_engines import open_session

RUNNABLE = ("duckdb", "sqlite", "postgres", "mysql", "mariadb", "clickhouse", "spark")
# Spark takes seconds for each query, so it runs only the tests in which dialects differ.
without_spark = pytest.mark.parametrize("engine", RUNNABLE[:-1], indirect=True)


def only_on(*names):
    """By dialect, so "mysql" is MariaDB too."""
    return pytest.mark.parametrize("engine", [*names, *["mariadb"] * ("mysql" in names)], indirect=True)


@dataclass
class Engine:
    name: str
    url: str | None
    folder: Path

    @property
    def dialect(self):
        return DIALECTS[self.name]

    def session(self):
        return open_session(self.dialect, self.url)

    def saved(self, text):
        path = self.folder / "model.sql"
        path.write_bytes(text.encode())
        return path

    def run(self, model, text, columns, exposure=None):
        return sql_runner.run(Job(model, self.saved(text), Manifest.find(text, "text"), columns, exposure), self.url)

    def verify(self, model, text):
        return tw.verify(model, self.saved(text), connection=self.url, max_probes=300)

    def assert_verifies(self, model, text):
        result = self.verify(model, text)
        assert result.passed, str(result)

    def assert_raw_is_right(self, model, n_rows=300, **options):
        columns = random_rows(model.features, n_rows)
        found = self.run(model, tw.export_sql(model, self.name, outputs="raw", **options), columns)["raw"]
        assert_agree(np.reshape(found, (n_rows, -1)), naive_sums(model.features, model.sums, columns))
