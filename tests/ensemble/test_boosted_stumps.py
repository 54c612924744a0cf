"""Stumps fitted from one sort are the ones that scikit-learn fits."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from gpuimb import config_context
from gpuimb.backend.choice import backend_on
from gpuimb.backend.stumps import SortedColumns
from gpuimb.ensemble._boosted_stumps import fit_member
from gpuimb.exceptions import ResamplingWarning
from tests.cases import overlapping
from tests.kernels.forcing import using
from tests.model_cases import ensemble_named

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")

X, y = overlapping(300, (0.6,))
X3, y3 = overlapping(300, (0.4, 0.3))
RNG = np.random.RandomState(0)
CASES = {
    "plain": (X, y, None),
    "three classes, and codes that skip": (X3, 2 * y3, None),
    "weights with zeros": (X, y, RNG.rand(300) * (RNG.rand(300) < 0.7)),
    "integers": (np.rint(X).astype(int), y, None),
    "equal columns": (np.c_[X, -X, X], y, None),
    "constant columns": (np.c_[np.ones(300), X[:, 0], np.zeros(300)], y, None),
    "only constants": (np.ones((300, 2)), y, None),
    "tiny gaps": (X * 1e-7, y, None),
    "separable": (X + 99 * y[:, None], y, None),
    "few rows": (X[:12], y[:12], None),
}


@pytest.fixture(params=[False, True], ids=["plain", "compiled"])
def kernels(request):
    with nullcontext() if request.param else using(None):
        yield


def assert_same_boosters(ours, theirs):
    assert set(vars(ours)) == set(vars(theirs))
    assert_array_equal(ours.estimator_weights_, theirs.estimator_weights_)
    assert_array_equal(ours.estimator_errors_, theirs.estimator_errors_)
    for one, other in zip(ours, theirs, strict=True):
        assert one.get_params() == other.get_params()
        for name in "feature", "threshold", "n_node_samples", "missing_go_to_left":
            assert getattr(one.tree_, name)[0] == getattr(other.tree_, name)[0]
        for name in "value", "impurity", "weighted_n_node_samples", "n_node_samples":
            assert_allclose(getattr(one.tree_, name), getattr(other.tree_, name), atol=1e-9)


def check(case, place):
    X, y, weights = CASES[case]
    booster = AdaBoostClassifier(n_estimators=12, learning_rate=0.8, random_state=1)
    ours = fit_member(clone(booster), place(X), y, weights)
    assert_same_boosters(ours, booster.fit(X, y, weights))
    assert_array_equal(ours.predict_proba(X), booster.predict_proba(X))


@pytest.mark.parametrize("case", CASES)
def test_the_same_booster_as_scikit_learns(kernels, case):
    check(case, np.asarray)


@pytest.mark.parametrize("case", CASES)
def test_the_same_booster_from_the_device(gpu, case):
    check(case, gpu)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_rows", [2, 33, 34, 500])
def test_the_best_cut_and_its_lead_by_brute_force(kernels, n_classes, n_rows):
    rng = np.random.RandomState(n_rows)
    X, codes = rng.randn(n_rows, 7).round(1).astype(np.float32), np.arange(n_rows) % n_classes
    with config_context(working_memory=0.1):
        columns = SortedColumns(backend_on(None), X, codes)
    for _ in range(10):
        weights = rng.rand(n_rows) ** 4

        def purity(rows, weights=weights):
            return (np.bincount(codes[rows], weights[rows]) ** 2).sum() / weights[rows].sum()

        cuts = {
            (j, value): purity(column <= value) + purity(column > value)
            for j, column in enumerate(X.T)
            for value in np.unique(column)[:-1].tolist()
        }
        cut, (second, best) = columns.best_cut(weights), sorted(cuts.values())[-2:]
        assert cuts[cut.column, cut.below] == pytest.approx(best, abs=1e-12)
        assert cut.lead == pytest.approx(best - second, abs=1e-9)
        assert set(cut.left_rows) == set(np.flatnonzero(X[:, cut.column] <= cut.below))


@pytest.mark.parametrize("name", ["easy", "cascade"])
def test_scikit_learn_never_sorts_untied_rows(name):
    X, y = overlapping(1000, (0.7,))
    fit = DecisionTreeClassifier.fit
    with mock.patch.object(DecisionTreeClassifier, "fit", autospec=True, side_effect=fit) as spy:
        ensemble_named(name, estimator=None).fit(X, y)
    assert [len(call.args[1]) for call in spy.call_args_list] == [4] * 3


@pytest.mark.parametrize(
    "tree",
    [
        DecisionTreeClassifier(max_depth=1),
        DecisionTreeClassifier(max_depth=1, criterion="entropy"),
        DecisionTreeClassifier(max_depth=1, min_samples_leaf=90),
        DecisionTreeClassifier(max_depth=1, class_weight={0: 1.3}),
        DecisionTreeClassifier(max_depth=2),
        ExtraTreeClassifier(max_depth=1, splitter="best"),
    ],
)
def test_a_trees_own_parameters_count(tree):
    booster = AdaBoostClassifier(tree, n_estimators=6, random_state=0)
    assert_same_boosters(fit_member(clone(booster), X, y, None), booster.fit(X, y))


def test_what_cannot_be_boosted_is_named():
    with pytest.raises(ValueError, match="'n_estimators' parameter"):
        fit_member(AdaBoostClassifier(n_estimators=0), X, y, None)
    with pytest.raises(ValueError, match="no better than chance"):
        fit_member(AdaBoostClassifier(), np.ones((4, 1)), np.arange(4) % 2, None)
    with pytest.warns(ResamplingWarning, match="Lower learning_rate"):
        fit_member(AdaBoostClassifier(learning_rate=1e4, random_state=0), X, y, None)
