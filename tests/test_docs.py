"""Runs every Python block and every `tablewright` command in the manual, and follows its links."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import tablewright as tw
from tablewright.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, cli):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, code in BLOCK.findall(text_of(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for command in re.findall(r"(?:^|\.venv/bin/)tablewright (.*)", code.replace("\\\n", " "), re.MULTILINE):
            done = cli(*shlex.split(command, comments=True))
            assert done.code == 0, f"tablewright {command}\n{done.out}{done.err}"
            if page.name == "getting-started.md" and command.startswith("build"):
                assert re.search(r"^```text\n(Base .*?)^```", text_of(page), re.MULTILINE | re.DOTALL)[1] in done.out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", text_of(page))):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_manual_covers_every_page_name_and_command():
    readme, api, commands = (text_of(ROOT / name) for name in ("README.md", "docs/api.md", "docs/cli.md"))
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in tw.__all__ if not getattr(tw, name) or f"`tw.{name}" not in api] == []
    names = [entry.name for entry in (*app.registered_commands, *app.registered_groups)]
    assert [name for name in names if f"`{name}" not in commands] == []
