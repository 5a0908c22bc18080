"""The one way hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

import numba

Params = ParamSpec("Params")
Result = TypeVar("Result")


def kernel(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Compiles with numba and caches on disk. The GIL is released, so plain threads run kernels in parallel."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only container has nowhere to cache, and compiles at each start
        compiled.enable_caching()
    return cast(Callable[Params, Result], compiled)


def inline(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """A part of a kernel that is compiled into each of its callers."""
    return cast(Callable[Params, Result], numba.njit(forceinline=True, error_model="numpy")(function))
