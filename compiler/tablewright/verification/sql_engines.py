"""Sessions on SQL engines, each of which leaves nothing behind when it closes."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib import import_module
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa

from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.dialects import DIALECTS
from tablewright.verification.outcome import NotRun, engine_error
from tablewright.verification.sql_session import CursorSession, Session

_CONNECT_SECONDS = 20
_LONGEST_MESSAGE = 300
_MYSQL_DENIED = (1044, 1227, 1419)
_SCHEMES = {"postgres": "postgres", "postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}


class DuckDB(CursorSession):
    def __init__(self, stack: ExitStack, _: str | None) -> None:
        import duckdb

        # The file under test gets no access to other files or to the network.
        self.cursor = stack.enter_context(duckdb.connect(config={"enable_external_access": False}))
        self.version, self.errors = duckdb.__version__, (duckdb.Error,)

    def interrupt(self) -> None:
        self.cursor.interrupt()

    def fetch(self, query: str) -> tuple[list[str], Sequence[Any]]:
        return _arrow_columns(pa.table(self.cursor.sql(query)))

    def _fill(self, name: str, rows: pa.Table) -> None:
        self.cursor.from_arrow(rows).create(name)


class SQLite(CursorSession):
    def __init__(self, stack: ExitStack, _: str | None) -> None:
        self.cursor = stack.enter_context(closing(sqlite3.connect(":memory:", isolation_level=None))).cursor()
        self.version, self.errors = sqlite3.sqlite_version, (sqlite3.Error,)

    def interrupt(self) -> None:
        self.cursor.connection.interrupt()

    def _fill(self, name: str, rows: pa.Table) -> None:
        self._create_like(name, rows)
        self.cursor.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * rows.num_columns)})", _tuples(rows))


class Postgres(CursorSession):
    """All happens in one transaction that is never committed."""

    def __init__(self, stack: ExitStack, url: str) -> None:
        psycopg = _driver("psycopg", "postgres")
        self.errors = (psycopg.Error,)
        try:
            address = "postgresql:" + url.partition(":")[2]
            connection = psycopg.connect(
                address, connect_timeout=_CONNECT_SECONDS, client_encoding="utf8", prepare_threshold=None
            )
        except psycopg.OperationalError as error:
            raise _unreachable(error, url) from None
        except psycopg.Error:
            raise _unreadable_url() from None
        self.cursor = stack.enter_context(closing(connection)).cursor(binary=True)
        self.version = connection.info.parameter_status("server_version")
        self.execute("SET LOCAL jit = off")

    def forbid_writes(self) -> None:
        self.execute("SET TRANSACTION READ ONLY")

    def create_function(self, start: str, definition: str) -> str:
        return "pg_temp." + super().create_function(f"{start}pg_temp.", definition)

    def _fill(self, name: str, rows: pa.Table) -> None:
        self._create_like(name, rows)
        with self.cursor.copy(f"COPY {name} FROM STDIN") as copy:
            for row in _tuples(rows):
                copy.write_row(row)


class MySQL(CursorSession):
    def __init__(self, stack: ExitStack, url: str) -> None:
        pymysql = _driver("pymysql", "mysql")
        self.errors = (pymysql.Error,)
        try:
            parts = urlsplit(url)
            login = {"user": parts.username, "password": parts.password, "database": parts.path.lstrip("/")}
            options = {key: unquote(value) for key, value in login.items() if value} | dict(parse_qsl(parts.query))
            connection = pymysql.connect(
                host=parts.hostname, port=parts.port or 3306, connect_timeout=_CONNECT_SECONDS, **options
            )
        except pymysql.Error as error:
            raise _unreachable(error, url) from None
        except (ValueError, TypeError):
            raise _unreadable_url() from None
        self.cursor = stack.enter_context(closing(connection)).cursor()
        self.version = connection.get_server_info().removeprefix("5.5.5-")
        self.common_tables: list[str] = []
        self._stack = stack

    def create_function(self, start: str, definition: str) -> str:
        """MySQL has no temporary functions, so this one is dropped."""
        try:
            name = super().create_function(start, definition)
        except self.errors as error:
            if error.args[0] in _MYSQL_DENIED:
                raise NotRun(f"The account may not create a function: {error.args[1]}. Use one that may.") from None
            raise

        def drop() -> None:
            with suppress(*self.errors):  # the connection is lost, which has its own error
                self.execute("ROLLBACK")
                self.execute(f"DROP FUNCTION {name}")

        self._stack.callback(drop)
        return name

    def rereadable(self, table: str) -> str:
        """MySQL cannot open a temporary table twice in a query, so the rows move to a variable of the session."""
        if "MariaDB" in self.version:
            return table
        # As text, since the JSON parser may misread the last bit of a double.
        self.execute(f"SET @{table} = (SELECT JSON_ARRAYAGG(JSON_ARRAY(pos, CAST(val AS CHAR))) FROM {table})")
        rows = f"JSON_TABLE(@{table}, '$[*]' COLUMNS (pos BIGINT PATH '$[0]', val DOUBLE PATH '$[1]'))"
        self.common_tables.append(f"{table}_rows AS (SELECT * FROM {rows} AS parsed {self.dialect.fence})")
        return f"{table}_rows"

    def forbid_writes(self) -> None:
        self.execute("START TRANSACTION READ ONLY")

    def fetch(self, query: str) -> tuple[list[str], Sequence[Any]]:
        return super().fetch(f"WITH {', '.join(self.common_tables)} {query}" if self.common_tables else query)

    def _fill(self, name: str, rows: pa.Table) -> None:
        self._create_like(name, rows, " CHARACTER SET utf8mb4")
        self.cursor.executemany(f"INSERT INTO {name} VALUES ({', '.join(['%s'] * rows.num_columns)})", _tuples(rows))


class ClickHouse(Session):
    def __init__(self, stack: ExitStack, _: str | None) -> None:
        chdb = _driver("chdb", "clickhouse")
        self._connection = stack.enter_context(closing(chdb.connect(":memory:")))
        self._stack = stack
        self.version, self.errors = chdb.engine_version, (RuntimeError,)
        self.execute("SET max_threads = 1")

    def execute(self, statement: str) -> None:
        self._connection.query(statement)

    def fetch(self, query: str) -> tuple[list[str], Sequence[Any]]:
        return _arrow_columns(pa.ipc.open_file(self._connection.query(query, "Arrow").bytes()).read_all())

    def _fill(self, name: str, rows: pa.Table) -> None:
        with tempfile.NamedTemporaryFile(suffix=".arrow") as file:
            with pa.ipc.new_file(file, rows.schema) as writer:
                writer.write_table(rows)
            file.flush()
            self.create(f"CREATE TABLE {name} ENGINE = Memory AS SELECT * FROM file({self.dialect.string(file.name)})")


class Spark(Session):
    """Uses the running session, or starts a local one."""

    def __init__(self, stack: ExitStack, _: str | None) -> None:
        sql, errors = _driver("pyspark.sql", "spark"), import_module("pyspark.errors")
        self.errors = (errors.PySparkException, import_module("py4j.protocol").Py4JError)
        self._stack, self._spark = stack, sql.SparkSession.getActiveSession()
        if self._spark is None:
            try:
                self._spark = local_spark(sql.SparkSession.builder, stack)
            except errors.PySparkException:
                raise NotRun("Spark did not start. Install Java 17 or later.") from None
        self.version = self._spark.version

    def execute(self, statement: str) -> None:
        self._spark.sql(statement)

    def fetch(self, query: str) -> tuple[list[str], Sequence[Any]]:
        return _arrow_columns(self._spark.sql(query).toArrow())

    def create(self, statement: str) -> None:
        self.execute(statement)
        self._stack.callback(self.execute, f"DROP TABLE {statement.split()[2]}")

    def _fill(self, name: str, rows: pa.Table) -> None:
        self._spark.createDataFrame(rows).coalesce(1).createTempView(name)
        self._stack.callback(self._spark.catalog.dropTempView, name)


IN_PROCESS: dict[str, Any] = {"duckdb": DuckDB, "sqlite": SQLite, "clickhouse": ClickHouse}
_EMBEDDED = IN_PROCESS | {"spark": Spark}
_SERVERS: dict[str, Any] = {"postgres": Postgres, "mysql": MySQL}


@contextmanager
def open_session(dialect: Dialect, connection: str | None) -> Iterator[Session]:
    """The engine's own errors come out as `TablewrightError`."""
    _check_connection(dialect, connection)
    with ExitStack() as stack:
        session: Session = (_EMBEDDED | _SERVERS)[dialect.name](stack, connection)
        session.dialect = dialect
        try:
            yield session
        except session.errors as error:
            complaint = _message(error, connection)
            raise engine_error(f"{dialect.title} could not run it: {complaint}", complaint) from None


def _check_connection(dialect: Dialect, connection: str | None) -> None:
    if dialect.name not in _EMBEDDED | _SERVERS:
        raise NotRun(
            f"There is no connector for {dialect.title}. Run the self-check there: export_sql_check (--form check)."
        )
    if connection is None:
        if dialect.name in _SERVERS:
            raise NotRun(
                f"SQL for {dialect.title} needs a server. Pass connection= (--connection), such as "
                f"{'postgresql' if dialect.name == 'postgres' else 'mysql'}://user@host/database."
            )
        return
    scheme, separator, rest = str(connection).partition("://")
    # With one of these bare in the password, a driver would take part of it for the host.
    if any(mark in rest.rpartition("@")[0] for mark in "@/?#"):
        raise _unreadable_url()
    if not separator or (server := _SCHEMES.get(scheme.partition("+")[0].lower())) is None:
        raise _unreadable_url()
    if server != dialect.name:
        raise NotRun(
            f"The SQL is for {dialect.title}, but the connection is to {DIALECTS[server].title}. "
            f"Export it with dialect {server!r}, or leave the connection out."
        )


def local_spark(builder: Any, stack: ExitStack, workers: int = 1) -> Any:
    """A quiet session that listens only on loopback and ends with the stack."""
    warehouse = stack.enter_context(tempfile.TemporaryDirectory())
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
    loopback = dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    settings |= loopback | {"spark.sql.warehouse.dir": os.fspath(warehouse)}
    spark = builder.master(f"local[{workers}]").config(map=settings).getOrCreate()
    stack.callback(spark.stop)
    return spark


def _driver(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise NotRun(f"It needs {module.partition('.')[0]}. Install it: pip install 'tablewright[{extra}]'") from None


def _unreadable_url() -> NotRun:
    return NotRun(
        "The connection is not a URL like postgresql://user:password@host/database or mysql://user:password@host/"
        "database. Percent-encode any of @ / : ? # % in the password."
    )


def _unreachable(error: Exception, url: str) -> NotRun:
    return NotRun(f"Could not connect to the database: {_message(error, url)}")


def _message(error: Exception, url: str | None) -> str:
    # Spark's bridge to Java has the cause on its second line, after a colon.
    text = str(error).strip().replace("\n: ", " ", 1).partition("\n")[0]
    login, _, address = (url or "").partition("://")[2].rpartition("@")
    for secret in (login.partition(":")[2], dict(parse_qsl(address.partition("?")[2])).get("password")):
        if secret:
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text[:_LONGEST_MESSAGE]


def _tuples(rows: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))


def _arrow_columns(table: pa.Table) -> tuple[list[str], Sequence[Any]]:
    return table.column_names, [column.to_numpy() for column in table.columns]
