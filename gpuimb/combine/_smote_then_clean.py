"""SMOTE + ENN and SMOTE + Tomek."""

from abc import abstractmethod
from typing import Any, ClassVar

from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.recipe import Recipe
from gpuimb._core.types import Estimator, PerRow, Seed, Strategy, Table
from gpuimb.base import BaseSampler
from gpuimb.combine._base import BaseCombined, has_plan
from gpuimb.extend import Data, recipe_of, trusted
from gpuimb.under_sampling import EditedNearestNeighbours, TomekLinks


class _SMOTEThenClean(BaseCombined):
    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        grown = recipe_of(self.smote_, data, targets)
        return grown.select(recipe_of(self._cleaner(), data.resampled(grown)).sources())

    def _makes_plans(self) -> bool:
        parts = (getattr(self, name, None) for name in ("smote", "enn", "tomek"))
        return type(self)._fit_resample is _SMOTEThenClean._fit_resample and all(
            map(has_plan, parts)
        )

    @abstractmethod
    def _cleaner(self) -> BaseSampler: ...

    def _fit_resample(self, X: Table, y: PerRow) -> Any:
        """Resample on whole arrays, which is needed if a part has code of its own, as the peer's
        do.
        """
        return self._cleaner().fit_resample(*self.smote_.fit_resample(X, y))


class SMOTEENN(_SMOTEThenClean):
    """SMOTE, then edited nearest neighbours on every class (Batista, Prati and Monard, 2004).

    By default a row goes if any of its 3 neighbours differs. For the published vote, pass
    `enn=EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")`.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(SMOTEENN(), classifier)`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" (or "not majority"), "minority", "not minority"
        and "all" name classes, which grow to the size of the largest. A float in (0, 1] raises each
        class to at least that share of the largest. A dict maps a label to the size wanted, and a
        function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    smote : over-sampler or None
        The first step: any of gpuimb's over-samplers. None is `SMOTE`. If it is given,
        `sampling_strategy` and `random_state` are not used.
    enn : EditedNearestNeighbours or None
        The second step. None edits every class, by 3 neighbours. If it is given, it keeps its own
        `metric`.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    smote_ : sampler
        The fitted first step.
    enn_ : sampler
        The `EditedNearestNeighbours` that was applied last.

    >>> X, y = [[i] for i in range(10)] + [[50 + i] for i in range(6)], [0] * 10 + [1] * 6
    >>> len(SMOTEENN(random_state=0).fit_resample(X, y)[1])
    20
    """

    _rules: ClassVar = {"enn": rules.having("fit_resample") | rules.NONE}

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        smote: Estimator = None,
        enn: Any = None,
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.smote = smote
        self.enn = enn
        self.n_jobs = n_jobs
        self.metric = metric

    def _cleaner(self) -> BaseSampler:
        default = EditedNearestNeighbours(
            sampling_strategy="all", n_jobs=self.n_jobs, metric=self.metric
        )
        self.enn_: BaseSampler = default if self.enn is None else clone(self.enn)
        return self.enn_


class SMOTETomek(_SMOTEThenClean):
    """SMOTE, then remove both ends of every Tomek link (Batista, Bazzan and Monard, 2003).

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(SMOTETomek(), classifier)`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" (or "not majority"), "minority", "not minority"
        and "all" name classes, which grow to the size of the largest. A float in (0, 1] raises each
        class to at least that share of the largest. A dict maps a label to the size wanted, and a
        function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    smote : over-sampler or None
        The first step: any of gpuimb's over-samplers. None is `SMOTE`. If it is given,
        `sampling_strategy` and `random_state` are not used.
    tomek : TomekLinks or None
        The second step. None is `TomekLinks(sampling_strategy="all")`, which removes both ends. If
        it is given, it keeps its own `metric`.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    smote_ : sampler
        The fitted first step.
    tomek_ : sampler
        The fitted second step.

    >>> X, y = [[i] for i in range(10)] + [[50 + i] for i in range(6)], [0] * 10 + [1] * 6
    >>> len(SMOTETomek(random_state=0).fit_resample(X, y)[1])
    20
    """

    _rules: ClassVar = {"tomek": rules.having("fit_resample") | rules.NONE}

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        smote: Estimator = None,
        tomek: Any = None,
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.smote = smote
        self.tomek = tomek
        self.n_jobs = n_jobs
        self.metric = metric

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "metric" not in state and state["tomek"] is None:  # pickled by 0.1.0
            default = TomekLinks(sampling_strategy="all", n_jobs=state["n_jobs"], ties="all")
            state = {**state, "tomek": default}
        super().__setstate__(state)

    def _cleaner(self) -> BaseSampler:
        default = TomekLinks(sampling_strategy="all", n_jobs=self.n_jobs, metric=self.metric)
        self.tomek_: BaseSampler = default if self.tomek is None else clone(self.tomek)
        return self.tomek_
