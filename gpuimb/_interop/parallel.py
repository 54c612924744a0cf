"""joblib's workers, given the caller's settings, device and stream."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any

from sklearn.utils.parallel import Parallel, delayed

from gpuimb._core.arrays import Device, namespace_on, on_device
from gpuimb.config import config_context, get_config


def in_parallel(
    function: Callable[[Any], Any],
    items: Iterable[Any],
    device: Device,
    n_jobs: int | None,
    **options: Any,
) -> Iterator[Any]:
    """Map a function over jobs with joblib, in order. Device data always stays in this process."""
    config, stream = get_config(), None
    if device is not None:
        stream = namespace_on(device).cuda.get_current_stream(device)
        options["require"] = "sharedmem"
    run = Parallel(n_jobs, return_as="generator", **options)
    results: Iterator[Any] = run(
        delayed(_call)(function, item, config, device, stream) for item in items
    )
    return results


def _call(
    function: Callable[[Any], Any], item: Any, config: dict[str, Any], device: Device, stream: Any
) -> Any:
    """Call a function under the caller's settings, device and stream, which a new thread lacks."""
    with config_context(**config), on_device(device), stream or nullcontext():
        return function(item)
