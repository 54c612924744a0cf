"""Use an installed gpuimb that has no optional package beside it. Prints the main job's digest."""

import hashlib
import inspect
import sys
import warnings
from importlib.resources import files
from importlib.util import find_spec

import numpy as np
from sklearn.datasets import make_classification

import gpuimb
from gpuimb import combine, multilabel, over_sampling, regression, under_sampling
from gpuimb.backend.cuda.launch import source_of
from gpuimb.exceptions import BackendError, ResamplingWarning

MAIN = [
    over_sampling.SMOTE(random_state=0),
    over_sampling.BorderlineSMOTE(random_state=0),
    under_sampling.TomekLinks(),
    under_sampling.EditedNearestNeighbours(),
    combine.SMOTEENN(random_state=0),
    over_sampling.WKSMOTE(random_state=0),
]
PARAMETERS = {
    "SMOTENC": {"categorical_features": [0]},
    "KMeansSMOTE": {"cluster_balance_threshold": 0.01},
}


def main_job(X: np.ndarray, y: np.ndarray) -> str:
    digest = hashlib.sha256()
    for sampler in MAIN:
        X_new, y_new = sampler.fit_resample(X, y)
        assert len(X_new) == len(y_new) != len(y), sampler
        digest.update(X_new.tobytes() + y_new.tobytes())
    return digest.hexdigest()


def check_every_sampler() -> None:
    X, y = make_classification(400, weights=[0.94], class_sep=0.5, random_state=0)
    X[:, 0] = X[:, 0] > 0
    targets = dict.fromkeys([over_sampling, under_sampling, combine], y)
    targets |= {multilabel: np.c_[y, X[:, 1] > 0, X[:, 2] > 0], regression: np.exp(X[:, 3])}
    for module, target in targets.items():
        for name, kind in inspect.getmembers(module, lambda item: hasattr(item, "fit_resample")):
            X_new, y_new = kind(**PARAMETERS.get(name, {})).fit_resample(X, target)
            assert len(X_new) == len(y_new), name
            assert not np.array_equal(X_new, X), name


def check_features_name_their_extra() -> None:
    def on_gpu() -> None:
        with gpuimb.config_context(backend="cuda"):
            MAIN[0].fit_resample(*make_classification(weights=[0.8]))

    for feature, extra in [(lambda: gpuimb.plot, "plot extra"), (on_gpu, "cuda13 extra")]:
        np.testing.assert_raises_regex((ImportError, BackendError), extra, feature)


assert not any(map(find_spec, ["cupy", "dask", "matplotlib", "pandas", "polars", "pyarrow"]))
assert "sweep" in source_of("narrow_filter")
assert (files("gpuimb") / "py.typed").is_file()
check_features_name_their_extra()
if len(sys.argv) > 1:  # a CSV, with the label last
    table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, dtype=np.float32)
    X, y = table[:, :-1], table[:, -1].astype(int)
else:
    X, y = make_classification(60_000, 32, n_informative=16, weights=[0.98], random_state=0)
warnings.simplefilter("error")  # missing kernels would warn
warnings.simplefilter("ignore", ResamplingWarning)
print(main_job(X, y))
check_every_sampler()
