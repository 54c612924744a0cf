"""A target is met, or the user is told why not. With `ensure_counts` it is always met."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.exceptions import ResamplingWarning
from tests.cases import SAMPLERS, counts_may_miss, overlapping, resample, sampler_named

FAMILY = [
    over.SMOTE(),
    over.BorderlineSMOTE(),
    over.BorderlineSMOTE(kind="borderline-2"),
    over.ADASYN(),
    over.SVMSMOTE(),
    over.KMeansSMOTE(k_neighbors=5),
    over.WKSMOTE(),
    over.SMOTENC([0]),
    over.SMOTEN(),
]
family = pytest.mark.parametrize("sampler", FAMILY, ids=repr)
SEPARATED = make_blobs([300, 30], centers=[[0, 0], [50, 50]], random_state=0)


def with_class_of(size):
    X, y = overlapping(150)
    y[np.flatnonzero(y == 0)[:size]] = 2
    return X, y


@counts_may_miss
@family
@pytest.mark.parametrize(
    "data",
    [SEPARATED, overlapping(), with_class_of(4), with_class_of(1), overlapping(9, (0.7,))],
    ids=["separated", "overlapping", "tiny class", "one row", "nine rows"],
)
def test_ensure_counts_ends_exactly_on_target(backend, sampler, data):
    sampler = clone(sampler).set_params(ensure_counts=True, random_state=0)
    sizes = np.bincount(resample(sampler, *data, backend)[1])
    assert (sizes == np.bincount(data[1]).max()).all()


# Borderline-2 takes its partners from every class.
@pytest.mark.parametrize("sampler", [s for s in FAMILY if "borderline-2" not in repr(s)], ids=repr)
def test_a_tiny_class_is_named_with_both_ways_out(sampler):
    X, y = with_class_of(4)
    X[y == 2] = X[y == 2][0] + np.arange(4)[:, None] / 100  # together, so that they are sources
    with pytest.raises(ValueError, match=r"class 2 has 4 rows.*_neighbors=5.*3.*ensure_counts"):
        clone(sampler).fit_resample(np.rint(100 * X), y)


@pytest.mark.parametrize(
    ("sampler", "data", "message"),
    [
        (over.SMOTE(), with_class_of(4), "uses 3 for it"),
        (over.SMOTE(), with_class_of(1), "copies its one row"),
        (over.SMOTE(sampling_strategy={0: 5, 1: 99}), overlapping(), "leaves it alone"),
        (over.ADASYN(), SEPARATED, "plain SMOTE"),
        (over.BorderlineSMOTE(), SEPARATED, "plain SMOTE"),
    ],
)
def test_ensure_counts_says_what_it_did(sampler, data, message):
    with pytest.warns(ResamplingWarning, match=message):
        sampler.set_params(ensure_counts=True).fit_resample(*data)


@pytest.mark.parametrize(
    ("sampler", "data", "message"),
    [
        (over.BorderlineSMOTE(), SEPARATED, "none of its 30 rows is on a border.*ensure_counts"),
        (over.SVMSMOTE(random_state=0), SEPARATED, "not the 300 asked for.*ensure_counts"),
        (under.NearMiss(version=3), SEPARATED, "raise n_neighbors_ver3"),
        (
            under.EditedNearestNeighbours(sampling_strategy="all"),
            with_class_of(3),
            "all 3 rows of class 2",
        ),
    ],
)
def test_a_missed_target_warns_once_at_the_callers_line(sampler, data, message):
    with pytest.warns(ResamplingWarning, match=message) as caught:
        sampler.fit_resample(*data)
    assert [warning.filename for warning in caught] == [__file__]


def test_methods_with_no_seeds_raise_with_the_numbers_seen():
    with pytest.raises(RuntimeError, match=r"none of its 30 rows.*Use SMOTE"):
        over.ADASYN().fit_resample(*SEPARATED)
    with pytest.raises(RuntimeError, match=r"best share among 8 clusters is 0\.\d+.*threshold"):
        over.KMeansSMOTE(random_state=0).fit_resample(*overlapping(1000, (0.98,)))


@pytest.mark.parametrize(
    ("sampler", "ratio", "sizes"),
    [
        (over.SMOTE(), 0.07, [100, 45, 12, 7]),
        (over.SMOTE(), 0.125, [100, 45, 13, 13]),
        (over.RandomOverSampler(), 1.0, [100] * 4),
        (over.ADASYN(), 0.01, [100, 45, 12, 6]),
        (under.RandomUnderSampler(), 0.1, [60, 45, 12, 6]),
        (under.NearMiss(), 0.35, [17, 17, 12, 6]),
        (under.RandomUnderSampler(), np.float32(0.1), [60, 45, 12, 6]),
        (under.RandomUnderSampler(), 1 / 3, [18, 18, 12, 6]),
        (under.ClusterCentroids(), 1e-12, [100, 45, 12, 6]),
    ],
)
def test_a_ratio_on_several_classes(sampler, ratio, sizes):
    X, y = make_blobs([100, 45, 12, 6], random_state=0)
    _, y_new = clone(sampler).set_params(sampling_strategy=ratio).fit_resample(X, y)
    assert np.bincount(y_new).tolist() == sizes


@counts_may_miss
@pytest.mark.parametrize(
    "name", [name for name, s in SAMPLERS.items() if s._sampling_type != "clean-sampling"]
)
def test_a_ratio_that_several_classes_meet_makes_no_rows(name):
    X, y = overlapping(weights=(0.5, 0.3))
    X_new, _ = sampler_named(name, sampling_strategy=0.1).fit_resample(X, y)
    assert set(X_new[:, 0]) <= set(X[:, 0])
    assert len(X_new) == len(X) or name in ("SMOTEENN", "SMOTETomek", "SMOTEIPF")


@pytest.mark.parametrize("ratio", [0.1, 0.101])
def test_a_ratio_that_is_already_met_adds_nothing(ratio):
    assert len(over.SMOTE(sampling_strategy=ratio).fit_resample(*SEPARATED)[0]) == 330
