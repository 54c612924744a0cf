"""Members are fitted on codes, and their parameters still name the user's labels."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from gpuimb.combine import SMOTETomek
from gpuimb.over_sampling import SMOTE, SVMSMOTE, RandomOverSampler
from gpuimb.pipeline import make_pipeline
from gpuimb.under_sampling import OneSidedSelection, RandomUnderSampler
from tests.cases import counts_may_miss, overlapping
from tests.model_cases import WITH_A_LEARNER, ensemble_named, rusboost_may_stop

pytestmark = [counts_may_miss, rusboost_may_stop]

X, y = overlapping(200)


def tree(class_weight=None):
    return DecisionTreeClassifier(max_depth=2, class_weight=class_weight)


def table(name, labels, **parameters):
    return ensemble_named(name, **parameters).fit(X, np.array(labels)[y]).predict_proba(X)


@pytest.mark.parametrize("name", WITH_A_LEARNER)
@pytest.mark.parametrize(
    ("labels", "weights"), [((1, 2), {1: 3}), ((1, 2), {1: 3, 2: 1}), (("a", "b"), {"a": 3})]
)
def test_class_weight(name, labels, weights):
    expected = table(name, (0, 1), estimator=tree({0: 3}))
    assert_array_equal(table(name, labels, estimator=tree(weights)), expected)


NESTED = {
    "booster": lambda a, b: {"estimator": AdaBoostClassifier(tree({a: 3}), n_estimators=2)},
    "grid": lambda a, b: {"estimator": GridSearchCV(tree(), {"class_weight": [{a: 3}]}, cv=2)},
    "grid of steps": lambda a, b: {
        "estimator": GridSearchCV(
            make_pipeline(tree()),
            [{"decisiontreeclassifier": [tree({a: 3}).set_params(random_state=0)]}],
            cv=2,
        )
    },
    "constant": lambda a, b: {"estimator": DummyClassifier(strategy="constant", constant=a)},
    "function": lambda a, b: {
        "estimator": make_pipeline(
            RandomUnderSampler(sampling_strategy=lambda y: {a: int((y == a).sum()) // 2}), tree()
        )
    },
    "sampler's model": lambda a, b: {"sampler": SVMSMOTE(svm_estimator=SVC(class_weight={a: 3}))},
    "sampler's sampler": lambda a, b: {
        "sampler": SMOTETomek(smote=SMOTE(sampling_strategy={b: 99}))
    },
    "shrinkage": lambda a, b: {"sampler": RandomOverSampler(shrinkage={b: 0.5})},
}


@pytest.mark.parametrize("case", NESTED)
def test_nested_parameters(case):
    expected = table("bagging", (0, 1), **NESTED[case](0, 1))
    assert_array_equal(table("bagging", (1, 2), **NESTED[case](1, 2)), expected)


@pytest.mark.parametrize(
    "learner", [tree({0: 3, 1: 1}), OneVsRestClassifier(tree({1: 3}))], ids=["codes", "one-vs-rest"]
)
def test_weights_that_are_meant_for_codes_stay(learner):
    expected = table("bagging", (0, 1), estimator=learner)
    assert_array_equal(table("bagging", (1, 2), estimator=learner), expected)


def test_a_fold_may_lack_a_named_class():
    expected = table("bagging", (0, 1), estimator=tree({0: 3}))
    assert_array_equal(table("bagging", (1, 2), estimator=tree({1: 3, 2: 1, 7: 2})), expected)


def test_an_unknown_label_is_refused():
    with pytest.raises(ValueError, match=r"class_weight names \[7\].*\[1, 2\]"):
        table("bagging", (1, 2), estimator=tree({7: 3}))


def test_the_users_learner_is_left_alone():
    model = ensemble_named("bagging", estimator=tree({1: 3})).fit(X, y + 1)
    assert pickle.loads(pickle.dumps(model)).estimator.class_weight == {1: 3}


class Constant(KNeighborsClassifier):
    def __init__(self, constant, n_neighbors=1):
        super().__init__(n_neighbors)
        self.constant = constant

    def predict(self, X):
        return np.full(len(X), self.constant)


def test_a_samplers_own_voters():
    def kept(first):
        sampler = OneSidedSelection(n_neighbors=clone(Constant(first)), random_state=0)
        return sampler.fit_resample(X, y + first)[0]

    assert_array_equal(kept(1), kept(0))
