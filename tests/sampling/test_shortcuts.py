"""Every shortcut, against the plain definition, on data full of ties and copies."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuimb import combine
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import to_host
from tests import definitions
from tests.cases import counts_may_miss, resample, tied

pytestmark = counts_may_miss


@pytest.fixture(params=[(0, 2, 6), (1, 3, 6), (2, 3, 3), (3, 2, 30)], ids=str)
def data(request):
    seed, n_classes, levels = request.param
    return tied(140, n_classes, seed, levels)


def kept(sampler, X, y, place):
    return to_host(sampler.plan(place(X), place(y)).source)


@pytest.mark.parametrize("ties", ["first", "all"])
def test_tomek_links(backend, data, ties):
    X, y = data
    for strategy, targeted in ("all", [0, 1, 2]), ([0], [0]):
        rows = kept(under.TomekLinks(sampling_strategy=strategy, ties=ties), X, y, backend)
        assert_array_equal(rows, definitions.tomek_kept(X, y, targeted, ties))


def test_identical_rows_with_opposite_labels_are_linked(backend):
    X, y = [[0.0], [0.0], [0.0], [5.0], [6.0], [20.0], [21.0]], [0, 0, 1, 0, 0, 1, 1]
    assert kept(under.TomekLinks(ties="all"), X, y, backend).tolist() == [2, 3, 4, 5, 6]
    assert kept(under.TomekLinks(), X, y, backend).tolist() == [0, 1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("kind", ["all", "mode"])
@pytest.mark.parametrize("k", [1, 3, 4])
def test_edited_nearest_neighbours(backend, data, k, kind):
    X, y = data
    sampler = under.EditedNearestNeighbours(sampling_strategy="all", n_neighbors=k, kind_sel=kind)
    assert_array_equal(kept(sampler, X, y, backend), definitions.edited_kept(X, y, y, k, kind))


@pytest.mark.parametrize("kind", ["all", "mode"])
def test_later_passes_reuse_nothing_stale(backend, data, kind):
    X, y = data
    repeated = under.RepeatedEditedNearestNeighbours(sampling_strategy=[0], kind_sel=kind)
    growing = under.AllKNN(sampling_strategy=[0], kind_sel=kind, allow_minority=True)
    for sampler in repeated, growing:
        rows, expected = kept(sampler, X, y, backend), np.arange(len(X))
        for k in [1, 2, 3] if sampler is growing else [3] * sampler.n_iter_:
            expected = expected[definitions.edited_kept(X[expected], y[expected], [0], k, kind)]
        assert_array_equal(rows, expected)


@pytest.mark.parametrize(("k", "n_seeds"), [(1, 1), (2, 3), (3, 5)])
def test_condensing(backend, data, k, n_seeds):
    X, y = data
    parameters = {"random_state": 0, "n_neighbors": k, "n_seeds_S": n_seeds}
    rows = kept(under.CondensedNearestNeighbour(**parameters), X, y, backend)
    assert_array_equal(rows, definitions.condensed_kept(X, y, 0, k, n_seeds, grow=True))

    first = definitions.condensed_kept(X, y, 0, k, n_seeds, grow=False)
    targeted = np.setdiff1d(y, np.bincount(y).argmin())
    expected = first[definitions.tomek_kept(X[first], y[first], targeted)]
    assert_array_equal(kept(under.OneSidedSelection(**parameters), X, y, backend), expected)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_near_miss(backend, data, version):
    X, y = data
    table = np.sqrt(definitions.squared_distances(X, X))
    minority, rows = np.flatnonzero(y == np.bincount(y).argmin()), np.flatnonzero(y == 0)
    if version == 3:
        rows = np.unique(definitions.ranked(table, minority, rows, 3))
        shortlist = under.NearMiss(version=3, shortlist_only=True)
        assert_array_equal(kept(shortlist, X, y, backend)[: len(rows)], rows)
    distances = np.sort(table[np.ix_(rows, minority)], axis=1)
    scores = np.cumsum(distances[:, -3:] if version == 2 else distances[:, :3], axis=1)[:, -1]
    expected = rows[np.argsort(-scores if version == 3 else scores, kind="stable")[:4]]
    sampler = under.NearMiss(version=version, sampling_strategy={0: 4})
    assert_array_equal(kept(sampler, X, y, backend)[: len(expected)], expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("jitter", [0, 0.5])
def test_near_miss_need_not_measure_far_rows(backend, data, metric, jitter, monkeypatch):
    X, y = data
    X = X + jitter * np.random.default_rng(0).random(X.shape) + 3 * (y == 2)[:, None]
    targets = {0: 9, 1: 2} if y.max() == 2 else {0: 20}
    sampler = under.NearMiss(sampling_strategy=targets, metric=metric)
    expected = kept(sampler, X, y, backend)
    monkeypatch.setattr("gpuimb.under_sampling._near_miss._MANY_ROWS", 0)
    monkeypatch.setattr("gpuimb.under_sampling._near_miss._FEW_KEPT", 0.5)
    assert_array_equal(kept(sampler, X, y, backend), expected)


def test_neighbourhood_cleaning(backend, data):
    X, y = data
    minority = np.bincount(y).argmin()
    others, around = np.setdiff1d(y, minority), definitions.neighbours(X, 3)
    keep = set(definitions.edited_kept(X, y, others, 3, "mode"))
    for row in np.flatnonzero(y == minority):
        if definitions.vote(y[[row, *around[row, :2]]]) != minority:
            keep -= {near for near in around[row] if y[near] != minority}
    assert kept(under.NeighbourhoodCleaningRule(), X, y, backend).tolist() == sorted(keep)


def test_borderline_seeds(backend, data):
    X, y = data
    enemies = (y[definitions.neighbours(X, 10)] != y[:, None]).sum(axis=1)
    sampler = over.BorderlineSMOTE(random_state=0)
    sampler.plan(backend(X), backend(y))
    danger = (y == 1) & (enemies >= 5) & (enemies < 10)
    assert_array_equal(sampler.in_danger_indices[1], np.flatnonzero(danger))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_combined_samplers_clean_the_rows_as_they_would_be_stored(backend, data, dtype):
    X, y = data[0].astype(dtype), data[1]
    X_grown, y_grown = resample(over.SMOTE(random_state=0), X, y)
    for sampler, rows in [
        (combine.SMOTEENN(random_state=0), definitions.edited_kept(X_grown, y_grown, y, 3, "all")),
        (combine.SMOTETomek(random_state=0), definitions.tomek_kept(X_grown, y_grown, y)),
    ]:
        assert_array_equal(resample(sampler, X, y, backend)[0], X_grown[rows])
