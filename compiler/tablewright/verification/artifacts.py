"""Finds an exported artifact's files and reads its manifest."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from tablewright.targets.manifest import Manifest
from tablewright.targets.registry import TARGETS, recognised
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.files import PathLike


@dataclass(frozen=True)
class Artifact:
    path: Path  # for C, the source file
    manifest: Manifest
    file_hashes: dict[str, str]


def find_artifact(given: PathLike) -> Artifact:
    """An artifact may be named by any of its files, and C or an extension by its folder too."""
    path = _source_in(Path(given)) if Path(given).is_dir() else recognised(Path(given))[1]
    contents = {path.name: _read(path)}
    manifest = Manifest.find(contents[path.name].decode(errors="replace"), str(path))
    if manifest.target not in TARGETS:
        raise TablewrightError(f"{path} is for the unknown target {manifest.target!r}. Export it again.")
    others = [
        *TARGETS[manifest.target].files(path)[1:],
        *map(path.parent.joinpath, manifest.options.get("files") or ()),
    ]
    contents |= {file.name: _read(file) for file in others if file.is_file()}
    return Artifact(path, manifest, {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()})


def _source_in(folder: Path) -> Path:
    sources = [path for path in sorted(folder.glob("*.c")) if b"tablewright-manifest" in _read(path)]
    if len(sources) != 1:
        found = f"several ({listed(path.name for path in sources)})" if sources else "no"
        raise TablewrightError(f"The folder {folder} holds {found} exported C files. Name the file to verify.")
    return sources[0]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise TablewrightError(f"Cannot read {path}: {error.strerror}. Name an exported file.") from None
