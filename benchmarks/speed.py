"""gpuimb beside imbalanced-learn on the CPU, in one run, both on all cores.

Each time is a process's first call, and the best of `--runs`. Memory is the peak allocated, output
included.
"""

import argparse
import json
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import gpuimb
from benchmarks import workloads
from benchmarks.measuring import (
    MIB,
    first_calls,
    hardware,
    peak_allocated,
    print_header,
    print_row,
    timed,
)
from benchmarks.peers import WithIntelex, plain_peer, plugged_peers
from gpuimb import combine
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.neighbors import kneighbors

# Each sampler, and as many standard rows as the peer gets through in seconds.
SAMPLERS = {
    "SMOTE": (over.SMOTE(), 2_000_000),
    "BorderlineSMOTE": (over.BorderlineSMOTE(), 300_000),
    "ADASYN": (over.ADASYN(), 300_000),
    "WKSMOTE": (over.WKSMOTE(), 300_000),
    "NearMiss-1": (under.NearMiss(), 300_000),
    "NearMiss-2": (under.NearMiss(version=2), 60_000),
    "NearMiss-3": (under.NearMiss(version=3), 300_000),
    "TomekLinks": (under.TomekLinks(), 60_000),
    "OneSidedSelection": (under.OneSidedSelection(), 60_000),
    "EditedNearestNeighbours": (under.EditedNearestNeighbours(), 60_000),
    "NeighbourhoodCleaningRule": (under.NeighbourhoodCleaningRule(), 60_000),
    "RepeatedEditedNearestNeighbours": (under.RepeatedEditedNearestNeighbours(), 30_000),
    "AllKNN": (under.AllKNN(), 30_000),
    "SMOTEENN": (combine.SMOTEENN(), 30_000),
    "SMOTETomek": (combine.SMOTETomek(), 30_000),
    "CondensedNearestNeighbour": (under.CondensedNearestNeighbour(), 5_000),
    "RandomOverSampler": (over.RandomOverSampler(), 2_000_000),
    "RandomUnderSampler": (under.RandomUnderSampler(), 2_000_000),
    "SMOTENC": (over.SMOTENC([0, 1, 2, 3]), 300_000),
    "SMOTEN": (over.SMOTEN(), 30_000),
    "SVMSMOTE": (over.SVMSMOTE(), 100_000),
    "KMeansSMOTE": (over.KMeansSMOTE(cluster_balance_threshold=0.01), 1_000_000),
    "ClusterCentroids": (under.ClusterCentroids(), 50_000),
    "InstanceHardnessThreshold": (under.InstanceHardnessThreshold(), 10_000),
}
MAIN = "SMOTE", "BorderlineSMOTE", "TomekLinks", "EditedNearestNeighbours"
SWEEP_ROWS = dict(zip(MAIN, (300_000, 100_000, 30_000, 30_000), strict=True))


def sampler_named(name):
    sampler = SAMPLERS[name][0]
    return sampler.set_params(random_state=0) if hasattr(sampler, "random_state") else sampler


def _with_categories(name, X):
    n = {"SMOTENC": 4, "SMOTEN": X.shape[1]}.get(name, 0)
    return np.c_[np.rint(X[:, :n]), X[:, n:]] if n else X


def compare(name, case, X, y, options):
    sampler, X = sampler_named(name), _with_categories(name, X)
    row = {"sampler": name, "case": case, "rows": len(X)}
    peer = None if options.alone else plain_peer(sampler)
    plugged = dict(plugged_peers(sampler, X.shape[1]) if options.plugged and peer else [])
    patched = WithIntelex(peer) if peer and options.intelex else None
    named = {"seconds": sampler, "peer": peer, "intelex": patched, **plugged}
    named = {key: each for key, each in named.items() if each is not None}
    results = dict(zip(named, first_calls(list(named.values()), X, y, options.runs), strict=True))
    row |= {key: seconds for key, (seconds, _) in results.items()}
    ratios = {key: f"{row[key] / row['seconds']:.1f}" for key in results}
    same = "yes" if peer and results["seconds"][1] == results["peer"][1] else "no"
    best = min(plugged, key=row.get, default=None)
    cells = [
        name,
        case,
        f"{len(X):,}",
        f"{row['seconds']:.3f}",
        f"{row['peer']:.3f}" if peer else "",
    ]
    cells += [ratios.get("peer", ""), ratios.get("intelex", "")]
    cells += [
        same if peer and name != "WKSMOTE" else "",
        f"{ratios[best]} ({best})" if best else "",
    ]
    if options.memory:
        jobs = [partial(s.fit_resample, X, y) for s in (sampler, peer) if s is not None]
        row["peak_mib"] = [round(peak_allocated(job) / MIB) for job in jobs]
    print_row(*cells, " / ".join(map(str, row.get("peak_mib", []))))
    return row


def cases(options):
    """(sampler, case, X, y)."""
    if options.data:
        for path in options.data:
            data = workloads.from_csv(path)
            yield from (
                (name, path.name.partition(".")[0], *data) for name in options.names or MAIN
            )
    elif options.suite == "samplers":
        for name in options.names or SAMPLERS:
            yield name, "standard", *workloads.standard(options.rows or SAMPLERS[name][1])
    for name in [] if options.data else options.names or MAIN:
        n = options.rows or SWEEP_ROWS.get(name, SAMPLERS[name][1] // 3)
        if options.suite == "shapes":
            for width in 4, 12, 32, 128, 768:
                yield name, f"{width} features", *workloads.standard(n // (1 + width // 400), width)
            for share in 0.002, 0.2:
                yield name, f"{share:.1%} minority", *workloads.standard(n, minority=share)
        if options.suite == "cliffs":
            data = workloads.standard(options.rows or 300_000)
            yield name, "standard", *data
            yield from ((name, kind, *workloads.awkward(kind, *data)) for kind in workloads.AWKWARD)


def search_rates():
    """The search beside the bare float32 product of the same rows, in cache-sized tiles."""
    print_header("Data", "Features", "Search, pairs/s", "Matrix product, pairs/s", "Share")
    for width in 4, 12, 32, 128, 768:
        n = 100_000 * 32 // max(width, 32)
        noise = np.random.default_rng(0).standard_normal((n, width), np.float32)
        for data, X in ("standard", workloads.standard(n, width)[0]), ("noise", noise):
            queries, out = X[: n // 5].copy(), np.empty((1024, 1024), np.float32)

            def product(X=X, out=out):
                for first in range(0, len(X) - 1023, 1024):
                    np.dot(X[:1024], X[first : first + 1024].T, out=out)

            kneighbors(X, 5, queries=queries)
            search = n * len(queries) / timed(partial(kneighbors, X, 5, queries=queries))[0]
            bare = n // 1024 * 1024**2 / timed(product)[0]
            print_row(data, width, f"{search:.2e}", f"{bare:.2e}", f"{search / bare:.0%}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    suites = "samplers", "shapes", "cliffs", "search"
    parser.add_argument("suite", nargs="?", choices=suites, default="samplers")
    parser.add_argument("--only", default="", help="a regular expression for the samplers' names")
    parser.add_argument("--rows", type=int, help="instead of each sampler's own number")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, nargs="+", help="CSV files, the label column last")
    parser.add_argument("--plugged", action="store_true", help="also FAISS and SciPy")
    parser.add_argument("--intelex", action="store_true", help="also with scikit-learn-intelex")
    parser.add_argument("--alone", action="store_true", help="leave out the peer")
    parser.add_argument("--no-memory", dest="memory", action="store_false")
    parser.add_argument("--out", type=Path, help="write the rows as JSON")
    options = parser.parse_args(arguments)
    options.names = [name for name in SAMPLERS if options.only and re.fullmatch(options.only, name)]
    if options.only and not options.names:
        parser.error(f"--only matches none of {list(SAMPLERS)}")
    print(hardware())
    with (
        gpuimb.config_context(backend="cpu"),
        warnings.catch_warnings(action="ignore"),
    ):
        if options.suite == "search":
            return search_rates()
        print_header(
            *("Sampler", "Case", "Rows", "Ours, s", "Peer, s", "Ratio", "Ratio, intelex"),
            *("Same rows", "Ratio, best plug-in", "Peak MiB, ours / peer"),
        )
        rows = [compare(*case, options) for case in cases(options)]
    if options.out:
        options.out.write_text(json.dumps({"hardware": hardware(), "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
