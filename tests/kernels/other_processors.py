"""Kernels for processors that this machine lacks: ARM's under qemu-user, and AVX-512 spelt out."""

import ctypes
import struct
import subprocess
import threading
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cpu_fallback import native
from cpu_fallback.kernels import build

EMULATED = Path(__file__).parent / "emulated"
_ARM = build.TARGETS["manylinux_2_28_aarch64"]


def spelt_out_avx512(folder):
    source, out = build.FOLDER / "processors" / "avx512.cpp", folder / "avx512.so"
    flags = [*build.FLAGS.split(), "-O1", "-Wno-psabi", f"-I{EMULATED}", "-shared"]
    subprocess.run(["g++", *flags, source, "-o", out], check=True)
    return native.Kernels(ctypes.CDLL(out), "avx512")


class _Block:
    """One call's memory, laid end to end with its addresses turned into offsets."""

    def __init__(self):
        self.memory, self.pointers, self.arrays = bytearray(128), [], []

    def _appended(self, content, alignment):
        self.memory += bytes(-len(self.memory) % 64 + alignment)
        self.memory += content
        return len(self.memory) - len(content)

    def point(self, at, value):
        if isinstance(value, native.Record):
            target = self._appended(bytes(value), 0)
            self._fill(target, value)
        else:
            low, high = byte_bounds(value) if value.size else (0, 0)
            target = self._appended(ctypes.string_at(low, high - low), low % 64)
            self.arrays.append((low, target, high - low))
        struct.pack_into("q", self.memory, at, target)
        self.pointers.append(at // 8)

    def _fill(self, start, record):
        for name in record.kinds:
            at, value = start + getattr(type(record), name).offset, record.given[name]
            if isinstance(value, native.Record):
                self._fill(at, value)
            elif isinstance(value, np.ndarray):
                self.point(at, value)

    def write_back(self, after):
        """Only what the kernel changed, since arrays may overlap or be read-only."""
        for low, target, size in self.arrays:
            old, new = (np.frombuffer(m, np.uint8, size, target) for m in (self.memory, after))
            if (changed := old != new).any():
                own = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(low))
                own[changed] = new[changed]


class OnArm:
    """Stands in for `native.Kernels`. It runs the very library that the ARM wheel has."""

    def __init__(self, folder):
        library, server = build.build(folder / "arm.so", _ARM), folder / "remote"
        source = EMULATED / "remote.cpp"
        subprocess.run([*build.zig(_ARM), *build.FLAGS.split(), source, "-o", server], check=True)
        command = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*command, server, library], **pipes)
        self.paths = self.process.stdout.readline().decode().split()
        self.path, self.lock = self.paths[0], threading.Lock()

    def __getattr__(self, name):
        if name not in native.SIGNATURES:
            raise AttributeError(name)
        return lambda *given: self._call(name, given)

    def _call(self, name, given):
        with self.lock:
            block, whole, floats = _Block(), iter(range(0, 80, 8)), iter((80, 88))
            for kind, value in zip(native.SIGNATURES[name].split(), given, strict=True):
                if kind == "x":
                    struct.pack_into("d", block.memory, next(floats), value)
                elif kind == "n" or value is None:
                    struct.pack_into("q", block.memory, next(whole), int(value or 0))
                else:
                    block.point(next(whole), value)
            block.memory += bytes(-len(block.memory) % 64)
            call = f"{self.path}_{name}".encode(), len(block.memory), len(block.pointers)
            pointers = np.array(block.pointers, np.int64).tobytes()
            self.process.stdin.write(struct.pack("64sqq", *call) + block.memory + pointers)
            self.process.stdin.flush()
            block.write_back(self.process.stdout.read(len(block.memory)))
