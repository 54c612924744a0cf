"""Costs, adjusted priors, and what the comparison recommends."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler

import gpuimb
from benchmarks.everyday import blobs
from benchmarks.measuring import MIB, peak_allocated
from gpuimb import ensemble
from gpuimb.compose import (
    MinimumCostClassifier,
    PriorAdjustedClassifier,
    ResampledClassifier,
    to_sklearn,
)
from gpuimb.exceptions import ResamplingWarning
from gpuimb.metrics import classification_summary, savings_score
from gpuimb.model_selection import compare_samplers
from gpuimb.over_sampling import SMOTE, RandomOverSampler
from gpuimb.pipeline import make_pipeline
from tests.cases import overlapping
from tests.optional import Optional

pd, pl, lightgbm, torch = map(Optional, ("pandas", "polars", "lightgbm", "torch"))
rng = np.random.RandomState(0)
SIGNAL, AMOUNT = rng.randn(6000), rng.lognormal(3, 1.5, 6000)
FRAUD = np.where(SIGNAL - 3 + rng.logistic(size=6000) > 0, "fraud", "legit")
COSTS = {"false_negative": "amount", "false_positive": 5}
X, y = overlapping(400, (0.88,))


def payments(library=pd):
    return library.DataFrame({"signal": SIGNAL, "amount": AMOUNT})


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("miss", ["amount", lambda X: X["amount"]], ids=["name", "function"])
def test_each_row_gets_its_cheaper_label(library, miss):
    model = MinimumCostClassifier(GaussianNB(), false_negative=miss, false_positive=5)
    table = payments(library)
    p = model.fit(table, FRAUD).predict_proba(table)[:, 0]
    assert (model.pos_label_, model.n_features_in_) == ("fraud", 2)
    assert_array_equal(model.predict(table), np.where(p * AMOUNT > 5 * (1 - p), "fraud", "legit"))


@pytest.mark.parametrize("cost", [-1, "signal", "absent", lambda X: [1, 2]])
def test_bad_costs_are_refused(cost):
    with pytest.raises(ValueError, match="false_negative"):
        MinimumCostClassifier(GaussianNB(), false_negative=cost, false_positive=1).fit(
            payments(), FRAUD
        )


def test_savings():
    true, called, costs = [0, 0, 0, 1, 1], [1, 0, 0, 0, 1], {"false_negative": [9, 9, 9, 30, 70]}
    assert savings_score(true, called, **costs, false_positive=50) == pytest.approx(1 - 80 / 100)
    assert savings_score(true, called, **costs, false_positive=20) == pytest.approx(1 - 50 / 60)
    assert savings_score(list("aaab"), list("aaaa"), false_negative=1, false_positive=9) == 0
    with pytest.raises(ValueError, match="Give pos_label"):
        savings_score(list("aabb"), list("aabb"), false_negative=1, false_positive=1)


def test_costs_are_read_before_preprocessing_and_expected_cost_wins():
    only_signal = make_column_transformer((StandardScaler(), ["signal"]))
    result = compare_samplers(
        [], LogisticRegression(), payments(), FRAUD, costs=COSTS, preprocess=only_signal
    )
    best = pickle.loads(pickle.dumps(result)).best("savings").fit(payments(), FRAUD)
    assert (best.threshold_, best.rule_) == (None, "p * amount > (1 - p) * 5")
    given = {"false_negative": AMOUNT, "false_positive": 5, "pos_label": "fraud"}
    assert savings_score(FRAUD, best.predict(payments()), **given) == pytest.approx(
        result.mean("savings")[0], abs=0.1
    )
    assert "expected cost" in " ".join(repr(result).split())
    assert "positive: fraud" in repr(result)
    with pytest.raises(ValueError, match=r"Ship to_sklearn\(model.estimator_\)"):
        to_sklearn(best)
    assert to_sklearn(best.estimator_).predict_proba(payments()).shape == (6000, 2)


def test_fixed_costs_export_as_a_threshold():
    model = MinimumCostClassifier(GaussianNB(), false_negative=9, false_positive=1).fit(X, y)
    plain = to_sklearn(model)
    assert isinstance(plain, FixedThresholdClassifier)
    assert_array_equal(plain.predict(X), model.predict(X))
    assert (model.predict(X) != model.estimator_.predict(X)).any()


@pytest.mark.parametrize("n_classes", [2, 12])
@pytest.mark.parametrize("learner", [LogisticRegression, GaussianNB])
def test_adjusted_priors_help_a_tail_and_export(learner, n_classes):
    X, y = blobs(3000, 4, n_classes, 4.0 if n_classes == 2 else 1.5)
    model = PriorAdjustedClassifier(learner()).fit(X, y)
    odds = model.estimator_.predict_proba(X) / np.bincount(y)
    assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))
    plain, adjusted = (balanced_accuracy_score(y, m.predict(X)) for m in (model.estimator_, model))
    assert adjusted > plain + 0.03
    assert_allclose(to_sklearn(model).predict_proba(X), model.predict_proba(X), atol=1e-9)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_corrected_lightgbm_exports():
    learner = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1)
    model = ResampledClassifier(SMOTE(), learner, correct_prior=True).fit(
        X, np.array(["a", "b"])[y]
    )
    assert_allclose(to_sklearn(model).predict_proba(X), model.predict_proba(X), atol=1e-9)
    assert_array_equal(to_sklearn(model).predict(X), model.predict(X))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_on_noise_it_recommends_nothing(seed, n_classes):
    rng = np.random.RandomState(seed)
    labels = rng.randint(1, n_classes, 600) * (rng.rand(600) < 0.2)
    result = compare_samplers("auto", LogisticRegression(), rng.randn(600, 5), labels)
    assert repr(result).split("\n\n")[-1].startswith("Recommendation: nothing.")


def test_auto_suits_the_data():
    small = compare_samplers("auto", LogisticRegression(), X, y, cv=3)
    assert small.names[1:] == (
        "balanced weights",
        "RandomUnderSampler",
        "RandomOverSampler",
        "SMOTE",
    )
    assert small.thresholds is not None
    assert "best('f_measure')" in small.recommendation(small.metric)
    large = compare_samplers("auto", GaussianNB(), *blobs(60_000, 3, 3, 3.0), cv=2)
    assert large.names[2:] == ("adjusted priors", "ImportanceUnderSampler", "RandomUnderSampler")


def test_a_whole_model_is_a_candidate():
    forest = ensemble.BalancedRandomForestClassifier(20, random_state=0)
    result = compare_samplers([forest], DummyClassifier(), X, y)
    assert type(result.best("roc_auc")) is type(forest)


def test_params_follow_their_rows_to_fit_and_to_scorers():
    class Checking(DummyClassifier):
        def fit(self, X, y, first=None, flag=None):
            assert flag == "set"
            assert_array_equal(first, X[:, 0])
            return super().fit(X, y)

    total = make_scorer(lambda true, predicted, own: float((own == true).all()))
    params = {"first": X[:, 0], "flag": "set", "own": y}
    result = compare_samplers(
        [RandomOverSampler()], Checking(), X, y, scoring={"all": total}, params=params
    )
    assert result.mean("all").tolist() == [1, 1]


def test_the_positive_class_reaches_every_scorer():
    scoring = ["f1", "f_measure", "f1_macro"]
    result = compare_samplers(
        [SMOTE(random_state=0)], GaussianNB(), payments(), FRAUD, scoring=scoring
    )
    assert_allclose(result.scores["f1"], result.scores["f_measure"])
    assert classification_summary(FRAUD, FRAUD).pos_label == "fraud"


@pytest.mark.parametrize("by_month", [False, True])
@pytest.mark.usefixtures("no_probes")
def test_a_threshold_is_never_tuned_on_the_future(by_month):
    class Watching(GaussianNB):
        def fit(self, X, y):
            self.latest = X[:, 0].max()
            return super().fit(X, y)

        def predict_proba(self, X):
            assert X[:, 0].min() > self.latest
            return super().predict_proba(X)

    months = np.arange(400) % 12
    forward = [(np.flatnonzero(months < m), np.flatnonzero(months >= m)) for m in (8, 10)]
    split = {"cv": forward, "groups": months} if by_month else {"cv": TimeSeriesSplit(3)}
    timed = np.c_[months if by_month else np.arange(400), X]
    assert np.isfinite(
        compare_samplers([], Watching(), timed, y, tune_threshold="mcc", **split).thresholds
    ).all()


@pytest.mark.parametrize(("n_rows", "winner"), [(300, "no resampling"), (6000, "SMOTE")])
def test_one_split_names_a_sampler_only_if_its_test_rows_show_the_gain(n_rows, winner):
    rows, labels = overlapping(n_rows, (0.9,))
    cv = [np.split(np.arange(n_rows), [n_rows * 2 // 3])]
    result = compare_samplers([SMOTE(random_state=0)], LogisticRegression(), rows, labels, cv=cv)
    assert result.mean("g_mean").argmax() == 1
    assert result.best_name("g_mean") == winner


def test_a_class_of_one_row_runs_with_one_warning():
    with pytest.warns(ResamplingWarning, match="one row") as told:
        result = compare_samplers([RandomOverSampler()], LogisticRegression(), X, np.r_[2, y[1:]])
    assert len(told) == 1
    assert np.isfinite(result.scores["g_mean"]).all()


def test_the_learners_attributes_show_through():
    model = ResampledClassifier(SMOTE(random_state=0), LogisticRegression())
    assert not hasattr(model, "coef_")
    assert RFE(model, n_features_to_select=2).fit(X, y).support_.sum() == 2


def test_a_class_given_for_an_instance_is_told_to_be_called():
    with pytest.raises(TypeError, match=r"Call it: SMOTE\(\)"):
        make_pipeline(SMOTE, GaussianNB())
    with pytest.raises(ValueError, match=r"call it, as in SMOTE\(\)"):
        ResampledClassifier(SMOTE, GaussianNB()).fit(X, y)


@pytest.mark.filterwarnings("ignore:RUSBoost kept")
def test_exporting_a_rusboost_that_met_gaps_says_so():
    model = ensemble.RUSBoostClassifier(
        n_estimators=3, initial_weights="balanced", random_state=0
    ).fit(np.where(X > 2.5, np.nan, X), y)
    with pytest.warns(ResamplingWarning, match="missing values"):
        to_sklearn(model)


def test_a_torch_data_set_is_explained():
    with pytest.raises(TypeError, match=r"dataset\.tensors"):
        SMOTE().fit_resample(torch.utils.data.TensorDataset(torch.tensor(X)), y)


@pytest.mark.filterwarnings("ignore:RUSBoost kept")
@pytest.mark.parametrize(
    "name", ["RUSBoost", "SelfPacedEnsemble", "BalanceCascade", "BalancedRandomForest"]
)
def test_an_ensemble_does_not_copy_a_float64_memory_map(name, tmp_path):
    wide = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", shape=(30_000, 256))
    wide[:] = np.random.RandomState(0).rand(30_000, 256)
    labels, model = wide[:, 0] > 0.995, getattr(ensemble, f"{name}Classifier")(n_estimators=2)
    with gpuimb.config_context(working_memory=8):
        assert peak_allocated(lambda: model.fit(wide, labels).predict(wide)) < 10 * MIB
