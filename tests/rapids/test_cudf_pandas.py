"""Whole calls under the real cudf.pandas, on its host side. Run with `-p cudf.pandas`."""

import copy
import pickle
import subprocess
import sys

import cudf.pandas
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import gpuimb
from gpuimb.compose import ResampledClassifier
from gpuimb.containers import is_dask, is_proxy, open_container
from gpuimb.model_selection import compare_samplers
from gpuimb.over_sampling import SMOTE, SMOTENC
from gpuimb.under_sampling import TomekLinks
from tests.cases import counts_may_miss, every_sampler, overlapping, sampler_named
from tests.model_cases import ensemble_named, every_ensemble

pytestmark = counts_may_miss

ROWS, CODES = overlapping(120)
WORDS = np.array(["no", "yes"])[CODES]


@pytest.fixture(autouse=True)
def on_the_cpu():
    assert cudf.pandas.LOADED, "run this file with -p cudf.pandas"
    with gpuimb.config_context(backend="cpu"):
        yield


@pytest.fixture
def X():
    return pd.DataFrame(ROWS, columns=list("abcde"), index=np.arange(len(ROWS)) + 7)


@pytest.fixture
def y(X):
    return pd.Series(WORDS, index=X.index, name="label", dtype="category")


def test_a_proxy_is_known_and_an_array_proxy_passes_for_numpy(X):
    array = cudf.pandas.as_proxy_object(ROWS)
    assert is_proxy(X)
    assert is_proxy(array)
    assert isinstance(array, np.ndarray)
    assert type(array.as_cpu_object()) is np.ndarray
    assert not is_dask(X)
    assert not is_proxy(X.as_cpu_object())


def test_backend_cpu_uploads_nothing(X, y, monkeypatch):
    uploads = []
    monkeypatch.setattr("gpuimb.containers.local.why_no_gpu", lambda: None)

    def upload(self):
        uploads.append(type(self))
        raise NotImplementedError

    for kind in (pd.DataFrame, pd.Series):
        for name in ("as_gpu_object", "_fsproxy_slow_to_fast"):
            monkeypatch.setattr(kind, name, upload)
    for kind in (cudf.DataFrame, cudf.Series):
        monkeypatch.setattr(kind, "__init__", lambda self, *_, **__: upload(self))
    SMOTE().fit_resample(X, y)
    ensemble_named("forest").fit(X, y).predict(X)
    assert not uploads
    with gpuimb.config_context(backend="auto"):
        assert open_container(X).names == list("abcde")
    assert uploads


@every_sampler
def test_a_sampler_gives_proxies_of_the_same_rows(name, X, y):
    rows, labels = sampler_named(name).fit_resample(X, y)
    expected = sampler_named(name).fit_resample(ROWS, WORDS)
    assert (type(rows), type(labels)) == (pd.DataFrame, pd.Series)
    assert (list(rows.columns), labels.name, labels.dtype) == (list("abcde"), "label", y.dtype)
    assert_allclose(rows.as_cpu_object().to_numpy(), expected[0])
    assert labels.tolist() == expected[1].tolist()


def test_columns_keep_their_dtypes(X, y):
    X = X.assign(word=WORDS[::-1], count=pd.array(CODES, "Int64"))
    rows = SMOTENC(["word"]).fit_resample(X, y)[0]
    assert rows.dtypes.tolist() == X.dtypes.tolist()


def test_a_categorical_comes_back_as_one(X):
    assert type(SMOTE().fit_resample(X, pd.Categorical(WORDS))[1]) is pd.Categorical


@every_ensemble
def test_an_ensemble_can_be_scored(name, X, y):
    scores, expected = (
        cross_val_score(ensemble_named(name), *data, cv=2, scoring="roc_auc", error_score="raise")
        for data in ((X, y), (ROWS, WORDS))
    )
    assert_allclose(scores, expected)


def test_a_host_learner_can_pick_columns_by_name(X, y):
    picker = make_column_transformer(("passthrough", ["a", "b"]))
    learner = make_pipeline(picker, LogisticRegression())
    model = ResampledClassifier(SMOTE(), learner).fit(X, y)
    assert model.feature_names_in_.tolist() == list("abcde")
    assert model.predict_proba(X).shape == (len(X), 2)
    assert not compare_samplers([SMOTE()], learner, X, y, cv=2).failures


READER = """
import pickle, sys
sys.modules["cudf"] = None
labels = pickle.load(sys.stdin.buffer).labels
print(labels.dtype, labels.index.tolist(), labels.tolist())
"""


def test_a_plan_unpickles_with_and_without_cudf(X, y):
    plan = TomekLinks().plan(X, y)
    stored, labels = pickle.dumps(plan), plan.labels
    read = subprocess.run([sys.executable, "-c", READER], input=stored, capture_output=True)
    assert read.returncode == 0, read.stderr.decode()
    assert read.stdout.decode() == f"category {labels.index.tolist()} {labels.tolist()}\n"
    for twin in (pickle.loads(stored), copy.copy(plan), copy.deepcopy(plan)):
        assert type(twin.labels).__name__ == "Series"
        assert twin.labels.tolist() == labels.tolist()
        assert_array_equal(twin.apply(X).index.tolist(), labels.index.tolist())
