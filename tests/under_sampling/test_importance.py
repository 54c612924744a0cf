"""Importance under-sampling, and the way its weights reach a learner."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import get_tags

from gpuimb._core.arrays import to_host
from gpuimb._thinning.chances import keeping_chances
from gpuimb.compose import GroupedSampler, ResampledClassifier, TableSampler
from gpuimb.ensemble import BalancedBaggingClassifier
from gpuimb.exceptions import ResamplingWarning
from gpuimb.model_selection import compare_samplers
from gpuimb.pipeline import make_pipeline
from gpuimb.under_sampling import ImportanceUnderSampler
from tests.optional import Optional

pd, pl, da = Optional("pandas"), Optional("polars"), Optional("dask.array")
X = np.random.RandomState(0).randn(12_000, 4)
y = (X[:, 0] * 2 - 6 + np.random.RandomState(1).logistic(size=len(X)) > 0).astype(int)
SAMPLER = ImportanceUnderSampler(random_state=0)
PLAN = SAMPLER.plan(X, y)


def assert_same_plan(plan, expected=PLAN):
    assert_array_equal(to_host(plan.source), expected.source)
    assert_array_equal(to_host(plan.weights), expected.weights)


def test_it_keeps_the_minority_and_the_rows_that_look_like_it():
    assert np.bincount(PLAN.labels).tolist() == [10 * y.sum(), y.sum()]
    assert (PLAN.weights[PLAN.labels == 1] == 1).all()
    assert X[PLAN.source[PLAN.labels == 0], 0].mean() > X[y == 0, 0].mean() + 0.5
    assert (np.diff(PLAN.source) > 0).all()


def test_weighted_sums_are_unbiased():
    plans = [
        ImportanceUnderSampler(random_state=seed).plan(X[:4000], y[:4000]) for seed in range(12)
    ]
    assert_allclose(np.mean([plan.weights.sum() for plan in plans]), 4000, rtol=0.04)
    means = [plan.weights @ X[plan.source, 0] / 4000 for plan in plans]
    assert_allclose(np.mean(means), X[:4000, 0].mean(), atol=0.06)


@pytest.mark.parametrize("n", [1, 50, 990])
def test_chances_add_up_between_a_floor_and_one(n):
    chances = keeping_chances(np.exp(3 * np.random.RandomState(0).randn(1000)), n)
    assert_allclose(chances.sum(), n)
    assert 0.1 * n / 1000 <= chances.min() < chances.max() <= 1


def test_the_same_rows_on_every_back_end(backend):
    assert_same_plan(SAMPLER.plan(backend(X), backend(y)))


def test_dask_reads_the_features_twice():
    reads = []

    class Stored:
        shape, dtype, ndim = X.shape, X.dtype, 2

        def __getitem__(self, rows):
            reads.append(X[rows].size)
            return X[rows]

    parts = da.from_array(Stored(), (3000, -1), name=False)
    assert_same_plan(SAMPLER.plan(parts, y))
    assert sum(reads) == 2 * X.size


def test_a_mixed_table_with_gaps_in_memory_or_lazy():
    kind = np.where(X[:, 0] > 1.2, "web", np.where(X[:, 1] > 0, "shop", None)).tolist()
    columns = {"kind": kind, "gappy": np.where(X[:, 2] > 1, np.nan, X[:, 3]), "y": y}
    plan = SAMPLER.plan(pd.DataFrame(columns), "y")
    assert (X[plan.source[plan.labels == 0], 0] > 1.2).mean() > 2 * (X[y == 0, 0] > 1.2).mean()
    assert_same_plan(SAMPLER.plan(pl.LazyFrame(columns), "y"), plan)
    assert (
        TableSampler(SAMPLER, missing="ignore").plan(pd.DataFrame(columns), "y").weights.max() > 1
    )


def test_wide_sparse_rows():
    wide = sparse.hstack(
        [sparse.random(len(X), 600, 0.01, random_state=0), sparse.csr_matrix(X[:, :1] > 1)]
    )
    plan = SAMPLER.plan(wide.tocsr(), y)
    assert (X[plan.source[plan.labels == 0], 0] > 1).mean() > 0.3


def test_mild_data_is_kept_whole_and_several_classes_are_cut_alike():
    plan = SAMPLER.plan(X, X[:, 0] > 1)
    assert_array_equal(plan.weights, np.ones(len(X)))
    classes = np.where(y, 0, 1 + (X[:, 1] > 0) + (X[:, 1] > 1.8))
    before, plan = np.bincount(classes), SAMPLER.plan(X, classes)
    assert np.bincount(plan.labels).tolist() == np.minimum(before, 10 * before.min()).tolist()


def test_a_pilot_of_ones_own():
    plan = ImportanceUnderSampler(pilot=LogisticRegression(), random_state=0).plan(X, y)
    common = plan.labels == 0
    assert np.corrcoef(X[plan.source[common], 0], np.log(plan.weights[common]))[0, 1] < -0.8


def test_only_a_bare_call_warns():
    with pytest.warns(ResamplingWarning, match="sample_weight_"):
        SAMPLER.fit_resample(X, y)
    assert_array_equal(SAMPLER.sample_weight_, PLAN.weights)
    assert_same_plan(pickle.loads(pickle.dumps(PLAN)).in_input_order())


def test_groups_keep_their_weights():
    plan = GroupedSampler(SAMPLER, by=0).plan(np.c_[X[:, 1] > 0, X], y)
    assert_allclose(plan.weights.sum(), len(X), rtol=0.15)
    assert (plan.weights[plan.labels == 1] == 1).all()


MODELS = {
    "pipeline": lambda learner: make_pipeline(SAMPLER, learner),
    "nested": lambda learner: make_pipeline(SAMPLER, make_pipeline(learner)),
    "wrapper": lambda learner: ResampledClassifier(SAMPLER, learner),
    "bagging": lambda learner: BalancedBaggingClassifier(
        learner, 2, sampler=SAMPLER, random_state=0
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_weights_reach_the_learner(name):
    model = MODELS[name](DummyClassifier()).fit(X, y)
    assert_allclose(model.predict_proba(X[:1])[0, 1], y.mean(), rtol=0.2)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        MODELS[name](KNeighborsClassifier()).fit(X, y)


def test_they_multiply_the_users_own():
    own = 1.0 + 4 * y
    expected = np.average(PLAN.labels, weights=PLAN.weights * own[PLAN.source])
    wrapper = ResampledClassifier(SAMPLER, DummyClassifier()).fit(X, y, own)
    pipeline = make_pipeline(SAMPLER, DummyClassifier())
    pipeline.fit(X, y, dummyclassifier__sample_weight=own)
    assert_allclose([wrapper.estimator_.class_prior_[1], pipeline[-1].class_prior_[1]], expected)


def test_with_routing_the_learner_must_ask_for_them():
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="set_fit_request"):
            make_pipeline(SAMPLER, DummyClassifier().set_fit_request(sample_weight=False)).fit(X, y)
        asking = DummyClassifier().set_fit_request(sample_weight=True)
        assert make_pipeline(SAMPLER, asking).fit(X, y)[-1].class_prior_[1] < 0.04


def test_the_comparison_weighs_too():
    mean_risk = {"risk": lambda model, X, y: model.predict_proba(X)[:, 1].mean()}
    result = compare_samplers([SAMPLER], DummyClassifier(), X, y, scoring=mean_risk, cv=2)
    assert_allclose(result.mean("risk"), y.mean(), rtol=0.2)


def test_its_tags_say_that_it_takes_gaps_and_text():
    tags = get_tags(ImportanceUnderSampler()).input_tags
    assert (tags.allow_nan, tags.string) == (True, True)
