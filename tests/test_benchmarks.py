"""The benchmarks run."""

import pytest

from benchmarks import everyday, speed


def test_speed_compares_with_the_peer(capsys):
    pytest.importorskip("imblearn")
    speed.main(["--only", "SMOTE|TomekLinks", "--rows", "600"])
    assert capsys.readouterr().out.count("| yes |") == 2


def test_the_sweep_draws_a_case_and_times_it(capsys):
    pytest.importorskip("imblearn")
    everyday.main(["sweep", "--seeds", "0", "1"])
    assert float(capsys.readouterr().out.split("|")[-2]) > 0
