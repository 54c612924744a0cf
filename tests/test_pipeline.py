import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn import pipeline as plain
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_validate
from sklearn.preprocessing import StandardScaler

from gpuimb import FunctionSampler
from gpuimb._interop.placement import host_array
from gpuimb.base import BaseSampler
from gpuimb.compose import ResampledClassifier
from gpuimb.exceptions import ResamplingWarning
from gpuimb.over_sampling import SMOTE, RandomOverSampler
from gpuimb.pipeline import Pipeline, make_pipeline
from gpuimb.under_sampling import ClusterCentroids, EditedNearestNeighbours, RandomUnderSampler
from tests.cases import overlapping
from tests.model_cases import Recorder, numbered
from tests.optional import Optional

pytestmark = pytest.mark.filterwarnings("ignore:Persisting input arguments")  # on a busy machine

pd = Optional("pandas")
peer_over = Optional("imblearn.over_sampling")
peer = Optional("imblearn.pipeline")
peer_under = Optional("imblearn.under_sampling")

X, y = overlapping()
WEIGHTS = np.arange(len(y)) + 1.0
CALLS = []


def counted(X, y):
    CALLS.append(len(y))
    return X[::2], y[::2]


def test_same_answers_as_the_peers_pipeline():
    def steps(sampler):
        return StandardScaler(), sampler(random_state=0), PCA(3), LogisticRegression()

    theirs = peer.make_pipeline(*steps(peer_over.SMOTE)).fit(X, y)
    for sampler in (SMOTE, peer_over.SMOTE):
        ours = make_pipeline(*steps(sampler)).fit(X, y)
        for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
            assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X))
        assert ours.score(X, y, WEIGHTS) == theirs.score(X, y, WEIGHTS)
        assert_allclose(ours[:-1].transform(X), theirs[:-1].transform(X))


def test_samplers_run_only_in_fit():
    CALLS.clear()
    model = make_pipeline(FunctionSampler(func=counted), LogisticRegression())
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert len(model.fit(X, y).predict(X)) == len(X)
    assert [len(X)] == CALLS


def test_the_fitting_methods_return_resampled_rows():
    sampler, n_rows = RandomUnderSampler(random_state=0), 2 * y.sum()
    assert make_pipeline(sampler, PCA(2)).fit_transform(X, y).shape == (n_rows, 2)
    assert make_pipeline(sampler, KMeans(2)).fit_predict(X, y).shape == (n_rows,)
    for steps in ([sampler], [sampler, "passthrough"]):
        assert_array_equal(make_pipeline(*steps).fit_resample(X, y)[0], X[sampler.sample_indices_])
    assert not hasattr(make_pipeline(sampler, LogisticRegression()), "fit_resample")
    assert not hasattr(make_pipeline(sampler, PCA()), "predict")


@pytest.mark.parametrize(
    "samplers",
    [
        [RandomOverSampler()],
        [EditedNearestNeighbours()],
        [peer_under.EditedNearestNeighbours()],
        [peer_over.RandomOverSampler(), EditedNearestNeighbours(), RandomUnderSampler()],
        [FunctionSampler()],
    ],
)
@pytest.mark.parametrize("routing", [False, True])
def test_per_row_parameters_follow_their_rows(samplers, routing):
    params = {"sample_weight": WEIGHTS, "tags": [f"row {row}" for row in range(len(y))]}
    learner = Recorder()
    with config_context(enable_metadata_routing=routing):
        if routing:
            learner.set_fit_request(sample_weight=True, tags=True)
        else:
            params = {f"recorder__{name}": value for name, value in params.items()}
        make_pipeline(*samplers, learner).fit(numbered(X * 100), y, **params)
    assert_array_equal(learner.weights_, WEIGHTS[learner.rows_])
    assert learner.tags_ == [f"row {row}" for row in learner.rows_]


def test_a_step_gets_the_weights_of_the_rows_it_sees():
    steps = [("before", StandardScaler()), ("smote", SMOTE(random_state=0))]
    model = Pipeline([*steps, ("after", StandardScaler()), ("last", Recorder())])
    model.fit(X, y, before__sample_weight=WEIGHTS, after__sample_weight=WEIGHTS, last__tags="all")
    assert_allclose(model["before"].mean_, np.average(X, axis=0, weights=WEIGHTS))
    scaled = model["before"].transform(X)
    plan = SMOTE(random_state=0).plan(scaled, y)
    mean = np.average(plan.apply(scaled), axis=0, weights=WEIGHTS[plan.source])
    assert_allclose(model["after"].mean_, mean)
    assert model["last"].tags_ == "all"


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (peer_over.SMOTE(), "imblearn.*SMOTE does not say which input row"),
        (FunctionSampler(func=lambda X, y: (X[::-1], y[::-1])), "does not say which input row"),
        (ClusterCentroids(voting="soft"), "Centroids have no source"),
    ],
)
def test_weights_that_cannot_follow_are_refused(sampler, message):
    with pytest.raises(ValueError, match=message):
        make_pipeline(sampler, Recorder()).fit(X, y, recorder__sample_weight=WEIGHTS)


def test_a_sampler_gets_its_own_parameters():
    class Head(BaseSampler):
        def _fit_resample(self, X, y, n):
            return X[:n], y[:n]

    assert len(make_pipeline(Head()).fit_resample(X, y, head__n=30)[1]) == 30


class Costly(BaseSampler):
    def fit_resample(self, X, y, cost=None):
        self.cost_, self.sample_indices_ = cost, np.arange(0, len(y), 2)
        return X[::2], y[::2]


@config_context(enable_metadata_routing=True)
def test_a_sampler_requests_its_own_metadata():
    first = Costly().set_fit_resample_request(cost=True)
    second = Costly().set_fit_resample_request(cost="price")
    model = clone(make_pipeline(first, second, Recorder().set_fit_request(tags="cost")))
    model.fit(X, y, cost=WEIGHTS, price=-WEIGHTS)
    assert_array_equal(model[0].cost_, WEIGHTS)
    assert_array_equal(model[1].cost_, -WEIGHTS[::2])
    assert_array_equal(model[2].tags_, WEIGHTS[::4])
    make_pipeline(first).fit_resample(X, y, cost=2 * WEIGHTS)
    assert_array_equal(first.cost_, 2 * WEIGHTS)


@config_context(enable_metadata_routing=True)
def test_a_samplers_metadata_is_cut_by_cross_validation_and_reaches_it_in_the_peers_pipeline():
    make_peers = peer.make_pipeline
    sampler = Costly().set_fit_resample_request(cost=True)
    for make in (make_pipeline, make_peers):
        options = {"cv": 2, "scoring": "f1", "return_estimator": True, "return_indices": True}
        run = cross_validate(make(sampler, Recorder()), X, y, params={"cost": WEIGHTS}, **options)
        assert_array_equal(run["estimator"][0][0].cost_, WEIGHTS[run["indices"]["train"][0]])


def test_requests_that_cannot_be_met_are_named():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        BaseSampler.set_fit_resample_request(Costly(), cost=True)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match=r"SMOTE takes no \['cost'\]"):
            SMOTE().set_fit_resample_request(cost=True)
        with pytest.raises(UnsetMetadataPassedError, match="cost"):
            make_pipeline(Costly(), Recorder()).fit(X, y, cost=WEIGHTS)
        declining = Costly().set_fit_resample_request(cost=False)
        make_pipeline(declining, Recorder().set_fit_request(tags="cost")).fit(X, y, cost=WEIGHTS)
        assert declining.cost_ is None


class Listener(Recorder):
    def fit(self, X, y, eval_y=None, **params):
        self.params_ = params | {"eval_y": eval_y}
        return super().fit(X, y)


@pytest.mark.parametrize(
    "name",
    ["eval_X", "eval_y", "eval_sample_weight", "sample_weight_eval_set", "X_val", "eval_set"],
)
def test_validation_data_as_long_as_x_is_left_alone(name):
    piped = make_pipeline(SMOTE(), Listener()).fit(X, y, **{f"listener__{name}": WEIGHTS})
    wrapped = ResampledClassifier(SMOTE(), Listener()).fit(X, y, **{name: WEIGHTS})
    assert piped[-1].params_[name] is wrapped.estimator_.params_[name] is WEIGHTS


@config_context(enable_metadata_routing=True)
def test_validation_data_is_known_under_an_alias():
    model = make_pipeline(SMOTE(), Listener().set_fit_request(eval_y="held_out"))
    assert model.fit(X, y, held_out=y)[-1].params_["eval_y"] is y


def test_lightgbm_validates_on_the_rows_it_was_given():
    learner = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
    X_val, y_val = overlapping(seed=1)
    model = Pipeline([("smote", SMOTE()), ("m", learner)])
    model.fit(X, y, m__eval_X=X_val, m__eval_y=y_val)
    chance = learner.booster_.predict(X_val)
    loss = -np.log(np.where(y_val, chance, 1 - chance)).mean()
    assert learner.evals_result_["valid_0"]["binary_logloss"][-1] == pytest.approx(loss)


def test_a_threshold_tuned_on_resampled_rows_is_warned_of():
    tuner = TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=3)
    with pytest.warns(ResamplingWarning, match="judges its models on resampled"):
        make_pipeline(SMOTE(), tuner).fit(X, y)
    tuner.set_params(estimator=make_pipeline(SMOTE(), LogisticRegression())).fit(X, y)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cached", [False, True])
def test_inner_pipelines_are_as_if_listed_flat(routing, cached, tmp_path):
    with config_context(enable_metadata_routing=routing):
        scaler, last = StandardScaler(), LogisticRegression()
        samplers = SMOTE(random_state=0), EditedNearestNeighbours()
        inner = Pipeline([("scale", scaler), ("both", make_pipeline(*samplers))])
        memory = str(tmp_path) if cached else None
        nested = Pipeline([("inner", inner), ("last", last)], memory=memory)
        if routing:
            scaler.set_fit_request(sample_weight=True)
            last.set_fit_request(sample_weight=True)
        flat = clone(
            Pipeline([("scale", scaler), *zip("ab", samplers, strict=True), ("last", last)])
        )
        for model, scale in ((flat, "scale"), (nested, "inner__scale")):
            prefixes = [""] if routing else [f"{scale}__", "last__"]
            model.fit(X, y, **{f"{prefix}sample_weight": WEIGHTS for prefix in prefixes})
        assert_array_equal(nested.predict_proba(X), flat.predict_proba(X))
        assert_array_equal(nested[0][1][1].sample_indices_, flat["b"].sample_indices_)
        assert_array_equal(nested[:1].fit_resample(X, y)[0], flat[:3].fit_resample(X, y)[0])


def test_grid_search_swaps_and_tunes_samplers():
    grid = [{"smote__k_neighbors": [1, 3]}, {"smote": ["passthrough", peer_over.ADASYN()]}]
    model = make_pipeline(SMOTE(random_state=0), LogisticRegression())
    search = GridSearchCV(model, grid, scoring="recall", cv=2, error_score="raise").fit(X, y)
    recalls = search.cv_results_["mean_test_score"]
    assert recalls.argmin() == 2


@config_context(enable_metadata_routing=True)
def test_routed_weights_survive_cross_validation():
    model = make_pipeline(RandomOverSampler(), Recorder().set_fit_request(sample_weight="cost"))
    options = {"cv": 2, "scoring": "f1", "return_estimator": True}
    run = cross_validate(model, numbered(X), y, params={"cost": WEIGHTS}, **options)
    for fitted in run["estimator"]:
        assert_array_equal(fitted[-1].weights_, WEIGHTS[fitted[-1].rows_])
    with pytest.raises(TypeError, match="price"):
        model.fit(X, y, price=WEIGHTS)


@config_context(enable_metadata_routing=True)
def test_a_validation_set_is_transformed_and_never_resampled():
    steps = StandardScaler(), RandomOverSampler(), PCA(3), Recorder().set_fit_request(tags=True)
    model = make_pipeline(*steps, transform_input=["tags"]).fit(X, y, tags=X + 1)
    assert_allclose(model[-1].tags_, model[:-1].transform(X + 1))


def test_memory_caches_samplers_and_transformers(tmp_path):
    CALLS.clear()
    steps = StandardScaler(), FunctionSampler(func=counted), LogisticRegression()
    model = make_pipeline(*steps, memory=str(tmp_path))
    GridSearchCV(model, {"logisticregression__tol": [1e-2, 1e-3, 1e-4]}, cv=2).fit(X, y)
    assert CALLS == [100, 100, 200]
    assert model.fit(X, y)[1].n_features_in_ == 5
    assert not hasattr(steps[0], "mean_")
    assert len(CALLS) == 3


def test_cached_weights_are_not_stale(tmp_path):
    model = make_pipeline(RandomOverSampler(random_state=0), Recorder(), memory=str(tmp_path))
    for weights in (WEIGHTS, WEIGHTS[::-1]):
        learner = model.fit(numbered(X), y, recorder__sample_weight=weights)[-1]
        assert_array_equal(learner.weights_, weights[learner.rows_])


def test_frames_and_their_names_pass_through():
    frame = pd.DataFrame(X).add_prefix("x")
    inner = plain.make_pipeline(StandardScaler())
    model = make_pipeline(inner, SMOTE(), LogisticRegression()).set_output(transform="pandas")
    assert list(model.fit(frame, y)[-1].feature_names_in_) == list(frame)
    assert list(model[:-1].get_feature_names_out()) == list(frame)
    assert_allclose(model[:-1].inverse_transform(model[:-1].transform(frame)), X)


def test_a_frames_rows_and_weights_reach_the_last_step(frames):
    rows, labels, weights = map(
        frames, (pd.DataFrame(numbered(X)), pd.Series(y), pd.Series(WEIGHTS))
    )
    steps = SMOTE(random_state=0), EditedNearestNeighbours()
    model = make_pipeline(
        *steps, ResampledClassifier(RandomUnderSampler(random_state=0), Recorder())
    )
    expected = clone(model).fit(numbered(X), y, resampledclassifier__sample_weight=WEIGHTS)
    model.fit(rows, labels, resampledclassifier__sample_weight=weights)
    assert_array_equal(model[-1].X_, expected[-1].X_)
    assert_array_equal(model[-1].weights_, expected[-1].weights_)
    assert_array_equal(host_array(model.predict(rows)), expected.predict(numbered(X)))


def test_device_rows_and_weights_reach_cuml(gpu, cuml):
    model = Pipeline([("smote", SMOTE()), ("last", cuml.LogisticRegression())])
    model.fit(gpu(X), gpu(y), last__sample_weight=gpu(1.0 - 0.999 * y))
    assert not host_array(model.predict(gpu(X))).any()


def test_verbose_names_every_step(capsys):
    make_pipeline(SMOTE(), PCA(), verbose=True).fit(X, y)
    first, second = capsys.readouterr().out.splitlines()
    assert "(step 1 of 2) Processing smote" in first
    assert "(step 2 of 2) Processing pca" in second


@pytest.mark.parametrize(
    ("steps", "params", "message"),
    [
        ([("a", SMOTE()), ("b", PCA())], {"sample_weight": WEIGHTS}, "as in b__sample_weight"),
        ([("a", SMOTE()), ("b", PCA())], {"c__sample_weight": WEIGHTS}, "names no step"),
        ([("a", SMOTE()), ("a", PCA())], {}, "'a' is repeated"),
        ([("a", SMOTE()), ("b", Recorder()), ("c", PCA())], {}, "Recorder has neither"),
        ([("a", make_pipeline(SMOTE(), Recorder())), ("b", PCA())], {}, "Recorder has neither"),
    ],
)
def test_bad_input_is_named(steps, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Pipeline(steps).fit(X, y, **params)
