"""Every row of a lazy table keeps its own label, whatever its query does to their order."""

import gc
import pickle
import tempfile
from functools import partial
from importlib.metadata import version

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.combine import SMOTEENN
from gpuimb.compose import ResampledClassifier, TableSampler, WeightedClassifier
from gpuimb.containers import pinning
from gpuimb.containers.pinning import is_steady
from gpuimb.ensemble import BalancedRandomForestClassifier
from gpuimb.exceptions import ResamplingWarning
from gpuimb.model_selection import compare_samplers
from gpuimb.pipeline import make_pipeline
from tests.cases import counts_may_miss
from tests.optional import Optional

pytest.importorskip("hypothesis")
from hypothesis import given, settings
from hypothesis import strategies as st

pl, pd, pa = Optional("polars"), Optional("pandas"), Optional("pyarrow")
dask, da, dd = Optional("dask"), Optional("dask.array"), Optional("dask.dataframe")
distributed = Optional("distributed")
pytestmark = counts_may_miss

N = 600
SAMPLERS = [
    over.SMOTE(random_state=0),
    over.RandomOverSampler(random_state=0),
    under.RandomUnderSampler(random_state=0),
    under.TomekLinks(),
    SMOTEENN(random_state=0),
    TableSampler(under.NearMiss()),
]


def columns():
    """A row is fraud if and only if its `signal` is over 500, and so is a blend of two such."""
    rng = np.random.RandomState(0)
    fraud = (rng.rand(N) < 0.25).astype(np.int64)
    key = rng.permutation(N)
    return {
        "key": key / N,
        "shop": key % 5 * 1.0,
        "signal": 1000 * fraud + rng.rand(N),
        "fraud": fraud,
    }


def in_memory(lazy):
    return np.asarray(lazy.collect() if hasattr(lazy, "collect") else lazy.compute())


def assert_labelled(X, y):
    X, y = in_memory(X), in_memory(y)
    assert 0 < y.sum() < len(y)
    assert_array_equal(X.max(axis=1) > 500, y.ravel())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("table")
    pl.DataFrame(columns()).write_parquet(path / "whole.parquet", row_group_size=50)
    dd.from_pandas(pd.DataFrame(columns()), 4).to_parquet(path / "parts")
    return path


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True)


def from_python(table):
    def batches(wanted, predicate, n_rows, _):
        rows = shuffled(table.collect()).head(n_rows or N)
        yield (rows if predicate is None else rows.filter(predicate)).select(wanted or pl.all())

    return Optional("polars.io.plugins").register_io_source(batches, schema=table.collect_schema())


POLARS_STEPS = {
    "unique": lambda t: t.unique(),
    "group_by": lambda t: t.group_by("key").agg(pl.all().first()),
    "join": lambda t: t.join(t.select("key"), on="key"),
    "sort with ties": lambda t: t.sort("shop"),
    "random sort": lambda t: t.sort(pl.col("key").shuffle()),
    "a function": lambda t: t.map_batches(shuffled, projection_pushdown=False),
    "filter": lambda t: t.filter(pl.col("key") > 0.05),
    "head": lambda t: t.head(N - 90),
    "a new column": lambda t: t.with_columns(shop=pl.col("shop").abs() + 1),
    "concat": lambda t: pl.concat([t.filter(pl.col("key") < 0.5), t.filter(pl.col("key") >= 0.5)]),
}
DASK_STEPS = {
    "merge": lambda t: t.merge(t[["key"]], on="key"),
    "set_index": lambda t: t.assign(at=t.shop).set_index("at").reset_index(drop=True),
    "shuffle": lambda t: t.shuffle("key"),
    "sort_values": lambda t: t.sort_values("shop"),
    "drop_duplicates": lambda t: t.drop_duplicates(),
    "groupby": lambda t: t.groupby("key").max(split_out=3).reset_index(),
    "a function": lambda t: t.map_partitions(lambda part: part.sample(frac=1), meta=t._meta),
    "filter": lambda t: t[t.key > 0.05],
    "a new column": lambda t: t.assign(shop=t.shop.abs() + 1),
    "repartition": lambda t: t.repartition(npartitions=3),
}


def chains(steps):
    return given(
        names=st.lists(st.sampled_from(list(steps)), min_size=1, max_size=3),
        sampler=st.sampled_from(SAMPLERS),
        by_name=st.booleans(),
    )


def scan(folder):
    return pl.scan_parquet(folder / "whole.parquet")


def split(table):
    if hasattr(table, "collect"):
        return table.drop("fraud"), table.select("fraud")
    return table.drop(columns="fraud"), table.fraud


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@settings(max_examples=40)
@chains(POLARS_STEPS)
def test_any_chain_of_polars_steps(folder, engine, names, sampler, by_name):
    table = scan(folder)
    for name in names:
        table = POLARS_STEPS[name](table)
    with pl.Config(engine_affinity=engine):
        assert_labelled(*sampler.fit_resample(*((table, "fraud") if by_name else split(table))))


@pytest.fixture(scope="module", params=["threads", pytest.param("cluster", marks=pytest.mark.slow)])
def scheduler(request):
    if request.param == "threads":
        yield
        return
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.filterwarnings("ignore:Do not use the `random`")  # the scheduler's thread does
@settings(max_examples=12)
@chains(DASK_STEPS)
def test_any_chain_of_dask_steps(folder, scheduler, names, sampler, by_name):
    with dask.config.set(scheduler=scheduler or "threads"):
        table = dd.read_parquet(folder / "parts")
        for name in names:
            table = DASK_STEPS[name](table)
        assert_labelled(*sampler.fit_resample(*((table, "fraud") if by_name else split(table))))


UNSTEADY = {
    **{f"polars {name}": (POLARS_STEPS[name], scan) for name in list(POLARS_STEPS)[:4]},
    **{
        f"Dask {name}": (DASK_STEPS[name], lambda folder: dd.read_parquet(folder / "parts"))
        for name in list(DASK_STEPS)[:6]
    },
}


@pytest.fixture(params=UNSTEADY)
def unsteady(request, folder):
    step, read = UNSTEADY[request.param]
    return step(read(folder))


@pytest.mark.parametrize("by_name", [False, True])
def test_a_plan_reads_the_run_that_it_was_made_on(unsteady, by_name):
    plan = SAMPLERS[1].plan(*((unsteady, "fraud") if by_name else split(unsteady)))
    X, y = split(unsteady)
    assert_labelled(plan.apply(X), plan.labels)
    assert_labelled(plan.apply(unsteady) if by_name else plan.apply(X), plan.carry(y))
    rows, labels = next(plan.batches(X, 100, shuffle=True))
    labels = labels.collect() if hasattr(labels, "collect") else labels
    assert_array_equal(np.asarray(rows).max(axis=1) > 500, np.ravel(labels))
    for refused in (
        lambda: plan.carry(np.arange(N)),
        lambda: pickle.loads(pickle.dumps(plan)).apply(X),
    ):
        with pytest.raises(ValueError, match="no pairing"):
            refused()


def test_labels_from_elsewhere_are_refused(unsteady):
    with pytest.raises(ValueError, match=r"X come in a new order each time.*fit_resample\(table"):
        SAMPLERS[0].fit_resample(split(unsteady)[0], columns()["fraud"])


def test_labels_in_no_fixed_order_are_refused(folder):
    with pytest.raises(ValueError, match="y come in a new order"):
        SAMPLERS[0].fit_resample(split(scan(folder))[0], split(scan(folder).unique())[1])


def test_an_ensemble_learns_from_the_right_labels(unsteady):
    X, y = split(unsteady)
    weights = unsteady.select("key") if hasattr(X, "collect") else unsteady.key
    forest = BalancedRandomForestClassifier(5, max_features=None, random_state=0)
    assert forest.fit(X, y).score(X, y) == 1
    assert forest.fit(unsteady, "fraud", sample_weight=weights).score(unsteady, "fraud") == 1
    with pytest.warns(ResamplingWarning, match="line up with no other read"):
        forest.predict(unsteady)


def test_arrays_from_a_shuffled_frame(folder):
    table = dd.read_parquet(folder / "parts").shuffle("key")
    whole = table.to_dask_array(lengths=True)
    assert_labelled(*SAMPLERS[0].fit_resample(whole[:, :3], whole[:, 3]))
    with pytest.raises(ValueError, match="no pairing"):
        SAMPLERS[0].fit_resample(*(part.to_dask_array() for part in split(table)))


def test_a_query_that_is_not_recognised_keeps_working(folder):
    y, order = columns()["fraud"], columns()["key"].argsort()
    frames = dd.read_parquet(folder / "parts").drop(columns="fraud")
    for X, labels in [
        (scan(folder).drop("fraud").map_batches(lambda part: part), y),
        (scan(folder).drop("fraud").unique().sort("key"), y[order]),
        (frames.map_partitions(lambda part: part), y),
        (frames.sort_values("key"), y[order]),
    ]:
        X_new, y_new = SAMPLERS[0].fit_resample(X, labels)
        assert_labelled(X_new, pl.LazyFrame(y_new) if isinstance(y_new, np.ndarray) else y_new)


@pytest.mark.parametrize("source", [from_python, lambda table: table.collect().lazy().unique()])
def test_a_source_in_python_or_in_memory(folder, source):
    assert_labelled(*SAMPLERS[0].fit_resample(*split(source(scan(folder)))))


def test_a_plain_scan_is_not_stored(folder):
    table, frames = scan(folder), dd.read_parquet(folder / "parts")
    for name in "filter", "a new column":
        table, frames = POLARS_STEPS[name](table), DASK_STEPS[name](frames)
    arrays = da.from_array(np.ones((9, 4)), 3)[:, :2] + 1, frames.persist().values
    outputs = SAMPLERS[0].fit_resample(frames, "fraud")
    assert all(map(pinning.is_steady, [*split(table), *split(frames), *arrays, *outputs]))


def test_the_store_lives_as_long_as_the_output_and_no_longer(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    both = pl.concat(SAMPLERS[0].fit_resample(*split(scan(folder).unique())), how="horizontal")
    gc.collect()
    assert not list(tmp_path.iterdir())
    assert_labelled(*split(both))


@pytest.mark.parametrize("sampler", SAMPLERS[:4], ids=repr)
def test_a_rewritten_file_is_an_error(sampler, tmp_path):
    frame = pl.DataFrame(columns())
    frame.write_parquet(tmp_path / "whole.parquet")
    tables = scan(tmp_path), dd.read_parquet(tmp_path / "whole.parquet")
    plans = [sampler.plan(*split(table)) for table in tables]
    outputs = [sampler.fit_resample(table, "fraud")[0] for table in tables]
    frame.reverse().write_parquet(tmp_path / "whole.parquet")
    builds = [partial(plan.apply, split(t)[0]) for plan, t in zip(plans, tables, strict=True)]
    # polars 1 starts on the file before our check has run, and may meet its own error first.
    cause = "X has changed since.*rewritten" + "|out of specification" * (version("polars") < "2")
    for build in *builds, lambda: outputs[0], lambda: outputs[1]:
        with pytest.raises(Exception, match=cause):
            in_memory(build())


def test_one_number_that_changes_in_an_array_is_an_error(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", shape=(5000, 2))
    X[:] = np.random.RandomState(0).rand(5000, 2)

    class Stored:
        shape, dtype, ndim, __getitem__ = X.shape, X.dtype, 2, staticmethod(X.__getitem__)

    output = SAMPLERS[0].fit_resample(
        da.from_array(Stored(), 2500, name=False), np.arange(5000) < 50
    )
    X[4001, 1] += 1
    with pytest.raises(RuntimeError, match="partition 1 now has other rows"):
        output[0].compute()


TABLES = {
    "pandas": lambda: pd.DataFrame(columns()),
    "polars": lambda: pl.DataFrame(columns()),
    "Arrow": lambda: pa.table(columns()),
    "Arrow batch": lambda: pa.record_batch(columns()),
}


@pytest.mark.parametrize("kind", TABLES)
def test_y_may_be_a_columns_name(kind):
    table, whole = TABLES[kind](), np.array(list(columns().values())).T
    expected = SAMPLERS[0].fit_resample(whole[:, :3], whole[:, 3])
    X, y = SAMPLERS[0].fit_resample(table, "fraud")
    assert type(X) is type(table)
    assert_array_equal(np.c_[*(X[name] for name in ("key", "shop", "signal"))], expected[0])
    assert_array_equal(y, expected[1])
    plan = pickle.loads(pickle.dumps(SAMPLERS[0].plan(table, "fraud")))
    without = plan.apply(table)[:N]
    assert plan.apply(table).equals(X)
    assert plan.apply(without).equals(X)


@pytest.mark.parametrize(
    "model",
    [
        BalancedRandomForestClassifier(5, random_state=0),
        ResampledClassifier(over.SMOTE(), DecisionTreeClassifier()),
        WeightedClassifier(DecisionTreeClassifier()),
        make_pipeline(over.SMOTE(), DecisionTreeClassifier()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_takes_the_table_with_or_without_the_named_column(model):
    table = TABLES["pandas"]()
    model.fit(table, "fraud")
    assert list(model.feature_names_in_) == ["key", "shop", "signal"]
    for X in table, table.drop(columns="fraud"):
        assert_array_equal(model.predict(X), table.fraud)
    assert model.score(table, "fraud") == 1


def test_the_comparison_takes_a_name():
    result = compare_samplers(
        [over.SMOTE()], LogisticRegression(), TABLES["pandas"](), "fraud", cv=2
    )
    assert result.scores["mcc"].min() == 1


@pytest.mark.parametrize(
    ("X", "y", "error", "cause"),
    [
        (lambda: TABLES["pandas"](), "label", ValueError, r"no columns of that name.*'signal'"),
        (lambda: TABLES["pandas"]()[["key", "fraud", "fraud"]], "fraud", ValueError, "2 columns"),
        (lambda: np.ones((9, 2)), "fraud", TypeError, "no column names"),
        (lambda: pd.DataFrame(np.ones((9, 2))), 1, ValueError, "one entry a row"),
    ],
)
def test_only_a_string_that_names_one_column_is_a_name(X, y, error, cause):
    with pytest.raises(error, match=cause):
        SAMPLERS[0].fit_resample(X(), y)


def test_judging_a_querys_order_does_not_run_it(folder):
    query = dd.read_parquet(folder / "parts").sort_values("shop")
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was run")):
        assert not is_steady(query)
