"""The benchmarks run."""

import pytest

from benchmarks import speed


def test_speed_compares_with_the_peer(capsys):
    pytest.importorskip("imblearn")
    speed.main(["--only", "SMOTE|TomekLinks", "--rows", "600"])
    assert capsys.readouterr().out.count("| yes |") == 2
