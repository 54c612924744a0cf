"""Arrangements of a sampler and a learner that would mislead are put right, or refused."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from gpuimb import compose, ensemble
from gpuimb.combine import SMOTEENN
from gpuimb.exceptions import ResamplingWarning
from gpuimb.model_selection import compare_samplers
from gpuimb.over_sampling import SMOTE, RandomOverSampler
from gpuimb.pipeline import make_pipeline
from gpuimb.under_sampling import ImportanceUnderSampler, RandomUnderSampler
from tests.compose.test_decision_classifier import X, y
from tests.optional import Optional

lightgbm, xgboost, catboost, pd = map(Optional, ("lightgbm", "xgboost", "catboost", "pandas"))
MODEL, COPIER = LogisticRegression(), RandomOverSampler(random_state=0)
NOISE = np.random.RandomState(0).randn(len(y), 4)


def costly(model):
    return compose.MinimumCostClassifier(model, false_negative=10, false_positive=1)


def test_a_learner_that_stops_early_validates_on_real_rows():
    options = {"scoring": "roc_auc", "max_iter": 30, "random_state": 0}
    learner = HistGradientBoostingClassifier(early_stopping=True, **options)
    with pytest.warns(ResamplingWarning, match="rows of its own choosing"):
        assert make_pipeline(COPIER, learner).fit(NOISE, y)[-1].validation_score_.max() > 0.75
    model = compose.ResampledClassifier(COPIER, learner)
    if has_fit_parameter(learner, "X_val"):
        assert model.fit(NOISE, y).validation_score_.max() < 0.62
    assert not model.set_params(estimator__early_stopping="auto").fit(NOISE, y).do_early_stopping_


def test_only_an_explicit_request_that_cannot_be_met_is_refused():
    learner = GradientBoostingClassifier(n_estimators=2, n_iter_no_change=2)
    compose.ResampledClassifier(RandomUnderSampler(), learner).fit(X, y)
    with pytest.raises(ValueError, match="Switch its early stopping off"):
        compose.ResampledClassifier(COPIER, learner).fit(X, y)


@pytest.mark.parametrize(
    "inner",
    [
        GridSearchCV(MODEL, {"C": [1]}),
        CalibratedClassifierCV(MODEL),
        TunedThresholdClassifierCV(MODEL),
        compose.DecisionClassifier(MODEL),
    ],
    ids=lambda inner: type(inner).__name__,
)
@pytest.mark.parametrize("sampler", [COPIER, RandomUnderSampler()], ids=["over", "under"])
def test_what_judges_models_must_go_around_the_sampler(inner, sampler):
    for model in (
        compose.ResampledClassifier(sampler, make_pipeline(StandardScaler(), inner)),
        compose.DecisionClassifier(make_pipeline(sampler, inner)),
    ):
        with pytest.raises(ValueError, match="around the sampler"):
            model.fit(X, y)


SKEWED = {
    "SMOTE": lambda: make_pipeline(SMOTE(), MODEL),
    "RandomOverSampler": lambda: compose.ResampledClassifier(COPIER, MODEL),
    "WeightedClassifier": lambda: compose.WeightedClassifier(MODEL),
    "BalancedRandomForestClassifier": ensemble.BalancedRandomForestClassifier,
    "class_weight": lambda: make_pipeline(
        StandardScaler(), LogisticRegression(class_weight={1: 9})
    ),
    "is_unbalance": lambda: lightgbm.LGBMClassifier(is_unbalance=True),
    "scale_pos_weight": lambda: xgboost.XGBClassifier(scale_pos_weight=9),
    "auto_class_weights": lambda: catboost.CatBoostClassifier(auto_class_weights="Balanced"),
}


@pytest.mark.parametrize("cause", SKEWED)
def test_skewed_probabilities_are_refused_where_true_ones_are_needed(cause):
    corrected = compose.ResampledClassifier(COPIER, SKEWED[cause](), correct_prior=True)
    for model in (
        costly(SKEWED[cause]()),
        compose.PriorAdjustedClassifier(SKEWED[cause]()),
        corrected,
    ):
        with pytest.raises(ValueError, match=f"{cause}.* skews"):
            model.fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        costly(CalibratedClassifierCV(make_pipeline(COPIER, MODEL))),
        costly(compose.ResampledClassifier(COPIER, MODEL, correct_prior=True)),
        costly(make_pipeline(ImportanceUnderSampler(0.5, random_state=0), MODEL)),
        make_pipeline(COPIER, costly(MODEL)),
        compose.ResampledClassifier(COPIER, costly(MODEL)),
    ],
    ids=["calibrated", "corrected", "weighed", "in a pipeline", "in a wrapper"],
)
def test_costs_are_right_around_or_after_a_sampler(model):
    expected = costly(MODEL).fit(X, y).predict(X)
    assert (model.fit(X, y).predict(X) != expected).mean() < 0.03
    assert (compose.to_sklearn(model).predict(X) == model.predict(X)).all()


def test_the_positive_class_is_decided_before_any_sampler():
    model = make_pipeline(SMOTEENN(random_state=0), costly(MODEL))
    assert model.fit(X, np.where(y, "fraud", "legit"))[-1].pos_label_ == "fraud"


@pytest.mark.filterwarnings("ignore:X does not have valid feature names|.*'eval_set' is deprecated")
@pytest.mark.parametrize("samplers", [[], [COPIER]])
def test_transform_input_takes_an_eval_set(samplers):
    with config_context(enable_metadata_routing=True):
        learner = lightgbm.LGBMClassifier(n_estimators=9, verbose=-1).set_fit_request(eval_set=True)
        model = make_pipeline(StandardScaler(), *samplers, learner, transform_input=["eval_set"])
        model.fit(X + 99, y, eval_set=[(X + 99, y)])
    assert learner.best_score_["valid_0"]["binary_logloss"] < 0.6


def test_xgboost_in_a_bag_that_misses_a_class():
    labels = np.r_[[0] * 2, 1 + y[2:300]]
    model = ensemble.BalancedBaggingClassifier(
        xgboost.XGBClassifier(n_estimators=2, n_jobs=1), 9, max_samples=0.25, random_state=0
    ).fit(X[:300], labels)
    assert {len(member[-1].classes_) for member in model} == {2, 3}
    assert model.predict_proba(X[:300]).sum(axis=1) == pytest.approx(1)


def test_catboost_takes_its_categories():
    frame = pd.DataFrame({"x": X[:600, 0], "shop": np.where(X[:600, 1] > 20, "a", "b")})
    options = {"iterations": 9, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    with pytest.raises(ValueError, match="give a list as a tuple"):
        compare_samplers([], catboost.CatBoostClassifier(cat_features=["shop"]), frame, y[:600])
    learner = catboost.CatBoostClassifier(
        cat_features=("shop",), early_stopping_rounds=2, **options
    )
    compose.ResampledClassifier(COPIER, learner).fit(frame, y[:600])
    learner, given = catboost.CatBoostClassifier(**options), {"params": {"cat_features": ["shop"]}}
    result = compare_samplers(
        [COPIER], learner, frame, y[:600], cv=2, tune_threshold="mcc", **given
    )
    assert result.best("mcc").fit(frame, y[:600]).predict(frame).any()
