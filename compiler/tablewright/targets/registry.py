"""The list of targets, which `export`, `build`, `verify` and the command all read."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import tablewright as tw
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.files import PathLike, write_atomically

if TYPE_CHECKING:
    from tablewright_runtime.model import Model


@dataclass(frozen=True)
class Target:
    """The writer and the runner are given by name, so that only the one in use is imported."""

    title: str
    suffixes: tuple[str, ...]  # of the file that runs, then of any that are written beside it
    writer: str  # a function (model, path, *, outputs, exposure, **options) in `targets`
    runner: str  # a module or an object in `verification`, with `run` and `versions`
    probe_budget: tuple[int, int]  # the most rows that `verify` steers by default, and the look-ups they may cost
    options: tuple[str, ...] = ()  # those of its writer, beside `outputs` and `exposure`

    def files(self, path: Path) -> list[Path]:
        return [path, *map(path.with_suffix, self.suffixes[1:])]

    def write(self, model: "Model", path: Path, **options: Any) -> None:
        resolve_name(f"tablewright.targets.{self.writer}")(model, path, **options)


_SQL_OPTIONS = ("dialect", "source", "keys", "schema", "columns", "form", "name", "style")
TARGETS = {
    "c": Target("C", (".c", ".h"), "registry:_write_c", "c_runner", (250_000, 2 * 10**8), ("stack_kb",)),
    "onnx": Target("ONNX", (".onnx",), "onnx:export_onnx", "onnx_runner", (250_000, 10**8), ("inputs",)),
    "sql": Target("SQL", (".sql",), "registry:_write_sql", "sql_runner", (50_000, 2 * 10**7), _SQL_OPTIONS),
    "java": Target("Java", (".java",), "languages.java:write", "row_runners:JAVA", (50_000, 10**8), ("package",)),
    "js": Target("JavaScript", (".js", ".d.ts"), "languages.javascript:write", "row_runners:NODE", (50_000, 10**8)),
    "py": Target("Python", (".py",), "languages.python:write", "row_runners:PYTHON", (50_000, 2 * 10**7)),
    "pmml": Target("PMML", (".pmml",), "pmml.exporting:write", "row_runners:PMML", (50_000, 10**7)),
}
SUFFIXES = " or ".join(", ".join(target.suffixes[0] for target in TARGETS.values()).rsplit(", ", 1))


def recognised(path: Path) -> tuple[str | None, Path]:
    """The target that a file's name points to, and the file of that export which runs."""
    for name, target in TARGETS.items():
        for suffix in target.suffixes:
            if path.name.lower().endswith(suffix):
                main = target.suffixes[0]
                return name, path if suffix == main else path.with_name(path.name[: -len(suffix)] + main)
    return None, path


def export(model: Any, path: PathLike, **options: Any) -> Path:
    """Writes the model for the target that the path's suffix names, and returns the file to give to `verify`.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        path: The file to write. C also gets a header beside it, and JavaScript its TypeScript declarations. For SQL
            with `form="extension"`, it is a folder.
        **options: `outputs`, the results to give, such as "prediction" (the default) and "reasons"; `exposure`, the
            name of an input that multiplies the prediction; `package`, for Java; and the other options of `export_c`,
            `export_onnx` or `export_sql`.
    """
    if options.get("form") == "extension":
        _check_options(TARGETS["sql"], options)
        return _write_extension(model, Path(path), **options)
    name, path = recognised(Path(path))
    if name is None:
        raise TablewrightError(f"The name {path} does not say what to export. End it in {SUFFIXES}.")
    _check_options(TARGETS[name], options)
    TARGETS[name].write(model, path, **options)
    return path


def _check_options(target: Target, options: Iterable[str]) -> None:
    known = ("outputs", "exposure", *target.options)
    for option in options:
        if option not in known:
            owner = next((other for other in TARGETS.values() if option in other.options), None)
            remedy = f"It is for {owner.title}: leave it out." if owner else suggest(option, known)
            raise TablewrightError(f"{option}= is not an option of the {target.title} export. {remedy}")


def _write_c(model: "Model", path: Path, **options: Any) -> None:
    tw.export_c(model, path.parent, path.stem, **options)


def _write_extension(model: "Model", folder: Path, **options: Any) -> Path:
    from tablewright.targets.sql.extension import write_extension

    if recognised(folder)[0]:
        raise TablewrightError(f"An extension is several files, and {folder} names one. Name a folder.")
    return write_extension(tw.export_sql(model, **options), folder)


def _write_sql(model: "Model", path: Path, **options: Any) -> None:
    write_atomically(path, tw.export_sql(model, **options) + "\n")
