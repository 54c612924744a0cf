"""Multi-label and regression samplers get all that class samplers get."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import gpuimb
from gpuimb import multilabel, regression
from gpuimb._core.arrays import device_of, to_host
from gpuimb.combine import SMOTEENN
from gpuimb.compose import TableSampler
from gpuimb.exceptions import ResamplingWarning
from gpuimb.extend import check_sampler
from gpuimb.over_sampling import SMOTE
from gpuimb.pipeline import make_pipeline
from gpuimb.under_sampling import RandomUnderSampler
from tests.backend.test_memory import MIB, peak_of
from tests.cases import heavy_tailed, overlapping, resample, tagged
from tests.containers.kinds import ON_DEVICE, ON_HOST, description_of, values_of
from tests.optional import Optional

pd, pl, pa = map(Optional, ("pandas", "polars", "pyarrow"))
da, dd = Optional("dask.array"), Optional("dask.dataframe")
KINDS = {
    **dict.fromkeys([multilabel.MLROS, multilabel.MLRUS, multilabel.MLSMOTE], tagged),
    **dict.fromkeys([regression.RandomSampler, regression.SMOTER, regression.SMOGN], heavy_tailed),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
makers_of_rows = pytest.mark.parametrize("kind", [multilabel.MLSMOTE, regression.SMOGN])
VECTORS = {
    "list": lambda y: y.tolist(),
    "objects": lambda y: y.astype(object),
    "pandas": lambda y: pd.Series(y, name="amount"),
    "pandas nullable": lambda y: pd.Series(pd.array(y), name="amount"),
    "pandas objects": lambda y: pd.Series(y, dtype=object),
    "polars": lambda y: pl.Series("amount", y),
    "arrow": lambda y: pa.array(y),
    "arrow chunked": lambda y: pa.chunked_array([y[:9], y[9:]]),
}


def case(kind):
    """A sampler, its input and its output on the CPU."""
    sampler, given = kind(random_state=0), KINDS[kind]()
    with gpuimb.config_context(backend="cpu"):
        return sampler, given, sampler.fit_resample(*given)


@every_kind
def test_plans_batches_and_pickles_give_the_cpus_rows(backend, kind):
    sampler, given, expected = case(kind)
    X, y = map(backend, given)
    plan = sampler.plan(X, y)
    assert device_of(plan.labels) == backend.device
    order = np.random.RandomState(3).permutation(len(plan))
    for each in plan, pickle.loads(pickle.dumps(plan)):
        batches = zip(*each.batches(X, 64, shuffle=True, random_state=3), strict=True)
        whole = each.apply(X), each.labels
        for ours, parts, theirs in zip(whole, batches, expected, strict=True):
            assert_array_equal(to_host(ours), theirs, strict=True)
            assert_array_equal(np.concatenate([to_host(part) for part in parts]), theirs[order])


@makers_of_rows
def test_float32_and_host_input_on_a_gpu(gpu, kind):
    sampler, given = kind(random_state=0), [a.astype(np.float32) for a in KINDS[kind]()]
    with gpuimb.config_context(backend="cpu"):
        expected = sampler.fit_resample(*given)
    for X, y in given, (gpu(given[0]), given[1]), (given[0], gpu(given[1])), map(gpu, given):
        for ours, theirs in zip(resample(sampler, X, y, lambda a: a), expected, strict=True):
            assert_array_equal(ours, theirs, strict=True)


@every_kind
def test_a_plan_does_not_follow_later_changes_to_y(kind):
    sampler, (X, y), (_, expected) = case(kind)
    plan = sampler.plan(X, y)
    y[...] = 0
    assert_array_equal(plan.labels, expected)


@every_kind
def test_the_shared_checks(kind):
    assert "sparse input" in check_sampler(kind())


def assert_same_in_container(kind, make):
    sampler, given, expected = case(kind)
    inputs = [make(array.reshape(len(array), -1).astype(float)) for array in given]
    for ours, before, theirs in zip(sampler.fit_resample(*inputs), inputs, expected, strict=True):
        assert description_of(ours) == description_of(before)
        assert_array_equal(values_of(ours).astype(float).reshape(theirs.shape), theirs)


@every_kind
@pytest.mark.parametrize("container", ON_HOST)
def test_every_container(kind, container):
    assert_same_in_container(kind, ON_HOST[container])


@makers_of_rows
@pytest.mark.parametrize("container", ON_DEVICE)
def test_every_device_container(gpu, kind, container):
    assert_same_in_container(kind, ON_DEVICE[container])


@pytest.mark.parametrize("container", ON_HOST)
@pytest.mark.parametrize("dtype", [bool, np.int8])
def test_label_sets_keep_their_dtype(container, dtype):
    sampler, (X, y), (_, expected) = case(multilabel.MLSMOTE)
    given = ON_HOST[container](y.astype(dtype))
    ours = sampler.fit_resample(X, given)[1]
    assert description_of(ours) == description_of(given)
    assert_array_equal(values_of(ours), expected)


@pytest.mark.parametrize("container", VECTORS)
@pytest.mark.parametrize("dtype", [float, int])
def test_a_vector_of_targets_keeps_its_form(container, dtype):
    sampler, (X, y) = regression.SMOGN(random_state=0), heavy_tailed()
    y = (1000 * y).astype(dtype)
    given = VECTORS[container](y)
    ours = sampler.fit_resample(X, given)[1]
    assert type(ours) is type(given)
    for attribute in "name", "dtype", "type":
        assert getattr(ours, attribute, None) == getattr(given, attribute, None)
    assert_array_equal(np.asarray(ours), sampler.fit_resample(X, y)[1])


def test_noise_is_the_same_however_a_frames_columns_are_stored():
    X, y = heavy_tailed()
    X = np.rint(X * 1000)
    sampler, frame = regression.SMOGN(random_state=0), pd.DataFrame(X).astype({1: "int32"})
    expected = sampler.fit_resample(X, y)[0]
    expected[:, 1] = np.rint(expected[:, 1])
    assert_array_equal(sampler.fit_resample(frame, y)[0], expected)


@every_kind
def test_dask_arrays_and_frames(kind):
    sampler, (X, y), expected = case(kind)
    labels = pd.Series(y) if y.ndim == 1 else pd.DataFrame(y)
    for given in (
        (da.from_array(X, ((0, 41, 1, 120, 38), -1)), da.from_array(y, 75)),
        (dd.from_pandas(pd.DataFrame(X), 3), dd.from_pandas(labels, 2)),
    ):
        for ours, theirs in zip(sampler.fit_resample(*given), expected, strict=True):
            assert_array_equal(ours.compute(), theirs)


@every_kind
def test_lazy_frames_and_dask_batches(kind):
    sampler, (X, y), expected = case(kind)
    outputs = sampler.fit_resample(pl.DataFrame(X).lazy(), pl.DataFrame(y).lazy())
    X_dask = da.from_array(X, (70, -1))
    batches = zip(*sampler.plan(X_dask, y).batches(X_dask, 64), strict=True)
    for lazy, parts, theirs in zip(outputs, batches, expected, strict=True):
        assert_array_equal(lazy.collect().to_numpy().reshape(theirs.shape), theirs)
        assert_array_equal(np.concatenate(parts), theirs)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_labels_beside_dask(form):
    sampler, (X, y), (_, expected) = case(multilabel.MLSMOTE)
    ours = sampler.fit_resample(da.from_array(X, (70, -1)), form(y))[1]
    assert_array_equal(ours.compute().toarray(), expected)


@every_kind
@pytest.mark.parametrize("scale", [False, True, "rank"])
def test_a_mixed_table(kind, scale):
    X, y = KINDS[kind]()
    table = pd.DataFrame(X).assign(kind=np.where(X[:, 0] > 0, "up", "down"), id=range(len(X)))
    table.iloc[::9, 1] = np.nan
    sampler = TableSampler(kind(random_state=0), passthrough="id", missing="ignore", scale=scale)
    plan = sampler.plan(table, y)
    built = plan.apply(table)
    assert built.dtypes.equals(table.dtypes)
    assert_array_equal(built["id"], plan.source)
    assert_array_equal(built[1].isna(), plan.source % 9 == 0)
    assert_array_equal(built[0] != X[plan.source, 0], plan.is_synthetic)
    assert len(plan.labels) == len(built)


@makers_of_rows
def test_categories_in_a_numeric_array_are_copied(backend, kind):
    X, y = KINDS[kind]()
    X[:, 1] = X[:, 1] > 0
    sampler = TableSampler(kind(random_state=0), categorical=[1])
    X_new, _ = resample(sampler, X, y, backend)
    assert set(X_new[:, 1]) == {0, 1}
    with gpuimb.config_context(backend="cpu"):
        assert_array_equal(X_new, sampler.fit_resample(X, y)[0])


@every_kind
def test_in_a_pipeline_with_weights(kind):
    sampler, (X, y), resampled = case(kind)
    weights = np.arange(len(X)) % 3 + 1.0
    model = make_pipeline(sampler, Ridge()).fit(X, y, ridge__sample_weight=weights)
    by_hand = Ridge().fit(*resampled, sample_weight=weights[sampler.plan(X, y).source])
    assert_allclose(model.predict(X), by_hand.predict(X))


@makers_of_rows
def test_a_subclass_with_its_own_code_gets_the_real_y(kind):
    class Halved(kind):
        def _fit_resample(self, X, y):
            return super()._fit_resample(X[::2], y[::2])

    X, y = KINDS[kind](600)
    expected = kind(random_state=0).fit_resample(X[::2], y[::2])[1]
    assert_array_equal(Halved(random_state=0).fit_resample(X, y)[1], expected)


@makers_of_rows
def test_streaming_holds_no_copy_of_x(kind):
    X, y = KINDS[kind](6000, width=700)

    def stream():
        for _ in kind(random_state=0).plan(X, y).batches(X, 50):
            pass

    assert peak_of(stream) < 16 * MIB <= X.nbytes / 2


def test_a_class_sampler_names_the_right_module():
    with pytest.raises(ValueError, match=r"gpuimb\.multilabel"):
        SMOTE().fit_resample(*tagged())
    with pytest.raises(ValueError, match=r"gpuimb\.regression"):
        SMOTE().fit_resample(*heavy_tailed())
    with pytest.raises((TypeError, ValueError), match="smote"):
        SMOTEENN(smote=regression.SMOTER()).fit_resample(*overlapping())


def draws(seed):
    rng = np.random.RandomState(seed)
    shares = 1 / np.arange(1, 1001)
    ranks = rng.choice(1000, 1000, p=shares / shares.sum())
    amounts = np.rint(rng.lognormal(4, 1, 1000))
    quantities = {
        "amounts": amounts,
        "integers": amounts.astype(int),
        "cents": np.rint(rng.lognormal(10, 1, 1000)),
        "mostly zero": amounts * (rng.rand(1000) < 0.3),
    }
    classes = {
        "ids by frequency": ranks,
        "ids at random": rng.permutation(1000)[ranks],
        "postcodes": rng.randint(10_000, 99_999, 1000)[ranks],
        "encoded": np.unique(amounts, return_inverse=True)[1],
        "equal classes": np.arange(1000) % 200 * 10,
        "text": amounts.astype(str),
        "categories": pd.Series(amounts, dtype="category"),
    }
    return quantities, classes


@pytest.mark.parametrize("seed", range(5))
def test_amounts_get_a_warning_and_many_classes_get_none(seed):
    X, (quantities, classes) = np.zeros((1000, 1)), draws(seed)
    for y in quantities.values():
        with pytest.warns(ResamplingWarning, match=r"looks like a quantity.*gpuimb\.regression"):
            RandomUnderSampler().fit_resample(X, y)
    for y in classes.values():
        RandomUnderSampler().fit_resample(X, y)  # a warning would be an error
