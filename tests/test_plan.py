"""Plans: what they say, their batches, and pickling."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuimb import FunctionSampler
from gpuimb import over_sampling as over
from gpuimb._core.arrays import device_of, to_host
from gpuimb.plan import Plan
from gpuimb.regression import SMOTER
from gpuimb.under_sampling import ImportanceUnderSampler
from tests.cases import (
    counts_may_miss,
    every_sampler,
    heavy_tailed,
    overlapping,
    resample,
    sampler_named,
)
from tests.containers.kinds import OF_OTHER_GPU_LIBRARIES, ON_HOST, description_of, values_of
from tests.optional import Optional

pd, da = Optional("pandas"), Optional("dask.array")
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
    if name not in ("GeometricSMOTE", "PolynomialFitSMOTE"):  # they add noise, or have no partner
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


@pytest.mark.parametrize("kind", [*ON_HOST, "cudf"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_come_in_the_inputs_container(kind, shuffle):
    given = (ON_HOST | OF_OTHER_GPU_LIBRARIES)[kind](X)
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
        plan.__setstate__({**FORMAT_1, "format": 4})


@pytest.mark.parametrize("name", ["RandomUnderSampler", "NearMiss-1", "SMOTE", "SMOTEENN"])
def test_in_input_order(backend, name):
    plan = sampler_named(name).plan(backend(X), backend(y))
    order = np.argsort(to_host(plan.source), kind="stable")
    assert (np.diff(order) < 0).any()
    ordered = plan.in_input_order()
    for each in ordered, pickle.loads(pickle.dumps(ordered)):
        assert_array_equal(
            to_host(each.apply(backend(X))), resample(sampler_named(name), X, y, backend)[0][order]
        )
        for part in "source", "partner", "labels":
            assert_array_equal(to_host(getattr(each, part)), to_host(getattr(plan, part))[order])


@pytest.mark.parametrize("name", ["RandomUnderSampler", "SMOTE"])
def test_in_input_order_on_dask(name):
    X_dask = da.from_array(X, (40, -1))
    ours, expected = (sampler_named(name).plan(rows, y).in_input_order() for rows in (X_dask, X))
    assert_array_equal(ours.apply(X_dask).compute(), expected.apply(X))
    assert_array_equal(ours.labels.compute(), expected.labels)


def test_under_sampled_events_keep_their_time_order():
    events = pd.DataFrame(X, pd.date_range("2024-01-01", periods=len(X)))
    plan = sampler_named("RandomUnderSampler").plan(events, pd.Series(y, events.index))
    ordered = plan.in_input_order()
    assert ordered.apply(events).equals(plan.apply(events).sort_index())
    assert ordered.labels.equals(plan.labels.sort_index())


def test_centroids_have_no_input_order():
    with pytest.raises(ValueError, match="voting='hard'"):
        sampler_named("ClusterCentroids").plan(X, y).in_input_order()


@pytest.mark.parametrize("label", [int, str, lambda row: (row % 3, str(row))])
def test_a_shuffled_frame_is_refused(label):
    frame = pd.DataFrame(X).set_axis(pd.Index(list(map(label, range(len(X))))))
    shuffled, made = frame.sample(frac=1, random_state=0), sampler_named("SMOTE").plan(frame, y)
    for plan in made, pickle.loads(pickle.dumps(made)):
        for use in plan.apply, plan.carry, partial(plan.batches, batch_size=9):
            with pytest.raises(ValueError, match="in another order"):
                use(shuffled)
            for same in frame.copy(), frame.set_axis(range(5, 155)), X:
                use(same)


def test_a_column_of_the_frame_as_it_was_before_a_shuffle_is_refused():
    before = pd.DataFrame(X).assign(label=y)
    plan = sampler_named("SMOTE").plan(after := before.sample(frac=1, random_state=0), "label")
    with pytest.raises(ValueError, match=r"values\.loc\[index\]"):
        plan.carry(before.label)
    for values in before.label.loc[after.index], after.label.to_numpy():
        assert_array_equal(plan.carry(values), plan.labels)


def test_carried_values_are_never_guessed_to_be_the_inputs_or_the_outputs():
    rows, amounts = heavy_tailed()
    plan, ids = SMOTER(random_state=0).plan(rows, amounts), np.arange(len(rows))
    assert len(plan) == len(rows)
    with pytest.raises(ValueError, match="carry_for"):
        plan.batches(rows, 50, carry=ids)

    def carried(values, **side):
        return np.concatenate([batch[2] for batch in plan.batches(rows, 50, carry=values, **side)])

    assert_array_equal(carried(ids, carry_for="input"), plan.source)
    assert_array_equal(carried(ids, carry_for="output"), ids)
    assert_array_equal(carried(plan.carry(ids)), plan.source)


def test_weights_follow_their_rows_into_the_inputs_order():
    plan = ImportanceUnderSampler(0.8, random_state=0).plan(X, y)
    ordered, by_row = plan.in_input_order(), dict(zip(plan.source, plan.weights, strict=True))
    assert (np.diff(ordered.source) > 0).all()
    assert ordered.weights.tolist() == [by_row[row] for row in ordered.source]


def test_weights_that_are_carried_come_once_in_a_batch():
    plan = ImportanceUnderSampler(random_state=0).plan(*overlapping(600, (0.97,)))
    rows = overlapping(600, (0.97,))[0]
    _, _, weights = next(iter(plan.batches(rows, len(plan), shuffle=False, carry=plan.weights)))
    assert_array_equal(weights, plan.weights)


def test_rows_with_noise_added_keep_their_sources():
    plan = over.RandomOverSampler(shrinkage=0.5, random_state=0).plan(X, y)
    ordered = plan.in_input_order()
    assert_array_equal(ordered.source, np.sort(plan.source))
