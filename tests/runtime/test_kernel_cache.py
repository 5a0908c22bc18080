import subprocess
import sys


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
