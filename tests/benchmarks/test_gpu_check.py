"""gpu_check's own logic, so that a scarce GPU is not spent on a typo. `make gpu-rehearsal` runs it
whole."""

import json
import os
import time
from functools import partial
from unittest import mock

import numpy as np
import pytest

from benchmarks.gpu_check import command, rows, steps
from gpuimb.backend import choice
from gpuimb.backend.cuda import launch
from tests.cases import counts_may_miss


def run(folder, monkeypatch, steps, *arguments):
    monkeypatch.setattr(command, "steps", lambda options: steps.items())
    status = command.main(["--out", str(folder / "gpu.json"), *arguments])
    return status, json.loads((folder / "gpu.json").read_text())


def measuring(n=1, then=int):
    yield {"n": n}
    then()


def test_a_crash_or_a_hang_keeps_its_figures_and_spares_later_steps(
    simulated, tmp_path, monkeypatch
):
    endings = {"crash": partial(os._exit, 9), "hang": partial(time.sleep, 999), "last": int}
    planted = {name: partial(measuring, then=ending) for name, ending in endings.items()}
    status, record = run(tmp_path, monkeypatch, planted, "--step-minutes", "0.3")
    assert (status, record["complete"]) == (1, True)
    found = [(result["n"], "error" in result) for result in record["steps"].values()]
    assert found == [(1, True), (1, True), (1, False)]


def with_a_wrong_kernel(old, new, step, is_trusted):
    """A trusted device has passed its self-check, which would otherwise be the one to notice."""
    choice._faults.update({0: None} if is_trusted else {})
    source_of = launch.source_of
    with mock.patch.object(launch, "source_of", lambda file: source_of(file).replace(old, new)):
        yield from step()


_MISSING = "mask && position < n", "mask && position < n / 2"
WRONG = {
    "tensor cores": ("most >= terms[j]", "most == 12345", steps.self_checked, False),
    "beside the CPU": (*_MISSING, partial(steps.filters_agree, 300), True),
    "brute force": (*_MISSING, partial(steps.alone, "TomekLinks", 500), True),
    "blends": ("(gap[row], ", "(1 - gap[row], ", partial(steps.alone, "SMOTE", 200), True),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_answer_stops_it_and_is_saved(simulated, tmp_path, monkeypatch, capsys, fault):
    planted = {"wrong": partial(with_a_wrong_kernel, *WRONG[fault]), "later": measuring}
    status, record = run(tmp_path, monkeypatch, planted)
    assert (status, record["complete"], list(record["steps"])) == (1, False, ["wrong"])
    with np.load(record["steps"]["wrong"]["arrays"]) as saved:
        assert not np.array_equal(saved["found"], saved["expected"])
    assert capsys.readouterr().out.splitlines()[-1].startswith("WRONG in 'wrong'")


def test_short_turns_stop_and_resume(simulated):
    figures = {name: own for part in steps.filters_agree(600) for name, own in part.items()}
    for name in "tensor", "float32":
        assert figures[f"{name}, short turns"]["turns"] > figures[name]["turns"]


def test_an_unfinished_run_fails_and_can_be_resumed(simulated, tmp_path, monkeypatch):
    status, record = run(tmp_path, monkeypatch, {"first": measuring}, "--minutes", "0")
    assert (status, record["complete"], record["steps"]) == (1, False, {})
    assert run(tmp_path, monkeypatch, {"first": measuring}, "--resume")[0] == 0
    record = run(tmp_path, monkeypatch, {"first": partial(measuring, 2)}, "--resume")[1]
    assert record["steps"]["first"]["n"] == 1


def test_a_rehearsal_cannot_write_the_real_record(simulated, capsys):
    with pytest.raises(SystemExit):
        command.main([])
    assert "only a real GPU" in capsys.readouterr().err


def test_a_missing_library_is_built_or_named_at_once(simulated, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command.native, "why_no_kernels", lambda: "it is absent")
    with mock.patch.object(command, "build") as build:
        assert run(tmp_path, monkeypatch, {})[0] == 0
    build.assert_called_once()
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit):
        run(tmp_path, monkeypatch, {})
    assert "no compiler" in capsys.readouterr().err


def test_the_rows_have_the_same_bits_on_a_device(gpu):
    assert rows.digest(*rows.portable(300, 0)) == rows.digest(*rows.portable(300, None))


@counts_may_miss
@pytest.mark.parametrize("name", [name for name in rows.SAMPLERS if name != "WKSMOTE"])
def test_the_stored_digests_are_todays(name):
    assert rows.on_the_cpu(name, *rows.portable(10**5, None)) == rows.expected(name, 10**5)
