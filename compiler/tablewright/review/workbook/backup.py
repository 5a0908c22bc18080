"""A new export never replaces a workbook that somebody has worked in, even if they only added notes."""

import hashlib
import shutil
import warnings
from itertools import count
from pathlib import Path
from zipfile import BadZipFile, ZipFile


def seal(path: Path) -> None:
    with ZipFile(path, "a") as archive:
        archive.comment = _digest(archive)


def keep_if_changed(path: Path) -> None:
    if path.is_file() and path.stat().st_size and not _is_sealed(path):
        copy = next(free for n in count(1) if not (free := path.with_stem(f"{path.stem}.edited-{n}")).exists())
        shutil.copy2(path, copy)
        warnings.warn(f"{path} may have had edits, so it is kept as {copy}.", stacklevel=3)


def _is_sealed(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.comment == _digest(archive)
    except BadZipFile:
        return False


def _digest(archive: ZipFile) -> bytes:
    return hashlib.sha256(repr([part.CRC for part in archive.infolist()]).encode()).hexdigest().encode()
