"""Edited nearest neighbours: once, repeatedly, or with a growing k."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from gpuimb._core import rules
from gpuimb._core.arrays import Array, stable_argsort, to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import NeighbourChoice, Strategy
from gpuimb._core.votes import mode
from gpuimb.extend import NO_ROW, Data, Neighbourhood, Take, trusted
from gpuimb.under_sampling.base import BaseCleaningSampler

# A class's share of the rows. The shortcut takes two searches, where the plain way takes one.
_LARGE, _LARGE_IF_READ_AGAIN = 0.4, 0.75


class _Editor:
    """Judges rows by their neighbours, but in a large class finds the neighbours of very few.

    A row is safe if enough rows of its own class lie nearer than its nearest row of another
    class, and counting those can stop early. That distance, its clearance, can only grow as rows
    are removed, so one measurement serves every later pass. Small classes gain nothing by that,
    and share one plain search.

    If there is only one pass, another class matters only within a radius that holds enough of the
    row's own, and most rows need no count at all.
    """

    def __init__(self, data: Data, near: Neighbourhood, by_vote: bool, once: bool) -> None:
        self.original = data
        self.near, self.by_vote = near, by_vote
        self.kept: Array | None = None  # of the original's rows, once some have gone
        self._left: Data | None = data
        self.clearance = None if once else data.xp.zeros(len(data))
        self.measured: set[int] = set()

    def _agrees(self, rows: Array, k: int) -> Array:
        data = self.data
        codes, own = data.codes[self.near.nearest(data, rows, data.rows, k).rows], data.codes[rows]
        return mode(codes) == own if self.by_vote else (codes == own[:, None]).all(axis=1)

    def _judge(self, code: int, k: int, kept: Array, doubtful: Array) -> None:
        """Enter what a count can tell of one class's rows."""
        data, search = self.data, self.near.search_of(self.data)
        rows, enough = data.rows_of(code), k // 2 + 1 if self.by_vote else k
        if self.clearance is not None and code in self.measured:
            doubtful[rows] = search.count_within(rows, rows, self.clearance[rows], enough) < enough
            return
        self.measured.add(code)
        asked, others = rows, data.rows_outside(code)
        reach = search.reach(rows, enough, len(others)) if self.clearance is None else None
        squared, other = (a[:, 0] for a in search.nearest(rows, others, 1, within=reach))
        if reach is not None:
            is_near = data.xp.flatnonzero(other != NO_ROW)
            asked, squared, other = rows[is_near], squared[is_near], other[is_near]
        if self.clearance is not None:
            self.clearance[rows] = squared
        if self.by_vote:
            doubtful[asked] = search.count_within(asked, rows, squared, enough) < enough
        else:  # a fresh count, tie-break and all, is the whole verdict
            kept[asked] = search.count_within(asked, rows, squared, k, before=other) == k

    def edit(self, targets: dict[int, int], k: int) -> Array:
        """One pass. Returns the rows kept, numbered as they were before it."""
        data = self.data
        self.near.require(len(data) - 1, "other rows", k)
        share = _LARGE_IF_READ_AGAIN if data.search.reads_again else _LARGE
        large = [c for c in targets if self.near.is_ours and data.sizes[c] > share * len(data)]
        kept, doubtful = data.xp.ones(len(data), bool), data.is_any_of(set(targets) - set(large))
        for code in large:
            self._judge(code, k, kept, doubtful)
        if len(rows := data.xp.flatnonzero(doubtful)):
            kept[rows] = self._agrees(rows, k)
        rows = data.xp.flatnonzero(kept)
        rows = rows[stable_argsort(data.codes[rows].astype(np.min_scalar_type(len(data.sizes))))]
        self.kept, self._left = rows if self.kept is None else self.kept[rows], None
        self.clearance = None if self.clearance is None else self.clearance[rows]
        return rows

    @property
    def data(self) -> Data:
        """The rows that the passes so far have kept."""
        if self._left is None:
            self._left = self.original.resampled(self.recipe)
        return self._left

    @property
    def recipe(self) -> Recipe:
        return self.original.recipe(Take(self.original.rows if self.kept is None else self.kept))


class _Edited(BaseCleaningSampler):
    _rules: ClassVar = {
        "metric": rules.METRIC,
        "n_neighbors": rules.NEIGHBOURS,
        "kind_sel": rules.one_of("all", "mode"),
    }

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        n_neighbors: NeighbourChoice = 3,
        kind_sel: str = "all",
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.n_neighbors = n_neighbors
        self.kind_sel = kind_sel
        self.n_jobs = n_jobs
        self.metric = metric

    def _editor(self, data: Data, *, once: bool = False) -> _Editor:
        near = Neighbourhood("n_neighbors", self.n_neighbors, self.metric)
        self.nn_ = near.estimator
        return _Editor(data, near, self.kind_sel == "mode", once)

    def _passes(self, editor: _Editor, ks: Iterable[int], *, guard_sizes: bool) -> Iterable[bool]:
        """After each pass, whether it removed anything. Ends once a class has gone or, with
        `guard_sizes`, has become smaller than the minority was; that last pass still counts."""
        start = editor.original
        self.enn_ = EditedNearestNeighbours(
            sampling_strategy=self.sampling_strategy,
            n_neighbors=self.nn_,
            kind_sel=self.kind_sel,
            n_jobs=self.n_jobs,
            metric=self.metric,
        )
        others = [code for code in start.present if code != start.minority]
        for k in ks:
            before = editor.data
            targets = self.enn_._targets_for(before)
            self.enn_.sample_indices_ = to_host(editor.edit(targets, k))
            after = editor.data
            yield len(after) < len(before)
            overtaken = any(after.sizes[code] < start.sizes[start.minority] for code in others)
            if len(after.present) < len(start.present) or (guard_sizes and overtaken):
                return

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        return tags


class EditedNearestNeighbours(_Edited):
    """Remove rows whose nearest rows disagree with them (Wilson, 1972).

    Parameters
    ----------
    sampling_strategy : str, list or callable
        Which classes may lose rows: "auto" (or "not minority"), "majority", "not majority", "all",
        a list of labels, or a function of y that returns a list. The method decides how many rows
        go.
    n_neighbors : int or neighbours object
        How many nearest rows judge each row. An object such as scikit-learn's `NearestNeighbors`
        counts the row itself, so its `n_neighbors` is one more.
    kind_sel : "all" or "mode"
        When a row is kept: if all its neighbours share its class, or if its class wins their vote.
        "mode" is the published rule, and a tied vote goes to the smallest label.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.
    nn_ : estimator
        The settings of the search for neighbours, as an unfitted scikit-learn object.

    >>> X, y = [[0], [1], [2], [8], [9], [11]], [0, 0, 0, 0, 1, 1]
    >>> EditedNearestNeighbours(n_neighbors=1).fit_resample(X, y)[0]
    [[0], [1], [2], [9], [11]]
    """

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        editor = self._editor(data, once=True)
        editor.edit(targets, editor.near.k)
        return editor.recipe


class RepeatedEditedNearestNeighbours(_Edited):
    """Repeat `EditedNearestNeighbours` until it removes nothing (Tomek, 1976).

    It also stops after a pass that removes a class, or makes one smaller than the minority.

    Parameters
    ----------
    sampling_strategy : str, list or callable
        Which classes may lose rows: "auto" (or "not minority"), "majority", "not majority", "all",
        a list of labels, or a function of y that returns a list. The method decides how many rows
        go.
    n_neighbors : int or neighbours object
        How many nearest rows judge each row. An object such as scikit-learn's `NearestNeighbors`
        counts the row itself, so its `n_neighbors` is one more.
    max_iter : int
        The most passes to make.
    kind_sel : "all" or "mode"
        When a row is kept: if all its neighbours share its class, or if its class wins their vote.
        "mode" is the published rule, and a tied vote goes to the smallest label.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.
    n_iter_ : int
        How many passes or rounds were made.
    nn_ : estimator
        The settings of the search for neighbours, as an unfitted scikit-learn object.
    enn_ : sampler
        The `EditedNearestNeighbours` that was applied last.

    >>> X, y = [[0], [1], [2], [7], [8.5], [9], [11]], [0, 0, 0, 0, 0, 1, 1]
    >>> RepeatedEditedNearestNeighbours(n_neighbors=1).fit_resample(X, y)[0]
    [[0.0], [1.0], [2.0], [9.0], [11.0]]
    """

    _rules: ClassVar = {"max_iter": rules.integer()}

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        n_neighbors: NeighbourChoice = 3,
        max_iter: int = 100,
        kind_sel: str = "all",
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            n_neighbors=n_neighbors,
            kind_sel=kind_sel,
            n_jobs=n_jobs,
            metric=metric,
        )
        self.max_iter = max_iter

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        editor = self._editor(data)
        self.n_iter_ = 0
        ks = (editor.near.k for _ in range(self.max_iter))
        for removed_any in self._passes(editor, ks, guard_sizes=True):
            self.n_iter_ += 1
            if not removed_any:
                break
        return editor.recipe


class AllKNN(_Edited):
    """Apply `EditedNearestNeighbours` with 1 neighbour, then 2, up to `n_neighbors` (Tomek, 1976).

    Parameters
    ----------
    sampling_strategy : str, list or callable
        Which classes may lose rows: "auto" (or "not minority"), "majority", "not majority", "all",
        a list of labels, or a function of y that returns a list. The method decides how many rows
        go.
    n_neighbors : int or neighbours object
        How many nearest rows judge each row in the last pass. An object such as scikit-learn's
        `NearestNeighbors` counts the row itself, so its `n_neighbors` is one more. Its metric is
        used in every pass.
    kind_sel : "all" or "mode"
        When a row is kept: if all its neighbours share its class, or if its class wins their vote.
        "mode" is the published rule, and a tied vote goes to the smallest label.
    allow_minority : bool
        Go on after a pass that makes a class smaller than the minority was.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.
    nn_ : estimator
        The settings of the search for neighbours, as an unfitted scikit-learn object.
    enn_ : sampler
        The `EditedNearestNeighbours` that was applied last.

    >>> X, y = [[0], [1], [2], [8], [9], [11]], [0, 0, 0, 0, 1, 1]
    >>> AllKNN(n_neighbors=2).fit_resample(X, y)[0]
    [[0], [1], [2], [9], [11]]
    """

    _rules: ClassVar = {"allow_minority": rules.BOOLEAN}

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        n_neighbors: NeighbourChoice = 3,
        kind_sel: str = "all",
        allow_minority: bool = False,
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            n_neighbors=n_neighbors,
            kind_sel=kind_sel,
            n_jobs=n_jobs,
            metric=metric,
        )
        self.allow_minority = allow_minority

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        editor = self._editor(data)
        ks = range(1, editor.near.k + 1)
        for _ in self._passes(editor, ks, guard_sizes=not self.allow_minority):
            pass
        return editor.recipe
