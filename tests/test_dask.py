"""Dask input gives the in-memory call's rows, however it is cut, and stays distributed."""

import os
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.neighbors import NearestNeighbors

import gpuimb
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import to_host
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.matrix import Dense
from gpuimb.cluster import WKMeans
from gpuimb.compose import TableSampler
from gpuimb.neighbors import kneighbors
from tests.cases import SAMPLERS, counts_may_miss, overlapping, sampler_named, tied

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
pytestmark = counts_may_miss

REFUSING = [
    *("RandomOverSampler-shrinkage", "SVMSMOTE", "KMeansSMOTE"),
    *("ClusterCentroids", "InstanceHardnessThreshold"),
]
WORKING = [name for name in SAMPLERS if name not in REFUSING]
UNEVEN = 0, 41, 1, 0, 70, 38


def cut(array, sizes=UNEVEN):
    return da.from_array(array, (sizes, *array.shape[1:]))


def assert_same_rows(sampler, X, y, X_dask, y_dask):
    expected = sampler.fit_resample(X, y)
    outputs = sampler.fit_resample(X_dask, y_dask)
    assert outputs[0].chunks[0] == outputs[1].chunks[0]
    for ours, theirs in zip(outputs, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_array_equal(ours.compute(), theirs)


@pytest.mark.parametrize("name", WORKING)
def test_uneven_and_empty_partitions_of_tied_data(name):
    X, y = tied()
    assert_same_rows(sampler_named(name), X, y, cut(X), cut(y, (75, 75)))


@pytest.mark.parametrize("name", WORKING)
def test_one_class_partitions_and_many_rounds(name):
    X, y = overlapping(150, (0.55, 0.15), dtype=np.float32)
    X, y = X[np.argsort(y)], np.sort(y)
    with gpuimb.config_context(working_memory=0.003):
        assert_same_rows(sampler_named(name), X, y, cut(X, tuple(np.bincount(y))), y)


@pytest.mark.parametrize("name", ["SMOTEENN", "TomekLinks", "NearMiss-2", "WKSMOTE"])
def test_workers_search_on_their_own_back_end(gpu, name):
    X, y = tied()
    assert_same_rows(sampler_named(name), X, y, cut(X), y)
    gpu.launches.clear()
    sampler_named(name).plan(cut(X), y)
    assert "commit" in gpu.launches


def test_a_workers_host_memory_does_not_size_its_gpus_work(gpu, monkeypatch):
    from gpuimb.backend.dask.scheduling import Workers

    monkeypatch.setattr("gpuimb.backend.dask.backend.workers", lambda: Workers(1, 8e6, 8e6))
    budgets, search = [], CudaBackend.search
    monkeypatch.setattr(
        CudaBackend,
        "search",
        lambda *given: budgets.append(given[0].working_memory) or search(*given),
    )
    kneighbors(cut(tied()[0]), 2)
    assert min(budgets) > 1e8


def test_unknown_sizes_and_column_chunks():
    X, y = overlapping()
    keep = X[:, 0] > -1
    X_dask = da.from_array(X, (30, 2))[da.from_array(keep, 30)]
    assert np.isnan(X_dask.shape[0])
    assert_same_rows(sampler_named("SMOTE"), X[keep], y[keep], X_dask, y[keep])


def table():
    X, y = overlapping()
    frame = pd.DataFrame(X.astype(np.float32), columns=list("abcde"), index=np.arange(200) * 3)
    frame["count"] = pd.array(np.rint(10 * X[:, 0]), "Int16")
    return frame, pd.Series(np.where(y, "rare", "usual"), frame.index, name="label")


@pytest.mark.parametrize("name", ["SMOTE", "SMOTEENN", "NearMiss-1", "RandomOverSampler"])
def test_frames_keep_dtypes_and_line_up_with_their_labels(name):
    X, y = table()
    whole = dd.from_pandas(X.assign(label=y), 7)
    X_new, y_new = sampler_named(name).fit_resample(whole.drop(columns="label"), whole.label)
    X_expected, y_expected = sampler_named(name).fit_resample(X, y)
    expected = X_expected.assign(label=y_expected.astype(whole.label.dtype))
    pd.testing.assert_frame_equal(X_new.compute(), X_expected)
    joined = X_new.assign(label=y_new).compute()
    pd.testing.assert_frame_equal(joined.sort_index(), expected.sort_index())
    assert X_new.dtypes.equals(X.dtypes)


def test_labels_that_repeat_between_partitions_become_row_numbers():
    X, y = table()
    whole = dd.from_pandas(X.assign(label=y), 7).reset_index(drop=True)
    rows, labels = under.TomekLinks().fit_resample(whole[list(X)], whole.label)
    assert rows.divisions == labels.divisions
    assert rows.index.compute().tolist() == list(range(len(rows)))


def test_random_samplers_take_text_and_unknown_categories():
    X, y = table()
    X["kind"] = np.repeat(list("pqrs"), 50)
    sampler = sampler_named("RandomUnderSampler")
    rows, _ = sampler.fit_resample(dd.from_pandas(X, 4).astype({"kind": "category"}), y)
    assert rows.compute().kind.tolist() == X.kind.iloc[sampler.sample_indices_].tolist()


def test_an_empty_output():
    X, y = tied(n_classes=2)
    rows, labels = under.RandomUnderSampler(sampling_strategy={0: 0, 1: 0}).fit_resample(cut(X), y)
    assert (rows.compute().shape, labels.compute().shape) == ((0, 3), (0,))


def test_plans_carry_distributed_values():
    X, y = tied()
    plan = sampler_named("SMOTE").plan(cut(X), y)
    assert_array_equal(plan.carry(cut(np.arange(150))).compute(), plan.source)
    with pytest.raises(NotImplementedError, match="partitions"):
        plan.batches(cut(X), 10)


def test_search_and_clustering():
    X, _ = tied()
    assert_array_equal(kneighbors(cut(X), 4), kneighbors(X, 4))
    assert_array_equal(kneighbors(X, 4, queries=cut(X)), kneighbors(X, 4, queries=X))
    for model in WKMeans(3, random_state=0), WKMeans(40, beta=0, random_state=0, max_iter=2):
        assert_array_equal(model.fit(cut(X)).labels_, to_host(model.fit(X).labels_))


@pytest.mark.parametrize(
    "sampler",
    [
        *map(sampler_named, REFUSING),
        over.SMOTEN(),
        over.SMOTENC([0]),
        over.SMOTE(k_neighbors=NearestNeighbors(metric="manhattan")),
        TableSampler(over.SMOTE()),
        gpuimb.FunctionSampler(),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_the_rest_refuse_rather_than_collect(sampler):
    X, y = tied()
    with pytest.raises(NotImplementedError, match=r"Dask.*compute\(\)"):
        sampler.fit_resample(cut(X), y)


def test_gaps_are_found_and_named():
    X, y = table()
    X.loc[[3, 597], "c"] = np.nan
    with pytest.raises(ValueError, match=r"column 'c' \(2\)"):
        over.SMOTE().fit_resample(dd.from_pandas(X, 4), y)


@pytest.mark.parametrize("name", ["SMOTEENN", "TomekLinks", "BorderlineSMOTE-1", "NearMiss-1"])
def test_no_task_holds_more_than_a_few_partitions(name, monkeypatch):
    X, y = overlapping(1200, (0.95,))
    sizes, original = [], Dense.__init__

    def recording(self, array):
        sizes.append(len(array))
        original(self, array)

    monkeypatch.setattr(Dense, "__init__", recording)
    with gpuimb.config_context(working_memory=0.015):
        sampler_named(name).fit_resample(da.from_array(X, (200, 5)), y)[0].compute()
    assert max(sizes) <= 300


def test_too_many_rows_for_the_client_are_refused_at_once():
    X = da.zeros((10**12, 2), chunks=(10**11, 2))
    with pytest.raises(MemoryError, match=r"128 bytes each.*client"):
        under.TomekLinks().fit_resample(X, X[:, 0])


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GiB"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        yield client


@pytest.mark.parametrize("name", ["WKSMOTE", "SMOTETomek", "NearMiss-3"])
def test_on_a_real_cluster(client, name):
    X, y = tied()
    assert_same_rows(sampler_named(name), X, y, cut(X), cut(y))


def test_parquet_in_and_out(client, tmp_path):
    X, y = table()
    dd.from_pandas(X.assign(label=y), 5).to_parquet(tmp_path / "in")
    whole = dd.read_parquet(tmp_path / "in")
    rows, labels = sampler_named("SMOTE").fit_resample(whole[list(X)], whole.label)
    rows.assign(label=labels).to_parquet(tmp_path / "out")
    written, expected = pd.read_parquet(tmp_path / "out"), sampler_named("SMOTE").fit_resample(X, y)
    assert_array_equal(written[list(X)], expected[0])
    assert written.label.tolist() == expected[1].tolist()


def _dying_at(read, folder, block):
    """The worker that makes the given read of a partition, counted over all workers, dies."""
    for number in range(10**6):
        try:
            (folder / str(number)).touch(exist_ok=False)
        except FileExistsError:
            continue
        if number == read:
            os._exit(1)
        return block


def test_a_worker_killed_in_mid_run_changes_nothing(client, tmp_path):
    X, y = tied()
    fragile = cut(X).map_blocks(partial(_dying_at, 17, tmp_path), meta=X[:0])
    before = set(client.run(os.getpid).values())
    assert_same_rows(sampler_named("SMOTEENN"), X, y, fragile, y)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_a_class_too_large_to_broadcast_is_refused_at_once(client):
    X = da.zeros((100_000, 10_000), chunks=(1000, -1))
    with pytest.raises(MemoryError, match=r"10,000 rows.*more memory"):
        over.SMOTE().fit_resample(X, np.arange(100_000) % 10 == 0)
