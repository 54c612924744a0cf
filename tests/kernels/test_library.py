"""Loading the library, doing without it, and what it is given."""

import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuimb
from benchmarks import everyday, workloads
from cpu_fallback import native
from cpu_fallback.indexes import panels
from gpuimb.neighbors import kneighbors
from tests.cases import counts_may_miss, every_sampler, overlapping, sampler_named
from tests.definitions import neighbours
from tests.kernels.forcing import held_to, library, using


def output_of(code, **environment):
    command, root = [sys.executable, "-c", code], Path(__file__).parents[2]
    done = subprocess.run(
        command, cwd=root, env=os.environ | environment, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def test_without_the_library_there_is_one_warning():
    said = output_of(
        "import warnings, gpuimb\n"
        "from cpu_fallback import native\n"
        "native.LIBRARY = 'absent.so'\n"
        "warnings.simplefilter('always')\n"
        "for _ in range(2): print(gpuimb.neighbors.kneighbors([[0], [1], [3]], 1)[1].ravel())"
    )
    assert said.startswith("[1 0 1]\n[1 0 1]\n")
    assert said.count("kernels did not load (absent.so") == 1


@counts_may_miss
@every_sampler
def test_numpy_gives_the_same_rows(name):
    X, y = overlapping(400 if "Centroids" in name else 1500, (0.55, 0.15), dtype=np.float32)
    with gpuimb.config_context(backend="cpu"):
        expected = sampler_named(name).fit_resample(X, y)[0]
        with using(None):
            assert_array_equal(sampler_named(name).fit_resample(X, y)[0], expected)


def test_the_best_path_runs_unless_another_is_asked_for():
    code = "import gpuimb; gpuimb.show_versions()"
    for asked, shown in ("", native.paths_of(library())[0]), ("plain", "plain"):
        assert re.search(rf"CPU kernels +{shown}\n", output_of(code, GPUIMB_CPU_PATH=asked))
    assert "this processor can run" in output_of(code, GPUIMB_CPU_PATH="vax")


@pytest.mark.parametrize(
    ("index", "make", "k"),
    [
        ("table", lambda: workloads.standard(300)[0], 5),
        ("table", lambda: workloads.standard(1500, 16)[0], 300),
        ("tree", lambda: workloads.standard(4000, 12)[0], 5),
        ("bytes", lambda: workloads.standard(2000, 256)[0], 5),
        ("floats", lambda: np.random.RandomState(0).randn(900, 1500), 5),
        ("sparse", lambda: everyday.text(300, 2000, 2)[0], 5),
    ],
)
def test_each_index_is_chosen_where_it_suits(index, make, k, caplog):
    with gpuimb.config_context(backend="cpu"), caplog.at_level(logging.DEBUG, "gpuimb"):
        kneighbors(make(), k)
    assert caplog.messages[-1].endswith(f"meet the {index} index")


def test_bytes_at_their_largest_do_not_overflow(kernels):
    X = np.where(np.random.RandomState(0).rand(8, 1) < 0.5, 1.0, -1.0) * np.ones(
        panels.MOST_BYTES + 1
    )
    X[:, 1:9] *= np.eye(8)
    with gpuimb.config_context(backend="cpu"), held_to("bytes", kernels):
        assert_array_equal(kneighbors(X, 3)[1], neighbours(X, 3))


@pytest.mark.parametrize(
    "table", [np.ones((4, 4), np.float32), np.ones((4, 8))[:, ::2], np.ones((4, 4), ">f8")]
)
def test_a_kernel_is_never_given_the_wrong_memory(table):
    with pytest.raises(TypeError, match="C-ordered f8"):
        native.kernels().gram(table, 4, 4, np.zeros((4, 4)))
