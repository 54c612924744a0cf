"""gpuimb beside imbalanced-learn on data as it comes: many classes, sentinels, sparse rows, ties.

`cases` times fixed shapes. `sweep` draws shapes at random, to find any on which gpuimb is slower.
Every time is a process's first call.
"""

import argparse
import re
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import normalize

from benchmarks import speed, workloads
from benchmarks.measuring import first_calls, hardware, print_header, print_row
from benchmarks.peers import plain_peer

SWEPT = [
    *("SMOTE", "BorderlineSMOTE", "ADASYN", "WKSMOTE", "NearMiss-1", "NearMiss-2", "NearMiss-3"),
    *("TomekLinks", "OneSidedSelection", "EditedNearestNeighbours", "NeighbourhoodCleaningRule"),
    *("RepeatedEditedNearestNeighbours", "AllKNN", "SMOTEENN", "SMOTETomek", "SMOTENC", "SMOTEN"),
    "CondensedNearestNeighbour",
]
SLOW_IN_THE_PEER = {"CondensedNearestNeighbour": 12, "RepeatedEditedNearestNeighbours": 2}
SLOW_IN_THE_PEER |= {"SMOTEENN": 2, "SMOTETomek": 2}


def _labels(rng, n, n_classes, skew=0.0):
    shares = np.arange(1.0, n_classes + 1) ** -skew
    return rng.permutation(np.searchsorted(np.cumsum(shares) / shares.sum(), np.arange(n) / n))


def blobs(n, width, n_classes, skew=0.0, seed=0):
    rng = np.random.RandomState(seed)
    y = _labels(rng, n, n_classes, skew)
    return rng.randn(n, width) + rng.randn(n_classes, width)[y] * 2 / width**0.5, y


def levels(n, width, n_classes):
    rng = np.random.RandomState(0)
    return rng.randint(12, size=(n, width)), _labels(rng, n, n_classes, 1.0)


def unit_vectors(n, width, n_classes):
    X, y = blobs(n, width, n_classes, 0.5)
    return normalize(X).astype(np.float32), y


def text(n, width, n_classes, words=120, seed=0):
    """TF-IDF of words drawn by Zipf's law, a fifth of them from the class's own vocabulary."""
    rng = np.random.RandomState(seed)
    y, odds = _labels(rng, n, n_classes, 0.5), 1 / np.arange(10, width + 10)
    drawn = rng.choice(width, (n, words), p=odds / odds.sum())
    drawn = np.where(rng.rand(n, words) < 0.2, (drawn + 97 * y[:, None]) % width, drawn)
    rows = np.repeat(np.arange(n), words)
    counts = sparse.csr_matrix((np.ones(drawn.size), (rows, drawn.ravel())), (n, width))
    counts.data *= np.log(n / np.bincount(counts.indices)[counts.indices]) + 1
    return normalize(counts), y


def one_hot(n, sizes=(50, 500, 5000)):
    rng = np.random.RandomState(0)
    columns = rng.randint(sizes, size=(n, len(sizes))) + np.cumsum(sizes) - sizes
    starts = np.arange(n + 1) * len(sizes)
    X = sparse.csr_matrix((np.ones(columns.size), columns.ravel(), starts), (n, sum(sizes)))
    return X, (rng.rand(n) < 0.05).astype(np.int64)


def spoiled(kind, n):
    X, y = workloads.standard(n, 8)
    return workloads.awkward(kind, X.astype(np.float64), y) if kind else (X.astype(np.float64), y)


FAR = "", "a sentinel", "dates", "nine-digit codes"
CASES = [
    ("TomekLinks", {}, "20,000 x 8, 200 classes", partial(blobs, 20_000, 8, 200)),
    ("TomekLinks", {}, "20,000 x 8, 2 classes", partial(blobs, 20_000, 8, 2)),
    ("EditedNearestNeighbours", {}, "20,000 x 8, 200 classes", partial(blobs, 20_000, 8, 200, 0.1)),
    ("SMOTEN", {}, "10,000 x 8, 200 skewed classes", partial(levels, 10_000, 8, 200)),
    (
        "TomekLinks",
        {},
        "8,000 unit vectors of 384, 60 classes",
        partial(unit_vectors, 8000, 384, 60),
    ),
    ("TomekLinks", {}, "TF-IDF, 8,446 x 27,349, 60 classes", partial(text, 8446, 27_349, 60)),
    ("TomekLinks", {}, "one-hot, 20,000 x 5,550", partial(one_hot, 20_000)),
    ("WKSMOTE", {}, "one-hot, 4,000 x 5,550", partial(one_hot, 4000)),
    (
        "NearMiss-1",
        {"n_neighbors": 300},
        "20,000 x 16",
        partial(workloads.standard, 20_000, 16, 0.05),
    ),
    ("SMOTE", {"k_neighbors": 500}, "20,000 x 16", partial(workloads.standard, 20_000, 16, 0.05)),
    *(
        ("BorderlineSMOTE", {}, f"200,000 x 8, {kind or 'clean'}", partial(spoiled, kind, 200_000))
        for kind in FAR
    ),
    ("EditedNearestNeighbours", {}, "15,000 x 768", partial(workloads.standard, 15_000, 768)),
    ("BorderlineSMOTE", {}, "50,000 x 768", partial(workloads.standard, 50_000, 768)),
    ("BorderlineSMOTE", {}, "100,000 x 128", partial(workloads.standard, 100_000, 128)),
]


def drawn_case(seed):
    rng = np.random.RandomState(seed)
    name = SWEPT[seed % len(SWEPT)]
    n_classes, width = (
        int(rng.choice([2, 2, 5, 30, 150])),
        int(rng.choice([2, 6, 14, 40, 150, 500])),
    )
    kinds = ["floats", "floats", "flags", "small integers", "a sentinel", "dates", "heavy tails"]
    kind, k = rng.choice([*kinds, "sparse", "sparse"]), int(rng.choice([0, 0, 1, 15, 60]))
    n = int(rng.choice([3000, 8000, 16_000])) // (1 + width // 200)
    n //= SLOW_IN_THE_PEER.get(name, 1)
    n_classes, skew = min(n_classes, n // 60), 3.0 if n_classes == 2 else 0.6
    if name in ("SMOTEN", "SMOTENC"):
        kind, width = "small integers", min(max(width, 6), 14)
    X, y = blobs(n, width, n_classes, skew, seed)
    if kind == "sparse":
        width *= 100
        X, y = text(n, width, n_classes, int(rng.choice([4, 40])), seed)
    elif kind in workloads.AWKWARD:
        X, y = workloads.awkward(kind, X, y)
    else:
        X = {"flags": X > 0, "small integers": np.rint(X), "heavy tails": np.exp(2 * X)}.get(
            kind, X
        )
        X = X.astype(rng.choice([np.float32, np.float64]))
    names = {"k_neighbors", "n_neighbors"} & speed.sampler_named(name).get_params().keys()
    k = min(k, np.bincount(y).min() - 1, 5 if name == "AllKNN" else k)
    label = f"{n:,} x {width:,}, {kind}, {n_classes} classes"
    return name, dict.fromkeys(names if k else (), int(k)), label, lambda: (X, y)


def compare(name, parameters, label, make, runs):
    sampler, (X, y) = clone(speed.sampler_named(name)).set_params(**parameters), make()
    cells = name + "".join(f", {key}={value}" for key, value in parameters.items()), label
    try:
        (peer, _), (ours, _) = first_calls([plain_peer(sampler), sampler], X, y, runs)
    except (ValueError, RuntimeError):
        return print_row(*cells, "", "refuses", "")
    print_row(*cells, f"{ours:.4f}", f"{peer:.4f}", f"{peer / ours:.1f}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["cases", "sweep"])
    parser.add_argument("--only", default="", help="a regular expression for 'sampler data'")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 144], help="the sweep's range")
    parser.add_argument("--runs", type=int, default=3, help="the best is kept")
    options = parser.parse_args(arguments)
    print(hardware())
    print_header("Sampler", "Data", "Ours, s", "Peer, s", "Ratio")
    sweeping = options.suite == "sweep"
    for case in map(drawn_case, range(*options.seeds)) if sweeping else CASES:
        if re.search(options.only, f"{case[0]} {case[2]}"):
            compare(*case, options.runs)


if __name__ == "__main__":
    main()
