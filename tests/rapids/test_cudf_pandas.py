"""Whole calls under the real cudf.pandas, on either side. Run with `-p cudf.pandas`."""

import copy
import pickle
import subprocess
import sys

import cudf.pandas
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gpuimb
from gpuimb._core.arrays import device_of
from gpuimb.cluster import WKMeans
from gpuimb.compose import ResampledClassifier
from gpuimb.metrics.pairwise import ValueDifferenceMetric
from gpuimb.model_selection import compare_samplers
from gpuimb.neighbors import kneighbors
from gpuimb.over_sampling import SMOTE, SMOTENC
from gpuimb.under_sampling import TomekLinks
from tests import simulator
from tests.cases import counts_may_miss, every_sampler, overlapping, sampler_named
from tests.model_cases import ensemble_named, every_ensemble

# Under cudf.pandas 26.6, scikit-learn's own ColumnTransformer loses the names of what it selects.
pytestmark = [counts_may_miss, pytest.mark.filterwarnings("ignore:X has feature names, but")]

ROWS, CODES = overlapping(120)
WORDS = np.array(["no", "yes"])[CODES]


@pytest.fixture(autouse=True, params=["cpu", "auto"])
def setting(request):
    assert cudf.pandas.LOADED, "run this file with -p cudf.pandas"
    with gpuimb.config_context(backend=request.param, engine="cupy"):
        yield request.param


@pytest.fixture
def X():
    return pd.DataFrame(ROWS, columns=list("abcde"), index=np.arange(len(ROWS)) + 7)


@pytest.fixture
def y(X):
    return pd.Series(WORDS, index=X.index, name="label", dtype="category")


def test_a_proxy_is_uploaded_unless_the_cpu_is_asked_for(X, y, setting):
    X, y = (cudf.pandas.as_proxy_object(part.as_cpu_object()) for part in (X, y))
    before = simulator.counts()["uploaded"]
    plan = SMOTE().plan(X, y)
    ensemble_named("forest").fit(X, y).predict(X)
    assert device_of(plan.source) == (None if setting == "cpu" else 0)
    assert (simulator.counts()["uploaded"] > before) == (setting == "auto")


def test_answers_to_a_proxy_are_on_the_host(X, y):
    model = ResampledClassifier(SMOTE(), LogisticRegression(), correct_prior=True).fit(X, y)
    codes = (X > 0).astype(np.int64)
    answers = [
        *(
            ask(X)
            for ask in (model.predict_proba, model.predict_log_proba, model.decision_function)
        ),
        *kneighbors(X, 2),
        WKMeans(2, random_state=0).fit(X).predict(X),
        ValueDifferenceMetric().fit(codes, y).pairwise(codes),
        *ensemble_named("rusboost").fit(X, CODES).staged_predict(X),
    ]
    assert {device_of(answer) for answer in answers} == {None}


@pytest.mark.parametrize("names", [["a", "b", "c"], [5, 6, 7]])
def test_an_ensembles_members_get_the_categories(X, y, names):
    X = X.assign(shop=pd.Categorical(np.array(names)[np.arange(len(X)) % 3]))
    encoder = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category"))
    )
    model = ensemble_named("easy", estimator=make_pipeline(encoder, LogisticRegression()))
    assert model.fit(X, y)[0][-1][-1].n_features_in_ == 3
    assert model.predict_proba(X).shape == (len(X), 2)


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
    dtypes, rows = X.dtypes.tolist(), SMOTENC(["word"]).fit_resample(X, y)[0]
    assert rows.dtypes.tolist() == X.dtypes.tolist() == dtypes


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
    picker = make_column_transformer((StandardScaler(), ["a", "b"]))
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
