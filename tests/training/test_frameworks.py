"""Two processes share each epoch, and a resumed run goes on from the epoch that it reached."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest

from gpuimb.batching import BalancedBatchSampler


@pytest.mark.parametrize("framework", ["lightning", "accelerate"])
def test_two_processes_through_a_checkpoint(framework, tmp_path):
    if not find_spec(framework):
        pytest.skip(f"could not import {framework!r}")
    from tests.training.programs import OPTIONS, y

    shared = os.environ | {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "0",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),  # loopback
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "tests.training.programs", framework, tmp_path]
    runs = [subprocess.Popen(command, env=shared | {"RANK": r, "LOCAL_RANK": r}) for r in "01"]
    try:
        assert [run.wait(200) for run in runs] == [0, 0]
    finally:
        for run in runs:
            run.kill()
    for rank in range(2):
        if framework == "lightning":
            sampler = BalancedBatchSampler(y, **OPTIONS, rank=rank, world_size=2)
            expected = [list(sampler) for _ in range(4)]
        else:
            sampler = BalancedBatchSampler(y, **OPTIONS)
            expected = [list(sampler)[rank::2] for _ in range(4)]
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == expected
