"""Time each ensemble beside imbalanced-learn's: `python -m benchmarks.ensembles`.

Both get the same defaults, seed, rows and `n_jobs`. The AUC is on further rows, held out.
"""

import argparse
import time

from imblearn import ensemble as peer
from sklearn.metrics import roc_auc_score

from benchmarks.workloads import standard
from gpuimb import ensemble

NAMES = [
    "EasyEnsembleClassifier",
    "BalancedBaggingClassifier",
    "BalancedRandomForestClassifier",
    "RUSBoostClassifier",
    "BalanceCascadeClassifier",
]


def measure(library, name, n_jobs, train, test):
    if not hasattr(library, name):
        return None
    model = getattr(library, name)(random_state=0)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=n_jobs)
    start = time.perf_counter()
    model.fit(*train)
    seconds = time.perf_counter() - start
    return seconds, roc_auc_score(test[1], model.predict_proba(test[0])[:, 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--n-jobs", type=int, help="by default, each library's own choice")
    parser.add_argument("--repeats", type=int, default=1, help="the fastest is reported")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    n = options.rows
    X, y = standard(n + n // 5)
    data = (X[:n], y[:n]), (X[n:], y[n:])
    print("| Ensemble | Fit (s) | Peer's fit (s) | Speed-up | AUC | Peer's AUC |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in options.only:
        runs = [
            [measure(library, name, options.n_jobs, *data) for library in (ensemble, peer)]
            for _ in range(options.repeats)
        ]
        seconds, auc = min(ours for ours, _ in runs)
        cells = [name, f"{seconds:.1f}", "", "", f"{auc:.4f}", ""]
        if hasattr(peer, name):
            peer_seconds, peer_auc = min(theirs for _, theirs in runs)
            cells[2:4] = f"{peer_seconds:.1f}", f"{peer_seconds / seconds:.2f}"
            cells[5] = f"{peer_auc:.4f}"
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
