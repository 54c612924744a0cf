"""Draw the pictures in docs/images: `python docs/make_pictures.py`."""

import json
import warnings
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from gpuimb import combine, multilabel, regression
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.model_selection import compare_samplers
from gpuimb.plot import plot_comparison, plot_resampling

IMAGES = Path(__file__).with_name("images")
TIMINGS = Path(__file__).parents[1] / "benchmarks" / "results" / "cpu.json"
GALLERIES = {
    "over_sampling": {
        "RandomOverSampler": over.RandomOverSampler(),
        "RandomOverSampler(shrinkage=1)": over.RandomOverSampler(shrinkage=1),
        "SMOTE": over.SMOTE(),
        "BorderlineSMOTE": over.BorderlineSMOTE(),
        "BorderlineSMOTE, kind 2": over.BorderlineSMOTE(kind="borderline-2"),
        "ADASYN": over.ADASYN(),
        "SVMSMOTE": over.SVMSMOTE(),
        "KMeansSMOTE": over.KMeansSMOTE(kmeans_estimator=12),
        "WKSMOTE": over.WKSMOTE(),
        "SMOTENC, with bands as categories": over.SMOTENC([1]),
        "SMOTEN, with both as categories": over.SMOTEN(),
        "GeometricSMOTE": over.GeometricSMOTE(),
        "SafeLevelSMOTE": over.SafeLevelSMOTE(),
        "ProWSyn": over.ProWSyn(),
        "PolynomialFitSMOTE": over.PolynomialFitSMOTE(),
        "SMOTEIPF": combine.SMOTEIPF(),
        "SMOTETomek": combine.SMOTETomek(),
        "SMOTEENN": combine.SMOTEENN(),
    },
    "under_sampling": {
        "RandomUnderSampler": under.RandomUnderSampler(),
        "ImportanceUnderSampler(0.5)": under.ImportanceUnderSampler(0.5),
        **{f"NearMiss(version={v})": under.NearMiss(version=v) for v in (1, 2, 3)},
        "ClusterCentroids": under.ClusterCentroids(),
        "InstanceHardnessThreshold": under.InstanceHardnessThreshold(),
        "TomekLinks": under.TomekLinks(),
        "EditedNearestNeighbours": under.EditedNearestNeighbours(),
        "RepeatedEditedNearestNeighbours": under.RepeatedEditedNearestNeighbours(),
        "AllKNN": under.AllKNN(),
        "NeighbourhoodCleaningRule": under.NeighbourhoodCleaningRule(),
        "CondensedNearestNeighbour": under.CondensedNearestNeighbour(),
        "OneSidedSelection": under.OneSidedSelection(),
    },
}


def two_classes():
    rng = np.random.RandomState(3)
    groups = [((0, 0), 1.0, 260), ((2.3, 0.6), 0.55, 26), ((-1.2, -2.3), 0.4, 12), ((0, 0), 0.8, 3)]
    X = np.concatenate([rng.normal(centre, spread, (n, 2)) for centre, spread, n in groups])
    return X, np.where(np.arange(len(X)) < 260, "common", "rare")


def gallery(samplers):
    n_rows = len(samplers) // 4 + 1
    figure, panels = plt.subplots(n_rows, 4, figsize=(14, 3.25 * n_rows), layout="constrained")
    for panel, (name, sampler) in zip(panels.flat[1:], samplers.items(), strict=False):
        X, y = two_classes()
        first = {over.SMOTENC: 1, over.SMOTEN: 0}.get(type(sampler), 2)
        X[:, first:] = np.rint(2 * X[:, first:]) / 2
        if hasattr(sampler, "random_state"):
            sampler.set_params(random_state=0)
        plot_resampling(
            sampler, X, y, axes=[panel] if panel is not panels.flat[1] else panels.flat[:2]
        )
        panel.set_title(name)
    for number, panel in enumerate(panels.flat):
        panel.set(xlabel="", ylabel="", xticks=[], yticks=[], xlim=(-3.2, 4.2), ylim=(-3.5, 4.3))
        panel.set_visible(number <= len(samplers))
    return figure


def panels_for(samplers, X, y):
    """Each panel with its rows and which of them are added: the input, then a sampler's output."""
    figure, panels = plt.subplots(
        1, len(samplers) + 1, figsize=(15, 4), layout="constrained", sharex=True, sharey=True
    )
    panels[0].set_title("Input")
    drawn = [(panels[0], X, y, np.zeros(len(X), bool))]
    for panel, sampler in zip(panels[1:], samplers, strict=True):
        plan = sampler.set_params(random_state=0).plan(X, y)
        added = np.ones(len(plan), bool)
        added[np.unique(plan.source, return_index=True)[1]] = False
        panel.set_title(type(sampler).__name__)
        drawn.append((panel, plan.apply(X), plan.labels, added))
    return figure, drawn


def ring(panel, first, second):
    panel.scatter(first, second, 70, "none", edgecolors="black", linewidths=0.6, label="added")


def multilabel_gallery():
    X = np.random.RandomState(1).randn(240, 2)
    rare = [np.linalg.norm(X - centre, axis=1) < 0.8 for centre in ((1.3, 0.9), (1.6, 0.1))]
    y = np.stack([X[:, 0] < 0.7, X[:, 1] < 0, *rare], axis=1)
    samplers = multilabel.MLROS(), multilabel.MLRUS(), multilabel.MLSMOTE()
    figure, drawn = panels_for(samplers, X, y)
    for panel, rows, labels, added in drawn:
        a, b = labels[:, 2], labels[:, 3]
        groups = {"no rare label": ~a & ~b, "rare A": a & ~b, "rare B": b & ~a, "both": a & b}
        for (name, chosen), colour in zip(
            groups.items(), ("silver", "C0", "C1", "C4"), strict=True
        ):
            panel.scatter(*rows[chosen].T, 16, colour, label=name)
        ring(panel, *rows[added].T)
        panel.set(xticks=[], yticks=[], xlabel=f"{len(rows)} rows: {a.sum()} A, {b.sum()} B")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right center")
    return figure


def regression_gallery():
    rng = np.random.RandomState(4)
    X = rng.randn(200, 1)
    y = np.exp(0.6 * X[:, 0] + 0.3 * rng.randn(200))
    samplers = regression.RandomSampler(), regression.SMOTER(), regression.SMOGN()
    figure, drawn = panels_for(samplers, X, y)
    for panel, rows, targets, added in drawn:
        rare = regression.relevance(y, at=targets) >= 0.5
        panel.scatter(rows[~rare], targets[~rare], 16, "silver", label="common")
        panel.scatter(rows[rare], targets[rare], 16, "C1", label="rare")
        ring(panel, rows[added], targets[added])
        panel.set(xticks=[], xlabel=f"X ({rare.sum()} of {len(rows)} rows are rare)")
    drawn[0][0].set_ylabel("y")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right center")
    return figure


def speed_chart(record):
    rows = sorted(record["rows"], key=lambda row: row["peer"] / row["seconds"])
    names = [row["sampler"] for row in rows]
    figure, panel = plt.subplots(figsize=(9, 7), layout="constrained")
    ratios = {peer: [row[peer] / row["seconds"] for row in rows] for peer in ("peer", "intelex")}
    panel.hlines(names, 1, ratios["peer"], color="lightgrey", zorder=0)
    panel.scatter(ratios["peer"], names, label="Plain")
    panel.scatter(ratios["intelex"], names, marker="x", label="With scikit-learn-intelex")
    panel.legend(loc="lower right")
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set(xscale="log", xlabel="Times the speed of imbalanced-learn", title=record["hardware"])
    panel.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    return figure


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    speed_chart(json.loads(TIMINGS.read_text())).savefig(IMAGES / "speed.png", dpi=80)
    for name, samplers in GALLERIES.items():
        gallery(samplers).savefig(IMAGES / f"{name}.png", dpi=70)
    multilabel_gallery().savefig(IMAGES / "multilabel.png", dpi=70)
    regression_gallery().savefig(IMAGES / "regression.png", dpi=70)
    X, y = make_classification(4000, weights=[0.95], n_informative=6, random_state=0)
    samplers = [over.SMOTE(random_state=0), over.WKSMOTE(random_state=0), under.NearMiss()]
    result = compare_samplers([*samplers, under.TomekLinks()], LogisticRegression(), X, y)
    chart = plot_comparison(result, ["g_mean", "f_measure", "average_precision"])
    chart.savefig(IMAGES / "comparison.png", dpi=90)
