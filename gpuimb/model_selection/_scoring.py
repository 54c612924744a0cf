"""From a `scoring` argument to the scores of one fitted model."""

from collections.abc import Mapping
from typing import Any

from sklearn.metrics import get_scorer, get_scorer_names

from gpuimb._core.arrays import Array
from gpuimb._interop.fitting import for_scorers
from gpuimb._interop.placement import host_array
from gpuimb.metrics import classification_summary
from gpuimb.metrics._summary import OF_LABELS, OF_SCORES

_SUMMARY = OF_LABELS + OF_SCORES
_DEFAULT = "f_measure", "g_mean", "mcc"


def ranking_method(model: Any) -> str | None:
    return next((m for m in ("predict_proba", "decision_function") if hasattr(model, m)), None)


def read_scoring(scoring: Any, estimator: Any) -> dict[str, Any]:
    """From each name to a field of the classification summary, or to a scorer."""
    if scoring is None:
        scoring = _DEFAULT + (OF_SCORES if ranking_method(estimator) else ())
    if isinstance(scoring, str) or callable(scoring):
        scoring = {scoring if isinstance(scoring, str) else "score": scoring}
    named = dict(scoring) if isinstance(scoring, Mapping) else {name: name for name in scoring}
    known = {*_SUMMARY, *get_scorer_names()}
    for name, scorer in named.items():
        if not isinstance(name, str) or not (callable(scorer) or scorer in known):
            raise ValueError(
                f"scoring has {scorer!r}. Give one of {list(_SUMMARY)} or of scikit-learn's scorer "
                "names, or a dict from a name to a scorer."
            )
        if scorer in OF_SCORES and not ranking_method(estimator):
            raise ValueError(
                f"{scorer} needs predict_proba or decision_function, and "
                f"{type(estimator).__name__} has neither. Leave it out of scoring."
            )
    if not named:
        raise ValueError("scoring is empty. Name a score, or pass None for the usual ones.")
    return {name: s if s in _SUMMARY else get_scorer(s) for name, s in named.items()}


def _summary(
    model: Any, X: Any, y: Array, weights: Array | None, positive: Any, ranked: bool
) -> Any:
    classes, y_score = host_array(model.classes_).tolist(), None
    if lost := set(y.tolist()) - set(classes):
        raise ValueError(f"The training rows had none of the classes {sorted(lost)}.")
    if ranked:
        y_score = host_array(getattr(model, str(ranking_method(model)))(X))
        if y_score.ndim == 1 and positive == classes[0]:
            y_score = -y_score
    return classification_summary(
        y, model.predict(X), y_score, labels=classes, pos_label=positive, sample_weight=weights
    )


def scores_of(
    model: Any, X: Any, y: Array, weights: Array | None, scorers: dict[str, Any], positive: Any
) -> dict[str, float]:
    fields = [scorer for scorer in scorers.values() if isinstance(scorer, str)]
    ranked = any(field in OF_SCORES for field in fields)
    summary = _summary(model, X, y, weights, positive, ranked) if fields else None
    weighted = {} if weights is None else {"sample_weight": weights}
    return {
        name: getattr(summary, scorer)
        if isinstance(scorer, str)
        else float(scorer(for_scorers(model, X), X, y, **weighted))
        for name, scorer in scorers.items()
    }
