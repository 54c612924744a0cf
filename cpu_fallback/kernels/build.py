"""Compile the kernels: `python -m cpu_fallback.kernels.build`. Installing the package does this.

The compiler is the one in the `ziglang` package, or else whichever `CXX` names.
"""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).parent
LIBRARY = FOLDER / "libkernels.so"  # on every system, since ctypes loads any name

# By a wheel's platform tag.
TARGETS = {
    "manylinux_2_28_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_28_aarch64": "aarch64-linux-gnu.2.17",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "win_amd64": "x86_64-windows-gnu",
}
FLAGS = "-std=c++17 -O3 -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-math-errno"
FLAGS += " -ffp-contract=off"  # exactness: a fused multiply-add rounds differently
_AVX2 = "avx2", "fma", "bmi", "bmi2"
_AVX512 = *_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"
FEATURES: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {"avx2": _AVX2, "avx512": _AVX512},
    "aarch64": {"neon": ("dotprod",)},
}


def own_platform() -> tuple[str, str] | None:
    """The wheel's tag and the compiler's target for this interpreter, if the kernels suit it.

    It goes by the interpreter, which may be narrower than the processor or run in emulation.
    """
    name = sysconfig.get_platform()
    machine = name.rpartition("-")[2] if sys.platform != "darwin" else platform.machine()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    if machine not in FEATURES or sys.maxsize < 2**32:
        return None
    is_musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
    systems = {
        "linux": (f"linux_{machine}", "linux-musl" if is_musl else "linux-gnu.2.17"),
        "darwin": (f"macosx_11_0_{machine.replace('aarch64', 'arm64')}", "macos.11.0"),
        "win32": (name.replace("-", "_"), "windows-gnu"),
    }
    tag, system = systems.get(sys.platform, ("", ""))
    return (tag, f"{machine}-{system}") if system else None


def zig(target: str) -> list[str]:
    return [sys.executable, "-m", "ziglang", "cc", "-target", target, "-g0", "-s"]


def _switches(features: Sequence[str], is_zig: bool) -> list[str]:
    if is_zig:
        wide = ["evex512"] * ("avx512f" in features)
        return ["-mcpu=" + "+".join(["baseline", *features, *wide])]
    return ["-march=armv8.2-a+dotprod" if name == "dotprod" else f"-m{name}" for name in features]


def build(out: Path = LIBRARY, target: str | None = None, compiler: Sequence[str] = ()) -> Path:
    target, is_zig = target or (own_platform() or ("", ""))[1], not compiler
    if is_zig and not target:
        raise OSError(
            "The kernels are for 64-bit x86 and ARM. To try anyway, name a compiler in CXX."
        )
    command = list(compiler or zig(target))
    files = {"detect": (), "plain": (), **FEATURES.get(target.partition("-")[0], {})}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:

        def compiled(name: str) -> str:
            source, part = FOLDER / "processors" / f"{name}.cpp", os.path.join(scratch, f"{name}.o")
            own = [*FLAGS.split(), *_switches(files[name], is_zig), "-c", str(source), "-o", part]
            subprocess.run([*command, *own], check=True)
            return part

        linked = Path(scratch) / ("kernels.dll" if "windows" in target else "kernels.so")
        subprocess.run([*command, "-shared", *pool.map(compiled, files), "-o", linked], check=True)
        out.unlink(missing_ok=True)  # a process that has the old one loaded keeps it
        out.write_bytes(linked.read_bytes())
    return out


if __name__ == "__main__":
    build(compiler=shlex.split(os.environ.get("CXX", "")))
