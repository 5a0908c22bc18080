"""Draws the README's pictures from the report that its first command writes. Needs Chromium."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps

DOCS = Path(__file__).parent
PARTS = {"card.png": "deployed", "report.png": "summary"}  # by their ids in the report


def photograph(report: str, part: str, folder: Path) -> Image.Image:
    page, shot = folder / "part.html", folder / "part.png"
    only_this = f"<style>body * {{visibility: hidden}} #{part}, #{part} * {{visibility: visible}}</style>"
    page.write_text(report.replace("</head>", f"{only_this}</head>"), encoding="utf-8")
    flags = ["--headless", "--hide-scrollbars", "--disable-background-networking", "--window-size=880,2000"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    subprocess.run(["chromium", *flags, f"--screenshot={shot}", page.as_uri()], check=True, capture_output=True)
    whole = Image.open(shot).convert("RGB")
    return ImageOps.expand(whole.crop(ImageOps.invert(whole).getbbox()), 16, "white")


def main() -> None:
    [options] = re.findall(r"tablewright (build .*) -o out", (DOCS.parent / "README.md").read_text(encoding="utf-8"))
    with TemporaryDirectory() as folder:
        build = [sys.executable, "-m", "tablewright", *shlex.split(options), "-o", folder]
        subprocess.run(build, cwd=DOCS.parent, check=True)
        report = Path(folder, "report.html").read_text(encoding="utf-8")
        for name, part in PARTS.items():
            picture = photograph(report, part, Path(folder))
            picture.quantize(64, Image.Quantize.FASTOCTREE).save(DOCS / name, optimize=True)


if __name__ == "__main__":
    main()
