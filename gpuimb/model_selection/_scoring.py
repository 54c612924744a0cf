"""From a `scoring` argument to the scores of one fitted model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names, r2_score, root_mean_squared_error

from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator
from gpuimb._interop.estimators import ranking_method
from gpuimb._interop.fitting import for_scorers
from gpuimb._interop.placement import host_array
from gpuimb._interop.scorers import about_class, given
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.goals import CEILINGS, SAVINGS
from gpuimb._y import Focus, YKind
from gpuimb._y.classes import table_of_scores
from gpuimb.metrics import classification_summary, sera


def read_scoring(
    scoring: Any, estimator: Estimator, kind: YKind, focus: Focus, has_costs: bool
) -> dict[str, Any]:
    """From each name to one of the kind's own scores, to `SAVINGS`, or to a scorer."""
    own = kind.of_predictions + kind.of_rankings + (SAVINGS,) * has_costs
    own += CEILINGS * (focus.positive is not None)
    if scoring is None:
        scoring = [
            s for s in kind.usual_scores if ranking_method(estimator) or s not in kind.of_rankings
        ]
    if isinstance(scoring, str) or callable(scoring):
        scoring = {scoring if isinstance(scoring, str) else "score": scoring}
    named = dict(scoring) if isinstance(scoring, Mapping) else {name: name for name in scoring}
    known = {*own, *get_scorer_names()}
    for name, scorer in named.items():
        if scorer == SAVINGS and not has_costs:
            raise ValueError("scoring has 'savings', which needs costs. Give those too.")
        if not isinstance(name, str) or not (callable(scorer) or scorer in known):
            raise ValueError(
                f"scoring has {scorer!r}. Give one of {list(own)} or of scikit-learn's scorer "
                "names, or a dict from a name to a scorer."
            )
        if scorer in kind.of_rankings and not ranking_method(estimator):
            raise ValueError(
                f"{scorer} needs predict_proba or decision_function, and "
                f"{type(estimator).__name__} has neither. Leave it out of scoring."
            )
    named |= {SAVINGS: SAVINGS} if has_costs else {}
    if not named:
        raise ValueError("scoring is empty. Name a score, or pass None for the usual ones.")
    return {name: s if s in own else about_class(s, focus.positive) for name, s in named.items()}


def _own_scores(
    model: Estimator, test: Dataset, kind: YKind, focus: Focus, is_ranked: bool
) -> dict[str, float]:
    """All the scores that are known by name, from one `predict`."""
    X, y, weighted = test.X, test.y, {"sample_weight": test.weights}
    if kind.name == "quantities":
        pair = y, host_array(model.predict(X)).ravel()
        return {
            "neg_sera": -sera(*pair, relevance=focus.relevance, **weighted),
            "neg_root_mean_squared_error": -root_mean_squared_error(*pair, **weighted),
            "r2": r2_score(*pair, **weighted),
        }
    if kind.name == "label sets":
        y_score = kind.outputs(model, X, y, focus) if is_ranked else None
        return vars(classification_summary(y, model.predict(X), y_score, **weighted))
    classes = host_array(model.classes_).tolist()
    if lost := set(y.tolist()) - set(classes):
        raise ValueError(f"The training rows had none of the classes {sorted(lost)}.")
    y_score = table_of_scores(model, X) if is_ranked else None
    known = {"labels": classes, "pos_label": focus.positive}
    return vars(classification_summary(y, model.predict(X), y_score, **known, **weighted))


def scores_of(
    model: Estimator,
    test: Dataset,
    flags: Array | None,
    scorers: dict[str, Any],
    kind: YKind,
    focus: Focus,
) -> dict[str, float]:
    """A fitted model's scores on held-out rows, apart from the savings."""
    scorers = {name: scorer for name, scorer in scorers.items() if scorer != SAVINGS}
    own = [scorer for scorer in scorers.values() if isinstance(scorer, str)]
    ranked = any(name in kind.of_rankings for name in own)
    found = dict(_own_scores(model, test, kind, focus, ranked) if own else {})
    if flags is not None:
        each = np.ones(len(test)) if test.weights is None else test.weights
        for name, counted in zip(CEILINGS, (each * (test.y != focus.positive), each), strict=True):
            found[name] = counted @ flags / counted.sum() if counted.any() else np.nan
    weighted = {} if test.weights is None else {"sample_weight": test.weights}
    return {
        name: found[scorer]
        if isinstance(scorer, str)
        else float(
            given(scorer, test.params)(for_scorers(model, test.X), test.X, test.y, **weighted)
        )
        for name, scorer in scorers.items()
    }
