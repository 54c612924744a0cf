"""What every sampler of our own design keeps, whatever the data, with no option set."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline as make_plain_pipeline
from sklearn.preprocessing import StandardScaler

import gpuimb
from gpuimb import multilabel, regression
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.combine import SMOTEIPF
from gpuimb.compose import GroupedSampler, TableSampler
from gpuimb.pipeline import make_pipeline
from tests.cases import counts_may_miss, heavy_tailed, overlapping, tagged

hypothesis, pd = pytest.importorskip("hypothesis"), pytest.importorskip("pandas")
st = hypothesis.strategies
pytestmark = counts_may_miss

FOR_CLASSES = [
    over.WKSMOTE(),
    over.GeometricSMOTE(),
    over.SafeLevelSMOTE(),
    over.ProWSyn(),
    over.PolynomialFitSMOTE(),
    SMOTEIPF(n_folds=3, patience=1),
    under.ImportanceUnderSampler(0.9),
]
FOR_LABEL_SETS = [multilabel.MLROS(), multilabel.MLRUS(90), multilabel.MLSMOTE(1)]
FOR_QUANTITIES = [regression.RandomSampler(), regression.SMOTER(), regression.SMOGN()]
COLUMNS = {
    "share": lambda z: 1 / (1 + np.exp(-3 * z)),
    "amount": lambda z: np.exp(2 * z).astype(np.float32),
    "count": lambda z: np.rint(np.exp(z)).astype(np.int16),
    "flag": lambda z: (z > 0.5).astype(np.uint8),
}
tables = hypothesis.given(
    seed=st.integers(0, 999), kinds=st.lists(st.sampled_from(list(COLUMNS)), min_size=2, max_size=4)
)


def table_of(seed, kinds, n=300):
    """With a shuffled index and an id, and a score that the columns partly tell."""
    rng = np.random.RandomState(seed)
    z = rng.randn(n, len(kinds))
    columns = {f"{kind} {j}": COLUMNS[kind](z[:, j]) for j, kind in enumerate(kinds)}
    table = pd.DataFrame(columns, rng.permutation(n)).assign(row_id=np.arange(n))
    return table, z.sum(axis=1) + rng.randn(n)


def resampled(sampler, seed, table, y):
    """The ids of the new rows' sources, and the new y. Every value must be in range."""
    sampler = TableSampler(clone(sampler).set_params(random_state=seed))
    new, y_new = sampler.fit_resample(table, y)
    assert_array_equal(new.row_id, sampler.plan(table, y).source)
    assert new.index.equals(pd.RangeIndex(len(new)))
    assert new.dtypes.equals(table.dtypes)
    assert (new.min() >= table.min()).all()
    assert (new.max() <= table.max()).all()
    return new.row_id.to_numpy(), y_new


@pytest.mark.parametrize("sampler", FOR_CLASSES, ids=lambda s: type(s).__name__)
@hypothesis.settings(max_examples=8)
@tables
def test_classes(sampler, seed, kinds):
    table, score = table_of(seed, kinds)
    y = np.searchsorted(np.quantile(score, [0.7, 0.85, 0.94][seed % 3 :]), score)
    ids, y_new = resampled(sampler, seed, table, y)
    assert_array_equal(y_new, y[ids])
    before, after = np.bincount(y), np.bincount(y_new, minlength=y.max() + 1)
    assert after.min() >= before.min()


@pytest.mark.parametrize("sampler", FOR_LABEL_SETS, ids=lambda s: type(s).__name__)
@hypothesis.settings(max_examples=8)
@tables
def test_label_sets(sampler, seed, kinds):
    table, score = table_of(seed, kinds)
    ranks = (score[:, None] + np.random.RandomState(seed).randn(300, 5) * 3).argsort(0).argsort(0)
    y = (ranks < [200, 90, 30, 9, 2 + seed % 5]).astype(int)
    ids, y_new = resampled(sampler, seed, table, y)
    first = np.unique(ids, return_index=True)[1]
    assert_array_equal(y_new[first], y[ids[first]])
    assert set(np.flatnonzero(y[:, -1])) <= set(ids)
    assert y_new.sum(axis=0).min() >= y[:, -1].sum()


@pytest.mark.parametrize("sampler", FOR_QUANTITIES, ids=lambda s: type(s).__name__)
@hypothesis.settings(max_examples=8)
@tables
def test_quantities(sampler, seed, kinds):
    table, score = table_of(seed, kinds)
    y = np.exp(score) if seed % 2 else np.clip(np.rint(4 + np.sinh(score / 2.2)), 1, 7)
    relevance = regression.relevance(y) if seed % 2 else np.abs(y - 4) / 3
    sampler = sampler if seed % 2 else clone(sampler).set_params(relevance=lambda v: abs(v - 4) / 3)
    ids, y_new = resampled(sampler, seed, table, y)
    rare = np.flatnonzero(relevance > 0.5)
    assert set(zip(rare, y[rare], strict=True)) <= set(zip(ids, y_new, strict=True))
    assert y.min() <= y_new.min() <= y_new.max() <= y.max()


def sites():
    """Three sites, of which the last is nine tenths positive, though positives are rare in all."""
    rng, site = np.random.RandomState(0), np.repeat([0, 1, 2], [1500, 1500, 200])
    y = (rng.rand(3200) < np.array([0.05, 0.05, 0.9])[site]).astype(int)
    return np.c_[site, rng.randn(3200, 2)], y


def test_which_class_is_rare_is_decided_over_all_groups():
    X, y = sites()
    shrunk = GroupedSampler(under.RandomUnderSampler(random_state=0), 0).fit_resample(X, y)[1]
    grown = GroupedSampler(over.SMOTE(random_state=0), 0).fit_resample(X, y)[1]
    assert shrunk.sum() == y.sum() < len(shrunk) < len(y) / 4
    assert (grown == 0).sum() == (y == 0).sum() < grown.sum() + 200


def test_it_is_an_error_if_no_group_can_be_resampled():
    X, y = sites()
    with pytest.raises(ValueError, match="none of the 2 groups"):
        GroupedSampler(over.SMOTE(), 0).fit_resample(np.c_[y, X], y)


def test_threads_that_share_a_sampler_get_their_own_rows():
    (X, y), sampler = sites(), GroupedSampler(over.SMOTE(random_state=0), 0)

    def rows(first):
        return sampler.fit_resample(X[first:], y[first:])[0].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rows, range(60))) == list(map(rows, range(60)))


@pytest.mark.parametrize("setting", ["auto", True, False])
def test_labels_line_up_with_a_frame_that_was_split(setting):
    X, y = overlapping()
    frame = pd.DataFrame(X).assign(truth=y).sample(150, random_state=0)
    with gpuimb.config_context(keep_index=setting):
        new, y_new = under.TomekLinks().fit_resample(frame, frame.truth.to_numpy())
    joined = frame.truth.loc[new.index] if setting is True else new.assign(y=pd.Series(y_new)).y
    assert_array_equal(joined, new.truth)


def test_a_resampling_pipeline_is_refused_as_a_step_that_cannot_pass_on_its_y():
    inner = make_pipeline(regression.SMOTER(random_state=0), StandardScaler())
    with pytest.raises(ValueError, match="fit_resample"):
        make_plain_pipeline(inner, Ridge()).fit(*heavy_tailed())


def test_a_series_of_vectors_is_a_table():
    X, y = overlapping()
    new = over.SMOTE(random_state=0).fit_resample(pd.Series(list(X), name="vector"), y)[0]
    assert new.name == "vector"
    assert_array_equal(np.stack(new), over.SMOTE(random_state=0).fit_resample(X, y)[0])


def test_settings_without_end_are_refused():
    with pytest.raises(ValueError, match="theta"):
        over.ProWSyn(theta=np.inf).fit_resample(*overlapping())
    with pytest.raises(MemoryError, match="rows"):
        multilabel.MLROS(1e6, stop_at_mean=False).fit_resample(*tagged(3_000_000))
