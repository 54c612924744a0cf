"""Programs written for a release, and what they stored, keep working."""

import gzip
import inspect
import json
import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gpuimb
from tests.cases import counts_may_miss
from tests.released import FOLDER

VERSIONS = [path.stem for path in FOLDER.glob("*.json")]
REQUIRED = repr(inspect.Parameter.empty)
# CHANGELOG.md gives the upgrade step for each of these.
NEW_DEFAULTS = {"TableSampler": "passthrough", "GeometricSMOTE": "clip", "SMOGN": "clip"}
NEW_ROWS = {"GroupedSampler"}


def positional(parameters):
    return [name for name, kind, _ in parameters if kind.startswith("POSITIONAL")]


@pytest.mark.parametrize("version", VERSIONS)
def test_every_released_call_still_means_the_same(version):
    from tests.released.api import current_api  # which needs griffe and matplotlib

    api = current_api()
    for name, old in json.loads((FOLDER / f"{version}.json").read_text()).items():
        new = api[name]
        assert positional(new)[: len(positional(old))] == positional(old), name
        changed = NEW_DEFAULTS.get(name.split(".")[-1])
        assert {(n, d) for n, _, d in old if n != changed} <= {(n, d) for n, _, d in new}, name
        required = {n for n, kind, default in new if default == REQUIRED and "VAR" not in kind}
        assert required <= {n for n, _, _ in old}, name


@counts_may_miss
@pytest.mark.filterwarnings("ignore:.*biased without their weights")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", VERSIONS)
def test_released_pickles_open_and_give_the_same_answers(version):
    stored = pickle.loads(gzip.decompress((FOLDER / f"{version}.pickle.gz").read_bytes()))
    X, y = stored["data"]
    for sampler, plan, X_new, y_new in stored["samplers"]:
        assert_array_equal(plan.apply(X), X_new)
        assert_array_equal(plan.labels, y_new)
        assert sampler.n_features_in_ == X.shape[1]
        # A model inside a sampler is scikit-learn's, and its fit may change with its version.
        has_model = any("estimator" in name for name in sampler.get_params(deep=False))
        if not has_model and type(sampler).__name__ not in NEW_ROWS:
            assert_allclose(sampler.fit_resample(X, y)[0], X_new, rtol=1e-6)
    for sampler, target, plan, X_new, y_new in stored.get("other targets", []):
        assert_array_equal(plan.apply(X), X_new)
        assert_array_equal(plan.labels, y_new)
        assert_allclose(sampler.fit_resample(X, target)[0], X_new, rtol=1e-6)
    for model, predicted in stored["models"]:
        assert_allclose(model.predict(X), predicted, rtol=1e-4, atol=1e-5)
    for sampler, columns, weights in stored.get("streaming", []):
        table = pytest.importorskip("polars").DataFrame(columns)
        assert_allclose(sampler.thin(table)["sample_weight"], weights)
    for model in stored["unfitted"]:
        assert clone(model).get_params() == model.get_params()


def comparisons_of(version):
    return pickle.loads(gzip.decompress((FOLDER / f"{version}.comparisons.gz").read_bytes()))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", VERSIONS)
def test_released_comparisons_open_whole(version):
    stored = comparisons_of(version)
    for each in stored["comparisons"]:
        result, metric = each["result"], each["metric"]
        assert_allclose(result.mean(metric), each["mean"])
        assert result.names[1] in repr(result)
        assert result.to_dict()["sampler"] == list(result.names)
        assert result.best_name(metric) in result.recommendation(metric) + "no resampling"
    assert [splitter.get_n_splits() for splitter in stored["splitters"]] in ([], [3, 3])


@pytest.mark.skipif(
    not sklearn.__version__.startswith("1.9."), reason="the stored learners are scikit-learn 1.9's"
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", sorted(set(VERSIONS) - {"0.1.0"}))
def test_released_winners_decide_as_they_did(version):
    stored = comparisons_of(version)
    X = stored["X"]
    for each in stored["comparisons"]:
        assert_allclose(each["winner"].predict(X), each["predicted"])
        again = each["result"].best(each["metric"]).fit(X, each["y"]).predict(X)
        assert np.isclose(again, each["predicted"]).mean() > 0.99


def test_the_changelog_has_every_release_and_each_change_that_these_tests_allow():
    changelog = (FOLDER.parents[1] / "CHANGELOG.md").read_text("utf-8")
    names = [*(f"## {version}" for version in VERSIONS), *NEW_DEFAULTS, *NEW_ROWS]
    assert [name for name in names if name not in changelog] == []
    assert gpuimb.__version__ in VERSIONS
