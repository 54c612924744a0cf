"""Record the current version's API and pickles."""

import gzip
import json
import pickle
import warnings

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB

import gpuimb
from gpuimb import compose, ensemble, multilabel, regression
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.cluster import WKMeans
from gpuimb.compose import ResampledClassifier, TableSampler, WeightedClassifier
from gpuimb.pipeline import make_pipeline
from tests.cases import SAMPLERS, overlapping, sampler_named
from tests.released import FOLDER
from tests.released.api import current_api


def stored_objects():
    """No fitted trees or forests, whose format is scikit-learn's to change."""
    X, y = overlapping(60, (0.7,), dtype=np.float32, width=4)
    X[:, 0] = np.rint(X[:, 0])
    smote, learner = over.SMOTE(random_state=0), GaussianNB()
    samplers = [
        *(sampler_named(name) for name in SAMPLERS),
        over.RandomOverSampler(shrinkage=1, random_state=0),
        over.SMOTENC([0], random_state=0),
        over.SMOTEN(random_state=0),
        TableSampler(smote, categorical=[0], passthrough=[1], scale=True),
        over.SMOTE(metric="cosine", random_state=0),
        compose.GroupedSampler(over.SMOTE(k_neighbors=1, random_state=0), by=0),
        under.ImportanceUnderSampler(0.8, random_state=0),
    ]
    models = [
        WKMeans(2, random_state=0),
        make_pipeline(smote, learner),
        ResampledClassifier(smote, learner, correct_prior=True),
        ensemble.EasyEnsembleClassifier(2, learner, random_state=0),
        ensemble.BalanceCascadeClassifier(2, learner, random_state=0),
        ensemble.BalancedBaggingClassifier(learner, 2, random_state=0),
        ensemble.RUSBoostClassifier(learner, n_estimators=2, random_state=0),
        ensemble.SelfPacedEnsembleClassifier(estimator=learner, n_estimators=2, random_state=0),
        WeightedClassifier(learner),
        compose.MinimumCostClassifier(learner, false_negative=3, false_positive=1),
        compose.PriorAdjustedClassifier(learner),
        compose.DecisionClassifier(make_pipeline(smote, learner), goal={"recall": 0.8}),
    ]
    models = [clone(model).fit(X, y) for model in models]
    label_sets, amounts = (
        (X[:, 1:] > np.quantile(X[:, 1:], [0.5, 0.6, 0.85])).astype(int),
        np.exp(2 * X[:, 1]),
    )
    models += [
        compose.LabelThresholdClassifier(MultiOutputClassifier(learner), [0.5, 0.3, 0.1]).fit(
            X, label_sets
        ),
        compose.ResampledRegressor(regression.SMOTER(random_state=0), Ridge()).fit(X, amounts),
        compose.WeightedRegressor(Ridge()).fit(X, amounts),
    ]
    others = [
        *((getattr(multilabel, name), label_sets) for name in ("MLROS", "MLRUS", "MLSMOTE")),
        *((getattr(regression, name), amounts) for name in ("RandomSampler", "SMOTER", "SMOGN")),
    ]
    table = pl.DataFrame(X).with_columns(label=y, kind=np.where(X[:, 1] > 0, "a", "b"))
    thinner = under.StreamingUnderSampler(0.9, random_state=0).fit(table, "label")
    table = table.to_dict(as_series=False)
    others = [(kind(random_state=0), target) for kind, target in others]
    return {
        "other targets": [(s, t, s.plan(X, t), *s.fit_resample(X, t)) for s, t in others],
        "data": (X, y),
        "streaming": [
            (thinner, table, thinner.thin(pl.DataFrame(table))["sample_weight"].to_numpy())
        ],
        "samplers": [(s, s.plan(X, y), *s.fit_resample(X, y)) for s in samplers],
        "models": [(model, model.predict(X)) for model in models],
        "unfitted": [ensemble.BalancedRandomForestClassifier(), ensemble.WKSMOTEForestClassifier()],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in current_api().items()]
    with (FOLDER / f"{gpuimb.__version__}.json").open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
    with gzip.open(FOLDER / f"{gpuimb.__version__}.pickle.gz", "xb") as file:
        pickle.dump(stored_objects(), file)
