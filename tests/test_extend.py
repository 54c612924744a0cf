"""A sampler written outside gpuimb gets everything that ours get."""

from numbers import Integral
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils._param_validation import Interval, StrOptions

from gpuimb import combine
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.compose import TableSampler
from gpuimb.extend import Blend, Take, check_sampler
from gpuimb.over_sampling.base import BaseOverSampler
from gpuimb.under_sampling.base import BaseUnderSampler
from tests.cases import counts_may_miss, overlapping, resample, sampler_named
from tests.definitions import neighbours
from tests.optional import Optional

pd = Optional("pandas")
X, y = overlapping()


class Midpoints(BaseOverSampler):
    def choose(self, data, targets):
        blocks = [Take(data.rows)]
        for code, n in targets.items():
            rows = data.rows_of(code)
            nearest = data.search.nearest(rows, rows, 1).rows[:, 0]
            turn = data.xp.arange(n) % len(rows)
            blocks.append(Blend(rows[turn], nearest[turn], data.xp.full(n, 0.5)))
        return data.recipe(*blocks)


def midpoints(X, y):
    rare = X[y == 1]
    middles = rare + 0.5 * (rare[neighbours(rare, 1)[:, 0]] - rare)
    return np.r_[X, np.resize(middles, (len(y) - 2 * y.sum(), X.shape[1]))]


def test_its_rows_on_every_back_end(backend):
    assert_array_equal(resample(Midpoints(), X, y, backend)[0], midpoints(X, y))


def test_it_passes_the_checks_and_they_include_frames_and_dask():
    pytest.importorskip("distributed")
    assert {"a pandas frame", "a Dask array", "sparse input"} <= set(check_sampler(Midpoints()))


def test_the_checks_include_a_gpu(gpu):
    assert "a GPU" in check_sampler(Midpoints())


@counts_may_miss
@pytest.mark.parametrize("name", ["SMOTEENN", "NearMiss-3", "CondensedNearestNeighbour"])
def test_ours_pass_the_same_checks(name):
    assert len(check_sampler(sampler_named(name))) >= 6


def test_a_blend_with_no_donors_takes_its_sources_categories():
    table = pd.DataFrame(X).assign(kind=np.resize(list("abc"), len(X)))
    sampler = TableSampler(Midpoints())
    new, plan = sampler.fit_resample(table, y)[0], sampler.plan(table, y)
    assert new.kind.tolist() == table.kind[plan.source].tolist()
    codes = np.c_[X, np.arange(len(X)) % 3]
    plan = TableSampler(Midpoints(), categorical=[5]).plan(codes, y)
    assert_array_equal(plan.apply(codes)[:, 5], codes[plan.source, 5])


def test_it_can_be_the_first_step_of_smoteenn(backend):
    grown = Midpoints().fit_resample(X, y)
    expected = under.EditedNearestNeighbours(sampling_strategy="all").fit_resample(*grown)[0]
    assert_array_equal(resample(combine.SMOTEENN(smote=Midpoints()), X, y, backend)[0], expected)


def test_an_under_sampler_gets_sample_indices():
    class FirstRows(BaseUnderSampler):
        def choose(self, data, targets):
            return data.recipe(*(Take(data.rows_of(c)[: targets.get(c)]) for c in (0, 1)))

    sampler = FirstRows()
    assert_array_equal(sampler.fit_resample(X, y)[0], X[sampler.sample_indices_])


MISTAKES = {
    "Return data.recipe": lambda data: [Take(data.rows)],
    "outside 0 to 199": lambda data: data.recipe(Take(data.rows + 1)),
    "makes one from a mask": lambda data: data.recipe(Take(data.codes == 1)),
    "one of each": lambda data: data.recipe(Blend(data.rows, data.rows, data.xp.ones(3))),
    "every one finite": lambda data: data.recipe(Blend(data.rows, data.rows, data.rows * np.nan)),
    "The search has row numbers": lambda data: data.search.nearest(data.rows - 1, data.rows, 1),
    "one radius": lambda data: data.search.count_within(data.rows, data.rows, data.xp.ones(3), 1),
    "Lower k": lambda data: data.recipe(
        Take(data.search.nearest(data.rows, data.rows[:1], 2)[1][:, 1])
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_before_any_kernel_reads_it(backend, message):
    class Mistaken(BaseOverSampler):
        def choose(self, data, targets):
            return MISTAKES[message](data)

    with pytest.raises((TypeError, ValueError), match=message):
        resample(Mistaken(), X, y, backend)


def test_the_checks_notice_a_sampler_that_ignores_its_seed():
    class Unseeded(BaseUnderSampler):
        def choose(self, data, targets):
            return data.recipe(Take(np.random.default_rng().permutation(len(data.rows))))

    with pytest.raises(AssertionError, match="other rows with a second call"):
        check_sampler(Unseeded())


class Shifted(over.SMOTE):
    """As it would be written for imbalanced-learn."""

    _parameter_constraints: ClassVar = {
        **over.SMOTE._parameter_constraints,
        "shift": [Interval(Integral, 0, None, closed="left")],
        "k_neighbors": [StrOptions({"auto"})],
    }

    def __init__(self, shift=100, k_neighbors="auto"):
        super().__init__(k_neighbors=k_neighbors)
        self.shift = shift

    def _fit_resample(self, X, y):
        X_new, y_new = over.SMOTE(random_state=0).fit_resample(X, y)
        return X_new + self.shift, y_new


@pytest.mark.parametrize("combined", [combine.SMOTEENN, combine.SMOTETomek])
def test_a_subclasss_own_code_runs_inside_a_combined_sampler(combined):
    sampler = combined(smote=Shifted())
    expected = combined(random_state=0).fit_resample(X, y)[0] + 100
    assert_array_equal(sampler.fit_resample(X, y)[0], expected)
    assert not hasattr(sampler, "plan")
    with pytest.raises(ValueError, match="defines choose"):
        TableSampler(Shifted()).fit_resample(X, y)


def test_a_subclasss_constraints_are_checked_in_the_place_of_ours():
    with pytest.raises(ValueError, match="'shift' parameter of Shifted"):
        Shifted(-1).fit_resample(X, y)
    with pytest.raises(ValueError, match="'k_neighbors' parameter of Shifted"):
        Shifted(k_neighbors=3).fit_resample(X, y)
