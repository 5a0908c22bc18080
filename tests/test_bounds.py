"""The lower bounds that the package declares are the versions that CI runs."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [line for extra in ("xgboost", "lightgbm", "catboost") for line in PROJECT["optional-dependencies"][extra]]


def pins(name):
    lines = (ROOT / ".ci" / name).read_text().replace("xgboost-cpu", "xgboost").splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


@pytest.mark.parametrize("requirement", [*map(Requirement, PROJECT["dependencies"] + EXTRAS)], ids=str)
def test_ci_runs_each_lower_bound_and_a_newest_version(requirement):
    (bound,) = requirement.specifier
    assert Version(pins("oldest.txt")[requirement.name]) == Version(bound.version)
    assert pins("newest.txt")[requirement.name] in requirement.specifier
