"""The whole model of the WKSMOTE paper."""

from collections.abc import Mapping
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from gpuimb._core import rules
from gpuimb._core.arrays import Array, on_device
from gpuimb._core.types import Estimator, PerRow, Seed, Table
from gpuimb._interop.answers import device_of_rows, probabilities, where_readable
from gpuimb._interop.estimators import clone_for, needs_codes, reads_device
from gpuimb._interop.fitting import fit_learner, for_scorers
from gpuimb._interop.placement import host_array, placed_for
from gpuimb._interop.samplers import resample
from gpuimb.backend.choice import backend_on, choose_device
from gpuimb.backend.cpu import scikit_learn_model
from gpuimb.backend.cuda.cuml_adapter import forest_takes, plain_numbers
from gpuimb.ensemble._base import LARGEST_SEED, BaseEnsemble, Training
from gpuimb.over_sampling import WKSMOTE

_GRID = {"max_depth": [6, 12, 24], "min_samples_leaf": [1, 5]}


class WKSMOTEForestClassifier(BaseEnsemble):
    """WKSMOTE, then a random forest whose parameters are chosen by grid search.

    Each search fold's training rows are resampled once, for all candidates, and its held-out rows
    never are. The forest is cuML's for device input, where cuML is installed and has every
    parameter in the grid. Otherwise it is scikit-learn's.

    Parameters
    ----------
    sampler : sampler or None
        What resamples the training rows. None is `WKSMOTE(ensure_counts=True)`. One with no seed
        gets one from `random_state`.
    param_grid : dict, list of dicts or None
        From each of the forest's parameters to the values to try. None is `max_depth` 6, 12 and 24,
        each with `min_samples_leaf` 1 and 5.
    scoring : str, scorer or None
        What the search maximises. None is "balanced_accuracy". Held-out rows are not weighted.
    cv : int, splitter or list of (train, test) rows
        The search's folds. An int is that many stratified folds, not shuffled.
    n_jobs : int or None
        The number of threads, for the candidates and then for the final forest's trees. -1 is every
        core. None is the configured `n_threads` on large data, and otherwise 1.
    random_state : int, RandomState or None
        Seeds the sampler and the forests. An int gives the same model every time.

    Attributes
    ----------
    best_params_ : dict
        The candidate with the best mean score.
    best_score_ : float
        Its mean score on the held-out rows.
    cv_results_ : dict
        "params", "mean_test_score" and "std_test_score", with an entry for each candidate.
    best_estimator_ : forest
        The best candidate, fitted on all rows after resampling.
    sampler_ : sampler
        The fitted sampler that resampled all rows.
    classes_ : ndarray
        The labels, sorted.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        The columns' names. Set when X is a frame whose column names are all text.

    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(120, weights=[0.8], class_sep=2, random_state=0)
    >>> grid = {"n_estimators": [10], "max_depth": [2, 4]}
    >>> model = WKSMOTEForestClassifier(param_grid=grid, cv=3, random_state=0).fit(X, y)
    >>> sorted(model.best_params_), model.score(X, y) > 0.9
    (['max_depth', 'n_estimators'], True)
    """

    _rules: ClassVar = {
        "sampler": rules.having("fit_resample") | rules.NONE,
        "param_grid": rules.instance(Mapping, list) | rules.NONE,
        "scoring": rules.instance(str) | rules.CALLABLE | rules.NONE,
        "cv": rules.integer(2) | rules.having("split", "get_n_splits") | rules.instance(list),
    }

    def __init__(
        self,
        sampler: Estimator = None,
        param_grid: Any = None,
        scoring: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.sampler = sampler
        self.param_grid = param_grid
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Search the grid, then resample all rows and fit the best forest on them."""
        data = self._read_training(X, y, sample_weight)
        self.__dict__.pop("best_estimator_", None)
        data.require_memory(type(self).__name__, "fits one forest on all the rows")
        rng = check_random_state(self.random_state)
        sampler = self._seeded_sampler(rng.randint(LARGEST_SEED))
        candidates = list(ParameterGrid(_GRID if self.param_grid is None else self.param_grid))
        if not candidates:
            raise ValueError("param_grid is an empty list. Give a dict, or None for the default.")
        forest = self._forest(data, candidates, rng.randint(LARGEST_SEED))
        labels = self.classes_[data.codes]
        folds = check_cv(self.cv, data.codes, classifier=True).split(data.codes, data.codes)
        scores = np.array(
            [self._fold_scores(data, sampler, forest, candidates, *fold) for fold in folds]
        )
        means = scores.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError(
                "Every candidate scored NaN, as when a fold holds out only one class. Lower cv."
            )
        best = int(np.nanargmax(means))
        self.cv_results_ = {
            "params": candidates,
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
        }
        self.best_params_, self.best_score_ = candidates[best], float(means[best])
        if not reads_device(forest):
            forest.set_params(n_jobs=self._n_jobs_for(data.X))
        self.sampler_ = sampler
        resampled = self._resampled(sampler, forest, data.X, labels, data.weights)
        self.best_estimator_ = fit_learner(self._with(forest, self.best_params_), *resampled)
        return self

    def _learner(self) -> Any:
        return RandomForestClassifier()

    def _has_plain_trees(self) -> bool:
        return True

    def _finiteness(self) -> bool | str:
        return True if self.sampler is None else "allow-nan"

    def _seeded_sampler(self, seed: int) -> Any:
        sampler = WKSMOTE(ensure_counts=True) if self.sampler is None else clone(self.sampler)
        unseeded = [
            name
            for name, value in sampler.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        return sampler.set_params(**dict.fromkeys(unseeded, seed))

    def _forest(self, data: Training, candidates: list[dict[str, Any]], seed: int) -> Any:
        X = data.X
        device, _ = choose_device(device_of_rows(X))
        if device is not None and device_of_rows(X) is not None and not hasattr(X, "indptr"):
            with on_device(device):
                forest = backend_on(device).model("forest", random_state=seed)
            # Before 26.8, cuML's forest takes no weights.
            can_weigh = data.weights is None or has_fit_parameter(forest, "sample_weight")
            if can_weigh and all(forest_takes(forest, candidate) for candidate in candidates):
                return forest
        return scikit_learn_model("forest", random_state=seed)

    def _with(self, forest: Estimator, candidate: dict[str, Any]) -> Any:
        return clone_for(clone(forest).set_params(**plain_numbers(candidate)), self.classes_)

    def _taught(self, forest: Estimator) -> Array:
        """The labels to teach the forest: the user's own, which `class_weight` may name, or cuML's
        codes.
        """
        return np.arange(self.n_classes_) if needs_codes(forest) else self.classes_

    def _resampled(
        self, sampler: Estimator, forest: Estimator, X: Table, labels: Array, weights: Array | None
    ) -> tuple[Any, Array, Array | None]:
        values = {} if weights is None else {"sample_weight": weights}
        X, labels, values = resample(
            sampler, placed_for(sampler, X), labels, values, "sample_weight"
        )
        taught = self._taught(forest)[np.searchsorted(self.classes_, host_array(labels))]
        return placed_for(forest, X), taught, values.get("sample_weight")

    def _fold_scores(
        self,
        data: Training,
        sampler: Estimator,
        forest: Estimator,
        candidates: list[dict[str, Any]],
        train: Array,
        test: Array,
    ) -> list[float]:
        scorer = check_scoring(self, self.scoring or "balanced_accuracy")
        y_train, y_test = (self.classes_[data.codes[rows]] for rows in (train, test))
        resampled = self._resampled(
            clone(sampler), forest, data.rows_of_X(train), y_train, data.weights_of(train)
        )
        X_test = placed_for(forest, data.rows_of_X(test))

        def score(candidate: dict[str, Any]) -> float:
            trial = copy(self)
            trial.__dict__.pop("feature_names_in_", None)  # X_test is a bare array
            trial.best_estimator_ = fit_learner(self._with(forest, candidate), *resampled)
            return float(scorer(for_scorers(trial, X_test), X_test, y_test))

        if reads_device(forest):  # one forest fills the device
            return list(map(score, candidates))
        return list(self._in_parallel(score, candidates, resampled[0]))

    def _probabilities(self, X: Table) -> Array:
        forest = self.best_estimator_
        return where_readable(
            forest, lambda rows: probabilities(forest, rows, self._taught(forest)), X
        )

    def _portable_forest(self) -> Any:
        """cuML's forest as scikit-learn's, with the same trees."""
        if not reads_device(forest := self.best_estimator_):
            return forest
        twin = forest.as_sklearn()
        twin.classes_ = self.classes_[host_array(twin.classes_)]
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Store cuML's forest as scikit-learn's, so that it opens on a machine with no cuML."""
        state: dict[str, Any] = dict(super().__getstate__())
        if "best_estimator_" in state:
            state["best_estimator_"] = self._portable_forest()
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags
