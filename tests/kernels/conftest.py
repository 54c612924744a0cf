import platform
import shutil

import pytest

from cpu_fallback import native
from tests.kernels import forcing, other_processors

OWN_PATHS = native.paths_of(forcing.library()) if native.kernels() else []
ELSEWHERE = "AVX-512 spelt out", "neon under qemu", "plain under qemu"


@pytest.fixture(scope="session")
def on_arm(tmp_path_factory):
    if not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-user is not installed")
    remote = other_processors.OnArm(tmp_path_factory.mktemp("arm"))
    assert remote.paths == ["neon", "plain"]
    with remote.process:
        yield remote


@pytest.fixture(
    scope="session",
    params=[*OWN_PATHS, *(pytest.param(name, marks=pytest.mark.emulated) for name in ELSEWHERE)],
)
def kernels(request, tmp_path_factory):
    if request.param in OWN_PATHS:
        return native.Kernels(forcing.library(), request.param)
    if "qemu" in request.param:
        remote = request.getfixturevalue("on_arm")
        remote.path = request.param.split()[0]
        return remote
    if platform.machine() != "x86_64":
        pytest.skip("this is no x86 processor")
    return other_processors.spelt_out_avx512(tmp_path_factory.mktemp("avx512"))
