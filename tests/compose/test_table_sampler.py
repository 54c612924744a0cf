"""Mixed tables: categories are real categories, ids come from the source row, gaps are opt-in."""

from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuimb import combine
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._inputs.scaling import moments
from gpuimb.backend.matrix import Dense
from gpuimb.compose import TableSampler
from tests import definitions
from tests.cases import counts_may_miss, every_sampler, overlapping, resample, sampler_named
from tests.conftest import running_on
from tests.containers.kinds import description_of, library
from tests.optional import Optional

pd = Optional("pandas")
pytestmark = counts_may_miss
N = 120
FRAMES = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: library("polars").from_pandas(frame),
    "arrow": lambda frame: library("pyarrow").Table.from_pandas(frame),
    "cudf": lambda frame: library("cudf").from_pandas(frame),
}


@pytest.fixture(params=[*list(FRAMES)[:-1], pytest.param("cudf", marks=pytest.mark.cuda)])
def convert(request):
    with running_on("cuda" if request.param == "cudf" else "cpu"):
        yield FRAMES[request.param]


def as_pandas(frame):
    return frame.to_pandas() if hasattr(frame, "to_pandas") else frame


def table(gaps=False):
    (X, y), rng = overlapping(N), np.random.RandomState(0)
    frame = pd.DataFrame(
        {
            "id": 2**60 + np.arange(N),
            "when": pd.date_range("2024-01-01", periods=N, freq="h"),
            "amount": 100 * X[:, 0],
            "ratio": X[:, 1].astype(np.float32),
            "visits": pd.array(np.rint(9 * X[:, 2]), "Int32"),
            "shop": rng.choice(["north", "south", "web"], N),
            "card": pd.Categorical(rng.choice(["a", "b"], N), ["b", "unused", "a"]),
            "new": X[:, 3] > 0,
        }
    )
    for name in ["amount", "visits", "shop", "when"] if gaps else []:
        frame.loc[rng.rand(N) < 0.2, name] = None
    return frame, y


@every_sampler
def test_every_sampler_takes_a_raw_table(convert, name):
    frame, y = table(gaps=True)
    sampler = TableSampler(sampler_named(name), passthrough="id", scale=True, missing="ignore")
    new, _ = sampler.fit_resample(convert(frame), y)
    assert description_of(new) == description_of(convert(frame))
    plan, new, given = sampler.plan(frame, y), as_pandas(new), as_pandas(convert(frame))
    sources = given.iloc[plan.source].reset_index(drop=True)
    new, copied = new.reset_index(drop=True), ~plan.is_synthetic
    assert new[copied].astype(object).equals(sources[copied].astype(object))
    assert new[["id", "when"]].equals(sources[["id", "when"]])
    assert new[["amount", "visits"]].isna().equals(sources[["amount", "visits"]].isna())
    assert set(new.shop.dropna()) <= set(frame.shop)
    assert_array_equal(new.amount, plan.apply(frame).amount)


@pytest.mark.parametrize("scale", [False, True])
def test_distance_and_new_categories_follow_the_definition(backend, scale):
    frame, y = table()
    sampler = TableSampler(over.SMOTE(random_state=0), passthrough=["id"], scale=scale)
    plan = sampler.plan(frame, y)
    numbers, categories = frame.iloc[:, 2:5].to_numpy(float), frame.iloc[:, 5:].to_numpy()
    numbers = numbers / numbers.std(axis=0) if scale else numbers
    distances = definitions.squared_distances(numbers, numbers)
    distances += np.median(numbers.std(axis=0)) ** 2 * (categories[:, None] != categories).sum(
        axis=2
    )
    around = definitions.ranked(distances, plan.source[N:], np.flatnonzero(y), 5)
    assert (around == plan.partner[N:, None]).any(axis=1).all()
    for voters, chosen in zip(
        categories[around], plan.apply(frame).iloc[N:, 5:].to_numpy(), strict=True
    ):
        votes = (voters[:, None] == voters).sum(axis=1).max(axis=0)
        assert_array_equal((voters == chosen).sum(axis=0), votes)


def test_a_partners_gap_leaves_the_sources_value(backend):
    X, y = overlapping(N)
    X[np.random.RandomState(0).rand(*X.shape) < 0.3] = np.nan
    sampler = TableSampler(over.SMOTE(random_state=0), missing="ignore")
    new, plan = resample(sampler, X, y, backend)[0][N:], sampler.plan(X, y)
    start, end = X[plan.source[N:]], X[plan.partner[N:]]
    assert_array_equal(
        new, np.where(np.isnan(end), start, start + plan.gap[N:, None] * (end - start))
    )


def test_a_numeric_table_gets_the_plain_samplers_rows(backend):
    X, y = overlapping(N)
    expected = resample(sampler_named("SMOTEENN"), X, y)[0]
    assert_array_equal(
        resample(TableSampler(sampler_named("SMOTEENN")), X, y, backend)[0], expected
    )


def test_integer_codes_can_be_named_as_categories(backend):
    X, y = overlapping(N)
    X[:, 1] = np.where(X[:, 1] > 0, 7, 900)
    new = resample(TableSampler(over.SMOTE(), categorical=[1]), X, y, backend)[0]
    assert set(new[:, 1]) == {7, 900}


def test_decimals_time_zones_and_lists():
    frame, y = table()
    pa = library("pyarrow")
    given = pa.table(
        {
            "price": pa.array([Decimal(f"{v:.2f}") for v in frame.amount], pa.decimal128(9, 2)),
            "when": pa.array(frame.when.dt.tz_localize("UTC")),
            "tags": [[i] * (1 + i % 2) for i in range(N)],
        }
    )
    for rows in given, given.to_pandas(), library("polars").from_arrow(given):
        with pytest.raises(ValueError, match=r"'tags'.*passthrough"):
            TableSampler(over.SMOTE()).fit_resample(rows, y)
        new, _ = TableSampler(over.SMOTE(), passthrough=["tags"]).fit_resample(rows, y)
        assert description_of(new) == description_of(rows)
        prices = as_pandas(new).price
        assert prices[:N].tolist() == given["price"].to_pylist()
        assert {price.as_tuple().exponent for price in prices} == {-2}


@pytest.mark.parametrize(
    "sampler", [over.SMOTENC("auto"), combine.SMOTEENN(smote=over.SMOTENC("auto"))], ids=repr
)
def test_smotenc_finds_text_and_boolean_columns(convert, sampler):
    frame, y = table()
    given = convert(frame.drop(columns=["id", "when"]))
    new, _ = sampler.fit_resample(given, y)
    assert description_of(new) == description_of(given)
    assert getattr(sampler, "smote_", sampler).categorical_features_.tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, r"missing values.*'amount' \(\d+\).*missing='ignore'"),
        ({"passthrough": ["amount", "visits"]}, r"'shop' \(\d+\).*missing='ignore'"),
        ({"passthrough": ["nope"]}, "'nope', which is no column"),
        ({"passthrough": ["id"], "categorical": ["id"]}, "both have column 'id'"),
        ({"passthrough": range(8)}, "Every column"),
        ({"sampler": under.ClusterCentroids(voting="soft"), "missing": "ignore"}, "voting='hard'"),
    ],
)
def test_bad_requests(parameters, message):
    with pytest.raises(ValueError, match=message):
        TableSampler(**{"sampler": over.SMOTE(), **parameters}).fit_resample(*table(gaps=True))


def test_moments_of_constant_offset_and_missing_columns(backend):
    noise = np.random.default_rng(0).standard_normal(100_003)
    gaps = np.where(np.arange(len(noise)) % 3, noise, np.nan)
    X = np.c_[0 * noise + 0.1, 0 * noise - 1e149 / 3, 1.7e12 + noise, gaps, np.nan * noise]
    mean, spread = moments(Dense(backend(X)))
    assert (mean[[0, 1, 4]].tolist(), spread[[0, 1, 4]].any()) == ([0.1, -1e149 / 3, 0], False)
    np.testing.assert_allclose(spread[2:4], [(X[:, 2] - 1.7e12).std(), np.nanstd(gaps)], 2e-9)
    np.testing.assert_allclose(mean[2:4] - [1.7e12, 0], [noise.mean(), np.nanmean(gaps)], 0, 2e-3)
