import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.neighbors import NearestNeighbors

from gpuimb import utils
from gpuimb._core.arrays import device_of, to_host
from gpuimb.datasets import make_imbalance
from tests.cases import overlapping
from tests.optional import Optional

peer_datasets = Optional("imblearn.datasets")
peer = Optional("imblearn.utils")

X, y = overlapping(weights=(0.6, 0.3))


def fewer_of_each(y, share):
    return {1: int(share * (y == 1).sum())}


@pytest.mark.parametrize(
    ("strategy", "kind", "extra"),
    [
        ("auto", "over-sampling", {}),
        ({2: 5, 0: 9}, "under-sampling", {}),
        ([0], "clean-sampling", {}),
        (fewer_of_each, "under-sampling", {"share": 0.5}),
        ("anything", "bypass", {}),
    ],
)
def test_same_targets_as_the_peer(backend, strategy, kind, extra):
    found = utils.check_sampling_strategy(strategy, backend(y), kind, **extra)
    assert found == peer.check_sampling_strategy(strategy, y, kind, **extra)


def test_labels_come_back_flat_and_in_place(backend):
    for given, is_one_hot in [(y, False), (y[:, None], False), (np.eye(3, dtype=int)[y], True)]:
        flat, flag = utils.check_target_type(backend(given), indicate_one_vs_all=True)
        assert (device_of(flat), flag) == (backend.device, is_one_hot)
        assert_array_equal(to_host(flat), y)


def test_a_neighbours_object_is_cloned_as_it_is():
    given = NearestNeighbors(n_neighbors=3)
    found = utils.check_neighbors_object("k", given, 1)
    assert found is not given
    assert found.n_neighbors == 3


def test_make_imbalance_keeps_the_peers_rows(backend, capsys):
    options = {"sampling_strategy": fewer_of_each, "share": 0.1, "random_state": 0}
    found = make_imbalance(backend(X), backend(y), verbose=True, **options)
    assert "1: 6," in capsys.readouterr().out
    for ours, theirs in zip(found, peer_datasets.make_imbalance(X, y, **options), strict=True):
        assert device_of(ours) == backend.device
        assert_array_equal(to_host(ours), theirs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: utils.check_neighbors_object("k_neighbors", "5"), "k_neighbors must be an int"),
        (lambda: utils.check_sampling_strategy("auto", y, "over"), "sampling_type must be"),
        (lambda: utils.check_target_type(np.ones((4, 2))), "multi-label"),
        (lambda: make_imbalance(X, y), "sampling_strategy must be a Mapping or a callable"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
