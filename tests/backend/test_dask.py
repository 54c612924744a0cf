"""Dask input gives the in-memory call's rows, however it is cut, and stays distributed."""

import os
import pickle
from collections import Counter
from contextlib import contextmanager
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
from tests.model_cases import streamed_ensemble

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
cloudpickle = pytest.importorskip("cloudpickle")
pytestmark = counts_may_miss

REFUSING = [
    *("SVMSMOTE", "KMeansSMOTE"),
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
    assert "open_queries" in gpu.launches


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


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("name", ["SMOTEENN", "TomekLinks", "RandomOverSampler-shrinkage"])
def test_batches_are_those_of_the_in_memory_plan(name, shuffle):
    X, y = table()
    options = {"batch_size": 23, "shuffle": shuffle, "random_state": 0}
    expected, given = sampler_named(name).plan(X, y).batches(X, **options), dd.from_pandas(X, 4)
    plan = pickle.loads(pickle.dumps(sampler_named(name).plan(given, y)))
    with gpuimb.config_context(working_memory=0.01):
        for ours, theirs in zip(plan.batches(given, **options), expected, strict=True):
            pd.testing.assert_frame_equal(ours[0], theirs[0])
            pd.testing.assert_series_equal(ours[1], theirs[1])


def mixed_table():
    """No partition has every level."""
    X, y = table()
    X["shop"] = np.repeat(list("pqrspt"), [60, 30, 10, 40, 50, 10])
    X["card"] = np.random.RandomState(0).choice(["gold", "plain", None], len(X))
    X["online"], X["id"] = X.a > 0, 2**60 + np.arange(len(X))
    X.loc[::21, "b"] = np.nan
    return X, y


_LENIENT = {"passthrough": ["id"], "missing": "ignore"}
ON_TABLES = {
    "scaled SMOTE": (TableSampler(sampler_named("SMOTE"), scale=True, **_LENIENT), None),
    "ranked SMOTEENN": (TableSampler(sampler_named("SMOTEENN"), scale="rank", **_LENIENT), None),
    "TomekLinks": (TableSampler(sampler_named("TomekLinks"), **_LENIENT), None),
    "shrinkage": (TableSampler(sampler_named("RandomOverSampler-shrinkage"), **_LENIENT), None),
    "SMOTENC": (over.SMOTENC("auto", random_state=0), ["a", "count", "shop", "card", "online"]),
    "SMOTEN": (over.SMOTEN(random_state=0), ["shop", "online"]),
}


def assert_same_table(name, given=lambda frame: frame):
    (sampler, columns), (X, y) = ON_TABLES[name], mixed_table()
    X = X[columns or list(X)]
    unknown = given(dd.from_pandas(X, 5)).astype({"shop": "category"})
    rows, labels = dask.compute(*sampler.fit_resample(unknown, y))
    expected = sampler.fit_resample(X, y)
    text = {name: object for name in ("shop", "card") if name in X}
    pd.testing.assert_frame_equal(
        *(t.astype(text).where(t.notna(), None) for t in (rows, expected[0]))
    )
    assert labels.tolist() == expected[1].tolist()


@pytest.mark.parametrize("name", ON_TABLES)
def test_mixed_tables_with_unknown_categories(name):
    assert_same_table(name)


@pytest.fixture
def read_each_time(monkeypatch):
    """A test's own function stands for a scan, so it is taken as proved."""
    for proof in "dask_frame_keeps_order", "dask_array_keeps_order":
        monkeypatch.setattr(f"gpuimb.containers.streamed.internals.{proof}", lambda data: True)


@pytest.mark.parametrize(("name", "most"), [("SMOTE", 2), ("TomekLinks", 4), ("SMOTEENN", 5)])
def test_how_often_a_partition_is_read(read_each_time, name, most):
    (X, y), reads = overlapping(600, (0.9,)), []

    def counted(block, block_id=None):
        reads.append(block_id)
        return block

    given = da.from_array(X, (100, -1)).map_blocks(counted, meta=X[:0])
    assert_array_equal(
        sampler_named(name).fit_resample(given, y)[0].compute(),
        sampler_named(name).fit_resample(X, y)[0],
    )
    assert max(Counter(reads).values()) <= most


def test_how_often_a_mixed_table_is_read(read_each_time):
    (X, y), reads = mixed_table(), []

    def counted(part):
        reads.append(part.index[0])
        return part

    X = X[["a", "c", "shop", "online"]]
    given = dd.from_pandas(X, 5).map_partitions(counted, meta=X[:0])
    TableSampler(sampler_named("SMOTE")).fit_resample(given, y)[0].compute()
    assert max(Counter(reads).values()) <= 6


def test_a_small_class_in_many_partitions_is_searched_in_a_few_tasks(client, monkeypatch):
    from gpuimb.backend.dask import backend as dask_backend

    (X, y), sizes, original = overlapping(1200, (0.9,)), [], dask_backend._streamed

    def recording(*arguments):
        sizes.append(len(pieces := original(*arguments)))
        return pieces

    monkeypatch.setattr(dask_backend, "_streamed", recording)
    assert_same_rows(sampler_named("SMOTE"), X, y, da.from_array(X, (100, -1)), y)
    assert sizes == [2]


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
        over.SMOTE(k_neighbors=NearestNeighbors(metric="manhattan")),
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
    with pytest.raises(MemoryError, match=r"48 bytes each.*client"):
        under.TomekLinks().fit_resample(X, X[:, 0])


_WAIT_FOR_A_LOST_WORKER = "distributed.comm.timeouts.connect"


@contextmanager
def local_cluster(scratch):
    """With its own port and folder, so that other clusters on the machine do not matter."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GiB"}
    with (
        dask.config.set({"temporary_directory": str(scratch), _WAIT_FOR_A_LOST_WORKER: "5s"}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def losing_a_worker(tmp_path_factory):
    """A cluster of its own, since a lost worker does not always come back."""
    scratch = tmp_path_factory.mktemp("dask")
    with local_cluster(scratch) as cluster, distributed.Client(cluster) as client:
        before = set(client.nthreads())
        yield
        assert len(before - set(client.nthreads())) == 1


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


@pytest.mark.slow
def test_a_worker_killed_in_mid_run_changes_nothing(losing_a_worker, read_each_time, tmp_path):
    X, y = tied()
    fragile = cut(X).map_blocks(partial(_dying_at, 6, tmp_path), meta=X[:0])
    assert_same_rows(sampler_named("SMOTEENN"), X, y, fragile, y)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "read"), [("scaled SMOTE", 8), ("shrinkage", 2), ("SMOTEN", 13)])
def test_a_worker_killed_in_a_mixed_table_changes_nothing(
    losing_a_worker, read_each_time, tmp_path, name, read
):
    assert_same_table(
        name, lambda X: X.map_partitions(partial(_dying_at, read, tmp_path), meta=X._meta)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "read"), [("forest", 3), ("RUSBoost", 14)])
def test_a_worker_killed_in_a_fit_changes_nothing(
    losing_a_worker, read_each_time, tmp_path, name, read
):
    X, y = tied(n_classes=2)
    fragile = cut(X).map_blocks(partial(_dying_at, read, tmp_path), meta=X[:0])
    ours = streamed_ensemble(name).fit(fragile, y).predict_proba(fragile).compute()
    assert_array_equal(ours, streamed_ensemble(name).fit(X, y).predict_proba(X))


@pytest.mark.slow
def test_a_worker_killed_while_X_is_persisted_changes_nothing(losing_a_worker, tmp_path):
    X, y = tied()
    fragile = cut(X).map_blocks(partial(_dying_at, 3, tmp_path), meta=X[:0])
    assert_same_rows(sampler_named("SMOTEENN"), X, y, fragile, y)


@pytest.mark.parametrize("name", ["EditedNearestNeighbours", "NearMiss-1"])
def test_queries_in_many_waves_and_in_any_order(name, monkeypatch):
    monkeypatch.setattr("gpuimb.backend.dask.backend._FEWEST_IN_A_WAVE", 9)
    monkeypatch.setattr("gpuimb.backend.search.questions._FEWEST_IN_A_ROUND", 40)
    X, y = tied()
    assert_same_rows(sampler_named(name), X, y, da.from_array(X, (10, 3)), y)


def test_the_outputs_graph_holds_no_row_numbers(client):
    X, y = (
        da.random.default_rng(0).random((400_000, 2), chunks=(100_000, 2)),
        np.arange(400_000) % 3 == 0,
    )
    outputs = sampler_named("RandomUnderSampler").fit_resample(X, y)
    assert len(cloudpickle.dumps([dict(output.__dask_graph__()) for output in outputs])) < 50_000


def test_a_class_too_large_to_broadcast_is_refused_at_once(client):
    X = da.zeros((100_000, 10_000), chunks=(1000, -1))
    with pytest.raises(MemoryError, match=r"10,000 rows.*more memory"):
        over.SMOTE().fit_resample(X, np.arange(100_000) % 10 == 0)
