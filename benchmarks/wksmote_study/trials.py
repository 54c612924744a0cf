"""One trial: a 70/30 split, a grid search inside the 70, and one look at the 30."""

import time
import warnings
from typing import NamedTuple

from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from gpuimb import FunctionSampler
from gpuimb import over_sampling as over
from gpuimb.ensemble import WKSMOTEForestClassifier
from gpuimb.exceptions import ResamplingWarning
from gpuimb.metrics import classification_summary
from gpuimb.pipeline import Pipeline

METRICS = {"f_measure": "F-measure", "g_mean": "G-mean", "roc_auc": "AUC", "mcc": "MCC"}
RIVALS = ["SMOTE", "Borderline", "ADASYN", "SVMSMOTE", "KMeansSMOTE"]
VARIANTS = {
    f"WKSMOTE {neighborhood}/{weights}": {"neighborhood": neighborhood, "region_weights": weights}
    for neighborhood in ("cluster", "weighted", "global")
    for weights in ("inverse_count", "border_first")
}
WKSMOTE = next(iter(VARIANTS))  # the library's default
NOTHING = "none"
SAMPLERS = [NOTHING, *RIVALS, *VARIANTS]


class Effort(NamedTuple):
    n_splits: int
    n_splits_small: int  # sets under 1,000 rows are cheap, and their test rows few
    n_folds: int
    most_rows: int
    forest: dict
    svm: dict
    tree: dict

    def seeds(self, n_rows):
        return range(self.n_splits_small if n_rows < 1000 else self.n_splits)


FULL = Effort(
    n_splits=5,
    n_splits_small=10,
    n_folds=5,
    most_rows=10**6,
    forest={"n_estimators": [50], "max_depth": [4, 8, None]},
    svm={"C": [1, 10], "gamma": ["scale", 1.0]},
    tree={"max_depth": [4, 8, None], "min_samples_leaf": [2, 10]},
)
QUICK = Effort(
    n_splits=1,
    n_splits_small=1,
    n_folds=3,
    most_rows=1500,
    forest={"n_estimators": [15], "max_depth": [4, None]},
    svm={"C": [1, 10]},
    tree={"max_depth": [4, None]},
)


def make_sampler(name, y, seed):
    """Every sampler balances exactly, with five neighbours and, where it clusters, five clusters.

    KMeansSMOTE's default threshold, a cluster that is half minority, finds none on several sets.
    Here a cluster qualifies when the minority is at least as common in it as in the whole set.
    """
    common = {"random_state": seed, "ensure_counts": True}
    if name in VARIANTS:
        return over.WKSMOTE(**VARIANTS[name], **common)
    return {
        NOTHING: FunctionSampler(),
        "SMOTE": over.SMOTE(**common),
        "Borderline": over.BorderlineSMOTE(**common),
        "ADASYN": over.ADASYN(**common),
        "SVMSMOTE": over.SVMSMOTE(**common),
        "KMeansSMOTE": over.KMeansSMOTE(
            k_neighbors=5, kmeans_estimator=5, cluster_balance_threshold=float(y.mean()), **common
        ),
    }[name]


def split(X, y, seed, effort):
    if len(y) > effort.most_rows:
        X, _, y, _ = train_test_split(X, y, train_size=effort.most_rows, stratify=y, random_state=0)
    return train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)


def _searching(model, sampler, seed, effort):
    folds = StratifiedKFold(effort.n_folds, shuffle=True, random_state=seed)
    if model == "forest":
        return WKSMOTEForestClassifier(sampler, effort.forest, "f1", folds, random_state=seed)
    steps = {
        "svm": [("scale", StandardScaler()), ("model", SVC())],
        "tree": [("model", DecisionTreeClassifier(criterion="entropy", random_state=seed))],
    }[model]
    grid = {f"model__{name}": values for name, values in getattr(effort, model).items()}
    pipeline = Pipeline([("sampler", sampler), *steps])
    return GridSearchCV(pipeline, grid, scoring="f1", cv=folds, error_score="raise")


def score_trial(X, y, sampler_name, model, seed, effort):
    X_train, X_test, y_train, y_test = split(X, y, seed, effort)
    search = _searching(model, make_sampler(sampler_name, y_train, seed), seed, effort)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResamplingWarning)
        search.fit(X_train, y_train)
    rank = search.decision_function if model == "svm" else search.predict_proba
    summary = classification_summary(y_test, search.predict(X_test), rank(X_test))
    return {metric: getattr(summary, metric) for metric in METRICS}


def time_trial(X, y, sampler_name, seed, effort):
    """CPU seconds, on one thread, of one resampling and of one forest with no search."""
    X_train, _, y_train, _ = split(X, y, seed, effort)
    sampler = make_sampler(sampler_name, y_train, seed)
    forest = RandomForestClassifier(effort.forest["n_estimators"][0], random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResamplingWarning)
        clone(sampler).fit_resample(X_train, y_train)  # so that no import is timed
        start = time.process_time()
        resampled = sampler.fit_resample(X_train, y_train)
    middle = time.process_time()
    forest.fit(*resampled)
    return {"sampler": middle - start, "total": time.process_time() - start}
