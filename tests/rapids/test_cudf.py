"""What only cuDF and dask-cuDF have. Tests of frames at large take cuDF as one more kind."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuimb._interop.placement import host_array, on_host
from gpuimb.compose import TableSampler
from tests.cases import counts_may_miss, overlapping, sampler_named
from tests.compose.test_table_sampler import table
from tests.containers.kinds import description_of
from tests.optional import Optional

cudf, cupy, dask, dask_cudf, pd = map(Optional, ("cudf", "cupy", "dask", "dask_cudf", "pandas"))
pytestmark = [counts_may_miss, pytest.mark.rapids]

X, y = overlapping(120)
WORDS = np.array(["no", "yes"])[y]
LABELS = {
    "numbers": lambda y: cudf.Series(y, name="label"),
    "text": lambda y: cudf.Series(np.array(["no", "yes"])[y]),
    "categories": lambda y: cudf.from_pandas(pd.Series(pd.Categorical(y, [1, 7, 0]))),
    "index": lambda y: cudf.Index(y, name="label"),
    "text index": lambda y: cudf.Index(np.array(["no", "yes"])[y]),
    "frame": lambda y: cudf.DataFrame({"label": y}),
    "one-hot": lambda y: cudf.DataFrame({"no": y == 0, "yes": y == 1}),
}


@pytest.mark.parametrize("form", LABELS)
@pytest.mark.parametrize("name", ["SMOTE", "NearMiss-1"])
def test_labels_come_back_in_their_own_form(gpu, form, name):
    labels = sampler_named(name).fit_resample(cudf.DataFrame(X), LABELS[form](y))[1]
    expected = LABELS[form](sampler_named(name).fit_resample(X, y)[1])
    assert description_of(labels) == description_of(expected)
    assert getattr(labels, "name", None) == getattr(expected, "name", None)
    assert_array_equal(host_array(labels), host_array(expected))


@pytest.mark.parametrize("name", ["SMOTE", "TomekLinks", "SMOTEENN"])
def test_a_call_inside_a_non_blocking_stream(gpu, name):
    frame, labels = table(gaps=True)
    frame = frame.assign(label=labels).set_axis(np.arange(len(frame))[::-1] * 3)
    sampler = TableSampler(sampler_named(name), passthrough="id", missing="ignore")
    given = cudf.from_pandas(frame)
    expected = sampler.fit_resample(given, "label")
    with cupy.cuda.Stream(non_blocking=True):
        found = sampler.fit_resample(given, "label")
    for ours, theirs in zip(found, expected, strict=True):
        assert on_host(ours).equals(on_host(theirs))


@pytest.fixture
def from_parquet(gpu, tmp_path):
    frame = pd.DataFrame(X).add_prefix("x").assign(label=WORDS)
    for number, rows in enumerate(np.array_split(frame.index, 3)):
        frame.loc[rows].to_parquet(tmp_path / f"{number}.parquet", index=False)
    with dask.config.set(scheduler="synchronous"):
        yield dask_cudf.read_parquet(str(tmp_path), blocksize=None)


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize("name", ["SMOTE", "TomekLinks", "SMOTEENN", "RandomUnderSampler"])
def test_a_scan_of_parquet_is_never_held_whole(from_parquet, name, by_name, monkeypatch):
    monkeypatch.setattr(type(from_parquet), "persist", lambda *_: pytest.fail("it was stored"))
    apart = from_parquet.drop(columns="label"), from_parquet["label"]
    new = sampler_named(name).fit_resample(*((from_parquet, "label") if by_name else apart))
    rows, labels = (part.compute() for part in new)
    assert (type(rows), type(labels)) == (cudf.DataFrame, cudf.Series)
    for found, expected in zip(
        (rows, labels), sampler_named(name).fit_resample(X, WORDS), strict=True
    ):
        assert_array_equal(host_array(found), expected)
