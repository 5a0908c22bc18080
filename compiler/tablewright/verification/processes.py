"""Runs a compiler or an interpreter in a process of its own."""

import re
import signal
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tablewright.verification.outcome import NotRun, engine_error
from tablewright_runtime.files import NoScratchSpace

_SECONDS = 1800
_EXCEPTION = re.compile(r"Exception in thread|Caused by: |\w+Error: ")  # the last of these in a trace is the cause


def call(command: Sequence[str], folder: str, failure: str) -> None:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_SECONDS, check=False)
    except (subprocess.TimeoutExpired, OSError) as error:
        raise NotRun(f"{failure}: {error}") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        stopped = signal.strsignal(-done.returncode) if done.returncode < 0 else None
        ending = [*lines[-1:], stopped or f"exit status {done.returncode}"]
        cause = next((line for line in reversed(lines) if _EXCEPTION.match(line)), None)
        cause = cause or next((line for line in lines if "error" in line.lower()), ", ".join(ending))
        # A complaint about a line of the file may quote the user's labels.
        raise engine_error(f"{failure}: {cause[:300]}", "" if re.search(r":\d+:\d+: error", cause) else cause)


def version_of(*command: str) -> str:
    return subprocess.run([*command, "--version"], capture_output=True, text=True).stdout.partition("\n")[0]


def folder_of(files: Iterable[tuple[str, bytes]]) -> TemporaryDirectory[str]:
    """A scratch folder with these files, which lasts while it is referred to."""
    try:
        folder = TemporaryDirectory()
        for name, content in files:
            Path(folder.name, name).parent.mkdir(exist_ok=True)
            Path(folder.name, name).write_bytes(content)
    except OSError as error:
        raise NoScratchSpace(error) from error
    return folder
