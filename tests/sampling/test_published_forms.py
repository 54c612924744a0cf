"""The options that give a paper's method where imbalanced-learn's differs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import to_host
from tests import definitions
from tests.cases import overlapping

X, y = overlapping()
MINORITY, MAJORITY = np.flatnonzero(y == 1), np.flatnonzero(y == 0)
TABLE = definitions.squared_distances(X, X)


def new_rows(sampler, place):
    plan = sampler.plan(place(X), place(y))
    return [to_host(values)[len(X) :] for values in (plan.source, plan.partner, plan.gap)]


def all_among_nearest(source, partner, rows):
    return (definitions.ranked(TABLE, source, rows, 5) == partner[:, None]).any(axis=1).all()


def test_cover_uses_every_row_as_evenly_as_can_be(backend):
    source, _, _ = new_rows(over.RandomOverSampler(cover=True, random_state=0), backend)
    whole, rest = divmod(len(MAJORITY) - len(MINORITY), len(MINORITY))
    counts = sorted(np.bincount(source, minlength=len(X))[MINORITY])
    assert counts == [whole] * (len(MINORITY) - rest) + [whole + 1] * rest


def test_n_per_sample(backend):
    source, partner, _ = new_rows(over.SMOTE(n_per_sample=7, random_state=0), backend)
    assert_array_equal(source, np.repeat(MINORITY, 7))
    assert all_among_nearest(source, partner, MINORITY)


@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.0])
def test_alpha_shares_partners_between_the_classes(backend, alpha):
    sampler = over.BorderlineSMOTE(kind="borderline-2", alpha=alpha, random_state=0)
    source, partner, gap = new_rows(sampler, backend)
    own = y[partner] == 1
    assert own.sum() == round(alpha * len(source))
    assert np.isin(source, sampler.in_danger_indices[1]).all()
    for side, rows, reach in (own, MINORITY, 1), (~own, MAJORITY, 0.5):
        if side.any():
            assert all_among_nearest(source[side], partner[side], rows)
            assert 0.8 * reach < gap[side].max() < reach


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (over.SMOTE(n_per_sample=2, sampling_strategy=0.5), "both set"),
        (over.BorderlineSMOTE(alpha=0.5), "borderline-2"),
        (under.NearMiss(shortlist_only=True), "version=3"),
    ],
)
def test_an_option_is_never_silently_ignored(sampler, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(X, y)
