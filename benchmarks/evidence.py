"""Does resampling give a better model?

Every way of training is cross-validated on the same three folds, which keep a row's copies
together. A gain is over no resampling, as a mean over the sets, with its standard error. In
brackets are the numbers of sets on which it is a gain, and a loss, of two standard errors. An
ensemble is compared with boosted trees, and its threshold is not tuned.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import real_data
from benchmarks.measuring import hardware, print_header, print_row
from gpuimb import config_context, ensemble
from gpuimb.combine import SMOTEENN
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

SAMPLERS = RandomUnderSampler, RandomOverSampler, SMOTE, BorderlineSMOTE, SMOTEENN
SAMPLERS += GeometricSMOTE, SafeLevelSMOTE, ProWSyn, PolynomialFitSMOTE
LEARNERS = {
    "Logistic": LogisticRegression(max_iter=300),
    "Boosted trees": real_data.booster(100, 1),
}
ENSEMBLES = {
    "EasyEnsemble": ensemble.EasyEnsembleClassifier(random_state=0),
    "BalanceCascade": ensemble.BalanceCascadeClassifier(random_state=0),
    "RUSBoost, balanced": ensemble.RUSBoostClassifier(initial_weights="balanced", random_state=0),
    "BalancedBagging": ensemble.BalancedBaggingClassifier(random_state=0),
    "BalancedRandomForest": ensemble.BalancedRandomForestClassifier(random_state=0),
    "SelfPacedEnsemble": ensemble.SelfPacedEnsembleClassifier(random_state=0),
}
BASELINE = "no resampling"


def untuned_f1(model, X, y):
    """Of the learner's own decisions, from under the calibration and the threshold."""
    return f1_score(y, model.estimator_.estimator_.predict(X), zero_division=0)


SCORING = {"untuned": untuned_f1, "tuned": "f_measure", "ranking": "average_precision"}


def measure(path, most_rows):
    """From (learner, way of training) to each score on each fold, and the two share ratios."""
    X, y, copies = real_data.read(path, most_rows)
    shared, found = {"groups": copies, "cv": 3, "pos_label": 1, "preprocess": StandardScaler()}, {}
    samplers = [kind(random_state=0) for kind in SAMPLERS]
    tuned = {"weighted": True, "scoring": SCORING, "tune_threshold": "tuned"}
    untuned = {"scoring": {"untuned": "f_measure", "ranking": "average_precision"}}
    jobs = [(name, samplers, model, tuned) for name, model in LEARNERS.items()]
    jobs += [(name, [], model, untuned) for name, model in ENSEMBLES.items()]
    with (
        threadpool_limits(1),
        config_context(n_threads=1),
        warnings.catch_warnings(action="ignore"),
    ):
        for learner, candidates, model, options in jobs:
            result = compare_samplers(candidates, model, X, y, **shared, **options)
            if result.failures or result.n_collapsed:
                raise SystemExit(f"{path.name}, {learner}: {result}")
            for row, name in enumerate(result.names):
                key = (learner, name) if candidates else ("Its default", learner)
                found[key] = {metric: scores[row] for metric, scores in result.scores.items()}
                found[key]["share"] = result.share_ratios[row]
                if candidates:
                    found[key]["calibrated"] = result.calibrated_share_ratios[row]
    print(f"{path.name} is done", file=sys.stderr, flush=True)
    return found


def verdict(scores, baseline):
    mean, error = real_data.gain(scores, baseline)
    return int(np.sign(mean)) if abs(mean) > 2 * error else 0


def cell(by_set, key, metric):
    if metric not in by_set[0][key]:
        return ""
    own = [found[key][metric] for found in by_set]
    if metric not in SCORING:
        return f"{np.median(own):.2f}"
    if key[1] == BASELINE:
        return f"{np.mean(own):.3f}"
    baseline = key[0] if key[0] in LEARNERS else "Boosted trees", BASELINE
    pairs = list(zip(own, (found[baseline][metric] for found in by_set), strict=True))
    verdicts = [verdict(*pair) for pair in pairs]
    mean = real_data.mean_gain([real_data.gain(*pair) for pair in pairs])
    return f"{mean} ({verdicts.count(1)}, {verdicts.count(-1)})"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="numeric CSV files, a 0/1 label last")
    parser.add_argument("--most-rows", type=int, default=50_000, help="drawn from a larger set")
    options = parser.parse_args(arguments)
    print(hardware())
    by_set = Parallel(-1)(delayed(measure)(path, options.most_rows) for path in options.data)
    scores = "F1", "F1, threshold tuned", "Average precision"
    print_header("Learner", "Training", *scores, "Predicted over true share", "Calibrated")
    for key in by_set[0]:
        print_row(*key, *(cell(by_set, key, name) for name in (*SCORING, "share", "calibrated")))


if __name__ == "__main__":
    main()
