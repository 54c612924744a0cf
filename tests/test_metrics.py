import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as sk
from sklearn.exceptions import UndefinedMetricWarning

from gpuimb import metrics
from gpuimb._core.arrays import device_of, to_host
from gpuimb.metrics.pairwise import ValueDifferenceMetric
from tests.optional import Optional

peer = Optional("imblearn.metrics")
peer_pairwise = Optional("imblearn.metrics.pairwise")

RATES = "sensitivity_score", "specificity_score", "geometric_mean_score"


def predictions(n_classes):
    rng = np.random.RandomState(n_classes)
    y_true = rng.choice(n_classes, 200, p=[[0.8, 0.2], [0.6, 0.3, 0.1]][n_classes - 2])
    table = rng.dirichlet(np.ones(n_classes), 200) + 0.3 * np.eye(n_classes)[y_true]
    return y_true, table.argmax(axis=1), table / 1.3


@pytest.mark.parametrize("name", RATES)
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {}),
        (2, {"average": "binary", "pos_label": 0}),
        *((3, {"average": average}) for average in (None, "micro", "macro", "weighted")),
        (3, {"average": None, "labels": [2, 0]}),
    ],
)
def test_same_rates_as_the_peer(backend, name, n_classes, options):
    pair = predictions(n_classes)[:2]
    found = getattr(metrics, name)(*map(backend, pair), **options)
    assert_allclose(found, getattr(peer, name)(*pair, **options))


@pytest.mark.parametrize("score", [sk.accuracy_score, sk.f1_score, "geometric_mean_score"])
def test_same_index_of_balanced_accuracy_as_the_peer(backend, score):
    pair = predictions(2)[:2]
    ours, theirs = (
        library.make_index_balanced_accuracy(alpha=0.4)(getattr(library, str(score), score))
        for library in (metrics, peer)
    )
    assert ours(*map(backend, pair)) == pytest.approx(theirs(*pair))


def test_same_report_and_ordinal_error_as_the_peer(backend):
    pair = predictions(3)[:2]
    placed = [backend(labels) for labels in pair]
    options = {"target_names": ["a", "b", "c"], "alpha": 0.3, "digits": 4}
    report, expected = (
        metrics.classification_report_imbalanced,
        peer.classification_report_imbalanced,
    )
    assert report(*placed, **options).split() == expected(*pair, **options).split()
    found = report(*placed, output_dict=True)
    for key, value in expected(*pair, output_dict=True).items():
        assert found[key] == pytest.approx(value)
    error = metrics.macro_averaged_mean_absolute_error(*placed)
    assert error == pytest.approx(peer.macro_averaged_mean_absolute_error(*pair))


@pytest.mark.parametrize("name", [*RATES, "macro_averaged_mean_absolute_error"])
def test_a_weight_counts_as_repeated_rows(backend, name):
    pair, weights = predictions(2)[:2], np.arange(200) % 4
    found = getattr(metrics, name)(*pair, sample_weight=backend(weights))
    assert found == pytest.approx(getattr(metrics, name)(*(np.repeat(v, weights) for v in pair)))


def test_a_class_that_is_never_found():
    y_true, y_pred = ["a", "a", "b"], ["a", "a", "a"]
    assert metrics.geometric_mean_score(y_true, y_pred) == 0
    assert metrics.geometric_mean_score(y_true, y_pred, correction=0.04) == pytest.approx(0.2)
    with pytest.warns(UndefinedMetricWarning, match="Sensitivity is undefined"):
        assert metrics.sensitivity_score(y_pred, y_true, pos_label="b") == 0
    assert metrics.macro_averaged_mean_absolute_error([1, 1], [1, 3]) == 1


@pytest.mark.parametrize(("n_classes", "positive"), [(2, None), (2, 0), (3, None)])
@pytest.mark.parametrize("weights", [None, np.linspace(1, 3, 200)])
def test_the_summary_agrees_with_scikit_learn(backend, n_classes, positive, weights):
    y_true, y_pred, table = predictions(n_classes)
    placed = map(backend, (y_true, y_pred, table))
    found = metrics.classification_summary(*placed, pos_label=positive, sample_weight=weights)
    weighted = {"sample_weight": weights}
    scored = [0, 1, 2] if n_classes == 3 else [1 if positive is None else positive]
    rates = sk.precision_recall_fscore_support(y_true, y_pred, average=None, **weighted)
    hot = np.eye(n_classes)[y_true]
    expected = {
        "confusion_matrix": sk.confusion_matrix(y_true, y_pred, **weighted),
        "accuracy": sk.accuracy_score(y_true, y_pred, **weighted),
        "precision": rates[0][scored].mean(),
        "recall": rates[1][scored].mean(),
        "f_measure": rates[2][scored].mean(),
        "g_mean": rates[1].prod() ** (1 / n_classes),
        "mcc": sk.matthews_corrcoef(y_true, y_pred, **weighted),
        "roc_auc": sk.roc_auc_score(hot, table, average=None, **weighted)[scored].mean(),
        "average_precision": sk.average_precision_score(hot, table, average=None, **weighted)[
            scored
        ].mean(),
    }
    for name, value in expected.items():
        assert_allclose(getattr(found, name), value, err_msg=name)


def test_the_summary_prints_what_it_has():
    summary = metrics.classification_summary(["no", "no", "yes"], ["no", "yes", "yes"])
    lines = [line.split() for line in str(summary).splitlines()]
    assert lines[1:3] == [["no", "1", "1"], ["yes", "0", "1"]]
    assert ["precision", "0.5000"] in lines
    assert "roc_auc" not in str(summary)
    lone = metrics.classification_summary([0, 0], [0, 0], [0.1, 0.2], labels=[0, 1])
    assert_array_equal([lone.accuracy, lone.recall, lone.roc_auc], [1, 0, np.nan])


@pytest.mark.parametrize(("k", "r"), [(1, 2), (2, 1)])
def test_same_value_differences_as_the_peer(backend, k, r):
    rng = np.random.RandomState(0)
    X, y = rng.randint(4, size=(60, 3)), rng.randint(3, size=60)
    options = {"n_categories": [4, 5, 4], "k": k, "r": r}
    metric = ValueDifferenceMetric(**options).fit(backend(X), backend(y))
    found = metric.pairwise(backend(X[:9]), backend(X))
    assert device_of(found) == backend.device
    expected = peer_pairwise.ValueDifferenceMetric(**options).fit(X, y).pairwise(X[:9], X)
    assert_allclose(to_host(found), expected)
    with pytest.raises(ValueError, match="Column 2 has the code 4"):
        metric.pairwise([[0, 4, 4]])


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        ("sensitivity_score", ([0, 1, 2], [0, 1, 2]), {}, "there are 3. Choose 'macro'"),
        ("sensitivity_score", (["a", "b"], ["a", "b"]), {}, r"Use one of \['a', 'b'\]"),
        ("specificity_score", ([0, 1], [0, 1]), {"average": "samples"}, "average must be"),
        ("geometric_mean_score", ([0, 1], np.eye(2)), {}, "y_pred.argmax"),
        ("classification_summary", ([0, 1], [0.2, 0.7]), {}, "continuous|Mix"),
        ("classification_summary", ([0, 1, 2], [0, 1, 2], [1, 2, 3]), {}, "a column for each"),
        ("classification_summary", ([0, 1], [0, 1]), {"pos_label": 2}, "not a label"),
        ("classification_summary", ([], []), {}, "empty"),
    ],
)
def test_bad_input_is_named(name, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(*arguments, **options)


def test_a_budgets_scores_by_hand():
    y, scores = np.array([0, 0, 0, 0, 1, 1]), np.array([0.1, 0.2, 0.7, 0.8, 0.3, 0.7])
    assert [metrics.recall_at_fpr(y, scores, rate) for rate in (0.25, 0.5)] == [0, 1]
    assert metrics.recall_at_fpr(y, scores, 0.25, sample_weight=[9, 9, 1, 1, 1, 1]) == 1
    assert [metrics.precision_at_k(y, scores, k) for k in (1, 2, 0.5)] == [0, 0.25, 1 / 3]
    words = np.array(["legit", "fraud"])[y]
    assert metrics.precision_at_k(words, np.c_[scores, 1 - scores], 4) == 0.5
    with pytest.raises(ValueError, match="from 1 to 6"):
        metrics.precision_at_k(y, scores, 7)
    with pytest.raises(ValueError, match="seems to be the other's"):
        metrics.recall_at_fpr(words, 1.0 - y)
    with pytest.raises(ValueError, match="it is the other class's"):
        metrics.classification_summary(words, words, 1.0 - y)


def test_scorers_serve_a_search_on_text_labels():
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    from gpuimb.compose import DecisionClassifier
    from tests.compose.test_decision_classifier import COSTS, X, table, y

    scoring = {
        "savings": metrics.scorer_for(metrics.savings_score, **COSTS),
        "recall": metrics.scorer_for(metrics.recall_at_fpr, fpr=0.1),
        "precision": metrics.scorer_for(metrics.precision_at_k, k=50),
    }
    model, grid = DecisionClassifier(LogisticRegression()), {"costs": [None, COSTS]}
    search = GridSearchCV(model, grid, scoring=scoring, refit="savings", cv=2, error_score="raise")
    search.fit(table(X), np.where(y, "fraud", "legit"))
    assert search.best_params_ == {"costs": COSTS}
    assert min(search.cv_results_[f"mean_test_{name}"][1] for name in scoring) > 0.5
