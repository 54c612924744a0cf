"""Cosine distance: its definition, and every neighbour sampler under it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import NearestNeighbors

from gpuimb import over_sampling as over
from gpuimb._core.arrays import to_host
from gpuimb.neighbors import kneighbors
from tests.cases import SAMPLERS, counts_may_miss, overlapping, sampler_named
from tests.definitions import neighbours, squared_distances
from tests.optional import Optional

peer_over, peer_under = Optional("imblearn.over_sampling"), Optional("imblearn.under_sampling")
pytestmark = counts_may_miss
WITH_A_METRIC = [name for name, sampler in SAMPLERS.items() if "metric" in sampler.get_params()]


def unit(X):
    rows = []
    for row in X.astype(np.float64):
        row = row / (np.abs(row).max() or 1)
        rows.append([*row / (sum(row * row) ** 0.5 or 1), not row.any()])
    return np.array(rows)


@pytest.mark.parametrize("form", ["dense", "sparse", "wide sparse"])
def test_the_definition(backend, form):
    rng = np.random.RandomState(0)
    X = rng.randn(150, 200 if "wide" in form else 20)
    X *= (rng.rand(*X.shape) < 3 / X.shape[1]) * 10.0 ** rng.randint(-200, 140, (150, 1))
    X[np.arange(150), np.arange(150) % 20] += 1e-250
    X[:3], X[3] = 0, 4 * X[4]
    given = backend(X) if form == "dense" else sparse.csr_matrix(X)
    distances, indices = map(to_host, kneighbors(given, 9, metric="cosine"))
    assert_array_equal(indices, neighbours(unit(X), 9))
    table = squared_distances(unit(X), unit(X)) / 2
    assert_array_equal(distances, np.take_along_axis(table, indices, axis=1))
    assert_allclose(distances[0], [0, 0, *[1] * 7])


def test_it_is_scikit_learns_cosine_distance():
    X = overlapping()[0]
    distances, _ = kneighbors(X, 3, queries=X[:9] + 1, metric="cosine")
    assert_allclose(distances, np.sort(cosine_distances(X[:9] + 1, X))[:, :3], atol=1e-14)


def test_every_neighbour_sampler_has_a_metric():
    lacking = {name.partition("-")[0] for name in SAMPLERS if name not in WITH_A_METRIC}
    assert lacking == {
        "RandomOverSampler",
        "RandomUnderSampler",
        "ClusterCentroids",
        "PolynomialFitSMOTE",
        "InstanceHardnessThreshold",
    }


# The others fit a model to the rows, or search among new ones, and lengths sway both.
@pytest.mark.parametrize(
    "name", [n for n in WITH_A_METRIC if "SMOTE" not in n or n[0] in "B" or n == "SMOTE"]
)
def test_a_rows_length_does_not_matter(backend, name):
    X, y = overlapping()
    longer = X * 2.0 ** np.random.RandomState(0).randint(-4, 5, (len(X), 1))
    plans = [
        sampler_named(name, metric=metric).plan(backend(rows), y)
        for rows, metric in ((X, "cosine"), (longer, "cosine"), (longer, "euclidean"))
    ]
    chosen = [np.r_[to_host(plan.source), to_host(plan.partner)].tolist() for plan in plans]
    assert chosen[0] == chosen[1] != chosen[2]


@pytest.mark.parametrize("name", ["SVMSMOTE", "KMeansSMOTE", "WKSMOTE"])
def test_partners_are_nearest_by_angle(name):
    X, y = overlapping()
    parameters = {"neighborhood": "global"} if name == "WKSMOTE" else {}
    parameters |= {"kmeans_estimator": 1} if name == "KMeansSMOTE" else {}
    plan = sampler_named(name, metric="cosine", k_neighbors=1, **parameters).plan(X, y)
    rare, new = np.flatnonzero(y), plan.is_synthetic
    nearest = rare[neighbours(unit(X[rare]), 1)[:, 0]]
    assert_array_equal(plan.partner[new], nearest[np.searchsorted(rare, plan.source[new])])


def test_both_steps_of_a_combined_sampler_use_it():
    sampler = sampler_named("SMOTETomek", metric="cosine")
    sampler.fit_resample(*overlapping())
    assert sampler.smote_.metric == sampler.tomek_.metric == "cosine"


@pytest.mark.parametrize("name", ["SMOTE", "ADASYN", "NearMiss-1", "EditedNearestNeighbours"])
def test_a_cosine_object_goes_to_our_search_and_gives_the_peers_rows(name, monkeypatch):
    X, y = overlapping()
    search = {
        "k_neighbors" if name == "SMOTE" else "n_neighbors": NearestNeighbors(metric="cosine")
    }
    ours = sampler_named(name, **search)
    theirs = getattr(peer_over if hasattr(over, name) else peer_under, type(ours).__name__)(
        **search
    )
    expected = theirs.set_params(**{"random_state": 0} if hasattr(over, name) else {}).fit_resample(
        X, y
    )
    monkeypatch.delattr(NearestNeighbors, "fit")
    assert_array_equal(ours.fit_resample(X, y)[0], expected[0])


def test_an_object_with_another_metric_is_not_overruled():
    sampler = over.SMOTE(k_neighbors=NearestNeighbors(metric="manhattan"), metric="cosine")
    with pytest.raises(ValueError, match="a search of its own"):
        sampler.fit_resample(*overlapping())
