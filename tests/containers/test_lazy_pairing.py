"""A lazy frame's index and column names mean what they do in memory."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from gpuimb.compose import ResampledClassifier
from gpuimb.ensemble import BalancedBaggingClassifier
from gpuimb.pipeline import make_pipeline
from gpuimb.under_sampling import RandomUnderSampler

pd, pl, dd = map(pytest.importorskip, ("pandas", "polars", "dask.dataframe"))
X = pd.DataFrame(np.random.RandomState(0).randn(400, 2), columns=["a", "b"])
y, SAMPLER = (X.a > 0.8).rename("y") * 1, RandomUnderSampler(random_state=0)
SHUFFLED = X.sample(frac=1, random_state=0)


@pytest.mark.parametrize("index", ["the same", "from zero in each partition", "other labels"])
def test_the_outputs_line_up_whatever_the_inputs_indexes(index):
    lazy = dd.from_pandas(X.set_axis(X.index + 7) if index == "other labels" else X, 4)
    lazy = lazy.reset_index(drop=True) if index.startswith("from zero") else lazy
    X_new, y_new = SAMPLER.fit_resample(lazy, y)
    joined = X_new.assign(y=y_new).compute()
    assert_array_equal(joined.y, joined.a > 0.8)
    is_kept = X_new.compute().index.equals(SAMPLER.fit_resample(X, y)[0].index)
    assert is_kept == (index == "the same")


def test_a_frame_that_dask_has_sorted_is_refused_beside_a_series_that_it_has_not():
    with pytest.raises(ValueError, match="same index in different orders"):
        SAMPLER.fit_resample(dd.from_pandas(SHUFFLED, 4), y[SHUFFLED.index])


@pytest.mark.parametrize("made_on", ["pandas", "dask"])
def test_a_plan_refuses_a_dask_frame_in_another_order(made_on):
    alike = dd.from_pandas(SHUFFLED, 3, sort=False)
    plan = SAMPLER.plan(SHUFFLED if made_on == "pandas" else alike, y[SHUFFLED.index].to_numpy())
    for own in plan, pickle.loads(pickle.dumps(plan)):
        assert_array_equal(
            own.apply(alike.repartition(npartitions=2)).compute().a > 0.8, own.labels
        )
        for use, rows in (own.apply, X), (own.carry, y):
            with pytest.raises(ValueError, match="in another order"):
                use(dd.from_pandas(rows, 4))


@pytest.mark.parametrize("library", ["dask", "polars"])
@pytest.mark.parametrize(
    "model",
    [
        ResampledClassifier(SAMPLER, LogisticRegression()),
        ResampledClassifier(SAMPLER, make_pipeline(StandardScaler(), LogisticRegression())),
        make_pipeline(SAMPLER, LogisticRegression()),
        make_pipeline(StandardScaler(), SAMPLER, LogisticRegression()),
    ],
    ids=["wrapper", "wrapped pipeline", "pipeline", "scaled pipeline"],
)
def test_a_learner_gets_a_lazy_frame_with_its_names(model, library):
    def lazy(frame):
        return dd.from_pandas(frame, 4) if library == "dask" else pl.from_pandas(frame).lazy()

    expected, accuracy = model.fit(X, y).predict_proba(X), model.score(X, y)
    table = lazy(X.assign(y=y))
    assert_allclose(model.fit(table, "y").predict_proba(table), expected, atol=1e-9)
    assert model.score(table, "y") == accuracy
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy(X[["b", "a"]]))


def test_predictions_join_a_frame_that_has_an_empty_partition():
    model = BalancedBaggingClassifier(n_estimators=2, random_state=0).fit(X, y)
    lazy = dd.from_pandas(X.assign(row=range(400)), 4)
    lazy = lazy[lazy.row >= 100][["a", "b"]]
    assert_array_equal(lazy.assign(p=model.predict(lazy)).compute().p, model.predict(X[100:]))
