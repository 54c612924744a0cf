"""What to paste into a bug report."""

import platform
from importlib.metadata import distributions

from cpu_fallback import native
from gpuimb._core.arrays import namespace_on
from gpuimb._core.version import __version__
from gpuimb.backend.choice import self_check, tensor_core_fault, why_no_gpu
from gpuimb.config import get_config

_PACKAGES = (
    *("numpy", "scipy", "scikit-learn", "narwhals", "pandas", "polars", "pyarrow"),
    *("torch", "dask", "distributed", "imbalanced-learn"),
)
_GPU_PACKAGES = "cupy", "cuml", "cudf"  # their names end in a CUDA version


def show_versions() -> None:
    """Print versions, the settings, the back end in use, and each GPU's self-check.

    >>> show_versions()  # doctest: +ELLIPSIS
    gpuimb ...
    """
    config, obstacle, checks = get_config(), why_no_gpu(), {}
    if obstacle is None:
        runtime = namespace_on(0).cuda.runtime
        for device in range(runtime.getDeviceCount()):
            fault, name = self_check(device), runtime.getDeviceProperties(device)["name"].decode()
            outcome = "passed" if fault is None else f"FAILED, because {fault}"
            if fault is None and (why := tensor_core_fault(device)):
                outcome = f"passed without tensor cores, because with them {why}"
            checks[f"cuda:{device}"] = f"{name}; self-check {outcome}"
        checks["CUDA driver"] = str(runtime.driverGetVersion())
        if self_check(runtime.getDevice()) is not None:
            obstacle = "the current device failed its self-check"
    if config["backend"] == "cpu":
        backend = "cpu, because backend='cpu' is set"
    elif obstacle is not None:
        backend = f"{'none' if config['backend'] == 'cuda' else 'cpu'}, because {obstacle}"
    else:
        backend = "cuda"
    kernels = native.kernels()
    installed = {(dist.name or "").lower(): dist.version for dist in distributions()}
    lines = {
        "gpuimb": __version__,
        "back end": backend,
        "CPU kernels": f"missing ({native.why_no_kernels()})" if kernels is None else kernels.path,
        **checks,
        "config": config,
        "python": f"{platform.python_version()} on {platform.platform()}",
        **{name: installed[name] for name in _PACKAGES if name in installed},
        **{name: version for name, version in installed.items() if name.startswith(_GPU_PACKAGES)},
    }
    for name, value in lines.items():
        print(f"{name:<17}{value}")
