"""The meaning of `n_jobs`, and rows shared out among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral

from tablewright_runtime.errors import TablewrightError


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core that this process may use, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise TablewrightError(f"n_jobs={n_jobs!r} is not a thread count. Use 1 or more, or None for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores + 1 + (n_jobs or -1))


def run_in_chunks(work: Callable[[slice], object], n_rows: int, chunk_rows: int, n_jobs: int | None) -> None:
    """Calls `work` on each run of rows. Threads last one call, so a forked process inherits none."""
    if n_jobs is None and 0 < n_rows <= chunk_rows:  # counting the cores is a system call
        work(slice(0, chunk_rows))
        return
    chunks = [slice(start, start + chunk_rows) for start in range(0, n_rows, chunk_rows)]
    n_threads = min(thread_count(n_jobs), len(chunks))
    if n_threads <= 1:
        for chunk in chunks:
            work(chunk)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(work, chunks))
