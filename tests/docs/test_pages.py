"""The docs stay true: their code runs, and the reference is current."""

import re
from pathlib import Path

import pytest

pytest.importorskip("griffe")
pytest.importorskip("matplotlib")

from docs import make_api
from tests.docs.blocks import code_in, run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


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


def test_no_page_but_the_reference_is_long():
    lengths = {page.name: len(page.read_text("utf-8").splitlines()) for page in PAGES}
    assert [name for name, length in lengths.items() if length > 300] == ["api.md"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::(lightning|torch|accelerate)")
@pytest.mark.parametrize("page", list(filter(code_in, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run_and_print(page, capsys, tmp_path, monkeypatch):
    """A block that needs a GPU or a cluster is fenced as `py`. A guide's are run with those."""
    monkeypatch.chdir(tmp_path)
    run(code_in(page), capsys)
