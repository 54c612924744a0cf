import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline as plain_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from gpuimb.compose import ResampledClassifier, WeightedClassifier, to_sklearn
from gpuimb.metrics import sensitivity_score
from gpuimb.over_sampling import SMOTE
from gpuimb.pipeline import make_pipeline
from gpuimb.under_sampling import TomekLinks
from tests.cases import counts_may_miss, overlapping
from tests.model_cases import ensemble_named, rusboost_may_stop
from tests.optional import Optional

pytestmark = [counts_may_miss, rusboost_may_stop]
pd = Optional("pandas")

X, y = overlapping(300)
WORDS = np.array(["usual", "rare", "third"])


def smote():
    return SMOTE(random_state=0)


def piped():
    return make_pipeline(StandardScaler(), smote(), LogisticRegression())


def corrected(estimator):
    return ResampledClassifier(smote(), estimator, correct_prior=True)


NAMES = "easy", "easy-pooled", "bagging", "forest", "rusboost", "rusboost-balanced", "self-paced"
ANY_CLASSES = {
    **{name: ensemble_named(name) for name in (*NAMES, "wksmote")},
    "pipeline": piped(),
    "nested": make_pipeline(make_pipeline(smote(), TomekLinks()), GaussianNB()),
    "resampled": plain_pipeline(StandardScaler(), ResampledClassifier(smote(), SVC())),
    "corrected": corrected(plain_pipeline(StandardScaler(), LogisticRegression())),
    "weighted": WeightedClassifier(GaussianNB()),
    "pooled lines": ensemble_named("easy-pooled", estimator=LogisticRegression()),
    "some columns": ensemble_named("bagging", max_features=3, bootstrap_features=True),
    "votes": ensemble_named("bagging", estimator=SVC()),
    "piped members": ensemble_named("easy", estimator=piped()),
    "search": GridSearchCV(piped(), {"smote__k_neighbors": [1, 3]}, cv=2),
    "calibrated": CalibratedClassifierCV(piped(), cv=2),
    "one against the rest": OneVsRestClassifier(ensemble_named("cascade-pooled")),
    "a class left out": ensemble_named("forest", sampling_strategy={"usual": 0}),
}
RECALL = make_scorer(sensitivity_score, pos_label="rare")
TWO_CLASSES = {
    "cascade": ensemble_named("cascade-pooled"),
    "fixed": FixedThresholdClassifier(piped(), threshold=0.8, pos_label="rare"),
    "tuned": TunedThresholdClassifierCV(piped(), scoring=RECALL, thresholds=[0.2, 0.9], cv=2),
}


def exported(model):
    stored = pickle.dumps(to_sklearn(model))
    # By name, since the padding in a tree's nodes can hold any bytes.
    assert not any("gpuimb" in arg for _, arg, _ in pickletools.genops(stored) if type(arg) is str)
    return pickle.loads(stored)


@pytest.mark.parametrize(
    ("name", "shares"),
    [(name, (0.75,)) for name in ANY_CLASSES | TWO_CLASSES]
    + [(name, (0.6, 0.25)) for name in ANY_CLASSES],
)
def test_the_same_answers_without_gpuimb(name, shares):
    (X, y), unseen = overlapping(300, shares), overlapping(300, shares, seed=1)[0]
    X, unseen = (pd.DataFrame(rows).add_prefix("x") for rows in (X, unseen))
    model = (ANY_CLASSES | TWO_CLASSES)[name].fit(X, WORDS[y])
    before, plain = model.predict(unseen), exported(model)
    assert_array_equal(plain.predict(unseen), before)
    assert_array_equal(model.predict(unseen), before)
    assert_array_equal(plain.classes_, model.classes_)
    if hasattr(model, "predict_proba"):
        assert_allclose(plain.predict_proba(unseen), model.predict_proba(unseen), atol=1e-12)
    is_rescaled = len(shares) > 1 and name in ("easy-pooled", "corrected")
    if hasattr(model, "decision_function") and not is_rescaled:
        assert_allclose(plain.decision_function(unseen), model.decision_function(unseen), atol=1e-9)


def test_members_that_read_a_frame_still_get_it():
    frame = pd.DataFrame({"a": X[:, 0], "shop": np.where(X[:, 1] > 0, "in", "out")})
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = ensemble_named("easy", estimator=plain_pipeline(encoder, LogisticRegression()))
    plain = exported(model.fit(frame, WORDS[y]))
    assert_allclose(plain.predict_proba(frame), model.predict_proba(frame))
    assert_array_equal(plain.predict(frame), model.predict(frame))


def test_the_result_is_a_copy_and_a_lambda_is_no_obstacle():
    model = make_pipeline(FunctionTransformer(lambda X: -X), smote(), LogisticRegression())
    plain, expected = to_sklearn(model.fit(X, y)), model.predict(X)
    model.fit(X, 1 - y)
    assert_array_equal(plain.predict(X), expected)


class OwnAnswers(ResampledClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "n_classes", "reason"),
    [
        (ensemble_named("cascade"), 2, "no chain of thresholds"),
        (ensemble_named("easy-pooled", estimator=GaussianNB()), 2, "pools the log-odds"),
        (smote(), 2, "only on training rows"),
        (OwnAnswers(smote(), GaussianNB()), 2, "OwnAnswers is gpuimb's or derives from it"),
        (CalibratedClassifierCV(corrected(LogisticRegression()), cv=2), 3, "decision_function"),
    ],
)
def test_what_has_no_plain_form_is_refused_with_the_reason(model, n_classes, reason):
    model.fit(*overlapping(300, (0.6, 0.25)[: n_classes - 1]))
    with pytest.raises(ValueError, match=reason):
        to_sklearn(model)


def test_an_unfitted_model_is_refused():
    for model in (piped(), ensemble_named("forest"), corrected(LogisticRegression())):
        with pytest.raises(NotFittedError):
            to_sklearn(model)


@pytest.mark.parametrize("name", ["pipeline", "corrected", "cascade", *NAMES])
def test_a_round_trip_through_onnx(name):
    runtime = pytest.importorskip("onnxruntime")
    to_onnx = pytest.importorskip("skl2onnx").to_onnx
    rows, model = X.astype(np.float32), (ANY_CLASSES | TWO_CLASSES)[name]
    plain = to_sklearn(model.fit(rows, y + 1))
    graph = to_onnx(plain, rows[:1], options={"zipmap": False})
    session = runtime.InferenceSession(graph.SerializeToString())
    labels, table = session.run(None, {"X": rows})
    expected = model.predict_proba(rows)
    assert_allclose(table, expected, atol=1e-5)
    is_clear = abs(expected[:, 1] - 0.5) > 1e-5
    assert_array_equal(labels.ravel()[is_clear], model.predict(rows)[is_clear])
