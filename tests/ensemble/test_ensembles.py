import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline as plain_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import estimator_checks_generator

from gpuimb import FunctionSampler, config_context, ensemble
from gpuimb._interop import parallel
from gpuimb.exceptions import ResamplingWarning
from gpuimb.over_sampling import SMOTE, WKSMOTE
from gpuimb.pipeline import make_pipeline
from tests.cases import counts_may_miss, overlapping
from tests.model_cases import (
    BOOSTER,
    WITH_A_LEARNER,
    Recorder,
    ensemble_named,
    every_ensemble,
    numbered,
    rusboost_may_stop,
)
from tests.optional import Optional

pytestmark = rusboost_may_stop

pd = Optional("pandas")
peer = Optional("imblearn.ensemble")
peer_over = Optional("imblearn.over_sampling")

X, y = overlapping(300)
UNSEEN = overlapping(300, seed=1)[0]
WORDS = np.array(["spam", "ham"])  # the minority sorts first


@every_ensemble
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_estimator_checks(name):
    for instance, check in estimator_checks_generator(ensemble_named(name)):
        skipped = "sample_weight_equivalence", "check_array_api"
        if not any(part in check.func.__name__ for part in skipped):
            check(instance)


TWINS = [
    ("EasyEnsembleClassifier", {"n_estimators": 3, "estimator": BOOSTER}),
    ("EasyEnsembleClassifier", {"n_estimators": 2, "estimator": SVC(), "replacement": True}),
    ("BalancedBaggingClassifier", {}),
    ("BalancedBaggingClassifier", {"max_features": 3, "max_samples": 0.7, "bootstrap": False}),
    ("BalancedBaggingClassifier", {"estimator": LogisticRegression(), "bootstrap_features": True}),
    ("BalancedRandomForestClassifier", {"n_estimators": 5}),
    ("BalancedRandomForestClassifier", {"n_estimators": 5, "class_weight": "balanced"}),
    ("BalancedRandomForestClassifier", {"n_estimators": 5, "bootstrap": True, "max_samples": 0.2}),
    ("BalancedRandomForestClassifier", {"n_estimators": 9, "bootstrap": True}),
    ("RUSBoostClassifier", {"n_estimators": 12}),
    ("RUSBoostClassifier", {"n_estimators": 6, "learning_rate": 0.3, "algorithm": "SAMME.R"}),
]


@pytest.mark.parametrize(("kind", "parameters"), TWINS)
@pytest.mark.parametrize("shares", [(0.8,), (0.6, 0.25)])
@pytest.mark.filterwarnings("ignore:.*algorithm")
def test_same_answers_as_the_peer(kind, parameters, shares):
    X, y = overlapping(300, shares)
    ours, theirs = (
        getattr(library, kind)(random_state=3, **parameters).fit(X, y * 2 + 1)
        for library in (ensemble, peer)
    )
    assert_array_equal(ours.predict(UNSEEN), theirs.predict(UNSEEN))
    for method in ("predict_proba", "decision_function"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(ours, method):
            assert_allclose(*(getattr(m, method)(UNSEEN) for m in (ours, theirs)), atol=1e-12)
    for attribute in ("feature_importances_", "estimator_weights_"):
        if hasattr(theirs, attribute):
            assert_allclose(getattr(ours, attribute), getattr(theirs, attribute))


@pytest.mark.parametrize("kind", ["BalancedRandomForestClassifier", "RUSBoostClassifier"])
def test_same_weighted_answers_as_the_peer(kind):
    weights = np.random.RandomState(0).rand(len(y))
    ours, theirs = (
        getattr(library, kind)(n_estimators=6, random_state=0).fit(X, y, weights)
        for library in (ensemble, peer)
    )
    assert_allclose(ours.predict_proba(UNSEEN), theirs.predict_proba(UNSEEN))


def test_rusboosts_stages_are_the_peers():
    ours, theirs = (
        library.RUSBoostClassifier(n_estimators=4, random_state=0).fit(X, y)
        for library in (ensemble, peer)
    )
    for method in ("staged_predict", "staged_predict_proba", "staged_decision_function"):
        assert_allclose(*(list(getattr(m, method)(UNSEEN)) for m in (ours, theirs)), atol=1e-12)
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))


def test_bagging_holds_either_librarys_sampler():
    expected = peer.BalancedBaggingClassifier(None, 3, sampler=peer_over.SMOTE(), random_state=0)
    for sampler in (SMOTE(), peer_over.SMOTE()):
        model = ensemble.BalancedBaggingClassifier(None, 3, sampler=sampler, random_state=0)
        # Bags repeat rows, and equal neighbours are the same point whichever is chosen.
        assert_allclose(model.fit(X, y).predict_proba(X), expected.fit(X, y).predict_proba(X))


def test_bagging_says_when_it_replaces_a_samplers_strategy():
    with pytest.warns(ResamplingWarning, match="replaces its sampler's 0.5"):
        ensemble_named("bagging", sampler=SMOTE(sampling_strategy=0.5)).fit(X, y)


def test_a_bag_that_misses_the_minority_is_drawn_again():
    rare = (np.arange(len(X)) == 7).astype(int)
    model = ensemble_named("bagging", n_estimators=12).fit(X, rare)
    assert all(7 in rows for rows in model.estimators_samples_)


@every_ensemble
def test_text_labels_frames_and_sparse_rows_change_nothing(name):
    codes = 1 - y
    expected = ensemble_named(name).fit(X, codes)
    frame = pd.DataFrame(X).add_prefix("x")
    model = pickle.loads(pickle.dumps(ensemble_named(name).fit(frame, pd.Series(WORDS[y]))))
    assert_array_equal(model.predict(frame), np.sort(WORDS)[expected.predict(X)])
    assert_allclose(expected.predict_proba(sparse.csr_array(X)), expected.predict_proba(X))
    # scikit-learn's sparse splitter breaks ties between splits in its own way.
    model = ensemble_named(name).fit(sparse.csc_array(X), codes)
    assert (model.predict(X) == expected.predict(X)).mean() > 0.9


@pytest.mark.parametrize("name", ["easy", "bagging", "forest", "self-paced", "wksmote"])
def test_threads_change_nothing(name):
    one, two = (ensemble_named(name, n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    assert_allclose(one, two, atol=1e-15)


@pytest.mark.parametrize(
    ("n_rows", "learner", "n_jobs", "expected"),
    [(2**16, None, None, 3), (2**16, None, 2, 2), (99, None, None, 1), (2**16, SVC(), None, 1)],
)
def test_trees_on_large_data_get_the_configured_threads(n_rows, learner, n_jobs, expected):
    model = ensemble_named("bagging", estimator=learner, n_jobs=n_jobs)
    with (
        config_context(n_threads=3),
        mock.patch.object(parallel, "Parallel", wraps=parallel.Parallel) as run,
    ):
        model.fit(np.ones((n_rows, 16), np.float32), np.arange(n_rows) < 5)
    assert run.call_args.args == (expected,)


@pytest.mark.parametrize("name", ["easy", "bagging", "forest"])
def test_a_warm_start_gives_the_members_of_one_fit(name):
    model = ensemble_named(name, n_estimators=2, warm_start=True).fit(X, y)
    first = model.estimators_[0]
    model.set_params(n_estimators=4).fit(X, y)
    assert model.estimators_[0] is first
    whole = ensemble_named(name, n_estimators=4).fit(X, y)
    assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    with pytest.raises(ValueError, match="other classes"):
        model.set_params(n_estimators=5).fit(X, y + 1)


@pytest.mark.parametrize("name", ["easy", "cascade", "bagging", "rusboost", "self-paced"])
def test_members_get_balanced_rows_with_their_own_weights(name):
    weights = np.arange(len(y)) + 1.0
    model = ensemble_named(name, estimator=Recorder()).fit(numbered(X), y, weights)
    learners = [member[-1] if hasattr(member, "steps") else member for member in model]
    for learner in learners:
        assert_array_equal(learner.y_, y[learner.rows_])
        assert learner.y_.mean() == 0.5
    assert len({tuple(learner.rows_) for learner in learners}) == len(learners) > 1
    for learner in learners[:1] if name == "rusboost" else learners:
        ratios = learner.weights_ / weights[learner.rows_]
        assert_allclose(ratios, ratios[0])
    if name in ("easy", "cascade", "self-paced"):
        assert_array_equal(model.subsets_, [learner.rows_ for learner in learners])


def test_weights_reach_the_end_of_a_pipeline_learner():
    learner = plain_pipeline(StandardScaler(), Recorder())
    model = ensemble_named("easy", estimator=learner).fit(numbered(X), y, np.arange(len(y)))
    assert_array_equal(model[0][-1][-1].weights_, model.subsets_[0])


@pytest.mark.parametrize("name", ["easy", "bagging"])
def test_no_member_copies_all_of_x(name):
    wide, rare = np.ones((20_000, 100), np.float32), np.arange(20_000) % 200 == 0
    model = ensemble_named(name, estimator=DummyClassifier())
    tracemalloc.start()
    model.fit(wide, rare)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < wide.nbytes / 4


def test_subsets_can_be_drawn_without_training():
    model = ensemble_named("easy", sampling_strategy=0.5)
    assert_array_equal(model.draw_subsets(WORDS[y]), model.fit(X, WORDS[y]).subsets_)


@pytest.mark.parametrize("strategy", [{"spam": 70}, lambda labels: {max(labels): 70}])
def test_a_strategy_speaks_of_the_labels(strategy):
    (rows,) = ensemble_named("easy", n_estimators=1, sampling_strategy=strategy).draw_subsets(
        WORDS[y]
    )
    assert np.bincount(y[rows]).tolist() == [70, y.sum()]


def vote_of_all_stumps(boosters, X):
    """Weighted, from -1 to 1."""
    pairs = [p for b in boosters for p in zip(b.estimators_, b.estimator_weights_, strict=False)]
    return sum(w * (2 * stump.predict(X) - 1) for stump, w in pairs) / sum(w for _, w in pairs)


@pytest.mark.parametrize("name", ["easy-pooled", "cascade-pooled"])
def test_pooling_is_one_vote_of_every_weak_learner(name):
    model = ensemble_named(name).fit(X, y)
    vote = vote_of_all_stumps([m[-1] for m in model] if "easy" in name else model, UNSEEN)
    assert_allclose(model.decision_function(UNSEEN), 2 * vote, atol=1e-12)
    assert_array_equal(model.predict(UNSEEN), vote > 0)


@pytest.mark.parametrize("learner", [LogisticRegression(), SVC()])
def test_pooling_other_learners_averages_their_margins(learner):
    model = ensemble_named("easy-pooled", estimator=learner).fit(X, y)
    margins = [member.decision_function(UNSEEN) for member in model]
    assert_allclose(model.decision_function(UNSEEN), np.mean(margins, axis=0), atol=1e-9)


@pytest.mark.parametrize("minority", [0, 1])
def test_the_cascade_replayed(minority):
    labels, sign = (y, 1) if minority else (1 - y, -1)
    model = ensemble_named("cascade", n_estimators=4, estimator=LogisticRegression()).fit(X, labels)
    pool, passing = np.flatnonzero(y == 0), np.ones(len(X), bool)
    rate = (y.sum() / len(pool)) ** (1 / 3)
    for stage, learner in enumerate(model):
        assert model.pool_sizes_[stage] == len(pool)
        assert set(model.subsets_[stage]) <= {*pool, *np.flatnonzero(y)}
        passes = sign * learner.decision_function(X) > model.thresholds_[stage]
        assert passes[pool].sum() == round(rate * len(pool))
        pool, passing = pool[passes[pool]], passing & passes
    assert model.pool_sizes_[-1] == y.sum()
    assert_array_equal(model.predict(X) == minority, passing)
    assert roc_auc_score(labels, model.decision_function(X)) > 0.7


def test_tied_scores_still_shrink_the_pool_and_keep_the_minority():
    model = ensemble_named("cascade", estimator=DummyClassifier()).fit(X, y)
    assert model.pool_sizes_[-1] == y.sum()
    assert model.predict(X).all()
    separable = y[:, None] * 1.0
    assert_array_equal(ensemble_named("cascade").fit(separable, y).predict(separable), y)


def test_the_cascade_refuses_three_classes_and_its_advice_works():
    X, y = overlapping(300, (0.6, 0.25))
    with pytest.raises(ValueError, match=r"3 classes.*OneVsRestClassifier"):
        ensemble_named("cascade").fit(X, y)
    assert OneVsRestClassifier(ensemble_named("cascade-pooled")).fit(X, y).score(X, y) > 0.6


@pytest.mark.parametrize("name", WITH_A_LEARNER)
def test_xgboost_learns_inside(name):
    learner = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1)
    model = ensemble_named(name, estimator=learner).fit(X, WORDS[y])
    assert roc_auc_score(y, model.predict_proba(X)[:, 0]) > 0.8


@counts_may_miss
def test_the_wksmote_forest_searches_as_a_pipeline_would():
    grid, sampler = {"n_estimators": [5], "max_depth": [1, 6]}, WKSMOTE(random_state=1)
    model = ensemble.WKSMOTEForestClassifier(sampler, grid, "f1", cv=3, random_state=0).fit(X, y)
    forest = RandomForestClassifier(random_state=model.best_estimator_.random_state)
    renamed = {f"randomforestclassifier__{name}": values for name, values in grid.items()}
    search = GridSearchCV(make_pipeline(sampler, forest), renamed, scoring="f1", cv=3).fit(X, y)
    assert_allclose(model.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])
    assert list(model.best_params_.values()) == list(search.best_params_.values())
    assert_allclose(model.predict_proba(UNSEEN), search.predict_proba(UNSEEN))


def test_the_wksmote_forest_resamples_once_a_fold():
    sizes = []
    sampler = FunctionSampler(func=lambda X, y: sizes.append(len(y)) or (X, y))
    grid = {"n_estimators": [1, 2, 3]}
    ensemble.WKSMOTEForestClassifier(sampler, grid, cv=3).fit(X, y)
    assert sizes == [200, 200, 200, 300]


def test_the_wksmote_forest_carries_weights_to_new_rows():
    model = ensemble_named("wksmote").fit(X, y, np.where(y, 0.0, 1.0))
    assert not model.predict(X).any()


@pytest.mark.parametrize(
    ("name", "parameters", "weights", "message"),
    [
        ("cascade", {"n_estimators": 1}, None, "n_estimators must be an int from 2"),
        ("easy", {"aggregation": "cascade"}, None, "'average' or 'pooled'"),
        ("easy", {"sampling_strategy": {5: 3}}, None, r"names \[5\]"),
        ("easy", {"estimator": KNeighborsClassifier()}, np.ones(300), "takes no sample_weight"),
        ("rusboost", {"estimator": KNeighborsClassifier()}, None, "takes no sample_weight"),
        (
            "rusboost",
            {"estimator": DummyClassifier(strategy="constant", constant=1)},
            None,
            "chance",
        ),
        ("bagging", {"max_features": 6}, None, "X has 5 columns"),
        ("bagging", {"max_samples": 1}, None, "only one class. Raise max_samples"),
        ("bagging", {"oob_score": True, "bootstrap": False}, None, "needs bootstrap=True"),
        ("forest", {"oob_score": True}, None, "Set bootstrap=True"),
        ("forest", {}, -np.ones(300), "negative"),
        ("forest", {}, np.ones(3), "one weight for each row"),
    ],
)
def test_bad_input_is_named(name, parameters, weights, message):
    with pytest.raises(ValueError, match=message):
        ensemble_named(name, **parameters).fit(X, y, weights)


def test_a_gap_is_refused_even_in_a_row_that_is_never_drawn():
    gappy = X.copy()
    model = ensemble_named("easy", n_estimators=1)
    gappy[np.setdiff1d(range(len(X)), model.draw_subsets(y)[0])[0], 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(gappy, y)
    model.set_params(estimator=DecisionTreeClassifier()).fit(gappy, y).predict(gappy)
