"""Builds an exported extension with its own Makefile, and loads it into an engine that is started for the purpose.

Native code is never loaded into this process, or into a server of the user's.
"""

import os
import shutil
import signal
import sqlite3
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from tablewright.targets.sql.extension import file_names
from tablewright.targets.sql.signature import Signature
from tablewright.verification.outcome import NotRun, engine_error
from tablewright.verification.processes import folder_of
from tablewright.verification.sql_engines import open_session
from tablewright.verification.sql_functions import call_function, calling_query, check_hash, results_of
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import scratch_folder

_START_SECONDS = 120
_POSTGRES_PACKAGES = "PostgreSQL and its server headers (postgresql and postgresql-server-dev-all on Debian)"
_SQLITE_PACKAGES = "SQLite's shell and headers (sqlite3 and libsqlite3-dev on Debian)"
_NO_ENGINE = ("sqlite3ext.h", "postgres.h", "pgxs.mk", "pg_config")


def call_extension(
    signature: Signature, folder: Path, rows: pa.Table, model_hash: str
) -> tuple[list[str], Sequence[Any], str]:
    """The names and values of the results, and the engine's version."""
    dialect = signature.request.dialect
    try:
        files = tuple((name, (folder / name).read_bytes()) for name in file_names(signature.name, dialect.name))
    except OSError as error:
        raise TablewrightError(f"Cannot read {error.filename}: {error.strerror}. Export it again.") from None
    needs = _POSTGRES_PACKAGES if dialect.name == "postgres" else _SQLITE_PACKAGES
    built = Path(_built(files, needs).name)
    if dialect.name == "sqlite":
        return _on_sqlite(signature, built, rows, model_hash)
    control = (built / f"{signature.name}.control").read_text(encoding="utf-8")
    library = built / control.partition("$libdir/")[2].partition("'")[0]
    script = (built / f"{signature.name}.sql").read_text(encoding="utf-8")
    with scratch_postgres() as url, open_session(dialect, url) as session:
        script = script.replace("'MODULE_PATHNAME'", "'{}'".format(str(library).replace("'", "''")))
        return *call_function(session, signature, script, session.load(rows), model_hash), session.version


@lru_cache(maxsize=1)
def _built(files: tuple[tuple[str, bytes], ...], needs: str) -> TemporaryDirectory[str]:
    """Kept for the next batch of rows."""
    folder = folder_of(files)
    Path(folder.name).chmod(0o711)  # the server may run under another account
    if not shutil.which(os.environ.get("CC", "cc").partition(" ")[0]):
        raise NotRun("No C compiler was found. Install gcc or clang, or name one in the CC variable.")
    _call(["make"], Path(folder.name), "It did not build", needs, umask=0o022)
    return folder


def _on_sqlite(
    signature: Signature, built: Path, rows: pa.Table, model_hash: str
) -> tuple[list[str], Sequence[Any], str]:
    with scratch_folder() as scratch, closing(sqlite3.connect(scratch / "rows.db")) as database:
        database.execute(f"CREATE TABLE given ({', '.join(rows.column_names)})")
        values = zip(*(column.to_pylist() for column in rows.columns), strict=True)
        database.executemany(f"INSERT INTO given VALUES ({', '.join('?' * rows.num_columns)})", values)
        database.commit()
        commands = [
            f".load ./{signature.name}",
            f"CREATE TABLE found AS {calling_query(signature, f'[{signature.name}]', 'given')}",
            f"CREATE TABLE about AS SELECT {signature.name}_hash(), sqlite_version()",
        ]
        shell = ["sqlite3", "-bail", "-init", os.devnull, str(scratch / "rows.db"), *commands]
        _call(shell, built, "SQLite could not run it", _SQLITE_PACKAGES)
        given_hash, version = database.execute("SELECT * FROM about").fetchone()
        check_hash(given_hash, model_hash)
        found = [value for (value,) in database.execute("SELECT * FROM found ORDER BY rowid")]
    return *results_of(signature, ["found"], [found]), version


@contextmanager
def scratch_postgres() -> Iterator[str]:
    """The URL of a new server, of the installation that PGXS builds for. Only its owner can reach its socket."""
    with scratch_folder() as home:
        needs, account = _POSTGRES_PACKAGES, dict[str, Any]()
        config = os.environ.get("PG_CONFIG", "pg_config")
        programs = Path(_call([config, "--bindir"], home, "pg_config failed", needs).strip())
        if os.geteuid() == 0:  # the server refuses to run as root
            import pwd

            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        create = [str(programs / "initdb"), "-D", "data", "-U", "verify", "-A", "trust", "-E", "UTF8", "--locale=C"]
        try:
            _call([*create, "--no-sync"], home, "PostgreSQL did not start", needs, **account)
        except TablewrightError as error:
            raise NotRun(str(error)) from None
        serve = [str(programs / "postgres"), "-D", "data", "-h", "", "-k", str(home), "-p", "5432", "-F"]
        with subprocess.Popen(serve, cwd=home, stderr=subprocess.DEVNULL, **account) as server:
            try:
                deadline, status = time.monotonic() + _START_SECONDS, home / "data" / "postmaster.pid"
                while not (status.exists() and b"\nready" in status.read_bytes()):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise NotRun(f"PostgreSQL did not start in {home}. Name a folder with a short path in TMPDIR.")
                    time.sleep(0.02)
                yield f"postgresql://verify@/postgres?port=5432&host={quote(str(home), safe='')}"
            finally:
                server.send_signal(signal.SIGQUIT)


def _call(command: list[str], folder: Path, failure: str, needs: str, **options: Any) -> str:
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False, **options
        )
    except OSError:
        raise NotRun(f"It needs {command[0]}. Install make, and {needs}.") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or [f"exit status {done.returncode}"]
        if any("No such file" in line and name in line for line in lines for name in _NO_ENGINE):
            raise NotRun(f"It needs {needs}. Install them.")
        cause = next((line for line in lines if "error" in line.lower()), lines[-1])[:300]
        raise engine_error(f"{failure}: {cause}", cause)
    return str(done.stdout, errors="replace")
