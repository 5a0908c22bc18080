"""Atomic writes: a reader sees the old file or the whole new one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from tablewright_runtime.errors import TablewrightError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise TablewrightError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    scratch = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise TablewrightError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place or free this one."
        ) from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_atomically(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
