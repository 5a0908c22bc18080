"""Runs the benchmarks and rewrites their sections of `docs/performance.md`."""

import argparse
import os
import re
from importlib import import_module
from pathlib import Path

from tablewright_runtime.files import write_atomically

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
TOPICS = re.findall(r"<!-- begin (\w+) -->", PAGE.read_text(encoding="utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with datasets.json and a Parquet file for each set")
    parser.add_argument("--only", nargs="+", choices=TOPICS, default=TOPICS)
    arguments = parser.parse_args()
    # Before any library starts its thread pool.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"))
    for topic in arguments.only:
        results = import_module(f"benchmarks.{topic}").measure(arguments.data)
        section = "\n".join(result.markdown() for result in results)
        print(section, flush=True)
        before, begin, rest = PAGE.read_text(encoding="utf-8").partition(f"<!-- begin {topic} -->\n")
        write_atomically(PAGE, before + begin + section + rest[rest.index("<!-- end -->") :])


if __name__ == "__main__":
    main()
