"""The under-sampling ensembles fit from Dask and LazyFrames, with the in-memory answers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import gpuimb
from gpuimb import ensemble
from gpuimb.over_sampling import SMOTE
from gpuimb.pipeline import make_pipeline
from tests.cases import overlapping
from tests.model_cases import STREAMED_ENSEMBLES, streamed_ensemble

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
every_ensemble = pytest.mark.parametrize("name", STREAMED_ENSEMBLES)


def rows(n=400):
    X, y = overlapping(n)
    return X, np.where(y == y.max(), "rare", "usual")


def cut(array):
    return da.from_array(array, ((0, 150, 1, len(array) - 151), *array.shape[1:]))


@every_ensemble
def test_dask_arrays(name):
    X, y = rows()
    weights = np.linspace(1, 2, len(y))
    expected = streamed_ensemble(name).fit(X, y, weights)
    model = streamed_ensemble(name).fit(cut(X), cut(y), cut(weights))
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(model, method):
            answer = getattr(model, method)(cut(X))
            assert answer.chunks[0] == (0, 150, 1, 249)
            assert_array_equal(answer.compute(), getattr(expected, method)(X))
    assert model.score(cut(X), cut(y)) == expected.score(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected.predict(X))


@every_ensemble
def test_lazy_frames(name, monkeypatch):
    monkeypatch.setattr("gpuimb.containers.streamed.polars_frames._CELLS_AT_ONCE", 600)
    X, y = rows()
    X, y = pl.DataFrame(X, list("abcde")), pl.DataFrame({"label": y})
    expected = streamed_ensemble(name).fit(X, y["label"])
    model = streamed_ensemble(name).fit(X.lazy(), y.lazy())
    assert model.feature_names_in_.tolist() == list("abcde")
    assert_array_equal(model.predict_proba(X.lazy()), expected.predict_proba(X))
    assert model.score(X.lazy(), y.lazy()) == expected.score(X, y["label"])


def test_a_mixed_table_reaches_the_learner_as_a_frame():
    X, y = rows()
    X = pd.DataFrame(X, columns=list("abcde")).assign(shop=np.repeat(list("pqrs"), 100))
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = ensemble.EasyEnsembleClassifier(
        2, make_pipeline(encoder, LogisticRegression()), random_state=0
    )
    expected = model.fit(X, y).predict_proba(X)
    spread = dd.from_pandas(X, 4).astype({"shop": "category"})
    np.testing.assert_allclose(model.fit(spread, y).predict_proba(spread).compute(), expected)


def test_device_partitions_answer_on_the_device(gpu):
    import cupy

    X, y = overlapping(400)
    spread = cut(X).map_blocks(cupy.asarray)
    for name in ("forest", "RUSBoost"):
        answer = streamed_ensemble(name).fit(spread, y).predict_proba(spread)
        assert isinstance(answer._meta, cupy.ndarray)
        expected = streamed_ensemble(name).fit(X, y).predict_proba(X)
        np.testing.assert_allclose(answer.compute().get(), expected)


@pytest.mark.parametrize(("working_memory", "n_fetches"), [(256, 1), (0.001, 3)])
def test_only_drawn_rows_are_fetched_and_together(monkeypatch, working_memory, n_fetches):
    from gpuimb.containers.streamed.dask_collections import DaskContainer

    fetched, fetch = [], DaskContainer.fetch
    monkeypatch.setattr(
        DaskContainer, "fetch", lambda self, some: fetched.append(some) or fetch(self, some)
    )
    X, y = rows()
    with gpuimb.config_context(working_memory=working_memory):
        model = streamed_ensemble("EasyEnsemble").fit(cut(X), y)
    assert [fetched[0].tolist(), len(fetched)] == [[0], 1 + n_fetches]
    assert set(np.concatenate(fetched[1:])) == set(np.concatenate(model.subsets_))


def test_a_refit_leaves_a_lazy_answer_as_it_was():
    X, y = rows()
    model = streamed_ensemble("forest").fit(X, y)
    expected, answer = model.predict_proba(X), model.predict_proba(cut(X))
    model.fit(-X, y)
    assert_array_equal(answer.compute(), expected)


def test_wrong_columns_are_refused_before_anything_is_computed():
    X, y = rows()
    with pytest.raises(ValueError, match="4 features"):
        streamed_ensemble("forest").fit(X, y).predict(cut(X[:, :4]))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ensemble.WKSMOTEForestClassifier(), "one forest on all the rows"),
        (ensemble.BalancedBaggingClassifier(sampler=SMOTE()), "reads its whole bag"),
        (ensemble.BalancedBaggingClassifier(oob_score=True), "every member"),
        (ensemble.BalancedRandomForestClassifier(oob_score=True, bootstrap=True), "every member"),
    ],
)
def test_what_needs_all_rows_says_why(model, reason):
    X, y = rows()
    with pytest.raises(NotImplementedError, match=f"{reason}.*X.compute"):
        model.fit(cut(X), y)
    with pytest.raises(NotImplementedError, match=f"{reason}.*X.collect"):
        model.fit(pl.DataFrame(X).lazy(), y)


def test_staged_answers_say_why_they_refuse():
    X, y = rows()
    with pytest.raises(NotImplementedError, match="votes in memory"):
        next(streamed_ensemble("RUSBoost").fit(X, y).staged_predict(cut(X)))
