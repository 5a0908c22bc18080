"""The direction of imports, and what every public name must have."""

import ast
import inspect
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import tablewright as tw

ROOT = Path(__file__).parents[1]
# What each part of the compiler may import, beside itself and the runtime. A dotted name allows just that module, and
# one that ends in "." just the package's own __init__.
MAY_IMPORT = {
    "display": "",
    "monotone": "",
    "algebra": "display",
    "datafiles": "algebra display",
    "data": "algebra datafiles monotone",
    "fitting": "algebra data monotone",
    "rating": "algebra data fitting",
    "importers": "algebra data datafiles monotone rating",
    "train": "algebra data display fitting importers. monotone rating",
    "directrs": "algebra data display fitting importers. importers.compiling rating",
    "simplification": "algebra data fitting monotone rating",
    "targets": "algebra display rating",
    "verification": "algebra display targets",
    "review": "algebra data datafiles directrs.estimator display fitting monotone rating verification.",
    "lifecycle": "algebra data fitting monotone rating review.scorecards",
    "deployment": "algebra data datafiles fitting review.evaluation targets verification.",
    "spark": "algebra data fitting importers. rating review.evaluation targets train",
    "cli": "algebra data datafiles deployment directrs display importers rating review targets verification",
    "__main__": "cli",
}


def modules_of(folder, package):
    for file in sorted((ROOT / folder / package).rglob("*.py")):
        yield ".".join(file.relative_to(ROOT / folder).with_suffix("").parts).removesuffix(".__init__"), file


FILES = dict([*modules_of("runtime", "tablewright_runtime"), *modules_of("compiler", "tablewright")])
del FILES["tablewright"]  # the public names, each loaded on first use


def imported_by(file):
    """Wherever the import stands: at the top, in a function, or under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in FILES else node.module


IMPORTS = {
    module: {name for name in imported_by(file) if name.startswith("tablewright")} for module, file in FILES.items()
}


def test_the_runtime_imports_nothing_from_the_compiler():
    names = {name for module in IMPORTS if module.startswith("tablewright_runtime") for name in IMPORTS[module]}
    assert {name.partition(".")[0] for name in names} == {"tablewright_runtime"}


def test_every_module_imports_only_what_its_part_may():
    wrong = []
    for module in (module for module in IMPORTS if module.startswith("tablewright.")):
        part = module.split(".")[1]
        allowed = [part, *MAY_IMPORT[part].split()]
        for name in (name.removeprefix("tablewright.") for name in IMPORTS[module] if name.startswith("tablewright.")):
            if not any(f"{name}." == entry or f"{name}.".startswith(f"{entry}.") for entry in allowed):
                wrong.append((module, name))
    assert wrong == []


def test_a_part_may_import_only_those_listed_before_it():
    parts = list(MAY_IMPORT)
    for place, part in enumerate(parts):
        assert {entry.partition(".")[0] for entry in MAY_IMPORT[part].split()} <= set(parts[:place]), part


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter(IMPORTS).prepare()  # raises CycleError, which names them


def test_the_top_level_holds_only_what_the_manual_imports():
    assert {file.stem for file in (ROOT / "compiler" / "tablewright").glob("*.py")} == {
        "__init__",
        "__main__",
        "monotone",
    }


@pytest.mark.parametrize("name", sorted(set(tw.__all__) - {"TablewrightError"}))
def test_a_public_docstring_lists_its_arguments(name):
    listing = inspect.getdoc(getattr(tw, name)).partition("\nArgs:\n")[2].partition("\n\n")[0]
    listed = re.findall(r"^    \**(\w+): ", listing, re.MULTILINE)
    assert sorted(listed) == sorted(inspect.signature(getattr(tw, name)).parameters)


def test_the_command_starts_without_heavy_libraries():
    script = "import sys, tablewright.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "pyarrow", "sklearn"} & set(loaded)
