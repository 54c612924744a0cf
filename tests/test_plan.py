"""Plans: what they say, their batches, and pickling."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuimb import FunctionSampler
from gpuimb import over_sampling as over
from gpuimb._core.arrays import device_of, to_host
from gpuimb.plan import Plan
from tests.cases import counts_may_miss, every_sampler, overlapping, resample, sampler_named
from tests.containers import ON_HOST, description_of, values_of

pytestmark = counts_may_miss
X, y = overlapping(150, (0.55, 0.15))


@every_sampler
def test_a_plan_describes_builds_streams_and_pickles_the_output(backend, name):
    sampler = sampler_named(name)
    X_new, y_new = resample(sampler, X, y, backend)
    plan = sampler.plan(backend(X), backend(y))
    per_row = plan.source, plan.partner, plan.gap, plan.is_synthetic, plan.labels
    assert {device_of(values) for values in per_row} == {backend.device}
    source, partner, gap, is_new, labels = map(to_host, per_row)
    assert len(plan) == len(X_new)
    assert_array_equal(labels, y_new)
    assert_array_equal(X_new[~is_new], X[source[~is_new]])
    moved = partner >= 0
    expected = X[source] + gap[:, None] * (X[partner] - X[source])
    assert_allclose(X_new[moved], expected[moved], atol=1e-12)
    assert not gap[~moved].any()
    assert is_new[moved].all()

    batches = list(plan.batches(backend(X), 47))
    assert {device_of(part) for batch in batches for part in batch} == {backend.device}
    assert [len(rows) for rows, _ in batches[:-1]] == [47] * (len(batches) - 1)
    assert_array_equal(np.concatenate([to_host(rows) for rows, _ in batches]), X_new)

    order = np.random.RandomState(3).permutation(len(plan))
    shuffled = zip(*plan.batches(backend(X), 47, shuffle=True, random_state=3), strict=True)
    for parts, whole in zip(shuffled, (X_new, y_new), strict=True):
        assert_array_equal(np.concatenate([to_host(part) for part in parts]), whole[order])

    stored = pickle.dumps(plan)
    assert b"cupy" not in stored
    assert_array_equal(pickle.loads(stored).apply(X), X_new)
    assert_array_equal(pickle.loads(stored).labels, y_new)


@every_sampler
def test_a_fitted_sampler_holds_no_device_array_and_no_copy_of_x(backend, name):
    sampler, wide = sampler_named(name), np.tile(X, 40)
    sampler.fit_resample(backend(wide), backend(y))
    stored = pickle.dumps(sampler)
    assert b"cupy" not in stored
    assert name == "SVMSMOTE" or len(stored) < wide.nbytes / 4  # an SVM keeps its vectors
    assert pickle.loads(stored).sampling_strategy_ == sampler.sampling_strategy_


@pytest.mark.parametrize("kind", ON_HOST)
@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_come_in_the_inputs_container(kind, shuffle):
    given = ON_HOST[kind](X)
    plan = sampler_named("SMOTETomek").plan(given, y)
    batches = [rows for rows, _ in plan.batches(given, 100, shuffle=shuffle, random_state=0)]
    assert all(description_of(rows) == description_of(given) for rows in batches)
    order = np.random.RandomState(0).permutation(len(plan)) if shuffle else slice(None)
    assert_array_equal(np.concatenate(list(map(values_of, batches))), plan.apply(X)[order])


def test_carry_follows_the_source_rows(backend):
    plan, weights = sampler_named("SMOTEENN").plan(backend(X), y), np.arange(150) / 2
    for place in backend, np.asarray:
        carried = plan.carry(place(weights))
        assert device_of(carried) == device_of(place(weights))
        assert_array_equal(to_host(carried), to_host(plan.source) / 2)


def test_misuse():
    plan = sampler_named("SMOTE").plan(X, y)
    with pytest.raises(ValueError, match="Pass the same X"):
        plan.apply(X[:, :2])
    with pytest.raises(ValueError, match="one for each input row"):
        plan.carry([1, 2])
    with pytest.raises(ValueError, match="batch_size"):
        plan.batches(X, 0)
    with pytest.raises(ValueError, match="voting='hard'"):
        sampler_named("ClusterCentroids").plan(X, y).carry(y)
    with pytest.raises(TypeError, match="carry"):
        over.SMOTE().fit_resample(X, y, sample_weight=y)
    assert not hasattr(FunctionSampler(), "plan")


FORMAT_1 = {
    "format": 1,
    "blocks": [
        ("take", {"source": slice(0, 3)}),
        (
            "blend",
            {
                "source": np.array([1]),
                "partner": np.array([2]),
                "gap": np.array([0.25]),
                "donors": None,
            },
        ),
        ("values", {"source": np.array([0]), "values": np.array([[9.0]]), "has_source": False}),
    ],
    "order": np.array([4, 3, 0]),
    "layout": {"numeric": None, "categorical": (), "dtype": "float64", "gaps": False},
    "input_shape": (3, 1),
    "names": None,
    "keeps_index": False,
    "input_codes": np.array([0, 1, 1], np.int32),
    "exemplars": np.array(["no", "yes"]),
    "index": None,
}


def test_format_1_opens_and_a_later_format_is_refused():
    plan = Plan.__new__(Plan)
    plan.__setstate__(FORMAT_1)
    assert plan.apply([[0.0], [4.0], [8.0]]) == [[9.0], [5.0], [0.0]]
    assert plan.labels.tolist() == ["no", "yes", "no"]
    with pytest.raises(ValueError, match="newer gpuimb"):
        plan.__setstate__({**FORMAT_1, "format": 2})
