"""imbalanced-learn, plain, with scikit-learn-intelex, and with the searches that plug into it."""

import importlib
import pickle
from importlib.util import find_spec

import numpy as np
from scipy.spatial import cKDTree
from sklearn.base import BaseEstimator

# For each sampler, the parameters that take a neighbours object, and its n_neighbors.
SOCKETS = {
    "SMOTE": {"k_neighbors": 6},
    "BorderlineSMOTE": {"k_neighbors": 6, "m_neighbors": 11},
    "ADASYN": {"n_neighbors": 6},
    "NearMiss": {"n_neighbors": 3, "n_neighbors_ver3": 3},
    "EditedNearestNeighbours": {"n_neighbors": 4},
    "RepeatedEditedNearestNeighbours": {"n_neighbors": 4},
    "AllKNN": {"n_neighbors": 4},
}


class _Plug(BaseEstimator):
    def __init__(self, n_neighbors=5, n_jobs=None):
        self.n_neighbors, self.n_jobs = n_neighbors, n_jobs

    def kneighbors(self, X, n_neighbors=None, return_distance=True):
        distances, indices = self._search(X, n_neighbors or self.n_neighbors)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(self, X):
        raise NotImplementedError("imbalanced-learn asks for this method but never calls it")


class KDTree(_Plug):
    def fit(self, X, y=None):
        self.tree_ = cKDTree(X)
        return self

    def _search(self, X, k):
        return self.tree_.query(X, list(range(1, k + 1)), workers=-1)


class Faiss(_Plug):
    """Float32 and the expanded distance, so not exact."""

    def fit(self, X, y=None):
        self.index_ = importlib.import_module("faiss").IndexFlatL2(X.shape[1])
        self.index_.add(np.ascontiguousarray(X, np.float32))
        return self

    def _search(self, X, k):
        squared, indices = self.index_.search(np.ascontiguousarray(X, np.float32), k)
        return np.sqrt(squared.clip(0)), indices


def plain_peer(sampler):
    """The peer's sampler with the same parameters, on all cores, or None if it is absent."""
    if find_spec("imblearn") is None:
        return None
    package = importlib.import_module(f"imblearn.{type(sampler).__module__.split('.')[1]}")
    if type(sampler).__name__ == "WKSMOTE":
        return package.BorderlineSMOTE(random_state=0)
    kind = getattr(package, type(sampler).__name__)
    parameters = {**sampler.get_params(deep=False), "n_jobs": -1}
    return kind(**{name: parameters[name] for name in kind._get_param_names()})


def plugged_peers(sampler, n_features):
    plugs = {"FAISS": (Faiss, "faiss")}
    if n_features <= 16:  # wider, it is many times slower than the plain peer
        plugs["k-d tree"] = KDTree, "scipy"
    for name, (plug, module) in plugs.items():
        peer = plain_peer(sampler)
        if peer is None or find_spec(module) is None or getattr(peer, "version", 1) == 2:
            continue
        if type(peer).__name__ == "SMOTEENN":
            editor = importlib.import_module("imblearn.under_sampling").EditedNearestNeighbours
            yield name, peer.set_params(enn=editor(sampling_strategy="all", n_neighbors=plug(4)))
        elif sockets := SOCKETS.get(type(peer).__name__):
            yield name, peer.set_params(**{key: plug(k) for key, k in sockets.items()})


def _patched(pickled_peer):
    importlib.import_module("sklearnex").patch_sklearn(verbose=False)
    return pickle.loads(pickled_peer)


class WithIntelex:
    """Opens in a new process as the peer, with scikit-learn-intelex patched in beforehand."""

    def __init__(self, peer):
        self.pickled = pickle.dumps(peer)

    def __reduce__(self):
        return _patched, (self.pickled,)
