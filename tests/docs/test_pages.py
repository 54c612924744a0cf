"""The docs stay true: their code runs, and the reference is current."""

import re
from pathlib import Path

import pytest

pytest.importorskip("griffe")
pytest.importorskip("matplotlib")

from docs import make_api

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


def test_the_reference_matches_the_docstrings():
    assert make_api.PAGE.read_text("utf-8") == make_api.page(), "run `make api-docs`"


PUBLIC = {
    name: item for module in make_api.MODULES for name, item in make_api.public_objects(module)
}


@pytest.mark.parametrize("name", PUBLIC)
def test_help_explains_everything_in_place(name):
    item, sections = PUBLIC[name], make_api.sections(PUBLIC[name])
    listed = [s for s in sections if s.kind.value in ("parameters", "attributes")]
    entries = {entry.name: entry.description for section in listed for entry in section.value}
    assert sections[0].kind.value == "text"
    assert [n for n, text in entries.items() if not text or re.match("As in|See ", text)] == []
    if isinstance(item, type):
        assert {p.name for p in make_api.parameters(item) or []} <= entries.keys()
        assert all(make_api.summary_of(member) for _, member, _ in make_api.public_members(item))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, blocks in CODE.items() if blocks])
def test_python_blocks_run_and_print(name, capsys, tmp_path, monkeypatch):
    """A block that needs a GPU or a cluster is fenced as `py`, and is not run."""
    pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(CODE[name]), {})
    printed = capsys.readouterr().out
    assert printed
    for promised in re.findall(r"^print\(.*\)  # (.*)$", "\n".join(CODE[name]), re.M):
        assert promised in printed
