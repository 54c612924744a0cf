"""Five methods, each beside a slow and obvious version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp
from sklearn.tree import DecisionTreeClassifier

from gpuimb.combine import SMOTEIPF
from gpuimb.extend import check_sampler
from gpuimb.over_sampling import SMOTE, GeometricSMOTE, PolynomialFitSMOTE, ProWSyn, SafeLevelSMOTE
from tests.cases import overlapping

X, y = overlapping(300)
OWN, OTHERS = np.flatnonzero(y == 1), np.flatnonzero(y == 0)
APART = cdist(X, X) + np.diag(np.full(300, np.inf))
MANY = {"sampling_strategy": {1: 6000}, "random_state": 0}


def new_rows(sampler):
    plan = sampler.plan(X, y)
    return plan.apply(X)[300:], plan.source[300:], plan.partner[300:], plan.gap[300:]


@pytest.mark.parametrize("kind", [GeometricSMOTE, SafeLevelSMOTE, ProWSyn, PolynomialFitSMOTE])
def test_they_pass_the_checks_that_anyones_must(kind):
    assert "counts" in check_sampler(kind())


@pytest.mark.parametrize("strategy", ["minority", "majority", "combined"])
def test_geometric_surface_points(strategy):
    _, sources, surfaces, _ = new_rows(GeometricSMOTE(selection_strategy=strategy, **MANY))
    for source in OWN:
        own, other = OWN[APART[source, OWN].argsort()[:5]], OTHERS[APART[source, OTHERS].argmin()]
        nearer = np.where(APART[source, own] > APART[source, other], other, own)
        assert set(surfaces[sources == source]) == {
            *{"minority": own, "majority": [other], "combined": nearer}[strategy]
        }


@pytest.mark.parametrize(("cut", "flat"), [(1, 0), (0, 0), (-0.6, 0.5), (0.7, 1)])
def test_geometric_points_fill_the_ball_as_the_paper_draws_them(cut, flat):
    rows, sources, surfaces, _ = new_rows(GeometricSMOTE(5, cut, flat, **MANY))
    axes, rng, drawn = X[surfaces] - X[sources], np.random.RandomState(1), []
    along = ((rows - X[sources]) * axes).sum(axis=1) / (axes**2).sum(axis=1)
    across = np.linalg.norm(rows - X[sources] - along[:, None] * axes, axis=1) / np.linalg.norm(
        axes, axis=1
    )
    while len(drawn) < 3000:
        if np.linalg.norm(point := rng.uniform(-1, 1, 5)) <= 1:
            point[0] *= -1 if abs(cut - point[0]) > 1 else 1
            drawn.append((point[0], (1 - flat) * np.linalg.norm(point[1:])))
    for ours, theirs in zip((along, across.round(9)), np.transpose(drawn), strict=True):
        assert ks_2samp(ours, theirs).pvalue > 1e-3


def test_safe_level_gaps():
    levels = y[APART.argsort(axis=1)[:, :5]].sum(axis=1)
    _, sources, partners, gaps = new_rows(SafeLevelSMOTE(**MANY))
    near = [(row, other) for row in OWN for other in OWN[APART[row, OWN].argsort()[:5]]]
    assert set(zip(sources, partners, strict=True)) == {
        (a, b) for a, b in near if levels[a] + levels[b]
    }
    for own, other in set(zip(levels[sources], levels[partners], strict=True)):
        low, high = (
            (0, 0) if not other else (0, other / own) if own >= other else (1 - own / other, 1)
        )
        drawn = gaps[(levels[sources] == own) & (levels[partners] == other)]
        assert_allclose([drawn.min(), drawn.max()], [low, high], atol=0.4 * (high - low))
        assert low - 1e-12 <= drawn.min() <= drawn.max() <= high + 1e-12


def test_safe_level_refuses_when_no_row_is_safe():
    with pytest.raises(ValueError, match="cannot grow"):
        SafeLevelSMOTE(1).fit_resample(np.arange(30.0)[:, None], np.arange(30) % 10 == 0)


def test_prowsyn_levels_and_weights():
    level, left = np.zeros(300, int), OWN
    for i in range(2):
        left = np.setdiff1d(left, left[APART[OTHERS][:, left].argsort(axis=1)[:, :1]])
        level[left] = i + 1
    _, sources, partners, _ = new_rows(ProWSyn(1, 3, theta=0.7, **MANY))
    assert len(set(level[OWN])) == 3
    assert_array_equal(level[sources], level[partners])
    weights = np.exp(-0.7 * level[OWN])
    assert_allclose(np.bincount(sources)[OWN], len(sources) * weights / weights.sum(), atol=1)


@pytest.mark.parametrize("topology", ["star", "bus"])
def test_polynomial_fit_spaces_rows_evenly(topology):
    starts = X[OWN] if topology == "star" else X[OWN[:-1]]
    ends = np.tile(X[OWN].mean(axis=0), (len(OWN), 1)) if topology == "star" else X[OWN[1:]]
    expected = [a + (b - a) * i / 4 for a, b in zip(starts, ends, strict=True) for i in (1, 2, 3)]
    sampler = PolynomialFitSMOTE(topology, sampling_strategy={1: len(OWN) + len(expected)})
    assert_allclose(new_rows(sampler)[0], expected, atol=2e-3)


def test_the_mesh_joins_any_two_rows_of_the_class():
    _, sources, partners, _ = new_rows(PolynomialFitSMOTE("mesh", **MANY))
    assert set(sources) == set(partners) == set(OWN)
    assert (sources != partners).all()


@pytest.mark.parametrize(
    ("voting", "fewest_wrong", "depth"), [("majority", 2, None), ("consensus", 3, 2)]
)
def test_the_filter_drops_what_its_trees_get_wrong(voting, fewest_wrong, depth):
    rows, labels = SMOTE(random_state=0).fit_resample(X, y)
    rng, kept, n_quiet = np.random.RandomState(0), np.arange(len(rows)), 0
    while n_quiet < 2:
        dealt, n_wrong = sorted(rng.permutation(kept), key=labels.__getitem__), 0
        for part in (sorted(dealt[i::3]) for i in range(3)):
            tree = DecisionTreeClassifier(max_depth=depth, random_state=rng.randint(2**31 - 1))
            n_wrong += tree.fit(rows[part], labels[part]).predict(rows[kept]) != labels[kept]
        n_quiet = n_quiet + 1 if (n_wrong >= fewest_wrong).mean() < 0.03 else 0
        kept = kept[n_wrong < fewest_wrong]
    sampler = SMOTEIPF(n_folds=3, voting=voting, patience=2, tolerance=0.03, random_state=0)
    sampler.set_params(estimator=depth and DecisionTreeClassifier(max_depth=depth))
    assert len(kept) < len(rows)
    assert_array_equal(sampler.fit_resample(X, y)[0], rows[kept])
