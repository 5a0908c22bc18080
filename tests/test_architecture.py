"""The direction of imports."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FRONT_ENDS = {"train", "importers", "directrs"}
BACK_ENDS = {"targets", "verification"}
APPLICATIONS = {"review", "lifecycle", "deployment", "spark", "cli"}
MUST_NOT_IMPORT = {
    **dict.fromkeys(FRONT_ENDS, BACK_ENDS | APPLICATIONS),
    "algebra": FRONT_ENDS | BACK_ENDS | APPLICATIONS,
    "targets": FRONT_ENDS | APPLICATIONS | {"verification"},
    "verification": FRONT_ENDS | APPLICATIONS,
    "datafiles": BACK_ENDS | APPLICATIONS,
    "review": {"deployment", "spark", "cli"},
    "lifecycle": FRONT_ENDS | BACK_ENDS | {"deployment", "spark", "cli"},
    "deployment": {"cli"},
    "spark": {"cli"},
}


def imports_under(path):
    files = [*path.rglob("*.py"), *path.parent.glob(f"{path.name}.py")]
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file.name, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((file.name, [*node.module.split("."), alias.name]) for alias in node.names)


def test_the_runtime_imports_nothing_from_the_compiler():
    found = imports_under(ROOT / "runtime" / "tablewright_runtime")
    assert [(file, name) for file, name in found if name[0] in ("tablewright", "tablewright_templates")] == []


@pytest.mark.parametrize("part", sorted(MUST_NOT_IMPORT))
def test_front_ends_and_targets_meet_only_at_the_model(part):
    found = imports_under(ROOT / "compiler" / "tablewright" / part)
    wrong = [(file, name) for file, name in found if name[0] == "tablewright" and {*name[1:2]} & MUST_NOT_IMPORT[part]]
    assert wrong == []


def test_the_command_starts_without_heavy_libraries():
    script = "import sys, tablewright.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "pyarrow", "sklearn"} & set(loaded)
