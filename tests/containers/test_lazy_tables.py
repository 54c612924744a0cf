"""Every row of a lazy table keeps its own label, or the call is refused with the fix."""

import gc
import os
import pickle
import resource
import tempfile
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.combine import SMOTEENN
from gpuimb.compose import DecisionClassifier, ResampledClassifier, TableSampler, WeightedClassifier
from gpuimb.containers.streamed import internals
from gpuimb.containers.streamed.order import is_proved
from gpuimb.ensemble import BalancedRandomForestClassifier
from gpuimb.metrics import geometric_mean_score
from gpuimb.model_selection import compare_samplers
from gpuimb.pipeline import make_pipeline
from tests.cases import counts_may_miss
from tests.containers.queries import (
    N,
    assert_labelled,
    columns,
    in_memory,
    is_sound,
    shuffled,
    split,
    steps_of,
)
from tests.optional import Optional

pytest.importorskip("dask")
pytest.importorskip("hypothesis")
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpuimb.containers.streamed.dask_collections import collect

pl, pd, pa = Optional("polars"), Optional("pandas"), Optional("pyarrow")
dask, da, dd = Optional("dask"), Optional("dask.array"), Optional("dask.dataframe")
distributed = Optional("distributed")
pytestmark = counts_may_miss
any_step = pytest.mark.filterwarnings("ignore")  # some are deprecated, or guess a dtype

SAMPLERS = [
    over.SMOTE(random_state=0),
    over.RandomOverSampler(random_state=0),
    under.RandomUnderSampler(random_state=0),
    under.TomekLinks(),
    SMOTEENN(random_state=0),
    TableSampler(under.NearMiss()),
]
refused = partial(pytest.raises, ValueError, match="tore the table first")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("table")
    pl.DataFrame(columns()).write_parquet(path / "whole.parquet", row_group_size=50)
    pl.DataFrame(columns()).write_csv(path / "whole.csv")
    dd.from_pandas(pd.DataFrame(columns()), 4).to_parquet(path / "parts")
    return path


def scan(folder, library="polars"):
    if library == "dask":
        return dd.read_parquet(folder / "parts")
    return pl.scan_parquet(folder / "whole.parquet")


WAYS = {
    "by name": lambda t: (t, "fraud"),
    "two selections": split,
    "y collected": lambda t: (split(t)[0], in_memory(split(t)[1]).ravel()),
    "arrays": lambda t: [part.values for part in split(t)] if hasattr(t, "compute") else split(t),
}


def assert_right_or_refused(table, sampler, way):
    try:
        output = sampler.fit_resample(*WAYS[way](table))
        output = list(map(in_memory, output))
    except (ValueError, RuntimeError) as error:
        message = str(error)
    else:
        return assert_labelled(*output)
    assert way != "by name", message
    assert not is_proved(table), message
    assert "tore the table first" in message or "X has changed" in message


@any_step
@pytest.mark.parametrize("library", ["polars", pytest.param("dask", marks=pytest.mark.slow)])
def test_what_is_proved_keeps_its_order_in_every_projection_and_engine(folder, library):
    tables = {name: step(scan(folder, library)) for name, step in steps_of(library).items()}
    proved = {name for name, table in tables.items() if is_proved(table)}
    assert len(proved) > 12 < len(tables) - len(proved)
    assert {"concat", "fill_null" if library == "polars" else "fillna"} <= proved
    assert not proved & {"unpivot", "melt", "unique", "sort", "join", "merge", "shuffle", "sample"}
    for name in proved:
        for engine in ("in-memory", "streaming")[: 1 + (library == "polars")]:
            with pl.Config(engine_affinity=engine):
                apart = np.c_[*map(in_memory, split(tables[name]))]
            assert_array_equal(apart, in_memory(tables[name]), name)


def chained(data, folder, library):
    names = data.draw(st.lists(st.sampled_from(sorted(steps_of(library))), min_size=1, max_size=3))
    try:
        table = reduce(lambda t, name: steps_of(library)[name](t), names, scan(folder, library))
    except Exception:
        table = None
    assume(is_sound(table))
    return table, data.draw(st.sampled_from(SAMPLERS)), data.draw(st.sampled_from(list(WAYS)))


@any_step
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@settings(max_examples=50)
@given(data=st.data())
def test_any_chain_of_polars_steps(folder, engine, data):
    with pl.Config(engine_affinity=engine):
        assert_right_or_refused(*chained(data, folder, "polars"))


@pytest.fixture(scope="module", params=["threads", "cluster"])
def scheduler(request):
    if request.param == "threads":
        yield "threads"
        return
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@any_step
@pytest.mark.slow
@settings(max_examples=12)
@given(data=st.data())
def test_any_chain_of_dask_steps(folder, scheduler, data):
    steps_of("dask")
    with dask.config.set(scheduler=scheduler):
        assert_right_or_refused(*chained(data, folder, "dask"))


UNPROVED = {
    "unpivot": lambda f: (
        scan(f)
        .with_columns(a=1, b=2)
        .unpivot(["a", "b"], index=list(columns()))
        .select(list(columns()))
    ),
    "a sort with ties": lambda f: scan(f).sort("shop").with_columns(shop=1.0),
    "a shuffle in a concat": lambda f: pl.concat(
        [scan(f).select(pl.struct(pl.all()).shuffle().alias("s")).unnest("s")] * 2
    ),
    "a function": lambda f: scan(f).map_batches(shuffled, projection_pushdown=False),
    "in memory": lambda f: pl.LazyFrame(columns()).unique(),
    "Dask's shuffle": lambda f: scan(f, "dask").shuffle("key"),
    "Dask's merge": lambda f: scan(f, "dask").merge(scan(f, "dask")[["key"]], on="key"),
    "Dask's function": lambda f: scan(f, "dask").map_partitions(
        shuffled, meta=pd.DataFrame(columns())[:0]
    ),
}


@pytest.fixture(params=UNPROVED)
def unproved(request, folder):
    return UNPROVED[request.param](folder)


def test_an_unproved_table_needs_y_by_name(unproved):
    assert_labelled(*make_pipeline(*SAMPLERS[2::-2]).fit_resample(unproved, "fraud"))
    for way in list(WAYS)[1:]:
        with refused(), dask.config.set(scheduler="sync"):
            SAMPLERS[0].fit_resample(*WAYS[way](unproved))
    with refused():
        geometric_mean_score(split(unproved)[1], np.ones(N))


def test_a_plan_reads_the_run_that_it_was_made_on(unproved):
    plan = SAMPLERS[1].plan(unproved, "fraud")
    assert_labelled(plan.apply(unproved), plan.labels)
    assert_labelled(*next(plan.batches(unproved, 100, shuffle=True)))
    for call in (
        lambda: plan.carry(np.arange(N)),
        lambda: plan.apply(pl.DataFrame(columns())),
        lambda: pickle.loads(pickle.dumps(plan)).apply(unproved),
    ):
        with refused():
            call()


def test_a_model_learns_from_an_unproved_table_and_gives_no_answers_for_one(unproved):
    forest = BalancedRandomForestClassifier(5, max_features=None, random_state=0)
    decider = DecisionClassifier(DecisionTreeClassifier())
    for model in forest, decider:
        assert model.fit(unproved, "fraud").score(unproved, "fraud") == 1
        with refused():
            model.predict(unproved)
        with refused():
            model.fit(unproved, "fraud", sample_weight=np.ones(N))


@pytest.mark.parametrize("library", ["polars", "dask"])
def test_a_plan_gives_the_values_of_the_query_that_it_is_applied_to(folder, library):
    def rounded(digits):
        X = split(scan(folder, library))[0]
        return X.round(digits) if library == "dask" else X.select(pl.all().round(digits))

    plan = SAMPLERS[2].plan(rounded(0), columns()["fraud"])
    assert_array_equal(in_memory(plan.apply(rounded(2))), in_memory(rounded(2))[plan.source])


def test_a_plan_notices_other_labels_in_the_named_column():
    table = pl.DataFrame(columns())
    with pytest.raises(ValueError, match="does not hold the labels"):
        SAMPLERS[0].plan(table, "fraud").apply(table.sort("key"))


def test_arrays_pair_by_position_unless_two_reads_differ(tmp_path):
    X, y = np.c_[*columns().values()][:, :3], columns()["fraud"]
    chunked = da.from_array(X, 200)
    delayed = da.from_delayed(dask.delayed(X.copy)(), X.shape, X.dtype)
    for given_X in chunked, delayed, chunked.map_blocks(lambda block: block + 1):
        assert_labelled(
            *SAMPLERS[1].fit_resample(given_X, da.from_array(y, 150).map_blocks(np.copy))
        )

    def split(block):
        return np.random.permutation(block)

    forest = BalancedRandomForestClassifier(2).fit(X, y)
    for function in split, np.random.permutation:
        for call in (
            partial(SAMPLERS[1].fit_resample, chunked.map_blocks(function), y),
            partial(SAMPLERS[0].fit_resample, chunked, da.from_array(y, 200).map_blocks(function)),
            partial(forest.predict, chunked.map_blocks(function)),
        ):
            with refused():
                call()


def test_scans_row_wise_steps_and_our_outputs_are_proved(folder):
    table = scan(folder).filter(pl.col.key > 0.05).with_columns(shop=pl.col.shop.abs() + 1)
    frames = scan(folder, "dask")
    frames = frames[frames.key > 0.05].assign(shop=lambda f: np.log1p(f.shop)).dropna()
    arrays = [da.from_array(np.ones((9, 4)), 3)[:, :2] + 1, frames.persist().values]
    others = [
        pl.scan_csv(folder / "whole.csv"),
        dd.read_csv(folder / "whole.csv"),
        frames.persist(),
    ]
    outputs = [SAMPLERS[0].fit_resample(t, "fraud")[0] for t in (table, frames)]
    derived = [outputs[0].drop("key"), outputs[1].drop(columns="key"), outputs[1].values]
    for query in *split(table), *split(frames), *arrays, *others, *derived:
        assert is_proved(query), query


@contextmanager
def changed_library(change, monkeypatch):
    with monkeypatch.context() as patch:
        if change == "a later release":
            patch.setattr(pytest.importorskip("polars"), "__version__", "3.0.0")
            patch.setattr(pytest.importorskip("dask"), "__version__", "2099.1.0")
        else:
            patch.delattr(type(pl.LazyFrame()._ldf), "visit")
            patch.setattr(internals, "import_module", lambda name: object())
        yield


@pytest.mark.parametrize("change", ["a later release", "private names are gone"])
@pytest.mark.parametrize("library", ["polars", "dask"])
def test_the_proof_fails_closed_and_a_name_still_works(folder, library, change, monkeypatch):
    with changed_library(change, monkeypatch):
        table = scan(folder, library)
        assert_labelled(*make_pipeline(*SAMPLERS[2::-2]).fit_resample(table, "fraud"))
        with pytest.raises(ValueError, match=r"order \((Lookup|Attribute)Error.*name its label"):
            SAMPLERS[0].fit_resample(*split(table))


def test_the_store_lives_as_long_as_the_output_and_no_longer(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    X, y = SAMPLERS[0].fit_resample(scan(folder).unique(), "fraud")
    X = X.drop("key")
    gc.collect()
    assert_labelled(X, y)
    with pytest.raises(Exception, match=r"temporary file.*sink it"):
        pickle.dumps(X)
    del X
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_full_temporary_folder_is_named(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="TMPDIR"):
            SAMPLERS[0].fit_resample(scan(folder).unique(), "fraud")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("sampler", SAMPLERS[:4], ids=repr)
def test_a_rewritten_file_is_an_error(sampler, tmp_path):
    frame = pl.DataFrame(columns())
    frame.write_parquet(tmp_path / "whole.parquet")
    tables = scan(tmp_path), dd.read_parquet(tmp_path / "whole.parquet")
    plans = [sampler.plan(*split(table)) for table in tables]
    outputs = [sampler.fit_resample(table, "fraud")[0] for table in tables]
    frame.reverse().write_parquet(tmp_path / "whole.parquet")
    builds = [partial(plan.apply, split(t)[0]) for plan, t in zip(plans, tables, strict=True)]
    for build in *builds, lambda: outputs[0], lambda: outputs[1]:
        with pytest.raises(Exception, match=r"X has changed since.*rewritten|out of specification"):
            in_memory(build())


@pytest.mark.parametrize("changed", ["fraud", "signal"])
@pytest.mark.parametrize("read", ["polars", "polars, two selections", "dask"])
def test_the_rows_themselves_show_a_change_that_the_file_hides(tmp_path, read, changed):
    frame, path = pl.DataFrame(columns()), tmp_path / "table.csv"
    frame.write_csv(path)
    table, before = dd.read_csv(path) if read == "dask" else pl.scan_csv(path), path.stat()
    output = SAMPLERS[2].fit_resample(*(split(table) if "," in read else (table, "fraud")))[0]
    frame.with_columns(pl.col(changed).reverse()).write_csv(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(Exception, match="X has changed since"):
        in_memory(output)


@pytest.mark.parametrize("sampler", SAMPLERS[:3], ids=repr)
def test_two_rows_that_change_places_in_an_array_are_an_error(sampler):
    X = np.random.RandomState(0).rand(5000, 2)

    class Stored:
        shape, dtype, ndim, __getitem__ = X.shape, X.dtype, 2, staticmethod(X.__getitem__)

    output = sampler.fit_resample(da.from_array(Stored(), 2500, name=False), np.arange(5000) < 50)
    X[[4001, 4002]] = X[[4002, 4001]]
    with pytest.raises(RuntimeError, match="partition 1 now has other rows"):
        output[0].compute()


def test_a_vector_column_whose_first_rows_are_missing(monkeypatch):
    monkeypatch.setattr("gpuimb.containers.streamed.polars_frames._CELLS_AT_ONCE", 1000)
    rng = np.random.RandomState(0)
    vectors = [None] * 1100 + rng.rand(400, 3).tolist()
    table = pl.DataFrame({"x": rng.rand(1500), "vector": vectors, "y": rng.rand(1500) < 0.2})
    sampler = TableSampler(over.SMOTE(random_state=0), missing="ignore")
    assert (
        sampler.fit_resample(table.lazy(), "y")[0]
        .collect()
        .equals(sampler.fit_resample(table, "y")[0])
    )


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
        assert not is_proved(query)


def test_a_dask_frame_keeps_its_index_beside_a_series_whose_index_is_unique():
    table = pd.DataFrame({"x": np.arange(60.0)}, index=np.arange(60) * 7)
    labels = pd.Series(np.arange(60) % 6 == 0, index=table.index)
    rows, _ = under.RandomUnderSampler(random_state=0).fit_resample(
        dd.from_pandas(table, 3), labels
    )
    rows = rows.compute()
    assert_array_equal(rows.index, rows["x"] * 7)


def test_a_dask_scalar_is_refused():
    with pytest.raises(TypeError, match="Give a Dask array, frame or series"):
        over.SMOTE().fit_resample(da.ones(9).sum(), np.arange(9) % 2)


def test_labels_that_change_in_a_file_of_their_own_are_an_error(tmp_path):
    labels, path = pl.DataFrame({"label": (np.arange(60) % 6 == 0) * 1}), tmp_path / "labels.csv"
    labels.write_csv(path)
    table, before = pl.LazyFrame({"x": np.arange(60.0)}), path.stat()
    rows, _ = under.RandomUnderSampler(random_state=0).fit_resample(table, pl.scan_csv(path))
    labels.reverse().write_csv(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(Exception, match="changed since"):
        rows.collect()


def test_the_head_of_a_lazy_output_can_span_several_batches():
    table = pl.LazyFrame({"x": np.arange(60.0), "label": np.arange(60) % 6 == 0})
    rows, _ = over.SMOTE(random_state=0).fit_resample(table, "label")
    assert rows.head(70).collect().equals(rows.collect().head(70))


def test_a_sparse_dask_array_is_collected_as_a_sparse_one():
    rows = sparse.random(40, 5, 0.3, "csr", random_state=0)
    collected = collect(da.from_array(rows, chunks=(10, 5), asarray=False), "X")
    assert_array_equal(collected.toarray(), rows.toarray())
