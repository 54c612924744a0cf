"""Spark, in local mode on loopback. `make test-spark` runs these."""

import re
import sys

import pytest
from sklearn.base import clone

from gpuimb.over_sampling import SMOTE
from gpuimb.under_sampling import StreamingUnderSampler
from tests.docs.blocks import GUIDES, code_in, run
from tests.thinning.tables import LABEL, ODD, assert_same_rows, pq, shuffled

pytest.importorskip("pyarrow")
from tests.thinning.test_engines import FITTED, SAMPLERS, TABLE

pytestmark = [
    pytest.mark.spark,
    pytest.mark.filterwarnings("ignore:::pyspark", "ignore::ResourceWarning"),
]


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    sql, folder = pytest.importorskip("pyspark.sql"), tmp_path_factory.mktemp("spark")
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": str(folder),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with sql.SparkSession.builder.config(map=settings).getOrCreate() as session:
            pq.write_table(shuffled(TABLE), folder / "rows.parquet")
            yield session.read.parquet(str(folder / "rows.parquet")).repartition(5)


@pytest.mark.parametrize("name", SAMPLERS)
def test_it_keeps_the_rows_that_other_engines_keep(frame, name):
    sampler = clone(SAMPLERS[name]).fit(frame, LABEL)
    thin, expected = sampler.thin(frame), FITTED[name].thin(TABLE)
    assert (sampler.class_sizes_, type(thin)) == (FITTED[name].class_sizes_, type(frame))
    assert thin.schema.fields[:-1] == frame.schema.fields
    assert_same_rows(thin.toArrow(), expected)
    assert_same_rows(sampler.thin(thin).toArrow(), FITTED[name].thin(expected))


@pytest.mark.parametrize("key", ["id", "name", ["flag", "count", "shop", "id"]])
def test_a_uniform_draw_is_made_before_rows_go_to_python(frame, key):
    from gpuimb._thinning.engines.spark_sql import without_sure_losers

    sampler = StreamingUnderSampler({"fine": 900}, importance=False, key=key, random_state=0)
    expected = sampler.fit(TABLE, LABEL).thin(TABLE)
    assert_same_rows(sampler.thin(frame).toArrow(), expected)
    numbered = frame.toDF(*(f"c{i}" for i in range(len(frame.columns))))
    assert without_sure_losers(numbered, frame.columns, sampler._sieve).count() == len(expected)


def test_the_other_samplers_name_a_route_that_works(frame):
    frame = frame.drop(*set(frame.columns) - {"id", LABEL, ODD}).toDF("y", "x", "id").dropna()
    with pytest.raises(TypeError, match=r"Spark DataFrame.*Pass frame\.toPandas\(\)"):
        SMOTE().fit_resample(frame, "y")
    assert SMOTE().fit_resample(frame.toPandas(), "y")[1].value_counts().nunique() == 1


def test_the_guide(frame, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = GUIDES / "billion-rows.md"
    # Spark's own working folder is where it was started.
    on_spark = re.sub(r'parquet\("', f'parquet("{tmp_path}/', code_in(page, "py"))
    kept = run(code_in(page) + on_spark, capsys, spark=frame.sparkSession)["thin"]["id"].to_list()
    assert sorted(pq.read_table(tmp_path / "thinned by spark")["id"].to_pylist()) == kept
