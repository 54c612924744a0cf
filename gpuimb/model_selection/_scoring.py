"""From a `scoring` argument to the scores of one fitted model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from gpuimb._core.arrays import Array
from gpuimb._interop.fitting import for_scorers
from gpuimb._interop.scorers import about_class, given
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.goals import CEILINGS, SAVINGS
from gpuimb._targets import About, TargetKind
from gpuimb._targets.base import ranking_method


def read_scoring(
    scoring: Any, estimator: Any, kind: TargetKind, about: About, has_costs: bool
) -> dict[str, Any]:
    """From each name to one of the kind's own scores, to `SAVINGS`, or to a scorer."""
    own = kind.of_predictions + kind.of_rankings + (SAVINGS,) * has_costs
    own += CEILINGS * (about.positive is not None)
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
    return {name: s if s in own else about_class(s, about.positive) for name, s in named.items()}


def scores_of(
    model: Any,
    test: Dataset,
    flags: Array | None,
    scorers: dict[str, Any],
    kind: TargetKind,
    about: About,
) -> dict[str, float]:
    """All but the savings."""
    scorers = {name: scorer for name, scorer in scorers.items() if scorer != SAVINGS}
    own = [scorer for scorer in scorers.values() if isinstance(scorer, str)]
    ranked = any(name in kind.of_rankings for name in own)
    found = dict(kind.scores(model, test.X, test.y, test.weights, about, ranked) if own else {})
    if flags is not None:
        each = np.ones(len(test)) if test.weights is None else test.weights
        for name, counted in zip(CEILINGS, (each * (test.y != about.positive), each), strict=True):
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
