"""Runs the benchmarks, prints their tables and the project's targets, and rewrites `docs/performance.md`."""

import argparse
import fcntl
import os
import re
import time
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
TOPICS = re.findall(r"<!-- begin (\w+) -->", PAGE.read_text(encoding="utf-8"))


def rewrite(topic: str, section: str) -> None:
    from tablewright_runtime.files import write_atomically

    with Path(__file__).open() as lock:  # not the page itself, which each write replaces
        fcntl.flock(lock, fcntl.LOCK_EX)  # another process may be running other topics
        before, begin, rest = PAGE.read_text(encoding="utf-8").partition(f"<!-- begin {topic} -->\n")
        write_atomically(PAGE, before + begin + section + rest[rest.index("<!-- end -->") :])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with datasets.json and a Parquet file for each set")
    parser.add_argument("--only", nargs="+", choices=TOPICS, default=TOPICS)
    parser.add_argument("--no-write", action="store_true", help="leave the page as it is")
    arguments = parser.parse_args()
    # Before any library starts its thread pool.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"))
    from benchmarks.harness import machine

    for topic in arguments.only:
        start = time.perf_counter()
        results = import_module(f"benchmarks.{topic}").measure(arguments.data)
        print(*(result.markdown() for result in results), sep="\n")
        print(f"{topic} took {time.perf_counter() - start:.0f} s on {machine()}", flush=True)
        if not arguments.no_write:
            first, *others = (result for result in results if result.on_page)
            opening, _, rest = first.markdown().partition("\n")
            signed = f"{opening} <sub>(`{topic}`; {machine()})</sub>\n{rest}"
            rewrite(topic, "\n".join([signed, *(result.markdown() for result in others)]))


if __name__ == "__main__":
    main()
