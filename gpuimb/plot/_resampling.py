"""Before and after, in two dimensions."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.colors import hsv_to_rgb, to_rgb
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA

from gpuimb._core.arrays import Array, move, move_sparse, on_device, to_host
from gpuimb._core.rules import check_values, integer
from gpuimb._core.text import plain_label
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._inputs.features import check_table
from gpuimb._inputs.pairing import paired
from gpuimb._inputs.tables import columns_named
from gpuimb._y.classes import read_labels
from gpuimb.containers import Container, open_container
from gpuimb.plan import Plan
from gpuimb.plot._other_y import DRAWINGS

_FEWEST_DRAWN = 200  # of a group, so that a rare one does not vanish from a sample
_MOST_IN_LEGEND = 4  # classes: more would cover the points
_STYLES: dict[str, dict[str, Any]] = {
    "input": {"marker": "o", "linewidths": 0, "alpha": 0.7},
    "kept": {"marker": "o", "linewidths": 0, "alpha": 0.9},
    "removed": {"marker": "x", "linewidths": 0.7},
    "new": {"marker": "+", "linewidths": 0.7},
    "repeated": {"marker": "o", "linewidths": 0.7, "facecolors": "none"},
}


class _Group(NamedTuple):
    fate: str
    code: int
    rows: Array  # of the output for new rows, and else of the input


def _groups(plan: Plan, codes: Array, n_classes: int) -> list[_Group]:
    source, is_new = to_host(plan.source), to_host(plan.is_synthetic)
    uses = np.bincount(source[~is_new], minlength=len(codes))
    new_codes = plan._recipe.on(None).lookup(codes)
    fates = {"input": uses >= 0, "kept": uses > 0, "removed": uses == 0, "repeated": uses > 1}
    groups = [
        _Group(fate, code, np.flatnonzero(mask & (codes == code)))
        for fate, mask in fates.items()
        for code in range(n_classes)
    ]
    groups += [
        _Group("new", c, np.flatnonzero(is_new & (new_codes == c))) for c in range(n_classes)
    ]
    return [group for group in groups if len(group.rows)]


def _numeric_columns(X: Container, columns: Any) -> list[int]:
    check_table(X)
    numeric = [j for j, kind in enumerate(X.kinds()) if kind in ("number", "boolean")]
    chosen = numeric if columns is None else columns_named(X, columns, "columns")
    if len(chosen) < 2 or not set(chosen) <= set(numeric):
        raise ValueError("A picture needs two or more numeric columns. Name them in columns.")
    return chosen


def _projection(sample: Any) -> Callable[[Any], Array]:
    """Project rows onto their first two principal components.

    Dense columns are standardised first.
    """
    if sparse.issparse(sample):
        model = PCA(2, svd_solver="arpack", random_state=0).fit(sample)
        return lambda values: model.transform(values)
    if sample.shape[1] == 2:
        return lambda values: values
    known = np.ma.masked_invalid(sample)
    mean, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    middle, bulk = _bulk(sample)
    is_heavy = spread > bulk

    def standardised(values: Array) -> Array:
        plain = (values - mean) / np.where(spread > 0, spread, 1)
        tamed = np.arcsinh((values - middle) / (bulk / 4)) / 1.5
        return np.nan_to_num(np.where(is_heavy, tamed, plain), posinf=0, neginf=0)

    few = standardised(sample[:: -(-len(sample) // 2000)])
    centre = few.mean(axis=0)
    axes = np.linalg.svd(few - centre, full_matrices=False)[2]
    return lambda values: (standardised(values) - centre) @ axes[:2].T


def _bulk(sample: Array) -> tuple[Array, Array]:
    """Each column's median, and the range of its middle 80% (or inf if that is 0).

    A standard deviation over that range means that a few values dwarf the rest.
    """
    known = np.where(np.isfinite(sample), sample, np.nan)
    low, middle, high = np.nanpercentile(
        np.where(np.isnan(known).all(0), 0, known), [10, 50, 90], 0
    )
    return middle, np.where(high > low, high - low, np.inf)


def _spread_out_tails(panel: Any, points: Array) -> None:
    """A logarithmic axis, on either side of zero, for a column with heavy tails."""
    middles, bulks = _bulk(points)
    spreads = np.ma.masked_invalid(points).std(axis=0).filled(0)
    rescalers = panel.set_xscale, panel.set_yscale
    for axis in np.flatnonzero(spreads > bulks):
        if np.nanmin(points[:, axis]) > 0:
            rescalers[axis]("log")
        else:
            rescalers[axis]("symlog", linthresh=max(abs(middles[axis]), bulks[axis] / 40) / 2)


def _panels(axes: Any) -> Array:
    if axes is None:
        options: dict[str, Any] = {"sharex": True, "sharey": True, "layout": "constrained"}
        axes = plt.subplots(1, 2, figsize=(10, 4.6), **options)[1]
    return np.ravel(np.asarray(axes, object))


def plot_resampling(
    sampler: Estimator,
    X: Table,
    y: PerRow,
    *,
    columns: Any = None,
    max_points: int = 10_000,
    axes: Sequence[Any] | None = None,
) -> Any:
    """Draw the rows before and after resampling, and return the figure.

    Colour is the class. Kept rows are dots, removed rows pale crosses, new rows dark plus signs,
    and repeated rows have a ring. The legend has the true counts. For a label matrix it draws each
    label's count, and for a quantity its histogram and its relevance.

    Parameters
    ----------
    sampler : sampler or Plan
        One of gpuimb's samplers, or a Plan for X and y.
    columns : column names or positions, or None for every numeric column
        Two are drawn as they are. More are standardised, and projected on two principal components.
    max_points : int
        Larger data is sampled, and only the sampled rows are built. A small group is drawn more
        densely than a large one, so that it shows.
    axes : one or two matplotlib Axes, or None
        With one, only the result is drawn.

    >>> from sklearn.datasets import make_blobs
    >>> from gpuimb.over_sampling import SMOTE
    >>> figure = plot_resampling(SMOTE(), *make_blobs([200, 20], random_state=0))
    >>> [panel.get_title() for panel in figure.axes]
    ['Before: 220 rows', 'After: 400 rows']
    """
    check_values("plot_resampling", {"max_points": integer()}, {"max_points": max_points})
    if not isinstance(sampler, Plan) and not hasattr(sampler, "plan"):
        raise TypeError(f"{type(sampler).__name__} makes no Plan. Give one of gpuimb's samplers.")
    X, y, *_ = paired(X, y)
    container = open_container(X)
    plan = sampler if isinstance(sampler, Plan) else clone(sampler).plan(X, y)
    plan._open(container)
    if draw := DRAWINGS.get(plan._y_kind):
        *before, after = _panels(axes)
        panels = {"Before": before[0], "After": after} if before else {"After": after}
        draw(panels, {"Before": y, "After": plan.labels}, sampler)
        for title, panel in panels.items():
            panel.set_title(f"{title}: {len(plan if panel is after else container):,} rows")
        return after.figure
    chosen, labels = _numeric_columns(container, columns), read_labels(y, len(container))
    groups = _groups(plan, to_host(labels.codes), len(labels.classes))
    share = max_points / max(len(container), len(plan))
    fewest = max(min(_FEWEST_DRAWN, max_points // len(groups)), 1)
    is_crowded = len(labels.classes) > _MOST_IN_LEGEND

    def values_of(group: _Group) -> Any:
        size = min(len(group.rows), max(round(share * len(group.rows)), fewest))
        rows, table = np.sort(np.random.default_rng(0).choice(group.rows, size, False)), container
        with on_device(container.device):
            if group.fate == "new":
                recipe = plan._recipe.select(move(rows, plan._recipe.device))
                table, rows = (
                    open_container(plan._rows_of(container, recipe, None)),
                    np.arange(size),
                )
            matrix = table.matrix(None if len(chosen) == table.n_columns > 2 else chosen)
            values = (
                move_sparse(matrix.gather_sparse(rows), None)
                if matrix.stays_sparse
                else to_host(matrix.gather(rows))
            )
            return values.astype(np.float64)

    drawn = [(group, values_of(group)) for group in groups]
    inputs = [values for group, values in drawn if group.fate == "input"]
    sample = sparse.vstack(inputs) if sparse.issparse(inputs[0]) else np.concatenate(inputs)
    project = _projection(sample)
    *before, after = _panels(axes)
    area = float(np.clip(15_000 / min(max_points, len(container)), 5, 18))
    for group, values in sorted(drawn, key=lambda item: -len(item[0].rows)):
        label = plain_label(labels.classes[group.code])
        for panel in before if group.fate == "input" else [after]:
            panel.scatter(
                *project(values).T,
                s=area * {"repeated": 3, "new": 1.4}.get(group.fate, 1),
                color=_colour(group, len(labels.classes)),
                label=None if is_crowded else f"{label}, {group.fate}: {len(group.rows):,}",
                **_STYLES[group.fate],
            )
    names = [container.column_title(j) for j in chosen] if len(chosen) == 2 else ["PC 1", "PC 2"]
    for panel in *before, after:
        title, n = ("After", len(plan)) if panel is after else ("Before", len(container))
        panel.set(title=f"{title}: {n:,} rows", xlabel=names[0], ylabel=names[1])
        _spread_out_tails(panel, project(sample))
        for fate, style in _STYLES.items() if is_crowded else ():
            total = sum(len(group.rows) for group in groups if group.fate == fate)
            if total and (fate != "input") == (panel is after):
                panel.scatter([], [], color="0.3", label=f"{fate}: {total:,}", **style)
        heading = f"{len(labels.classes)} classes, by colour" if is_crowded else None
        panel.legend(loc="upper right", fontsize="small", title=heading, title_fontsize="small")
    return after.figure


def _colour(group: _Group, n_classes: int) -> Any:
    # Steps of the golden ratio keep neighbouring codes' hues apart.
    hue = hsv_to_rgb((group.code * 0.618 % 1, 0.8, 0.9))
    own = np.array(to_rgb(f"C{group.code}") if n_classes <= 10 else hue)
    return {"removed": 0.25 * own + 0.5, "new": 0.55 * own}.get(group.fate, own)
