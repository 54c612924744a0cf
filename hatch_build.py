"""Compile the CPU's kernels as the package is built. `GPUIMB_WHEEL` names another platform."""

import os
import runpy
import subprocess
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version, build_data):
        kernels = runpy.run_path(str(Path(self.root, "cpu_fallback", "kernels", "build.py")))
        self.scratch, asked = tempfile.TemporaryDirectory(), os.environ.get("GPUIMB_WHEEL")
        tag, target = (
            (asked, kernels["TARGETS"][asked]) if asked else kernels["own_platform"]() or ("", None)
        )
        name, is_editable = kernels["LIBRARY"].name, version == "editable"
        try:
            out = kernels["LIBRARY"] if is_editable else Path(self.scratch.name, name)
            library = kernels["build"](out, target)
        except (OSError, subprocess.CalledProcessError) as error:
            if asked:
                self.scratch.cleanup()
                raise
            self.app.display_warning(
                f"gpuimb's kernels were not built, so NumPy will do their work: {error}"
            )
            return
        if not is_editable:
            build_data.update(pure_python=False, tag=f"py3-none-{tag}")
            build_data["force_include"][str(library)] = f"cpu_fallback/kernels/{name}"

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
