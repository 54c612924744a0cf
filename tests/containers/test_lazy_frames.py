"""A polars LazyFrame gives the in-memory call's rows, and is never collected whole."""

import numpy as np
import pytest

import gpuimb
from gpuimb import over_sampling as over
from gpuimb.compose import TableSampler
from tests.cases import counts_may_miss, every_sampler, overlapping, sampler_named

pl = pytest.importorskip("polars")
assert_frame_equal = pytest.importorskip("polars.testing").assert_frame_equal
pytestmark = counts_may_miss


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr("gpuimb.containers.streamed.polars_frames._CELLS_AT_ONCE", 400)
    monkeypatch.setattr("gpuimb.containers.streamed.polars_frames.ROWS_GLANCED_AT", 99)


def scanned(frame, folder):
    frame.write_parquet(folder / "in.parquet", row_group_size=64)
    return pl.scan_parquet(folder / "in.parquet")


def numbers(n=200):
    X, y = overlapping(n, dtype=np.float32)
    return pl.DataFrame(X, list("abcde")), pl.Series("label", y)


@every_sampler
def test_from_a_scan_to_a_sink(name, tmp_path):
    X, y = numbers()
    whole = scanned(X.with_columns(y), tmp_path)
    outputs = sampler_named(name).fit_resample(whole.drop("label"), whole.select("label"))
    assert all(isinstance(output, pl.LazyFrame) for output in outputs)
    pl.concat(outputs, how="horizontal").sink_parquet(tmp_path / "out.parquet")
    rows, labels = sampler_named(name).fit_resample(X, y)
    assert_frame_equal(
        pl.read_parquet(tmp_path / "out.parquet"), rows.with_columns(labels), check_exact=True
    )


@pytest.mark.parametrize(
    ("sampler", "columns"),
    [
        (TableSampler(sampler_named("SMOTETomek"), scale=True, missing="ignore"), pl.all()),
        (over.SMOTENC("auto", random_state=0), ["a", "shop", "card", "visits"]),
        (over.SMOTEN(random_state=0), ["shop", "visits"]),
    ],
)
def test_mixed_tables_and_a_series_of_labels(sampler, columns, tmp_path):
    X, y = numbers()
    X = X.with_columns(
        shop=pl.Series(np.repeat(list("sqrp"), 50)),
        card=pl.Series(["gold", None, "plain", "plain"] * 50, dtype=pl.Categorical),
        visits=(3 * pl.col.a).cast(pl.Int8),
        b=pl.when(pl.col.c < 1).then(pl.col.b),
        when=pl.date(2026, 1, 1),
    ).select(columns)
    rows, labels = sampler.fit_resample(scanned(X, tmp_path), y)
    expected = sampler.fit_resample(X, y)
    assert_frame_equal(rows.collect(), expected[0], check_exact=True)
    assert labels.equals(expected[1])


@pytest.mark.parametrize("name", ["SMOTE", "EditedNearestNeighbours"])
def test_the_output_can_be_queried_and_batched(name):
    X, y = numbers()
    plan, expected = (
        sampler_named(name).plan(X.lazy(), y),
        sampler_named(name).fit_resample(X, y)[0],
    )
    for query in (
        lambda frame: frame.filter(pl.col.a > 0).select("e", "b"),
        lambda frame: frame.head(210),
        lambda frame: frame.filter(pl.col.a > 0).head(9),
        lambda frame: frame.select(pl.len()),
    ):
        assert_frame_equal(query(plan.apply(X.lazy())).collect(), query(expected))
    assert_frame_equal(pl.concat(rows for rows, _ in plan.batches(X.lazy(), 33)), expected)


@pytest.mark.parametrize("name", ["SMOTE", "TomekLinks", "SMOTEENN"])
def test_no_query_returns_more_than_a_share_of_the_rows(name, monkeypatch):
    (X, y), heights, collect = numbers(1500), [], pl.LazyFrame.collect

    def recording(frame, **options):
        heights.append(len(result := collect(frame, **options)))
        return result

    monkeypatch.setattr(pl.LazyFrame, "collect", recording)
    with gpuimb.config_context(working_memory=0.05):
        sampler_named(name).plan(X.lazy(), y)
    assert max(heights) < 400


def test_a_mixed_table_is_read_four_times_beside_its_small_classes(monkeypatch):
    from gpuimb.containers.streamed.polars_first_read import FirstRead

    (X, y), heights, checked = numbers(1500), [], FirstRead.checked
    X = X.with_columns(shop=(pl.col("a") > 0).cast(pl.String))

    def recording(first_read, rows, part):
        heights.append(len(part))
        return checked(first_read, rows, part)

    monkeypatch.setattr(FirstRead, "checked", recording)
    TableSampler(sampler_named("SMOTE")).plan(X.lazy(), y)
    assert len(X) < sum(heights) < 5 * len(X)


def test_code_that_needs_whole_arrays_says_so():
    X, y = numbers()
    with pytest.raises(NotImplementedError, match=r"LazyFrame. Call X.collect\(\)"):
        gpuimb.FunctionSampler().fit_resample(X.lazy(), y)
