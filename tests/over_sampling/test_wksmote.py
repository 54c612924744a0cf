"""WKSMOTE and WKMeans against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuimb
from benchmarks.everyday import one_hot
from gpuimb._core.arrays import to_host
from gpuimb.cluster import WKMeans
from gpuimb.exceptions import ResamplingWarning
from gpuimb.over_sampling import WKSMOTE
from tests import definitions
from tests.cases import counts_may_miss, overlapping, resample, tied


def by_definition(X, y, label, n_new, clusters, border_first):
    """The border mask, weights, counts and partners of one class, with k = P = 5."""
    table, rows = definitions.squared_distances(X, X), np.flatnonzero(y == label)

    def nearest(row, among):
        local = among[(clusters[among] == clusters[row]) & (among != row)]
        return definitions.ranked(table, [row], local if len(local) >= 5 else among, 5)[0]

    border = np.array([(y[nearest(r, np.arange(len(y)))] != label).sum() >= 2.5 for r in rows])
    reach = np.array(
        [np.sqrt(table[r, nearest(r, np.flatnonzero(y != label))]).sum() for r in rows]
    )
    weights = 1 / np.where(reach > 0, reach, reach[reach > 0].min())
    shares = [1 / size if size else 0 for size in (border.sum(), (~border).sum())]
    if border_first and border.any():
        shares.sort(reverse=True)
    counts = np.zeros(len(rows), int)
    for region, quota in zip(
        (border, ~border), definitions.largest_remainder(shares, n_new), strict=True
    ):
        counts[region] = definitions.largest_remainder(weights[region], quota)
    return border, weights, counts, {row: set(nearest(row, rows)) for row in rows}


@counts_may_miss
@pytest.mark.parametrize("region_weights", ["inverse_count", "border_first"])
@pytest.mark.parametrize("neighborhood", ["cluster", "weighted", "global"])
@pytest.mark.parametrize(
    "data", [overlapping(200, (0.6, 0.15)), tied(200, levels=4)], ids=["", "tied"]
)
def test_wksmote_follows_its_definition(backend, data, neighborhood, region_weights):
    X, y = data
    sampler = WKSMOTE(random_state=0, neighborhood=neighborhood, region_weights=region_weights)
    plan = sampler.plan(backend(X), backend(y))
    source, partner = (to_host(rows)[len(X) :] for rows in (plan.source, plan.partner))
    clusters = sampler.clusterer_.labels_ if neighborhood == "cluster" else 0 * y
    if neighborhood == "weighted":
        factors = sampler.clusterer_._factors(sampler.clusterer_.feature_weights_)
        assert_allclose(
            factors / factors.sum(), (w := sampler.clusterer_.feature_weights_**8) / w.sum()
        )
        X = X / (1 / np.sqrt(factors))
    for label, n_new in sampler.sampling_strategy_.items():
        own, first = y == label, region_weights == "border_first"
        border, weights, counts, partners = by_definition(X, y, label, n_new, clusters, first)
        assert_array_equal(sampler.border_mask_[own], border)
        assert_allclose(sampler.row_weights_[own], weights)
        assert_array_equal(sampler.row_counts_[own], counts)
        assert all(b in partners[a] for a, b in zip(source, partner, strict=True) if own[a])
    assert_array_equal(np.bincount(source, minlength=len(X)), sampler.row_counts_)
    assert len(set(np.bincount(to_host(plan.labels)))) == 1


def test_few_safe_rows_that_would_seed_nearly_everything_warn():
    X = np.r_[np.arange(600.0), np.arange(100) * 6 + 0.5, 900 + np.arange(6)][:, None]
    y = np.repeat([0, 1], [600, 106])
    with pytest.warns(ResamplingWarning, match="6 safe rows.*94%.*border_first"):
        WKSMOTE(neighborhood="global").fit_resample(X, y)
    sampler = WKSMOTE(neighborhood="global", region_weights="border_first")
    sampler.fit_resample(X, y)
    assert sampler.row_counts_[sampler.border_mask_].sum() == round(494 * 100 / 106)


def test_rows_that_all_coincide_share_equally(backend):
    sampler = WKSMOTE(random_state=0)
    X_new, _ = resample(sampler, np.ones((40, 2)), np.repeat([0, 1], [30, 10]), backend)
    assert sampler.row_counts_[30:].tolist() == [2] * 10
    assert (X_new == 1).all()


def blobs(n=400):
    X, _ = make_blobs(n, 3, centers=4, cluster_std=2.5, random_state=0)
    noise = np.random.RandomState(0).normal(0, 9, n)
    return np.c_[X, noise, np.full(n, 1e6 + 0.1)]


@pytest.mark.parametrize("beta", [8.0, 3.0, -2.0])
@pytest.mark.parametrize("n", [400, 30_000])
def test_wkmeans_follows_its_definition(backend, beta, n):
    X = blobs(n if backend.name == "cpu" else n // 8)
    centres, weights = X[:4], np.full(5, 0.2)

    def distances():
        return ((X[:, None] - centres) ** 2)[..., weights > 0] @ weights[weights > 0] ** beta

    for _ in range(3):
        labels = distances().argmin(axis=1)
        centres = np.array([X[labels == cluster].mean(axis=0) for cluster in range(4)])
        spreads = ((X - centres[labels]) ** 2).sum(axis=0)[:4]
        weights = np.append(1 / ((spreads[:, None] / spreads) ** (1 / (beta - 1))).sum(axis=1), 0)
    model = WKMeans(4, beta=beta, init=X[:4], max_iter=3, tol=0).fit(backend(X))
    assert_allclose(model.cluster_centers_, centres)
    assert_allclose(model.feature_weights_, weights)
    assert_array_equal(model.labels_, distances().argmin(axis=1))
    assert_array_equal(to_host(model.predict(backend(X))), model.labels_)
    assert model.inertia_ == pytest.approx(distances().min(axis=1).sum())


@pytest.mark.parametrize("k", [4, 40])
def test_beta_zero_is_plain_k_means(backend, k):
    X = blobs()[:, :4]
    ours = WKMeans(k, beta=0, init=X[:k], tol=0).fit(backend(X))
    theirs = KMeans(k, init=X[:k], n_init=1, tol=0).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_the_best_start_is_kept(init):
    rng = np.random.RandomState(0)
    singles = [WKMeans(12, init=init, random_state=rng).fit(blobs()).inertia_ for _ in range(8)]
    assert len(set(singles)) == 8
    assert WKMeans(12, init=init, n_init=8, random_state=0).fit(blobs()).inertia_ == min(singles)


def test_wkmeans_rounds_alike_for_any_threads_and_budget():
    X = blobs(40_000)
    usual = WKMeans(random_state=0, max_iter=5).fit(X)
    with gpuimb.config_context(n_threads=1, working_memory=0.1):
        other = WKMeans(random_state=0, max_iter=5).fit(np.asfortranarray(X))
    assert_array_equal(usual.cluster_centers_, other.cluster_centers_)


@pytest.mark.parametrize("beta", [0.5, 1])
def test_betas_with_no_minimum_are_refused(beta):
    with pytest.raises(ValueError, match="beta must be"):
        WKMeans(beta=beta).fit(blobs())


OWN_WORDING = dict.fromkeys(["check_complex_data", "check_dtype_object"], "refused in our words")


@parametrize_with_checks([WKMeans(2, random_state=0)], expected_failed_checks=lambda _: OWN_WORDING)
def test_wkmeans_is_a_scikit_learn_clusterer(estimator, check):
    check(estimator)


@pytest.mark.parametrize("max_iter", [40, 47, 100])
def test_skipping_laps_of_a_circle_changes_nothing(max_iter, monkeypatch):
    X, steps, step = one_hot(4000)[0], [], WKMeans._step
    monkeypatch.setattr(WKMeans, "_step", lambda *given: steps.append(1) or step(*given))
    quick = WKMeans(random_state=0, max_iter=max_iter).fit(X)
    assert len(steps) < 35
    monkeypatch.setattr("gpuimb.cluster.hash", lambda state: len(steps), raising=False)
    slow = WKMeans(random_state=0, max_iter=max_iter).fit(X)
    assert quick.n_iter_ == slow.n_iter_ == max_iter
    assert_array_equal(quick.cluster_centers_, slow.cluster_centers_)
