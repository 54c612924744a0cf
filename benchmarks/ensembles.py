"""Time each ensemble beside imbalanced-learn's: `python -m benchmarks.ensembles`.

Both get the same defaults, seed, rows and `n_jobs`. The AUC, and the share of rows that both
give the same label, are on further rows, held out.
"""

import argparse
import time
import warnings
from operator import itemgetter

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
    "SelfPacedEnsembleClassifier",
]


def measure(library, name, n_jobs, clock, train, test):
    if not hasattr(library, name):
        return None
    model = getattr(library, name)(random_state=0)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=n_jobs)
    start = clock()
    model.fit(*train)
    seconds = clock() - start
    return (
        seconds,
        roc_auc_score(test[1], model.predict_proba(test[0])[:, 1]),
        model.predict(test[0]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--n-jobs", type=int, help="by default, each library's own choice")
    parser.add_argument("--repeats", type=int, default=1, help="the fastest is reported")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--cpu-time", action="store_true", help="steadier on a shared machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    n = options.rows
    X, y = standard(n + n // 5)
    data = (X[:n], y[:n]), (X[n:], y[n:])
    warnings.filterwarnings("ignore", "RUSBoost kept")
    print("| Ensemble | Fit (s) | Peer's fit (s) | Speed-up | AUC | Same labels |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in options.only:
        runs = [
            [measure(library, name, options.n_jobs, clock, *data) for library in (ensemble, peer)]
            for _ in range(options.repeats)
        ]
        seconds, auc, labels = min((ours for ours, _ in runs), key=itemgetter(0))
        cells = [name, f"{seconds:.2f}", "", "", f"{auc:.4f}", ""]
        if hasattr(peer, name):
            peer_seconds, _, peer_labels = min((theirs for _, theirs in runs), key=itemgetter(0))
            cells[2:4] = f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}"
            cells[5] = f"{(labels == peer_labels).mean():.2%}"
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
