"""Cases at the edge of what the wrappers take."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from gpuimb._learning import parts
from gpuimb._sampling.data import Data
from gpuimb.compose import (
    DecisionClassifier,
    GroupedSampler,
    ResampledClassifier,
    TableSampler,
    WeightedRegressor,
    to_sklearn,
)
from gpuimb.ensemble import BalancedBaggingClassifier, BalancedRandomForestClassifier
from gpuimb.over_sampling import SMOTE, RandomOverSampler
from gpuimb.pipeline import make_pipeline
from tests.cases import overlapping

X, y = overlapping(200, (0.8,))


def test_a_table_of_groups_alone_can_be_copied_but_not_measured():
    groups = (np.arange(len(y)) % 2)[:, None]
    labels = GroupedSampler(RandomOverSampler(random_state=0), by=0).fit_resample(groups, y)[1]
    assert np.bincount(labels).tolist() == [(y == 0).sum()] * 2
    with pytest.raises(ValueError, match="no column but by"):
        GroupedSampler(SMOTE(), by=0).fit_resample(groups, y)


def test_a_weighted_regressor_multiplies_the_users_weights():
    class Kept(LinearRegression):
        def fit(self, X, y, sample_weight=None):
            self.weights_ = sample_weight
            return super().fit(X, y, sample_weight)

    values, weights = np.linspace(0, 1, len(X)), np.arange(len(X)) % 3 + 1.0
    model = WeightedRegressor(Kept(), relevance=lambda values: values)
    given = model.fit(X, values, sample_weight=weights).estimator_.weights_
    assert_allclose(given, weights * (1 + values / np.average(values, weights=weights)) / 2)


@pytest.mark.parametrize("n_positive", [2, 198])
def test_a_decision_needs_enough_rows_of_either_class(n_positive):
    labels = (np.arange(len(X)) < n_positive) * 1
    with pytest.raises(ValueError, match=f"there are {n_positive} positive rows of 200"):
        DecisionClassifier(LogisticRegression(), pos_label=1).fit(X, labels)


def test_a_cached_pipeline_keeps_its_cache_when_it_is_given_weights(tmp_path):
    pipeline = make_pipeline(FunctionTransformer(), LogisticRegression(), memory=str(tmp_path))
    DecisionClassifier(pipeline, cv=2).fit(X, y, sample_weight=np.arange(len(y)) % 2 + 1.0)
    assert list(tmp_path.rglob("output.pkl"))


def test_an_ensembles_own_sampler_is_not_one_before_the_learner():
    sampler = SMOTE()
    assert parts.samplers_before_learner(BalancedBaggingClassifier(sampler=sampler)) == []
    wrapper = ResampledClassifier(sampler=sampler, estimator=LogisticRegression())
    assert parts.samplers_before_learner(wrapper) == [sampler]


def test_one_categorical_column_can_be_named_without_a_list():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"x": X[:, 0], "code": np.arange(len(X)) % 3 * 10.5})
    alone, in_a_list = (
        TableSampler(SMOTE(random_state=0), categorical=named).fit_resample(table, y)[0]
        for named in ("code", ["code"])
    )
    assert_array_equal(alone, in_a_list)
    assert set(alone["code"]) == {0, 10.5, 21}


def test_a_table_sampler_declares_missing_values_only_if_it_takes_them():
    assert get_tags(TableSampler(SMOTE(), missing="ignore")).input_tags.allow_nan
    assert not get_tags(TableSampler(SMOTE())).input_tags.allow_nan


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_an_exported_forest_claims_no_score_that_it_lacks():
    forest = BalancedRandomForestClassifier(30, bootstrap=True, oob_score=True, random_state=0)
    plain = to_sklearn(forest.fit(X, y))
    assert plain.oob_score == hasattr(plain, "oob_score_")


def test_many_small_groups_of_a_lazy_table_are_read_together(monkeypatch):
    pl = pytest.importorskip("polars")
    table = pl.LazyFrame({"x": X[:, 0], "group": np.arange(len(X)) % 4, "label": y})
    sizes, gathered = [], Data._gathered
    monkeypatch.setattr(
        Data, "_gathered", lambda d, rows: sizes.append(len(rows)) or gathered(d, rows)
    )
    GroupedSampler(SMOTE(k_neighbors=2), by="group").fit_resample(table, "label")
    assert sizes == [len(X)]
