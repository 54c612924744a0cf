"""compare_samplers with weights, a tuned threshold and preprocessing, and its choice of a model."""

import os
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, get_scorer
from sklearn.model_selection import (
    GroupKFold,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import estimator_checks_generator

from gpuimb import FunctionSampler
from gpuimb._learning import thresholds
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.folds import own_folds
from gpuimb._y import KINDS
from gpuimb._y.base import OF_LABELS
from gpuimb.compose import TableSampler, WeightedClassifier, to_sklearn
from gpuimb.metrics import classification_summary
from gpuimb.model_selection import SamplerComparison, compare_samplers
from gpuimb.over_sampling import SMOTE, RandomOverSampler
from gpuimb.pipeline import make_pipeline
from gpuimb.under_sampling import RandomUnderSampler, TomekLinks
from tests.cases import overlapping
from tests.model_cases import Recorder, numbered
from tests.optional import Optional

pd = Optional("pandas")

X, y = overlapping(400, (0.85,))
MODEL, SAMPLER = LogisticRegression(), SMOTE(random_state=0)


def best_threshold(scorer, scores, truth, weights, positive):
    return thresholds.best_threshold(
        scorer, thresholds.HeldOut(scores, truth == positive, truth, weights)
    )


@pytest.mark.parametrize(
    ("model", "balanced"),
    [
        (MODEL, LogisticRegression(class_weight="balanced")),
        (
            make_pipeline(StandardScaler(), MODEL),
            make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")),
        ),
        (GaussianNB(), GaussianNB(priors=[0.5, 0.5])),
    ],
)
def test_the_weighted_candidate_is_a_balanced_model(model, balanced):
    found = compare_samplers([SAMPLER], model, X, y, scoring="neg_log_loss", weighted=True)
    assert found.names == ("no resampling", "balanced weights", "SMOTE")
    expected = cross_val_score(balanced, X, y, scoring="neg_log_loss")
    assert_allclose(found.scores["neg_log_loss"][1], expected)


def test_balanced_weights_scale_the_given_ones():
    given = np.linspace(1, 5, len(y))
    weights = WeightedClassifier(Recorder()).fit(X, y, given).estimator_.weights_
    assert_allclose(np.bincount(y, weights), given.sum() / 2)
    assert len(np.unique((weights / given).round(9))) == 2


@pytest.mark.filterwarnings("ignore")
def test_the_weighted_classifier_passes_scikit_learns_checks():
    for instance, check in estimator_checks_generator(WeightedClassifier(MODEL)):
        if not any(part in check.func.__name__ for part in ("array_api", "complex_data")):
            check(instance)


@pytest.mark.parametrize("metric", ["accuracy", "f_measure", "g_mean", "mcc", "balanced_accuracy"])
@pytest.mark.parametrize("weights", [None, np.linspace(0, 3, 60)])
def test_no_threshold_beats_the_chosen_one(metric, weights):
    truth = y[:60] * 1
    scores = (np.random.RandomState(0).randn(60) + truth).round(1)

    def value(threshold):
        predicted = (scores >= threshold) * 1
        if metric in OF_LABELS:
            return getattr(classification_summary(truth, predicted, sample_weight=weights), metric)
        return sum(np.average(predicted == c, weights=(truth == c) * each) for c in (0, 1))

    each = 1.0 if weights is None else weights
    scorer = metric if metric in OF_LABELS else get_scorer(metric)
    chosen = best_threshold(scorer, scores, truth, weights, 1)
    assert value(chosen) == pytest.approx(max(map(value, [*set(scores), 99])))


def test_a_threshold_falls_between_neighbouring_floats():
    scores = np.array([0.5, np.nextafter(np.float32(0.5), 1)], np.float32)
    assert_array_equal(scores >= best_threshold("mcc", scores, np.arange(2), None, 1), [0, 1])


@pytest.mark.parametrize("model", [MODEL, LinearSVC(random_state=0)])
@pytest.mark.parametrize("rare", [0, 1])
@pytest.mark.usefixtures("no_probes")
def test_thresholds_come_from_held_out_rows_that_were_not_resampled(backend, model, rare):
    labels = y if rare else 1 - y
    options = {"cv": 2, "scoring": "f_measure", "tune_threshold": "f_measure"}
    found = compare_samplers([SAMPLER], model, backend(X), labels, **options)
    pipeline, inner = (
        make_pipeline(SAMPLER, model),
        StratifiedKFold(3, shuffle=True, random_state=0),
    )
    method = "predict_proba" if model is MODEL else "decision_function"

    def of_rare(table):
        return table[:, rare] if model is MODEL else table * (2 * rare - 1)

    for fold, (train, test) in enumerate(StratifiedKFold(2).split(X, labels)):
        held_out = of_rare(
            cross_val_predict(pipeline, X[train], labels[train], cv=inner, method=method)
        )
        lowest = max(held_out[y[train] == 1], key=lambda t: (f1_score(y[train], held_out >= t), t))
        scores = of_rare(getattr(pipeline.fit(X[train], labels[train]), method)(X[test]))
        is_flagged = found.flags[1, test] == 1
        assert is_flagged[scores >= lowest].all()
        assert not is_flagged[scores <= held_out[held_out < lowest].max()].any()
        assert_array_equal(is_flagged, found.predictions[1, test] >= found.thresholds[1, fold])
        assert found.scores["f_measure"][1, fold] == pytest.approx(f1_score(y[test], is_flagged))


def test_a_gain_that_is_only_a_moved_threshold_goes_when_it_is_tuned():
    X, y = overlapping(3000, (0.95,))
    compare = partial(compare_samplers, [SAMPLER], MODEL, X, y, scoring="g_mean")
    untuned, tuned = compare(), compare(tune_threshold="g_mean")
    assert (untuned.best_name("g_mean"), tuned.best_name("g_mean")) == ("SMOTE", "no resampling")
    assert "Set tune_threshold" in str(untuned)
    assert "Set tune_threshold" not in str(tuned)
    assert max(tuned.to_dict()["threshold"]) < 0.2
    assert_allclose(tuned.share_ratios, untuned.share_ratios)
    assert 0.9 < untuned.share_ratios[0] < 1.1 < 4 < untuned.share_ratios[1]
    assert_allclose(tuned.calibrated_share_ratios, 1, atol=0.1)
    assert "predicted / true share" in str(untuned)


@pytest.mark.parametrize("groups", [None, np.arange(400) // 4])
def test_each_tuning_fold_holds_out_rows_from_all_through_sorted_data(groups):
    for _, held_out in own_folds(Dataset(X, y, groups=groups), KINDS["classes"], 3):
        assert np.bincount(held_out // 100, minlength=4).min() > 10


class KeepsGroupsApart(Recorder):
    def predict_proba(self, X):
        assert set(X[:, 0].astype(int) % 8).isdisjoint(self.rows_ % 8)
        assert_array_equal(self.weights_, self.rows_ + 1)
        return super().predict_proba(X)


@pytest.mark.usefixtures("no_probes")
def test_tuning_respects_groups_and_weights():
    rows = np.arange(len(y))
    options = {"cv": GroupKFold(2), "groups": rows % 8, "sample_weight": rows + 1.0}
    found = compare_samplers(
        [RandomOverSampler()], KeepsGroupsApart(), numbered(X), y, tune_threshold="f1", **options
    )
    assert not found.failures


def test_tuning_inside_the_estimator_is_refused_after_a_sampler():
    tuner = make_pipeline(StandardScaler(), TunedThresholdClassifierCV(MODEL, cv=2, thresholds=3))
    compare_samplers([], tuner, X, y, cv=2)
    with pytest.raises(ValueError, match=r"resampled rows.*around the sampler"):
        compare_samplers([SAMPLER], tuner, X, y, cv=2)


def documents():
    rng = np.random.RandomState(0)
    return [" ".join(f"w{n}" for n in rng.randint(0, 40, 6) + 15 * label) for label in y]


@pytest.mark.parametrize("form", [list, np.array, lambda texts: pd.Series(texts)])
def test_text_is_vectorised_inside_the_folds(form):
    texts, options = form(documents()), {"cv": 3, "scoring": "neg_log_loss"}
    found = compare_samplers([SAMPLER], MODEL, texts, y, preprocess=TfidfVectorizer(), **options)
    pipeline = make_pipeline(TfidfVectorizer(), SAMPLER, MODEL)
    expected = cross_val_score(pipeline, texts, y, **options)
    assert_allclose(found.scores["neg_log_loss"][1], expected)
    assert_allclose(cross_val_score(found.estimators[1], texts, y, **options), expected)


def test_the_best_model_has_its_preprocessing_and_threshold_and_can_be_shipped():
    texts, words = documents(), np.array(["usual", "rare"])[y]
    options = {"preprocess": TfidfVectorizer(), "tune_threshold": "mcc", "weighted": True}
    found = compare_samplers([SAMPLER], MODEL, texts, words, cv=3, **options)
    model = pickle.loads(pickle.dumps(found)).best("mcc")
    assert not hasattr(model, "classes_")
    passes = model.fit(texts, words).predict_proba(texts)[:, 0] >= model.threshold_
    assert_array_equal(to_sklearn(model).predict(texts) == "rare", passes)


NOISE = np.array([0.01, -0.01, 0.0])


@pytest.mark.parametrize(
    ("second", "third", "expected"),
    [
        (0.01 + NOISE, 0.015 - NOISE, "a"),
        (0.1 + NOISE, 0.12 - NOISE, "b"),
        (0.1 + NOISE, 0.2 - NOISE, "c"),
        (-0.1 + NOISE, 0.1 + NOISE, "c"),
        (NOISE, [0.9, 0.9, np.nan], "a"),
        ([0.9, 0.9, np.nan], 0.1 + NOISE, "c"),
    ],
)
def test_the_best_is_the_plainest_that_is_not_beaten(second, third, expected):
    scores, ones = {"m": np.array([np.zeros(3), second, third])}, np.ones((3, 3))
    models = tuple(LogisticRegression(C=c) for c in (1, 2, 3))
    result = SamplerComparison(tuple("abc"), scores, ones, ones, ones, {}, 0.5, None, models)
    assert result.best_name("m") == expected
    assert "abc"[result.best("m").C - 1] == expected


def test_a_result_that_holds_a_lambda_still_pickles():
    found = compare_samplers([FunctionSampler(func=lambda X, y: (X, y))], MODEL, X, y, cv=2)
    stored = pickle.loads(pickle.dumps(found))
    assert str(stored) == str(found)
    with pytest.raises(ValueError, match="without its estimators"):
        stored.best("mcc")


def test_workers_change_nothing():
    samplers = [SAMPLER, SMOTE(k_neighbors=999)]
    scoring = {"mcc": "mcc", "process": lambda *_: os.getpid()}
    one, two = (
        compare_samplers(samplers, MODEL, X, y, scoring=scoring, tune_threshold="mcc", n_jobs=n)
        for n in (None, 2)
    )
    assert_array_equal(one.scores["mcc"], two.scores["mcc"])
    assert one.failures == two.failures != {}
    assert os.getpid() not in two.scores["process"]


def test_wrappers_are_named_by_what_they_wrap():
    under = RandomUnderSampler()
    tables = [TableSampler(SAMPLER), TableSampler(under), TableSampler(under, scale=True)]
    chains = [make_pipeline(SAMPLER, TomekLinks()), make_pipeline(TomekLinks(), under)]
    assert compare_samplers(tables + chains, MODEL, X, y, cv=2).names[1:] == (
        "TableSampler(SMOTE)",
        "TableSampler(RandomUnderSampler)-1",
        "TableSampler(RandomUnderSampler)-2",
        "SMOTE + TomekLinks",
        "TomekLinks + RandomUnderSampler",
    )


@pytest.mark.parametrize(
    ("model", "labels", "options", "message"),
    [
        (MODEL, y, {"tune_threshold": "roc_auc"}, "not a score of predicted labels"),
        (MODEL, y, {"tune_threshold": "neg_log_loss"}, "not a score of predicted labels"),
        (MODEL, y, {"tune_threshold": "gmean"}, "Give one of"),
        (MODEL, y, {"tune_threshold": True}, "tune_threshold must be"),
        (MODEL, np.arange(400) % 3, {"tune_threshold": "mcc"}, "two classes, not 3"),
        (MODEL, np.arange(400) < 4, {"tune_threshold": "mcc", "cv": 2}, "3 rows of each class"),
        (OutputCodeClassifier(MODEL), y, {"tune_threshold": "mcc"}, "has neither"),
        (KNeighborsClassifier(), y, {"weighted": True}, "takes no sample_weight"),
        (MODEL, y, {"preprocess": make_pipeline(SAMPLER, StandardScaler())}, "holds a sampler"),
        (MODEL, y, {"preprocess": MODEL}, "preprocess must be"),
    ],
)
def test_bad_input_is_named(model, labels, options, message):
    with pytest.raises(ValueError, match=message):
        compare_samplers([SAMPLER], model, X, labels, **options)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("goal", [None, "f_measure"])
def test_a_baseline_that_collapses_is_named_and_a_sound_one_is_not(goal):
    booster = pytest.importorskip("lightgbm").LGBMClassifier(n_jobs=1, verbose=-1)
    rng = np.random.RandomState(0)
    rows = rng.randn(30_000, 3)
    labels = rows[:, 0] + 0.2 * rng.randn(30_000) > 2.7

    def printout(model):
        samplers = [RandomUnderSampler(random_state=0)]
        return repr(compare_samplers(samplers, model, rows, labels, cv=2, tune_threshold=goal))

    assert "seems to have collapsed" in printout(booster.set_params(learning_rate=0.3))
    assert "collapsed" not in printout(booster.set_params(min_child_weight=1, reg_lambda=5))
    assert "collapsed" not in printout(DecisionTreeClassifier())
