"""Bad input gets a quick error that names the cause and the fix, and is left as it was."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuimb
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import to_host
from gpuimb.backend.choice import why_no_gpu
from gpuimb.exceptions import BackendError, InvalidParameterError
from tests.cases import SAMPLERS, every_sampler, overlapping, sampler_named

X, y = overlapping(60)[0], np.repeat([0, 1], [48, 12])


def spoiled(value):
    bad = X.copy()
    bad[[3, 7], 2] = value
    return bad


@pytest.mark.parametrize("name", [name for name in SAMPLERS if not name.endswith("Sampler")])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, r"NaN.*column 2 \(2\).*missing='ignore'"), (-np.inf, r"infinite.*column 2 \(2\)")],
)
def test_values_with_no_distance(backend, name, value, message):
    bad = backend(spoiled(value))
    with pytest.raises(ValueError, match=message):
        sampler_named(name).fit_resample(bad, backend(y))
    assert_array_equal(to_host(bad), spoiled(value))


@pytest.mark.parametrize(
    ("X_bad", "y_bad", "message"),
    [
        (X, y[:-1], "60 rows but y has 59"),
        (X, 0 * y, "only one class, 0"),
        (X, X[:, 0], "continuous.*Bin it"),
        (X, np.c_[y, y], "multi-label"),
        (X, np.where(y, np.nan, 0), "12 missing labels"),
        (X[:0], y[:0], "no rows"),
        (X[:, :0], y, "0 feature"),
        (X[:, 0], y, "Reshape"),
        (X + 1j, y, "real numbers"),
        (spoiled(1e200), y, "beyond 1e.150"),
    ],
)
def test_bad_shapes_and_labels(backend, X_bad, y_bad, message):
    with pytest.raises(ValueError, match=message):
        over.SMOTE().fit_resample(backend(X_bad), backend(y_bad))


@pytest.mark.parametrize(
    ("X_bad", "y_bad", "message"),
    [
        (X, None, "y is None"),
        (None, y, "should be an array"),
        ([[1, 2], [3]], [0, 1], "differ in length"),
        (X[:2], ["a", 1], "mixes text"),
        (X[:3], ["a", None, "b"], "1 missing label"),
        (np.ma.masked_less(X, 0), y, "masked"),
        ([[1, "a"], [2, "b"]], [0, 1], r"column 1 \(text\).*TableSampler"),
    ],
)
def test_bad_host_objects(X_bad, y_bad, message):
    with pytest.raises(ValueError, match=message):
        over.SMOTE().fit_resample(X_bad, y_bad)


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (over.SMOTE(sampling_strategy=0.1), "Raise the ratio above 0.25"),
        (under.NearMiss(sampling_strategy=0.1), "Raise the ratio above 0.25"),
        (over.SMOTE(sampling_strategy={1: 3}), "never removes rows. Ask for at least 12"),
        (under.NearMiss(sampling_strategy={0: 99}), "never adds rows. Ask for at most 48"),
        (over.SMOTE(sampling_strategy={7: 99}), r"names \[7\].*classes are \[0, 1\]"),
        (over.SMOTE(sampling_strategy={1: 30.5}), "whole number"),
        (over.SMOTE(sampling_strategy=1.5), "sampling_strategy must be"),
        (under.TomekLinks(sampling_strategy=lambda y: 0.5), "a list of classes"),
        (under.NearMiss(n_neighbors=13), "only 12. Lower n_neighbors"),
        (over.BorderlineSMOTE(m_neighbors=60), "only 59. Lower m_neighbors"),
        (over.RandomOverSampler(shrinkage={0: 1}), "for class 1"),
    ],
)
def test_impossible_requests(sampler, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(X, y)


@every_sampler
def test_every_parameter_is_checked(name):
    for parameter in SAMPLERS[name].get_params(deep=False):
        with pytest.raises(InvalidParameterError, match=f"{parameter} must be"):
            sampler_named(name).set_params(**{parameter: object()}).fit_resample(X, y)


@pytest.mark.parametrize("n_new", [10**8, 10**14])
def test_an_output_that_cannot_fit(backend, n_new):
    wide = backend(np.tile(X, 2000))
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB.*Ask for fewer"):
        over.SMOTE(sampling_strategy={1: n_new}).fit_resample(wide, backend(y))


def test_cuda_with_no_gpu(monkeypatch):
    monkeypatch.setattr("gpuimb.backend.choice.find_spec", lambda name: None)
    monkeypatch.setattr("gpuimb.backend.choice.why_no_gpu", why_no_gpu.__wrapped__)
    monkeypatch.setenv("GPUIMB_BACKEND", "cuda")
    with pytest.raises(BackendError, match=r"CuPy is not installed.*extra.*backend='auto'"):
        over.SMOTE().fit_resample(X, y)


def test_bad_settings(monkeypatch):
    with pytest.raises(InvalidParameterError, match="No setting is called 'threads'"):
        gpuimb.set_config(threads=2)
    with pytest.raises(InvalidParameterError, match="working_memory must be"):
        gpuimb.set_config(working_memory=0)
    monkeypatch.setenv("GPUIMB_BACKEND", "gpu")
    with pytest.raises(InvalidParameterError, match="GPUIMB_BACKEND"):
        gpuimb.get_config()
