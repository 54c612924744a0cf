"""gpu_check's own logic, so that a scarce GPU is not spent on a typo. `make gpu-rehearsal` runs it
whole."""

import json
import os
import time
from functools import partial

import pytest

from benchmarks import gpu_check


def run(folder, monkeypatch, steps, *arguments):
    monkeypatch.setattr(gpu_check, "steps", lambda options: steps.items())
    status = gpu_check.main(["--out", str(folder / "gpu.json"), *arguments])
    return status, json.loads((folder / "gpu.json").read_text())


def test_a_crash_or_a_hang_does_not_cost_the_later_steps(simulated, tmp_path, monkeypatch):
    steps = {"crash": partial(os._exit, 9), "hang": partial(time.sleep, 999), "last": dict}
    status, record = run(tmp_path, monkeypatch, steps, "--step-minutes", "0.4")
    assert (status, record["complete"]) == (1, True)
    assert ["error" in result for result in record["steps"].values()] == [True, True, False]


def test_an_unfinished_run_fails_and_can_be_resumed(simulated, tmp_path, monkeypatch):
    steps = {"first": partial(dict, n=1)}
    status, record = run(tmp_path, monkeypatch, steps, "--minutes", "0")
    assert (status, record["complete"], record["steps"]) == (1, False, {})
    assert run(tmp_path, monkeypatch, steps, "--resume")[0] == 0
    steps = {"first": partial(dict, n=2), "second": partial(dict, same_rows=False)}
    status, record = run(tmp_path, monkeypatch, steps, "--resume")
    assert (status, record["steps"]["first"]) == (1, {"n": 1})


def test_a_rehearsal_cannot_write_the_real_record(simulated, capsys):
    with pytest.raises(SystemExit):
        gpu_check.main([])
    assert "only a real GPU" in capsys.readouterr().err
