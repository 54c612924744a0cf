"""What each candidate's held-out scores show, for two classes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot as plt
from sklearn.metrics import precision_recall_curve

from gpuimb._core.arrays import Array
from gpuimb.model_selection import SamplerComparison

_N_BINS = 8


class _Scored(NamedTuple):
    name: str
    colour: str
    scores: Array
    is_positive: Array
    is_flagged: Array
    weights: Array


def _candidates(result: SamplerComparison, names: Sequence[str] | None) -> Iterator[_Scored]:
    if result.pos_label is None or result.predictions is None or result.flags is None:
        raise ValueError(
            "These curves need two classes and held-out scores, and this result lacks them. "
            "Compare again, with an estimator that has predict_proba."
        )
    for name in [names] if isinstance(names, str) else names or result.names:
        if name not in result.names:
            raise ValueError(f"{name!r} was not compared. Use some of {list(result.names)}.")
        scores = result.predictions[row := result.names.index(name)]
        weights = np.ones(len(scores)) if result.sample_weight is None else result.sample_weight
        columns = scores, result.y == result.pos_label, result.flags[row] == 1, weights
        if (is_scored := ~np.isnan(scores) & (weights > 0)).any():
            yield _Scored(name, f"C{row}", *(np.asarray(c)[is_scored] for c in columns))


def _finished(panel: Any, result: SamplerComparison, mark: str, **labels: Any) -> Any:
    panel.plot([], [], "o", color="0.4", markeredgecolor="white", markersize=9, label=mark)
    panel.set(**labels, title=f"Held-out rows (positive: {result.pos_label})")
    panel.legend(frameon=False, fontsize="small")
    return panel.figure


def _mark(panel: Any, own: _Scored, x: float, y: float) -> None:
    panel.plot(x, y, "o", color=own.colour, markeredgecolor="white", markersize=9, zorder=3)


def plot_precision_recall(comparison: SamplerComparison, names: Sequence[str] | None = None) -> Any:
    """Draw each candidate's precision against its recall, and return the figure.

    A dot marks what its own decisions reached. That lies off the curve where rows are flagged by
    expected cost, or where the folds' thresholds differ.

    Parameters
    ----------
    comparison : SamplerComparison
        What `compare_samplers` returned for two classes.
    names : list of str or None
        The candidates to draw. None is all.

    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpuimb.model_selection import compare_samplers
    >>> X, y = make_classification(300, weights=[0.9], random_state=0)
    >>> plot_precision_recall(compare_samplers([], LogisticRegression(), X, y)).axes[0].get_xlabel()
    'recall'
    """
    candidates = list(_candidates(comparison, names))
    panel = plt.subplots(figsize=(5.5, 4.2), layout="constrained")[1]
    for own in candidates:
        curve = precision_recall_curve(own.is_positive, own.scores, sample_weight=own.weights)
        panel.step(curve[1], curve[0], where="post", color=own.colour, lw=1.2, label=own.name)
        if own.is_flagged.any():
            found = own.weights @ (own.is_flagged & own.is_positive)
            _mark(
                panel,
                own,
                found / (own.weights @ own.is_positive),
                found / (own.weights @ own.is_flagged),
            )
    limits = {"xlim": (0, 1.01), "ylim": (0, 1.02)}
    return _finished(
        panel, comparison, "its decisions", xlabel="recall", ylabel="precision", **limits
    )


def plot_reliability(comparison: SamplerComparison, names: Sequence[str] | None = None) -> Any:
    """Draw how often rows are positive against their predicted probability, and return the figure.

    True probabilities lie on the diagonal, and a resampled model's lie below it. Both axes are
    logarithmic, and each bin holds as many positive rows. A dot marks where flagging begins.

    Parameters
    ----------
    comparison : SamplerComparison
        What `compare_samplers` returned for two classes.
    names : list of str or None
        The candidates to draw. None is all that have probabilities.

    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpuimb.model_selection import compare_samplers
    >>> X, y = make_classification(300, weights=[0.9], random_state=0)
    >>> plot_reliability(compare_samplers([], LogisticRegression(), X, y)).axes[0].get_xscale()
    'log'
    """
    candidates = [
        c for c in _candidates(comparison, names) if 0 <= c.scores.min() <= c.scores.max() <= 1
    ]
    if not candidates:
        raise ValueError("These scores are no probabilities. Set tune_threshold, which calibrates.")
    panel, least = plt.subplots(figsize=(5.5, 4.2), layout="constrained")[1], 1.0
    for own in candidates:
        edges = np.quantile(own.scores[own.is_positive], np.arange(1, _N_BINS) / _N_BINS)
        bins = np.unique(np.searchsorted(edges, own.scores), return_inverse=True)[1]
        totals = np.bincount(bins, own.weights)
        said, true = (
            np.bincount(bins, own.weights * v) / totals for v in (own.scores, own.is_positive)
        )
        said, true = said[is_shown := (said > 0) & (true > 0)], true[is_shown]
        panel.loglog(said, true, ".-", color=own.colour, lw=1.2, label=own.name)
        least = min(least, *said, *true)
        if own.is_flagged.any() and (first := own.scores[own.is_flagged].min()) > 0:
            cut = first if comparison.thresholds is None else _typical(comparison, own.name, first)
            _mark(panel, own, cut, np.exp(np.interp(np.log(cut), np.log(said), np.log(true))))
    panel.plot([least, 1], [least, 1], ":", color="0.3", lw=0.8)
    labels = {"xlabel": "predicted probability", "ylabel": "share that is positive"}
    return _finished(panel, comparison, "its threshold", **labels)


def _typical(result: Any, name: str, otherwise: float) -> float:
    thresholds = result.thresholds[result.names.index(name)]
    return float(np.median(thresholds[thresholds > 0].tolist() or otherwise))
