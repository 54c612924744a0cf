"""scikit-learn's metadata routing, for samplers.

scikit-learn knows no `fit_resample` unless imbalanced-learn has been imported and has added it to
private lists. So a sampler's requests are kept under "fit", and under both names where both exist.
"""

from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import (
    UNCHANGED,
    MetadataRequest,
    MetadataRouter,
    get_routing_for_object,
)

from gpuimb._core.types import Estimator
from gpuimb._interop.samplers import is_of_rows


def _extra_parameters(method: Any) -> list[Parameter]:
    return list(signature(method).parameters.values())[2:]  # after X and y


def _names(parameters: list[Parameter]) -> list[str]:
    return [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def _slots(request: Any) -> list[Any]:
    return [getattr(request, name) for name in ("fit", "fit_resample") if hasattr(request, name)]


def set_requests(sampler: Estimator, requests: Mapping[str, Any]) -> None:
    if not get_config()["enable_metadata_routing"]:
        raise RuntimeError(
            "set_fit_resample_request needs metadata routing. Call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    inner = _extra_parameters(sampler._fit_resample)
    known = _names(_extra_parameters(sampler.fit_resample) + inner)
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in inner)
    if not takes_any and (unknown := sorted(set(requests) - set(known))):
        raise TypeError(
            f"{type(sampler).__name__} takes no {unknown}, so it cannot request them. Values for "
            "a later step follow their rows unasked."
        )
    request = get_routing_for_object(sampler)
    for slot in _slots(request):
        for name, alias in requests.items():
            if alias is not UNCHANGED:
                slot.add_request(param=name, alias=alias)
    sampler._metadata_request = request  # which `clone` copies


def as_consumer(sampler: Estimator) -> Any:
    """What any library's sampler requests for `fit_resample`, as a request for "fit"."""
    requests: dict[str, Any] = dict.fromkeys(_names(_extra_parameters(sampler.fit_resample)))
    for slot in _slots(get_routing_for_object(sampler)):
        requests |= {name: alias for name, alias in slot.requests.items() if alias is not None}
    consumer = MetadataRequest(owner=type(sampler).__name__)
    for name, alias in requests.items():
        consumer.fit.add_request(param=name, alias=alias)
    return consumer


def validation_aliases(routing: Any) -> set[str]:
    """The other names by which steps have asked for a validation set."""
    if isinstance(routing, MetadataRouter):
        return {alias for _, pair in routing for alias in validation_aliases(pair.router)}
    requests = routing.fit.requests.items()
    return {alias for name, alias in requests if isinstance(alias, str) and not is_of_rows(name)}
