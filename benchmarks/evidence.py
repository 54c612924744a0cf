"""Does resampling give a better model? `python -m benchmarks.evidence`.

Every way of training is cross-validated on the same folds of six public sets, on one core. A
figure is the mean over the sets. In brackets are the numbers of sets on which it is better and
worse than with no resampling, by two standard errors. An ensemble is compared with boosted trees,
and its threshold is not tuned, which would take four times as long.
"""

import argparse
import sys
import time
import warnings

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.measuring import hardware, print_header, print_row
from benchmarks.wksmote_study.data import load
from gpuimb import config_context, ensemble
from gpuimb.combine import SMOTEENN, SMOTEIPF
from gpuimb.exceptions import ResamplingWarning
from gpuimb.model_selection import compare_samplers
from gpuimb.over_sampling import (
    SMOTE,
    BorderlineSMOTE,
    GeometricSMOTE,
    PolynomialFitSMOTE,
    ProWSyn,
    RandomOverSampler,
    SafeLevelSMOTE,
)
from gpuimb.under_sampling import RandomUnderSampler

# Those of the WKSMOTE study whose minority is under 20% of the rows.
SETS = "abalone", "car", "ecoli", "page-blocks", "winequality", "yeast"
SAMPLERS = RandomUnderSampler, RandomOverSampler, SMOTE, BorderlineSMOTE, SMOTEENN
SAMPLERS += GeometricSMOTE, SafeLevelSMOTE, ProWSyn, PolynomialFitSMOTE, SMOTEIPF
LEARNERS = {
    "Logistic": LogisticRegression(max_iter=1000),
    "Boosted trees": LGBMClassifier(n_jobs=1, random_state=0, verbose=-1),
}
ENSEMBLES = {
    "EasyEnsemble": ensemble.EasyEnsembleClassifier(random_state=0),
    "BalanceCascade": ensemble.BalanceCascadeClassifier(random_state=0),
    "RUSBoost, balanced": ensemble.RUSBoostClassifier(initial_weights="balanced", random_state=0),
    "BalancedBagging": ensemble.BalancedBaggingClassifier(random_state=0),
    "BalancedRandomForest": ensemble.BalancedRandomForestClassifier(random_state=0),
    "SelfPacedEnsemble": ensemble.SelfPacedEnsembleClassifier(random_state=0),
}
SCORING = {
    "untuned": lambda model, X, y: f1_score(y, model.estimator_.predict(X), zero_division=0),
    "tuned": "f_measure",
    "ranking": "average_precision",
}


def measure(X, y, n_folds):
    """From (learner, way of training) to each score on each fold."""
    cv = StratifiedKFold(n_folds, shuffle=True, random_state=0)
    options = {"cv": cv, "scoring": SCORING, "tune_threshold": "tuned", "pos_label": 1}
    untuned = {"untuned": "f_measure", "ranking": "average_precision"}
    found, samplers = {}, [kind(random_state=0) for kind in SAMPLERS]
    for learner, model in LEARNERS.items():
        result = compare_samplers(
            samplers, model, X, y, weighted=True, preprocess=StandardScaler(), **options
        )
        if result.failures:
            raise SystemExit(f"A mean would leave out these folds: {result.failures}")
        for row, name in enumerate(result.names):
            found[learner, name] = {metric: result.scores[metric][row] for metric in SCORING}
    for name, model in ENSEMBLES.items():
        result = compare_samplers([], model, X, y, cv=cv, scoring=untuned, pos_label=1)
        found["Its default", name] = {metric: result.scores[metric][0] for metric in untuned}
    return found


def verdict(scores, baseline):
    """1, 0 or -1, by the standard error that compare_samplers gives."""
    gains, n = scores - baseline, len(scores)
    error = np.sqrt(gains.var(ddof=1) * (1 / n + 1 / (n - 1)))
    return int(np.sign(gains.mean())) if abs(gains.mean()) > 2 * error else 0


def cell(by_set, key, metric):
    if metric not in by_set[0][key]:
        return ""
    mean = f"{np.mean([found[key][metric] for found in by_set]):.3f}"
    baseline = key[0] if key[0] in LEARNERS else "Boosted trees", "no resampling"
    verdicts = [verdict(found[key][metric], found[baseline][metric]) for found in by_set]
    return mean if key == baseline else f"{mean} ({verdicts.count(1)}, {verdicts.count(-1)})"


def report(by_set):
    print_header("Learner", "Training", "F1", "F1, threshold tuned", "Average precision")
    for key in by_set[0]:
        print_row(*key, *(cell(by_set, key, metric) for metric in SCORING))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--folds", type=int, default=5)
    options, by_set = parser.parse_args(arguments), []
    print(hardware())
    with threadpool_limits(1), config_context(n_threads=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ResamplingWarning)
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # LightGBM's own
        for name in options.sets:
            by_set.append(measure(*load(name), options.folds))
            print(f"{name}: done after {time.process_time():.0f} s", file=sys.stderr, flush=True)
    report(by_set)


if __name__ == "__main__":
    main()
