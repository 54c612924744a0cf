"""Features of the models that must still be right when they are used together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from gpuimb._learning.scales import rescaled
from gpuimb.compose import DecisionClassifier, ResampledClassifier, to_sklearn
from gpuimb.metrics import precision_at_k
from gpuimb.model_selection import compare_samplers
from gpuimb.over_sampling import RandomOverSampler
from tests.optional import Optional

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated")  # in scikit-learn 1.10
catboost, lightgbm, pa = map(Optional, ("catboost", "lightgbm", "pyarrow"))
COSTS, BUDGET = {"false_negative": "amount", "false_positive": 3}, {"alert_rate": 0.05}


def payments(n, seed=0):
    rng = np.random.RandomState(seed)
    y = (rng.rand(n) < 0.1) * 1
    columns = {"a": rng.randn(n) + 1.5 * y, "b": rng.randn(n), "amount": rng.uniform(5, 6, n)}
    return pd.DataFrame(columns), y


(X, y), (NEW_X, NEW_Y) = payments(3000), payments(30_000, 1)
WHO, DAYS = np.arange(len(y)) % 700, np.arange(len(y)) // 10
# So strong a penalty shrinks the scores by as much as the rows are few.
SHRUNK = [LogisticRegression(C=1e-3), RidgeClassifier(alpha=1e4)]


@pytest.mark.parametrize("learner", SHRUNK, ids=["probabilities", "margins"])
@pytest.mark.parametrize("arrays", [{}, {"time": DAYS}], ids=["shuffled", "by time"])
def test_a_limit_and_the_probabilities_outlive_the_fit_on_all_rows(learner, arrays):
    model = DecisionClassifier(learner, goal=BUDGET).fit(X, y, **arrays)
    assert model.predict(NEW_X).mean() == pytest.approx(0.05, abs=0.01)
    assert model.predict_proba(NEW_X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("learner", SHRUNK, ids=["probabilities", "margins"])
@pytest.mark.parametrize("arrays", [{"groups": WHO}, {"time": DAYS}], ids=["groups", "time"])
def test_a_carried_rule_holds_on_the_compared_rows_and_on_more(learner, arrays):
    result = compare_samplers([], learner, X, y, cv=3, tune_threshold=BUDGET, **arrays)
    for rows in (X, y), payments(12_000, 2):
        flags = result.best("recall").fit(*rows).predict(NEW_X)
        assert flags.mean() == pytest.approx(0.05, abs=0.012)


def test_votes_keep_their_scale():
    few, many = (RandomForestClassifier(10, random_state=0).fit(X[:n], y[:n]) for n in (999, 3000))
    own, wanted = (model.predict_proba(X[:999])[:, 1] for model in (few, many))
    assert_array_equal(rescaled(own, own, wanted, are_probabilities=True), own)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_carried_rule_asks_for_the_weights_that_it_was_learnt_with(is_weighted):
    weights = np.where(y, 1, 10.0)
    compared, other = (weights, None) if is_weighted else (None, weights)
    options = {"groups": WHO, "cv": 2, "sample_weight": compared, "tune_threshold": BUDGET}
    winner = compare_samplers([], LogisticRegression(), X, y, **options).best("recall")
    with pytest.raises(ValueError, match="sample_weight, or pass groups="):
        winner.fit(X, y, sample_weight=other)
    flags = winner.fit(X, y, sample_weight=compared).predict(X)
    assert np.average(flags, weights=compared) == pytest.approx(0.05, abs=0.015)


def stopping(**options):
    return lightgbm.LGBMClassifier(num_leaves=4, early_stopping_round=5, verbose=-1, **options)


@pytest.mark.parametrize("labels", [(1, 2), ("common", "rare")])
@pytest.mark.parametrize("is_resampled", [False, True])
def test_early_stopping_does_not_depend_on_the_labels_names(labels, is_resampled):
    model = DecisionClassifier(stopping())
    if is_resampled:
        model = ResampledClassifier(RandomOverSampler(random_state=0), stopping())
    expected = model.fit(X, y).predict_proba(NEW_X)
    assert_allclose(model.fit(X, np.array(labels)[y]).predict_proba(NEW_X), expected)
    assert set(to_sklearn(model).predict(X)) == set(labels)


@pytest.mark.filterwarnings("ignore:Found `num_")
@pytest.mark.parametrize("name", ["n_estimators", "num_iterations", "num_boost_round"])
def test_a_winner_has_the_learnt_rounds_by_any_name(name):
    result = compare_samplers([], stopping(**{name: 400}), X, y, groups=WHO, cv=2, costs=COSTS)
    assert 5 < result.best("savings").fit(X, y).booster_.num_trees() < 100


def test_catboost_wins_with_the_learnt_rounds():
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    learner = catboost.CatBoostClassifier(
        iterations=200, learning_rate=0.5, early_stopping_rounds=3, use_best_model=True, **quiet
    )
    winner = compare_samplers([], learner, X, y, groups=WHO, cv=2).best("mcc")
    assert winner.fit(X, y).tree_count_ < 50


DATES = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D"))


@pytest.mark.parametrize("form", ["%d-%m-%y", "%d%m%Y", "%m/%d/%Y", "blank"])
def test_text_whose_order_is_unclear_is_no_time(form):
    text = DATES.astype(str).where(DAYS > 9, "") if form == "blank" else DATES.dt.strftime(form)
    with pytest.raises(ValueError, match="whose order is unclear"):
        compare_samplers([], LogisticRegression(), X, y, time=text)


def test_ordered_categories_are_a_time_in_their_own_order():
    months = pd.Series(pd.Categorical.from_codes(DAYS // 100, [11, 12, 1], ordered=True))
    result = compare_samplers([], LogisticRegression(), X, y, time=months, cv=2)
    assert_array_equal(np.isnan(result.predictions[0]), months == 11)


def test_a_fold_with_one_class_spoils_no_mean():
    quiet = np.where((DAYS < 60) | (DAYS >= 250), 0, y)
    result = compare_samplers([], LogisticRegression(), X, quiet, time=DAYS, costs=COSTS)
    for metric in "savings", "f_measure", "g_mean":
        assert np.isnan(result.scores[metric][0]).tolist() == [False, False, False, True]
        assert np.isfinite(result.mean(metric)).all()


@pytest.mark.parametrize(
    "learner",
    [
        CalibratedClassifierCV(LogisticRegression(), ensemble=False),
        StackingClassifier([("first", LogisticRegression())], LogisticRegression()),
    ],
)
def test_a_learner_that_holds_out_every_row_cannot_go_by_time(learner):
    with pytest.raises(ValueError, match="cannot hold out the earliest"):
        compare_samplers([], learner, X, y, time=DAYS)


def test_one_huge_group_is_named_as_the_cause():
    model = DecisionClassifier(LogisticRegression(), goal=BUDGET, confidence=0.95)
    with pytest.raises(ValueError, match="far larger than the rest"):
        model.fit(X, y, time=DAYS, groups=np.where(DAYS > 250, np.nan, np.arange(len(y))))


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("kind", ["numbers", "arrow"])
def test_an_export_picks_the_same_columns(kind):
    table = X.set_axis([2, 0, 1], axis=1) if kind == "numbers" else X
    table = table.assign(who=WHO) if kind == "numbers" else pa.table(table.assign(who=WHO))
    model = DecisionClassifier(LogisticRegression(), groups="who").fit(table, y)
    assert_array_equal(to_sklearn(model).predict(table), model.predict(table))


@pytest.mark.parametrize("name", ["Amount in USD", "class"])
def test_the_rule_can_be_evaluated_whatever_its_column_is_called(name):
    table = X.assign(**{name: np.random.RandomState(0).lognormal(2, 2, len(y))})
    costs = {"false_negative": name, "false_positive": 3}
    model = DecisionClassifier(LogisticRegression(max_iter=999), costs=costs).fit(table, y)
    assert model.threshold_ is None
    flags = table.assign(p=model.predict_proba(table)[:, 1]).eval(model.rule_)
    assert_array_equal(flags, model.predict(table))


def test_a_missing_score_is_refused():
    with pytest.raises(ValueError, match="y_score is NaN in 1 rows"):
        precision_at_k([0, 1, 0, 1], [0.1, np.nan, 0.3, 0.9], 2)
