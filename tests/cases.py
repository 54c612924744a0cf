"""Data and samplers that many tests share. A new sampler takes one line in SAMPLERS."""

from importlib import import_module

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from gpuimb import combine
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import to_host

_KMEANS = KMeans(4, n_init=1, random_state=0)
SAMPLERS = {
    "RandomOverSampler": over.RandomOverSampler(),
    "RandomOverSampler-shrinkage": over.RandomOverSampler(shrinkage=0.7),
    "SMOTE": over.SMOTE(),
    "BorderlineSMOTE-1": over.BorderlineSMOTE(),
    "BorderlineSMOTE-2": over.BorderlineSMOTE(kind="borderline-2"),
    "ADASYN": over.ADASYN(),
    "SVMSMOTE": over.SVMSMOTE(),
    "KMeansSMOTE": over.KMeansSMOTE(kmeans_estimator=_KMEANS, cluster_balance_threshold=0.02),
    "WKSMOTE": over.WKSMOTE(),
    "GeometricSMOTE": over.GeometricSMOTE(),
    "SafeLevelSMOTE": over.SafeLevelSMOTE(),
    "ProWSyn": over.ProWSyn(),
    "PolynomialFitSMOTE": over.PolynomialFitSMOTE(),
    "SMOTEIPF": combine.SMOTEIPF(n_folds=3, patience=1, tolerance=0.2),
    "RandomUnderSampler": under.RandomUnderSampler(),
    "TomekLinks": under.TomekLinks(),
    "NearMiss-1": under.NearMiss(),
    "NearMiss-2": under.NearMiss(version=2),
    "NearMiss-3": under.NearMiss(version=3),
    "OneSidedSelection": under.OneSidedSelection(),
    "CondensedNearestNeighbour": under.CondensedNearestNeighbour(),
    "EditedNearestNeighbours": under.EditedNearestNeighbours(),
    "RepeatedEditedNearestNeighbours": under.RepeatedEditedNearestNeighbours(),
    "AllKNN": under.AllKNN(),
    "NeighbourhoodCleaningRule": under.NeighbourhoodCleaningRule(),
    "ClusterCentroids": under.ClusterCentroids(estimator=_KMEANS),
    "InstanceHardnessThreshold": under.InstanceHardnessThreshold(estimator=LogisticRegression()),
    "SMOTEENN": combine.SMOTEENN(),
    "SMOTETomek": combine.SMOTETomek(),
}
_OURS_ALONE = (
    "WKSMOTE",
    "GeometricSMOTE",
    "SafeLevelSMOTE",
    "ProWSyn",
    "PolynomialFitSMOTE",
    "SMOTEIPF",
)
SHARED = [name for name in SAMPLERS if name not in _OURS_ALONE]  # with the peer

every_sampler = pytest.mark.parametrize("name", SAMPLERS)
counts_may_miss = pytest.mark.filterwarnings("ignore::gpuimb.exceptions.ResamplingWarning")


def sampler_named(name, seed=0, **parameters):
    sampler = clone(SAMPLERS[name]).set_params(**parameters)
    return sampler.set_params(random_state=seed) if hasattr(sampler, "random_state") else sampler


def peer_of(sampler):
    package = type(sampler).__module__.split(".")[1]
    kind = getattr(import_module(f"imblearn.{package}"), type(sampler).__name__)
    ours = clone(sampler).get_params(deep=False)
    return kind(**{name: ours[name] for name in kind._get_param_names()})


def overlapping(n=200, weights=(0.8,), seed=0, dtype=np.float64, width=5):
    """Tie-free classes that overlap, so that every method has work to do."""
    X, y = make_classification(
        n,
        width,
        n_informative=4,
        n_redundant=0,
        n_classes=len(weights) + 1,
        weights=list(weights),
        class_sep=0.8,
        random_state=seed,
    )
    return X.astype(dtype), y


def tied(n=150, n_classes=3, seed=0, levels=6):
    """A small lattice, full of equal distances and of identical rows with different labels."""
    rng = np.random.RandomState(seed)
    X = rng.randint(levels, size=(n, 3)).astype(np.float32)
    score = X.sum(axis=1) + rng.normal(0, 1.5, n)
    return X, np.searchsorted(np.quantile(score, [0.55, 0.85][3 - n_classes :]), score)


def tagged(n=200, width=3):
    """Rows that bear some of six labels, of which the last three are rare."""
    rng = np.random.RandomState(0)
    X = rng.randn(n, width)
    scores = X[:, :3] @ rng.randn(3, 6) + rng.randn(n, 6)
    ranks = scores.argsort(axis=0).argsort(axis=0)
    return X, (ranks < n * np.array([0.6, 0.45, 0.3, 0.07, 0.06, 0.04])).astype(np.int64)


def heavy_tailed(n=200, width=3):
    """A target with outliers on both sides."""
    rng = np.random.RandomState(0)
    X = rng.randn(n, width)
    return X, np.sinh(X[:, 0] + 0.5 * rng.randn(n))


def resample(sampler, X, y, place=np.asarray):
    return tuple(map(to_host, sampler.fit_resample(place(X), place(y))))
