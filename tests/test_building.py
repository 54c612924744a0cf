"""The build hook gives each interpreter a wheel that it accepts, with a library or without."""

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

ROOT = Path(__file__).parents[1]


def built_on(system, name, machine, bits=64, failure=None):
    """The wheel's tag, and the target that the compiler was given."""
    pytest.importorskip("hatchling")
    hook, build_data = runpy.run_path(ROOT / "hatch_build.py")["KernelsHook"], {"force_include": {}}
    own = SimpleNamespace(root=ROOT, app=mock.Mock())
    with (
        mock.patch.multiple(sys, platform=system, maxsize=2 ** (bits - 1) - 1),
        mock.patch("sysconfig.get_platform", return_value=name),
        mock.patch("platform.machine", return_value=machine),
        mock.patch(
            "subprocess.run", side_effect=failure or (lambda words, **_: Path(words[-1]).touch())
        ) as run,
    ):
        hook.initialize(own, "standard", build_data)
        hook.finalize(own, "standard", build_data, None)
    if not build_data["force_include"]:
        assert "tag" not in build_data
        assert "NumPy will do their work" in own.app.display_warning.call_args[0][0]
        return None
    words = run.call_args[0][0]
    return build_data["tag"].removeprefix("py3-none-"), words[words.index("-target") + 1]


@pytest.mark.parametrize(
    ("interpreter", "expected"),
    [
        (("darwin", "macosx-14.5-arm64", "arm64"), ("macosx_11_0_arm64", "aarch64-macos.11.0")),
        (
            ("darwin", "macosx-10.9-universal2", "x86_64"),
            ("macosx_11_0_x86_64", "x86_64-macos.11.0"),
        ),
        (("win32", "win-amd64", "ARM64"), ("win_amd64", "x86_64-windows-gnu")),
        (("win32", "win-arm64", "ARM64"), ("win_arm64", "aarch64-windows-gnu")),
        (("linux", "linux-aarch64", "aarch64"), ("linux_aarch64", "aarch64-linux-gnu.2.17")),
        (("linux", "linux-ppc64le", "ppc64le"), None),
        (("linux", "linux-armv7l", "armv7l", 32), None),
        (("linux", "linux-i686", "i686", 32), None),
        (("linux", "linux-x86_64", "x86_64", 32), None),
        (("win32", "win32", "AMD64", 32), None),
        (("freebsd14", "freebsd-14.1-RELEASE-amd64", "amd64"), None),
    ],
    ids=str,
)
def test_each_interpreter_gets_its_own_library_or_none(interpreter, expected):
    assert built_on(*interpreter) == expected


def test_a_compiler_that_fails_stops_only_a_wheel_that_is_to_be_published(monkeypatch):
    here = "linux", "linux-x86_64", "x86_64", 64, subprocess.CalledProcessError(1, "zig")
    assert built_on(*here) is None
    monkeypatch.setenv("GPUIMB_WHEEL", "win_amd64")
    with pytest.raises(subprocess.CalledProcessError):
        built_on(*here)
