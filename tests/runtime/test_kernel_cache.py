import os
import resource
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import tablewright_runtime

KERNEL = "from tablewright_runtime.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


def answer_and_cache_hits(folder, imports, **options):
    script = "from doubling import double; print(double(21), len(double.stats.cache_hits))"
    environment = os.environ | {"PYTHONPATH": imports, "NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.check_output([sys.executable, "-BPc", script], env=environment, text=True, **options).strip()


def test_a_cache_that_cannot_be_written_or_read_is_done_without_and_mended(tmp_path):
    (tmp_path / "doubling.py").write_text(KERNEL)
    run = partial(answer_and_cache_hits, tmp_path, f"{tmp_path}:{Path(tablewright_runtime.__file__).parents[1]}")
    assert run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))) == "42 0"
    assert run() == "42 0"
    (file,) = tmp_path.rglob("*.nbi")
    file.write_bytes(file.read_bytes()[:40])
    assert [run(), run()] == ["42 0", "42 1"]


def test_kernels_run_from_a_zip(tmp_path):
    shutil.copytree(Path(tablewright_runtime.__file__).parent, tmp_path / "source" / "tablewright_runtime")
    (tmp_path / "source" / "doubling.py").write_text(KERNEL)
    assert answer_and_cache_hits(tmp_path, shutil.make_archive(tmp_path / "job", "zip", tmp_path / "source")) == "42 0"


def test_a_cached_kernel_follows_a_change_in_another_file(tmp_path):
    package = tmp_path / "tablewright_trial"
    package.mkdir()
    (package / "outer.py").write_text(
        "from tablewright_runtime.jit import kernel\n"
        "from tablewright_trial.inner import ANSWER\n"
        "@kernel\n"
        "def answer():\n"
        "    return ANSWER\n"
    )
    script = "from tablewright_trial.outer import answer; print(answer(), len(answer.stats.cache_hits))"
    printed = []
    for value in (1, 1, 22):
        (package / "inner.py").write_text(f"ANSWER = {value}\n")
        printed.append(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip())
    assert printed == ["1 0", "1 1", "22 0"]
