"""The docs stay true: their code runs, their links lead somewhere, and the reference is current."""

import re
from pathlib import Path

import pytest

from docs import make_api

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


def test_the_reference_matches_the_docstrings():
    assert make_api.PAGE.read_text("utf-8") == make_api.page(), "run `make api-docs`"


@pytest.mark.parametrize("name", [name for name, blocks in CODE.items() if blocks])
def test_python_blocks_run_and_print(name, capsys, tmp_path, monkeypatch):
    """A block that needs a GPU or a cluster is fenced as `py`, and is not run."""
    for module in "pandas", "matplotlib":
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(CODE[name]), {})
    printed = capsys.readouterr().out
    assert printed
    for promised in re.findall(r"^print\(.*\)  # (.*)$", "\n".join(CODE[name]), re.M):
        assert promised in printed


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
