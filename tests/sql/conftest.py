import sys
from contextlib import ExitStack

import pytest

from sql_engines_under_test import RUNNABLE, Engine
from sql_servers import mariadb_server, mysql_server, postgres_server
from tablewright.targets.sql.dialects import dialect_named
from tablewright.verification.sql_engines import local_spark


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def mysql():
    with mysql_server() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as url:
        yield url


@pytest.fixture(scope="session")
def spark():
    from pyspark.sql import SparkSession

    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        # Short runs spend most of their time in Java's optimising compiler.
        settings = {"spark.sql.shuffle.partitions": 2, "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"}
        yield local_spark(SparkSession.builder.config(map=settings), stack, workers=2)


@pytest.fixture
def fast_style(monkeypatch):
    """Exports are written as those of large models are, however small the model."""
    monkeypatch.setattr("tablewright.targets.sql.request._MOST_PLAIN_CELLS", -1)


@pytest.fixture(params=["plain", "fast"])
def each_style(request, monkeypatch):
    most = 10**9 if request.param == "plain" else -1
    monkeypatch.setattr("tablewright.targets.sql.request._MOST_PLAIN_CELLS", most)


@pytest.fixture(params=RUNNABLE)
def engine(request, tmp_path):
    name = request.param
    started = request.getfixturevalue(name) if name in ("postgres", "mysql", "mariadb", "spark") else None
    return Engine(dialect_named(name).name, started if isinstance(started, str) else None, tmp_path)
