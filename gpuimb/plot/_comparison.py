"""The chart for compare_samplers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt

from gpuimb.model_selection import SamplerComparison


def plot_comparison(comparison: SamplerComparison, metrics: Sequence[str] | None = None) -> Any:
    """Draw each candidate's gain over no resampling, one panel a metric, and return the figure.

    Small dots are folds. The bar spans two standard errors either side of the mean, and is grey
    where it includes zero.

    Parameters
    ----------
    comparison : SamplerComparison
        What `compare_samplers` returned.
    metrics : list of str or None
        The scores to draw. None is all that were measured.

    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpuimb.model_selection import compare_samplers
    >>> from gpuimb.over_sampling import SMOTE
    >>> X, y = make_classification(300, weights=[0.9], random_state=0)
    >>> figure = plot_comparison(compare_samplers([SMOTE()], LogisticRegression(), X, y), ["mcc"])
    >>> len(figure.axes)
    1
    """
    metrics = [metrics] if isinstance(metrics, str) else list(metrics or comparison.scores)
    gains = [comparison.difference(metric) for metric in metrics]
    places = np.arange(len(comparison.names))
    size = 2.2 + 2.3 * len(metrics), 1.1 + 0.4 * len(places)
    figure, axes = plt.subplots(
        1, len(metrics), sharey=True, squeeze=False, figsize=size, layout="constrained"
    )
    for panel, metric, gain in zip(axes[0], metrics, gains, strict=True):
        scores, reach = comparison.scores[metric], 2 * comparison.difference_error(metric)
        panel.axvline(0, color="0.2", linewidth=0.8)
        for place in places[1:]:
            clear = abs(gain[place]) > reach[place]
            colour = "0.45" if not clear else "C0" if gain[place] > 0 else "C3"
            folds = scores[place] - scores[0]
            panel.plot(folds, np.full(len(folds), place + 0.2), ".", color=colour, alpha=0.5, ms=4)
            panel.errorbar(gain[place], place, xerr=reach[place], fmt="o", color=colour)
        panel.set_title(f"{metric}\nbaseline {comparison.mean(metric)[0]:.3f}", fontsize="medium")
        panel.locator_params(axis="x", nbins=4)
    failed = np.isnan(comparison.n_rows).sum(axis=1)
    names = [
        f"{name}\n({n} folds failed)" if n else name
        for name, n in zip(comparison.names, failed, strict=True)
    ]
    axes[0, 0].set_yticks(places[1:], names[1:])
    axes[0, 0].set_ylim(len(places) - 0.4, 0.4)
    about = "" if comparison.pos_label is None else f" (positive: {comparison.pos_label})"
    figure.supxlabel(f"gain over no resampling{about}", fontsize="medium")
    return figure
