"""When the CPU waits for its compiler, and where it keeps what it compiled."""

import os
import subprocess
import sys

import pytest

from cpu_fallback import compiler
from tests.test_runtime import ROOT

_BLEND = """
import numpy as np
from cpu_fallback import compiler, rows
compiler.pays = lambda *_: True
out = np.empty((1, 2))
rows.blend(np.eye(2), np.array([0]), np.array([1]), np.array([0.25]), out, 1)
print(out, compiler.cache_folder())
"""


def output_of(code, folder, **environment):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(folder), **environment}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    def start():
        monkeypatch.setattr(compiler, "_loaded", set())
        monkeypatch.setattr(compiler, "_spent", compiler.defaultdict(float))

    monkeypatch.setattr(compiler, "cache_folder", lambda: tmp_path)
    start()
    return start


def test_compiling_needs_a_longer_call_than_loading(new_process):
    assert not compiler.pays("tree", 0.5)
    assert compiler.pays("tree", 0.01, call_seconds=5)
    assert compiler.pays("tree", 0.01)
    new_process()
    assert not compiler.pays("tree", 0.01)
    assert compiler.pays("tree", 0.5)
    assert not compiler.pays("sparse", 0.5)


def test_many_small_jobs_add_up(new_process):
    assert [compiler.pays("tree", 0.5) for _ in range(30)].index(True) == 19


def test_jobs_that_the_peer_does_in_a_second_never_load_the_compiler(tmp_path):
    code = (
        "import sys, gpuimb\n"
        "from benchmarks import everyday, workloads\n"
        "gpuimb.over_sampling.SMOTE().fit_resample(*everyday.text(1000, 5000, 2))\n"
        "gpuimb.under_sampling.TomekLinks().fit_resample(*workloads.standard(10_000))\n"
        "gpuimb.combine.SMOTEENN().fit_resample(*workloads.standard(5000, 8))\n"
        "print('numba' in sys.modules)"
    )
    assert output_of(code, tmp_path) == "False\n"


@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_cache_is_made_again(tmp_path, kept):
    output_of(_BLEND, tmp_path)
    files = list(tmp_path.rglob("*.nb[ic]"))
    for path in files:
        os.truncate(path, kept)
    assert output_of(_BLEND, tmp_path).startswith("[[0.75 0.25]]")
    assert min(path.stat().st_size for path in files) > kept


def test_with_nowhere_to_write_it_runs_uncached(tmp_path):
    # Root can write anywhere, so the refusal is staged.
    refusing = (
        "import os\ndef refuse(*_, **__): raise PermissionError\nos.mkdir = os.makedirs = refuse\n"
    )
    assert output_of(refusing + _BLEND, tmp_path).startswith("[[0.75 0.25]]")
    refusing += "os.access = lambda *_, **__: False\n"
    assert output_of(refusing + _BLEND, tmp_path) == "[[0.75 0.25]] None\n"


def test_a_thread_that_outlives_the_main_one_finishes(tmp_path):
    code = (
        "import threading, numpy as np\n"
        "from gpuimb.neighbors import kneighbors\n"
        "def late():\n"
        "    threading.main_thread().join()\n"
        "    print(kneighbors(np.random.rand(3000, 30), 2)[1].shape)\n"
        "threading.Thread(target=late).start()"
    )
    assert output_of(code, tmp_path) == "(3000, 2)\n"
