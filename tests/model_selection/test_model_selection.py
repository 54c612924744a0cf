import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gpuimb import FunctionSampler
from gpuimb.model_selection import InstanceHardnessCV, SamplerComparison, compare_samplers
from gpuimb.over_sampling import SMOTE, RandomOverSampler
from gpuimb.under_sampling import RandomUnderSampler
from tests.cases import overlapping
from tests.model_cases import Recorder, numbered
from tests.optional import Optional

pd = Optional("pandas")
peer = Optional("imblearn.model_selection")
peer_over = Optional("imblearn.over_sampling")
peer_pipeline = Optional("imblearn.pipeline")

X, y = overlapping()
MODEL = LogisticRegression()


def test_scores_are_those_of_cross_validated_pipelines(backend):
    names = {"f_measure": "f1", "mcc": "matthews_corrcoef", "roc_auc": "roc_auc"}
    names |= {"neg_log_loss": "neg_log_loss"}
    samplers = [SMOTE(random_state=0), peer_over.SMOTE(random_state=0)]
    found = compare_samplers(samplers, MODEL, backend(X), backend(y), cv=3, scoring=list(names))
    assert found.names == ("no resampling", "SMOTE-1", "SMOTE-2")
    pipeline = peer_pipeline.make_pipeline(samplers[1], MODEL)
    for row, model in enumerate([MODEL, pipeline, pipeline]):
        expected = cross_validate(model, X, y, cv=3, scoring=names)
        for metric in names:
            assert_allclose(found.scores[metric][row], expected[f"test_{metric}"])
    assert_array_equal(found.n_rows.sum(axis=1), 2 * np.array([200, *[2 * (y == 0).sum()] * 2]))
    assert not found.resample_times[0].any()
    assert found.resample_times[1:].all()
    assert found.fit_times.all()


def test_copies_do_not_leak_into_the_test_rows():
    noise = np.random.RandomState(0).normal(size=X.shape)
    found = compare_samplers(
        RandomOverSampler(), KNeighborsClassifier(1), noise, y, scoring="recall"
    )
    assert found.mean("recall")[1] < 0.4


def test_all_get_the_same_folds_even_from_an_unseeded_splitter():
    cv = StratifiedKFold(3, shuffle=True)
    found = compare_samplers({"nothing": FunctionSampler()}, MODEL, X, y, cv=cv)
    assert list(found.scores) == ["f_measure", "g_mean", "mcc", "roc_auc", "average_precision"]
    assert_array_equal(*found.scores["average_precision"])


@pytest.mark.parametrize("model", [MODEL, SVC()])
def test_the_rarer_class_is_the_positive_one(model):
    words = pd.Series(np.array(["spam", "ham"])[y])
    scoring = {"f": "f_measure", "ap": "average_precision"}
    expected = compare_samplers([], model, X, y, cv=2, scoring=scoring).scores
    scoring["own"] = make_scorer(f1_score, pos_label="ham")
    found = compare_samplers([], model, pd.DataFrame(X), words, cv=2, scoring=scoring).scores
    assert_allclose([found["f"], found["own"]], [expected["f"]] * 2)
    assert_allclose(found["ap"], expected["ap"], atol=0.01)
    other = compare_samplers([], model, X, words, cv=2, scoring="f_measure", pos_label="spam")
    assert other.mean("f_measure") > found["f"].mean()


def test_groups_and_weights_are_respected():
    groups, weights = np.arange(len(y)) % 4, np.arange(len(y)) + 1.0

    def aligned_and_apart(model, X, y, sample_weight):
        rows = X[:, 0].astype(int)
        assert_array_equal(model.weights_, weights[model.rows_])
        assert_array_equal(sample_weight, weights[rows])
        return set(groups[rows]).isdisjoint(groups[model.rows_])

    options = {"cv": GroupKFold(2), "groups": groups, "sample_weight": weights}
    found = compare_samplers(
        [RandomUnderSampler()], Recorder(), numbered(X), y, scoring=aligned_and_apart, **options
    )
    assert_array_equal(found.scores["score"], np.ones((2, 2)))


def test_a_failing_sampler_is_reported_and_the_rest_go_on():
    def needs_row_zero(X, y):
        return X, y * (1 // int(X[0, 0] == 0))

    samplers = {"fussy": FunctionSampler(func=needs_row_zero), "huge k": SMOTE(k_neighbors=99)}
    found = compare_samplers(samplers | {"fine": SMOTE()}, Recorder(), numbered(X), y, cv=3)
    assert sorted(found.failures) == [("fussy", 0), ("huge k", 0), ("huge k", 1), ("huge k", 2)]
    assert found.to_dict()["failed_folds"] == [0, 1, 3, 0]
    assert_array_equal(found.difference("mcc")[:3], [0, 0, np.nan])
    assert "fussy failed on 1 of 3 folds: ZeroDivisionError" in str(found)
    assert "k_neighbors" in str(found)


def test_a_comparison_worked_by_hand():
    scores = np.array([[0.1, 0.5, 0.3], [0.2, 0.8, 0.5]])
    ones = np.ones((2, 3))
    result = SamplerComparison(("base", "new"), {"m": scores}, ones, 2 * ones, 9 * ones, {}, 0.5)
    row = pd.DataFrame(result.to_dict()).iloc[1]
    error = 0.1 * (1 / 3 + 0.5) ** 0.5
    assert row.tolist()[1:] == pytest.approx([0.5, 0.3, 0.2, error, 1, 2, 9, 0])
    assert "0.500 ± 0.300" in str(result)
    assert "+0.200 ± 0.091" in str(result)
    with pytest.raises(ValueError, match=r"Use one of \['m'\]"):
        result.mean("f1")


def test_cuml_is_compared_without_leaving_the_device(gpu, cuml):
    forest = cuml.RandomForestClassifier(n_estimators=3)
    scoring = ["roc_auc", "balanced_accuracy"]
    found = compare_samplers([SMOTE()], forest, gpu(X), gpu(y), cv=2, scoring=scoring)
    assert min(found.mean(metric).min() for metric in scoring) > 0.55
    assert all(shape[1:] != (5,) for shape in gpu.downloads)


@pytest.mark.parametrize(
    ("samplers", "model", "options", "message"),
    [
        ([StandardScaler()], MODEL, {}, "only objects with fit_resample"),
        ([], MODEL, {"scoring": "gmean"}, "scoring has 'gmean'"),
        ([], MODEL, {"pos_label": 3}, "pos_label=3"),
        ([], MODEL, {"cv": iter([])}, "no folds"),
        ([SMOTE()], LogisticRegression(tol=-1), {}, "'tol' parameter"),
    ],
)
def test_bad_input_is_named(samplers, model, options, message):
    with pytest.raises(ValueError, match=message):
        compare_samplers(samplers, model, X, y, **options)


@pytest.mark.parametrize("pos_label", [None, 4])
def test_same_hardness_folds_as_the_peer(backend, pos_label):
    options = {"n_splits": 3, "pos_label": pos_label}
    found = InstanceHardnessCV(MODEL, **options).split(backend(X), backend(y + 4))
    expected = peer.InstanceHardnessCV(MODEL, **options).split(X, y + 4)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(np.concatenate(ours), np.concatenate(theirs))


def test_hardness_needs_two_classes():
    with pytest.raises(ValueError, match="two classes, not 3"):
        next(InstanceHardnessCV(MODEL).split(*overlapping(weights=(0.5, 0.3))))
