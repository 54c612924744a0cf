"""The paper's bar chart of MCC."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.wksmote_study.data import MAIN
from benchmarks.wksmote_study.tables import by_split
from benchmarks.wksmote_study.trials import NOTHING, RIVALS, WKSMOTE

_COLOURS = ["#bbbbbb", "#0072b2", "#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#d55e00"]


def save_mcc_chart(results, path):
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes, samplers = figure.subplots(), [NOTHING, *RIVALS, WKSMOTE]
    labels = ["no resampling", *RIVALS, "WKSMOTE"]
    width = 0.84 / len(samplers)
    for slot, sampler in enumerate(samplers):
        scores = [by_split(results, name, sampler, "forest", "mcc") for name in MAIN]
        axes.bar(
            np.arange(len(MAIN)) + (slot - (len(samplers) - 1) / 2) * width,
            [splits.mean() for splits in scores],
            width,
            yerr=[splits.std(ddof=min(len(splits) - 1, 1)) for splits in scores],
            color=_COLOURS[slot],
            label=labels[slot],
            error_kw={"elinewidth": 0.7},
        )
    axes.set_xticks(range(len(MAIN)), MAIN)
    axes.set(ylabel="MCC on the test rows (mean ± sd over splits)", ylim=(0, 1), axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(samplers), frameon=False)
    figure.savefig(path, dpi=110)
