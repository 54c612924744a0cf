"""Rows of any shape, columns of vectors, groups, and values that leave their range."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuimb._core.arrays import to_host
from gpuimb.combine import SMOTEENN, SMOTEIPF
from gpuimb.compose import GroupedSampler, TableSampler
from gpuimb.ensemble import EasyEnsembleClassifier, SelfPacedEnsembleClassifier
from gpuimb.exceptions import ResamplingWarning
from gpuimb.extend import Blend, Take, check_sampler
from gpuimb.over_sampling import SMOTE, SVMSMOTE, GeometricSMOTE, RandomOverSampler
from gpuimb.over_sampling.base import BaseOverSampler
from gpuimb.regression import SMOGN
from gpuimb.under_sampling import OneSidedSelection, RandomUnderSampler, TomekLinks
from tests.cases import counts_may_miss, every_sampler, overlapping, resample, sampler_named
from tests.optional import Optional

pd, pl, pa, da, torch = map(Optional, ("pandas", "polars", "pyarrow", "dask.array", "torch"))
peer = Optional("imblearn.over_sampling")
X, y = overlapping(200, width=6)
SMOTED = SMOTE(random_state=0).fit_resample(X, y)[0]


@counts_may_miss
@every_sampler
def test_windows_are_resampled_as_flat_rows(name):
    windows = sampler_named(name).fit_resample(X.reshape(-1, 2, 3), y)[0]
    assert_array_equal(windows, sampler_named(name).fit_resample(X, y)[0].reshape(-1, 2, 3))


def test_windows_on_a_device(backend):
    assert_array_equal(
        resample(SMOTE(random_state=0), X.reshape(-1, 2, 3), y, backend)[0].reshape(-1, 6), SMOTED
    )


@pytest.mark.parametrize(
    "held", [np.asfortranarray, lambda a: torch.tensor(a), lambda a: da.from_array(a, (70, 1, 3))]
)
def test_windows_in_other_containers(held):
    windows = SMOTE(random_state=0).fit_resample(held(X.reshape(-1, 2, 3)), y)[0]
    assert_array_equal(
        np.asarray(getattr(windows, "numpy", lambda: windows)()), SMOTED.reshape(-1, 2, 3)
    )


TABLES = {
    "polars Array": lambda c: pl.DataFrame(c).cast({"v": pl.Array(pl.Float64, 4)}),
    "polars List": lambda c: pl.DataFrame(c),
    "lazy": lambda c: pl.LazyFrame(c),
    "Arrow": lambda c: pa.table(c),
    "Arrow, fixed": lambda c: pa.table(c | {"v": pa.array(c["v"], pa.list_(pa.float64(), 4))}),
    "pandas": lambda c: pd.DataFrame(c),
    "pandas, Arrow": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "cudf": lambda c: pytest.importorskip("cudf").DataFrame.from_arrow(pa.table(c)),
}


def cells(table, name):
    column = getattr(table, "collect", lambda: table)()[name]
    column = column.to_arrow() if hasattr(column, "to_cupy") else column
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


@pytest.mark.parametrize("kind", TABLES)
def test_a_column_of_vectors_is_blended(kind):
    table = TABLES[kind]({"a": X[:, 0], "v": X[:, 1:5].tolist(), "b": X[:, 5]})
    new = SMOTE(random_state=0).fit_resample(table, y)[0]
    assert_array_equal(np.c_[tuple(cells(new, name) for name in "avb")], SMOTED)


@pytest.mark.parametrize("kind", TABLES)
def test_a_missing_vector_stays_missing(kind):
    vectors = [None if i % 9 == 0 else v for i, v in enumerate(X[:, 1:5].tolist())]
    table = TABLES[kind]({"a": X[:, 0], "v": vectors})
    with pytest.raises(ValueError, match=r"missing values.*column 'v'"):
        SMOTE().fit_resample(table, y)
    plan = TableSampler(SMOTE(random_state=0), missing="ignore").plan(table, y)
    assert [not isinstance(v, list) for v in cells(plan.apply(table), "v")] == (
        plan.source % 9 == 0
    ).tolist()


def test_scaling_counts_a_vector_as_one_column():
    table = pl.DataFrame({"a": X[:, 0], "v": X[:, 1:]})
    scaled = np.c_[X[:, 0] / X[:, 0].std(), X[:, 1:] / np.linalg.norm(X[:, 1:].std(axis=0))]
    plan = TableSampler(SMOTE(random_state=0), scale=True).plan(table, y)
    assert_array_equal(plan.partner, SMOTE(random_state=0).plan(scaled, y).partner)


def test_no_new_row_mixes_groups_and_groups_draw_apart(backend):
    twice, labels = np.c_[np.tile(X, (2, 1)), np.repeat([7, 10**6], 200)], np.tile(y, 2)
    plan = GroupedSampler(SMOTE(random_state=0), by=-1).plan(backend(twice), backend(labels))
    rows = to_host(pickle.loads(pickle.dumps(plan)).apply(twice))
    assert_array_equal(rows[:400], twice)
    first, second = (rows[400:][rows[400:, -1] == group, :-1] for group in (7, 10**6))
    assert_array_equal(first, SMOTED[200:])
    assert len(first) == len(second)
    assert not np.isin(second, first).any()
    assert_array_equal(to_host(plan.source)[400:] // 200, to_host(plan.partner)[400:] // 200)


@pytest.mark.parametrize("sampler", [TomekLinks(), SMOTEENN(random_state=0), RandomUnderSampler()])
def test_each_group_is_resampled_as_if_alone(sampler):
    table = pd.DataFrame(X).assign(site=np.where(np.arange(200) % 2, "b", "a"))
    new, labels = GroupedSampler(sampler, "site").fit_resample(table, y)
    alone = sampler.fit_resample(X[::2], y[::2])
    assert_array_equal(np.bincount(labels[new.site == "a"]), np.bincount(alone[1]))
    if not isinstance(sampler, RandomUnderSampler):
        assert_array_equal(np.sort(new[new.site == "a"][0]), np.sort(alone[0][:, 0]))


def test_small_groups_grow_too_and_those_of_one_class_are_named():
    table = pl.DataFrame(
        {
            "month": np.minimum(np.arange(200) // 8, 3),
            "kind": np.where(X[:, 0] > 0, "p", "q"),
            "x": X[:, 1],
        }
    )
    sampler = GroupedSampler(TableSampler(SMOTE(random_state=0), scale=True), "month")
    labels = np.r_[[0] * 8, [0] * 7, 1, [0] * 5, [1] * 3, y[24:]]
    with pytest.warns(ResamplingWarning) as told:
        new, y_new = sampler.fit_resample(table.lazy(), labels)
    assert (len(told), sampler.skipped_groups_) == (2, [0])
    assert "1 of 4 groups" in str(told[-1].message)
    months = new.collect()["month"].to_numpy()
    assert [np.bincount(y_new[months == m]).tolist() for m in range(3)] == [[8], [7, 7], [5, 5]]


@counts_may_miss
def test_groups_on_dask():
    table, sampler = np.c_[np.arange(200) % 2, X], GroupedSampler(SMOTE(random_state=0), 0)
    assert_array_equal(
        sampler.fit_resample(da.from_array(table, (70, -1)), y)[0].compute(),
        sampler.fit_resample(table, y)[0],
    )


@pytest.mark.parametrize(
    "sampler", [RandomOverSampler(shrinkage=1), SVMSMOTE(), GeometricSMOTE(), SMOGN()]
)
def test_new_values_stay_in_range_or_are_reported(sampler):
    rng = np.random.RandomState(0)
    amounts = rng.exponential(size=(1000, 8)) * (rng.rand(1000, 8) < 0.7)
    target = np.exp(amounts[:, 0] + rng.randn(1000))
    target = target if isinstance(sampler, SMOGN) else target > 9
    with pytest.warns(ResamplingWarning, match="negative values in column.*clip=True"):
        loose = sampler.set_params(random_state=0, clip=False).fit_resample(amounts, target)
    held = sampler.set_params(clip=True).fit_resample(amounts, target)
    assert_allclose(held[0], np.clip(loose[0], 0, amounts.max(axis=0)))
    assert_allclose(held[1], np.clip(loose[1], target.min(), target.max()))


class Own(BaseOverSampler):
    def __init__(self, k=1, metric="euclidean", donor=None):
        super().__init__()
        self.k, self.metric, self.donor = k, metric, donor

    def choose(self, data, targets):
        rows = data.rows_of(1)
        partners = data.search.nearest(rows, rows, self.k).rows[:, 0]
        donors = self.donor and np.full((len(rows), 1), self.donor)
        return data.recipe(Take(data.rows), Blend(rows, partners, np.full(len(rows), 0.5), donors))


def test_ones_own_sampler_searches_by_its_metric():
    directions = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert_array_equal(Own(metric="cosine").plan(X, y).partner, Own().plan(directions, y).partner)


def test_its_mistakes_are_named():
    with pytest.raises(ValueError, match="5 neighbours among 3 rows"):
        Own(5).fit_resample(X, np.arange(200) < 3)
    with pytest.raises(ValueError, match=r"\(donors\) has row numbers outside"):
        TableSampler(Own(donor=-1), categorical=[0]).fit_resample(np.c_[y, X], y)


def test_the_checks_notice_wrong_counts_and_an_unused_metric():
    class Idle(BaseOverSampler):
        def choose(self, data, targets):
            return data.recipe(Take(data.rows))

    class Deaf(SMOTE):
        def choose(self, data, targets):
            return SMOTE(random_state=0).choose(data, targets)

    with pytest.raises(AssertionError, match="counts are not the targets"):
        check_sampler(Idle())
    with pytest.raises(AssertionError, match="ignores its metric"):
        check_sampler(Deaf())


@pytest.mark.parametrize(
    "hook", ["_generate_samples", "_make_samples", "_validate_estimator", "_check_X_y"]
)
def test_a_hook_that_would_be_skipped_is_refused(hook):
    with pytest.raises(TypeError, match=f"overrides {hook}"):
        type("Mine", (SMOTE,), {hook: lambda *_: None})().fit_resample(X, y)


@pytest.mark.parametrize("kind", [SMOTEENN, SMOTEIPF])
def test_the_peers_smote_can_be_the_first_step(kind):
    theirs, ours = (
        kind(smote=first(random_state=0), random_state=0) for first in (peer.SMOTE, SMOTE)
    )
    assert_array_equal(theirs.fit_resample(X, y)[0], ours.fit_resample(X, y)[0])


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SMOTE(sampling_strategy={1: 10**30}), "sampling_strategy.*limit"),
        (OneSidedSelection(n_seeds_S=10**12), "n_seeds_S.*100,000,000"),
        (SelfPacedEnsembleClassifier(n_bins=10**12), "n_bins.*1,000,000"),
        (EasyEnsembleClassifier(10**12), "n_estimators.*1,000,000"),
    ],
)
def test_huge_parameters_are_named_with_their_limit(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(X, y)
