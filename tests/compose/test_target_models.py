"""Label matrices and quantities, from the split to the shipped model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    BaggingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier

import gpuimb
from gpuimb._core.arrays import to_host
from gpuimb._y.relevance import _medcouple
from gpuimb.compose import ResampledClassifier, ResampledRegressor, to_sklearn
from gpuimb.exceptions import ResamplingWarning
from gpuimb.metrics import classification_report_imbalanced, classification_summary, neg_sera, sera
from gpuimb.model_selection import MultilabelStratifiedKFold, QuantileKFold, compare_samplers
from gpuimb.multilabel import MLROS, MLSMOTE
from gpuimb.over_sampling import SMOTE
from gpuimb.pipeline import make_pipeline
from gpuimb.regression import SMOTER, RandomSampler, relevance
from tests.cases import heavy_tailed, overlapping, tagged
from tests.optional import Optional

plt = Optional("matplotlib.pyplot")
X, TAGS = tagged(600)
ROWS, AMOUNTS = heavy_tailed(600)
EACH = OneVsRestClassifier(LogisticRegression())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("learner", [EACH, RandomForestClassifier(3, random_state=0)])
def test_a_classifier_of_label_matrices(learner, form):
    model = ResampledClassifier(MLSMOTE(random_state=0), learner).fit(X, form(TAGS))
    expected = learner.fit(*MLSMOTE(random_state=0).fit_resample(X, TAGS)).predict(X)
    for fitted in model, to_sklearn(model):
        assert_array_equal(sparse.csr_matrix(fitted.predict(X)).toarray(), expected)


def test_each_labels_prior_is_corrected():
    model = ResampledClassifier(
        MLROS(100, stop_at_mean=False, random_state=0), EACH, correct_prior=True
    )
    raw, corrected = (m.predict_proba(X) for m in (model.fit(X, TAGS).estimator_, model))
    errors = [np.abs(p.mean(axis=0) - TAGS.mean(axis=0))[3:].sum() for p in (raw, corrected)]
    assert errors[1] < errors[0] / 2
    assert_allclose(to_sklearn(model).predict_proba(X), corrected)


def test_a_regressor(backend):
    model = ResampledRegressor(SMOTER(random_state=0), Ridge()).fit(backend(ROWS), backend(AMOUNTS))
    expected = Ridge().fit(*SMOTER(random_state=0).fit_resample(ROWS, AMOUNTS))
    assert_allclose(to_host(model.predict(backend(ROWS))), expected.predict(ROWS))
    assert_allclose([model.coef_, to_sklearn(model).coef_], [expected.coef_] * 2)


def test_each_label_gets_a_threshold_and_the_model_ships():
    result = compare_samplers(
        [MLSMOTE()], EACH, X, TAGS, cv=3, weighted=True, tune_threshold="f_measure"
    )
    assert (result.thresholds.shape, result.failures) == ((3, 3, 6), {})
    assert (result.thresholds[0, :, 3:].mean(axis=0) < 0.5).all()
    best = result.best("f_measure").fit(X, TAGS)
    assert_array_equal(to_sklearn(best).predict(X), best.predict(X))
    assert "do not resample" in repr(compare_samplers("auto", EACH, X, TAGS, cv=3))


def test_the_comparison_of_quantities():
    result = compare_samplers([SMOTER(random_state=0)], Ridge(), ROWS, AMOUNTS, weighted=True)
    assert result.names == ("no resampling", "relevance weights", "SMOTER")
    assert (result.difference("neg_sera")[1:] > 0).all()
    train, test = next(QuantileKFold().split(ROWS, AMOUNTS))
    errors = Ridge().fit(ROWS[train], AMOUNTS[train]).predict(ROWS[test]) - AMOUNTS[test]
    assert_allclose(
        result.scores["neg_sera"][0, 0], -relevance(AMOUNTS[train], at=AMOUNTS[test]) @ errors**2
    )
    model = ResampledRegressor(SMOTER(random_state=0), Ridge())
    assert_allclose(
        cross_val_score(model, ROWS, AMOUNTS, cv=QuantileKFold(), scoring=neg_sera),
        result.scores["neg_sera"][2],
    )
    assert "Recommendation: nothing" in repr(compare_samplers("auto", Ridge(), ROWS[::-1], AMOUNTS))


def test_kinds_that_clash_are_named():
    with pytest.raises(ValueError, match="SMOTE is for classes and Ridge is for quantities"):
        compare_samplers([SMOTE()], Ridge(), ROWS, AMOUNTS)
    with pytest.raises(ValueError, match=r"gpuimb\.multilabel"):
        SMOTE().fit_resample(X, TAGS)


@pytest.mark.parametrize("shuffling", [{}, {"shuffle": True, "random_state": 0}])
def test_every_fold_gets_its_share_of_every_label(shuffling):
    tags = np.random.RandomState(0).rand(3000, 40) < np.geomspace(0.4, 0.002, 40)
    folds = [
        test
        for _, test in MultilabelStratifiedKFold(**shuffling).split(tags, sparse.csr_matrix(tags))
    ]
    assert_array_equal(np.sort(np.concatenate(folds)), np.arange(3000))
    assert np.ptp([tags[fold].sum(axis=0) for fold in folds], axis=0).max() <= 2
    assert np.ptp(list(map(len, folds))) <= 10


@pytest.mark.parametrize("shuffling", [{}, {"shuffle": True, "random_state": 0}])
def test_every_fold_gets_both_tails(shuffling):
    ranks = np.random.RandomState(0).permutation(103)
    for _, test in QuantileKFold(**shuffling).split(ranks, ranks**3):
        assert ((ranks[test] < 10).sum(), (ranks[test] >= 93).sum(), len(test) in (20, 21)) == (
            2,
            2,
            True,
        )


def test_sera_is_the_area_under_the_errors_of_ever_more_relevant_rows():
    predicted, weights = AMOUNTS / 2, relevance(AMOUNTS)
    area = np.mean(
        [((AMOUNTS - predicted)[weights >= t] ** 2).sum() for t in np.linspace(0, 1, 2001)]
    )
    assert_allclose(
        [sera(AMOUNTS, predicted), sera(AMOUNTS, predicted, relevance=weights)], area, rtol=1e-3
    )


def test_the_summary_and_the_report_have_a_line_for_each_label():
    predicted = EACH.fit(X, TAGS).predict(X)
    summary = classification_summary(sparse.csr_matrix(TAGS), predicted, EACH.predict_proba(X))
    by_label = f1_score(TAGS, predicted, average=None)
    assert_allclose([part.f_measure for part in summary.by_label.values()], by_label)
    assert (summary.f_measure, len(repr(summary).splitlines())) == (
        pytest.approx(by_label.mean()),
        9,
    )
    report = classification_report_imbalanced(TAGS, predicted, output_dict=True, zero_division=0)
    assert_allclose(
        [report["2"]["f1"], report["2"]["spe"]],
        [by_label[2], 1 - predicted[TAGS[:, 2] == 0, 2].mean()],
    )


def test_pictures():
    figure = gpuimb.plot.plot_resampling(MLSMOTE(random_state=0), X, TAGS)
    assert (
        sum(bar.get_height() for bar in figure.axes[1].patches)
        == MLSMOTE(random_state=0).fit_resample(X, TAGS)[1].sum()
    )
    figure = gpuimb.plot.plot_resampling(SMOTER(), ROWS, AMOUNTS)
    assert [panel.get_ylabel() for panel in figure.axes] == [
        "rows",
        "rows",
        "relevance",
        "relevance",
    ]
    plt.close("all")


def test_a_run_of_one_row_that_would_swell_is_named():
    values = np.r_[np.linspace(48, 52, 570), np.linspace(69, 71, 29), 5]
    for kind in SMOTER, RandomSampler:
        with pytest.warns(ResamplingWarning, match="from 5 to 5 from 1 rows to 200.*factor"):
            kind(relevance=[(5, 1), (40, 0), (58, 0), (65, 1)]).fit_resample(ROWS, values)


def test_rare_rows_are_never_dropped_and_keep_all_drops_none():
    grades = np.repeat(np.arange(3.0, 9), [10, 53, 681, 638, 199, 18])
    rows, sampler = np.random.RandomState(0).randn(len(grades), 3), SMOTER()
    plan = sampler.plan(rows, grades)
    assert set(np.flatnonzero(np.isin(grades, [3, 4, 7, 8]))) < set(plan.source[~plan.is_synthetic])
    plan = SMOTER(keep_all=True).plan(rows, grades)
    assert_array_equal(plan.source[~plan.is_synthetic], np.arange(len(grades)))


def test_floats_are_factors():
    sampler = RandomSampler(sampling_strategy=[2.0, 0.5, 100]).fit(ROWS, AMOUNTS)
    low, middle, _ = (run.size for run in sampler.runs_)
    assert list(sampler.sampling_strategy_.values()) == [2 * low, round(middle / 2), 100]


def test_a_sampler_that_worsens_the_balance_says_so():
    rng = np.random.RandomState(0)
    tags = rng.rand(500, 150) < np.geomspace(0.85, 0.01, 150)
    with pytest.warns(ResamplingWarning, match="less balanced"):
        MLSMOTE(scarce_labels="allow", random_state=0).fit_resample(rng.randn(500, 5), tags)


def test_the_adjusted_box_plot_allows_for_skew():
    assert _medcouple(np.array([1.0, 2, 3, 5, 11])) == pytest.approx(1 / 3)
    skewed = np.random.RandomState(0).exponential(size=5000)
    assert _medcouple(np.sort(skewed)) == pytest.approx(1 / 3, abs=0.03)  # the distribution's own
    assert relevance(skewed, at=[3], points="adjusted") < 0.5 < relevance(skewed, at=[3])


def test_a_constant_label_exports():
    tags = np.c_[TAGS, np.zeros(600, int)]
    with pytest.warns(UserWarning, match="all training examples"):
        model = make_pipeline(MLROS(scarce_labels="allow"), EACH).fit(X, tags)
    assert_array_equal(to_sklearn(model).predict(X), model.predict(X))


INNER = make_pipeline(SMOTE(random_state=0), LogisticRegression())


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (MultiOutputClassifier(INNER), (X, TAGS)),
        (ClassifierChain(INNER), (X, TAGS)),
        (TransformedTargetRegressor(make_pipeline(SMOTER(), DummyRegressor())), (ROWS, AMOUNTS)),
        (OneVsOneClassifier(INNER), overlapping(300, (0.7, 0.2))),
        (BaggingClassifier(INNER, 2), overlapping()),
        (
            VotingClassifier([("a", INNER), ("b", LogisticRegression())], voting="soft"),
            overlapping(),
        ),
        (StackingClassifier([("a", INNER)], INNER, cv=2), overlapping()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_meta_estimator_exports(model, data):
    assert_array_equal(to_sklearn(model.fit(*data)).predict(data[0]), model.predict(data[0]))


def test_a_model_of_all_labels_at_once_gets_row_weights_and_not_class_weights():
    forest = RandomForestClassifier(2, random_state=0)
    weighted = compare_samplers([], forest, X, TAGS, cv=2, weighted=True).estimators[1]
    assert (type(weighted).__name__, weighted.estimator.class_weight) == (
        "WeightedClassifier",
        None,
    )
