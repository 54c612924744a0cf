"""The regression samplers, against slow versions that follow their definitions line by line."""

from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import PchipInterpolator
from scipy.spatial.distance import cdist

from gpuimb._core.arrays import to_host
from gpuimb.compose import TableSampler
from gpuimb.regression import SMOGN, SMOTER, RandomSampler, relevance
from tests.cases import heavy_tailed, resample
from tests.optional import Optional

pd = Optional("pandas")
X, y = heavy_tailed()


def slow_relevance(y):
    ordered = sorted(y)
    depth = (len(y) + 3) // 2 / 2 - 1  # Tukey's hinges, counted from either end
    low, high = (
        (side[int(np.floor(depth))] + side[int(np.ceil(depth))]) / 2
        for side in (ordered, ordered[::-1])
    )
    inside = [v for v in y if low - 1.5 * (high - low) <= v <= high + 1.5 * (high - low)]
    median, scores = np.median(y), []
    for value in y:
        whisker, end = (min(inside), min(y)) if value < median else (max(inside), max(y))
        t = min((value - median) / (whisker - median), 1)
        scores.append(0 if whisker == end else 3 * t**2 - 2 * t**3)
    return np.array(scores)


def slow_runs(y):
    rare = slow_relevance(y) >= 0.5
    return [np.sort(list(run)) for _, run in groupby(np.argsort(y), key=rare.__getitem__)]


def slow_resampling(y, grow, rng):
    """The rows kept, and what `grow` makes. Every run ends with an equal share."""
    runs, kept, new = slow_runs(y), [], []
    for number, run in enumerate(runs):
        share = len(y) // len(runs) + (number < len(y) % len(runs))
        kept += list(rng.permutation(run)[:share] if share < len(run) else run)
        if share > len(run):
            new += grow(run, share - len(run), rng)
    return sorted(kept), new


def slow_pairs(run, n, rng, metric="euclidean", k=5):
    sources = [*list(run) * (n // len(run)), *rng.permutation(run)[: n % len(run)]]
    pairs = []
    for seed, slot, gap in zip(sources, rng.randint(0, k, n), rng.random_sample(n), strict=True):
        others = run[run != seed]
        pairs.append((seed, others[np.argsort(cdist(X[[seed]], X[others], metric)[0])[slot]], gap))
    return pairs


@pytest.mark.parametrize("n", [200, 201, 202, 203])
@pytest.mark.parametrize("shape", [np.sinh, np.exp, lambda v: -np.exp(v), np.tanh])
def test_relevance_follows_the_box_plot(n, shape):
    values = shape(np.random.RandomState(n).randn(n))
    assert_allclose(relevance(values), slow_relevance(values), atol=1e-12)


def test_relevance_at_other_values_and_through_given_points(backend):
    assert_array_equal(relevance(backend(y), at=backend(y[:9])), relevance(y)[:9])
    points, between = np.array([(0, 0), (1, 0.2), (3, 0.7), (4, 1)]), np.linspace(1, 3, 9)
    curve = PchipInterpolator(*points.T)(between)
    assert_allclose(relevance(between, points=points[::-1]), curve)
    assert relevance([-5, 0, 4, 9], points=points).tolist() == [0, 0, 1, 1]


def test_mostly_zero_targets_make_every_other_value_rare():
    claims = np.r_[np.zeros(90), -4, np.arange(1, 10)]
    assert_array_equal(relevance(claims), claims != 0)


def test_random_sampler(backend):
    def copies(run, n, rng):
        return list(run[rng.randint(0, len(run), n)])

    rows = np.concatenate(slow_resampling(y, copies, np.random.RandomState(1)))
    sampler = RandomSampler(random_state=1)
    X_new, y_new = resample(sampler, X, y, backend)
    assert_array_equal(X_new, X[rows])
    assert_array_equal(y_new, y[rows])
    assert_array_equal(sampler.sample_indices_, rows)
    lows, highs, rare, sizes = zip(*sampler.runs_, strict=True)
    assert rare == (True, False, True)
    assert list(zip(lows, highs, sizes, strict=True)) == [
        (y[run].min(), y[run].max(), len(run)) for run in slow_runs(y)
    ]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_smoter(backend, metric):
    kept, pairs = slow_resampling(y, lambda *a: slow_pairs(*a, metric), np.random.RandomState(1))
    outputs = resample(SMOTER(metric=metric, random_state=1), X, y, backend)
    for ours, given in zip(outputs, (X, y), strict=True):
        new = [given[seed] + gap * (given[partner] - given[seed]) for seed, partner, gap in pairs]
        assert_allclose(ours, np.concatenate([given[kept], new]))


def test_smogn_blends_only_with_near_partners(backend):
    def grow(run, n, rng):
        near, far = [], []
        for seed, partner, gap in slow_pairs(run, n, rng):
            is_near = np.linalg.norm(X[seed] - X[partner]) < np.median(cdist(X[[seed]], X[run])) / 2
            (near if is_near else far).append((seed, partner, gap) if is_near else (seed, -1, 0))
        rng.randint(0, 2**63, len(far), np.int64)  # the noise's draws
        assert near
        assert far
        return near + far

    kept, new = slow_resampling(y, grow, np.random.RandomState(1))
    plan = SMOGN(random_state=1).plan(backend(X), backend(y))
    made = np.stack([to_host(part) for part in (plan.source, plan.partner, plan.gap)], axis=1)
    assert_array_equal(made, [(row, -1, 0) for row in kept] + new)


@pytest.mark.parametrize(("shrink", "perturbation"), [(1, 0.02), (1, 0.3), (1e-3, 0.02)])
def test_smogn_noise_is_independent_and_gaussian_with_the_papers_spread(shrink, perturbation):
    wide = np.random.RandomState(0).randn(len(y), 8) * np.linspace(1, 3, 8) * shrink
    sampler = SMOGN(sampling_strategy=[0, 1, 6000], perturbation=perturbation, random_state=0)
    plan, run = sampler.plan(wide, y), slow_runs(y)[2]
    noisy, table = plan.is_synthetic & (plan.partner < 0), np.c_[wide, y]
    sources = plan.source[noisy]
    reach = np.median(cdist(wide[sources], wide[run]), axis=1, keepdims=True) / 2
    steps = np.c_[plan.apply(wide), plan.labels][noisy] - table[sources]
    z = steps / table[run].std(axis=0) / np.minimum(reach, perturbation)
    assert len(z) > 4000
    assert_allclose(np.cov(z.T), np.eye(9), atol=0.07)
    assert stats.kstest(z.ravel(), "norm").statistic < 0.01


def test_smogns_sampled_median_nearly_agrees_with_the_true_one():
    many, target = heavy_tailed(8000, width=12)
    options = {"sampling_strategy": [0, 1, 3000], "random_state": 0}
    # Both draw the same pairs, before SMOGN draws its sample.
    pairs, ours = SMOTER(**options).plan(many, target), SMOGN(**options).plan(many, target)
    sources, partners = pairs.source[pairs.is_synthetic], pairs.partner[pairs.is_synthetic]
    run = np.unique(sources)
    reach = np.median(cdist(many[sources], many[run]), axis=1) / 2
    is_near = np.linalg.norm(many[sources] - many[partners], axis=1) < reach
    assert len(run) > 500
    assert 0.2 < is_near.mean() < 0.8
    assert 0.93 < (np.isin(pairs.gap[pairs.is_synthetic], ours.gap) == is_near).mean() < 1


def test_smogn_leaves_a_constant_large_integer_alone(backend):
    table = np.c_[np.rint(X * 1000).astype(np.int64), np.full(len(X), 2**60 + 1)]
    assert set(resample(SMOGN(random_state=0), table, y, backend)[0][:, -1]) == {2**60 + 1}


@pytest.mark.parametrize("kind", [SMOTER, SMOGN])
def test_categories_come_from_either_parent_or_for_noise_from_the_run(kind):
    table = pd.DataFrame(X).assign(row=[str(row) for row in range(len(X))])
    plan = TableSampler(kind(sampling_strategy=[0, 1, 3000], random_state=0)).plan(table, y)
    donor, blended = plan.apply(table)["row"].astype(int).to_numpy(), plan.partner >= 0
    assert ((donor == plan.source) | (donor == plan.partner))[blended].all()
    assert 0.4 < (donor == plan.source)[blended].mean() < 0.6
    noisy = plan.is_synthetic & ~blended
    assert set(donor[noisy]) == (set(slow_runs(y)[2]) if kind is SMOGN else set())
    assert (donor == plan.source)[noisy].sum() <= 0.2 * noisy.sum()


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [50, 50]),
        ({"sampling_strategy": "extreme"}, [20, 80]),
        ({"sampling_strategy": [80, 33]}, [80, 33]),
    ],
)
@pytest.mark.parametrize(
    "rarity",
    [
        {"relevance": lambda y: y >= 80},
        {"relevance": [(70, 0), (90, 1)]},
        {"relevance": [(70, 0), (80, 1)], "threshold": 1},
    ],
)
def test_sizes_and_ways_to_say_what_is_rare(options, sizes, rarity):
    sampler = RandomSampler(**options, **rarity)
    _, y_new = sampler.fit_resample(X[:100], np.arange(100))
    assert np.bincount(y_new >= 80).tolist() == sizes
    assert sampler.sampling_strategy_ == {(0, 79): sizes[0], (80, 99): sizes[1]}


def test_integer_targets_round_and_originals_never_change():
    whole = np.rint(y * 100).astype(np.int64) * 2**45 + 1
    plan = SMOTER(random_state=0).plan(X, whole)
    old = ~plan.is_synthetic
    assert_array_equal(plan.labels[old], whole[plan.source[old]], strict=True)
    exact = whole[plan.source] + plan.gap * (whole[plan.partner] - whole[plan.source])
    assert_allclose(plan.labels, exact, rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ({}, np.arange(len(y)), r"no rare region.*no outliers.*\[\(99.5, 0\), \(199, 1\)\]"),
        ({"relevance": [(0, 0), (1, 0.3)]}, y, "no rare region.*0.3, under threshold=0.5"),
        ({"relevance": np.ones_like}, y, "no common region"),
        ({}, y * 0 + 7, "constant: every value is 7"),
        ({}, np.r_[y[2:], np.nan, np.nan], "2 missing values"),
        ({}, [*y[1:], None], "1 missing values"),
        ({}, np.r_[y[1:], np.inf], "infinite"),
        ({}, y.astype(str), "'text', not a number.*gpuimb.over_sampling"),
        ({}, np.c_[y, y], "2 columns.*gpuimb.multilabel"),
        ({}, y[1:], "200 rows but y has 199"),
        ({"relevance": lambda y: y}, y, "number from 0 to 1 for each"),
        ({"relevance": lambda y: 1}, y, r"shape \(\)"),
        ({"relevance": [(0, 0), (0, 1)]}, y, "distinct finite values"),
        ({"relevance": [(0, 0), (1, 2)]}, y, "from 0 to 1"),
        ({"relevance": [1, 2]}, y, "pairs"),
        ({"sampling_strategy": [5, 5]}, y, "2 sizes, and y has 3 runs"),
        ({"sampling_strategy": 0.5}, y, "'balance' or 'extreme' or a list of row counts"),
        ({"threshold": 0}, y, "threshold must be"),
        ({"k_neighbors": 60}, y, r"rare run of y from .* too few for k_neighbors=60\. Lower"),
    ],
)
def test_bad_input(options, target, message):
    for sampler in SMOGN(**options), TableSampler(SMOTER(**options)):
        with pytest.raises(ValueError, match=message):
            sampler.fit_resample(X, target)
