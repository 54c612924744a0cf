"""Before and after, for a label matrix or a quantity."""

from typing import Any

import numpy as np

from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator
from gpuimb._y import KINDS
from gpuimb._y.relevance import fitted_relevance, relevance_at

_MOST_NAMED = 30  # labels


def draw_label_counts(panels: dict[str, Any], ys: dict[str, Any], sampler: Estimator) -> None:
    """Draw each label's count before and after, with the input's commonest first."""
    kind = KINDS["label sets"]
    counts = {title: kind.plain(y).sum(axis=0) for title, y in ys.items()}
    order, names = np.argsort(-counts["Before"], kind="stable"), kind.shares(ys["Before"], None)[0]
    before, places = counts["Before"][order], np.arange(len(order))
    for title, panel in panels.items():
        own = counts[title][order]
        panel.bar(places, np.minimum(own, before), color="C0", label="in the input")
        for label, colour, change in (
            ("added", "C1", own - before),
            ("removed", "0.85", before - own),
        ):
            if (change > 0).any():
                panel.bar(
                    places,
                    np.maximum(change, 0),
                    bottom=np.minimum(own, before),
                    color=colour,
                    label=label,
                )
        if len(order) <= _MOST_NAMED:
            panel.set_xticks(places, list(map(str, names[order])), rotation=90 * (len(order) > 12))
        panel.set(xlabel="label, commonest first", ylabel="rows")
        panel.legend(fontsize="small")


def draw_histograms(panels: dict[str, Any], ys: dict[str, Any], sampler: Estimator) -> None:
    values: dict[str, Array] = {title: KINDS["quantities"].plain(y) for title, y in ys.items()}
    edges = np.histogram_bin_edges(np.concatenate(list(values.values())), 40)
    given = getattr(getattr(sampler, "sampler", sampler), "relevance", None)
    at = np.linspace(edges[0], edges[-1], 400)
    relevance = relevance_at(fitted_relevance(given, values["Before"]), at)
    for title, panel in panels.items():
        panel.hist(values[title], edges, color="C0")
        panel.set(xlabel="y", ylabel="rows")
        curve = panel.twinx()
        curve.plot(at, relevance, color="C1")
        curve.set_ylim(0, 1.05)
        curve.set_ylabel("relevance", color="C1")


DRAWINGS = {"label sets": draw_label_counts, "quantities": draw_histograms}
