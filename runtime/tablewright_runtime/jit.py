"""The one way hot loops are compiled."""

import gc
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Params = ParamSpec("Params")
Result = TypeVar("Result")

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Compiles with numba and caches on disk. The GIL is released, so plain threads run kernels in parallel."""
    return _cached(function, counts_references=True)


def bare_kernel(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """A kernel that makes no array. It counts no references, so it compiles sooner and slices for nothing."""
    return _cached(function, counts_references=False)


def bare_part(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """A function that kernels may call, which makes no array. It has no compiled entry from Python."""
    return cast(Callable[Params, Result], register_jitable(_nrt=False, **_OPTIONS)(function))


def spliced(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """A large part with one caller. Its source is put there, since numba would compile it and its parts twice."""
    return cast(Callable[Params, Result], numba.njit(inline="always")(function))


def _cached(function: Callable[Params, Result], counts_references: bool) -> Callable[Params, Result]:
    # numba names a cache after the function, and watches only its file. A kernel has its callees and constants
    # compiled in, so after an upgrade it could otherwise run old code on new arrays.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    compiled = numba.njit(nogil=True, _nrt=counts_references, **_OPTIONS)(function)
    compiled.compile = without_collection()(compiled.compile)
    with suppress(RuntimeError, OSError):  # a read-only container has nowhere to cache, and compiles at each start
        compiled._cache = _DispensableCache(function)
    return cast(Callable[Params, Result], compiled)


def specialised(compiled: Callable[Params, Result], *arguments: Any) -> Callable[Params, Result]:
    """A kernel for the types of these arguments only. Working the types out at each call costs as much as a row."""
    return cast(Callable[Params, Result], cast(Any, compiled).compile(tuple(map(numba.typeof, arguments))))


def inline(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """A part of a kernel that is compiled into each of its callers."""
    return cast(Callable[Params, Result], numba.njit(forceinline=True, **_OPTIONS)(function))


@contextmanager
def without_collection() -> Iterator[None]:
    """For a compiler, which keeps so many objects that looking for garbage among them takes a sixth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _DispensableCache(FunctionCache):  # type: ignore[misc]
    """numba's own raises on a full disk or a damaged file. This one compiles instead, and starts afresh."""

    def load_overload(self, *arguments: Any) -> Any:
        return self._attempt(super().load_overload, *arguments)

    def save_overload(self, *arguments: Any) -> None:
        self._attempt(super().save_overload, *arguments)

    def _attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except Exception:  # a damaged file can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None


@cache
def _source_digest(module: str) -> str:
    """Of a module that is being imported, and of all of ours that it has imported at its top."""
    loaded: Any = sys.modules[module]
    source = loaded.__spec__.loader.get_data(loaded.__file__)  # which may be inside a zip
    imported = (name.decode() for name in re.findall(rb"^from (tablewright\w*\.[\w.]+) import", source, re.MULTILINE))
    return hashlib.sha256(source + "".join(map(_source_digest, imported)).encode()).hexdigest()[:12]
