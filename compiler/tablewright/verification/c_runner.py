"""Compiles an exported C file with the system's compiler, and runs it in a process of its own."""

import os
import shlex
import shutil
from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.display.templating import render
from tablewright.targets.c.interface import call_of, fields_of
from tablewright.targets.c.spelling import check_prefix
from tablewright.verification.batches import Job
from tablewright.verification.outcome import NotRun
from tablewright.verification.processes import call, folder_of, version_of
from tablewright_runtime.arrays import Floats
from tablewright_runtime.avx512 import AVAILABLE
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, TextFeature
from tablewright_runtime.files import scratch_folder
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output
from tablewright_runtime.tables import Table


def run(job: Job, route: str = "batch", flags: tuple[str, ...] = ()) -> dict[str, NDArray[Any]]:
    model, artifact, manifest, columns, exposure = job
    prefix = str(manifest.options.get("prefix"))
    check_prefix(prefix)
    header = artifact.with_name(f"{prefix}.h")
    if not header.is_file():
        raise TablewrightError(f"Its header, {header.name}, is not beside it.")
    outputs = [model.output(name) for name in manifest.outputs]
    calls = [call_of(output, prefix, manifest.exposure) for output in outputs]
    driver = render("c/driver.c.jinja", prefix=prefix, fields=fields_of(model.features), calls=calls)
    program = _compiled((*_compiler(), *flags), prefix, header.read_bytes(), artifact.read_bytes(), driver)
    with scratch_folder() as scratch:
        rows, results = scratch / "rows", scratch / "results"
        rows.write_bytes(_packed(model.features, columns, exposure))
        call([str(Path(program.name, "driver.exe")), str(rows), str(results), route], str(scratch), "It stopped")
        return _unpacked(results.read_bytes(), outputs, len(columns[model.features[0].name]))


# The code for AVX-512 has tables of its own, so it is run too where this machine can.
other_routes = [partial(run, route="singly"), *[partial(run, flags=("-mavx512vbmi", "-mavx512vl"))] * AVAILABLE]


def stored_tables(model: Model, outputs: Sequence[Output]) -> list[Table]:
    return [grid for sums in dict.fromkeys(o.sums for o in outputs) for grid in model.scorer(sums).lookups.fused]


def versions() -> dict[str, str]:
    return {"c_compiler": version_of(*_compiler())}


def _compiler() -> tuple[str, ...]:
    chosen = os.environ.get("CC")
    for command in [shlex.split(chosen)] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if command and shutil.which(command[0]):
            return tuple(command)
    raise NotRun("No C compiler was found. Install gcc or clang, or name one in the CC variable.")


@lru_cache(maxsize=2)
def _compiled(
    compiler: tuple[str, ...], prefix: str, header: bytes, source: bytes, driver: str
) -> TemporaryDirectory[str]:
    """The folder of the built program, kept for the next batch of rows."""
    files = {f"{prefix}.h": header, f"{prefix}.c": source, "verify-driver.c": driver.encode()}
    folder = folder_of(files.items())
    command = [*compiler, "-std=c99", "-O2", f"{prefix}.c", "verify-driver.c", "-o", "driver.exe", "-lm"]
    call(command, folder.name, "It did not compile")
    return folder


def _packed(features: Sequence[Feature], columns: dict[str, NDArray[Any]], exposure: Floats | None) -> bytes:
    texts = bytearray()
    given = np.ones((len(columns[features[0].name]), len(features) + 1))
    for position, feature in enumerate(features):
        values = columns[feature.name]
        if isinstance(feature, TextFeature):
            starts = {None: -1}
            for label in set(values) - {None}:
                starts[label] = len(texts)
                texts += label.encode() + b"\0"
            values = np.array([starts[label] for label in values])
        given[:, position] = values
    if exposure is not None:
        given[:, -1] = exposure
    return np.array([len(given), len(texts)], np.float64).tobytes() + texts + given.tobytes()


def _unpacked(content: bytes, outputs: Sequence[Output], n_rows: int) -> dict[str, NDArray[Any]]:
    results = {}
    for output in outputs:
        count = n_rows * prod(output.shape)
        if output.is_text:
            *texts, content = content.split(b"\0", count)
            found = np.array([t[1:].decode(errors="replace") if t[:1] == b"+" else None for t in texts], dtype=object)
        else:
            found, content = np.frombuffer(content[: 8 * count], np.float64), content[8 * count :]
        if len(found) != count:
            raise TablewrightError(f"It stopped before it had written {output.name}.")
        results[output.name] = found.reshape(n_rows, *output.shape)
    return results
