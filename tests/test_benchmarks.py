"""The benchmarks run, so that a scarce GPU is not spent on a typo."""

import json

import pytest

from benchmarks import gpu_check, speed
from benchmarks.tuning import TUNINGS
from tests.conftest import CAN_EMULATE, NO_EMULATION

needs_emulation = pytest.mark.skipif(not CAN_EMULATE, reason=NO_EMULATION)


def rehearse(folder, *arguments):
    assert gpu_check.main(["--emulate", "--out", str(folder / "gpu.json"), *arguments]) == 0
    return json.loads((folder / "gpu.json").read_text())


@needs_emulation
def test_gpu_check_under_emulation(tmp_path):
    record = rehearse(tmp_path)
    assert record["device"] == "emulation (not a GPU)"
    assert record["complete"]
    assert record["tests_passed"] > 0
    assert record["timings"]["SMOTEENN"]["same_rows"]


@needs_emulation
def test_gpu_check_sweeps_every_tuning(tmp_path):
    assert list(rehearse(tmp_path, "--tune", "--no-tests")["timings"]) == list(map(str, TUNINGS))


@needs_emulation
def test_gpu_check_keeps_what_it_has_when_time_runs_out(tmp_path):
    record = rehearse(tmp_path, "--no-tests", "--minutes", "0")
    assert not record["complete"]
    assert record["source_hash"] == gpu_check.source_hash()


@needs_emulation
def test_emulation_cannot_write_the_real_record(capsys):
    with pytest.raises(SystemExit):
        gpu_check.main(["--emulate"])
    assert "only a real GPU" in capsys.readouterr().err


def test_speed_compares_with_the_peer(capsys):
    pytest.importorskip("imblearn")
    speed.main(["--only", "SMOTE|TomekLinks", "--rows", "600"])
    assert capsys.readouterr().out.count("| yes |") == 2
