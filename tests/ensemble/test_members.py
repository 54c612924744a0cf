"""What members are given, and what the ensembles report of them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from gpuimb import ensemble
from gpuimb._interop.estimators import last_step
from gpuimb._interop.placement import host_array, place_of
from gpuimb.compose import ResampledClassifier
from gpuimb.ensemble._base import draw, rows_by_class
from gpuimb.exceptions import ResamplingWarning
from gpuimb.over_sampling import SMOTE
from gpuimb.under_sampling import RandomUnderSampler
from tests.cases import overlapping
from tests.model_cases import (
    WITH_A_LEARNER,
    Recorder,
    ensemble_named,
    every_ensemble,
    numbered,
    rusboost_may_stop,
)
from tests.optional import Optional

lightgbm, pd = Optional("lightgbm"), Optional("pandas")

X, y = overlapping(600, (0.9,))


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("strategy", ["auto", "all", "majority", {2: 9, 0: 20}])
def test_a_draw_is_the_random_under_samplers(strategy, replacement):
    X, y = overlapping(300, (0.3, 0.6))
    ours, expected = (
        RandomUnderSampler(sampling_strategy=strategy, replacement=replacement, random_state=1)
        for _ in range(2)
    )
    expected.fit_resample(X, y)
    assert_array_equal(draw(ours, y, rows_by_class(y), X.shape[1]), expected.sample_indices_)
    assert ours.sampling_strategy_ == expected.sampling_strategy_
    assert set(vars(ours)) == set(vars(expected))


class Memory(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = X[
            np.flatnonzero(np.ones(len(y)) if sample_weight is None else sample_weight), 0
        ]
        return super().fit(X, y, sample_weight)


class RememberingForest(ensemble.BalancedRandomForestClassifier):
    def _learner(self):
        return Memory()


@pytest.mark.filterwarnings("ignore:.*out-of-bag")
@pytest.mark.parametrize("n_estimators", [2, 20])
@pytest.mark.parametrize("kind", ["forest", "bagging"])
def test_every_row_that_a_member_did_not_see_is_out_of_its_bag(kind, n_estimators):
    options = {"n_estimators": n_estimators, "bootstrap": True, "oob_score": True}
    bagging = ensemble.BalancedBaggingClassifier(Memory())
    model = (RememberingForest() if kind == "forest" else bagging).set_params(
        **options, random_state=0
    )
    rows, words = numbered(X), np.array(["usual", "rare"])[y]
    model.fit(rows, words)
    trees = [member if kind == "forest" else member[-1] for member in model.estimators_]
    votes = sum(tree.predict_proba(rows) * ~np.isin(rows[:, :1], tree.seen_) for tree in trees)
    scored = votes.any(axis=1)
    assert scored.all() == (n_estimators == 20)
    votes = votes[scored] / votes[scored].sum(axis=1, keepdims=True)
    assert_allclose(model.oob_decision_function_[scored], votes)
    assert model.oob_score_ == np.mean(model.classes_[votes.argmax(axis=1)] == words[scored])


def test_rows_without_a_vote_are_warned_of():
    with pytest.warns(UserWarning, match="oob_score_ leaves them out"):
        ensemble_named("forest", n_estimators=1, bootstrap=True, oob_score=True).fit(X, y)


def test_max_samples_warns_only_when_it_does_nothing():
    def table(max_samples):
        return (
            ensemble_named("forest", bootstrap=True, max_samples=max_samples)
            .fit(X, y)
            .predict_proba(X)
        )

    for idle in (0.5, 2 * y.sum()):
        with pytest.warns(ResamplingWarning, match=f"no effect.*under {2 * y.sum()}"):
            assert_array_equal(table(idle), table(1.0))
    assert not np.array_equal(table(0.1), table(None))


def test_rusboost_warns_of_stopping_and_its_advice_works():
    X, y = overlapping(2000, (0.95,))
    with pytest.warns(ResamplingWarning, match=r"kept \d of its 50 .*initial_weights='balanced'"):
        stopped = ensemble.RUSBoostClassifier(random_state=0).fit(X, y)
    model = ensemble.RUSBoostClassifier(random_state=0, initial_weights="balanced").fit(X, y)
    assert 40 < len(model) < 50
    assert (model.estimator_weights_[: len(model)] > 0).all()
    assert not model.estimator_weights_[len(model) :].any()
    auc = [roc_auc_score(y, m.decision_function(X)) for m in (stopped, model)]
    assert auc[1] > auc[0] + 0.03


def test_balanced_rusboost_replayed():
    given = np.linspace(1, 3, len(y))
    model = ensemble_named("rusboost-balanced", estimator=Recorder(), n_estimators=2)
    model.set_params(learning_rate=0.5).fit(numbered(X), y, given)
    weights = given / np.bincount(y, given)[y] / 2
    assert len(model) == 2
    for learner, vote in zip(model, model.estimator_weights_, strict=True):
        rows = learner.rows_
        scale = np.bincount(y, weights) / np.bincount(y[rows], weights[rows])
        assert_allclose(learner.weights_, weights[rows] * scale[y[rows]])
        wrong = learner.predict(numbered(X)) != y
        assert vote == pytest.approx(0.5 * np.log(weights[~wrong].sum() / weights[wrong].sum()))
        weights = weights * np.exp(vote * wrong)
        weights /= weights.sum()


def shops(names="axbcz"):
    """The label is all in a column of categories."""
    kinds = np.where(y, np.arange(len(y)) % 2, 2 + np.arange(len(y)) % 3)
    return pd.DataFrame(
        {"a": X[:, 0], "shop": pd.Categorical(np.array(list(names))[kinds]), "b": X[:, 1]}
    )


@rusboost_may_stop
@pytest.mark.parametrize("names", ["axbcz", [1, 3, 0, 2, 4]], ids=["text", "integers"])
@pytest.mark.parametrize("name", WITH_A_LEARNER)
def test_lightgbm_members_get_the_frame(frames, name, names):
    options = {"n_estimators": 20, "min_child_samples": 2, "min_data_per_group": 2, "cat_smooth": 1}
    frame, learner = frames(shops(names)), lightgbm.LGBMClassifier(**options, verbose=-1, n_jobs=1)
    model = pickle.loads(pickle.dumps(ensemble_named(name, estimator=learner).fit(frame, y)))
    assert roc_auc_score(y, host_array(model.predict_proba(frame))[:, 1]) == 1
    assert model.feature_names_in_.tolist() == ["a", "shop", "b"]
    assert place_of(model.predict_proba(frame)) == place_of(frame)
    assert last_step(model[0]).booster_.pandas_categorical == [sorted(names)]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "shop", "a"]])


@pytest.mark.filterwarnings("ignore:.*out-of-bag")
def test_bagging_picks_a_frames_columns(frames):
    frame, learner = frames(shops()), lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1)
    model = ensemble_named("bagging", estimator=learner, max_features=2, oob_score=True)
    for member, columns in zip(model.fit(frame, y), model.estimators_features_, strict=True):
        assert member[-1].feature_name_ == frame.columns[columns].tolist()
    with pytest.raises(ValueError, match="bootstrap_features=False"):
        model.set_params(bootstrap_features=True).fit(frame, y)


@pytest.mark.parametrize("library", ["pandas", "polars", "cudf"])
@pytest.mark.parametrize("name", ["easy", "cascade", "bagging", "self-paced"])
def test_a_member_can_pick_columns_by_name(library, name):
    frame = pytest.importorskip(library).DataFrame({"a": X[:, 0], "b": X[:, 1]})
    picking = make_pipeline(make_column_transformer(("passthrough", ["b"])), LogisticRegression())
    found = ensemble_named(name, estimator=picking).fit(frame, y).predict_proba(frame)
    expected = ensemble_named(name, estimator=LogisticRegression()).fit(X[:, 1:2], y)
    assert_allclose(host_array(found), expected.predict_proba(X[:, 1:2]))


@rusboost_may_stop
@every_ensemble
def test_a_frame_gives_the_arrays_answers(frames, name):
    frame, words = frames(pd.DataFrame(X).add_prefix("x")), np.array(["no", "yes"])[y]
    model = ensemble_named(name, **({"sampler": SMOTE()} if name == "wksmote" else {}))
    expected = model.fit(X, words).predict(X)
    found = model.fit(frame.assign(label=words), "label").predict(frame)
    assert_array_equal(found, expected)


def test_a_frame_of_numbers_is_still_an_array_to_other_members(frames):
    frame = frames(pd.DataFrame(X).add_prefix("x"))
    model = ensemble_named("easy", estimator=LogisticRegression()).fit(frame, y)
    assert not hasattr(model[0][-1], "feature_names_in_")


@pytest.mark.parametrize("name", ["easy", "easy-pooled", "cascade", "bagging", "self-paced"])
def test_importances_find_the_column_that_matters(name):
    rows = np.random.RandomState(0).randn(len(y), 4)
    rows[:, 2] += 4 * y
    model = ensemble_named(name, **({"max_features": 3} if name == "bagging" else {}))
    assert not hasattr(model, "feature_importances_")
    importances = model.fit(rows, y).feature_importances_
    assert (importances.argmax(), importances.sum()) == (2, pytest.approx(1))
    model.set_params(estimator=LogisticRegression()).fit(rows, y)
    assert not hasattr(model, "feature_importances_")


def test_a_resampled_classifier_has_its_estimators_importances():
    model = ResampledClassifier(SMOTE(), DecisionTreeClassifier()).fit(X, y)
    assert_array_equal(model.feature_importances_, model.estimator_.feature_importances_)
    model.set_params(estimator=LogisticRegression()).fit(X, y)
    assert not hasattr(model, "feature_importances_")
