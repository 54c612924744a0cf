"""The figures and advice of a comparison, each held to a value that is worked out apart."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

from gpuimb._learning.goals import CEILINGS, FLOORS, Limit
from gpuimb.model_selection import compare_samplers
from gpuimb.model_selection._collapse import has_collapsed
from tests.cases import overlapping

X, y = overlapping(400, (0.85,))
X3, y3 = overlapping(400, (0.6, 0.1))
MODEL, CV = LogisticRegression(), KFold(2, shuffle=True, random_state=0)


def test_the_predicted_share_counts_each_row_by_its_weight():
    weights = np.where(X[:, 0] > 0, 9.0, 1.0)
    result = compare_samplers([], MODEL, X, y, cv=CV, sample_weight=weights)
    risk = cross_val_predict(
        MODEL, X, y, cv=CV, method="predict_proba", params={"sample_weight": weights}
    )[:, 1]
    assert_allclose(result.share_ratios, [(weights @ risk) / (weights @ y)], rtol=1e-5)


@pytest.mark.parametrize("is_matrix", [False, True])
def test_the_predicted_share_is_the_rarest_class_or_labels(is_matrix):
    flags = y3[:, None] == np.arange(3)
    flags[:, 0] |= is_matrix & (X3[:, 0] > 0)  # with one label a row, it would be read as classes
    model, labels = (OneVsRestClassifier(MODEL), flags * 1) if is_matrix else (MODEL, y3)
    rarest = flags.sum(axis=0).argmin()
    risk = cross_val_predict(model, X3, labels, cv=CV, method="predict_proba")[:, rarest]
    result = compare_samplers([], model, X3, labels, cv=CV)
    assert_allclose(result.share_ratios, [risk.sum() / flags[:, rarest].sum()], rtol=1e-5)


def test_savings_are_those_of_the_rule_for_costs_whatever_else_is_tuned():
    costs = {"false_negative": 50, "false_positive": 1}
    alone, beside = (
        compare_samplers([], MODEL, X, y, cv=CV, costs=costs, tune_threshold=goal).scores["savings"]
        for goal in (None, "accuracy")
    )
    assert_allclose(beside, alone)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_priors_are_adjusted_only_for_a_learner_with_true_probabilities(class_weight):
    result = compare_samplers("auto", LogisticRegression(class_weight=class_weight), X3, y3, cv=CV)
    assert ("adjusted priors" in result.names) == (class_weight is None)


@pytest.mark.parametrize(
    ("kind", "metric"), [(np.array, "euclidean"), (sparse.csr_array, "cosine")]
)
def test_the_short_list_measures_angles_only_on_sparse_rows(kind, metric):
    result = compare_samplers("auto", MODEL, kind(X), y, cv=CV)
    parameters = result.estimators[result.names.index("SMOTE")].get_params()
    assert {value for name, value in parameters.items() if name.endswith("metric")} == {metric}


def test_a_baseline_with_no_score_gets_no_recommendation():
    result = compare_samplers("auto", MODEL, X, y, cv=CV)
    assert "Recommendation" in repr(result)
    blank = {name: np.full_like(scores, np.nan) for name, scores in result.scores.items()}
    printout = repr(replace(result, scores=blank, n_collapsed=1))
    assert "Recommendation" not in printout
    assert "seems to have collapsed" in printout


def test_a_constant_baseline_has_collapsed_only_beside_a_candidate_that_ranks():
    constant, ranks, failed = np.zeros(10), np.linspace(0, 1, 10), np.full(10, np.nan)
    assert has_collapsed(np.array([constant, failed, ranks]), ranks > 0.7)
    assert not has_collapsed(np.array([constant, failed, constant]), ranks > 0.7)


@pytest.mark.parametrize("name", FLOORS + CEILINGS)
def test_a_limit_is_met_at_its_very_level(name):
    met = Limit(name, 0.3).is_met(np.array([0.299, 0.3, 0.1 + 0.2, 0.301]))
    assert met.tolist() == [name in CEILINGS, True, True, name in FLOORS]
