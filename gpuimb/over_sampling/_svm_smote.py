"""SVM-SMOTE."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import sklearn.svm  # noqa: F401 (the default model loads now, and not during a call)
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Block
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Estimator, NeighbourChoice, Seed, Strategy
from gpuimb.extend import Data, Neighbourhood
from gpuimb.over_sampling._borderline_smote import danger_and_noise
from gpuimb.over_sampling._family import BaseSMOTE, Deficit, NoSourcesError


@dataclass
class _Margin:
    wide: Neighbourhood
    rng: np.random.RandomState
    svm: Estimator
    support: Array | None = None


class SVMSMOTE(BaseSMOTE):
    """SMOTE from the rows that define an SVM's boundary (Nguyen, Cooper and Kamei, 2009).

    Those rows are its support vectors. One among many rows of other classes makes new rows toward
    its neighbours, and a safe one makes them in the opposite direction, to widen the class. The
    SVM's fit takes nearly all the time, and grows faster than the square of the number of rows.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(SVMSMOTE(), classifier)`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" (or "not majority"), "minority", "not minority"
        and "all" name classes, which grow to the size of the largest. A float in (0, 1] raises each
        class to at least that share of the largest. A dict maps a label to the size wanted, and a
        function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    k_neighbors : int or neighbours object
        A new row's partner is drawn from this many nearest rows of its source's class. An object
        such as scikit-learn's `NearestNeighbors` counts the row itself, so its `n_neighbors` is one
        more.
    m_neighbors : int or neighbours object
        How many nearest rows decide whether a row is on the border. It is, and is said to be in
        danger, when at least half but not all of them are of other classes. An object such as
        scikit-learn's `NearestNeighbors` counts the row itself, so its `n_neighbors` is one more.
    svm_estimator : estimator with `support_`, or None
        The support vector machine. None is scikit-learn's SVC, or cuML's on a GPU where it is
        installed.
    out_step : float
        How far a safe vector's new rows may lie beyond it, as a share of the distance to its
        neighbour.
    ensure_counts : bool
        End every class exactly on its target. With a warning, this lowers the number of neighbours
        for a tiny class and leaves alone a class that is already past its target. Without it, both
        are errors. If there are no safe vectors, or none in danger, the others make their share. If
        there are neither, plain SMOTE does.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.
    clip : bool
        Keep each new value within its column's range in the input. Without it, a warning says when
        a column that had no negative values gets some.

    Attributes
    ----------
    svm_estimator_ : estimator
        The fitted support vector machine.
    nn_k_ : estimator
        The settings of the search for partners, as an unfitted scikit-learn object.
    nn_m_ : estimator
        The settings of the search for the border, as an unfitted scikit-learn object.

    >>> X, y = [[0], [2], [4], [6], [8], [5], [7], [9]], [0, 0, 0, 0, 0, 1, 1, 1]
    >>> len(SVMSMOTE(k_neighbors=1, m_neighbors=4, ensure_counts=True).fit_resample(X, y)[1])
    10
    """

    _rules: ClassVar = {
        "m_neighbors": rules.NEIGHBOURS,
        "svm_estimator": rules.having("fit", "predict") | rules.NONE,
        "out_step": rules.number(0, 1),
    }
    clip = False  # also for a sampler that was pickled before it had the parameter

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        k_neighbors: NeighbourChoice = 5,
        m_neighbors: NeighbourChoice = 10,
        svm_estimator: Any = None,
        out_step: float = 0.5,
        ensure_counts: bool = False,
        metric: str = "euclidean",
        clip: bool = False,
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.m_neighbors = m_neighbors
        self.svm_estimator = svm_estimator
        self.out_step = out_step
        self.ensure_counts = ensure_counts
        self.metric = metric
        self.clip = clip

    def _prepare(self, data: Data, deficits: list[Deficit]) -> _Margin:
        wide = Neighbourhood("m_neighbors", self.m_neighbors, self.metric)
        if self.svm_estimator is None:
            svm = data.models.default("svm", gamma="scale", random_state=self.random_state)
        else:
            svm = data.models.clone(self.svm_estimator)
        self.nn_m_, self.svm_estimator_ = wide.estimator, svm
        return _Margin(wide, check_random_state(self.random_state), svm)

    def _support(self, data: Data, shared: _Margin) -> Array:
        # One fit serves every class, unless each fit draws from the stream that we draw from.
        if shared.support is None or getattr(shared.svm, "random_state", None) is shared.rng:
            svm = shared.svm
            (data.models._fit_default if self.svm_estimator is None else data.models.fit)(svm)
            if not hasattr(svm, "support_"):
                raise RuntimeError(
                    f"{type(svm).__name__} has no support_ after fitting. Give svm_estimator a "
                    "support vector machine, such as SVC."
                )
            # With several classes, cuML lists a row once for each pair that it supports.
            shared.support = data.xp.unique(data.models.attribute(svm, "support_"))
            if self.svm_estimator is None:
                self.svm_estimator_ = data.models.portable(svm, "support_")
        return shared.support.astype(np.int64)

    def _grow(self, deficit: Deficit, shared: _Margin) -> list[Block]:
        support = self._support(deficit.data, shared)
        vectors = support[deficit.data.codes[support] == deficit.code]
        danger, noise = danger_and_noise(deficit, vectors, shared.wide, self.ensure_counts)
        in_danger, safe = vectors[danger], vectors[~danger & ~noise]
        if not len(in_danger) and not len(safe):
            raise NoSourcesError(
                f"all {len(vectors):,} of its support vectors are noise, with only other classes "
                "around them",
                ValueError,
            )
        n_inward = int(shared.rng.beta(10, 10) * (deficit.n + 1))
        if self.ensure_counts and not (len(in_danger) and len(safe)):
            n_inward = deficit.n if len(in_danger) else 0
        groups = (in_danger, n_inward, 1.0), (safe, deficit.n - n_inward, -self.out_step)
        return [
            self._smote(deficit, sources, n, reach=reach)
            for sources, n, reach in groups
            if len(sources)
        ]

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.may_miss = (
            "Its support vectors are all safe or all in danger, so the other group's share was not "
            "made. Set ensure_counts=True to make it up."
        )
        return tags
