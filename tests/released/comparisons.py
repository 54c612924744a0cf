"""Store comparisons and their fitted winners, as whichever release is on the path makes them.

Run it as a script, from a checkout of that release: it imports nothing else of today's.
"""

import gzip
import inspect
import pickle
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier
from sklearn.preprocessing import StandardScaler

import gpuimb
from gpuimb import model_selection
from gpuimb.over_sampling import SMOTE


def jobs(X, y):
    """Each one's samplers, learner, y, score and options."""
    smote, learner = [SMOTE(random_state=0)], LogisticRegression()
    yield smote, learner, y, "g_mean", {}
    tuned = {"weighted": True, "tune_threshold": "f_measure", "preprocess": StandardScaler()}
    yield smote, learner, y, "f_measure", tuned
    yield smote, learner, y, "savings", {"costs": {"false_negative": 9, "false_positive": 1}}
    if hasattr(model_selection, "QuantileKFold"):
        yield [gpuimb.regression.SMOTER(random_state=0)], Ridge(), np.exp(X[:, 0]), "neg_sera", {}
        labels, each = (X[:, :3] + X[:, 3:] > [0, 1, 2]).astype(int), MultiOutputClassifier(learner)
        yield [gpuimb.multilabel.MLROS(random_state=0)], each, labels, "f_measure", tuned


def stored():
    X, y = make_classification(300, 4, weights=[0.85], class_sep=0.6, random_state=0)
    compare, found = model_selection.compare_samplers, []
    for samplers, learner, own_y, metric, options in jobs(X, y):
        if options.keys() <= inspect.signature(compare).parameters.keys():
            result = compare(samplers, learner, X, own_y, **options)
            found.append(
                {"result": result, "y": own_y, "metric": metric, "mean": result.mean(metric)}
            )
            if hasattr(result, "best"):
                winner = result.best(metric).fit(X, own_y)
                found[-1] |= {"winner": winner, "predicted": winner.predict(X)}
    splitters = [kind(3) for name, kind in vars(model_selection).items() if name.endswith("KFold")]
    return {"X": X, "comparisons": found, "splitters": splitters}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with gzip.open(Path(__file__).with_name(f"{gpuimb.__version__}.comparisons.gz"), "xb") as file:
        pickle.dump(stored(), file)
