"""The checks that gpuimb's samplers make, as functions."""

from typing import Any

from gpuimb._core import rules
from gpuimb._core.arrays import on_device, to_host
from gpuimb._core.types import PerRow, Strategy
from gpuimb._interop.placement import labels_at
from gpuimb._sampling.neighbourhood import neighbours_object
from gpuimb._sampling.strategy import CLEAN, OVER, UNDER, UNTARGETED, resolve_strategy
from gpuimb._y.classes import read_labels


def check_neighbors_object(nn_name: str, nn_object: Any, additional_neighbor: int = 0) -> Any:
    """An unfitted neighbours object, from a number of neighbours or as a clone of one.

    `additional_neighbor` is added to a number, and `nn_name` names the parameter in errors.

    >>> check_neighbors_object("k_neighbors", 5, additional_neighbor=1)
    NearestNeighbors(n_neighbors=6)
    """
    rule = rules.integer() | rules.having("kneighbors")
    rules.check_values("check_neighbors_object", {nn_name: rule}, {nn_name: nn_object})
    return neighbours_object(nn_object, additional_neighbor)


def check_target_type(y: PerRow, indicate_one_vs_all: bool = False) -> Any:
    """y as an array of one label a row, on its own device. One-hot rows become column numbers.

    With `indicate_one_vs_all`, also return whether y was one-hot.

    >>> check_target_type([[0, 1], [1, 0]], indicate_one_vs_all=True)
    (array([1, 0]), True)
    """
    labels = read_labels(y)
    with on_device(labels.container.device):
        flat = labels_at(labels.classes, labels.codes, labels.container.device)
    return (flat, labels.is_one_hot) if indicate_one_vs_all else flat


def check_sampling_strategy(
    sampling_strategy: Strategy, y: PerRow, sampling_type: str, **kwargs: Any
) -> Any:
    """For each targeted class, in sorted order, the rows to add (over-sampling) or to keep.

    `sampling_type` is "over-sampling", "under-sampling" or "clean-sampling". With "ensemble" or
    "bypass" the strategy comes back as it is. `kwargs` go to a strategy that is a function.

    >>> list(check_sampling_strategy("auto", [0, 0, 0, 1], "over-sampling").values())
    [2]
    """
    kinds = {"sampling_type": rules.one_of(OVER, UNDER, CLEAN, *UNTARGETED)}
    rules.check_values("check_sampling_strategy", kinds, locals())
    labels = read_labels(y)
    with on_device(labels.container.device):
        sizes = dict(zip(labels.classes, labels.counts(), strict=True))
    return resolve_strategy(
        sampling_strategy,
        sizes,
        sampling_type,
        lambda function: function(labels.classes[to_host(labels.codes)], **kwargs),
    )
