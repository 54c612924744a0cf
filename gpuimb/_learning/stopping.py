"""Learners that stop early, and the rows that they validate on."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from gpuimb._core.types import Estimator
from gpuimb._interop.estimators import library_of
from gpuimb._learning.dataset import Dataset

# By each library's names for them: what asks for early stopping, and the number of rounds.
_PATIENCE = {
    "lightgbm": ("early_stopping_round", "early_stopping_rounds", "early_stopping"),
    "xgboost": ("early_stopping_rounds",),
    "catboost": ("early_stopping_rounds", "od_wait", "od_pval"),
}
_PATIENCE["lightgbm"] += ("n_iter_no_change",)
_ROUNDS = """n_estimators iterations max_iter num_boost_round num_iterations num_iteration n_iter
    num_trees num_tree num_rounds num_round nrounds"""
_WITH_CATBOOSTS_PATIENCE = "od_type", "use_best_model"
_VALIDATION_ROWS = "eval_set", "eval_X", "X_val"
_AUTOMATIC_FROM = 10_000  # rows, past which scikit-learn's "auto" stops early


def own_name(parameter: str) -> str:
    return parameter.rpartition("__")[2]


def has_validation(params: Mapping[str, Any]) -> bool:
    return any(own_name(name) in _VALIDATION_ROWS for name in params)


def on_rows(value: Any, change: Callable[[Any], Any], name: str = "eval_set") -> Any:
    """A validation set in any library's form, with each X in it changed."""
    if name != "eval_set":
        return tuple(map(change, value)) if isinstance(value, tuple) else change(value)
    if not isinstance(value, list | tuple):
        return change(value)
    if all(isinstance(pair, list | tuple) for pair in value):
        return [(change(rows), *rest) for rows, *rest in value]
    return (
        [change(rows) for rows in value]
        if isinstance(value, list)
        else (change(value[0]), *value[1:])
    )


def with_validation_rows(params: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    return {
        name: on_rows(value, change, own) if (own := own_name(name)) in _VALIDATION_ROWS else value
        for name, value in params.items()
    }


def _stops(callback: Any) -> bool:
    return "EarlyStopping" in type(callback).__name__


def _settings(learner: Estimator, params: Mapping[str, Any]) -> dict[str, Any]:
    own = learner.get_params(deep=False) if hasattr(learner, "get_params") else {}
    return own | {own_name(name): value for name, value in params.items()}


def awaits_validation(learner: Estimator, params: Mapping[str, Any]) -> bool:
    """Whether it is a booster that is to stop early, and has no rows to validate on."""
    if (names := _PATIENCE.get(library_of(learner))) is None or has_validation(params):
        return False
    settings = _settings(learner, params)
    return any(map(settings.get, names)) or any(map(_stops, settings.get("callbacks") or ()))


def picks_validation(learner: Estimator, params: Mapping[str, Any], n_rows: float) -> bool:
    """Whether it would take some of so many training rows, at random, to validate on."""
    settings = _settings(learner, {})
    if settings.get("validation_fraction") is None or has_validation(params):
        return False
    switch = settings.get("early_stopping", settings.get("n_iter_no_change"))
    return n_rows > _AUTOMATIC_FROM if switch == "auto" else bool(switch)


def takes_validation(learner: Estimator) -> bool:
    return any(name in signature(learner.fit).parameters for name in _VALIDATION_ROWS)


def validation_share(learner: Estimator, n_rows: int) -> float:
    size = getattr(learner, "validation_fraction", 0.15)
    return float(size if size < 1 else size / n_rows)


def validation_params(learner: Estimator, rows: Dataset) -> dict[str, Any]:
    known, weights = signature(learner.fit).parameters, rows.weights
    if "X_val" in known:
        return {"X_val": rows.X, "y_val": rows.y, "sample_weight_val": weights}
    params: dict[str, Any] = {"eval_set": [(rows.X, rows.y)]}
    if "eval_X" in known:
        params = {"eval_X": rows.X, "eval_y": rows.y}
    if "sample_weight_eval_set" in known:  # XGBoost would print every round
        params["verbose"] = False
    weighing = {"eval_sample_weight", "sample_weight_eval_set"} & known.keys()
    return params | ({} if weights is None else {name: [weights] for name in weighing})


def rounds_of(learner: Estimator) -> int | None:
    """How many rounds a learner that stopped early predicts with."""
    if (library := library_of(learner)) not in _PATIENCE:
        return int(learner.n_iter_)
    best = learner.best_iteration if library == "xgboost" else learner.best_iteration_
    return int(best) + (library != "lightgbm") or None


def fix_rounds(learner: Estimator, params: Mapping[str, Any], n_rounds: int) -> dict[str, Any]:
    """Set it to so many rounds with no early stopping, and give the fit parameters that remain."""
    patience, own = _PATIENCE.get(library_of(learner), ()), learner.get_params(deep=False)

    def going_on(callbacks: Any) -> Any:
        return [callback for callback in callbacks or () if not _stops(callback)] or None

    changes: dict[str, Any] = {name: None for name in patience if name in own}
    if not changes and ("early_stopping" in own or not patience):
        changes["early_stopping"] = False
    if "callbacks" in own:
        changes["callbacks"] = going_on(own["callbacks"])
    changes |= dict.fromkeys(own.keys() & _ROUNDS.split() or ["n_estimators"], n_rounds)
    if library_of(learner) == "catboost":  # which cannot be cloned once a parameter is set to None
        settings = own | changes | dict.fromkeys(_WITH_CATBOOSTS_PATIENCE)
        learner.__init__(**{name: v for name, v in settings.items() if v is not None})
    else:
        learner.set_params(**changes)
    return {
        name: going_on(value) if own_name(name) == "callbacks" else value
        for name, value in params.items()
        if own_name(name) not in patience
    }
