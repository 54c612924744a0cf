"""Run a page's code, and see that it prints what its comments promise."""

import re
from pathlib import Path

import pytest

GUIDES = Path(__file__).parents[2] / "docs" / "guides"


def code_in(page, fence="python"):
    return "\n".join(re.findall(rf"```{fence}\n(.*?)```", page.read_text("utf-8"), re.S))


def run(code, capsys, **names):
    for library in re.findall(r"^(?:import|from) (?!gpuimb)(\w+)", code, re.M):
        pytest.importorskip(library)
    exec(code, names)
    printed = capsys.readouterr().out
    assert printed
    for promised in re.findall(r"^print\(.*\)  # (.*)$", code, re.M):
        assert promised in printed
    return names
