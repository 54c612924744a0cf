"""Noise scores as chance, and the winner delivers on new rows what was reported."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from gpuimb.compose import DecisionClassifier
from gpuimb.metrics import savings_score
from gpuimb.model_selection import (
    MultilabelStratifiedKFold,
    QuantileKFold,
    SamplerComparison,
    compare_samplers,
)
from gpuimb.over_sampling import SMOTE, RandomOverSampler
from gpuimb.under_sampling import ImportanceUnderSampler, RandomUnderSampler
from tests.optional import Optional

hypothesis, pd = pytest.importorskip("hypothesis"), pytest.importorskip("pandas")
st, lightgbm, xgboost = hypothesis.strategies, Optional("lightgbm"), Optional("xgboost")
COSTS, FEATURES = {"false_negative": "amount", "false_positive": 5}, [*"abcd", "amount"]
NEAREST = KNeighborsClassifier(3)


def people(n=300, seed=0, signal=0.0):
    """Each has one label and six nearly identical rows, at one time. The noise tells who it is."""
    rng, who = np.random.RandomState(seed), np.random.RandomState(1).permutation(6 * n) // 6
    traits = rng.randn(n, 4)
    label = rng.rand(n) < expit(signal * (traits[:, 0] - 0.6) - 1.1)
    frame = pd.DataFrame(traits[who] + 1e-3 * rng.randn(6 * n, 4), columns=[*"abcd"])
    when = pd.Timestamp("2025-01-01") + pd.to_timedelta(who, "h")
    return frame.assign(amount=rng.uniform(8, 16, n)[who], who=who, when=when, y=label[who])


def booster(**options):
    return lightgbm.LGBMClassifier(min_child_samples=3, verbose=-1, n_jobs=1, **options)


LEARNERS = {
    "trees": lambda: ExtraTreesClassifier(15, random_state=0),
    "logistic": LogisticRegression,
    "stops early": lambda: booster(n_estimators=40, early_stopping_rounds=3),
    "stops by itself": lambda: HistGradientBoostingClassifier(
        max_iter=15, min_samples_leaf=3, early_stopping=True, n_iter_no_change=2, random_state=0
    ),
}
if not has_fit_parameter(HistGradientBoostingClassifier(), "X_val"):
    del LEARNERS["stops by itself"]  # before scikit-learn 1.7, it is refused beside groups or time
MIXES = st.fixed_dictionaries(
    {
        "learner": st.sampled_from(list(LEARNERS)),
        "sampler": st.sampled_from(
            [SMOTE, RandomOverSampler, RandomUnderSampler, ImportanceUnderSampler]
        ),
        "apart": st.sampled_from([("groups",), ("time",), ("groups", "time")]),
        "is_named": st.booleans(),
        "tune_threshold": st.sampled_from(
            [None, "f_measure", {"recall": 0.7}, {"alert_rate": 0.3}]
        ),
        "costs": st.sampled_from([None, COSTS]),
        "preprocess": st.sampled_from([None, StandardScaler()]),
        "seed": st.integers(0, 99),
    }
)


def compared(mix, frame):
    """The result, and the columns that its winner is given."""
    columns = {name: {"groups": "who", "time": "when"}[name] for name in mix["apart"]}
    kept = FEATURES + list(columns.values()) * mix["is_named"]
    options = columns if mix["is_named"] else {name: frame[c] for name, c in columns.items()}
    options |= {name: mix[name] for name in ("tune_threshold", "costs", "preprocess")}
    learner, samplers = LEARNERS[mix["learner"]](), [mix["sampler"](random_state=0)]
    scoring = ["roc_auc", "f_measure", "recall", "alert_rate"]
    result = compare_samplers(
        samplers, learner, frame[kept], frame.y, cv=3, scoring=scoring, **options
    )
    assert not result.failures
    return result, kept


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@hypothesis.settings(max_examples=8)
@hypothesis.given(MIXES)
def test_noise_scores_as_chance(mix):
    result = compared(mix, people(seed=mix["seed"]))[0]
    assert np.abs(result.mean("roc_auc") - 0.5).max() < 0.14
    assert result.best_name("f_measure") == "no resampling"
    assert mix["costs"] is None or result.mean("savings").max() < 0.12


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@hypothesis.settings(max_examples=8)
@hypothesis.given(MIXES)
def test_the_winner_delivers_what_was_reported(mix):
    frame, new = people(700, mix["seed"], 2.5), people(2000, 100, 2.5)
    (result, kept), metric = compared(mix, frame), "savings" if mix["costs"] else "f_measure"
    model, row = result.best(metric), result.names.index(result.best_name(metric))
    assert isinstance(model, DecisionClassifier) == bool(mix["costs"] or mix["tune_threshold"])
    flags = model.fit(frame[kept], frame.y).predict(new[kept])
    saved = savings_score(new.y, flags, false_negative=new.amount, false_positive=5)
    delivered = saved if mix["costs"] else f1_score(new.y, flags)
    assert delivered == pytest.approx(result.mean(metric)[row], abs=0.09 + result.std(metric)[row])
    if mix["tune_threshold"] == {"alert_rate": 0.3}:
        assert flags.mean() < 0.37
    if mix["tune_threshold"] == {"recall": 0.7}:
        assert flags[new.y].mean() > 0.58


PEOPLE = people()
X, y, WHO = PEOPLE[FEATURES].to_numpy(), PEOPLE.y.to_numpy(), PEOPLE.who.to_numpy()
AMOUNTS = np.random.RandomState(0).lognormal(size=300)[WHO]
TAGS = (np.random.RandomState(0).rand(300, 3) < [0.5, 0.3, 0.2])[WHO] * 1


def test_groups_hold_for_every_kind_of_y():
    assert compare_samplers([], NEAREST, X, y).mean("roc_auc") > 0.99
    assert compare_samplers([], NEAREST, X, TAGS, groups=WHO).mean("roc_auc") < 0.6
    assert compare_samplers([], KNeighborsRegressor(3), X, AMOUNTS, groups=WHO).mean("r2") < 0


@pytest.mark.parametrize(
    ("kind", "target"), [(QuantileKFold, AMOUNTS), (MultilabelStratifiedKFold, TAGS)]
)
def test_our_splitters_keep_groups_together(kind, target):
    for train, test in kind(3).split(X, target, np.array([f"p{n}" for n in WHO])):
        assert not set(WHO[train]) & set(WHO[test])
        assert target[test].mean(axis=0) == pytest.approx(target.mean(axis=0), rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": KFold(3), "groups": WHO}, "one group on both sides"),
        ({"cv": KFold(3), "time": WHO}, "no later than"),
        ({"time": np.where(WHO, WHO, np.nan)}, "time is missing in 6 rows"),
        ({"time": np.where(y, "1/2/2025", "10/1/2024")}, "order is unclear"),
        ({"groups": WHO[1:]}, "one value for each row"),
        ({"groups": WHO * 0}, "too few groups"),
    ],
)
def test_splits_that_would_flatter_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        compare_samplers([], NEAREST, X, y, **options)


class Watching(GaussianNB):
    """X's first column is the time, and its second the group."""

    gap = 0

    def fit(self, X, y, X_val=None, y_val=None, sample_weight_val=None):
        self.seen_ = X
        if X_val is not None:
            self.predict_proba(X_val)
        return super().fit(X, y)

    def predict_proba(self, X):
        assert X[:, 0].min() > self.seen_[:, 0].max() + self.gap
        assert not set(X[:, 1]) & set(self.seen_[:, 1])
        return super().predict_proba(X) if hasattr(self, "classes_") else None


class Stopping(Watching):
    n_iter_ = 1

    def __init__(self, early_stopping=True, validation_fraction=0.2, max_iter=1):
        super().__init__()
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.max_iter = max_iter

    def fit(self, X, y, X_val=None, y_val=None, sample_weight_val=None):
        assert len(X_val)
        return super().fit(X, y, X_val)


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3)], ids=["a number", "TimeSeriesSplit"])
@pytest.mark.usefixtures("no_probes")
def test_time_and_groups_hold_in_every_split_when_groups_span_all_time(cv):
    days = np.random.RandomState(0).randint(60, size=len(y))
    text = (np.datetime64("2025-01-01") + days.astype("m8[D]")).astype(str)
    options = {"cv": cv, "groups": WHO, "time": text, "tune_threshold": "mcc"}
    assert not compare_samplers(
        [RandomOverSampler()], Stopping(), np.c_[days, WHO], y, **options
    ).failures


@pytest.mark.usefixtures("no_probes")
def test_a_gap_in_time_holds_in_the_inner_folds():
    class Gapped(Watching):
        gap = 50

    rows = np.arange(len(y))
    result = compare_samplers(
        [], Gapped(), np.c_[rows, rows], y, cv=TimeSeriesSplit(2, gap=50), tune_threshold="mcc"
    )
    result.best("mcc").fit(np.c_[rows, rows], y, time=rows)


def test_a_winner_that_lacks_its_arrays_splits_nothing_or_asks_for_them():
    class Counting(GaussianNB):
        def fit(self, X, y):
            sizes.append(len(y))
            return super().fit(X, y)

    sizes, options = [], {"groups": WHO, "tune_threshold": {"alert_rate": 0.2}}
    model = compare_samplers([], Counting(), X, y, **options).best("recall")
    sizes.clear()
    clone(model).fit(X, y)
    assert sizes == [len(y)]
    clone(model).fit(X, y, groups=WHO)
    assert len(sizes) == 5
    strict = compare_samplers([], GaussianNB(), X, y, confidence=0.8, **options).best("recall")
    search = compare_samplers([], GridSearchCV(NEAREST, {"p": [1, 2]}), X, y, groups=WHO, cv=2)
    for asking in strict, model.set_params(goal="mcc"), search.best("mcc"):
        with pytest.raises(ValueError, match="Pass groups= to fit"):
            asking.fit(X, y)
    assert search.best("mcc").fit(X, y, groups=WHO).best_score_ < 0.8


@pytest.mark.filterwarnings("ignore:X does not have valid feature names|.*'eval_set' is deprecated")
@pytest.mark.parametrize("tune_threshold", [None, "mcc"])
def test_validation_rows_are_transformed_and_the_winner_takes_them_too(tune_threshold):
    frame, new = (
        people(400, seed, 4)[[*FEATURES, "y"]].assign(a=lambda f: f.a + 99) for seed in (0, 1)
    )
    params = {"eval_set": [(new, new.y)], "callbacks": [lightgbm.early_stopping(5, verbose=False)]}
    options = {"params": params, "preprocess": StandardScaler(), "tune_threshold": tune_threshold}
    model = compare_samplers([SMOTE()], booster(), frame, "y", cv=2, **options).best("roc_auc")
    for given in {}, params:
        fitted = clone(model).fit(frame, "y", **given).estimator_
        learner = (fitted if tune_threshold is None else fitted.estimator_.estimator_)[-1]
        assert learner.best_score_["valid_0"]["binary_logloss"] < 0.45
    assert roc_auc_score(new.y, model.fit(frame, "y").predict_proba(new)[:, 1]) > 0.85


def test_xgboost_stops_early_on_text_labels_with_its_own_weights():
    learner = xgboost.XGBClassifier(early_stopping_rounds=2, scale_pos_weight=3, n_jobs=1)
    words = np.where(y, "fraud", "legit")
    result = compare_samplers([SMOTE()], learner, X, words, groups=WHO, weighted=True, cv=2)
    assert not result.failures
    assert result.estimators[1].estimator.scale_pos_weight == 1
    best = result.best("mcc").fit(X, words)
    assert best.estimator.n_estimators < 9
    assert set(best.predict(X)) <= set(words)


@pytest.mark.parametrize(
    "cv", [5, StratifiedKFold(3, shuffle=True, random_state=0), "listed"], ids=str
)
def test_copies_that_were_made_beforehand_share_a_fold(cv):
    rng = np.random.RandomState(0)
    rows, labels = RandomOverSampler(sampling_strategy=0.2, random_state=0).fit_resample(
        rng.randn(2000, 4), rng.rand(2000) < 0.04
    )
    cv = list(KFold(3, shuffle=True, random_state=0).split(rows)) if cv == "listed" else cv
    assert compare_samplers([], NEAREST, rows, labels, cv=cv).mean("roc_auc") < 0.6
    model = DecisionClassifier(NEAREST).fit(rows, labels)
    assert model.predict_proba(rows)[:, 1].max() < 0.5


def test_rows_that_repeat_by_nature_are_split_as_usual():
    rng = np.random.RandomState(0)
    rows = rng.randint(3, size=(2000, 2))
    labels = rng.rand(2000) < np.where(rows.sum(axis=1) == 2, 0.5, 0.02)
    assert compare_samplers([], KNeighborsClassifier(50), rows, labels).mean("roc_auc") > 0.8


@pytest.mark.parametrize("scoring", ["recall", "precision", ["recall", "roc_auc"]])
def test_auto_refuses_a_score_that_flagging_all_or_none_would_win(scoring):
    with pytest.raises(ValueError, match="Give a limit"):
        compare_samplers("auto", GaussianNB(), X, y, scoring=scoring)


def by_hand(**scores):
    scores, ones = {name: np.array(rows) for name, rows in scores.items()}, np.ones((3, 5))
    return SamplerComparison(tuple("abc"), scores, ones, ones, ones, {}, 0.25)


def test_the_words_and_best_agree_and_follow_no_chance():
    wobble = np.array([1, -1, 1, -1, 0])
    gains = [wobble * 0, 0.01 + 0.02 * wobble, 0.012 + 0.001 * wobble]
    assert by_hand(m=gains).best_name("m") == "c"
    assert by_hand(m=[gains[0], gains[1], 0.016 + 0.01 * wobble]).best_name("m") == "a"
    on_noise = by_hand(m=gains, roc_auc=[0.5 + 0.02 * wobble] * 3)
    assert on_noise.best_name("m") == "a"
    assert "do not resample" in on_noise.recommendation("m")


def test_the_error_bars_go_by_the_folds_own_sizes():
    result = compare_samplers([SMOTE(random_state=0)], GaussianNB(), X, y, cv=4)
    gains = np.diff(result.scores["g_mean"], axis=0)[0]
    assert result.difference_error("g_mean")[1] == pytest.approx(
        gains.std(ddof=1) * (1 / 4 + 1 / 3) ** 0.5
    )


def test_predictions_are_out_of_fold():
    result = compare_samplers([], GaussianNB(), X, y, cv=TimeSeriesSplit(2))
    expected = GaussianNB().fit(X[:1200], y[:1200]).predict_proba(X[1200:])[:, 1]
    assert np.isnan(result.predictions[0, :600]).all()
    assert_array_equal(result.predictions[0, 1200:], expected)
