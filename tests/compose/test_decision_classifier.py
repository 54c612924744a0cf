"""True probabilities, and a rule that serves its goal on new rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import binom, norm
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import estimator_checks_generator

from gpuimb._core.arrays import device_of
from gpuimb._interop.placement import host_array
from gpuimb._learning.calibration import fit_calibration
from gpuimb.compose import DecisionClassifier, ResampledClassifier, to_sklearn
from gpuimb.metrics import savings_score, specificity_score
from gpuimb.over_sampling import SMOTE
from gpuimb.pipeline import make_pipeline
from tests.containers.kinds import ON_HOST
from tests.optional import Optional

pd, pl, dd, xgboost = map(Optional, ("pandas", "polars", "dask.dataframe", "xgboost"))
COSTS = {"false_negative": "amount", "false_positive": 5}
RESAMPLED = make_pipeline(StandardScaler(), SMOTE(random_state=0), LogisticRegression())


def payments(n, seed=0):
    rng = np.random.RandomState(seed)
    signal, amount = rng.randn(n), rng.lognormal(3, 1.5, n)
    return np.c_[signal, amount], rng.rand(n) < expit(2 * signal - 3.5)


X, y = payments(6000)
NEW_X, NEW_Y = payments(40_000, 1)


def table(X):
    return pd.DataFrame(X, columns=["signal", "amount"])


def rates(flags, y):
    return {
        "recall": flags[y].mean(),
        "precision": y[flags].mean(),
        "false_positive_rate": flags[~y].mean(),
        "alert_rate": flags.mean(),
    }


@pytest.mark.parametrize("learner", [RESAMPLED, LinearSVC(class_weight="balanced"), GaussianNB()])
@pytest.mark.parametrize("words", [["legit", "fraud"], ["a", "b"]], ids=["first", "second"])
def test_probabilities_are_true_and_keep_the_ranking(learner, words):
    labels = np.array(words)[y * 1]
    model = DecisionClassifier(learner).fit(X, labels)
    p = model.predict_proba(NEW_X)[:, sorted(words).index(words[1])]
    assert model.pos_label_ == words[1]
    assert np.abs(p - expit(2 * NEW_X[:, 0] - 3.5)).mean() < 0.035
    plain = clone(learner).fit(X, labels)
    raw = (
        plain.decision_function if hasattr(plain, "decision_function") else plain.predict_log_proba
    )
    second = raw(NEW_X).reshape(len(NEW_X), -1)[:, -1]
    area = roc_auc_score(NEW_Y, second)
    assert roc_auc_score(NEW_Y, p) == pytest.approx(max(area, 1 - area))
    assert_array_equal(model.predict(NEW_X) == words[1], p >= model.threshold_)
    assert_allclose(
        model.predict_log_proba(X), np.log(model.estimator_.predict_proba(X)), atol=1e-9
    )


def test_scores_that_tell_nothing_keep_their_order_and_weights_count():
    scores = np.random.RandomState(0).rand(4000)
    outcomes = np.arange(4000) % 4 == 0
    weights = np.where(outcomes, 3.0, 1.0)
    fitted = fit_calibration(
        1 - outcomes * 0.1 - scores / 2, outcomes, None, are_probabilities=True
    )
    assert (np.diff(fitted.table(np.linspace(0.1, 0.9, 50))[:, 1]) > 0).all()
    model = DecisionClassifier(GaussianNB()).fit(scores[:, None], outcomes, sample_weight=weights)
    assert model.predict_proba(scores[:, None])[:, 1].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "goal",
    [{"recall": 0.9}, {"precision": 0.5}, {"false_positive_rate": 0.02}, {"alert_rate": 0.03}],
)
def test_a_limit_is_used_to_the_full(goal):
    ((name, level),) = goal.items()
    flags = DecisionClassifier(RESAMPLED, goal=goal).fit(X, y).predict(NEW_X)
    assert rates(flags, NEW_Y)[name] == pytest.approx(level, rel=0.2 if level < 0.1 else 0.07)


class Reading(ClassifierMixin, BaseEstimator):
    """Its score is X's first column, so that the true rates at any threshold are known."""

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.n_rows_ = np.unique(y), len(y)
        return self

    def decision_function(self, X):
        return X[:, 0]

    def predict(self, X):
        return X[:, 0] > 0


@pytest.mark.parametrize("copies", [1, 5], ids=["rows", "groups"])
@pytest.mark.parametrize(
    "goal", [{"recall": 0.8}, {"false_positive_rate": 0.1}, {"alert_rate": 0.2}], ids=str
)
def test_a_limit_holds_with_its_confidence(goal, copies):
    ((name, level),), grid, n_runs = goal.items(), np.linspace(-5, 7, 4001), 120

    def is_broken(seed, confidence):
        rng = np.random.RandomState(seed)
        y = np.repeat(rng.rand(500) < 0.3, copies)
        X = (np.repeat(rng.randn(500), copies) + 1e-3 * rng.randn(len(y)) + 2 * y)[:, None]
        groups = np.arange(len(y)) // copies if copies > 1 else None
        model = DecisionClassifier(Reading(), goal=goal, confidence=confidence)
        cut = grid[model.fit(X, y, groups=groups).predict(grid[:, None]).argmax()]
        assert (model.n_rows_ < 0.7 * len(y)) == (confidence is not None)
        found, alarms = norm.sf(cut - 2), norm.sf(cut)
        if name == "recall":
            return found < level
        return (alarms if name == "false_positive_rate" else 0.3 * found + 0.7 * alarms) > level

    assert 0 < sum(is_broken(seed, 0.9) for seed in range(n_runs)) <= binom.ppf(0.99, n_runs, 0.1)
    assert sum(is_broken(seed, None) for seed in range(30)) > 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": {"precision": 0.9}}, r"best within reach is 0\.\d"),
        ({"goal": {"alert_rate": 0.001}}, r"best within reach is 0\.\d"),
        ({"goal": {"recall": 0.999}, "confidence": 0.95}, r"2,995 indep.*within reach is 0\.98"),
        ({"goal": {"precision": 0.5}, "confidence": 0.95}, "confidence is for a limit on recall"),
        ({"goal": {"recall": 0.9, "precision": 0.5}}, "one limit"),
        ({"goal": "recall"}, "Give a limit"),
        ({"goal": make_scorer(specificity_score)}, "Give a limit"),
        ({"goal": "roc_auc"}, "not a score of predicted labels"),
        ({"groups": np.arange(6000)}, r"^[^\n]{,150}arrays go to fit[^\n]{,99}$"),
        ({"costs": COSTS | {"false_negative": np.ones(6000)}}, r"^[^\n]{,200}$"),
    ],
)
def test_what_cannot_be_done_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        DecisionClassifier(Reading(), **options).fit(X[:, :1].clip(max=1), y)


def test_costs_choose_only_among_rules_that_meet_the_limit():
    def outcome(**options):
        model = DecisionClassifier(RESAMPLED, costs=COSTS, **options).fit(table(X), y)
        flags = model.predict(table(NEW_X))
        saved = savings_score(NEW_Y, flags, false_negative=NEW_X[:, 1], false_positive=5)
        return model.threshold_, flags.mean(), saved

    free, loose, tight = outcome(), *(outcome(goal={"alert_rate": a}) for a in (0.5, 0.02))
    assert (free[0], free) == (None, loose)
    assert free[1] > 0.05 > 0.025 > tight[1]
    assert (
        free[2]
        > tight[2]
        > savings_score(NEW_Y, NEW_Y & False, false_negative=NEW_X[:, 1], false_positive=5)
    )


@pytest.mark.parametrize("words", [False, True])
def test_the_positive_class_of_nearly_balanced_labels(words):
    labels = X[:, 0] > -0.1
    model = DecisionClassifier(GaussianNB(), costs={"false_negative": 9, "false_positive": 1})
    if words:
        with pytest.raises(ValueError, match="neither is rare"):
            model.fit(X, np.where(labels, "a", "b"))
        assert DecisionClassifier(GaussianNB()).fit(X, np.where(labels, "a", "b")).pos_label_ == "b"
    else:
        assert model.fit(X, labels * 1).pos_label_ == 1


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "csr", "torch"])
def test_every_container_gives_the_arrays_decisions(kind):
    model = DecisionClassifier(ResampledClassifier(SMOTE(random_state=0), LogisticRegression()))
    expected, given = model.fit(X[:900], y[:900]).predict(X[:900]), ON_HOST[kind](X[:900])
    assert_array_equal(model.fit(given, y[:900]).predict(given), expected)


@pytest.mark.parametrize("kind", ["pandas", "polars", "lazy", "dask"])
def test_named_columns_never_reach_the_learner(kind):
    frame = table(X).assign(who=np.arange(6000) % 97, when=np.arange(6000)[::-1], fraud=y)
    lazy = {"lazy": pl.LazyFrame, "dask": lambda f: dd.from_pandas(f, 3, sort=False)}
    given = {"pandas": pd.DataFrame, "polars": pl.DataFrame, **lazy}[kind](frame)
    model = DecisionClassifier(GaussianNB(), costs=COSTS, groups="who", time="when")
    model = pickle.loads(pickle.dumps(model.fit(given, "fraud")))
    assert model.feature_names_in_.tolist() == ["signal", "amount"]
    by_arrays = clone(model).set_params(groups=None, time=None)
    by_arrays.fit(table(X), y, groups=frame.who, time=frame.when)
    assert_array_equal(model.predict(given), by_arrays.predict(table(X)))
    in_memory = pl.DataFrame(frame) if kind in ("polars", "lazy") else frame
    assert_allclose(
        to_sklearn(model.estimator_).predict_proba(in_memory), model.predict_proba(given)
    )


def test_device_rows_get_device_answers(gpu):
    costs = {"false_negative": lambda X: X[:, 1], "false_positive": 5}
    model = DecisionClassifier(RESAMPLED, costs=costs)
    expected = model.fit(X[:600], y[:600], groups=np.arange(600) // 3).predict(X[:600])
    model.fit(gpu(X[:600]), gpu(y[:600]), groups=gpu(np.arange(600) // 3))
    flags = model.predict(gpu(X[:600]))
    assert device_of(flags) == gpu.device
    assert_array_equal(host_array(flags), expected)


def test_folds_that_mix_groups_are_refused():
    with pytest.raises(ValueError, match="on both sides"):
        DecisionClassifier(GaussianNB(), cv=KFold(3)).fit(X, y, groups=np.arange(6000) % 50)


def test_xgboost_learns_text_labels_and_ships():
    words, learner = np.where(y, "fraud", "legit"), xgboost.XGBClassifier(n_estimators=5, n_jobs=1)
    model = DecisionClassifier(make_pipeline(SMOTE(random_state=0), learner)).fit(X, words)
    assert_array_equal(to_sklearn(model).predict(X), model.predict(X))
    assert rates(model.predict(NEW_X) == "fraud", NEW_Y)["precision"] > 0.3


@pytest.mark.parametrize("is_first", [False, True], ids=["second", "first"])
@pytest.mark.parametrize(
    "learner",
    [
        RESAMPLED,
        make_pipeline(
            SMOTE(random_state=0), RandomForestClassifier(8, max_depth=6, random_state=0)
        ),
        make_pipeline(StandardScaler(), GaussianNB()),
        make_pipeline(StandardScaler(), LinearSVC()),
    ],
    ids=["logistic", "forest", "bayes", "margins"],
)
def test_onnx_decides_alike(learner, is_first):
    runtime, to_onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("skl2onnx").to_onnx
    rows, costs = X.astype(np.float32), {"false_negative": lambda X: X[:, 1], "false_positive": 5}
    labels, column = (y != is_first) * 1, int(not is_first)
    for options in {"goal": {"alert_rate": 0.05}}, {"costs": costs}:
        model = DecisionClassifier(learner, **options).fit(rows, labels)
        graph = to_onnx(to_sklearn(model.estimator_), rows[:1], options={"zipmap": False})
        p = runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})[1][:, column]
        # Float32 is coarse next to 1, where the raw probabilities of naive Bayes lie.
        errors = abs(p - model.predict_proba(rows)[:, column])
        assert np.quantile(errors, 0.99) < 1e-4
        assert errors.max() < (5e-3 if isinstance(learner[-1], GaussianNB) else 1e-4)
        flags = eval(model.rule_, {"p": p, "X": rows, **costs})
        assert_array_equal(flags, model.predict(rows) == model.pos_label_)


@pytest.mark.parametrize("learner", [LinearSVC(), HistGradientBoostingClassifier(max_iter=5)])
def test_a_threshold_ships_whole(learner):
    model = DecisionClassifier(make_pipeline(StandardScaler(), learner), goal="mcc").fit(X, y)
    plain = to_sklearn(model)
    assert b"gpuimb" not in pickle.dumps(plain)
    assert_allclose(plain.predict_proba(NEW_X), model.predict_proba(NEW_X), atol=1e-12)
    assert_array_equal(plain.predict(NEW_X), model.predict(NEW_X))


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    """But for those that tie `predict` to a probability of a half, or weights to copies."""
    apart = (
        "y_2d",
        "array_api",
        "complex_data",
        "classifiers_train",
        "equivalence",
        "classifiers_classes",
    )
    for instance, check in estimator_checks_generator(DecisionClassifier(LogisticRegression())):
        if not any(part in check.func.__name__ for part in apart):
            check(instance)
