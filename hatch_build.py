"""Compile the CPU's kernels as the package is built. `GPUIMB_WHEEL` names another platform."""

import os
import runpy
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version, build_data):
        kernels = runpy.run_path(str(Path(self.root, "cpu_fallback", "kernels", "build.py")))
        if version == "editable":
            kernels["build"]()
            return
        self.scratch, tag = tempfile.TemporaryDirectory(), os.environ.get("GPUIMB_WHEEL")
        name = kernels["LIBRARY"].name
        library = kernels["build"](Path(self.scratch.name, name), tag and kernels["TARGETS"][tag])
        tag = tag or sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
        build_data["force_include"][str(library)] = f"cpu_fallback/kernels/{name}"

    def finalize(self, version, build_data, artifact_path):
        if version != "editable":
            self.scratch.cleanup()
