"""Throwaway database servers on loopback, with default settings. Each context manager yields a connection URL."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

START_SECONDS = 120


@contextmanager
def postgres_server():
    import psycopg

    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
    initdb, postgres = (_program(name, *reversed(versions)) for name in ("initdb", "postgres"))
    with _home("postgres") as (home, account):
        password, port = secrets.token_hex(12), _free_port()
        (home / "password").write_text(password)
        (home / "password").chmod(0o644)
        create = [initdb, "-D", "data", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8"]
        _run([*create, "--locale=C", "--no-sync"], home, account)
        serve = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        url = f"postgresql://tester:{password}@127.0.0.1:{port}/postgres"
        with _serving(serve, home, account, lambda: psycopg.connect(url), psycopg.OperationalError, signal.SIGQUIT):
            yield url


@contextmanager
def mariadb_server():
    install, mariadbd = (_program(name, "/usr/sbin") for name in ("mariadb-install-db", "mariadbd"))
    with _home("mysql") as (home, account):
        settings = ["--no-defaults", f"--datadir={home}/data", f"--tmpdir={home}"]
        _run([install, *settings, "--skip-test-db"], home, account)
        with _serving_mysql([mariadbd, *settings, "--character-set-server=utf8mb4"], home, account) as url:
            yield url


@contextmanager
def mysql_server():
    """Debian's `mysqld` is MariaDB, so MySQL is the one that .ci/setup puts beside the Python packages."""
    mysqld = Path(sys.prefix, "mysql", "bin", "mysqld")
    assert mysqld.exists(), f"{mysqld} is not installed. Run .ci/setup."
    with tempfile.TemporaryDirectory(prefix="tablewright-mysql-") as folder:
        home, user = Path(folder), pwd.getpwuid(os.geteuid()).pw_name  # another account may not reach the checkout
        command = [mysqld, "--no-defaults", f"--datadir={home}/data", f"--tmpdir={home}", f"--user={user}"]
        _run([*command, "--initialize"], home, {})
        with _serving_mysql([*command, "--mysqlx=OFF", "--skip-log-bin"], home, {}) as url:
            yield url


@contextmanager
def _serving_mysql(command, home, account):
    import pymysql

    password, port = secrets.token_hex(12), _free_port()
    (home / "init.sql").write_text(
        "CREATE DATABASE scratch;\n"
        f"CREATE USER tester@'127.0.0.1' IDENTIFIED BY '{password}';\n"
        "GRANT ALL ON scratch.* TO tester@'127.0.0.1';\n"
    )
    (home / "init.sql").chmod(0o644)
    serve = [*command, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={home}/socket"]
    serve += ["--skip-name-resolve", f"--init-file={home}/init.sql"]

    def connect():
        return pymysql.connect(host="127.0.0.1", port=port, user="tester", password=password, database="scratch")

    with _serving(serve, home, account, connect, pymysql.OperationalError, signal.SIGKILL):
        yield f"mysql://tester:{password}@127.0.0.1:{port}/scratch"


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    assert found, f"{name} is not installed"
    return found


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _home(service_user):
    """A scratch folder, and the arguments that run a process as its owner. The servers refuse to run as root."""
    with tempfile.TemporaryDirectory(prefix=f"tablewright-{service_user}-") as folder:
        account = {}
        if os.geteuid() == 0:
            owner = pwd.getpwnam(service_user)
            os.chown(folder, owner.pw_uid, owner.pw_gid)
            account = {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
        yield Path(folder), account


def _run(command, home, account):
    done = subprocess.run(command, cwd=home, capture_output=True, text=True, **account)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def _serving(command, home, account, connect, not_ready, stop_signal):
    with (home / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=home, stdout=log, stderr=log, **account)
    try:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                connect().close()
                break
            except not_ready:
                assert server.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
                time.sleep(0.1)
        yield
    finally:
        server.send_signal(stop_signal)
        server.wait()
