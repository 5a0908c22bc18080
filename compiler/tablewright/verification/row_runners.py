"""Runs the artifacts that score one row at a time: Python, JavaScript, Java and PMML.

A driver, in `templates/tablewright_templates/drivers`, takes any number of folders. In each it reads the artifact and
rows.txt: a line with the artifact's name, one with the results to give, one with the inputs' names, then a line for
each row. It writes results.txt: the model's hash, then a line for each row. Cells are parted by commas. Each is empty
for nothing, a number, or "t" and a text in Base64.
"""

import os
import shutil
import sys
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tablewright.display.templating import render
from tablewright.targets.languages.java import qualified_name
from tablewright.targets.languages.language import function_of
from tablewright.targets.manifest import Manifest
from tablewright.verification.batches import Job
from tablewright.verification.outcome import NotRun
from tablewright.verification.processes import call, version_of
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import scratch_folder
from tablewright_runtime.outputs import Output

_SPELLINGS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class RowRunner:
    driver: ClassVar[str]
    suffix: ClassVar[str]

    def command(self) -> list[str]:
        """What runs the driver."""
        raise NotImplementedError

    def versions(self) -> dict[str, str]:
        program = self.command()[0]
        return {Path(program).stem: version_of(program)}

    def name(self, manifest: Manifest) -> str:
        return "model"

    def results(self, outputs: Sequence[Output]) -> list[str]:
        return list(map(function_of, outputs))

    def run(self, job: Job) -> dict[str, NDArray[Any]]:
        return self.run_together([job])[0]

    def run_together(self, jobs: Sequence[Job]) -> list[dict[str, NDArray[Any]]]:
        """Starts the engine once."""
        command = self.command()
        with scratch_folder() as scratch:
            driver = render(f"drivers/{self.driver}.jinja", pmml=self.suffix == ".pmml")
            (scratch / self.driver).write_text(driver, "utf-8")
            folders = [scratch / str(number) for number in range(len(jobs))]
            for folder, job in zip(folders, jobs, strict=True):
                name = self.name(job.manifest)
                folder.mkdir()
                shutil.copyfile(job.artifact, folder / (name.rpartition(".")[2] + self.suffix))
                heading = [name], self.results(job.model.outputs(job.manifest.outputs))
                (folder / "rows.txt").write_text(_rows_text(heading, job), "ascii")
            call([*command, self.driver, *(folder.name for folder in folders)], str(scratch), "It does not run")
            return [_read(folder / "results.txt", job) for folder, job in zip(folders, jobs, strict=True)]


class Python(RowRunner):
    driver, suffix = "driver.py", ".py"

    def command(self) -> list[str]:
        """With nothing that is installed, and nothing from the environment."""
        return [sys.executable, "-I", "-S"]

    def versions(self) -> dict[str, str]:
        return {}


class Node(RowRunner):
    driver, suffix = "driver.mjs", ".mjs"

    def command(self) -> list[str]:
        if not (node := shutil.which("node")):
            raise NotRun("Node.js was not found. Install version 18 or later.")
        return [node]


class Java(RowRunner):
    driver, suffix = "RowDriver.java", ".java"

    def command(self) -> list[str]:
        if not (javac := shutil.which("javac")):
            raise NotRun("No JDK was found. Install version 11 or later, with javac on the PATH.")
        # The quick compiler alone starts sooner, and verifying is mostly starting.
        return [str(Path(javac).with_name("java")), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xss64m"]

    def name(self, manifest: Manifest) -> str:
        return qualified_name(manifest.options.get("package"), manifest.options.get("name"))


class Pmml(Java):
    suffix = ".pmml"

    def command(self) -> list[str]:
        return [*super().command(), "-cp", os.pathsep.join(map(str, jpmml_jars()))]

    def versions(self) -> dict[str, str]:
        evaluator = min(jar.stem for jar in jpmml_jars() if jar.stem.startswith("pmml-evaluator-"))
        return super().versions() | {"jpmml": evaluator}

    def name(self, manifest: Manifest) -> str:
        return "model"

    def results(self, outputs: Sequence[Output]) -> list[str]:
        return [column for output in outputs for column in output.columns]


PYTHON, NODE, JAVA, PMML = Python(), Node(), Java(), Pmml()


def jpmml_jars() -> list[Path]:
    """From its maker's Python package, which is found and never imported."""
    if not (spec := find_spec("jpmml_evaluator")) or not spec.origin:
        raise NotRun("JPMML's evaluator was not found. Install Tablewright's pmml extra, or jpmml-evaluator.")
    return sorted(Path(spec.origin).with_name("dependencies").glob("*.jar"))


def _rows_text(heading: Sequence[Sequence[str]], job: Job) -> str:
    columns = dict(job.columns)
    if job.manifest.exposure is not None and job.exposure is not None:
        columns[job.manifest.exposure] = job.exposure

    @cache
    def text_cell(text: str | None) -> str:
        return "" if text is None else "t" + b64encode(text.encode()).decode()

    def cells(values: NDArray[Any]) -> list[str]:
        if values.dtype == object:
            return list(map(text_cell, values))
        written = [_SPELLINGS.get(text, text) for text in map(repr, values.tolist())]
        for row in np.flatnonzero(np.isnan(values))[::2]:  # a missing number comes both ways
            written[row] = ""
        return written

    lines = [*(map(text_cell, line) for line in (*heading, columns)), *zip(*map(cells, columns.values()), strict=True)]
    return "".join(",".join(line) + "\n" for line in lines)


def _read(path: Path, job: Job) -> dict[str, NDArray[Any]]:
    outputs, n_rows = job.model.outputs(job.manifest.outputs), len(next(iter(job.columns.values())))
    given_hash, *lines = path.read_text("ascii").splitlines() if path.exists() else [""]
    rows = [line.split(",") for line in lines]
    if list(map(len, rows)) != [sum(len(output.columns) for output in outputs)] * n_rows:
        raise TablewrightError("It did not give every result for every row.")
    if _text(given_hash) != job.manifest.model:
        raise TablewrightError("The hash that it gives is not the one in its manifest.")
    table, results = np.array(rows, dtype=object), {}
    for output in outputs:
        cells, table = np.hsplit(table, [len(output.columns)])
        try:
            values = [_text(cell) if output.is_text else float(cell or "nan") for cell in cells.ravel()]
        except ValueError:
            raise TablewrightError(f"Its {output.name} is of the wrong type.") from None
        results[output.name] = np.array(values, object if output.is_text else np.float64).reshape(-1, *output.shape)
    return results


def _text(cell: str) -> str | None:
    return b64decode(cell[1:]).decode(errors="replace") if cell.startswith("t") else cell or None
