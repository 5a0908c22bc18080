from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from tablewright.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit `code`, `out` and `err`."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["tablewright", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=printed.out, err=printed.err)

    return run
