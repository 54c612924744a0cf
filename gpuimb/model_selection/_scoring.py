"""From a `scoring` argument to the scores of one fitted model."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from inspect import signature
from typing import Any

from sklearn.metrics import get_scorer, get_scorer_names

from gpuimb._interop.fitting import for_scorers
from gpuimb._targets import About, TargetKind
from gpuimb._targets.base import ranking_method
from gpuimb.model_selection._folds import Dataset

SAVINGS = "savings"


def takes(scorer: Any, name: str) -> bool:
    """Whether a scorer, or the function that it was made from, has a parameter that is unset."""
    function, given = getattr(scorer, "_score_func", scorer), getattr(scorer, "_kwargs", {})
    return callable(function) and name in signature(function).parameters and name not in given


def given(scorer: Any, values: Mapping[str, Any]) -> Any:
    """With those of the values that it takes. scikit-learn's own way needs metadata routing."""
    values = {name: value for name, value in values.items() if takes(scorer, name)}
    if not values or not hasattr(scorer, "_kwargs"):
        return partial(scorer, **values) if values else scorer
    scorer = copy(scorer)
    scorer._kwargs = scorer._kwargs | values
    return scorer


def as_scorer(scorer: Any, about: About) -> Any:
    scorer = get_scorer(scorer)
    is_averaged = getattr(scorer, "_kwargs", {}).get("average", "binary") != "binary"
    return given(
        scorer, {} if about.positive is None or is_averaged else {"pos_label": about.positive}
    )


def read_scoring(
    scoring: Any, estimator: Any, kind: TargetKind, about: About, has_costs: bool
) -> dict[str, Any]:
    """From each name to one of the kind's own scores, to `SAVINGS`, or to a scorer."""
    own = kind.of_predictions + kind.of_rankings + (SAVINGS,) * has_costs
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
    return {name: s if s in own else as_scorer(s, about) for name, s in named.items()}


def scores_of(
    model: Any, test: Dataset, scorers: dict[str, Any], kind: TargetKind, about: About
) -> dict[str, float]:
    """All but the savings."""
    scorers = {name: scorer for name, scorer in scorers.items() if scorer != SAVINGS}
    own = [scorer for scorer in scorers.values() if isinstance(scorer, str)]
    ranked = any(name in kind.of_rankings for name in own)
    found = kind.scores(model, test.X, test.y, test.weights, about, ranked) if own else {}
    weighted = {} if test.weights is None else {"sample_weight": test.weights}
    return {
        name: found[scorer]
        if isinstance(scorer, str)
        else float(
            given(scorer, test.params)(for_scorers(model, test.X), test.X, test.y, **weighted)
        )
        for name, scorer in scorers.items()
    }
