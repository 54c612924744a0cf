"""The trials' results as Markdown."""

import numpy as np

from benchmarks.wksmote_study.data import FURTHER, MAIN
from benchmarks.wksmote_study.trials import METRICS, NOTHING, RIVALS, SAMPLERS, VARIANTS, WKSMOTE

_MODELS = {"forest": "Forest", "svm": "SVM", "tree": "Tree"}
_TEST_RATIO = 30 / 70

# The paper's mean gains, in per cent, and those on haberman alone.
_CLAIMS = [
    (MAIN, "SMOTE", {"f_measure": 2.04, "g_mean": 2.62, "roc_auc": 1.01}),
    (MAIN, "KMeansSMOTE", {"f_measure": 1.17, "g_mean": 1.08, "roc_auc": 0.60}),
    (["haberman"], "Borderline", {"f_measure": 16.03, "roc_auc": 8.93}),
    (["haberman"], "ADASYN", {"roc_auc": 10.36}),
    (["haberman"], "SVMSMOTE", {"f_measure": 7.2, "roc_auc": 3.13}),
    (["haberman"], "KMeansSMOTE", {"mcc": 8.57}),
]


def by_split(results, name, sampler, model, metric):
    keys = sorted(key for key in results if key[:3] == (name, sampler, model))
    return np.array([results[key][metric] for key in keys])


def gain(results, names, sampler, rival, model, metric):
    """The paired difference in points, averaged over sets, and its standard error.

    Splits of one set overlap, so the error is widened as Nadeau and Bengio (2003) advise.
    """
    differences = [
        100
        * (
            by_split(results, n, sampler, model, metric)
            - by_split(results, n, rival, model, metric)
        )
        for n in names
    ]
    variances = [
        d.var(ddof=1) * (1 / len(d) + _TEST_RATIO) if len(d) > 1 else np.nan for d in differences
    ]
    return np.mean([d.mean() for d in differences]), np.sqrt(np.sum(variances)) / len(names)


def _signed(mean, error):
    return f"{mean:+.1f}" + ("" if np.isnan(error) else f" ± {error:.1f}")


def _table(title, header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return f"**{title}**\n\n" + "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _best_in_bold(values, digits=3, best=np.max):
    """Of each column."""
    values = np.round(values, digits)
    return [
        [
            f"**{v:.{digits}f}**" if v == top else f"{v:.{digits}f}"
            for v, top in zip(row, best(values, axis=0), strict=True)
        ]
        for row in values
    ]


def _scores(results, title, names, entries, metric):
    """`entries` has a (sampler, model) for each row's name."""
    means = np.array(
        [[by_split(results, n, *entry, metric).mean() for n in names] for entry in entries.values()]
    )
    cells = _best_in_bold(np.c_[means, means.mean(axis=1)])
    rows = [[label, *row] for label, row in zip(entries, cells, strict=True)]
    return _table(title, ["", *names, "mean"], rows)


def _gains(results, names, model):
    rows = [
        [sampler, *(_signed(*gain(results, names, sampler, "SMOTE", model, m)) for m in METRICS)]
        for sampler in SAMPLERS
        if sampler != "SMOTE"
    ]
    return _table("Mean gain over SMOTE, in points", ["", *METRICS.values()], rows)


def _claims(results):
    rows = []
    for names, rival, claims in _CLAIMS:
        for metric, claim in claims.items():
            gains = {v: gain(results, names, v, rival, "forest", metric) for v in VARIANTS}
            label = f"{METRICS[metric]} over {rival}, {'all eight' if names is MAIN else names[0]}"
            rows.append(
                [label, f"{claim:+.2f}", _signed(*gains[WKSMOTE]), _signed(*max(gains.values()))]
            )
    header = ["", "The paper", "Default WKSMOTE", "Best of the six, in hindsight"]
    return _table("WKSMOTE's gain, in points", header, rows)


def _part_a(results):
    entries = {sampler: (sampler, "forest") for sampler in SAMPLERS}
    scores = [_scores(results, title, MAIN, entries, m) for m, title in METRICS.items()]
    return [_claims(results), _gains(results, MAIN, "forest"), *scores]


def _part_b(results):
    entries = {label: (WKSMOTE, model) for model, label in _MODELS.items()}
    return [_scores(results, title, MAIN, entries, metric) for metric, title in METRICS.items()]


def _part_c(results):
    samplers = [*RIVALS, *VARIANTS]
    tables = []
    for title, figure, digits in [
        ("Sampler and forest", "total", 0),
        ("Sampler alone", "sampler", 1),
    ]:
        times = [
            [1000 * np.median(by_split(results, n, s, "time", figure)) for n in MAIN]
            for s in samplers
        ]
        rows = [
            [s, *row] for s, row in zip(samplers, _best_in_bold(times, digits, np.min), strict=True)
        ]
        tables.append(_table(f"{title}, median CPU milliseconds", ["", *MAIN], rows))
    return tables


def _part_d(results):
    entries = {sampler: (sampler, "tree") for sampler in (NOTHING, *RIVALS, WKSMOTE)}
    scores = [_scores(results, title, FURTHER, entries, m) for m, title in METRICS.items()]
    return [_gains(results, FURTHER, "tree"), *scores]


_PARTS = {
    "a": ("Samplers under a random forest", _part_a),
    "b": ("WKSMOTE under three models", _part_b),
    "c": ("Run time", _part_c),
    "d": ("Four more sets under an entropy tree", _part_d),
}


def markdown(results, parts):
    sections = [[f"## ({part}) {_PARTS[part][0]}", *_PARTS[part][1](results)] for part in parts]
    return "\n\n".join(block for section in sections for block in section) + "\n"
