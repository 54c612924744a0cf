"""The pictures show the right rows."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import gpuimb
from benchmarks.everyday import blobs, text
from benchmarks.measuring import peak_allocated
from gpuimb import FunctionSampler
from gpuimb import over_sampling as over
from gpuimb.compose import TableSampler
from gpuimb.model_selection import compare_samplers
from gpuimb.over_sampling import SMOTE
from tests.cases import counts_may_miss, overlapping, resample, sampler_named
from tests.compose.test_table_sampler import table

plt = pytest.importorskip("matplotlib.pyplot")
pytestmark = counts_may_miss


@pytest.fixture(autouse=True)
def closed_afterwards():
    yield
    plt.close("all")


def points(panel, *fates):
    shown = [c for c in panel.collections if any(fate in c.get_label() for fate in fates)]
    return {tuple(point) for collection in shown for point in collection.get_offsets().tolist()}


@pytest.mark.parametrize("name", ["SMOTEENN", "ClusterCentroids", "RandomOverSampler"])
def test_kept_removed_and_new_rows_are_told_apart(backend, name):
    X, y = overlapping()
    sampler = sampler_named(name, sampling_strategy={0: 5} if "Centroids" in name else "auto")
    _, after = gpuimb.plot.plot_resampling(sampler, backend(X), y, columns=[1, 3]).axes
    given, output = (
        set(map(tuple, rows[:, [1, 3]].tolist())) for rows in (X, resample(sampler, X, y)[0])
    )
    assert points(after, "kept") == given & output
    assert points(after, "new") == output - given
    assert points(after, "removed") == given - output
    assert bool(points(after, "repeated")) == (name == "RandomOverSampler")


def test_large_data_is_sampled_but_counted_whole():
    X, y = np.random.default_rng(0).normal(size=(200_000, 5)), np.arange(200_000) < 300
    before, after = gpuimb.plot.plot_resampling(over.SMOTE().plan(X, y), X, y, max_points=2000).axes
    assert len(points(after, "kept", "new")) < 2400
    assert len(points(before, "True")) == 200
    assert "True, new: 199,400" in after.get_legend_handles_labels()[1]


def test_a_mixed_table_is_drawn_by_its_numbers():
    sampler = TableSampler(over.SMOTE(), passthrough=["id"], missing="ignore")
    after = gpuimb.plot.plot_resampling(sampler, *table(gaps=True)).axes[1]
    assert np.isfinite(list(points(after, "new"))).all()
    with pytest.raises(ValueError, match="numeric columns"):
        gpuimb.plot.plot_resampling(sampler, *table(), columns=["amount", "shop"])
    with pytest.raises(TypeError, match="no Plan"):
        gpuimb.plot.plot_resampling(FunctionSampler(), *table())


def test_the_comparison_chart_shows_gains_and_failures():
    samplers = {"over": over.SMOTE(), "broken": over.SMOTE(k_neighbors=999)}
    result = compare_samplers(
        samplers, DummyClassifier(strategy="stratified", random_state=0), *overlapping()
    )
    (panel,) = gpuimb.plot.plot_comparison(result, "g_mean").axes
    assert [tick.get_text() for tick in panel.get_yticklabels()] == [
        "over",
        "broken\n(5 folds failed)",
    ]
    assert panel.containers[0].lines[0].get_xdata()[0] == result.difference("g_mean")[1]


def test_wide_sparse_rows_are_drawn_without_a_dense_copy():
    X, y = text(1000, 40_000, 2, words=20)
    assert (
        peak_allocated(lambda: gpuimb.plot.plot_resampling(sampler_named("SMOTE"), X, y))
        < 60 * 2**20
    )


def test_many_classes_get_a_short_legend_and_heavy_tails_a_logarithmic_axis():
    X, y = blobs(1500, 2, 60, 0.3)
    X[:, 0] = np.exp(3 * X[:, 0])
    panel = gpuimb.plot.plot_resampling(sampler_named("SMOTE"), X, y).axes[1]
    assert [label.get_text().split(":")[0] for label in panel.get_legend().texts] == ["kept", "new"]
    assert (panel.get_xscale(), panel.get_yscale()) == ("log", "linear")


@pytest.mark.parametrize("goal", [None, {"recall": 0.8}], ids=str)
def test_the_curves_mark_each_candidates_decisions(goal):
    from gpuimb.plot import plot_precision_recall, plot_reliability

    rows, labels = overlapping(900, (0.85,))
    options = {"tune_threshold": goal, "scoring": ["recall", "precision"]}
    result = compare_samplers(
        [SMOTE(random_state=0)], LogisticRegression(), rows, labels, **options
    )

    def marks(figure):
        return [line.get_xydata() for line in figure.axes[0].lines if line.get_marker() == "o"][:2]

    reached = np.c_[result.mean("recall"), result.mean("precision")]
    assert np.concatenate(marks(plot_precision_recall(result))) == pytest.approx(reached, abs=0.1)
    cuts = np.concatenate(marks(plot_reliability(result)))[:, 0]
    assert cuts == pytest.approx(0.5 if goal is None else np.median(result.thresholds, 1), abs=0.02)
