"""The same seed keeps the same rows on every engine, in any order and partitioning."""

import pickle
from importlib.metadata import version

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gpuimb._thinning.cells import Cells
from gpuimb.compose import TableSampler
from gpuimb.over_sampling import SMOTE
from gpuimb.under_sampling import RandomUnderSampler, StreamingUnderSampler
from tests.cases import overlapping
from tests.optional import Optional
from tests.thinning.tables import ENGINES, LABEL, ODD, assert_same_rows, mixed, pa, pl, pq, shuffled

datasets, duckdb = Optional("datasets"), Optional("duckdb")
TABLE = mixed()
SAMPLERS = {
    "by key": StreamingUnderSampler(0.2, key="id", random_state=0),
    "by whole rows": StreamingUnderSampler(0.2, random_state=0),
    "uniform": StreamingUnderSampler(0.2, importance=False, key=["name", "when"], random_state=0),
}
FITTED = {name: clone(sampler).fit(TABLE, LABEL) for name, sampler in SAMPLERS.items()}
every_engine = pytest.mark.parametrize("engine", ENGINES)


@every_engine
@pytest.mark.parametrize("name", SAMPLERS)
def test_fitting_and_thinning(engine, name, tmp_path):
    opened, as_arrow = ENGINES[engine]
    table = opened(shuffled(TABLE), tmp_path)
    sampler = clone(SAMPLERS[name]).fit(table, LABEL)
    assert sampler.class_sizes_ == FITTED[name].class_sizes_
    thin = pickle.loads(pickle.dumps(sampler)).thin(table)
    assert type(thin) is type(table)
    found, expected = as_arrow(thin), FITTED[name].thin(TABLE)
    assert_same_rows(found, expected)
    assert found.column_names[:17] == [*TABLE.column_names[::-1], "sample_weight"]
    for column in "name", "price", "zoned", "words":
        assert found.sort_by("id")[column].to_pylist() == expected.sort_by("id")[column].to_pylist()


@every_engine
def test_tomorrows_rows_with_weights_new_categories_and_a_new_class(engine, tmp_path):
    rows = pl.from_arrow(mixed(3000, 1)).with_columns(
        pl.col("shop").replace("shop '3'", "new"),
        pl.when(pl.col("count") == 0).then(pl.lit("unseen")).otherwise(LABEL).alias(LABEL),
        sample_weight=pl.col("count").abs(),
    )
    rows = rows.to_arrow().cast(TABLE.schema.append(pa.field("sample_weight", pa.int16())))
    opened, as_arrow = ENGINES[engine]
    found = as_arrow(FITTED["by key"].thin(opened(rows, tmp_path)))
    assert_same_rows(found, FITTED["by key"].thin(rows))
    assert found[LABEL].to_pylist().count("unseen") == rows[LABEL].to_pylist().count("unseen") > 0


@every_engine
def test_a_lazy_table_may_end_with_no_rows(engine, tmp_path):
    opened, as_arrow = ENGINES[engine]
    sampler = StreamingUnderSampler({"fine": 0}, key="id").fit(TABLE, LABEL)
    found = as_arrow(sampler.thin(opened(TABLE.sort_by(LABEL), tmp_path)))
    assert len(found) == len(TABLE) - sampler.class_sizes_["fine"]


def test_a_scan_of_flat_columns_applies_the_filter_itself(tmp_path):
    """Many of its row groups hold one value a column, which a scan can judge by its statistics."""
    flat = TABLE.select(["id", "count", "shop", "^x.*$", LABEL]).sort_by(LABEL)
    sampler, (opened, as_arrow) = clone(SAMPLERS["by whole rows"]).fit(flat, LABEL), ENGINES["lazy"]
    flat = pa.concat_tables([flat.take(np.repeat(np.arange(0, 6000, 300), 700)), flat])
    assert_same_rows(as_arrow(sampler.thin(opened(flat, tmp_path))), sampler.thin(flat))


def test_how_a_value_is_stored_does_not_matter():
    frame = TABLE.select(["id", "count", "shop", "flag", "when", "^x.*$", LABEL]).to_pandas()
    kinds = {"count": "Int64", "shop": "category", "flag": "Float32", "when": "datetime64[ns]"}
    other = frame.astype(kinds | {"^x.*$": "float64", LABEL: "category"})
    first, second = (clone(SAMPLERS["by whole rows"]).fit(t, LABEL).thin(t) for t in (frame, other))
    assert_same_rows(pa.table(first), pa.table(second))


def test_duckdb_reads_every_type_as_python_does(tmp_path):
    pytest.importorskip("duckdb")
    from gpuimb._thinning.engines import duckdb_sql

    rows = duckdb.connect().sql(
        "SELECT range AS id, [md5(range::VARCHAR)::UUID] u, range::HUGEINT * 2e19::HUGEINT h, "
        "make_timestamp_ns(range * 1501 - 99999) ns, INTERVAL (range) HOUR i, MAP([range], "
        "['a']) m, "
        "TIME '01:00' + INTERVAL (range) SECOND t, ['a', 'b'][range % 2 + 1]::ENUM('a', 'b') e, "
        "[range, 1]::DOUBLE[2] a, [[range], []] ll, range * 1e17 big, -0.0::DOUBLE z, "
        "'inf'::DOUBLE inf, range::UBIGINT + 9223372036854775808::UBIGINT ub, "
        "range % 50 = 0 AS y FROM range(3000)"
    )
    for relation in rows, ENGINES["duckdb"][0](TABLE, tmp_path):
        table = relation.to_arrow_table()
        for i, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True)):
            cells, column = Cells(table[name]), relation.project(f"#{i + 1} AS c")
            digests = column.project(duckdb_sql.digest("c", kind)).to_arrow_table()[0]
            assert_array_equal(digests, cells.digests, name)
            for slot in -1, 0, 1:
                values = column.project(duckdb_sql.feature("c", kind, slot)).to_arrow_table()[0]
                assert_array_equal(values, cells.feature(slot), name)
    sampler = StreamingUnderSampler(random_state=0).fit(rows, "y")
    assert_same_rows(sampler.thin(rows).to_arrow_table(), sampler.thin(rows.to_arrow_table()))


@pytest.mark.parametrize("engine", ["pandas", "lazy", "duckdb"])
def test_a_uuid_is_one_key_on_every_engine(engine, tmp_path):
    ids = pa.array([np.random.RandomState(i).bytes(16) for i in range(len(TABLE))], pa.uuid())
    table, (opened, as_arrow) = TABLE.select(["id", LABEL]).append_column("u", ids), ENGINES[engine]
    sampler = StreamingUnderSampler(0.2, key="u", random_state=0).fit(table, LABEL)
    if engine == "lazy" and version("polars").startswith("1.3"):  # which cannot open the type
        table = table.set_column(2, "u", ids.storage.cast(pa.binary()))
    own = opened(table, tmp_path)
    found = as_arrow(clone(sampler).fit(own, LABEL).thin(own))["id"].to_pylist()
    assert sorted(found) == sorted(sampler.thin(table)["id"].to_pylist())


def test_a_weight_column_that_differs_only_in_case_is_refused_where_case_is_ignored():
    table = TABLE.append_column("Sample_Weight", pa.array(np.ones(len(TABLE))))
    assert FITTED["by key"].thin(table).column_names[-2:] == ["Sample_Weight", "sample_weight"]
    with pytest.raises(ValueError, match="Set weight='Sample_Weight'"):
        FITTED["by key"].thin(duckdb.connect().from_arrow(table))


def test_text_that_arrow_holds_as_views():
    plain = TABLE.select(["id", "name", "shop", "blob", LABEL])
    views = {pa.string(): pa.string_view(), pa.binary(): pa.binary_view()}
    table = plain.cast(pa.schema([f.with_type(views.get(f.type, f.type)) for f in plain.schema]))
    sampler = clone(SAMPLERS["by key"]).fit(table, LABEL)
    assert sampler.thin(table).to_pylist() == sampler.thin(plain).to_pylist()
    (X_new, y_new), expected = (
        RandomUnderSampler(random_state=0).fit_resample(rows, LABEL) for rows in (table, plain)
    )
    assert (X_new.schema, y_new.type) == (table.drop_columns(LABEL).schema, pa.string_view())
    assert (X_new.to_pylist(), y_new.to_pylist()) == tuple(part.to_pylist() for part in expected)


def test_a_relation_stays_lazy_and_on_its_connection():
    connection = duckdb.connect()
    connection.from_arrow(TABLE.slice(0, 3000)).create("rows")
    thin = FITTED["by key"].thin(connection.table("rows"))
    connection.from_arrow(TABLE.slice(3000)).insert_into("rows")
    thin.create("thin")
    assert_same_rows(connection.table("thin").to_arrow_table(), FITTED["by key"].thin(TABLE))


@pytest.mark.parametrize("importance", [False, True])
def test_fit_makes_at_most_two_passes_and_thin_one_when_it_is_read(importance):
    n_read = []
    counted = (
        pl.from_arrow(TABLE)
        .lazy()
        .map_batches(
            lambda part: n_read.append(len(part)) or part,
            predicate_pushdown=False,
            projection_pushdown=False,
            streamable=True,
        )
    )
    thin = StreamingUnderSampler(importance=importance).fit(counted, LABEL).thin(counted)
    assert sum(n_read) == len(TABLE) * (1 + importance)
    thin.collect(engine="streaming")
    assert sum(n_read) == len(TABLE) * (2 + importance)


def test_frames_on_a_gpu(frames):
    frame = TABLE.select(["id", "name", ODD, "shop", "count", LABEL]).to_pandas()
    for sampler in SAMPLERS["by key"], SAMPLERS["by whole rows"]:
        thin = clone(sampler).fit(table := frames(frame), LABEL).thin(table)
        assert type(thin) is type(table)
        found = pa.table(getattr(thin, "to_pandas", lambda: thin)())  # noqa: B023
        assert_same_rows(found, pa.table(clone(sampler).fit(frame, LABEL).thin(frame)))


def small_dataset():
    X, y = overlapping()
    kind = datasets.ClassLabel(names=["a", "b", "c"])
    rows = {"x": X[:, 0], "vector": X[:, 1:], "kind": np.arange(200) % 2 * 2, "label": y}
    return datasets.Dataset.from_dict(rows).cast_column("kind", kind).shuffle(0)


def test_a_thinned_dataset_keeps_its_features_and_its_format():
    for rows in small_dataset(), small_dataset().to_iterable_dataset():
        rows = rows.with_format("numpy")
        thin = StreamingUnderSampler(0.5).fit(rows, "label").thin(rows)
        assert thin.features["kind"] == rows.features["kind"]
        assert isinstance(next(iter(thin))["vector"], np.ndarray)


def test_a_dataset_with_no_rows_is_thinned_to_one():
    rows = small_dataset()
    thin = StreamingUnderSampler(0.5).fit(rows, "label").thin(rows.select([]))
    assert (len(thin), thin.column_names) == (0, [*rows.column_names, "sample_weight"])


def test_the_other_samplers_take_a_dataset_and_give_one_back():
    rows = small_dataset()
    frame = rows.to_pandas().astype({"kind": "category"})
    for sampler in RandomUnderSampler(random_state=0), TableSampler(SMOTE(random_state=0)):
        expected, y_expected = sampler.fit_resample(frame, "label")
        for X, y in (rows, "label"), (rows.remove_columns("label"), rows["label"]):
            new, y_new = sampler.fit_resample(X, y)
            assert new.features == rows.remove_columns("label").features
            assert (new["x"][:], new["kind"][:]) == (expected.x.tolist(), expected.kind.tolist())
            assert list(y_new) == y_expected.tolist()


@pytest.mark.parametrize("kind", ["path", "duckdb", "pyarrow", "stream"])
def test_elsewhere_they_name_a_route_that_works(kind, tmp_path):
    if kind == "pyarrow" and tuple(map(int, version("polars").split(".")[:2])) < (1, 35):
        pytest.skip("polars streams a pyarrow dataset from 1.35")
    X, y = overlapping()
    pq.write_table(pa.table({"a": X[:, 0], "b": X[:, 1], "y": y}), path := tmp_path / "t.parquet")
    name, opened = {
        "path": ("path", lambda: path),
        "duckdb": ("relation", lambda: duckdb.read_parquet(str(path))),
        "pyarrow": ("dataset", lambda: Optional("pyarrow.dataset").dataset(path)),
        "stream": ("stream", lambda: datasets.Dataset(pq.read_table(path)).to_iterable_dataset()),
    }[kind]
    for labels in "y", y:
        with pytest.raises(TypeError, match=r"^X is .*cannot read\. Pass [^\n]*$") as raised:
            SMOTE().fit_resample(opened(), labels)
    route = str(raised.value).partition("Pass ")[2].split()[0].rstrip(",")
    table = eval(route, {name: opened(), "polars": pl, "datasets": datasets})
    assert len(np.asarray(SMOTE().plan(table, "y").source)) == 2 * (y == 0).sum()
