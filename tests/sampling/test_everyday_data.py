"""Data as users have it: flags, many classes, tiny classes, ids, heavy tails and sparse rows."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

from benchmarks.everyday import blobs, one_hot
from benchmarks.measuring import peak_allocated
from gpuimb import combine
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import to_host
from gpuimb.backend.local import LocalBackend
from gpuimb.cluster import WKMeans
from gpuimb.compose import TableSampler
from gpuimb.exceptions import ResamplingWarning
from tests import definitions
from tests.cases import counts_may_miss, overlapping, resample, sampler_named
from tests.optional import Optional

pd = Optional("pandas")
peer_over, peer_under = Optional("imblearn.over_sampling"), Optional("imblearn.under_sampling")
rng = np.random.RandomState(0)
FLAGS = rng.randint(2, size=(3000, 6)), (rng.rand(3000) < 0.05).astype(int)


def test_tomek_links_spare_the_majority_of_flags():
    assert len(under.TomekLinks().fit_resample(*FLAGS)[1]) > 2980
    assert len(under.TomekLinks(ties="all").fit_resample(*FLAGS)[1]) < 1000
    assert np.bincount(combine.SMOTETomek(random_state=0).fit_resample(*FLAGS)[1]).min() > 2800


@pytest.mark.parametrize("name", ["TomekLinks", "OneSidedSelection", "SMOTETomek"])
def test_a_sampler_pickled_before_ties_existed_still_counts_them_all(name):
    sampler = sampler_named(name)
    for added in "ties", "metric":
        vars(sampler).pop(added, None)
    every = under.TomekLinks(sampling_strategy="all", ties="all")
    expected = sampler_named(name, **{"tomek": every} if "SMOTE" in name else {"ties": "all"})
    opened = pickle.loads(pickle.dumps(sampler))
    X, y = FLAGS[0][:200], FLAGS[1][:200] | (np.arange(200) < 20)
    assert_array_equal(opened.fit_resample(X, y)[0], expected.fit_resample(X, y)[0])
    assert len(opened.fit_resample(X, y)[0]) < len(sampler_named(name).fit_resample(X, y)[0])


def three_sizes():
    y = np.repeat([0, 1, 2], [500, 100, 3])
    return np.random.RandomState(0).randn(len(y), 4), y


def test_a_tiny_class_with_no_seeds_is_no_error():
    with pytest.warns(ResamplingWarning, match="cannot grow class 2"):
        X_new, y_new = over.BorderlineSMOTE(random_state=0).fit_resample(*three_sizes())
    assert np.bincount(y_new).tolist() == [500, 500, 3]
    assert_array_equal(
        X_new, peer_over.BorderlineSMOTE(random_state=0).fit_resample(*three_sizes())[0]
    )


def test_near_miss_2_averages_over_a_tiny_minority():
    with pytest.warns(ResamplingWarning, match="only 3 rows"):
        ours = under.NearMiss(version=2, n_neighbors=5).fit_resample(*three_sizes())[0]
    assert_array_equal(
        ours, peer_under.NearMiss(version=2, n_neighbors=5).fit_resample(*three_sizes())[0]
    )


def test_all_knn_keeps_a_neighbours_objects_metric():
    (X, y), expected = overlapping(), np.arange(200)
    for k in 1, 2, 3:
        search = NearestNeighbors(n_neighbors=k + 1, metric="manhattan")
        step = peer_under.EditedNearestNeighbours(n_neighbors=search)
        step.fit_resample(X[expected], y[expected])
        expected = expected[step.sample_indices_]
    assert_array_equal(under.AllKNN(n_neighbors=search).plan(X, y).source, expected)


@pytest.mark.parametrize(
    "sampler", [under.EditedNearestNeighbours(), over.BorderlineSMOTE(ensure_counts=True)]
)
def test_many_classes_get_one_warning(sampler):
    y = np.r_[np.arange(800) % 40, [0] * 9]
    with pytest.warns(ResamplingWarning, match=r"\d+ more classes") as caught:
        sampler.fit_resample(np.random.RandomState(0).randn(len(y), 3), y)
    assert [warning.filename for warning in caught] == [__file__]


@counts_may_miss
@pytest.mark.parametrize(
    "name",
    [
        "TomekLinks",
        "EditedNearestNeighbours",
        "NearMiss-1",
        "BorderlineSMOTE-2",
        "ADASYN",
        "WKSMOTE",
    ],
)
def test_searches_of_many_rows_do_not_multiply_with_the_classes(name, monkeypatch):
    X, y = blobs(3000, 4, 60, 0.3)
    large, search = [], LocalBackend.search

    def counting(backend, request):
        large.append(max(len(request.references.ids), len(request.queries.ids)) > 200)
        return search(backend, request)

    monkeypatch.setattr(LocalBackend, "search", counting)
    sampler_named(name, **{"ensure_counts": True} if name == "ADASYN" else {}).plan(X, y)
    assert 0 < sum(large) <= (12 if name == "WKSMOTE" else 2)


@counts_may_miss
def test_many_classes_give_the_defined_rows(backend):
    X, y = blobs(500, 3, 25, 0.6)
    X = np.rint(3 * X)
    for ties in "first", "all":
        plan = under.TomekLinks(sampling_strategy="all", ties=ties).plan(backend(X), y)
        assert_array_equal(to_host(plan.source), definitions.tomek_kept(X, y, y, ties))
    plan = under.EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode").plan(
        backend(X), y
    )
    assert_array_equal(to_host(plan.source), definitions.edited_kept(X, y, y, 3, "mode"))


@counts_may_miss
@pytest.mark.parametrize("neighborhood", ["cluster", "weighted"])
def test_wksmote_never_makes_wide_sparse_rows_dense(neighborhood):
    X, y = one_hot(3000, (50, 500, 20_000))
    sampler = sampler_named("WKSMOTE", neighborhood=neighborhood, ensure_counts=True)
    assert peak_allocated(lambda: sampler.fit_resample(X, y)) < 60 * 2**20


def test_sparse_rows_cluster_as_dense_ones_do(backend):
    X = one_hot(300, (9, 50, 100))[0]
    X.data = np.random.RandomState(0).uniform(1, 2, X.nnz)
    on_sparse, on_dense = (WKMeans(3, random_state=0).fit(rows) for rows in (X, X.toarray()))
    assert_array_equal(on_sparse.labels_, on_dense.labels_)
    assert_allclose(on_sparse.feature_weights_, on_dense.feature_weights_, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("customer", np.arange(200) * 7, True),
        ("customer_id", np.arange(200) // 4 * 7, True),
        ("customerID", np.arange(200) // 4 * 7, True),
        ("paid", np.arange(200) // 4 * 7, False),
        ("amount", np.arange(200) * 7.0, False),
    ],
)
def test_an_id_column_passes_through_unless_passthrough_is_given(name, values, is_id):
    X, y = overlapping()
    table, smote = pd.DataFrame(X).assign(**{name: values}), over.SMOTE(random_state=0)

    def copies_it(**options):
        plan = TableSampler(smote, **options).plan(table, y)
        return np.array_equal(plan.apply(table)[name], values[plan.source])

    with pytest.warns(ResamplingWarning, match=f"'{name}' for ids") if is_id else nullcontext():
        assert copies_it() == is_id
    assert copies_it(passthrough=[name])
    assert not copies_it(passthrough=[])


def test_smoten_warns_of_continuous_values_but_not_of_float_codes():
    X, y = overlapping()
    with pytest.warns(ResamplingWarning, match="SMOTENC"):
        over.SMOTEN().fit_resample(X, y)
    over.SMOTEN().fit_resample(np.rint(30 * X), y)


@pytest.mark.parametrize("scale", ["robust", "rank"])
def test_heavy_tails_can_be_scaled_away(backend, scale):
    X, y = overlapping(300)
    X[:, 0] = np.exp(3 * X[:, 0])
    if scale == "rank":
        scaled = X.argsort(axis=0).argsort(axis=0)
    else:
        scaled = X / np.subtract(*np.percentile(X, [75, 25], axis=0))
    plan = TableSampler(over.SMOTE(k_neighbors=1), scale=scale).plan(backend(X), y)
    source, partner = (to_host(rows)[300:] for rows in (plan.source, plan.partner))
    table = definitions.squared_distances(scaled, scaled[y == 1])
    assert_allclose(((scaled[source] - scaled[partner]) ** 2).sum(1), np.sort(table)[source, 1])
    assert_array_equal(resample(TableSampler(over.SMOTE(), scale=scale), X, y, backend)[0][:300], X)
