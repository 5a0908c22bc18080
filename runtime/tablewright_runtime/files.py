"""Atomic writes: a reader sees the old file or the whole new one, and never old and new files of one set."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from tablewright_runtime.errors import TablewrightError

PathLike: TypeAlias = str | os.PathLike[str]


class NoScratchSpace(TablewrightError):
    """The temporary folder cannot be written, which is seldom on the disk of the user's output."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(
            f"Cannot write to {tempfile.tempdir or 'the temporary folder'}: {cause.strerror or cause}. "
            "Free it, or name another in TMPDIR."
        )


def check_not_input(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuses to write over a file that is being read, under whatever name."""
    sources = [Path(path) for path in inputs if path is not None and Path(path).exists()]
    for output in outputs:
        if output is not None and Path(output).exists() and any(source.samefile(output) for source in sources):
            raise TablewrightError(f"{output} is an input of this command, and would be lost. Choose another output.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place if the block succeeds."""
    with _scratch_for(path) as (scratch, target):
        yield scratch
        _finish(scratch, target)
        scratch.replace(target)


def write_atomically(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_together(texts: Mapping[Path, str]) -> None:
    """Writes files that are right only as a set. See `move_together`."""
    with ExitStack() as stack:
        staged = {}
        for path, text in texts.items():
            scratch, target = stack.enter_context(_scratch_for(path))
            scratch.write_bytes(text.encode())
            _finish(scratch, target)
            staged[target] = scratch
        if len(staged) == 1:
            scratch.replace(target)
        else:
            move_together(staged)


def move_together(staged: Mapping[Path, Path], dropped: Iterable[Path] = ()) -> None:
    """Moves each staged file (a value) to its target (the key), or else puts everything back.

    All the earlier files leave before a new one arrives, so even a crash cannot mix the two sets. The first target
    is the first to leave and the last to arrive: where it exists, the set is whole. `dropped` are files of the
    earlier set that have no successor.
    """
    first = next(iter(staged))
    check_no_unfinished_write(first)
    earlier = _earlier_folder(first)
    moves = [(target, earlier / target.name) for target in (*staged, *dropped) if os.path.lexists(target)]
    moves += [(source, target) for target, source in reversed(list(staged.items()))]
    earlier.mkdir()  # fails for the second of two writers
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        try:
            for source, target in reversed(begun):
                if not os.path.lexists(source):
                    target.replace(source)
        except OSError as error:
            raise TablewrightError(
                f"Cannot write {first} or undo the attempt: {error.strerror}. Move the files in {earlier} back."
            ) from error
        earlier.rmdir()
        raise
    shutil.rmtree(earlier)


def check_no_unfinished_write(first: Path) -> None:
    if os.path.lexists(earlier := _earlier_folder(first)):
        raise TablewrightError(
            f"Another write of {first} is running or was cut short, and {earlier} holds the files from before it. "
            "Keep any that you need, remove that folder and try again."
        )


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
    except OSError as error:
        raise NoScratchSpace(error) from error


def _earlier_folder(first: Path) -> Path:
    return first.with_name(f"{first.name}.earlier")


@contextmanager
def _scratch_for(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """A scratch path, and the file that it is to replace."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise TablewrightError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    scratch = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch, target
    except OSError as error:
        raise TablewrightError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place or free this one."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def _finish(scratch: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, scratch)
    with scratch.open("rb+") as written:
        os.fsync(written.fileno())
