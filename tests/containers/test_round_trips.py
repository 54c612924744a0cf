"""The third promise: any container in, the same container out, and nothing silently changed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuimb
from gpuimb import FunctionSampler
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import to_host
from gpuimb._interop.placement import on_host
from tests.cases import SAMPLERS, counts_may_miss, overlapping, sampler_named
from tests.conftest import running_on
from tests.containers.kinds import (
    OF_OTHER_GPU_LIBRARIES,
    ON_DEVICE,
    ON_HOST,
    description_of,
    library,
    values_of,
)

pytestmark = counts_may_miss
MAKERS = ON_HOST | ON_DEVICE | OF_OTHER_GPU_LIBRARIES
PLACES = [
    *((kind, "cpu") for kind in ON_HOST),
    *(
        pytest.param((kind, "cuda"), marks=pytest.mark.cuda)
        for kind in [*ON_DEVICE, *OF_OTHER_GPU_LIBRARIES, "pandas"]
    ),
]
DTYPES = ["float32", "float64", "int8", "uint8", "int16", "int32", "uint32", "int64", "bool"]
LABELS = [[0, 1, 2], [-1, 1, 5], [1.0, 2.0, 3.0], ["a", "b", "c"], [2**62, 2**62 + 1, 2**62 + 2]]
# These two draw or round by the storage, as imbalanced-learn's do.
SAME_WHEN_SPARSE = [name for name in SAMPLERS if name not in ("ClusterCentroids", "KMeansSMOTE")]


@pytest.fixture(params=PLACES, ids=" on ".join)
def kind(request):
    with running_on(request.param[1]):
        yield request.param[0]


def check_promise(sampler, X, y, kind):
    given = MAKERS[kind](X)
    X_new, y_new = sampler.fit_resample(given, y)
    assert description_of(X_new) == description_of(given)
    assert_array_equal(values_of(given), X)
    assert y_new.dtype == y.dtype

    codes = np.unique(y, return_inverse=True)[1]
    plan = sampler.plan(X, codes)
    assert_array_equal(y_new, np.unique(y)[plan.labels])
    new, copied = values_of(X_new).astype(X.dtype), ~plan.is_synthetic
    assert_array_equal(new[copied], X[plan.source[copied]])
    if plan.is_synthetic.any() and plan.source.min() >= 0:
        assert_array_equal(new, plan.apply(X))
    is_on_a_line = not hasattr(sampler, "deformation_factor")
    between = (plan.partner >= 0) & (plan.gap >= 0) & (plan.gap < 1) & is_on_a_line
    ends = X[plan.source[between]], X[plan.partner[between]]
    assert (np.minimum(*ends) <= new[between]).all()
    assert (np.maximum(*ends) >= new[between]).all()


def test_every_sampler_takes_every_container(kind):
    X, y = overlapping(90, dtype=np.float32)
    for name in SAME_WHEN_SPARSE if "cs" in kind or "coo" in kind or "sparse" in kind else SAMPLERS:
        check_promise(sampler_named(name), X, y, kind)


@pytest.mark.parametrize("seed", range(9))
def test_property_over_dtypes_labels_and_strategies(kind, seed):
    rng = np.random.RandomState([seed, list(MAKERS).index(kind)])
    dtype = np.dtype(DTYPES[seed % 2 if kind == "cupy csr" else seed])
    X, y = overlapping(90, (0.5, 0.3), seed, width=6)
    X = (X > 0 if dtype.kind == "b" else (X + 6 * (dtype.kind == "u")) * 15).astype(dtype)
    y = np.array(LABELS[rng.randint(len(LABELS))])[y]
    for name in rng.choice(["SMOTE", "SMOTEENN", "ADASYN", "NearMiss-2", "AllKNN", "WKSMOTE"], 3):
        strategy = str(rng.choice(["auto", "all", "not minority"]))
        check_promise(sampler_named(name, seed, sampling_strategy=strategy), X, y, kind)


LABEL_FORMS = {
    "list": lambda y: y.tolist(),
    "column": lambda y: y[:, None],
    "one-hot": lambda y: np.eye(3, dtype=np.uint8)[y],
    "objects": lambda y: np.array(list("abc"), object)[y],
    "series": lambda y: library("pandas").Series(y, name="label", dtype="Int8"),
    "text series": lambda y: library("pandas").Series(np.array(list("abc"))[y]),
    "categorical": lambda y: library("pandas").Series(
        library("pandas").Categorical(y, [2, 7, 0, 1])
    ),
    "frame": lambda y: library("pandas").DataFrame({"label": y}),
    "dummies": lambda y: library("pandas").get_dummies(y),
    "polars": lambda y: library("polars").Series("label", np.array(list("abc"))[y]),
    "arrow": lambda y: library("pyarrow").array(y),
    "arrow chunks": lambda y: library("pyarrow").chunked_array([y[:9], y[9:]]),
    "torch": lambda y: library("torch").tensor(y),
}


@pytest.mark.parametrize("form", LABEL_FORMS)
@pytest.mark.parametrize("name", ["SMOTE", "NearMiss-1"])
def test_labels_come_back_in_their_own_form(backend, form, name):
    X, y = overlapping(90, (0.5, 0.3))
    labels = sampler_named(name).fit_resample(backend(X), LABEL_FORMS[form](y))[1]
    expected = LABEL_FORMS[form](sampler_named(name).fit_resample(X, y)[1])
    assert description_of(labels) == description_of(expected)
    assert getattr(labels, "name", None) == getattr(expected, "name", None)
    assert_array_equal(values_of(labels), values_of(expected))


@pytest.mark.parametrize("kind", ON_DEVICE)
def test_features_on_the_device_stay_there(gpu, kind):
    X, y = overlapping(150, width=7)
    host_models = "SVMSMOTE", "KMeansSMOTE", "ClusterCentroids", "InstanceHardnessThreshold"
    for name in (name for name in SAMPLERS if name not in (*host_models, "SMOTEIPF")):
        given = MAKERS[kind](X), gpu(y)
        gpu.downloads.clear()
        sampler_named(name).fit_resample(*given)
        # Only cluster centres come down, and two figures for each column, such as its range.
        tables = [shape for shape in gpu.downloads if shape[1:] == (7,)]
        assert all(shape[0] <= (5 if name == "WKSMOTE" else 2) for shape in tables), name


def test_integers_round_to_nearest(backend):
    rng = np.random.RandomState(0)
    X = np.c_[rng.randint(10, 21, 2200), rng.rand(2200) < 0.54].astype(np.uint8)
    plan = over.SMOTE(random_state=0, k_neighbors=60).plan(backend(X), np.arange(2200) < 200)
    source, partner, gap = (to_host(a)[2200:] for a in (plan.source, plan.partner, plan.gap))
    exact = X[source] + gap[:, None] * (X[partner] - X[source].astype(float))
    assert_array_equal(to_host(plan.apply(backend(X)))[2200:], np.rint(exact))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.uint64])
def test_extrapolation_clips_rather_than_wraps(backend, dtype):
    top = np.iinfo(dtype).max
    step = top // 256 + 1
    X = np.array([[top - i * step] for i in [*range(60, 200, 3), *range(0, 42, 6)]], dtype)
    y = np.arange(len(X)) >= len(X) - 7
    for sampler in over.RandomOverSampler(shrinkage=2), over.SVMSMOTE(out_step=1, m_neighbors=4):
        new = to_host(sampler.set_params(random_state=0).fit_resample(backend(X), y)[0])[len(X) :]
        assert len(new)
        assert new.min() > top // 2


@pytest.mark.parametrize("frames", ["pandas", "polars", "pyarrow"])
def test_large_ids_beside_floats_keep_every_bit(frames):
    X, y = overlapping(90)
    columns = {"id": 2**60 + np.arange(90), "x": X[:, 0], "small": X[:, 1].astype(np.float32)}
    make = getattr(library(frames), "table" if frames == "pyarrow" else "DataFrame")
    sampler = over.SMOTE(random_state=0)
    new, plan = sampler.fit_resample(make(columns), y)[0], sampler.plan(make(columns), y)
    for name, values in columns.items():
        assert_array_equal(np.asarray(new[name])[:90], values, strict=True)
    exact = plan.source + plan.gap * (plan.partner - plan.source)
    assert np.abs(np.asarray(new["id"]) - 2**60 - exact).max() <= 0.5


def test_keep_index_keeps_it_through_selection_and_resets_it_for_new_rows(frames):
    pd = library("pandas")
    X, y = overlapping(90)
    index = pd.Index([f"row {i // 2}" for i in range(90)], name="key")
    has_odd_names = frames(index) is index  # which cuDF refuses
    X = pd.DataFrame(X, index, ["a", "a", 3, (1, 2), "e"] if has_odd_names else list("abcde"))
    X, y = frames(X), frames(pd.Series(y, index))
    for name, sampler in SAMPLERS.items():
        sampler = sampler_named(name)
        with gpuimb.config_context(keep_index=True):
            X_new, y_new = map(on_host, sampler.fit_resample(X, y))
        selects = isinstance(sampler, under.base.BaseUnderSampler | under.base.BaseCleaningSampler)
        kept = selects and name != "ClusterCentroids"
        expected = index[sampler.sample_indices_] if kept else pd.RangeIndex(len(X_new))
        assert (X_new.index.tolist(), X_new.index.name) == (expected.tolist(), expected.name)
        pd.testing.assert_index_equal(y_new.index, X_new.index)
        assert X_new.columns.equals(X.columns)


@pytest.mark.parametrize("sampler", [over.RandomOverSampler(), under.RandomUnderSampler()])
@pytest.mark.parametrize(
    "X",
    [
        np.array([["a", None], ["b", 1.5], ["c", {}], ["d", 2]], object),
        np.array([[np.nan], [np.inf], [0], [-0.0]]),
        np.arange(48).reshape(4, 2, 2, 3),
        np.array(["w", "x", "y", "z"]),
        np.arange(4).astype("datetime64[D]"),
    ],
    ids=["objects", "not finite", "images", "text", "dates"],
)
def test_random_samplers_take_anything(sampler, X):
    assert_array_equal(
        sampler.fit_resample(X, [0, 0, 0, 1])[0], X[sampler.sample_indices_], strict=True
    )


def test_lists_keep_their_python_types():
    rows = [[2**60 + 1, 0.5], [2**60 + 2, 1.5], [2**60 + 3, 2.5], [2**60, 3.5], [2**60, 4.5]]
    assert over.SMOTE(k_neighbors=1).fit_resample(rows, [0, 0, 0, 1, 1])[0][:5] == rows


def test_half_precision():
    torch = library("torch")
    X, y = overlapping(90)
    for given in X.astype(np.float16), torch.tensor(X, dtype=torch.bfloat16, requires_grad=True):
        new = over.SMOTE().fit_resample(given, y)[0]
        assert new.dtype == given.dtype
        assert (new[:90] == given).all()


@pytest.mark.parametrize("frames", ["pandas", "polars"])
def test_a_null_or_a_time_is_named(frames):
    pd, (X, y) = library("pandas"), overlapping(90)
    frame = pd.DataFrame({"a": X[:, 0], "n": pd.array([None, *range(89)], "Int64")})
    convert = library(frames).DataFrame
    with pytest.raises(ValueError, match=r"column 'n' \(1\)"):
        over.SMOTE().fit_resample(convert(frame), y)
    with pytest.raises(ValueError, match=r"column 'n' \(time\).*TableSampler"):
        over.SMOTE().fit_resample(convert(frame.assign(n=pd.Timestamp("2020-01-01"))), y)


def test_a_users_own_code_gets_arrays_and_returns_containers(kind):
    X, y = overlapping(90)
    given = MAKERS[kind](X)
    X_new, y_new = FunctionSampler(func=lambda X, y: (X[:7], y[:7])).fit_resample(given, y)
    if kind != "coo":
        assert description_of(X_new) == description_of(given)
    assert_array_equal(values_of(X_new), X[:7])
    assert_array_equal(y_new, y[:7])
