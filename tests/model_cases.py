"""Small ensembles and a recording learner, for the tests of models."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from gpuimb import ensemble

BOOSTER = AdaBoostClassifier(n_estimators=4)
ENSEMBLES = {
    "easy": ensemble.EasyEnsembleClassifier(3, BOOSTER),
    "easy-pooled": ensemble.EasyEnsembleClassifier(3, BOOSTER, aggregation="pooled"),
    "cascade-pooled": ensemble.BalanceCascadeClassifier(3, BOOSTER),
    "cascade": ensemble.BalanceCascadeClassifier(3, BOOSTER, aggregation="cascade"),
    "bagging": ensemble.BalancedBaggingClassifier(n_estimators=4),
    "forest": ensemble.BalancedRandomForestClassifier(4),
    "rusboost": ensemble.RUSBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=5),
    "rusboost-balanced": ensemble.RUSBoostClassifier(n_estimators=5, initial_weights="balanced"),
    "self-paced": ensemble.SelfPacedEnsembleClassifier(4),
    "wksmote": ensemble.WKSMOTEForestClassifier(param_grid={"n_estimators": [3]}, cv=2),
}
rusboost_may_stop = pytest.mark.filterwarnings("ignore:RUSBoost kept")
every_ensemble = pytest.mark.parametrize("name", ENSEMBLES)
WITH_A_LEARNER = [name for name, model in ENSEMBLES.items() if "estimator" in model.get_params()]


def ensemble_named(name, **parameters):
    return clone(ENSEMBLES[name]).set_params(**{"random_state": 0, **parameters})


def numbered(X):
    """With each row's number in a first column, by which a learner's rows can be traced."""
    return np.c_[np.arange(len(X)), X]


class Recorder(ClassifierMixin, BaseEstimator):
    """A logistic model on every column but the first, that keeps what it was fitted on."""

    def fit(self, X, y, sample_weight=None, tags=None):
        self.X_, self.y_, self.weights_, self.tags_ = np.asarray(X), y, sample_weight, tags
        self.model_ = LogisticRegression().fit(self.X_[:, 1:], y)
        self.classes_ = self.model_.classes_
        return self

    @property
    def rows_(self):
        return self.X_[:, 0].astype(int)

    def predict(self, X):
        return self.model_.predict(np.asarray(X)[:, 1:])

    def predict_proba(self, X):
        return self.model_.predict_proba(np.asarray(X)[:, 1:])


STREAMED_ENSEMBLES = {
    "EasyEnsemble": (ensemble.EasyEnsembleClassifier, {}),
    "bagging": (ensemble.BalancedBaggingClassifier, {"max_features": 0.8}),
    "forest": (ensemble.BalancedRandomForestClassifier, {"bootstrap": True}),
    "RUSBoost": (ensemble.RUSBoostClassifier, {"initial_weights": "balanced"}),
    "cascade": (ensemble.BalanceCascadeClassifier, {}),
    "self-paced": (ensemble.SelfPacedEnsembleClassifier, {}),
}


def streamed_ensemble(name):
    kind, parameters = STREAMED_ENSEMBLES[name]
    return kind(n_estimators=3, random_state=0, **parameters)
