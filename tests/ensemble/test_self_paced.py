import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from gpuimb.ensemble import SelfPacedEnsembleClassifier
from gpuimb.ensemble._self_paced import _quotas
from tests.cases import overlapping


@pytest.mark.parametrize("shares", [(0.98,), (0.6, 0.38)])
def test_each_bin_gives_its_share_by_the_definition(shares):
    X, y = overlapping(6000, shares)
    model = SelfPacedEnsembleClassifier(6, LogisticRegression(), n_bins=3, random_state=0).fit(X, y)
    sizes, tables = np.bincount(y), [member.predict_proba(X) for member in model]
    for i, subset in enumerate(model.subsets_):
        assert len(set(subset)) == len(subset)
        assert set(np.bincount(y[subset])) == {sizes.min()}
        for code in np.flatnonzero(sizes > sizes.min()) if i else ():
            rows = np.flatnonzero(y == code)
            hardness = 1 - np.mean(tables[:i], axis=0)[rows, code]
            bins = np.digitize(hardness, np.linspace(hardness.min(), hardness.max(), 4)[1:-1])
            weights = np.array(
                [1 / (hardness[bins == b].mean() + np.tan(np.pi * i / 12)) for b in range(3)]
            )
            drawn = np.bincount(bins[np.isin(rows, subset)])
            assert_allclose(drawn, sizes.min() * weights / weights.sum(), atol=1)
    assert_allclose(model.predict_proba(X), np.mean(tables, axis=0))


@pytest.mark.parametrize(
    ("weights", "sizes", "n", "expected"),
    [
        ([1, 1, 2], [9, 9, 9], 8, [2, 2, 4]),
        ([1, 1, 2], [9, 0, 9], 9, [3, 0, 6]),
        ([1, 1, 2], [9, 9, 2], 8, [3, 3, 2]),
        ([1, 2, 9], [9, 4, 1], 10, [5, 4, 1]),
        ([1, 1, 1], [9, 9, 9], 4, [2, 1, 1]),
    ],
)
def test_other_bins_make_up_for_a_short_one(weights, sizes, n, expected):
    assert_array_equal(_quotas(np.array(weights, float), np.array(sizes), n), expected)


def test_equal_hardness_draws_at_random():
    y = (np.arange(100) < 10).astype(int)
    model = SelfPacedEnsembleClassifier(3, random_state=0).fit(y[:, None], y)
    assert len({frozenset(rows) for rows in model.subsets_}) == 3
    assert_array_equal(model.predict(y[:, None]), y)
