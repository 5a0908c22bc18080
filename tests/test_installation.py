"""A plain install, with no extra, outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, folder):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_built_from_a_git_url_runs_build_with_no_extra(tmp_path):
    clone = tmp_path / "clone"
    for part in ("compiler", "runtime", "templates"):
        shutil.copytree(ROOT / part, clone / part, ignore=shutil.ignore_patterns("__pycache__"))
    for part in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / part, clone)
    for step in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        run("git", *step.split(), folder=clone)

    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", f"git+{clone.as_uri()}", folder=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    roots = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}
    assert roots == {"tablewright", "tablewright_runtime", "tablewright_templates"}
    run(sys.executable, "-m", "venv", "--without-pip", "env", folder=tmp_path)
    constraints = ("--constraint", ROOT / ".ci" / "constraints.txt")
    run(*pip, "--python", "env/bin/python", "install", "--no-compile", *constraints, wheel, folder=tmp_path)

    loans = ROOT / "fixtures" / "loan_book.csv"
    printed = run("env/bin/tablewright", "build", loans, "--target", "default", "-o", "out", folder=tmp_path)
    assert "C, ONNX and SQL agree" in printed
    run("env/bin/tablewright", "score", "out/model.json", loans, "-o", "scores.csv", folder=tmp_path)
    assert (tmp_path / "scores.csv").read_text().count("\n") == loans.read_text().count("\n")
    shutil.rmtree(tmp_path / "env")
