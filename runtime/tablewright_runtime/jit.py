"""The one way hot loops are compiled."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba

Params = ParamSpec("Params")
Result = TypeVar("Result")


def kernel(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Compiles with numba and caches on disk. The GIL is released, so plain threads run kernels in parallel."""
    # numba names a cache after the function, and watches only its file. A kernel has its callees and constants
    # compiled in, so after an upgrade it could otherwise run old code on new arrays.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only container has nowhere to cache, and compiles at each start
        compiled.enable_caching()
    return cast(Callable[Params, Result], compiled)


def inline(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """A part of a kernel that is compiled into each of its callers."""
    return cast(Callable[Params, Result], numba.njit(forceinline=True, error_model="numpy")(function))


@cache
def _source_digest(module: str) -> str:
    """Of a module that is being imported, and of all of ours that it has imported at its top."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = (name.decode() for name in re.findall(rb"^from (tablewright\w*\.[\w.]+) import", source, re.MULTILINE))
    return hashlib.sha256(source + "".join(map(_source_digest, imported)).encode()).hexdigest()[:12]
